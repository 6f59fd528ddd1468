"""Message metadata (author, time, length), and queries for adjacent messages."""

from collections.abc import Iterable
from random import Random
from sqlite3 import Connection
from typing import NamedTuple

from bot.markov.corpus import TokenSequence
from bot.storage.document_ids import get_document_id_range
from bot.storage.index_writer import load_messages
from bot.storage.pending_deletes import IS_PENDING
from bot.storage.sql import JSON_ARRAY_VALUES, encode_json_array, fetch_column, fetch_rows

_MEMBER_ID_COLUMN = "iif(messages.author_id, messages.author_id, messages.speaker_hash)"
_METADATA_COLUMNS = (
    "messages.document_id",
    _MEMBER_ID_COLUMN,
    "messages.message_key",
    "length(messages.word_ids) / 4 - 2",
)
_MAX_THREAD_SCAN_ROWS = 30
"""The rows of a model that are scanned for adjacent messages, because threads interleave."""


class MessageMetadata(NamedTuple):
    """The attributes of a stored message other than its tokens."""

    document_id: int
    member_id: int
    """The author's Discord id, else the speaker hash from a file, else 0."""
    message_key: int
    """If positive, the Discord id, which also encodes the creation time."""
    token_count: int
    """The number of words, plus one boundary for each sentence after the first."""

    @property
    def sort_key(self) -> int:
        """The key for conversation order: the Discord id if there is one, else the file order."""
        return self.message_key if self.message_key > 0 else self.document_id


def get_message_metadata(
    connection: Connection, document_ids: Iterable[int]
) -> list[MessageMetadata]:
    """Return the metadata of the stored messages in `document_ids`, sorted by document id."""
    from_clause = f"FROM messages WHERE document_id IN {JSON_ARRAY_VALUES} AND NOT {IS_PENDING}"
    return [
        MessageMetadata(*row)
        for row in sorted(
            fetch_rows(connection, _METADATA_COLUMNS, from_clause, encode_json_array(document_ids))
        )
    ]


def load_token_sequences(
    connection: Connection, document_ids: Iterable[int]
) -> dict[int, TokenSequence]:
    """Return the tokens of the stored messages in `document_ids`, except pending deletes."""
    return load_messages(
        connection,
        f"document_id IN {JSON_ARRAY_VALUES} AND NOT {IS_PENDING}",
        encode_json_array(document_ids),
    ).to_token_sequences()


def get_adjacent_messages(
    connection: Connection, anchors: list[MessageMetadata], before_count: int, after_count: int
) -> dict[int, list[MessageMetadata]]:
    """Map the document id of each of `anchors` to its adjacent messages, sorted by `sort_key`.

    These are up to `before_count` earlier and `after_count` later messages of the same channel,
    thread or file.
    """
    earlier_query = _build_adjacent_query("<", "DESC", before_count)
    later_query = _build_adjacent_query(">", "ASC", after_count)
    discord_query = f"{earlier_query} UNION ALL {later_query}"
    file_query = (
        "SELECT document_id FROM messages"
        f" WHERE document_id BETWEEN anchor.document_id - {before_count}"
        f" AND anchor.document_id + {after_count}"
        " AND document_id != anchor.document_id AND import_id = anchor.import_id"
        " AND message_key <= 0"
    )
    adjacent_messages: dict[int, list[MessageMetadata]] = {
        message.document_id: [] for message in anchors
    }
    for has_discord_id, adjacent_query in ((True, discord_query), (False, file_query)):
        if document_ids := [
            message.document_id
            for message in anchors
            if (message.message_key > 0) == has_discord_id
        ]:
            from_clause = (
                "FROM messages AS anchor"
                f" CROSS JOIN messages ON messages.document_id IN ({adjacent_query})"
                f" WHERE anchor.document_id IN {JSON_ARRAY_VALUES} AND NOT {IS_PENDING}"
            )
            for row in fetch_rows(
                connection,
                ("anchor.document_id", *_METADATA_COLUMNS),
                from_clause,
                encode_json_array(document_ids),
            ):
                adjacent_messages[row[0]].append(MessageMetadata._make(row[1:]))
    return {
        document_id: sorted(messages, key=lambda message: message.sort_key)
        for document_id, messages in adjacent_messages.items()
    }


def sample_member_ids(
    connection: Connection, model_ids: list[int], rng: Random, message_count: int
) -> list[int]:
    """Return the member ids of `message_count` random messages, omitting erased ones."""
    segments = sorted(
        fetch_rows(
            connection,
            ("id", "allocated_row_count"),
            f"FROM segments WHERE model_id IN {JSON_ARRAY_VALUES}",
            encode_json_array(model_ids),
        )
    )
    sampled_segments = rng.choices(
        segments, [row_count for _, row_count in segments], k=message_count
    )
    document_ids = [
        get_document_id_range(segment_id)[0] + int(rng.random() * row_count)
        for segment_id, row_count in sampled_segments
    ]
    from_clause = (
        f"FROM json_each(?) CROSS JOIN messages ON document_id = value WHERE NOT {IS_PENDING}"
    )
    return sorted(
        fetch_column(connection, _MEMBER_ID_COLUMN, from_clause, encode_json_array(document_ids))
    )


def filter_by_author(
    connection: Connection, member_id: int, document_ids: Iterable[int], limit: int
) -> list[int]:
    """Return up to `limit` of `document_ids` that `member_id` wrote, except imported messages."""
    from_clause = (
        "FROM (SELECT document_id FROM json_each(?) CROSS JOIN messages ON document_id = value"
        f" WHERE +author_id = ? AND NOT is_imported AND NOT {IS_PENDING} LIMIT ?)"
    )
    return fetch_column(
        connection, "document_id", from_clause, encode_json_array(document_ids), member_id, limit
    )


def _build_adjacent_query(operator: str, direction: str, message_count: int) -> str:
    """Return a query for the `message_count` nearest document ids on one side of `anchor`."""
    nearest_query = (
        "SELECT document_id, message_key, thread_id FROM messages"
        " WHERE model_id = anchor.model_id AND sign(message_key) = 1"
        f" AND message_key {operator} anchor.message_key"
        f" ORDER BY message_key {direction} LIMIT {_MAX_THREAD_SCAN_ROWS}"
    )
    return (
        f"SELECT * FROM (SELECT document_id FROM ({nearest_query})"
        f" WHERE thread_id = anchor.thread_id"
        f" ORDER BY message_key {direction} LIMIT {message_count})"
    )
