"""The provenance of posted sentences, stored as ids only."""

from collections.abc import Iterable
from sqlite3 import Connection
from typing import NamedTuple

import orjson

from bot.storage.sql import fetch_value


class SourceKey(NamedTuple):
    """The address of a source message. It stays valid when the message is edited."""

    channel_id: int
    """The channel whose model holds the message."""
    message_key: int


class PostedSentence(NamedTuple):
    """A row of `posted_sentences`."""

    message_id: int
    guild_id: int
    channel_id: int
    """The channel or thread that contains the sentence."""
    requester_id: int
    """0 for an unsolicited reply."""
    sources: list[SourceKey]
    """Empty for a sentence posted before format 3, whose requester is unknown too."""


def insert_sentences(connection: Connection, sentences: Iterable[PostedSentence]) -> None:
    """Store `sentences`, replacing any row with the same `message_id`."""
    rows = [(*ids, orjson.dumps(sources, default=tuple).decode()) for *ids, sources in sentences]
    connection.executemany("REPLACE INTO posted_sentences VALUES (?, ?, ?, ?, ?)", rows)


def get_sentence(connection: Connection, message_id: int) -> PostedSentence | None:
    """Return the sentence that was posted as `message_id`, or None if none is recorded."""
    query = "SELECT guild_id, channel_id, requester_id, sources FROM posted_sentences"
    if row := connection.execute(f"{query} WHERE message_id = ?", (message_id,)).fetchone():
        guild_id, channel_id, requester_id, sources = row
        source_keys = list(map(SourceKey._make, orjson.loads(sources)))
        return PostedSentence(message_id, guild_id, channel_id, requester_id, source_keys)
    return None


def get_last_sentence_id(connection: Connection, channel_id: int) -> int:
    """Return the id of the newest sentence in `channel_id`, or 0 if none is recorded."""
    query = "SELECT max(message_id) FROM posted_sentences WHERE channel_id = ?"
    return fetch_value(connection, query, channel_id) or 0


def delete_sentences_before(connection: Connection, before_id: int) -> None:
    """Delete the sentences whose `message_id` is less than `before_id`."""
    connection.execute("DELETE FROM posted_sentences WHERE message_id < ?", (before_id,))
