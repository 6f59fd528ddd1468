"""Opens a gap when the bot regains access to a channel, as Discord replays no missed events."""

from collections.abc import Iterable
from enum import IntEnum

import discord
from discord.abc import GuildChannel

from bot.discord_adapter.channels import can_bot_view, get_channel_location
from bot.discord_adapter.client import BaseCog, MarkovBot


class _AccessLevel(IntEnum):
    HIDDEN = 0
    NEW_MESSAGES = 1
    """The bot receives the channel's events, but cannot read its history."""
    HISTORY = 2


class ChannelAccessCog(BaseCog):
    """Tracks the bot's access level in each channel."""

    def __init__(self, bot: MarkovBot) -> None:
        super().__init__(bot)
        self._access_levels: dict[int, _AccessLevel] = {}
        """The levels below `HISTORY`, by channel id."""

    async def cog_load(self) -> None:
        self.bot.channel_details.permission_observers.append(self._on_permission_change)

    @BaseCog.listener()
    @BaseCog.listener("on_guild_join")
    async def on_guild_available(self, guild: discord.Guild) -> None:
        self._update_access_levels(guild.channels)

    @BaseCog.listener()
    async def on_thread_join(self, thread: discord.Thread) -> None:
        """Recheck a private thread, of which the bot may have been a member before."""
        if thread.is_private() and (channel := get_channel_location(thread)):
            self.bot.guild_tracker.reconciler.open_channel_gap(channel, was_hidden=False)

    def _on_permission_change(self, guild_id: int, channel_id: int) -> None:
        if (guild := self.bot.get_guild(guild_id)) and guild.me:
            channels = [guild.get_channel(channel_id)] if channel_id else guild.channels
            self._update_access_levels(filter(None, channels))

    def _update_access_levels(self, channels: Iterable[GuildChannel]) -> None:
        for guild_channel in channels:
            if channel := get_channel_location(guild_channel):
                previous_level = self._access_levels.pop(channel.id, _AccessLevel.HISTORY)
                if not can_bot_view(guild_channel, self.bot.channel_details):
                    self._access_levels[channel.id] = _AccessLevel.HIDDEN
                elif self.bot.history.get_missing_read_permission(channel):
                    self._access_levels[channel.id] = _AccessLevel.NEW_MESSAGES
                if self._access_levels.get(channel.id, _AccessLevel.HISTORY) > previous_level:
                    was_hidden = previous_level is _AccessLevel.HIDDEN
                    self.bot.guild_tracker.reconciler.open_channel_gap(
                        channel, was_hidden=was_hidden
                    )


async def setup(bot: MarkovBot) -> None:
    """Add `ChannelAccessCog` to `bot`."""
    await bot.add_cog(ChannelAccessCog(bot))
