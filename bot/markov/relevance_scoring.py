"""Guesses how well a sentence answers a message. The higher its merit, the better.

Merits add up. Their weights were set by reading answers.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from bot.markov.corpus import BOUNDARY_ID, Corpus, IntArray, WordIds
from bot.markov.fluency_scoring import FloatArray
from bot.markov.lines import Line

_LENGTHS = 6, 12
"""A new sentence aims for a length between these. Few shorter ones are new; longer ones ramble."""
_TOPIC = 9.0
"""Times the worth of the topic's words that it holds."""
_SECOND_TOPIC_WORD = 1.0
_MAIN_WORD = 0.12
"""For each word of this worth after the first: together they pin down which sense is meant."""
_LENGTH = -2.0
"""Times the logarithm of the factor by which it misses the wanted length."""
_PLAIN_RARITY = 5.0
_STRAY = -0.25
"""For a word off the topic, times the rarity that it has beyond a plain word's."""
_GRAMMAR_RARITY = 2.5
_BROUGHT = -0.4
"""For a word that a partner brings, times the rarity that it has beyond "the", "you" or "but"."""
_ADDRESSED = 0.7
"""For a line that was said to somebody, as answers are."""
_QUESTION = -0.5
_QUESTION_FOR_QUESTION = -2.0
_UNFINISHED = -4.0
"""For ending in a colon or a comma, or in a word that hardly ever ends a sentence."""
_FEWEST_ENDINGS = 0.04
_SHARED_WORDS = np.array([0.0, -1.5, 1.5, 3.0, 4.0])
"""For a crossing on a run of each length."""
_MIXED_MOODS = -1.5
"""For a crossing between a question and a statement."""
_SHIFT = -0.15
"""For each word by which the run stands further into one sentence than into the other."""


@dataclass(frozen=True)
class ReplyCriteria:
    """What an answer should be like."""

    topic: Mapping[int, float]
    """The words that it should hold. Their worths add up to 1."""
    length: int
    max_words: int
    answers_question: bool

    def holds_topic(self, words: WordIds) -> bool:
        return not self.topic or not self.topic.keys().isdisjoint(words)

    def wording(self, words: WordIds) -> float:
        """The merit of a sentence's length, and of what it holds of the topic."""
        held = self.topic.keys() & words
        worth = _TOPIC * sum(self.topic[word] for word in held)
        main_words = sum(self.topic[word] >= _MAIN_WORD for word in held)
        misfit = abs(math.log(len(words) / self._aim))
        return worth + _SECOND_TOPIC_WORD * max(main_words - 1, 0) + _LENGTH * misfit

    def manner(self, line: Line) -> float:
        """The merit of a line for being like an answer, whatever its words."""
        question = _QUESTION_FOR_QUESTION if self.answers_question else _QUESTION
        return _ADDRESSED * line.is_addressed + question * line.is_question

    def strays(self, rarities: Mapping[int, float]) -> dict[int, float]:
        """The merit of each of some words for leading off the topic, given its rarity."""
        merits = {word: _STRAY * max(it - _PLAIN_RARITY, 0) for word, it in rarities.items()}
        return merits | dict.fromkeys(self.topic, 0)

    def brought(self, rarities: Mapping[int, float]) -> dict[int, float]:
        """What each of some words costs besides if a partner brings it, unrelated as that is."""
        merits = {word: _BROUGHT * max(it - _GRAMMAR_RARITY, 0) for word, it in rarities.items()}
        return merits | dict.fromkeys(self.topic, 0)

    def topic_before(self, words: WordIds) -> FloatArray:
        """For each index of a sentence, and its end, the merit of the topic's words before it."""
        worths = [self.topic.get(word, 0) for word in words]
        merits: FloatArray = _TOPIC * np.cumsum([0.0, *worths])
        return merits

    def lengths(self, words: IntArray | FloatArray) -> FloatArray:
        """The merit of each of some lengths."""
        merits: FloatArray = _LENGTH * abs(np.log(words / self._aim))
        return merits

    @property
    def _aim(self) -> int:
        shortest, longest = _LENGTHS
        return min(max(self.length, shortest), longest, self.max_words)


def shared(words: IntArray | int) -> FloatArray:
    """The merit of crossing on runs of so many words."""
    return np.asarray(_SHARED_WORDS.take(words, mode="clip"))


def shift(in_head: IntArray | int, in_tail: IntArray | int) -> FloatArray:
    """The merit of a run's places in two sentences. In like places, it plays a like part."""
    return np.asarray(_SHIFT * np.abs(in_head - in_tail))


def pairing(head: Line, tail: Line) -> float:
    """The merit of starting as one line does and ending as another."""
    return _MIXED_MOODS * (head.is_question != tail.is_question) + _UNFINISHED * tail.is_unfinished


def endings(corpus: Corpus, rarities: Mapping[int, float]) -> dict[int, float]:
    """The merit of ending with each of some words, given its rarity."""
    indexes, _ = corpus.get_postings([(word, BOUNDARY_ID) for word in rarities])
    counts = np.bincount(indexes, minlength=len(rarities)).tolist()
    merits = {}
    for (word, rarity), count in zip(rarities.items(), counts, strict=True):
        uses = len(corpus) / math.exp(rarity)
        merits[word] = _UNFINISHED * (count + 1 < _FEWEST_ENDINGS * uses)
    return merits
