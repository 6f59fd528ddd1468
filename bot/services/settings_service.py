"""Resolves settings by scope: channel overrides guild, which overrides global.

Settings and blocked members and roles are cached in memory, because every message needs them.
"""

import asyncio
from collections.abc import Iterable, Set
from dataclasses import fields
from sqlite3 import Connection

from bot.clock import Clock
from bot.services.settings_schema import ChannelSettings
from bot.storage import rules
from bot.storage import settings as stored_settings
from bot.storage.database import Database
from bot.storage.rules import BlockedMember
from bot.storage.settings import StoredSetting
from bot.types import ChannelLocation, GlobalScope, GuildScope, Scope

# These two are not `ChannelSettings` fields. Their `updated_at` is a lower bound for catch-up.
RESTORED_SETTING = "restored"
"""Records the first start from a backup."""
REOPENED_SETTING = "reopened"
"""Records when the bot regained access to a channel."""
_INGESTION_SETTING_NAMES = ("learning", "webhooks", "keep_days", RESTORED_SETTING, REOPENED_SETTING)


class SettingsService:
    """A write-through cache of the stored settings, with the blocked members and roles."""

    def __init__(self, database: Database, clock: Clock) -> None:
        self._database = database
        self._clock = clock
        self._rows: list[StoredSetting] = []
        self._rows_by_scope: dict[Scope, dict[str, StoredSetting]] = {}
        self._settings_cache: dict[Scope, ChannelSettings] = {}
        self._blocked_members: dict[int, set[BlockedMember]] = {}
        self._write_lock = asyncio.Lock()

    async def refresh(self) -> None:
        """Reload the cache from the database, which another process may have changed."""
        rows, self._blocked_members = await self._database.run_read(_load_state)
        if rows != self._rows:
            self._rows, self._rows_by_scope, self._settings_cache = rows, {}, {}
            for row in rows:
                self._rows_by_scope.setdefault(row.scope, {})[row.name] = row

    def get_settings(self, scope: ChannelLocation | GuildScope) -> ChannelSettings:
        """Return the effective settings of `scope`."""
        if scope not in self._settings_cache:
            names = (field.name for field in fields(ChannelSettings))
            values = {
                name: overrides[-1].value
                for name in names
                if (overrides := self._get_overrides(name, scope))
            }
            self._settings_cache[scope] = ChannelSettings(**values)
        return self._settings_cache[scope]

    def get_own_setting(self, scope: Scope, name: str) -> StoredSetting | None:
        """Return the stored setting `name` of `scope` itself, ignoring inherited values."""
        return self._rows_by_scope.get(_get_settings_scope(scope), {}).get(name)

    def get_origin(self, scope: ChannelLocation | GuildScope, name: str) -> str:
        """Return the origin of the effective value of `name`: "channel", "server" or "default"."""
        overrides = self._get_overrides(name, scope)
        names: dict[type, str] = {ChannelLocation: "channel", GuildScope: "server"}
        return names.get(type(overrides[-1].scope), "default") if overrides else "default"

    def get_configured_channels(self, guild: GuildScope) -> set[ChannelLocation]:
        """Return the channels of `guild` that override any setting."""
        names = {field.name for field in fields(ChannelSettings)}
        scopes = (row.scope for row in self._rows if row.name in names and row.value is not None)
        return {
            scope
            for scope in scopes
            if isinstance(scope, ChannelLocation) and scope.guild_scope == guild
        }

    def get_channel_overrides(self, guild: GuildScope, name: str) -> dict[int, object]:
        """Return the channel-level values of the setting `name` in `guild`, by channel id."""
        return {
            row.scope.id: row.value
            for row in self._rows
            if isinstance(row.scope, ChannelLocation) and row.scope.guild_scope == guild
            if row.name == name and row.value is not None
        }

    def get_guilds_using(self, name: str) -> set[int]:
        """Return the ids of the guilds with a truthy guild or channel value for `name`."""
        scopes = (row.scope for row in self._rows if row.name == name and row.value)
        return {scope.guild_id for scope in scopes if not isinstance(scope, GlobalScope)}

    async def set_value(
        self, scope: Scope, name: str, value: object, updated_at: int | None = None
    ) -> None:
        """Set `name` to `value` as of `updated_at` (default: now). None removes the override."""
        setting = StoredSetting(scope, name, value, updated_at or self._clock.get_cutoff())
        async with self._write_lock:
            await self.refresh()
            old_setting = self.get_own_setting(scope, name)
            # Skip an unchanged value, unless its timestamp determines precedence.
            if value != (old_setting and old_setting.value) or updated_at or name == "muted_until":
                await self._database.run_durable_transaction(
                    stored_settings.upsert_setting, setting
                )
                await self.refresh()

    def is_muted(self, channel: ChannelLocation | GuildScope) -> bool:
        """Return whether `channel` is muted.

        A channel-level mute or unmute applies unless it has expired or the guild's is newer.
        """
        now = self._clock.get_current_time()
        active_overrides = [
            row for row in self._get_overrides("muted_until", channel) if not 0 < row.value <= now
        ]
        if not active_overrides:
            return False
        latest = max(active_overrides, key=lambda setting: (setting.updated_at, setting.value))
        return bool(latest.value) or self.get_settings(channel).muted_until > now

    def get_catch_up_cutoff(self, channel: ChannelLocation) -> int:
        """Return the lower bound for catch-up in `channel`. Earlier settings may have differed."""
        overrides = (
            self.get_own_setting(scope, name)
            for scope in _get_scope_chain(channel)
            for name in _INGESTION_SETTING_NAMES
        )
        updated_at = max((setting.updated_at for setting in overrides if setting), default=0)
        return max(
            updated_at,
            self.get_settings(channel).get_retention_cutoff(self._clock.get_current_time()),
        )

    def get_blocked_members(self, guild_id: int) -> Set[BlockedMember]:
        """Return the blocked members and roles of `guild_id`."""
        return self._blocked_members.get(guild_id, frozenset())

    def is_blocked(self, guild_id: int, member_id: int, role_ids: Iterable[int]) -> bool:
        """Return whether `member_id` or one of `role_ids`, which is read lazily, is blocked."""
        blocked_members = self.get_blocked_members(guild_id)
        return bool(blocked_members) and (
            BlockedMember(member_id) in blocked_members
            or any(BlockedMember(role_id, is_role=True) in blocked_members for role_id in role_ids)
        )

    def _get_overrides(self, name: str, scope: ChannelLocation | GuildScope) -> list[StoredSetting]:
        """Return the stored values of `name` that apply to `scope`, outermost scope first."""
        overrides = (
            self.get_own_setting(outer_scope, name) for outer_scope in _get_scope_chain(scope)
        )
        return [setting for setting in overrides if setting and setting.value is not None]


def _get_settings_scope(scope: Scope) -> Scope:
    """Return the parent channel if `scope` is a thread, else `scope`."""
    return (
        ChannelLocation(scope.settings_channel_id, scope.guild_id)
        if isinstance(scope, ChannelLocation)
        else scope
    )


def _get_scope_chain(scope: ChannelLocation | GuildScope) -> list[Scope]:
    """Return `scope` and its enclosing scopes, outermost first."""
    outer_scopes: list[Scope] = [GlobalScope(), GuildScope(scope.guild_id)]
    return [*outer_scopes, scope] if isinstance(scope, ChannelLocation) else outer_scopes


def _load_state(
    connection: Connection,
) -> tuple[list[StoredSetting], dict[int, set[BlockedMember]]]:
    return stored_settings.load_settings(connection), rules.get_blocked_members(connection)
