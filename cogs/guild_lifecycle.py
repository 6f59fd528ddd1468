"""Tracks guild joins, removals and outages, and posts an introduction in a new guild."""

import logging
from datetime import timedelta

import discord

from bot.commands.help import format_introduction
from bot.discord_adapter import sending
from bot.discord_adapter.client import BaseCog, MarkovBot
from bot.services.event_queue import EventsMissed
from bot.types import GuildScope

log = logging.getLogger(__name__)

_MAX_INTRODUCTION_DELAY = timedelta(days=7)
"""A guild that added the bot while it was offline gets the introduction within this period."""


class GuildLifecycleCog(BaseCog):
    """Forwards shard and guild events to the `GuildTracker`."""

    @BaseCog.listener()
    async def on_shard_connect(self, shard_id: int) -> None:
        guild_ids = [guild.id for guild in self.bot.guilds if guild.shard_id == shard_id]
        self.bot.guild_tracker.begin_session(shard_id, guild_ids)

    @BaseCog.listener()
    async def on_shard_ready(self, shard_id: int) -> None:
        bot = self.bot
        unavailable_guild_ids = {guild.id for guild in bot.guilds if guild.unavailable}
        await bot.guild_tracker.on_shard_ready(
            shard_id,
            lambda guild_id: bot.get_shard_id(guild_id) == shard_id,
            bot.user_id,
            unavailable_guild_ids,
        )
        await bot.resume_imports()

    @BaseCog.listener()
    async def on_guild_unavailable(self, guild: discord.Guild) -> None:
        self.services.ingestion.enqueue_event(EventsMissed(guild.id))

    @BaseCog.listener()
    @BaseCog.listener("on_guild_join")
    async def on_guild_available(self, guild: discord.Guild) -> None:
        joined_at = guild.me.joined_at
        joined_at_snowflake = discord.utils.time_snowflake(joined_at) if joined_at else 0
        is_new = await self.bot.guild_tracker.on_guild_available(
            guild.id, self.bot.user_id, joined_at_snowflake
        )
        if is_new and joined_at and discord.utils.utcnow() - joined_at < _MAX_INTRODUCTION_DELAY:
            await self._send_introduction(guild)

    @BaseCog.listener()
    async def on_guild_remove(self, guild: discord.Guild) -> None:
        await self.bot.guild_tracker.on_guild_removed(guild.id, self.bot.user_id)

    async def _send_introduction(self, guild: discord.Guild) -> None:
        def get_channel_priority(channel: discord.TextChannel) -> tuple[bool, bool]:
            is_public = channel.permissions_for(guild.default_role).view_channel
            return channel == guild.system_channel, is_public

        writable_channels = [
            channel
            for channel in guild.text_channels
            if channel.permissions_for(guild.me).send_messages
        ]
        if not writable_channels:
            return
        is_learning = self.services.settings.get_settings(GuildScope(guild.id)).learning
        introduction = format_introduction(
            self.bot.app.config.command_prefix, is_learning=is_learning
        )
        try:
            await sending.send_message(
                max(writable_channels, key=get_channel_priority), introduction
            )
        except sending.REQUEST_ERRORS as error:
            log.warning("Could not post the introduction in guild %d: %s", guild.id, error)


async def setup(bot: MarkovBot) -> None:
    """Add `GuildLifecycleCog` to `bot`."""
    await bot.add_cog(GuildLifecycleCog(bot))
