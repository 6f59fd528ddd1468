"""Sentence generation: ranks crossover and random-walk candidates by their penalties."""

from collections.abc import Callable, Container, Iterator
from dataclasses import dataclass
from itertools import islice
from random import Random
from typing import NamedTuple

from bot.markov.budget import SearchBudget
from bot.markov.corpus import Corpus, TokenSequence, WordIds
from bot.markov.crossover import generate_crossovers
from bot.markov.novelty import compute_overlap_ratio
from bot.markov.random_walk import Candidate, MarkovChain, Prompt
from bot.markov.spam_filter import has_repeated_trigram
from bot.text.cleaning import MAX_TOKEN_LENGTH
from bot.text.postprocessing import has_markdown

AUTO_ORDER = 0
"""Value of `order` that tries crossovers first and falls back to random walks."""
MAX_CHARACTERS = 900
"""Maximum sentence length. It fits in one Discord message even if every character is escaped."""
_DEFAULT_RAW_ORDER = 2
_AUTO_ORDERS = (2, 1)
"""Markov orders of the fallback rounds for `AUTO_ORDER`."""
_WALKS_PER_ROUND = 40
_FIXED_ORDER_ROUNDS = 3
_MAX_SAMPLES_PER_ROUND = 400


@dataclass(frozen=True)
class GenerationOptions:
    """Markov order and length limit of a request."""

    order: int = AUTO_ORDER
    """Number of words in a state, or `AUTO_ORDER`."""
    max_words: int = 30


class RenderedCandidate(NamedTuple):
    """A generated sentence with its output text."""

    text: str
    tokens: TokenSequence
    is_novel: bool
    """Whether the sentence passes the overlap check."""


class _CandidatePenalties(NamedTuple):
    """Sort key of a candidate, most significant field first. Lower is better."""

    is_truncated: bool
    is_copy: bool
    has_loop: bool
    is_recent: bool
    has_markdown: bool
    overlap_ratio: float


@dataclass(frozen=True)
class SentenceGenerator:
    """Generator of sentences from `corpus` that avoids copies of `reference_corpus`."""

    corpus: Corpus
    """Source of the generated sentences."""
    reference_corpus: Corpus
    """Corpus for the overlap check: `corpus`, or the whole model when imitating a member."""
    rng: Random
    options: GenerationOptions
    can_use: Callable[[int], bool] = lambda _: True
    """Predicate on document ids. Rejected messages are used only as a fallback."""

    def generate_sentence(
        self,
        prompt: Prompt,
        render: Callable[[TokenSequence], str],
        recent_sentences: Container[WordIds],
    ) -> RenderedCandidate | None:
        """Return the first candidate for `prompt` without penalties, or else the least penalized.

        `render` returns a candidate's text, or "" to reject it. Candidates in `recent_sentences`
        are penalized. The search stops when the budget is exhausted. Return None if `render`
        rejects every candidate.
        """
        best_candidate: RenderedCandidate | None = None
        min_penalties: _CandidatePenalties | None = None
        for filter_spam in (True, False):
            chain = self._create_chain(prompt, filter_spam=filter_spam)
            reference_corpus = chain.budget.wrap_corpus(self.reference_corpus)
            for candidate in self._generate_candidates(chain):
                if not (text := render(candidate.tokens)):
                    continue
                penalties = _compute_penalties(candidate, text, reference_corpus, recent_sentences)
                if min_penalties is None or penalties < min_penalties:
                    min_penalties = penalties
                    best_candidate = RenderedCandidate(
                        text, candidate.tokens, is_novel=not penalties.is_copy
                    )
                if not any(penalties):
                    return best_candidate
                if chain.budget.is_exhausted:
                    break
            # Retry without the spam filter only if there is no result or every source is spam.
            if best_candidate and not chain.spam_filter.has_seen_only_spam:
                break
        return best_candidate

    def generate_raw_walks(self, prompt: Prompt) -> Iterator[TokenSequence]:
        """Return an infinite iterator of walks for `prompt`, without spam filtering or ranking."""
        chain = self._create_chain(prompt, filter_spam=False)
        order = _DEFAULT_RAW_ORDER if self.options.order == AUTO_ORDER else self.options.order
        return (
            chain.sample_walk(base_sentence, order).tokens
            for base_sentence in chain.sample_base_sentences()
        )

    def _create_chain(self, prompt: Prompt, *, filter_spam: bool) -> MarkovChain:
        max_words, budget = self.options.max_words, SearchBudget(len(self.reference_corpus))
        return MarkovChain(
            self.corpus,
            self.rng,
            prompt,
            max_words,
            budget,
            filter_spam=filter_spam,
            can_use=self.can_use,
        )

    def _generate_candidates(self, chain: MarkovChain) -> Iterator[Candidate]:
        """Yield a bounded number of candidates from `chain`, crossovers before random walks."""
        orders = [self.options.order] * _FIXED_ORDER_ROUNDS
        if self.options.order == AUTO_ORDER:
            yield from (
                Candidate(tokens, is_complete=True) for tokens in generate_crossovers(chain)
            )
            orders = list(_AUTO_ORDERS)
        seen_candidates = set()
        for order in orders:
            samples = islice(chain.sample_base_sentences(), _MAX_SAMPLES_PER_ROUND)
            accepted_samples = (
                base_sentence
                for base_sentence in samples
                if chain.spam_filter.should_accept(base_sentence.tokens.word_ids)
            )
            for base_sentence in islice(accepted_samples, _WALKS_PER_ROUND):
                if (candidate := chain.sample_walk(base_sentence, order)) not in seen_candidates:
                    seen_candidates.add(candidate)
                    yield candidate
                if chain.budget.is_exhausted:
                    break


def _compute_penalties(
    candidate: Candidate, text: str, reference_corpus: Corpus, recent_sentences: Container[WordIds]
) -> _CandidatePenalties:
    word_ids = candidate.tokens.word_ids
    overlap_ratio = compute_overlap_ratio(reference_corpus, word_ids)
    return _CandidatePenalties(
        is_truncated=not candidate.is_complete or len(text) >= MAX_CHARACTERS - MAX_TOKEN_LENGTH,
        is_copy=overlap_ratio > 0,
        has_loop=has_repeated_trigram(word_ids),
        is_recent=word_ids in recent_sentences,
        has_markdown=has_markdown(text),
        overlap_ratio=overlap_ratio,
    )
