"""Queries for stored messages. Most take model ids and return document ids."""

from collections.abc import Iterable, Iterator, Sequence
from sqlite3 import Connection
from typing import NamedTuple

import orjson

from bot.storage.document_ids import (
    BUCKET_OF_MESSAGE,
    BUCKET_OF_SEGMENT,
    IN_SEGMENT,
    get_document_id_range,
)
from bot.storage.pending_deletes import IS_PENDING
from bot.storage.sql import (
    JSON_ARRAY_VALUES,
    encode_json_array,
    execute_batched_query,
    fetch_column,
    fetch_rows,
    fetch_value,
)
from bot.types import ChannelLocation

_MAX_RANGE_LENGTH = 4096
"""Limits memory use: reading all rows of a segment at once grows the process by about 15 MB."""
_HAS_DISCORD_ID = "sign(messages.message_key) = 1"
_FROM_MODEL_MESSAGES = (
    f"FROM segments CROSS JOIN messages ON {IN_SEGMENT}"
    f" WHERE segments.model_id IN {JSON_ARRAY_VALUES}"
)
_FROM_CHANNEL_MESSAGES = (
    "FROM messages WHERE model_id = (SELECT id FROM models WHERE channel_id = ?)"
)
_SELECT_STORED_VERSIONS = (
    "SELECT json_group_array(json_array("
    "messages.model_id, messages.message_key, document_id, import_id, is_imported,"
    f" edited_at_ms, {IS_PENDING}, quota_units))"
)


class StoredVersion(NamedTuple):
    """The metadata of the stored version of a message."""

    document_id: int
    import_id: int
    is_imported: int
    edited_at_ms: int
    is_pending_delete: int
    quota_units: int


def get_stored_versions(
    connection: Connection, model_ids: list[int], message_keys: list[int]
) -> dict[tuple[int, int], StoredVersion]:
    """Return the stored version of each pair of `model_ids` and `message_keys` that exists."""
    packed_rows = []
    if discord_keys := [
        (model_id, message_key)
        for model_id, message_key in zip(model_ids, message_keys, strict=True)
        if message_key > 0
    ]:
        join_clause = (
            f"messages ON model_id = column1 AND message_key = column2 AND {_HAS_DISCORD_ID}"
        )
        query = f"{_SELECT_STORED_VERSIONS} FROM ({{values}}) CROSS JOIN {join_clause}"
        packed_rows += execute_batched_query(connection, query, *zip(*discord_keys, strict=True))
    if hashes := sorted(message_key for message_key in message_keys if message_key < 0):
        for model_id in set(model_ids):
            packed_rows += connection.execute(
                FIND_HASHES_QUERY, {"model": model_id, "hashes": encode_json_array(hashes)}
            )
    rows = (row for (json_array,) in packed_rows for row in orjson.loads(json_array))
    return {(row[0], row[1]): StoredVersion(*row[2:]) for row in rows}


FIND_HASHES_QUERY = (
    f"{_SELECT_STORED_VERSIONS} FROM"
    f" (SELECT DISTINCT {BUCKET_OF_SEGMENT} AS hash_bucket FROM segments WHERE model_id = :model)"
    " CROSS JOIN json_each(:hashes) CROSS JOIN messages ON model_id = :model"
    f" AND {BUCKET_OF_MESSAGE} = hash_bucket AND messages.message_key = value"
    " AND sign(messages.message_key) = -1"
)


def iter_document_id_ranges(connection: Connection, model_ids: Iterable[int]) -> Iterator[range]:
    """Yield the allocated document ids of `model_ids`, as short ranges in ascending order."""
    from_clause = f"FROM segments WHERE model_id IN {JSON_ARRAY_VALUES}"
    for segment_id, row_count in sorted(
        fetch_rows(
            connection, ("id", "allocated_row_count"), from_clause, encode_json_array(model_ids)
        )
    ):
        first_id, _ = get_document_id_range(segment_id)
        for start in range(first_id, first_id + row_count, _MAX_RANGE_LENGTH):
            yield range(start, min(start + _MAX_RANGE_LENGTH, first_id + row_count))


def get_keys_and_authors(connection: Connection, document_ids: range) -> list[tuple[int, int, int]]:
    """Return the document id, message key and author id of each message in `document_ids`."""
    from_clause = "FROM messages WHERE document_id >= ? AND document_id < ?"
    return fetch_rows(
        connection,
        ("document_id", "message_key", "author_id"),
        from_clause,
        document_ids.start,
        document_ids.stop,
    )


class MessageOrigin(NamedTuple):
    """The channel location, author and version of a stored message."""

    document_id: int
    channel: ChannelLocation
    message_key: int
    author_id: int
    is_imported: bool
    edited_at_ms: int


def get_origins(connection: Connection, document_ids: Iterable[int]) -> list[MessageOrigin]:
    """Return the origins of `document_ids`, sorted by id, except those in detached models."""
    columns = "document_id", "message_key", "author_id", "is_imported", "edited_at_ms"
    location_columns = "channel_id", "guild_id", "parent_id", "thread_id"
    from_clause = (
        "FROM messages CROSS JOIN models ON id = model_id"
        f" WHERE document_id IN {JSON_ARRAY_VALUES} AND channel_id NOT NULL"
    )
    rows = sorted(
        fetch_rows(
            connection, columns + location_columns, from_clause, encode_json_array(document_ids)
        )
    )
    return [
        MessageOrigin(
            document_id,
            ChannelLocation(*channel),
            message_key,
            author_id,
            bool(is_imported),
            edited_at_ms,
        )
        for document_id, message_key, author_id, is_imported, edited_at_ms, *channel in rows
    ]


def get_id_range(connection: Connection, model_id: int) -> tuple[int, int]:
    """Return the smallest and the largest Discord id in `model_id`, or (0, 0) if it has none."""
    query = (
        f"SELECT message_key FROM messages WHERE model_id = ? AND {_HAS_DISCORD_ID}"
        f" ORDER BY message_key {{}} LIMIT 1"
    )
    min_id, max_id = (
        fetch_value(connection, query.format(order), model_id) or 0 for order in ("ASC", "DESC")
    )
    return min_id, max_id


def find_member_messages(
    connection: Connection, model_id: int, max_message_id: int, scan_limit: int
) -> list[int]:
    """Return the document ids of the latest messages that members posted on Discord.

    Only the last `scan_limit` messages of `model_id` up to `max_message_id` are scanned. Imported
    messages and pending deletes are omitted.
    """
    latest_query = (
        f"SELECT document_id, author_id, is_imported, {IS_PENDING} AS is_pending FROM messages"
        f" WHERE model_id = ? AND {_HAS_DISCORD_ID}"
        f" AND message_key <= ? ORDER BY message_key DESC LIMIT ?"
    )
    from_clause = f"FROM ({latest_query}) WHERE author_id AND NOT is_imported AND NOT is_pending"
    return fetch_column(
        connection, "document_id", from_clause, model_id, max_message_id, scan_limit
    )


def find_by_discord_ids(
    connection: Connection,
    model_ids: Iterable[int],
    message_ids: Iterable[int],
    *,
    only_imported: bool = False,
) -> list[int]:
    """Return the document ids of the Discord messages `message_ids` in `model_ids`."""
    from_clause = (
        f"FROM messages WHERE model_id IN {JSON_ARRAY_VALUES}"
        f" AND message_key IN {JSON_ARRAY_VALUES} AND {_HAS_DISCORD_ID}"
    )
    return fetch_column(
        connection,
        "document_id",
        from_clause + " AND is_imported" * only_imported,
        encode_json_array(model_ids),
        encode_json_array(message_ids),
    )


def find_by_authors(
    connection: Connection, model_ids: Iterable[int], author_ids: Iterable[int]
) -> list[int]:
    """Return the document ids of the messages of `author_ids` in `model_ids`."""
    from_clause = (
        f"FROM messages WHERE author_id IN {JSON_ARRAY_VALUES} AND author_id != 0"
        f" AND +model_id IN {JSON_ARRAY_VALUES}"
    )
    return fetch_column(
        connection,
        "document_id",
        from_clause,
        encode_json_array(author_ids),
        encode_json_array(model_ids),
    )


def has_possible_imports(connection: Connection, model_ids: Sequence[int], author_id: int) -> bool:
    """Return whether `model_ids` have imported messages with `author_id` or without an id."""
    query_prefix = f"SELECT 1 FROM messages WHERE model_id IN {JSON_ARRAY_VALUES} AND"
    return bool(
        fetch_value(
            connection, f"{query_prefix} sign(message_key) = -1", encode_json_array(model_ids)
        )
        or fetch_value(
            connection,
            f"{query_prefix} author_id = ? AND author_id != 0 AND is_imported",
            encode_json_array(model_ids),
            author_id,
        )
    )


def find_by_thread(connection: Connection, model_ids: Iterable[int], thread_id: int) -> list[int]:
    """Return the document ids of the messages of `thread_id` in `model_ids`."""
    from_clause = (
        f"FROM messages WHERE thread_id = ? AND thread_id != 0 AND model_id IN {JSON_ARRAY_VALUES}"
    )
    return fetch_column(
        connection, "document_id", from_clause, thread_id, encode_json_array(model_ids)
    )


def find_by_import(connection: Connection, model_ids: Iterable[int], import_id: int) -> list[int]:
    """Return the document ids of the messages that `import_id` added to `model_ids`."""
    return fetch_column(
        connection,
        "document_id",
        f"{_FROM_MODEL_MESSAGES} AND import_id = ?",
        encode_json_array(model_ids),
        import_id,
    )


def find_older_than(connection: Connection, model_ids: Iterable[int], cutoff: int) -> list[int]:
    """Return the document ids older than `cutoff`. An imported message has its import's time."""
    return fetch_column(
        connection,
        "document_id",
        f"{_FROM_MODEL_MESSAGES} AND iif(is_imported, import_id, message_key) < ?",
        encode_json_array(model_ids),
        cutoff,
    )


def find_live_messages_after(
    connection: Connection, model_ids: Iterable[int], cutoff: int
) -> list[int]:
    """Return the document ids of the messages after `cutoff` that no import added."""
    from_clause = (
        f"FROM messages WHERE model_id IN {JSON_ARRAY_VALUES} AND message_key > ?"
        f" AND {_HAS_DISCORD_ID}"
        " AND NOT import_id"
    )
    return fetch_column(
        connection, "document_id", from_clause, encode_json_array(model_ids), cutoff
    )


def get_latest_import_id(connection: Connection, model_ids: Iterable[int]) -> int | None:
    """Return the largest import id that still has messages in `model_ids`, or None."""
    # SQLite runs the uncorrelated subquery once, so with no erasure no row is looked up.
    is_not_pending = f"(NOT EXISTS (SELECT 1 FROM pending_deletes) OR NOT {IS_PENDING})"
    query = f"SELECT max(import_id) {_FROM_MODEL_MESSAGES} AND import_id != 0 AND {is_not_pending}"
    latest_id: int | None = fetch_value(connection, query, encode_json_array(model_ids))
    return latest_id


def get_threads(connection: Connection, channel: ChannelLocation) -> list[ChannelLocation]:
    """Return the public threads that have messages in the model of `channel`."""
    thread_ids = fetch_column(
        connection, "DISTINCT thread_id", f"{_FROM_CHANNEL_MESSAGES} AND thread_id != 0", channel.id
    )
    return [channel._replace(thread_id=thread_id) for thread_id in thread_ids]


def get_ids_between(
    connection: Connection, channel: ChannelLocation, after_id: int, before_id: int
) -> list[int]:
    """Return the ids ingested from Discord in `channel`, between `after_id` and `before_id`."""
    return fetch_column(
        connection, "message_key", *_build_history_clause(channel, after_id, before_id)
    )


def get_newest_id_between(
    connection: Connection, channel: ChannelLocation, after_id: int, before_id: int
) -> int | None:
    """Return the largest id of `get_ids_between`, or None."""
    from_clause, *parameters = _build_history_clause(channel, after_id, before_id)
    newest_id: int | None = fetch_value(
        connection,
        f"SELECT message_key {from_clause} ORDER BY message_key DESC LIMIT 1",
        *parameters,
    )
    return newest_id


def get_newest_imported_id(
    connection: Connection, channel: ChannelLocation, after_id: int, before_id: int
) -> int | None:
    """Return the largest imported id between two ids in the model of `channel`, or None."""
    query = (
        f"SELECT message_key {_FROM_CHANNEL_MESSAGES} AND {_HAS_DISCORD_ID} AND message_key > ?"
        " AND message_key < ? AND is_imported"
        " ORDER BY message_key DESC LIMIT 1"
    )
    newest_id: int | None = fetch_value(connection, query, channel.id, after_id, before_id)
    return newest_id


def get_edit_times(
    connection: Connection, channel: ChannelLocation, message_ids: Iterable[int]
) -> dict[int, int]:
    """Map each of `message_ids` that `channel` learned from Discord to its stored edit time."""
    from_clause = (
        f"{_FROM_CHANNEL_MESSAGES} AND {_HAS_DISCORD_ID} AND message_key IN {JSON_ARRAY_VALUES}"
        f" AND NOT is_imported"
    )
    return dict(
        fetch_rows(
            connection,
            ("message_key", "edited_at_ms"),
            from_clause,
            channel.id,
            encode_json_array(message_ids),
        )
    )


def _build_history_clause(
    channel: ChannelLocation, after_id: int, before_id: int
) -> tuple[str, *tuple[int, ...]]:
    # The condition selects the index: `messages_by_thread` or `messages_by_id`.
    condition = "thread_id != 0" if channel.thread_id else _HAS_DISCORD_ID
    from_clause = (
        f"{_FROM_CHANNEL_MESSAGES} AND {condition} AND thread_id = ? AND message_key > ?"
        f" AND message_key < ?"
        " AND NOT is_imported"
    )
    return from_clause, channel.id, channel.thread_id, after_id, before_id
