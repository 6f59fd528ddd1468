"""Batch tokenization of messages into arrays: the ingestion step that needs no database."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import count
from zlib import crc32

import numpy as np

from bot.markov.corpus import MAX_TOKENS, IntArray
from bot.text.phrases import extract_search_terms
from bot.text.tokenizer import (
    BOUNDARY,
    are_valid_tokens,
    compute_digest,
    join_tokens,
    normalize_token,
    tokenize_message,
)
from bot.types import MessageRecord

MAX_SPEAKER_HASH = 32_767
"""15 bits distinguish the speakers of one conversation, but cannot identify a person."""


@dataclass(frozen=True)
class TokenizedBatch:
    """Tokenized messages in columnar form. The first five fields have one entry per message."""

    message_keys: list[int]
    """Discord message ids, or negative hashes for imported messages without an id."""
    author_ids: list[int]
    speaker_hashes: list[int]
    """Hashes of the speaker names of an import file; 0 for a message without one."""
    edit_times: list[int]
    token_counts: list[int]
    """Number of tokens per message; 0 for a message with no ingestible content."""
    token_indexes: IntArray
    """The concatenated tokens of all messages, as indexes into `texts`."""
    texts: list[str]
    """The distinct tokens and normalized words. Index 0 is `BOUNDARY`."""
    hashes: IntArray
    """The digest of each entry of `texts`."""
    word_indexes: IntArray
    """For each entry of `texts`, the index of its normalized word in `texts`."""

    def slice_messages(self, start: int, end: int) -> TokenizedBatch:
        """Return a batch of the messages with indexes in `range(start, end)`."""
        token_offset = sum(self.token_counts[:start])
        token_counts = self.token_counts[start:end]
        return replace(
            self,
            message_keys=self.message_keys[start:end],
            author_ids=self.author_ids[start:end],
            speaker_hashes=self.speaker_hashes[start:end],
            edit_times=self.edit_times[start:end],
            token_counts=token_counts,
            token_indexes=self.token_indexes[token_offset : token_offset + sum(token_counts)],
        )

    def get_message_tokens(self, message_indexes: IntArray) -> tuple[IntArray, IntArray]:
        """Return the token counts and concatenated token indexes for `message_indexes`."""
        token_counts = np.array(self.token_counts)[message_indexes]
        # Per message, the offset in the batch minus the offset in the result.
        shifts = self._end_offsets[message_indexes] - np.cumsum(token_counts)
        return token_counts, self.token_indexes[
            np.repeat(shifts, token_counts) + np.arange(token_counts.sum())
        ]

    def get_search_terms(self, message_index: int) -> list[str]:
        """Return the search terms of the message at `message_index`, for phrase matching."""
        end = self._end_offsets[message_index]
        token_indexes = self.token_indexes[end - self.token_counts[message_index] : end].tolist()
        return [term for index in token_indexes for term in self._search_terms[index]]

    def iter_texts(self) -> Iterator[str]:
        """Yield the text of each message, joined from its tokens."""
        for end, token_count in zip(self._end_offsets, self.token_counts, strict=True):
            yield join_tokens(
                [
                    self.texts[index]
                    for index in self.token_indexes[end - token_count : end].tolist()
                ]
            )

    @cached_property
    def _end_offsets(self) -> IntArray:
        return np.cumsum(self.token_counts)

    @cached_property
    def _search_terms(self) -> list[list[str]]:
        return [extract_search_terms(text) for text in self.texts]


def hash_texts(texts: Iterable[str]) -> IntArray:
    """Return the digest of each of `texts` in its stored form, a little-endian int64."""
    return np.frombuffer(b"".join(map(compute_digest, texts)), "<i8")


def tokenize_batch(records: Sequence[MessageRecord]) -> TokenizedBatch:
    """Clean and tokenize `records`, and assign an index to each distinct token and word."""
    all_tokens: list[str] = []
    token_counts = []
    for record in records:
        imported_tokens = record.tokens
        tokens = (
            imported_tokens
            if imported_tokens and are_valid_tokens(imported_tokens, record.text)
            else tokenize_message(record.text)
        )
        if len(tokens) > MAX_TOKENS:
            tokens = []
        all_tokens += tokens
        token_counts.append(len(tokens))
    text_indexes: defaultdict[str, int] = defaultdict(count(1).__next__, {BOUNDARY: 0})
    token_indexes = np.fromiter(
        map(text_indexes.__getitem__, all_tokens), np.int64, len(all_tokens)
    )
    word_indexes = [text_indexes[normalize_token(token)] for token in list(text_indexes)]
    return TokenizedBatch(
        message_keys=[record.id for record in records],
        author_ids=[record.author_id for record in records],
        speaker_hashes=[
            _hash_speaker(record.speaker) if record.speaker else 0 for record in records
        ],
        edit_times=[record.edited_at_ms for record in records],
        token_counts=token_counts,
        token_indexes=token_indexes,
        texts=list(text_indexes),
        hashes=hash_texts(text_indexes),
        word_indexes=np.array(word_indexes + list(range(len(word_indexes), len(text_indexes)))),
    )


def _hash_speaker(speaker: str) -> int:
    return crc32(speaker.encode(errors="replace")) % MAX_SPEAKER_HASH + 1
