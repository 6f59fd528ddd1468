"""Stored setting values, by scope."""

from sqlite3 import Connection
from typing import Any, NamedTuple

import orjson

from bot.storage.sql import fetch_rows
from bot.types import ChannelLocation, GlobalScope, GuildScope, Scope

_GLOBAL_GUILD_ID = -1
"""The `guild_id` of the operator's defaults, which apply to all guilds."""


class StoredSetting(NamedTuple):
    """A row of `settings`."""

    scope: Scope
    name: str
    value: Any
    """None if the setting was reset to its default."""
    updated_at: int


def load_settings(connection: Connection) -> list[StoredSetting]:
    """Return the stored settings of all scopes."""
    rows = fetch_rows(
        connection, ("guild_id", "channel_id", "name", "json(value)", "updated_at"), "FROM settings"
    )
    return [
        StoredSetting(_decode_scope(guild_id, channel_id), *other_columns)
        for guild_id, channel_id, *other_columns in rows
    ]


def upsert_setting(connection: Connection, setting: StoredSetting) -> None:
    """Store `setting`, replacing the row with the same scope and name."""
    value = orjson.dumps(setting.value).decode()
    row = *_encode_scope(setting.scope), setting.name, value, setting.updated_at
    connection.execute("INSERT OR REPLACE INTO settings VALUES (?, ?, ?, ?, ?)", row)


def _encode_scope(scope: Scope) -> tuple[int, int]:
    if isinstance(scope, GlobalScope):
        return _GLOBAL_GUILD_ID, 0
    return scope.guild_id, scope.settings_channel_id if isinstance(scope, ChannelLocation) else 0


def _decode_scope(guild_id: int, channel_id: int) -> Scope:
    if guild_id == _GLOBAL_GUILD_ID:
        return GlobalScope()
    return ChannelLocation(channel_id, guild_id) if channel_id else GuildScope(guild_id)
