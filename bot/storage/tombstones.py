"""Records of deletes and edits, with which ingestion rejects outdated message versions."""

from collections.abc import Iterable, Mapping
from sqlite3 import Connection

from bot.storage.sql import (
    JSON_ARRAY_VALUES,
    encode_json_array,
    execute_batched_query,
    fetch_column,
    fetch_rows,
)

DELETED = (1 << 63) - 1
"""The edit time of a deleted message, which is later than that of any edit."""


def upsert_tombstones(
    connection: Connection, edit_times: Mapping[int, int], updated_at: int, guild_id: int = 0
) -> None:
    """Store `edit_times`, which maps a message id to its last edit time or to `DELETED`.

    With a `guild_id` the tombstones do not expire, and are deleted with that guild.
    """
    execute_batched_query(
        connection,
        "INSERT INTO tombstones {values} ON CONFLICT DO UPDATE SET"
        " edited_at_ms = max(edited_at_ms, excluded.edited_at_ms),"
        " updated_at = excluded.updated_at,"
        " guild_id = max(guild_id, excluded.guild_id)",
        list(edit_times),
        list(edit_times.values()),
        [updated_at] * len(edit_times),
        [guild_id] * len(edit_times),
    )


def get_edit_times(connection: Connection, message_keys: Iterable[int]) -> dict[int, int]:
    """Return the edit time, or `DELETED`, of each of `message_keys` that has a tombstone."""
    return dict(
        fetch_rows(
            connection,
            ("message_key", "edited_at_ms"),
            f"FROM tombstones WHERE message_key IN {JSON_ARRAY_VALUES}",
            encode_json_array(message_keys),
        )
    )


def find_outdated_document_ids(connection: Connection, model_id: int) -> list[int]:
    """Return the document ids in `model_id` that have a tombstone with a later edit time."""
    from_clause = (
        "FROM tombstones CROSS JOIN messages USING (message_key)"
        " WHERE model_id = ? AND sign(messages.message_key) = 1"
        " AND tombstones.edited_at_ms > messages.edited_at_ms"
    )
    return fetch_column(connection, "document_id", from_clause, model_id)


def delete_expired(connection: Connection, cutoff: int) -> None:
    """Delete the tombstones that have no guild and were last updated before `cutoff`."""
    connection.execute("DELETE FROM tombstones WHERE guild_id = 0 AND updated_at < ?", (cutoff,))
