"""The guilds that the bot has joined, with the last processed message and the gap of each."""

from collections.abc import Iterable, Mapping
from sqlite3 import Connection

from bot.storage import rules
from bot.storage.sql import (
    JSON_ARRAY_VALUES,
    encode_json_array,
    execute_batched_query,
    fetch_column,
    fetch_rows,
    fetch_value,
)

_CONFIGURATION_TABLES = ("settings", "exclusion_rules")
_CHANNEL_TABLES = ("posted_sentences", "reverted_imports")
"""The tables with per-channel rows, other than `_CONFIGURATION_TABLES`, `models` and `jobs`."""
_GUILD_TABLES = (
    *_CONFIGURATION_TABLES,
    "blocked_phrases",
    "blocked_members",
    "jobs",
    "imports",
    "seen_commands",
)


def record_arrival(connection: Connection, guild_id: int, bot_id: int, joined_at: int) -> bool:
    """Record that `bot_id` joined `guild_id`. Return False if it was already recorded as joined."""
    was_joined = fetch_value(
        connection, "SELECT 1 FROM guilds WHERE id = ? AND left_at IS NULL", guild_id
    )
    connection.execute(
        "INSERT INTO guilds (id, bot_id, last_seen_id, learn_after)"
        " VALUES (:guild_id, :bot_id, 0, :joined_at) ON CONFLICT DO UPDATE"
        " SET bot_id = :bot_id, left_at = NULL, learn_after = max(learn_after, :joined_at)",
        {"guild_id": guild_id, "bot_id": bot_id, "joined_at": joined_at},
    )
    return not was_joined


def record_presence(connection: Connection, guild_ids: Iterable[int]) -> None:
    """Clear the departure time of `guild_ids`."""
    connection.execute(
        f"UPDATE guilds SET left_at = NULL WHERE id IN {JSON_ARRAY_VALUES}",
        (encode_json_array(guild_ids),),
    )


def record_departure(
    connection: Connection, guild_ids: Iterable[int], bot_id: int, left_at: int
) -> None:
    """Record that `bot_id` left `guild_ids` at `left_at`, keeping any earlier departure time."""
    query = (
        f"UPDATE guilds SET left_at = ? WHERE id IN {JSON_ARRAY_VALUES} AND bot_id = ?"
        f" AND left_at IS NULL"
    )
    connection.execute(query, (left_at, encode_json_array(guild_ids), bot_id))


def get_joined_guild_ids(connection: Connection) -> list[int]:
    """Return the ids of the guilds without a departure time."""
    return fetch_column(connection, "id", "FROM guilds WHERE left_at IS NULL")


def get_departure_times(connection: Connection, bot_id: int) -> dict[int, int | None]:
    """Map each guild id of `bot_id` to its departure time, or to None if it has not left."""
    return dict(fetch_rows(connection, ("id", "left_at"), "FROM guilds WHERE bot_id = ?", bot_id))


def advance_last_seen(connection: Connection, newest_ids: Mapping[int, int]) -> None:
    """Raise the `last_seen_id` of each guild to its value in `newest_ids`."""
    query = (
        "UPDATE guilds SET last_seen_id = max(last_seen_id, column2) FROM ({values})"
        " WHERE id = column1"
    )
    execute_batched_query(connection, query, list(newest_ids), list(newest_ids.values()))


def raise_learn_after(connection: Connection, guild_id: int, cutoff: int) -> None:
    """Raise the `learn_after` of `guild_id` to at least `cutoff`."""
    connection.execute(
        "UPDATE guilds SET learn_after = max(learn_after, ?) WHERE id = ?", (cutoff, guild_id)
    )


def open_gaps(connection: Connection, guild_ids: Iterable[int]) -> None:
    """Record that `guild_ids` may have missed the events after their `last_seen_id`."""
    query = (
        f"UPDATE guilds SET gap_after = coalesce(gap_after, last_seen_id)"
        f" WHERE id IN {JSON_ARRAY_VALUES}"
    )
    connection.execute(query, (encode_json_array(guild_ids),))


def get_guilds_with_gaps(connection: Connection) -> list[int]:
    """Return the ids of the joined guilds that have an open gap."""
    return fetch_column(
        connection, "id", "FROM guilds WHERE gap_after NOT NULL AND left_at IS NULL"
    )


def pop_gap(connection: Connection, guild_id: int) -> int | None:
    """Clear the gap of `guild_id`, and return its start: 0 if no message preceded it, or None."""
    gap_after: int | None = fetch_value(
        connection, "SELECT gap_after FROM guilds WHERE id = ?", guild_id
    )
    connection.execute("UPDATE guilds SET gap_after = NULL WHERE id = ?", (guild_id,))
    return gap_after


def record_seen_command(connection: Connection, guild_id: int, message_id: int) -> None:
    """Record that the command `message_id` was received, so that it is not replayed."""
    connection.execute("INSERT OR IGNORE INTO seen_commands VALUES (?, ?)", (message_id, guild_id))


def filter_seen_commands(connection: Connection, message_ids: Iterable[int]) -> set[int]:
    """Return the subset of `message_ids` that are recorded as received commands."""
    from_clause = f"FROM seen_commands WHERE message_id IN {JSON_ARRAY_VALUES}"
    return set(fetch_column(connection, "message_id", from_clause, encode_json_array(message_ids)))


def delete_seen_commands(connection: Connection, guild_id: int, before_id: int) -> None:
    """Delete the recorded commands of `guild_id` with an id less than `before_id`."""
    connection.execute(
        "DELETE FROM seen_commands WHERE guild_id = ? AND message_id < ?", (guild_id, before_id)
    )


def get_all_guild_ids(connection: Connection) -> list[int]:
    """Return the ids of all guilds that have stored data."""
    union_query = " UNION ".join(
        f"SELECT guild_id FROM {table}" for table in ("models", *_GUILD_TABLES)
    )
    return fetch_column(
        connection,
        "guild_id",
        f"FROM ({union_query} UNION SELECT id FROM guilds) WHERE guild_id > 0",
    )


def get_configured_channel_ids(connection: Connection, guild_id: int) -> list[int]:
    """Return the ids of the channels in `guild_id` that have settings or exclusion rules."""
    union_query = " UNION ".join(
        f"SELECT channel_id FROM {table} WHERE guild_id = ?" for table in _CONFIGURATION_TABLES
    )
    return fetch_column(
        connection,
        "channel_id",
        f"FROM ({union_query}) WHERE channel_id",
        *[guild_id] * len(_CONFIGURATION_TABLES),
    )


def delete_channels(connection: Connection, guild_id: int, channel_ids: Iterable[int]) -> None:
    """Delete all rows of `channel_ids`, except their models and jobs."""
    encoded_ids = encode_json_array(channel_ids)
    for table in _CONFIGURATION_TABLES:
        connection.execute(
            f"DELETE FROM {table} WHERE guild_id = ? AND channel_id IN {JSON_ARRAY_VALUES}",
            (guild_id, encoded_ids),
        )
    for table in _CHANNEL_TABLES:
        connection.execute(
            f"DELETE FROM {table} WHERE channel_id IN {JSON_ARRAY_VALUES}", (encoded_ids,)
        )


def delete_guild(connection: Connection, guild_id: int) -> None:
    """Delete all rows of `guild_id`, except its models."""
    rules.unblock_phrases(
        connection, guild_id, rules.get_blocked_phrases(connection, [guild_id]).get(guild_id, [])
    )
    for table in (*_GUILD_TABLES, *_CHANNEL_TABLES, "tombstones"):
        connection.execute(f"DELETE FROM {table} WHERE guild_id = ?", (guild_id,))
    connection.execute("DELETE FROM guilds WHERE id = ?", (guild_id,))
