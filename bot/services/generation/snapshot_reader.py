"""Reads a view's words and messages in bulk, for the parts of the chain that make answers."""

from collections.abc import Iterable

from bot.markov.lines import Line, extract_lines
from bot.markov.similarity_search import compute_idf
from bot.services.snapshot import ModelSnapshot
from bot.storage import conversations, lexicon, vocabulary

_MESSAGES_BEFORE = 8


class SnapshotReader:
    """The `Vocabulary` of a view, and its messages as lines."""

    def __init__(self, view: ModelSnapshot) -> None:
        self._view = view

    def spell(self, spellings: Iterable[int]) -> dict[int, str]:
        return lexicon.decode_tokens(self._view.connection, spellings)

    def rarities(self, words: Iterable[int]) -> dict[int, float]:
        view, messages = self._view, len(self._view.corpus)
        uses = vocabulary.get_frequencies(view.connection, view.model_ids, words)
        return {word: compute_idf(count, messages) for word, count in uses.items()}

    def load_lines(self, refs: Iterable[int]) -> dict[int, list[Line]]:
        """The first few lines of each of some messages."""
        return extract_lines(conversations.load_token_sequences(self._view.connection, refs), self)

    def find_conversation_starters(self, refs: Iterable[int]) -> set[int]:
        """Those of some messages whose member had not spoken just before."""
        posts = conversations.get_message_metadata(self._view.connection, refs)
        earlier = conversations.get_adjacent_messages(
            self._view.connection, posts, _MESSAGES_BEFORE, 0
        )
        return {
            post.document_id
            for post in posts
            if all(it.member_id != post.member_id for it in earlier[post.document_id])
        }
