"""Proposes answers to a message, as a member of the channel might give them.

In order, it tries what several occasions agree on, a nod or another short answer if one is
due, and a new sentence on the topic. docs/answers.md has the method.
"""

import math
from collections.abc import Callable, Container, Iterator
from random import Random

from bot.markov.corpus import BOUNDARY_ID, Corpus, TokenSequence, WordIds
from bot.markov.relevance_scoring import ReplyCriteria
from bot.markov.topic_crossover import ReplyBase, TopicCrossoverGenerator
from bot.services.generation.common_replies import CommonReplySelector
from bot.services.generation.input_analysis import AnalyzedMessage
from bot.services.generation.reply_statistics import MAX_REPLY_PHRASE_LENGTH, ReplyStatistics
from bot.services.generation.retrieval import find_exchanges_by_opening, find_similar_exchanges
from bot.services.generation.snapshot_reader import SnapshotReader
from bot.services.snapshot import ModelSnapshot

_CLOSE = 0.6
"""A call with this likeness is as good as the message itself."""
_BRIEF = 9
"""A longer message is answered with a phrase only if calls match it closely."""
_NEWS_LENGTHS = range(3, 9)
"""Fewer words are rather a prompt, and more give a sentence enough to go on."""
_ON_TOPIC = 36
"""How many messages on the topic are read for drafts."""
_SURE_AGREEMENT = 15.0
"""At this surprise, the words that replies agree on are worth as much as the message's own."""
_REPLY = 4.0
"""The merit of a draft for being a reply, times its support."""
_CONTEXT = 2.0
"""And for standing in a message on the topic, times how much of that it holds."""
_LENGTHS_DRAWN = 3


class ReplyGenerator:
    """The candidates for one answer, the most fitting first. The caller censors them."""

    def __init__(
        self, view: ModelSnapshot, heard: AnalyzedMessage, rng: Random, recent: Container[WordIds]
    ) -> None:
        self._view = view
        self._heard = heard
        self._rng = rng
        self._recent = recent
        exchanges = find_similar_exchanges(view, heard)
        self._is_close = bool(exchanges) and exchanges[0].similarity >= _CLOSE
        self._replies = ReplyStatistics(view, exchanges)
        self._length = _wanted_length(view.corpus, len(heard.query.words), rng)

    def generate_phrases(self) -> Iterator[TokenSequence]:
        """Stock phrases, which may be said as they are."""
        heard = self._heard
        stock = CommonReplySelector(self._view, self._replies, self._rng, self._recent)
        if self._is_close or (heard.length <= _BRIEF and not heard.is_question):
            yield from stock.select_associated(is_close=self._is_close)
        if self._replies.agreed.keys() - heard.words:
            return  # What was agreed on takes a sentence to say.
        if self._is_news():
            # A sentence on one word of somebody's news is a pun on it, and the news may be bad.
            yield from self._opening_like(heard.opening).select_acknowledgements()
            yield from self._opening_like(()).select_acknowledgements()
        elif self._is_phrase_due():
            by_opening = self._opening_like(heard.opening)
            yield from by_opening.select_associated(is_close=False)
            if self._is_close:
                yield from stock.select_repeated()
                yield from stock.select_acknowledgements(only_questions=heard.is_question)
            yield from by_opening.select_acknowledgements(only_questions=heard.is_question)

    def generate_sentences(
        self, may_use: Callable[[int], bool], max_words: int
    ) -> Iterator[TokenSequence]:
        """New sentences on the topic, made from the messages whose refs `may_use` allows."""
        view, heard = self._view, self._heard
        on_topic = heard.query.on_topic(_ON_TOPIC)
        refs = list(on_topic) or [
            view.corpus.sample_document_id(self._rng) for _ in range(_ON_TOPIC)
        ]
        reader, support = SnapshotReader(view), self._replies.support
        drafts = [
            ReplyBase(line, ref, _REPLY * support.get(ref, 0) + _CONTEXT * on_topic.get(ref, 0))
            for ref, lines in (reader.load_lines(refs) | self._replies.lines).items()
            for line in lines
            if not heard.is_echoed_by(line.tokens.word_ids) and may_use(ref)
        ]
        goal = ReplyCriteria(self._topic(), self._length, max_words, heard.is_question)
        return TopicCrossoverGenerator(
            view.corpus, reader, goal, self._rng, may_use
        ).generate_crossovers(drafts)

    def get_keyword(self) -> WordIds:
        """The one word that a sentence should hold if no other will do, or none."""
        worths = self._replies.agreed or self._heard.query.topic
        return (max(worths, key=worths.__getitem__),) if worths else ()

    def _is_phrase_due(self) -> bool:
        """Whether a short length was drawn, for a message that is familiar or has no topic."""
        has_little_to_say = self._is_close or self._heard.query.is_vague
        return (
            bool(self._heard.words)
            and has_little_to_say
            and self._length <= MAX_REPLY_PHRASE_LENGTH
        )

    def _is_news(self) -> bool:
        """Whether the message briefly announces something that the channel has not talked about."""
        heard = self._heard
        announces = not heard.is_question and not heard.is_addressed
        return (
            announces and heard.length in _NEWS_LENGTHS and heard.query.is_news(heard.document_ids)
        )

    def _opening_like(self, opening: WordIds) -> CommonReplySelector:
        """The stock phrases among replies to messages that open with some words."""
        exchanges = find_exchanges_by_opening(self._view, opening, self._heard, self._rng)
        return CommonReplySelector(
            self._view, ReplyStatistics(self._view, exchanges), self._rng, self._recent
        )

    def _topic(self) -> dict[int, float]:
        """The message's telling words, and those that the replies to its like agree on."""
        agreed = self._replies.agreed
        sureness = max(agreed.values(), default=0) / _SURE_AGREEMENT
        topic = {word: worth / (1 + sureness) for word, worth in self._heard.query.topic.items()}
        for word, surprise in agreed.items():
            share = surprise / sum(agreed.values()) * sureness / (1 + sureness)
            topic[word] = topic.get(word, 0) + share
        return topic


def _wanted_length(corpus: Corpus, heard: int, rng: Random) -> int:
    """Of the lengths of a few random messages, the one nearest to that of the message heard.

    So answers are as long as the channel's own messages, and short ones go to short messages.
    """
    messages = [
        corpus.get_message(corpus.sample_document_id(rng)).word_ids for _ in range(_LENGTHS_DRAWN)
    ]
    lengths = [len(words) - words.count(BOUNDARY_ID) for words in messages]
    return min(lengths, key=lambda length: abs(math.log(length / max(heard, 1))))
