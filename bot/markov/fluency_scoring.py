"""Guesses how well a crossing will read, from counts alone. The higher its *merit*, the better.

The weights were set by reading sentences, and checked with benchmarks/quality.py. What helps most
is to cross where a clause begins in both sentences, because each half is then whole.
"""

from functools import cache

import numpy as np
from numpy.typing import NDArray

from bot.markov.corpus import (
    BOUNDARY_ID,
    MAX_TOKENS,
    Corpus,
    IntArray,
    NgramMatches,
    TokenSequence,
    WordIds,
    find_ngram_matches,
)
from bot.markov.novelty import MAX_OVERLAP_LENGTH, get_max_overlap_length

type FloatArray = NDArray[np.float64]

_SHARED_WORDS = 0.0, 0.0, 1.5, 3.0, 4.0
"""For a shared run of each length. A longer one is worth no more."""
_FAIR_SHARE = 0.56
"""Borrowing costs nothing while neither sentence gives more than this share of the words."""
_BORROWING_COST = 23.0
"""Times the share that is borrowed beyond that."""
_GOOD_LENGTHS = 14, 19
_LENGTH_COST = 0.5
"""For each word too few or too many."""
_CLAUSE_BREAK = 4.0
"""If the run opens a clause in both sentences."""
_OPENER = 6.0
"""Times the share of a phrase's uses that open a message, up to `_SURE_OPENER`."""
_SURE_OPENER = 0.4
_EXTRA_USES = 2
_SAME_ENDING = 1.0
"""If the run's last word has the same punctuation in both sentences."""
_SAME_TOPIC = 1.5
"""If the sentences have one of the rarer words in common, outside the run."""
_FAMILIAR = 3.0
"""Times the number of familiar phrases for each word."""
_LONGEST_PHRASE = 5
"""A longer run is the sentence's own source, or a repeat of it."""


def shape(head: IntArray | int, shared: IntArray | int, tail: IntArray | int) -> FloatArray:
    """The merit of crossings with so many words before, in and after the run that they share.

    A copy has minus infinity.
    """
    table = _shapes()
    return np.asarray(table.take(np.ravel_multi_index((head, shared, tail), table.shape, "clip")))


@cache
def _shapes() -> FloatArray:
    """The merit of every shape, as a table: there are thousands to judge for each sentence."""
    head, shared, tail = np.indices([MAX_OVERLAP_LENGTH + 1] * 3)
    length = head + shared + tail
    borrowed = np.maximum(head, tail) + shared
    shortest, longest = _GOOD_LENGTHS
    merits: FloatArray = (
        np.take(_SHARED_WORDS, shared, mode="clip")
        - _BORROWING_COST * np.maximum(borrowed / np.maximum(length, 1) - _FAIR_SHARE, 0)
        - _LENGTH_COST * abs(length - length.clip(shortest, longest))
    )
    allowed = np.array([get_max_overlap_length(words) for words in range(length.max() + 1)])
    merits[(borrowed > allowed[length]) | (head == 0) | (tail == 0)] = -np.inf
    return merits


def openers(runs: NgramMatches) -> FloatArray:
    """The merit of each run for starting as messages often do: "how do I", "but", "is there"."""
    uses = np.bincount(runs.start)
    openings = np.bincount(runs.start, weights=(runs.position & MAX_TOKENS) == 1)
    # The extra uses keep a phrase that was hardly seen from passing for a sure opener.
    merits: FloatArray = _OPENER * np.minimum(openings / (uses + _EXTRA_USES), _SURE_OPENER)
    return merits[runs.start]


def likely_breaks(sentence: TokenSequence, runs: NgramMatches) -> FloatArray:
    """The merit of each run for opening a clause in one sentence, before the other is read."""
    breaks = [_opens_clause(sentence, index) for index in range(len(sentence.word_ids))]
    merits: FloatArray = _CLAUSE_BREAK / 2 * np.array(breaks, float)
    return merits[runs.start]


def seam(
    head: TokenSequence, in_head: int, tail: TokenSequence, in_tail: int, shared: int
) -> float:
    """The merit of two sentences as a pair, given where their shared run starts in each."""
    merit = 0.0
    if _opens_clause(head, in_head) and _opens_clause(tail, in_tail):
        merit += _CLAUSE_BREAK
    if head.surface_form_ids[in_head + shared - 1] == tail.surface_form_ids[in_tail + shared - 1]:
        merit += _SAME_ENDING
    # Rare words were seen late and have high ids.
    rarer_half = sorted(head.word_ids)[len(head.word_ids) // 2 :]
    if set(rarer_half).intersection(tail.word_ids[:in_tail] + tail.word_ids[in_tail + shared :]):
        merit += _SAME_TOPIC
    return merit


def familiarity(corpus: Corpus, words: WordIds) -> float:
    """The merit of a sentence's wording: how many of its phrases others have used too."""
    runs = find_ngram_matches(corpus, (BOUNDARY_ID, *words, BOUNDARY_ID))
    short = runs.length <= _LONGEST_PHRASE
    is_used = np.zeros((len(words) + 1, _LONGEST_PHRASE + 1), bool)
    is_used[runs.start[short], runs.length[short]] = True
    return _FAMILIAR * int(is_used.sum()) / len(is_used)


def _opens_clause(sentence: TokenSequence, index: int) -> bool:
    """Whether a word seems to open a clause: the one before it has punctuation or a capital."""
    return index == 0 or sentence.surface_form_ids[index - 1] != sentence.word_ids[index - 1]
