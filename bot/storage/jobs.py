"""The persistent job queue for imports and for reconciliation after a gap."""

from collections.abc import Iterable
from enum import StrEnum
from sqlite3 import Connection
from typing import NamedTuple

from bot.clock import SECOND
from bot.storage.sql import JSON_ARRAY_VALUES, encode_json_array, fetch_rows, fetch_value
from bot.types import ChannelLocation, GuildScope, Scope

_COLUMNS = (
    "kind",
    "channel_id",
    "guild_id",
    "parent_id",
    "thread_id",
    "import_id",
    "before_id",
    "after_id",
    "remaining_count",
)


class JobKind(StrEnum):
    """The operation of a job. The values are stored in `jobs.kind`."""

    IMPORT_FILES = "seed files"
    """Ingest files or inline text."""
    IMPORT_HISTORY = "seed history"
    IMPORT_THREADS = "seed threads"
    """Add an `IMPORT_HISTORY` job for each of a channel's public threads."""
    FIND_COMMANDS = "find commands"
    """Replay the commands among missed messages."""
    CATCH_UP = "catch up"
    """Ingest missed messages."""
    FIND_THREADS = "find threads"
    """Search for missed messages in the threads that were archived during a gap."""
    FIND_IDLE_THREADS = "find idle threads"
    """`FIND_THREADS` at low priority, in a channel without learned or missed messages."""
    MATCH_IMPORT = "match import"
    """Replace each imported message that the channel's history has by Discord's version."""
    MATCH_IMPORT_THREADS = "match import threads"
    """Add a `MATCH_IMPORT` job for each of a channel's public threads."""
    RECHECK = "recheck"
    """Compare the stored messages with Discord's current history."""
    PROBE = "probe"
    """Check whether a channel or thread still exists."""


COMMAND_SEARCH_KINDS = JobKind.FIND_COMMANDS, JobKind.FIND_THREADS
"""The jobs that must finish before a message after the start of a gap is ingested or used."""
GAP_OVERLAP = 5 * SECOND
"""The interval before a gap that those jobs also cover, because events can be reordered."""


class Job(NamedTuple):
    """A job in one channel or thread, which reads history from `before_id` down to `after_id`."""

    kind: JobKind
    channel: ChannelLocation
    import_id: int = 0
    before_id: int | None = None
    after_id: int = 0
    remaining_count: int | None = None
    """The maximum number of messages still to read, or None for no limit."""
    id: int = 0


def add_jobs(connection: Connection, jobs: Iterable[Job]) -> None:
    """Insert `jobs`, ignoring their `id`."""
    connection.executemany(
        f"INSERT INTO jobs ({', '.join(_COLUMNS)}) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
        [
            (
                job.kind.value,
                *job.channel,
                job.import_id,
                job.before_id,
                job.after_id,
                job.remaining_count,
            )
            for job in jobs
        ],
    )


def is_job_stored(connection: Connection, job: Job) -> bool:
    """Return whether `job` is neither finished nor cancelled."""
    return bool(fetch_value(connection, "SELECT 1 FROM jobs WHERE id = ?", job.id))


def update_job(connection: Connection, job: Job) -> None:
    """Store the range and the remaining count of `job`."""
    query = "UPDATE jobs SET before_id = ?, after_id = ?, remaining_count = ? WHERE id = ?"
    connection.execute(query, (job.before_id, job.after_id, job.remaining_count, job.id))


def schedule_import_match(connection: Connection, channel: ChannelLocation) -> None:
    """Start, or restart, the search for the imported ids of `channel` in its history."""
    kinds = JobKind.MATCH_IMPORT, JobKind.MATCH_IMPORT_THREADS
    connection.execute(
        f"DELETE FROM jobs WHERE channel_id = ? AND kind IN {JSON_ARRAY_VALUES}",
        (channel.id, encode_json_array(kinds)),
    )
    add_jobs(
        connection, [Job(kind, channel) for kind in (kinds[:1] if channel.parent_id else kinds)]
    )


def delete_job(connection: Connection, job: Job) -> bool:
    """Delete `job`. Return False if it was already cancelled."""
    return connection.execute("DELETE FROM jobs WHERE id = ?", (job.id,)).rowcount > 0


def get_jobs_by_kind(
    connection: Connection, kinds: Iterable[JobKind], guild_ids: Iterable[int]
) -> list[Job]:
    """Return the jobs of `kinds` in `guild_ids`, sorted by id."""
    where_clause = (
        f"WHERE kind IN {JSON_ARRAY_VALUES} AND guild_id IN {JSON_ARRAY_VALUES} ORDER BY id"
    )
    return _select_jobs(
        connection, where_clause, encode_json_array(kinds), encode_json_array(guild_ids)
    )


def get_import_jobs(connection: Connection, import_id: int) -> list[Job]:
    """Return the jobs of `import_id`, sorted by id."""
    return _select_jobs(connection, "WHERE import_id = ? AND import_id != 0", import_id)


def get_next_job(
    connection: Connection,
    kinds: Iterable[JobKind],
    guild_ids: Iterable[int],
    excluded_job_ids: Iterable[int],
    excluded_channel_ids: Iterable[int],
    *,
    newest_first: bool,
) -> Job | None:
    """Return the oldest eligible job, or with `newest_first` that of the largest `before_id`."""
    where_clause = (
        f"WHERE kind IN {JSON_ARRAY_VALUES} AND guild_id IN {JSON_ARRAY_VALUES}"
        f" AND id NOT IN {JSON_ARRAY_VALUES}"
    )
    where_clause += f" AND iif(thread_id, thread_id, channel_id) NOT IN {JSON_ARRAY_VALUES}"
    order_by = "before_id DESC" if newest_first else "id"
    parameters = (
        encode_json_array(kinds),
        encode_json_array(guild_ids),
        encode_json_array(excluded_job_ids),
        encode_json_array(excluded_channel_ids),
    )
    return next(
        iter(_select_jobs(connection, f"{where_clause} ORDER BY {order_by} LIMIT 1", *parameters)),
        None,
    )


def cancel_imports(connection: Connection, scope: Scope) -> bool:
    """Delete the import jobs in `scope` and mark their imports stopped. Return False if none."""
    from_clause = "FROM jobs WHERE import_id != 0"
    parameters: tuple[int, ...] = ()
    if isinstance(scope, ChannelLocation):
        from_clause, parameters = f"{from_clause} AND channel_id = ?", (scope.id,)
    elif isinstance(scope, GuildScope):
        from_clause, parameters = f"{from_clause} AND guild_id = ?", (scope.guild_id,)
    connection.execute(
        f"UPDATE imports SET is_stopped = 1 WHERE id IN (SELECT import_id {from_clause})",
        parameters,
    )
    return connection.execute(f"DELETE {from_clause}", parameters).rowcount > 0


def delete_channel_jobs(connection: Connection, channel_ids: Iterable[int]) -> None:
    """Delete the jobs of the channels or threads `channel_ids`."""
    encoded_ids = encode_json_array(channel_ids)
    connection.execute(
        f"DELETE FROM jobs WHERE channel_id IN {JSON_ARRAY_VALUES}"
        f" OR thread_id IN {JSON_ARRAY_VALUES}",
        (encoded_ids, encoded_ids),
    )


def _select_jobs(connection: Connection, clauses: str, *parameters: object) -> list[Job]:
    rows = fetch_rows(
        connection, (*_COLUMNS, "id"), f"FROM (SELECT * FROM jobs {clauses})", *parameters
    )
    return [
        Job(
            JobKind(kind),
            ChannelLocation(channel_id, guild_id, parent_id, thread_id),
            *other_columns,
        )
        for kind, channel_id, guild_id, parent_id, thread_id, *other_columns in sorted(
            rows, key=lambda row: row[-1]
        )
    ]
