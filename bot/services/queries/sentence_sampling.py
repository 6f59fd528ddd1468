"""Samples a stored sentence that resembles generated output, for the `guess` command."""

import re
from collections.abc import Iterator, Sequence
from itertools import filterfalse, pairwise
from random import Random
from typing import NamedTuple

from bot.markov.corpus import BOUNDARY_ID, TokenSequence
from bot.services.snapshot import ModelSnapshot
from bot.storage import lexicon, messages
from bot.storage.messages import MessageOrigin
from bot.text.postprocessing import has_markdown, postprocess_sentence

_WINDOW_MESSAGE_COUNT = 400
"""The number of consecutive messages to sample from."""


class CorpusSentence(NamedTuple):
    """A sentence that a member wrote. `text` is empty if there is none."""

    text: str = ""
    token_count: int = 0
    sources: Sequence[MessageOrigin] = ()


def sample_corpus_sentence(
    snapshot: ModelSnapshot, token_count: int, rng: Random, command_pattern: re.Pattern[str]
) -> CorpusSentence:
    """Return a sentence read from Discord whose length is closest to `token_count`."""
    for tokens in sorted(
        _sample_sentences(snapshot, rng),
        key=lambda sentence: abs(len(sentence.word_ids) - token_count),
    ):
        texts = lexicon.decode_tokens(snapshot.connection, tokens.surface_form_ids)
        token_texts = [texts[surface_form_id] for surface_form_id in tokens.surface_form_ids]
        text = postprocess_sentence(token_texts, command_pattern)
        is_plain = text and "@" not in text and not has_markdown(text)
        if (
            is_plain
            and snapshot.output_filter.is_text_allowed(text)
            and not snapshot.output_filter.contains_private_word(tokens, token_texts)
        ):
            sources = messages.get_origins(snapshot.connection, tokens.document_ids)
            return CorpusSentence(text, len(tokens.word_ids), sources)
    return CorpusSentence()


def _sample_sentences(snapshot: ModelSnapshot, rng: Random) -> Iterator[TokenSequence]:
    """Yield the sentences of a random window of messages, or of the newest window."""
    for model_id in snapshot.model_ids:
        oldest_id, newest_id = messages.get_id_range(snapshot.connection, model_id)
        document_ids = messages.find_member_messages(
            snapshot.connection, model_id, rng.randint(oldest_id, newest_id), _WINDOW_MESSAGE_COUNT
        )
        if len(document_ids) < _WINDOW_MESSAGE_COUNT // 2:  # Avoids oversampling the oldest.
            document_ids = messages.find_member_messages(
                snapshot.connection, model_id, newest_id, _WINDOW_MESSAGE_COUNT
            )
        rng.shuffle(document_ids)
        for document_id in filterfalse(snapshot.excluded_ids.__contains__, document_ids):
            message = snapshot.corpus.get_message(document_id)
            boundaries = [
                index for index, word_id in enumerate(message.word_ids) if word_id == BOUNDARY_ID
            ]
            yield from (message.slice_tokens(start + 1, end) for start, end in pairwise(boundaries))
