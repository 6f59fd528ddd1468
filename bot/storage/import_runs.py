"""The running imports and their progress counters."""

from collections import Counter
from collections.abc import Mapping
from sqlite3 import Connection
from typing import NamedTuple

import orjson

from bot.storage.sql import fetch_column, fetch_rows, fetch_value
from bot.types import ChannelLocation


class ImportRun(NamedTuple):
    """A row of `imports`; schema.sql documents the columns."""

    id: int
    guild_id: int
    channel_id: int
    message_id: int
    total_count: int | None
    unreadable_count: int
    is_stopped: bool
    outcome_counts: Counter[str]
    erased_count: int
    source_description: str
    owner_process_id: str | None


def create_import(
    connection: Connection,
    now: int,
    command_channel: ChannelLocation,
    total_count: int | None,
    process_id: str,
) -> int:
    """Insert an import and return its id: `now`, or the largest running id plus 1 if greater."""
    import_id: int = max(now, (fetch_value(connection, "SELECT max(id) FROM imports") or 0) + 1)
    connection.execute(
        "INSERT INTO imports (id, guild_id, channel_id, message_id, total_count,"
        " owner_process_id) VALUES (?, ?, ?, 0, ?, ?)",
        (
            import_id,
            command_channel.guild_id,
            command_channel.posted_channel_id,
            total_count,
            process_id,
        ),
    )
    return import_id


def set_progress_message(connection: Connection, import_id: int, message_id: int) -> None:
    """Set the id of the message that shows the progress of `import_id`."""
    connection.execute("UPDATE imports SET message_id = ? WHERE id = ?", (message_id, import_id))


def clear_owner(connection: Connection, import_id: int) -> None:
    """Clear the `owner_process_id` of `import_id`, so that the import survives a restart."""
    connection.execute("UPDATE imports SET owner_process_id = NULL WHERE id = ?", (import_id,))


def set_source_description(
    connection: Connection, import_id: int, description: str, total_count: int | None
) -> None:
    """Set the source `description` and the `total_count` of `import_id`."""
    connection.execute(
        "UPDATE imports SET source_description = ?, total_count = ? WHERE id = ?",
        (description, total_count, import_id),
    )


def add_counts(
    connection: Connection,
    import_id: int,
    outcome_counts: Mapping[str, int],
    *,
    erased_count: int = 0,
    unreadable_count: int = 0,
) -> None:
    """Add `outcome_counts`, `erased_count` and `unreadable_count` to the row of `import_id`."""
    if row := get_import(connection, import_id):
        encoded_counts = orjson.dumps(
            row.outcome_counts + Counter(outcome_counts), option=orjson.OPT_NON_STR_KEYS
        ).decode()
        query = (
            "UPDATE imports SET outcome_counts = ?, erased_count = ?, unreadable_count = ?"
            " WHERE id = ?"
        )
        connection.execute(
            query,
            (
                encoded_counts,
                row.erased_count + erased_count,
                row.unreadable_count + unreadable_count,
                import_id,
            ),
        )


def get_unread_count(connection: Connection, import_id: int) -> int:
    """Return the number of messages of `import_id` that have no outcome yet, or 0 if unknown."""
    row = get_import(connection, import_id)
    return row.total_count - row.outcome_counts.total() if row and row.total_count else 0


def get_import(connection: Connection, import_id: int) -> ImportRun | None:
    """Return the import `import_id`, or None if it is not running."""
    return next(iter(_select_imports(connection, "WHERE id = ?", import_id)), None)


def get_all_imports(connection: Connection) -> list[ImportRun]:
    """Return all running imports, sorted by id."""
    return _select_imports(connection, "")


def get_busy_channel_ids(connection: Connection, process_id: str) -> set[int]:
    """Return the ids of the channels with a history import, or a file import of `process_id`."""
    from_clause = (
        "FROM imports CROSS JOIN jobs ON import_id = imports.id AND import_id != 0"
        " WHERE owner_process_id IS NULL OR owner_process_id = ?"
    )
    return set(fetch_column(connection, "jobs.channel_id", from_clause, process_id))


def delete_import(connection: Connection, import_id: int) -> None:
    """Delete `import_id` and its jobs."""
    connection.execute("DELETE FROM jobs WHERE import_id = ? AND import_id != 0", (import_id,))
    connection.execute("DELETE FROM imports WHERE id = ?", (import_id,))


def _select_imports(
    connection: Connection, where_clause: str, *parameters: object
) -> list[ImportRun]:
    columns = [
        "json(outcome_counts)" if name == "outcome_counts" else name for name in ImportRun._fields
    ]
    rows = map(
        ImportRun._make,
        sorted(fetch_rows(connection, columns, f"FROM imports {where_clause}", *parameters)),
    )
    return [
        row._replace(outcome_counts=Counter(row.outcome_counts), is_stopped=bool(row.is_stopped))
        for row in rows
    ]
