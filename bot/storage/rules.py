"""Stored opt-outs, imitation consents, blocks and exclusion rules."""

from collections.abc import Iterable
from sqlite3 import Connection
from typing import NamedTuple

import numpy as np

from bot.markov.batch import hash_texts
from bot.storage import lexicon
from bot.storage.sql import JSON_ARRAY_VALUES, encode_json_array, fetch_rows, fetch_value
from bot.types import ChannelLocation, GuildScope


class OptOutPeriod(NamedTuple):
    """The interval of a member's latest opt-out."""

    opted_out_at: int
    opted_in_at: int | None
    """The time of the following opt-in, or None while the member is opted out."""


class BlockedMember(NamedTuple):
    """A blocked member or role."""

    id: int
    """A member id, or the id of a role whose members are all blocked."""
    is_role: bool = False


class ExclusionRule(NamedTuple):
    """An author, phrase hash or message key excluded from a channel (0 for the whole guild)."""

    guild_id: int
    channel_id: int
    until: int
    author_id: int = 0
    term_count: int = 0
    salt: bytes = b""
    phrase_hash: bytes = b""
    message_key: int = 0


_EXCLUSION_RULE_COLUMNS = ", ".join(ExclusionRule._fields)


def get_scope_ids(scope: ChannelLocation | GuildScope) -> tuple[int, int]:
    """Return the `guild_id` and the `channel_id` of an exclusion rule for `scope`."""
    return scope.guild_id, scope.id if isinstance(scope, ChannelLocation) else 0


def get_opt_outs(connection: Connection, member_ids: Iterable[int]) -> dict[int, OptOutPeriod]:
    """Return the opt-out period of each of `member_ids` that has ever opted out."""
    from_clause = f"FROM opt_outs WHERE member_id IN {JSON_ARRAY_VALUES}"
    rows = fetch_rows(
        connection,
        ("member_id", "opted_out_at", "opted_in_at"),
        from_clause,
        encode_json_array(member_ids),
    )
    return {
        member_id: OptOutPeriod(opted_out_at, opted_in_at)
        for member_id, opted_out_at, opted_in_at in rows
    }


def upsert_opt_out(connection: Connection, member_id: int, period: OptOutPeriod) -> None:
    """Set the opt-out period of `member_id` to `period`."""
    connection.execute("REPLACE INTO opt_outs VALUES (?, ?, ?)", (member_id, *period))


def set_imitation_consent(connection: Connection, member_id: int, is_allowed: bool) -> None:
    """Store the imitation consent of `member_id` if `is_allowed`, else delete it."""
    insert_query = "INSERT OR IGNORE INTO imitation_consents VALUES (?)"
    delete_query = "DELETE FROM imitation_consents WHERE member_id = ?"
    connection.execute(insert_query if is_allowed else delete_query, (member_id,))


def has_imitation_consent(connection: Connection, member_id: int) -> bool:
    """Return whether `member_id` has consented to imitation."""
    return bool(
        fetch_value(connection, "SELECT 1 FROM imitation_consents WHERE member_id = ?", member_id)
    )


def get_blocked_phrases(connection: Connection, guild_ids: Iterable[int]) -> dict[int, list[str]]:
    """Return the unnormalized blocked phrases of each of `guild_ids` that has any."""
    from_clause = (
        "FROM blocked_phrases CROSS JOIN token_texts ON id = token_text_id"
        f" WHERE guild_id IN {JSON_ARRAY_VALUES}"
    )
    phrases_by_guild: dict[int, list[str]] = {}
    for guild_id, phrase in fetch_rows(
        connection, ("guild_id", "CAST(text AS TEXT)"), from_clause, encode_json_array(guild_ids)
    ):
        phrases_by_guild.setdefault(guild_id, []).append(phrase)
    return phrases_by_guild


def block_phrases(connection: Connection, guild_id: int, phrases: list[str]) -> None:
    """Insert `phrases`, none of which may already be blocked in `guild_id`."""
    token_ids = lexicon.acquire_token_ids(
        connection, phrases, hash_texts(phrases), np.ones(len(phrases), np.int64)
    )
    connection.executemany(
        "INSERT INTO blocked_phrases VALUES (?, ?)",
        [(guild_id, token_id) for token_id in token_ids.tolist()],
    )


def unblock_phrases(connection: Connection, guild_id: int, phrases: list[str]) -> None:
    """Delete `phrases` of `guild_id`, which must come from `get_blocked_phrases`."""
    token_ids = lexicon.look_up_token_ids(connection, hash_texts(phrases))
    query = (
        f"DELETE FROM blocked_phrases WHERE guild_id = ? AND token_text_id IN {JSON_ARRAY_VALUES}"
    )
    connection.execute(query, (guild_id, encode_json_array(token_ids)))
    lexicon.release_token_ids(connection, token_ids)


def get_blocked_members(
    connection: Connection,
    guild_ids: Iterable[int] | None = None,
    target_ids: Iterable[int] | None = None,
) -> dict[int, set[BlockedMember]]:
    """Return the blocked members and roles by guild id. A filter that is None matches all."""
    # The @everyone role has the guild's id. Version 0.1.0 could store it; it has no effect.
    from_clause, parameters = "FROM blocked_members WHERE id != guild_id", []
    for column, values in (("guild_id", guild_ids), ("id", target_ids)):
        if values is not None:
            from_clause += f" AND {column} IN {JSON_ARRAY_VALUES}"
            parameters.append(encode_json_array(values))
    rows = fetch_rows(connection, ("guild_id", "id", "is_role"), from_clause, *parameters)
    members_by_guild: dict[int, set[BlockedMember]] = {}
    for guild_id, target_id, is_role in rows:
        members_by_guild.setdefault(guild_id, set()).add(BlockedMember(target_id, bool(is_role)))
    return members_by_guild


def block_members(connection: Connection, guild_id: int, members: Iterable[BlockedMember]) -> None:
    """Block `members` in `guild_id`."""
    connection.executemany(
        "REPLACE INTO blocked_members VALUES (?, ?, ?)", [(guild_id, *member) for member in members]
    )


def unblock_members(connection: Connection, guild_id: int, target_ids: Iterable[int]) -> None:
    """Unblock the members or roles `target_ids` in `guild_id`."""
    connection.execute(
        f"DELETE FROM blocked_members WHERE guild_id = ? AND id IN {JSON_ARRAY_VALUES}",
        (guild_id, encode_json_array(target_ids)),
    )


def get_exclusion_rules(connection: Connection, guild_ids: Iterable[int]) -> list[ExclusionRule]:
    """Return the exclusion rules of `guild_ids`."""
    query = (
        f"SELECT {_EXCLUSION_RULE_COLUMNS} FROM exclusion_rules"
        f" WHERE guild_id IN {JSON_ARRAY_VALUES}"
    )
    rows = connection.execute(query, (encode_json_array(guild_ids),))
    return list(map(ExclusionRule._make, rows))


def upsert_exclusion_rule(connection: Connection, rule: ExclusionRule) -> None:
    """Insert `rule`, or extend the `until` of the existing rule with the same key."""
    connection.execute(
        f"INSERT INTO exclusion_rules ({_EXCLUSION_RULE_COLUMNS}) VALUES (?, ?, ?, ?, ?, ?, ?, ?)"
        " ON CONFLICT DO UPDATE SET until = max(until, excluded.until)",
        rule,
    )


def delete_exclusion_rules(connection: Connection, scope: ChannelLocation | GuildScope) -> None:
    """Delete all exclusion rules in `scope`."""
    if isinstance(scope, ChannelLocation):
        connection.execute(
            "DELETE FROM exclusion_rules WHERE guild_id = ? AND channel_id = ?",
            (scope.guild_id, scope.id),
        )
    else:
        connection.execute("DELETE FROM exclusion_rules WHERE guild_id = ?", (scope.guild_id,))
