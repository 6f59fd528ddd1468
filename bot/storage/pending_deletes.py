"""Large erasures: messages are marked in one transaction, then deleted in short steps."""

from collections import Counter
from collections.abc import Iterable
from sqlite3 import Connection

import numpy as np

from bot.markov.corpus import EMPTY_POSITIONS, IntArray
from bot.storage import index_writer
from bot.storage.document_ids import IN_SEGMENT, ROW_BITS
from bot.storage.sql import JSON_ARRAY_VALUES, encode_json_array, fetch_column, fetch_rows
from bot.types import ChannelLocation

IS_PENDING = (
    "EXISTS (SELECT 1 FROM pending_deletes"
    " WHERE pending_deletes.model_id = messages.model_id"
    " AND pending_deletes.document_id = messages.document_id)"
)
"""The SQL condition that a row of `messages` is pending deletion."""
_MAX_STEP_MESSAGES = 1500
_MAX_STEP_BYTES = 80_000
_LONG_STEP_FACTOR = 3
"""The size of a long step, relative to a normal one."""
_GUILD_MODELS_QUERY = "SELECT id FROM models WHERE guild_id = ?"
_PENDING_MESSAGES = (
    "pending_deletes CROSS JOIN messages USING (document_id)"
    f" WHERE pending_deletes.model_id IN ({_GUILD_MODELS_QUERY})"
)
_DETACHED_MESSAGES = (
    f"segments CROSS JOIN messages ON {IN_SEGMENT}"
    f" WHERE segments.model_id IN ({_GUILD_MODELS_QUERY} AND channel_id IS NULL)"
)


def schedule_deletion(connection: Connection, document_ids: list[int]) -> int:
    """Mark `document_ids` as pending deletion, and return their count.

    The first step runs immediately, so a small erasure is complete when it is acknowledged.
    """
    select_query = (
        f"SELECT model_id, document_id FROM messages WHERE document_id IN {JSON_ARRAY_VALUES}"
    )
    connection.execute(
        f"INSERT OR IGNORE INTO pending_deletes {select_query}", (encode_json_array(document_ids),)
    )
    _remove_batch(
        connection,
        f"messages WHERE document_id IN {JSON_ARRAY_VALUES}",
        encode_json_array(document_ids[:_MAX_STEP_MESSAGES]),
    )
    return len(document_ids)


def count_by_channel(connection: Connection, document_ids: list[int]) -> Counter[ChannelLocation]:
    """Count `document_ids`, which must be stored, by the channel location of their model."""
    segment_counts = Counter(document_id >> ROW_BITS for document_id in document_ids)
    from_clause = (
        f"FROM segments CROSS JOIN models ON models.id = model_id"
        f" WHERE segments.id IN {JSON_ARRAY_VALUES}"
    )
    rows = fetch_rows(
        connection,
        ("segments.id", "channel_id", "guild_id", "parent_id"),
        from_clause,
        encode_json_array(segment_counts),
    )
    channel_counts: Counter[ChannelLocation] = Counter()
    for segment_id, *channel in rows:
        channel_counts[ChannelLocation(*channel)] += segment_counts[segment_id]
    return channel_counts


def get_pending_guild_ids(connection: Connection) -> list[int]:
    """Return the ids of the guilds that have pending deletes or a detached model."""
    has_pending_deletes = "EXISTS (SELECT 1 FROM pending_deletes WHERE model_id = models.id)"
    return fetch_column(
        connection,
        "DISTINCT guild_id",
        f"FROM models WHERE channel_id IS NULL OR {has_pending_deletes}",
    )


def run_deletion_step(connection: Connection, guild_id: int, *, is_long: bool = False) -> None:
    """Delete one batch of the pending messages of `guild_id`, or else of its detached models.

    Each step rewrites most pages of a segment, so `is_long` lowers the cost per message.
    """
    size_factor = _LONG_STEP_FACTOR if is_long else 1
    if not (
        _remove_batch(connection, _PENDING_MESSAGES, guild_id, size_factor)
        or _remove_batch(connection, _DETACHED_MESSAGES, guild_id, size_factor)
    ):
        connection.execute(
            f"DELETE FROM pending_deletes WHERE model_id IN ({_GUILD_MODELS_QUERY})", (guild_id,)
        )
        connection.execute(
            "DELETE FROM models WHERE guild_id = ? AND channel_id IS NULL", (guild_id,)
        )


def get_pending_document_ids(connection: Connection, model_ids: Iterable[int]) -> IntArray:
    """Return the sorted document ids that are pending deletion in `model_ids`."""
    document_ids = fetch_column(
        connection,
        "document_id",
        f"FROM pending_deletes WHERE model_id IN {JSON_ARRAY_VALUES}",
        encode_json_array(model_ids),
    )
    return np.sort(np.array(document_ids, np.int64)) if document_ids else EMPTY_POSITIONS


def _remove_batch(
    connection: Connection, table_expression: str, parameter: object, size_factor: int = 1
) -> bool:
    from_clause = (
        f"FROM (SELECT document_id, length(word_ids) AS size FROM {table_expression} LIMIT ?)"
    )
    if rows := fetch_rows(
        connection,
        ("document_id", "size"),
        from_clause,
        parameter,
        _MAX_STEP_MESSAGES * size_factor,
    ):
        document_ids, byte_counts = np.array(rows).T
        index_writer.remove_messages(
            connection,
            document_ids[
                np.cumsum(byte_counts) - byte_counts < _MAX_STEP_BYTES * size_factor
            ].tolist(),
        )
    return bool(rows)
