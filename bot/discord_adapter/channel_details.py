"""Caches the channel flags that discord.py discards, and channel permission overwrites.

This module wraps the private event parsers of discord.py.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import discord
from discord.abc import GuildChannel

OBFUSCATED_FLAG = 1 << 17
"""The bot lacks View Channel, so the channel's name and overwrites are placeholders."""
SPOILER_FLAG = 1 << 21
"""The channel's content is hidden until a member opts in."""

_PERMISSION_EVENTS = (
    "CHANNEL_CREATE",
    "CHANNEL_UPDATE",
    "GUILD_ROLE_UPDATE",
    "GUILD_ROLE_DELETE",
    "GUILD_MEMBER_UPDATE",  # Without the members intent, only the bot's own updates arrive.
)

type Overwrites = dict[int, tuple[discord.Permissions, discord.Permissions]]
"""The allowed and denied permissions of a channel, by role id or member id."""


class ChannelDetails:
    """A cache of each channel's flags and overwrites, updated by gateway events."""

    def __init__(self, client: discord.Client) -> None:
        self._flags: dict[int, int] = {}
        self._overwrites: dict[int, Overwrites] = {}
        parsers = client._connection.parsers
        for event_name in ("GUILD_CREATE", "CHANNEL_CREATE", "CHANNEL_UPDATE", "CHANNEL_DELETE"):
            parsers[event_name] = partial(self._update_cache, event_name, parsers[event_name])
        self.permission_observers: list[Callable[[int, int], None]] = []
        """Called with a guild id and a channel id, or 0, when permissions may have changed.

        They run synchronously after the event updates the cache. A listener runs later, when a
        second event may have reverted the change.
        """
        for event_name in _PERMISSION_EVENTS:
            parsers[event_name] = partial(self._notify_observers, event_name, parsers[event_name])

    def has_flag(self, channel: GuildChannel | discord.Thread, flag: int) -> bool:
        if isinstance(channel, discord.Thread):
            return bool(channel.flags.value & flag)
        return bool(self._flags.get(channel.id, 0) & flag)

    def get_overwrites(self, channel: GuildChannel) -> Overwrites:
        """Return the overwrites of `channel`, cached because discord.py builds them slowly."""
        if channel.id not in self._overwrites:
            self._overwrites[channel.id] = {
                target.id: overwrite.pair() for target, overwrite in channel.overwrites.items()
            }
        return self._overwrites[channel.id]

    def _notify_observers(
        self, event_name: str, parse_event: Callable[[Any], None], payload: dict[str, Any]
    ) -> None:
        parse_event(payload)
        channel_id = int(payload["id"]) if event_name.startswith("CHANNEL_") else 0
        for observer in self.permission_observers:
            observer(int(payload.get("guild_id") or 0), channel_id)

    def _update_cache(
        self, event_name: str, parse_event: Callable[[Any], None], payload: dict[str, Any]
    ) -> None:
        for channel_payload in (
            payload.get("channels", ()) if event_name == "GUILD_CREATE" else [payload]
        ):
            channel_id = int(channel_payload["id"])
            self._overwrites.pop(channel_id, None)
            self._flags.pop(channel_id, None)
            if channel_payload.get("flags") and event_name != "CHANNEL_DELETE":
                self._flags[channel_id] = channel_payload["flags"]
        parse_event(payload)
