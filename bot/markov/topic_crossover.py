"""Crossings for an answer: on its topic, near a wanted length, and with little else brought in.

A *draft* is a learned line that would be a fitting answer, were it not a copy. A *blend* keeps the
side of it that holds the topic, and takes the other side from a *partner* in plain words.

    I think you need to install the nvidia driver     the draft
      have you tried to install the updates           the partner
      have you tried to install the nvidia driver     the blend
"""

from collections.abc import Callable, Container, Iterable, Iterator
from dataclasses import dataclass
from random import Random
from typing import NamedTuple, Protocol

import numpy as np

from bot.markov import fluency_scoring, relevance_scoring
from bot.markov.budget import SearchBudget
from bot.markov.corpus import (
    MAX_TOKENS,
    OFFSET_BITS,
    Corpus,
    NgramMatches,
    TokenSequence,
    WordIds,
    find_ngram_matches,
    get_sentence_at,
)
from bot.markov.fluency_scoring import FloatArray
from bot.markov.lines import Line, Vocabulary, build_lines, find_preceding_pauses
from bot.markov.novelty import MAX_OVERLAP_LENGTH, MAX_OVERLAP_RATIO, get_max_overlap_length
from bot.markov.random_walk import splice_sentences
from bot.markov.relevance_scoring import ReplyCriteria
from bot.markov.spam_filter import has_repeated_trigram, is_repetitive

_DRAFT_LENGTHS = range(4, 30)
_DRAFTS_PER_ROUND = 5
_ROUNDS = 2
_PARTNERS, _PARTNERS_FOR_WHOLE = 3, 8
"""So many are read for each side of a draft, and so many to find an opening for all of it."""
_SHORTLIST = 12
_FINALISTS = 3
"""Of a round's blends, so many have their wording looked up."""
_SAMPLE = 20_000
_SMALL_MODEL = 5000
"""With fewer messages, one shared word may do for a crossing."""
_BROUGHT = -0.2
"""The merit of each word that the partner brings."""
_KEEPS_HEAD = -0.8
"""A new ending changes what is said. A new opening mostly changes only how."""
_WHOLE_DRAFT = 1.0
"""For a blend that only puts an opening before its draft."""
_AFTER_PAUSE = 3.0
"""If that opening ends in a comma or the like, so that both parts are whole."""
_ENTRANCE = -2.0
"""For opening as a member did who had not spoken just before, and spoke to nobody."""
_SEAM = 0.4
"""Clause breaks and wording count less than in a bare sentence, as the topic comes first."""


class Source(Vocabulary, Protocol):
    """What a blender needs to know besides the corpus."""

    def find_conversation_starters(self, refs: Iterable[int], /) -> Container[int]:
        """Those of some messages whose member had not spoken just before."""


class ReplyBase(NamedTuple):
    """A learned sentence from which a reply is derived."""

    line: Line
    ref: int
    merit: float
    """What it has besides that of its words, such as for having been a reply."""


class _Crossing(NamedTuple):
    """A place at which a draft could be crossed, before its partner is read."""

    draft: ReplyBase
    keep_head: bool
    start: int
    shared: int
    position: int
    merit: float


class _Blend(NamedTuple):
    merit: float
    tokens: TokenSequence
    brought: WordIds
    """The partner's words."""
    head: Line
    head_ref: int


@dataclass(frozen=True)
class TopicCrossoverGenerator:
    """Makes the blends for one answer."""

    corpus: Corpus
    source: Source
    goal: ReplyCriteria
    rng: Random
    may_use: Callable[[int], bool]
    """Whether the message with a ref may be a partner."""

    def generate_crossovers(self, drafts: Iterable[ReplyBase]) -> Iterator[TokenSequence]:
        """Blends of the best few drafts, in rounds, each round's best first."""
        effort = SearchBudget(len(self.corpus))
        partners = effort.wrap_corpus(self.corpus.sample_subcorpus(self.rng, _SAMPLE))
        best = self._best_drafts(drafts)
        for start in range(0, len(best), _DRAFTS_PER_ROUND):
            crossings: list[_Crossing] = []
            for draft in best[start : start + _DRAFTS_PER_ROUND]:
                if not effort.is_exhausted:
                    crossings += self._crossings(draft, partners)
            found = self._ranked(self._blends(crossings, partners), partners)
            found = self._without_entrances(found[:_SHORTLIST])
            finalists = [] if effort.is_exhausted else found[:_FINALISTS]
            finalists.sort(
                key=lambda it: (
                    -it.merit - _SEAM * fluency_scoring.familiarity(partners, it.tokens.word_ids)
                )
            )
            yield from dict.fromkeys(blend.tokens for blend in finalists + found)

    def _best_drafts(self, drafts: Iterable[ReplyBase]) -> list[ReplyBase]:
        """The drafts to try, best first. Chance gives variety."""
        distinct = {draft.line.tokens.word_ids: draft for draft in drafts}
        usable = {words: draft for words, draft in distinct.items() if self._is_usable(words)}
        strays = self.goal.strays(self.source.rarities({word for it in usable for word in it}))

        def promise(words: WordIds) -> float:
            fitness = self.goal.wording(words) + self.goal.manner(usable[words].line)
            kept_strays = MAX_OVERLAP_RATIO * sum(strays[word] for word in words)
            return usable[words].merit + fitness + kept_strays + self.rng.random()

        best = sorted(usable, key=promise, reverse=True)[: _ROUNDS * _DRAFTS_PER_ROUND]
        return [usable[words] for words in best]

    def _is_usable(self, words: WordIds) -> bool:
        fits = len(words) in _DRAFT_LENGTHS and self.goal.holds_topic(words)
        return fits and not is_repetitive(words) and not has_repeated_trigram(words)

    def _crossings(self, draft: ReplyBase, partners: Corpus) -> Iterator[_Crossing]:
        """A draft's most promising crossings: keeping all of it, its tail, or its head."""
        words = draft.line.tokens.word_ids
        runs = find_ngram_matches(partners, words, 1 if len(self.corpus) < _SMALL_MODEL else 2)
        known = (
            draft.merit
            + relevance_scoring.shared(runs.length)
            + _SEAM * fluency_scoring.openers(runs)
        )
        chance = np.frombuffer(self.rng.randbytes(len(known)), np.uint8) / 256
        tails = known + chance + self._likely_fit(words, runs, keep_head=False)
        heads = known + chance + self._likely_fit(words, runs, keep_head=True)
        for keep_head, promise, count in (
            (False, np.where(runs.start == 0, tails, -np.inf), _PARTNERS_FOR_WHOLE),
            (False, np.where(runs.start > 0, tails, -np.inf), _PARTNERS),
            (True, heads, _PARTNERS),
        ):
            for run in _highest(promise, count):
                start, shared, position = (int(column[run]) for column in runs)
                if self.may_use(position >> OFFSET_BITS):
                    yield _Crossing(draft, keep_head, start, shared, position, float(known[run]))

    def _likely_fit(self, draft: WordIds, runs: NgramMatches, *, keep_head: bool) -> FloatArray:
        """The merit that each run may give, before its partner has been read."""
        topic = self.goal.topic_before(draft)
        # This is exact in a message's first sentence, and most messages have only one.
        in_partner = (runs.position & MAX_TOKENS) - 1
        if keep_head:
            kept = runs.start + runs.length
            brought = (
                np.ceil(kept / MAX_OVERLAP_RATIO).astype(np.int64) - kept
            )  # the fewest that do
            merits = topic[kept]
        else:
            kept, brought = len(draft) - runs.start, in_partner
            merits = topic[-1] - topic[runs.start] + _BROUGHT * brought
        merits += self.goal.lengths(kept + brought) + relevance_scoring.shift(
            runs.start, in_partner
        )
        allowed = np.minimum(np.round(MAX_OVERLAP_RATIO * (kept + brought)), MAX_OVERLAP_LENGTH)
        return np.where(np.maximum(kept, brought + runs.length) > allowed, -np.inf, merits)

    def _blends(self, crossings: list[_Crossing], partners: Corpus) -> list[_Blend]:
        """Reads the partners of some crossings, and gives their blends."""
        read = [get_sentence_at(partners, crossing.position) for crossing in crossings]
        lines = build_lines([sentence for sentence, _ in read], self.source)
        pauses = find_preceding_pauses(read, self.source)
        found = []
        for crossing, line, (_, index), pause in zip(crossings, lines, read, pauses, strict=True):
            if blend := self._blend(crossing, line, index - line.start, pause):
                found.append(blend)
        return found

    def _blend(
        self, crossing: _Crossing, partner: Line, in_partner: int, pause: bool
    ) -> _Blend | None:
        """The blend at a crossing, unless it is a copy, too long or off the topic."""
        sides = [(crossing.draft.line, crossing.start), (partner, in_partner)]
        (head, in_head), (tail, in_tail) = sides if crossing.keep_head else reversed(sides)
        shared, length = crossing.shared, in_head + len(tail.tokens.word_ids) - in_tail
        if (
            not 0 <= in_partner <= len(partner.tokens.word_ids) - shared
            or max(in_head + shared, length - in_head) > get_max_overlap_length(length)
            or length > self.goal.max_words
        ):
            return None
        tokens = splice_sentences(
            head.tokens, in_head + shared - 1, tail.tokens, in_tail + shared - 1
        )
        if not self.goal.holds_topic(tokens.word_ids) or has_repeated_trigram(tokens.word_ids):
            return None
        brought = (
            tokens.word_ids[in_head + shared :] if crossing.keep_head else tokens.word_ids[:in_head]
        )
        seam = _SEAM * fluency_scoring.seam(head.tokens, in_head, tail.tokens, in_tail, shared)
        seam += relevance_scoring.pairing(head, tail) + float(
            relevance_scoring.shift(in_head, in_tail)
        )
        if crossing.keep_head:
            seam += _KEEPS_HEAD
        elif crossing.start == 0:
            seam += _WHOLE_DRAFT + _AFTER_PAUSE * pause
        fitness = (
            self.goal.wording(tokens.word_ids) + self.goal.manner(head) + _BROUGHT * len(brought)
        )
        head_ref = crossing.draft.ref if crossing.keep_head else crossing.position >> OFFSET_BITS
        return _Blend(crossing.merit + seam + fitness, tokens, brought, head, head_ref)

    def _ranked(self, blends: list[_Blend], corpus: Corpus) -> list[_Blend]:
        """Some blends, best first, with the merits that are looked up for all of them at once."""
        rarities = self.source.rarities({word for it in blends for word in it.tokens.word_ids})
        strays, brought = self.goal.strays(rarities), self.goal.brought(rarities)
        last_words = {it.tokens.word_ids[-1] for it in blends}
        endings = relevance_scoring.endings(corpus, {word: rarities[word] for word in last_words})
        ranked = []
        for blend in blends:
            words = blend.tokens.word_ids
            more = sum(strays[word] for word in words) + endings[words[-1]]
            more += sum(brought[word] for word in blend.brought)
            ranked.append(blend._replace(merit=blend.merit + more))
        return sorted(ranked, key=lambda it: -it.merit)

    def _without_entrances(self, blends: list[_Blend]) -> list[_Blend]:
        """Some blends, where those lose merit whose head was somebody coming in with news."""
        unaddressed = {blend.head_ref for blend in blends if not blend.head.is_addressed}
        entrances = self.source.find_conversation_starters(unaddressed)
        judged = [
            it._replace(merit=it.merit + _ENTRANCE * (it.head_ref in entrances)) for it in blends
        ]
        return sorted(judged, key=lambda it: -it.merit)


def _highest(merits: FloatArray, count: int) -> list[int]:
    """The indexes of the highest few merits that are above minus infinity."""
    best = np.argpartition(-merits, count)[:count] if len(merits) > count else range(len(merits))
    return [int(index) for index in best if merits[index] > -np.inf]
