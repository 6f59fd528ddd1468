"""A consistent read-only snapshot of the models that one request uses."""

from collections.abc import Callable, Iterable, Sequence
from itertools import pairwise
from sqlite3 import Connection
from typing import NamedTuple

from bot.errors import UserError
from bot.markov.corpus import OFFSET_BITS, WordIds
from bot.services.output_filter import OutputFilter
from bot.services.verification import VerificationState
from bot.storage import lexicon, models, vocabulary
from bot.storage.index_reader import SqliteCorpus
from bot.text.tokenizer import BOUNDARY, normalize_token, tokenize_message

MAX_PROMPT_LENGTH = 4000
_MAX_FREQUENCY_IN_ONE_MESSAGE = 2000
"""A Discord message has at most 4,000 characters."""


class EmptyModelError(UserError):
    """The selected models have no messages. Each interface appends its own import instructions."""

    def __init__(self) -> None:
        super().__init__("The model is empty: no messages are learned yet.", code="empty_model")


class UnknownWordError(UserError):
    """A word is out of vocabulary or filtered. The message does not reveal which."""

    def __init__(self) -> None:
        super().__init__("The word is not in this model's vocabulary.", code="unknown_word")


class DeletionPendingError(UserError):
    """A delete or an edit is uncommitted, so output could contain the old text."""

    def __init__(self) -> None:
        super().__init__(
            "Message deletions or edits are still pending in this server. Try again shortly.",
            code="deletion_pending",
        )


class UnverifiedSourcesError(UserError):
    """The messages that a result needs could not be verified after a gateway disconnection."""

    def __init__(self) -> None:
        super().__init__(
            "The learned messages are not yet verified after downtime. Try again shortly. "
            "If this persists, grant the bot Read Message History in this channel.",
            code="unverified_sources",
        )


class ModelSet(NamedTuple):
    """The channels of one guild whose models a request reads."""

    guild_id: int
    channel_ids: Sequence[int]


class InputWord(NamedTuple):
    """A token of user input, with its word id and its frequency in the selected models."""

    token: str
    id: int
    frequency: int
    """0 if the word is out of vocabulary."""
    is_sentence_start: bool = False


class ModelSnapshot:
    """The corpus, vocabulary and output filter of a `ModelSet`, in one read transaction."""

    def __init__(
        self,
        connection: Connection,
        model_set: ModelSet,
        verification: VerificationState | None = None,
        find_excluded_ids: Callable[[list[int]], list[int]] = lambda _: [],
    ) -> None:
        """`find_excluded_ids` maps model ids to the document ids that are treated as erased."""
        self.connection = connection
        self.model_ids = models.get_channel_model_ids(connection, model_set.channel_ids)
        self.excluded_ids = frozenset(find_excluded_ids(self.model_ids))
        self.corpus = SqliteCorpus.from_models(
            connection, self.model_ids, sorted(self.excluded_ids)
        )
        self.output_filter = OutputFilter(
            connection, model_set.guild_id, self.model_ids, self.corpus
        )
        self._verification = verification

    def find_unverified(self, document_ids: Iterable[int]) -> set[int]:
        """Return those of `document_ids` that Discord has not confirmed since the last gap."""
        if not self._verification:
            return set()
        return self._verification.find_unverified(self.model_ids, document_ids)

    def is_word_verified(self, word_id: int) -> bool:
        """Return False if `word_id` occurs only in one message, which is unverified."""
        if not (self._verification and self._verification.has_unverified):
            return True
        frequency = vocabulary.get_frequencies(self.connection, self.model_ids, [word_id]).get(
            word_id, 0
        )
        if frequency > _MAX_FREQUENCY_IN_ONE_MESSAGE:
            return True
        document_ids = set((self.corpus.get_postings([(word_id,)])[1] >> OFFSET_BITS).tolist())
        return len(document_ids) > 1 or not self.find_unverified(document_ids)

    def can_show_word(self, ngram: WordIds, text: str) -> bool:
        """Return whether the last word of `ngram`, with surface form `text`, may be listed."""
        return self.output_filter.is_word_allowed(ngram, text) and self.is_word_verified(ngram[-1])

    def require_messages(self) -> None:
        """Raise `EmptyModelError` if the models have no messages."""
        if not self.corpus:
            raise EmptyModelError

    def parse_words(self, text: str) -> list[InputWord]:
        """Tokenize the user input `text` as a message, and look up its words."""
        if len(text) > MAX_PROMPT_LENGTH:
            raise UserError(
                f"The text is too long: {len(text):,} characters; limit: {MAX_PROMPT_LENGTH:,}.",
                code="prompt_too_long",
            )
        pairs = pairwise(tokenize_message(text) or [BOUNDARY, *text.split()[:1]])
        tokens = [(token, previous == BOUNDARY) for previous, token in pairs if token != BOUNDARY]
        if len(tokens) > 1 and len(text.split()) == 1:
            # Without its context, a word of an unspaced script may be segmented differently.
            word_id, frequency = self.look_up_words([normalize_token(text.strip())])[0]
            if frequency:
                return [InputWord(text.strip(), word_id, frequency, is_sentence_start=True)]
        entries = self.look_up_words([normalize_token(token) for token, _ in tokens])
        return [
            InputWord(token, *entry, is_sentence_start)
            for (token, is_sentence_start), entry in zip(tokens, entries, strict=True)
        ]

    def hide_withheld_words(self, words: list[InputWord]) -> list[InputWord]:
        """Return `words` with each withheld word marked as unknown, so a guess reveals nothing."""
        texts = lexicon.decode_tokens(
            self.connection, (word.id for word in words if word.frequency)
        )
        return [
            word._replace(frequency=0)
            if word.frequency and self.output_filter.is_withheld(word.id, texts[word.id])
            else word
            for word in words
        ]

    def get_displayable_word(self, text: str) -> InputWord:
        """Return the last word of `text`. Raise `UnknownWordError` if unknown or filtered."""
        self.require_messages()
        for word in self.parse_words(text)[-1:]:
            if (
                word.frequency
                and self.output_filter.is_text_allowed(text)
                and self.can_show_word((word.id,), word.token)
            ):
                return word
        raise UnknownWordError

    def look_up_words(self, words: Sequence[str]) -> list[tuple[int, int]]:
        """Return `(word_id, frequency)` for each of `words`."""
        return self.adjust_frequencies(
            vocabulary.look_up_words(self.connection, self.model_ids, words)
        )

    def adjust_frequencies(self, entries: list[tuple[int, int]]) -> list[tuple[int, int]]:
        """Return the `(word_id, frequency)` pairs `entries`, not counting excluded messages."""
        if not self.corpus.has_excluded_messages:
            return entries
        frequencies = {
            word_id: len(self.corpus.get_postings([(word_id,)])[1])
            for word_id, stored_frequency in set(entries)
            if stored_frequency
        }
        return [(word_id, frequencies.get(word_id, 0)) for word_id, _ in entries]

    def get_most_frequent_words(self, limit: int, prefix: str = "") -> list[tuple[int, int]]:
        """Return `(word_id, frequency)` for the `limit` most frequent words with `prefix`."""
        entries = self.adjust_frequencies(
            vocabulary.get_most_frequent_words(self.connection, self.model_ids, limit, prefix)
        )
        return sorted((entry for entry in entries if entry[1]), key=lambda entry: -entry[1])
