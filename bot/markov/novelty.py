"""Overlap check that distinguishes novel sentences from copies, with markovify's default limits."""

from bot.markov.corpus import Corpus, WordIds, find_ngram_matches, find_phrase_positions
from bot.markov.spam_filter import has_repeated_bigram

MAX_OVERLAP_LENGTH = 15
MAX_OVERLAP_RATIO = 0.7
_MIN_NOVEL_LENGTH = 3


def get_max_overlap_length(word_count: int) -> int:
    """Return the maximum length of a corpus match in a novel sentence of `word_count` words."""
    return min(MAX_OVERLAP_LENGTH, round(MAX_OVERLAP_RATIO * word_count))


def compute_overlap_ratio(corpus: Corpus, word_ids: WordIds) -> float:
    """Return the fraction of `word_ids` in its longest match in `corpus`, or 0 if it is novel.

    Return 1 for fewer than `_MIN_NOVEL_LENGTH` words, or for a repeated bigram (`ha ha ha ha ha`).
    """
    if len(word_ids) < _MIN_NOVEL_LENGTH or has_repeated_bigram(word_ids):
        return 1
    max_overlap_length = get_max_overlap_length(len(word_ids))
    # Fast path: every match over the limit contains `middle_ngram`.
    middle_ngram = word_ids[len(word_ids) - max_overlap_length - 1 : max_overlap_length + 1]
    if len(middle_ngram) > 1 and not len(find_phrase_positions(corpus, middle_ngram)):
        return 0
    overlap_length = int(find_ngram_matches(corpus, word_ids).length.max(initial=0))
    return overlap_length / len(word_ids) if overlap_length > max_overlap_length else 0
