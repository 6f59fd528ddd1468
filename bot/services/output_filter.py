"""Filters output, because permitted tokens can combine into prohibited text."""

import re
from collections.abc import Sequence
from sqlite3 import Connection

from bot.markov.batch import MAX_SPEAKER_HASH
from bot.markov.corpus import (
    MAX_TOKENS,
    OFFSET_BITS,
    Corpus,
    TokenSequence,
    WordIds,
    find_phrase_positions,
)
from bot.services.ingest_rules import compile_phrase_set
from bot.storage import conversations, lexicon, rules, vocabulary
from bot.text.phrases import extract_search_terms
from bot.text.pii import find_private_tokens
from bot.text.safeguards import describes_harm
from bot.text.secret_tokens import is_possible_secret
from bot.types import ID_PATTERN

_USER_MENTION_PATTERN = re.compile(rf"<@({ID_PATTERN})>")
_COMMAND_MENTION_PATTERN = re.compile(rf"</[\w -]+:{ID_PATTERN}>")
"""It contains spaces, so the id in its last token would look like a private number."""
_MIN_USER_COUNT, _MAX_USER_SAMPLES = 2, 200
_MAX_OCCURRENCE_SAMPLES = 4
_MAX_PRIVATE_WORD_FREQUENCY = 50
"""A more frequent alphabetic word is ordinary vocabulary, so its occurrences are not read."""


class OutputFilter:
    """Rejects blocked phrases, harm, mentions of opted-out members, secrets and private data.

    Private data is not learned, but a database of an older release can contain it. A part of it,
    such as one group of a card number, is recognisable only in its source message.
    """

    def __init__(
        self, connection: Connection, guild_id: int, model_ids: list[int], corpus: Corpus
    ) -> None:
        self._connection = connection
        self._model_ids = model_ids
        self._corpus = corpus
        blocked_texts = rules.get_blocked_phrases(connection, [guild_id]).get(guild_id, ())
        self._blocked_phrases = compile_phrase_set(*blocked_texts)
        self._has_enough_users: dict[int, bool] = {}
        self._private_offsets: dict[int, set[int]] = {}

    def is_text_allowed(self, text: str) -> bool:
        """Return whether `text` passes the checks that need no stored message."""
        if self._blocked_phrases and self._blocked_phrases.matches(extract_search_terms(text)):
            return False
        if describes_harm(text):
            return False
        if member_ids := [int(member_id) for member_id in _USER_MENTION_PATTERN.findall(text)]:
            opt_outs = rules.get_opt_outs(self._connection, member_ids).values()
            if any(row.opted_in_at is None for row in opt_outs):
                return False
        return not find_private_tokens(_COMMAND_MENTION_PATTERN.sub(" ", text).split())

    def is_word_allowed(self, ngram: WordIds, text: str) -> bool:
        """Return whether the last word of `ngram`, with surface form `text`, may be shown."""
        word_id = ngram[-1]
        if not self.is_text_allowed(text) or self.is_withheld(word_id, text):
            return False
        if text.isalpha():
            frequency = vocabulary.get_frequencies(
                self._connection, self._model_ids, [word_id]
            ).get(word_id, 0)
            if frequency > _MAX_PRIVATE_WORD_FREQUENCY:
                return True
        positions = find_phrase_positions(self._corpus, ngram) + len(ngram) - 1
        samples = positions[:: len(positions) // _MAX_OCCURRENCE_SAMPLES + 1].tolist()
        return any(
            position & MAX_TOKENS not in self._get_private_offsets(position >> OFFSET_BITS)
            for position in samples
        )

    def contains_private_word(self, tokens: TokenSequence, token_texts: Sequence[str]) -> bool:
        """Return whether `tokens` has a withheld word, or a word that is private in a source."""
        private_word_ids = (
            self._corpus.get_message(document_id).word_ids[offset]
            for document_id in set(tokens.document_ids)
            for offset in self._get_private_offsets(document_id)
        )
        return any(map(self.is_withheld, tokens.word_ids, token_texts, strict=True)) or any(
            word_id in tokens.word_ids for word_id in private_word_ids
        )

    def is_withheld(self, word_id: int, token: str) -> bool:
        """Return whether `token` may be a secret, and fewer than two members have used it."""
        if not is_possible_secret(token):
            return False
        if word_id not in self._has_enough_users:
            self._has_enough_users[word_id] = self._count_users(word_id) >= _MIN_USER_COUNT
        return not self._has_enough_users[word_id]

    def _count_users(self, word_id: int) -> int:
        """Return the largest count of authors, file speakers or unattributed messages.

        The counts are not summed, because imports can put one person in all three categories.
        """
        document_ids = sorted(
            set((find_phrase_positions(self._corpus, (word_id,)) >> OFFSET_BITS).tolist())
        )
        step = len(document_ids) // _MAX_USER_SAMPLES + 1
        metadata_rows = conversations.get_message_metadata(self._connection, document_ids[::step])
        member_ids = [row.member_id for row in metadata_rows]
        speaker_ids = {member_id for member_id in member_ids if 0 < member_id <= MAX_SPEAKER_HASH}
        author_ids = set(member_ids) - speaker_ids - {0}
        return max(len(author_ids), len(speaker_ids), member_ids.count(0))

    def _get_private_offsets(self, document_id: int) -> set[int]:
        if document_id not in self._private_offsets:
            surface_form_ids = self._corpus.get_message(document_id).surface_form_ids
            texts = lexicon.decode_tokens(self._connection, surface_form_ids)
            token_texts = [texts[surface_form_id] for surface_form_id in surface_form_ids]
            self._private_offsets[document_id] = find_private_tokens(token_texts)
        return self._private_offsets[document_id]
