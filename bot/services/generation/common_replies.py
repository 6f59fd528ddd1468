"""Short answers. A *stock phrase* has been said by so many that it belongs to nobody.

A *call* is a learned message like the one being answered, and an *occasion* one time that it was
made. A reply's *surprise* is how much more often it follows calls than chance explains, and its
*support* how closely it followed how many. A *nod* is a phrase such as "oh" or "hmm".
"""

import math
from collections.abc import Container, Iterator
from random import Random

import numpy as np

from bot.markov.corpus import (
    BOUNDARY_ID,
    EMPTY_POSITIONS,
    OFFSET_BITS,
    IntArray,
    TokenSequence,
    WordIds,
    find_phrase_positions,
    get_sentence_at,
)
from bot.markov.lines import build_lines
from bot.services.generation.reply_statistics import ReplyPhrase, ReplyStatistics
from bot.services.generation.retrieval import filter_distinct_conversations
from bot.services.generation.snapshot_reader import SnapshotReader
from bot.services.snapshot import ModelSnapshot
from bot.storage import conversations

_MEMBERS = 3
_OCCASIONS = 5
"""What it takes instead, where messages have no authors."""
_MESSAGES_READ = 20
_SPELLINGS_READ = 4
_MOST_LOOKED_UP = 6
_SURPRISING, _VERY_SURPRISING = 6.0, 9.0
"""The less the calls are like the message, the more surprise it takes to trust their replies."""
_TWO_DIRECT = 1.0
"""The support that two occasions have if both are first replies to close calls, roughly."""
_COMMON = 1 / 5000
"""A nod is said in at least this share of all messages."""
_LEADS_IN = 1.75
"""And it opens longer sentences this many times as often as it closes them."""
_ALONE = 0.08
_SAID_BACK, _SAID_BACK_WITHIN = 0.25, 3
"""This share of a greeting's uses are followed by another within so many messages."""
_ENTRANCES = 0.55
"""Or this share of them come from a member who had not spoken just before."""
_SAMPLE = 20_000
_SAID_LATELY = 0.2
"""The weight of a phrase that is among the bot's last answers."""


class CommonReplySelector:
    """Chooses among the stock phrases in some replies. Each method gives the best first."""

    def __init__(
        self, view: ModelSnapshot, replies: ReplyStatistics, rng: Random, recent: Container[WordIds]
    ) -> None:
        self._view = view
        self._replies = replies
        self._rng = rng
        self._recent = recent
        self._positions: dict[WordIds, IntArray] = {}
        """Where each phrase that was looked up stands as a whole sentence, if it is in stock."""

    def select_associated(self, *, is_close: bool) -> Iterator[TokenSequence]:
        """Those on which several occasions agree, as a whole or in a telling word."""
        by_word = {}
        for words, phrase in self._replies.phrases.items():
            if in_common := sum(self._replies.agreed.get(word, 0) for word in set(words)):
                by_word[words] = phrase.support * in_common / len(words)
        surprising = self._surprising(_SURPRISING if is_close else _VERY_SURPRISING)
        return self._in_random_order(surprising | self._in_stock(by_word))

    def select_repeated(self) -> Iterator[TokenSequence]:
        """Those that were a reply on several occasions, even if no more than by chance."""
        return self._in_random_order(self._unsaid(self._in_stock(self._repeated())))

    def select_acknowledgements(self, *, only_questions: bool = False) -> Iterator[TokenSequence]:
        """Those that fit nearly anything, good news or bad, as "oh" and "hmm" do.

        Such a phrase is common, and leads into sentences. Laughter and praise rather close them.
        """
        direct = {} if only_questions else self._replies.get_opening_words()
        for words, phrase in self._replies.phrases.items():
            line = phrase.lines[0]
            if phrase.is_direct and line.is_wordy and (line.is_question or not only_questions):
                direct[words] = direct.get(words, 0) + phrase.support
        weights = {}
        for words, support in self._in_stock(self._unsaid(direct)).items():
            is_common = self._uses(words) > _COMMON * len(self._view.corpus)
            if is_common and (leading := self._leading(words)) > _LEADS_IN:
                weights[words] = math.sqrt(support * self._uses(words) * leading)
        return (it for it in self._in_random_order(weights) if not self._is_greeting(it.word_ids))

    def _leading(self, phrase: WordIds) -> float:
        """How often a phrase leads into a longer sentence, for each time that it closes one.

        0 if it hardly ever stands alone, as "but" does.
        """
        corpus = self._view.corpus.sample_subcorpus(self._rng, _SAMPLE)
        alone, opens, closes = (
            len(find_phrase_positions(corpus, bounded))
            for bounded in (
                (BOUNDARY_ID, *phrase, BOUNDARY_ID),
                (BOUNDARY_ID, *phrase),
                (*phrase, BOUNDARY_ID),
            )
        )
        return (opens - alone) / max(closes - alone, 1) if alone >= _ALONE * opens else 0

    def _is_greeting(self, phrase: WordIds) -> bool:
        """Whether a phrase is often said back, or mostly by members who were not talking before."""
        gaps = np.diff(np.sort(self._positions[phrase] >> OFFSET_BITS))
        by_chance = _SAID_BACK_WITHIN * self._uses(phrase) / len(self._view.corpus)
        if np.mean(gaps <= _SAID_BACK_WITHIN) > _SAID_BACK + by_chance:
            return True
        refs = _some_refs(self._positions[phrase])
        return len(SnapshotReader(self._view).find_conversation_starters(refs)) >= _ENTRANCES * len(
            refs
        )

    def _repeated(self) -> dict[WordIds, float]:
        """The support of those said on three occasions, or on two as clear replies."""
        return {
            words: phrase.support
            for words, phrase in self._replies.phrases.items()
            if len(phrase.lines) > 2 or (len(phrase.lines) == 2 and phrase.support >= _TWO_DIRECT)
        }

    def _surprising(self, least: float) -> dict[WordIds, float]:
        """The weights of those that were repeated, with at least this surprise."""
        phrases = self._replies.phrases
        weights = {}
        for words, support in self._in_stock(self._repeated()).items():
            if (
                surprise := self._replies.compute_log_likelihood_ratio(
                    phrases[words], self._uses(words)
                )
            ) >= least:
                weights[words] = support * surprise
        return weights

    def _unsaid(self, weights: dict[WordIds, float]) -> dict[WordIds, float]:
        return {words: weight for words, weight in weights.items() if words not in self._recent}

    def _in_stock(self, weights: dict[WordIds, float]) -> dict[WordIds, float]:
        """Those of the weightiest few phrases that belong to nobody."""
        best = sorted(weights, key=lambda words: (-weights[words], len(words)))[:_MOST_LOOKED_UP]
        for words in best:
            if words not in self._positions:
                self._positions[words] = _stock_positions(self._view, words)
        return {words: weights[words] for words in best if self._uses(words)}

    def _uses(self, phrase: WordIds) -> int:
        return len(self._positions[phrase])

    def _in_random_order(self, weights: dict[WordIds, float]) -> Iterator[TokenSequence]:
        """Some phrases, spelled. One of twice the weight is four times as likely to be first."""

        def wait(words: WordIds) -> float:
            freshness = _SAID_LATELY if words in self._recent else 1
            return self._rng.expovariate(weights[words] ** 2 * freshness)

        return map(self._spelled, sorted(weights, key=wait))

    def _spelled(self, words: WordIds) -> TokenSequence:
        """A phrase as a reply had it, or else as anybody wrote it. It should not trail off."""
        lines = self._replies.phrases.get(words, ReplyPhrase()).lines
        if finished := [line.tokens for line in lines if not line.is_unfinished]:
            return self._rng.choice(finished)
        positions = self._rng.choices(
            self._positions[words][-_MESSAGES_READ:].tolist(), k=_SPELLINGS_READ
        )
        sentences = [get_sentence_at(self._view.corpus, it + 1)[0] for it in positions]
        lines = build_lines(sentences, SnapshotReader(self._view))
        return min(zip(sentences, lines, strict=True), key=lambda it: it[1].is_unfinished)[0]


def _stock_positions(view: ModelSnapshot, phrase: WordIds) -> IntArray:
    """Where a phrase stands as a whole sentence, or nowhere if it still belongs to somebody."""
    positions = find_phrase_positions(
        view.corpus, (BOUNDARY_ID, *phrase, BOUNDARY_ID), min_count=_MEMBERS
    )
    posts = conversations.get_message_metadata(view.connection, _some_refs(positions))
    members = {post.member_id for post in posts if post.member_id}
    unsigned = filter_distinct_conversations(post for post in posts if not post.member_id)
    return positions if len(members) >= _MEMBERS or len(unsigned) >= _OCCASIONS else EMPTY_POSITIONS


def _some_refs(positions: IntArray) -> set[int]:
    """The refs of a few evenly spread positions."""
    return set((positions[:: len(positions) // _MESSAGES_READ + 1] >> OFFSET_BITS).tolist())
