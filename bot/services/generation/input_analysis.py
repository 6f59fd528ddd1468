"""The message that is being answered."""

from collections import Counter
from itertools import takewhile
from random import Random

from bot.markov.corpus import WordIds
from bot.markov.lines import ends_question
from bot.markov.similarity_search import SimilarityQuery, is_informative
from bot.services.generation.fuzzy_lookup import QUICK_SCAN_LIMIT, replace_unknown_words
from bot.services.snapshot import InputWord, ModelSnapshot
from bot.storage import messages
from bot.text.names import is_label, is_name
from bot.text.segmentation import is_unspaced

_ECHO_WORDS = 4
"""An answer that has so many words in a row from its message is an echo."""
_MOST_WORDS = 60
"""A longer message is compared with others by its first words."""
_OPENING_WORDS = 2
_UNSPACED_WORDS = 3
"""In a script without spaces a token is a whole phrase, and says as much as so many words."""
_SIGN, _CAPITALISED = 0.02, 1.8
"""Emoji and punctuation tell little of a topic. The name of a thing tells much."""


class AnalyzedMessage:
    """A message to answer: what to look for because of it, and what not to take from it."""

    def __init__(self, view: ModelSnapshot, text: str, discord_id: int, rng: Random) -> None:
        typed = view.parse_words(text)
        self.document_ids = frozenset(
            messages.find_by_discord_ids(view.connection, view.model_ids, [discord_id])
        )
        """Where it is stored, if it has been learned."""
        self.words = tuple(word.id for word in typed)
        self._runs = _runs(self.words)
        own = Counter(
            word for ref in self.document_ids for word in view.corpus.get_message(ref).word_ids
        )
        # A word that only this message has taught is as good as unknown.
        typed = [word._replace(frequency=max(word.frequency - own[word.id], 0)) for word in typed]
        self.length = sum(
            _UNSPACED_WORDS if is_unspaced(it.token) else 1 for it in typed if not _is_address(it)
        )
        """In words, without names."""
        self.is_addressed = any(word.is_sentence_start and _is_address(word) for word in typed)
        """Whether it opens with another member's name, and so is part of their talk."""
        question = _last_question(typed)
        self.is_question = bool(question)
        first_words = [word for word in question or typed if not _is_address(word)]
        known = takewhile(lambda word: word.frequency, first_words[:_OPENING_WORDS])
        self.opening = tuple(word.id for word in known)
        """The first words of its question, or of the message if it asks none."""
        self.query = _query(view, typed[:_MOST_WORDS], rng)

    def is_echoed_by(self, words: WordIds) -> bool:
        return not self._runs.isdisjoint(_runs(words))


def _query(view: ModelSnapshot, typed: list[InputWord], rng: Random) -> SimilarityQuery:
    """Names are left out, and unknown words stay unknown, unless nothing else tells a topic."""
    words = [word for word in typed if not _is_address(word)]
    if not any(is_informative(word.frequency, len(view.corpus)) for word in words):
        words = [word for word in typed if not (word.is_sentence_start and _is_address(word))]
        words = replace_unknown_words(
            view, words, QUICK_SCAN_LIMIT, excluded_ids={word.id for word in words}
        )
    uses = {word.id: word.frequency for word in words if word.frequency}
    # Words that were never seen have no ids, but must not pass for one and the same.
    ids = tuple(word.id or -1 - index for index, word in enumerate(words))
    return SimilarityQuery(view.corpus, ids, uses, {word.id: _stress(word) for word in words}, rng)


def _stress(word: InputWord) -> float:
    """How much the way in which a word was typed makes it the topic."""
    if not any(map(str.isalnum, word.token)):
        return _SIGN
    is_capitalised = not word.is_sentence_start and word.token != word.token.lower()
    return _CAPITALISED if is_capitalised else 1


def _last_question(words: list[InputWord]) -> list[InputWord]:
    """The last sentence that is a question, or no words."""
    start, question = 0, slice(0)
    for index, word in enumerate(words):
        if word.is_sentence_start:
            start = index
        if ends_question(word.token):
            question = slice(start, index + 1)
    return words[question]


def _is_address(word: InputWord) -> bool:
    return is_name(word.token) or (word.is_sentence_start and is_label(word.token))


def _runs(words: WordIds) -> set[WordIds]:
    return {words[at : at + _ECHO_WORDS] for at in range(len(words) - _ECHO_WORDS + 1)}
