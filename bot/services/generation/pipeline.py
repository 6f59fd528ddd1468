"""Turns a request into a sentence: builds the prompt, samples candidates and filters them."""

import re
from collections.abc import Callable, Container
from dataclasses import dataclass, field
from itertools import islice
from random import Random
from typing import NamedTuple

from bot.errors import UserError
from bot.markov.corpus import BOUNDARY_ID, Corpus, TokenSequence, WordIds, find_phrase_positions
from bot.markov.novelty import compute_overlap_ratio
from bot.markov.random_walk import Prompt
from bot.markov.sentence_generator import (
    AUTO_ORDER,
    GenerationOptions,
    RenderedCandidate,
    SentenceGenerator,
)
from bot.services.generation import imitation
from bot.services.generation.author_sampling import AuthorDownsampler
from bot.services.generation.input_analysis import AnalyzedMessage
from bot.services.generation.prompt_guards import check_no_distress, check_no_privacy_request
from bot.services.generation.prompts import PromptMode, build_prompt, parse_prompt_words
from bot.services.generation.rendering import CandidateRenderer, decode_candidate
from bot.services.generation.reply_generator import ReplyGenerator
from bot.services.snapshot import ModelSet, ModelSnapshot
from bot.storage import messages
from bot.storage.messages import MessageOrigin
from bot.text.pii import find_private_tokens
from bot.text.postprocessing import has_markdown
from bot.text.safeguards import describes_harm
from bot.text.tokenizer import join_tokens

_EXTRA_WALK_COUNT = 100
"""Additional raw walks to try, because those with private data or harm are discarded."""
_MAX_TOPIC_CROSSOVERS = 12
"""After this many rejected topic crossovers, a reply falls back to a keyword sentence."""


@dataclass(frozen=True)
class GenerationRequest:
    """The parameters of one sentence or reply."""

    models: ModelSet
    options: GenerationOptions = field(default_factory=GenerationOptions)
    prompt_text: str = ""
    prompt_mode: PromptMode = "about"
    imitated_member_ids: tuple[int, ...] = ()
    """If not empty, only the messages of these members are used."""
    requester_id: int = 0
    input_message_id: int = 0
    """The Discord id of the message being replied to, or 0."""


class GeneratedSentence(NamedTuple):
    """A generated sentence with its provenance."""

    text: str
    tokens: TokenSequence
    is_novel: bool
    """False if it is a copy of a learned sentence."""
    sources: list[MessageOrigin]
    """The messages that supplied its tokens."""
    is_opening_truncated: bool = False
    """Whether it starts with only a prefix of the requested opening."""


def generate_sentence(
    snapshot: ModelSnapshot,
    request: GenerationRequest,
    rng: Random,
    recent_sentences: Container[WordIds],
    command_pattern: re.Pattern[str],
) -> GeneratedSentence:
    """Return a sentence for `request` that passes the output filter, or raise `UserError`.

    It avoids `recent_sentences` if possible, and never matches `command_pattern`.
    """
    check_no_distress(request.prompt_text)
    if request.prompt_mode == "reply":
        check_no_privacy_request(request.prompt_text)
    snapshot.require_messages()
    generator = _RequestGenerator(snapshot, request, rng, recent_sentences, command_pattern)
    if request.prompt_mode == "reply" and not request.imitated_member_ids:
        candidate, prompt = generator.generate_reply(), Prompt()
    else:
        candidate, prompt = generator.generate_prompted_sentence()
    if not candidate:
        raise UserError(
            "No sentence passed the output filter: every candidate is blocked here, contains "
            "private data, or only repeats a name or the input.",
            code="all_candidates_filtered",
        )
    text, tokens, is_novel = candidate
    if request.imitated_member_ids and is_novel:
        is_novel = not _is_learned_sentence(snapshot, text)
    sources = messages.get_origins(snapshot.connection, tokens.document_ids)
    return GeneratedSentence(text, tokens, is_novel, sources, prompt.is_truncated)


def generate_raw_walks(
    snapshot: ModelSnapshot, request: GenerationRequest, rng: Random, walk_count: int
) -> list[str]:
    """Return up to `walk_count` random walks, without the novelty check or the spam filter."""
    snapshot.require_messages()
    corpus, options = snapshot.corpus, request.options
    words = parse_prompt_words(snapshot, request.prompt_text, request.prompt_mode)
    prompt = build_prompt(corpus, words, request.prompt_mode, options.max_words)
    walks = SentenceGenerator(corpus, corpus, rng, options).generate_raw_walks(prompt)

    def render_walk(tokens: TokenSequence) -> str:
        token_texts = decode_candidate(snapshot, tokens)
        text = join_tokens(token_texts)
        is_rejected = (
            find_private_tokens(token_texts)
            or snapshot.output_filter.contains_private_word(tokens, token_texts)
            or describes_harm(text)
        )
        return "" if is_rejected else text

    texts = map(render_walk, islice(walks, 2 * walk_count + _EXTRA_WALK_COUNT))
    return list(islice(filter(None, texts), walk_count))


def _is_learned_sentence(snapshot: ModelSnapshot, text: str) -> bool:
    """Return whether `text` equals a learned sentence, as it can after rendering drops tokens."""
    words = snapshot.parse_words(text)
    if not all(word.frequency for word in words):
        return False
    word_ids = (BOUNDARY_ID, *(word.id for word in words), BOUNDARY_ID)
    return len(find_phrase_positions(snapshot.corpus, word_ids)) > 0


@dataclass(frozen=True)
class _RequestGenerator:
    """Generates the candidates for one `GenerationRequest` on one snapshot."""

    snapshot: ModelSnapshot
    request: GenerationRequest
    rng: Random
    recent_sentences: Container[WordIds]
    command_pattern: re.Pattern[str]

    def generate_prompted_sentence(self) -> tuple[RenderedCandidate | None, Prompt]:
        """Return a sentence for `request.prompt_text`, and the prompt that it contains."""
        snapshot, request = self.snapshot, self.request
        words = parse_prompt_words(snapshot, request.prompt_text, request.prompt_mode)
        corpus: Corpus = snapshot.corpus
        if member_ids := request.imitated_member_ids:
            corpus = imitation.build_member_corpus(
                snapshot, member_ids, request.requester_id, words, self.rng
            )
            words = imitation.restrict_to_member_words(
                corpus, member_ids, words, request.prompt_mode
            )
        prompt = build_prompt(corpus, words, request.prompt_mode, request.options.max_words)
        word_ids = {word.id for word in words}
        renderer = CandidateRenderer(snapshot, self.command_pattern, word_ids)
        can_use = (lambda _: True) if member_ids else AuthorDownsampler(snapshot, self.rng).can_use
        return self._sample_sentence(corpus, prompt, renderer, can_use), prompt

    def generate_reply(self) -> RenderedCandidate | None:
        """Return a common reply to `request.prompt_text`, or else a sentence on its topic."""
        snapshot, request, options = self.snapshot, self.request, self.request.options
        message = AnalyzedMessage(snapshot, request.prompt_text, request.input_message_id, self.rng)
        if len(message.document_ids) == len(snapshot.corpus):
            raise UserError(
                "This model contains no message other than the input message.", code="empty_model"
            )
        generator = ReplyGenerator(snapshot, message, self.rng, self.recent_sentences)
        renderer = CandidateRenderer(
            snapshot, self.command_pattern, message.words, message.is_echoed_by
        )
        for tokens in generator.generate_phrases():
            if len(tokens.word_ids) <= options.max_words and (text := renderer.render(tokens)):
                return RenderedCandidate(text, tokens, is_novel=True)
        downsampler = AuthorDownsampler(snapshot, self.rng)

        def can_use(document_id: int) -> bool:
            return document_id not in message.document_ids and downsampler.can_use(document_id)

        if options.order == AUTO_ORDER:
            crossovers = generator.generate_sentences(can_use, options.max_words)
            for tokens in islice(crossovers, _MAX_TOPIC_CROSSOVERS):
                if (text := renderer.render(tokens)) and not self._has_penalty(tokens, text):
                    return RenderedCandidate(text, tokens, is_novel=True)
        if (keyword := generator.get_keyword()) and (
            candidate := self._sample_sentence(snapshot.corpus, Prompt(keyword), renderer, can_use)
        ):
            return candidate
        return self._sample_sentence(snapshot.corpus, Prompt(), renderer, can_use)

    def _sample_sentence(
        self,
        corpus: Corpus,
        prompt: Prompt,
        renderer: CandidateRenderer,
        can_use: Callable[[int], bool],
    ) -> RenderedCandidate | None:
        """Return a sentence for `prompt`. Names are removed only if every candidate has one."""
        generator = SentenceGenerator(
            corpus, self.snapshot.corpus, self.rng, self.request.options, can_use
        )
        for render in (renderer.render, renderer.render_without_names):
            if candidate := generator.generate_sentence(prompt, render, self.recent_sentences):
                return candidate
        return None

    def _has_penalty(self, tokens: TokenSequence, text: str) -> bool:
        return (
            tokens.word_ids in self.recent_sentences
            or has_markdown(text)
            or compute_overlap_ratio(self.snapshot.corpus, tokens.word_ids) > 0
        )
