"""Downsampling of duplicate and repetitive text at generation time. Stored counts are unchanged."""

from collections import Counter
from itertools import pairwise
from random import Random

from bot.markov.budget import SearchBudget
from bot.markov.corpus import BOUNDARY_ID, Corpus, WordIds, find_phrase_positions

MAX_COUNTED_REPEATS = 3
"""A sentence with more occurrences is sampled as if it had this many."""
_MAX_MEAN_WORD_FREQUENCY = 3
"""A text is repetitive if its ratio of total to distinct words exceeds this value."""
_REPETITION_WINDOW_LENGTH = 60
"""Number of leading words checked. In longer windows, ordinary text also exceeds the ratio."""
_MAX_BIGRAM_FREQUENCY = 3
_TRIGRAM_LENGTH = 3
_MAX_EXACT_MATCH_LENGTH = 5
_MAX_QUERY_LENGTH = 12


def is_repetitive(word_ids: WordIds) -> bool:
    """Return whether `word_ids` consists mostly of a few repeated words, as in `a a a a`."""
    window = word_ids[:_REPETITION_WINDOW_LENGTH]
    return len(window) > len(set(window)) * _MAX_MEAN_WORD_FREQUENCY


def has_repeated_bigram(word_ids: WordIds) -> bool:
    """Return whether a bigram of `word_ids` is repeated often enough to make queries slow."""
    return max(Counter(pairwise(word_ids)).values(), default=0) > _MAX_BIGRAM_FREQUENCY


def has_repeated_trigram(word_ids: WordIds) -> bool:
    """Return whether any trigram occurs more than once in `word_ids`."""
    trigrams = [
        word_ids[index : index + _TRIGRAM_LENGTH]
        for index in range(len(word_ids) - _TRIGRAM_LENGTH + 1)
    ]
    return len(set(trigrams)) < len(trigrams)


class SpamFilter:
    """Rejection sampler for the source sentences of one request. If disabled, it accepts all."""

    def __init__(
        self, corpus: Corpus, rng: Random, budget: SearchBudget, *, is_enabled: bool
    ) -> None:
        self.is_enabled = is_enabled
        self._corpus = corpus
        self._rng = rng
        self._budget = budget
        self._duplicate_counts: dict[WordIds, int] = {}

    @property
    def has_seen_only_spam(self) -> bool:
        """Whether every sentence counted so far has over `MAX_COUNTED_REPEATS` occurrences."""
        return all(count > MAX_COUNTED_REPEATS for count in self._duplicate_counts.values())

    def should_accept(self, word_ids: WordIds) -> bool:
        """Return whether to use the sentence `word_ids` in this sample.

        Repetitive sentences are always rejected. Duplicates are accepted with a probability of
        `MAX_COUNTED_REPEATS` over their count. Counting stops once the budget is exhausted.
        """
        if not self.is_enabled:
            return True
        if word_ids not in self._duplicate_counts:
            if is_repetitive(word_ids):
                return False
            if self._budget.is_exhausted:
                return True
            self._duplicate_counts[word_ids] = self._count_duplicates(word_ids)
        return self._rng.random() * self._duplicate_counts[word_ids] < MAX_COUNTED_REPEATS

    def _count_duplicates(self, word_ids: WordIds) -> int:
        """Return the occurrence count of `word_ids`, or 0 if at most `MAX_COUNTED_REPEATS`."""
        if len(word_ids) <= _MAX_EXACT_MATCH_LENGTH:
            phrase = (BOUNDARY_ID, *word_ids, BOUNDARY_ID)
        else:
            # Omit the first and last word, to match duplicates that differ in a name or number.
            phrase = word_ids[1:-1][:_MAX_QUERY_LENGTH]
        return len(find_phrase_positions(self._corpus, phrase, min_count=MAX_COUNTED_REPEATS + 1))
