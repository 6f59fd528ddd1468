"""The corpus interface, a positional bigram index, and phrase queries on it.

Words are integer ids. Each bigram has a posting list of the *positions* at which it occurs. Longer
phrases need no index: "a b c" occurs wherever "b c" occurs one position after "a b".
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from random import Random
from typing import NamedTuple, Protocol, Self

import numpy as np
from numpy.typing import NDArray

type IntArray = NDArray[np.int64]
type WordIds = tuple[int, ...]

BOUNDARY_ID = 0
"""Word id of the sentinel before and after each sentence."""
OFFSET_BITS = 16
"""A position is `(document_id << OFFSET_BITS) + token_offset`."""
MAX_TOKENS = (1 << OFFSET_BITS) - 1
"""Maximum token count of a message, and the bit mask for the token offset of a position."""
MAX_WORDS = 100
"""Upper limit of the requested sentence length."""
EMPTY_POSITIONS: IntArray = np.zeros(0, np.int64)
_INDEX_BITS = MAX_WORDS.bit_length()
_WORD_BITS = 32


@dataclass(slots=True, unsafe_hash=True)  # `frozen` would triple the cost of construction.
class TokenSequence:
    """A text as parallel tuples of word ids and surface form ids. Must not be mutated."""

    word_ids: WordIds
    surface_form_ids: WordIds
    document_ids: tuple[int, ...] = field(default=(), compare=False)
    """Document ids of the source messages, possibly with duplicates."""

    def slice_tokens(self, start: int, end: int | None = None) -> TokenSequence:
        return TokenSequence(
            self.word_ids[start:end], self.surface_form_ids[start:end], self.document_ids
        )

    def concatenate(self, other: TokenSequence) -> TokenSequence:
        return TokenSequence(
            self.word_ids + other.word_ids,
            self.surface_form_ids + other.surface_form_ids,
            self.document_ids + other.document_ids,
        )


class Corpus(Protocol):
    """An indexed collection of messages, addressed by document id."""

    def __len__(self) -> int:
        """Return the message count."""

    def sample_document_id(self, rng: Random) -> int:
        """Return the document id of a message sampled uniformly with `rng`."""

    def get_message(self, document_id: int, /) -> TokenSequence:
        """Return the tokens of `document_id`, with `BOUNDARY_ID` around each sentence."""

    def get_postings(
        self, ngrams: Sequence[WordIds], near_positions: IntArray | None = None
    ) -> tuple[IntArray, IntArray]:
        """Return the occurrences of `ngrams`, which are either all unigrams or all bigrams.

        The result is two parallel arrays: indexes into `ngrams`, ascending, and positions. If the
        sorted `near_positions` are given, occurrences outside their messages may be omitted.
        """

    def sample_subcorpus(self, rng: Random, message_count: int) -> Self:
        """Return a random subset of about `message_count` messages, or `self` if it is smaller."""


class NgramMatches(NamedTuple):
    """Maximal n-grams that a sentence shares with a corpus, as three parallel arrays."""

    start: IntArray
    """Index in the sentence of the first word of each match."""
    length: IntArray
    position: IntArray
    """Corpus position of the first word of each match."""


def find_phrase_positions(corpus: Corpus, phrase: WordIds, min_count: int = 1) -> IntArray:
    """Return the start positions of `phrase`, or none if there are fewer than `min_count`."""
    if len(phrase) == 1:
        _, positions = corpus.get_postings([phrase])
        return positions if len(positions) >= min_count else EMPTY_POSITIONS
    half_length = len(phrase) // 2 + 1
    if half_length < len(phrase) and phrase[:half_length] == phrase[-half_length:]:
        # Both halves of a periodic phrase are equal, so one query serves both.
        half_positions = find_phrase_positions(corpus, phrase[:half_length], min_count)
        positions = np.intersect1d(
            half_positions, half_positions - (len(phrase) - half_length), assume_unique=True
        )
        return positions if len(positions) >= min_count else EMPTY_POSITIONS
    candidates: IntArray | None = None
    # Query the most selective bigrams first. Rare words tend to have high ids.
    for index in sorted(
        range(len(phrase) - 1), key=lambda offset: -phrase[offset] - phrase[offset + 1]
    ):
        _, positions = corpus.get_postings([phrase[index : index + 2]], candidates)
        starts = positions - index
        candidates = (
            starts if candidates is None else np.intersect1d(candidates, starts, assume_unique=True)
        )
        if len(candidates) < min_count:
            return EMPTY_POSITIONS
    return EMPTY_POSITIONS if candidates is None else candidates


def find_ngram_matches(corpus: Corpus, word_ids: WordIds, min_length: int = 2) -> NgramMatches:
    """Return the n-grams of at least `min_length` (1 or 2) that `word_ids` shares with `corpus`.

    Each match is maximal: it cannot be extended in either direction.
    """
    ngrams = [
        word_ids[index : index + min_length] for index in range(len(word_ids) - min_length + 1)
    ]
    indexes, positions = corpus.get_postings(ngrams)
    if not len(positions):
        return NgramMatches(EMPTY_POSITIONS, EMPTY_POSITIONS, EMPTY_POSITIONS)
    # Within a match, `position - index` is constant. Packed as (difference, index) and sorted, the
    # n-grams of one match are consecutive integers.
    keys = np.sort(((positions - indexes) << _INDEX_BITS) + indexes)
    match_boundaries = np.flatnonzero(np.concatenate(([True], keys[1:] != keys[:-1] + 1, [True])))
    first_keys, ngram_counts = (
        keys[match_boundaries[:-1]],
        match_boundaries[1:] - match_boundaries[:-1],
    )
    difference, start = first_keys >> _INDEX_BITS, first_keys & ((1 << _INDEX_BITS) - 1)
    return NgramMatches(start, ngram_counts + min_length - 1, difference + start)


def get_sentence_at(corpus: Corpus, position: int) -> tuple[TokenSequence, int]:
    """Return the sentence that contains `position`, and the index of `position` within it."""
    message = corpus.get_message(position >> OFFSET_BITS)
    start = offset = position & MAX_TOKENS
    while message.word_ids[start - 1] != BOUNDARY_ID:
        start -= 1
    return message.slice_tokens(start, message.word_ids.index(BOUNDARY_ID, offset)), offset - start


def compute_token_positions(document_ids: IntArray, token_counts: IntArray) -> IntArray:
    """Return the position of every token of the messages with `document_ids` and `token_counts`."""
    starts = np.cumsum(token_counts) - token_counts
    positions: IntArray = np.repeat(
        (document_ids << OFFSET_BITS) - starts, token_counts
    ) + np.arange(token_counts.sum())
    return positions


class MemoryCorpus:
    """An in-memory corpus. Sampling selects one of `groups` uniformly, then a message in it."""

    def __init__(self, groups: Sequence[Mapping[int, TokenSequence]]) -> None:
        self._groups = [list(group) for group in groups if group]
        self._messages = {
            document_id: tokens for group in groups for document_id, tokens in group.items()
        }
        token_counts = np.array(
            [len(tokens.word_ids) for tokens in self._messages.values()], np.int64
        )
        word_ids = np.array(
            [word_id for tokens in self._messages.values() for word_id in tokens.word_ids]
        )
        bigram_keys = word_ids[:-1] << _WORD_BITS | word_ids[1:]
        # Adjacent messages form a bigram of two `BOUNDARY_ID`s. These sort first; skip them.
        sort_order = np.argsort(bigram_keys, kind="stable")[len(token_counts) - 1 :]
        self._bigram_keys = bigram_keys[sort_order]
        self._positions = compute_token_positions(np.array(list(self._messages)), token_counts)[
            sort_order
        ]

    def __len__(self) -> int:
        return len(self._messages)

    def sample_document_id(self, rng: Random) -> int:
        return rng.choice(rng.choice(self._groups))

    def get_message(self, document_id: int, /) -> TokenSequence:
        return self._messages[document_id]

    def get_postings(
        self, ngrams: Sequence[WordIds], near_positions: IntArray | None = None
    ) -> tuple[IntArray, IntArray]:
        posting_lists = [self._get_ngram_positions(ngram) for ngram in ngrams]
        indexes = np.repeat(np.arange(len(ngrams)), [len(positions) for positions in posting_lists])
        return indexes, np.concatenate([EMPTY_POSITIONS, *posting_lists])

    def sample_subcorpus(self, rng: Random, message_count: int) -> Self:
        return self

    def _get_ngram_positions(self, ngram: WordIds) -> IntArray:
        """Return the positions of `ngram`; for a unigram, of all bigrams that start with it."""
        if len(ngram) == 1:
            min_key, end_key = ngram[0] << _WORD_BITS, (ngram[0] + 1) << _WORD_BITS
        else:
            min_key = ngram[0] << _WORD_BITS | ngram[1]
            end_key = min_key + 1
        return self._positions[
            self._bigram_keys.searchsorted(min_key) : self._bigram_keys.searchsorted(end_key)
        ]
