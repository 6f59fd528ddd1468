"""Finds learned messages that are like a given one, or on its topic.

The table of pairs is the index: a message scores for each word and pair that it shares. A word or
a pair is a *gram*.
"""

import math
from collections.abc import Collection, Mapping
from itertools import pairwise
from random import Random

import numpy as np

from bot.markov.corpus import (
    BOUNDARY_ID,
    EMPTY_POSITIONS,
    MAX_TOKENS,
    OFFSET_BITS,
    Corpus,
    IntArray,
    WordIds,
)

_MOST_WORDS = 8
_MOST_USES = 2000
"""Single words are looked up, the rarest first, until they have about this many uses in all."""
_MOST_PAIRS = 8
_MOST_POSITIONS = 5000
"""A search counts its rarest grams, up to about this many positions in all."""
_SAMPLE = 20_000
_SEARCHED_MESSAGES = 500_000
_SHORT_MESSAGE = 5
"""In a message up to this long, it matters which words open and close it."""
_PAIR_WEIGHT = 0.3
"""Times the weights of its two words."""
_LEAST_RARITY = 0.1
_TIE_BREAK = 1e-9
_TELLING_RARITY = 3.5
"""A word tells a topic if it is rarer than this: about one message in 30."""
_SHARPNESS = 3
"""A word's worth to the topic grows with this power of its rarity."""
_NEWS_RARITIES = 7.0, 4.5
"""About one message in 1,000, and one in 100."""
_VAGUE = 18.0
"""A word with less worth than this is hardly a topic."""
_SIDE_WORD = 0.25
"""A word with less than this share of the best one's worth is left out of the topic."""
_FEW_USES = 3
"""A word with fewer uses tells no more, as it is as likely to be a typo."""
_NEARBY = 15
"""A word that is used again within this many messages is being talked about."""
_USUAL_BURSTS = 0.3
_IMAGINED_USES = 6
"""A word is taken to have so many more uses of the usual kind, as a few prove little."""
_LEAST_INTEREST = 0.05


def compute_idf(uses: int, messages: int) -> float:
    """How much a word tells about a message: its inverse document frequency, roughly."""
    return max(math.log((messages + 1) / max(uses, 1)), _LEAST_RARITY)


def is_informative(uses: int, messages: int) -> bool:
    """Whether a word is known, and rare enough to tell a topic. In any model, one use is."""
    return uses == 1 or (uses > 1 and compute_idf(uses, messages) > _TELLING_RARITY)


class SimilarityQuery:
    """A message to compare learned ones with."""

    def __init__(
        self,
        corpus: Corpus,
        words: WordIds,
        uses: Mapping[int, int],
        stress: Mapping[int, float],
        rng: Random,
    ) -> None:
        """A word that is not in `uses` matches nothing. `stress` scales a word's worth."""
        self.words = words
        self._uses = uses
        self._rng = rng
        self._weights = _weights(words, uses, len(corpus))
        self._pairs = self._rare_pairs()
        searched = corpus.sample_subcorpus(rng, _SEARCHED_MESSAGES)
        self._found = _look_up(searched, self._pairs) | self._look_up_words(corpus)
        worths = self._worths(len(corpus), stress)
        self.topic = {word: worth / sum(worths.values()) for word, worth in worths.items()}
        """The words that tell what it is about. Their worths add up to 1."""
        self.is_vague = max(worths.values(), default=0) < _VAGUE
        """Whether even the best of them is a word such as "though", or there is none."""

    def alike(self, count: int) -> dict[int, float]:
        """The `count` messages that share most of its wording: each one's ref, and that share."""
        counted = self._affordable(self._weights)
        missing = [
            weight
            for gram, weight in self._weights.items()
            if gram not in self._found and (gram in self._pairs or not self._is_known(gram))
        ]
        total = sum(counted.values()) + sum(missing)
        return {ref: score / total for ref, score in self._search(counted, count).items()}

    def on_topic(self, count: int) -> dict[int, float]:
        """The `count` messages that hold most of its topic: each one's ref, and about how much."""
        weights = {
            gram: sum(self.topic[word] for word in gram) / len(gram) ** 2
            for gram in self._found
            if all(word in self.topic for word in gram)
        }
        return self._search(self._affordable(weights), count)

    def is_news(self, own: Collection[int]) -> bool:
        """Whether its two rarest words are rare, and meet in no message but its `own`."""
        words = sorted({(word,) for word in self.words}, key=lambda it: -self._weights[it])[:2]
        if len(words) < 2:
            return False
        for word, least in zip(words, _NEWS_RARITIES, strict=True):
            if self._weights[word] < least and self._uses.get(word[0], 0) > _FEW_USES:
                return False
        first, second = (_holders(self._found.get(word, EMPTY_POSITIONS)) for word in words)
        return set(np.intersect1d(first, second, assume_unique=True).tolist()) <= set(own)

    def _affordable(self, weights: Mapping[WordIds, float]) -> dict[WordIds, float]:
        """The rarest of some grams that were found: at least two, and then as many as fit."""
        chosen: dict[WordIds, float] = {}
        room = _MOST_POSITIONS
        for gram in sorted(weights.keys() & self._found, key=lambda it: len(self._found[it])):
            room -= len(self._found[gram])
            if room >= 0 or len(chosen) < 2:
                chosen[gram] = weights[gram]
        return chosen

    def _search(self, weights: Mapping[WordIds, float], count: int) -> dict[int, float]:
        """The refs of the messages whose grams weigh most, with that weight. Chance breaks ties."""
        if not weights:
            return {}
        holders = [_holders(self._found[gram]) for gram in weights]
        refs, indexes = np.unique(np.concatenate(holders), return_inverse=True)
        scores = np.bincount(indexes, np.repeat([*weights.values()], [len(it) for it in holders]))
        chance = np.frombuffer(self._rng.randbytes(2 * len(scores)), np.uint16) * _TIE_BREAK
        best = np.argpartition(-(scores + chance), min(count, len(scores) - 1))[:count]
        return dict(zip(refs[best].tolist(), scores[best].tolist(), strict=True))

    def _worths(self, messages: int, stress: Mapping[int, float]) -> dict[int, float]:
        """The main words, each with how much it tells: by its rarity, interest and stress."""
        uses = self._uses
        telling = [word for word in uses if is_informative(uses[word], messages)]
        worths = {}
        for word in telling or sorted(uses, key=uses.__getitem__)[:1]:
            interest = _interest(self._found.get((word,), EMPTY_POSITIONS), uses[word] / messages)
            rare = compute_idf(max(uses[word], _FEW_USES), messages)
            worths[word] = rare**_SHARPNESS * interest * stress[word]
        least = _SIDE_WORD * max(worths.values(), default=0)
        return {word: worth for word, worth in worths.items() if worth >= least}

    def _look_up_words(self, corpus: Corpus) -> dict[WordIds, IntArray]:
        """The positions of the rarest words: all of them, or for commoner words a sample."""
        sample = corpus.sample_subcorpus(self._rng, _SAMPLE)
        everywhere: list[WordIds] = []
        in_sample: list[WordIds] = []
        uses = 0
        for word in sorted(self._uses, key=self._uses.__getitem__)[:_MOST_WORDS]:
            uses += self._uses[word]
            if uses <= _MOST_USES:
                everywhere.append((word,))
            elif uses * len(sample) <= _MOST_USES * len(corpus):
                in_sample.append((word,))
        return _look_up(corpus, everywhere) | _look_up(sample, in_sample)

    def _rare_pairs(self) -> list[WordIds]:
        pairs: list[WordIds] = [it for it in self._weights if len(it) == 2 and self._is_known(it)]
        return sorted(pairs, key=lambda pair: -self._weights[pair])[:_MOST_PAIRS]

    def _is_known(self, gram: WordIds) -> bool:
        return all(word == BOUNDARY_ID or word in self._uses for word in gram)


def _weights(words: WordIds, uses: Mapping[int, int], messages: int) -> dict[WordIds, float]:
    """The weight of each gram of a message."""
    rarities = {word: compute_idf(uses.get(word, 0), messages) for word in words}
    weights: dict[WordIds, float] = {(word,): it for word, it in rarities.items()}
    for pair in pairwise(
        (BOUNDARY_ID, *words, BOUNDARY_ID) if 0 < len(words) <= _SHORT_MESSAGE else words
    ):
        weights[pair] = _PAIR_WEIGHT * sum(rarities.get(word, 0) for word in pair)
    return weights


def _interest(positions: IntArray, share: float) -> float:
    """How much a word is a thing that people talk about, as "printer" is and "rather" is not.

    Such a word comes in bursts, more than its `share` of all messages explains. So does a
    nickname, but that mostly opens its message.
    """
    gaps = np.diff(np.sort(positions >> OFFSET_BITS))
    again = np.count_nonzero((gaps > 0) & (gaps <= _NEARBY))
    bursts = (again + _USUAL_BURSTS * _IMAGINED_USES) / (len(positions) + _IMAGINED_USES)
    by_chance = 1 - math.exp(-_NEARBY * share)
    opening = np.count_nonzero(positions & MAX_TOKENS == 1) / (len(positions) + 1)
    return float(max(bursts - by_chance, _LEAST_INTEREST) * (1 - opening) ** 2)


def _look_up(corpus: Corpus, grams: list[WordIds]) -> dict[WordIds, IntArray]:
    """The positions of each of some words, or of some pairs. Those that have none are left out."""
    indexes, positions = corpus.get_postings(grams)
    edges = indexes.searchsorted(np.arange(len(grams) + 1)).tolist()
    spans = zip(grams, pairwise(edges), strict=True)
    return {gram: positions[start:end] for gram, (start, end) in spans if start < end}


def _holders(positions: IntArray) -> IntArray:
    """The refs of the messages at the last of some positions, each once."""
    refs = np.sort(positions[-_MOST_POSITIONS:] >> OFFSET_BITS)
    return np.concatenate((refs[:1], refs[1:][refs[1:] != refs[:-1]]))
