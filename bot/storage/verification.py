"""Queries for the messages that Discord has not confirmed since the last gap.

No flag is stored per message: a message is unverified while a recheck job covers its id.
"""

from collections.abc import Iterable
from sqlite3 import Connection

from bot.storage.jobs import COMMAND_SEARCH_KINDS, GAP_OVERLAP, JobKind
from bot.storage.pending_deletes import IS_PENDING
from bot.storage.sql import (
    JSON_ARRAY_VALUES,
    encode_json_array,
    fetch_column,
    fetch_rows,
    fetch_value,
)

_FROM_DISCORD = "sign(message_key) = 1 AND NOT is_imported"
_HAS_RECHECK_JOB = (
    "EXISTS (SELECT 1 FROM models CROSS JOIN jobs INDEXED BY jobs_by_channel USING (channel_id)"
    f" WHERE models.id = model_id AND kind = '{JobKind.RECHECK}'"
    " AND jobs.thread_id = messages.thread_id"
    " AND message_key > after_id AND message_key < before_id)"
)


def has_recheck_jobs(connection: Connection, guild_id: int) -> bool:
    """Return whether any message of `guild_id` may be unverified."""
    query = "SELECT 1 FROM jobs WHERE guild_id = ? AND kind = ?"
    return bool(fetch_value(connection, query, guild_id, JobKind.RECHECK.value))


def find_unverified_messages(
    connection: Connection,
    model_ids: Iterable[int],
    document_ids: Iterable[int] | None,
    *,
    has_unplanned_gap: bool,
) -> dict[int, int]:
    """Map the document id of each unverified message to its Discord id.

    `document_ids` restricts the search; None searches all of `model_ids`. With
    `has_unplanned_gap` the recheck jobs do not exist yet, so every message from Discord counts.
    """
    condition = _FROM_DISCORD if has_unplanned_gap else f"{_FROM_DISCORD} AND {_HAS_RECHECK_JOB}"
    column, ids = ("model_id", model_ids) if document_ids is None else ("document_id", document_ids)
    from_clause = f"FROM messages WHERE {column} IN {JSON_ARRAY_VALUES} AND {condition}"
    return dict(
        fetch_rows(connection, ("document_id", "message_key"), from_clause, encode_json_array(ids))
    )


def find_after_unsearched_gap(
    connection: Connection, guild_id: int, model_ids: Iterable[int], *, has_unplanned_gap: bool
) -> list[int]:
    """Return the document ids of the messages that a missed `optout` may precede.

    These are the messages after the start of a gap whose search for commands is unfinished.
    """
    query = (
        f"SELECT min(after_id) + {GAP_OVERLAP} FROM jobs WHERE guild_id = ?"
        f" AND kind IN {JSON_ARRAY_VALUES}"
    )
    gap_starts = [fetch_value(connection, query, guild_id, encode_json_array(COMMAND_SEARCH_KINDS))]
    if has_unplanned_gap:
        gap_starts.append(
            fetch_value(connection, "SELECT gap_after FROM guilds WHERE id = ?", guild_id)
        )
    if not any(gap_starts):
        return []
    from_clause = (
        f"FROM messages WHERE model_id IN {JSON_ARRAY_VALUES} AND message_key > ?"
        f" AND {_FROM_DISCORD}"
    )
    return fetch_column(
        connection,
        "document_id",
        from_clause,
        encode_json_array(model_ids),
        min(filter(None, gap_starts)),
    )


def are_all_stored(
    connection: Connection, model_ids: Iterable[int], document_ids: set[int]
) -> bool:
    """Return whether all of `document_ids` are in `model_ids`, and none is pending deletion."""
    query = (
        f"SELECT count(*) FROM messages WHERE document_id IN {JSON_ARRAY_VALUES}"
        f" AND +model_id IN {JSON_ARRAY_VALUES}"
        f" AND NOT {IS_PENDING}"
    )
    return bool(
        fetch_value(
            connection, query, encode_json_array(document_ids), encode_json_array(model_ids)
        )
        == len(document_ids)
    )
