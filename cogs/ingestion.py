"""Enqueues new messages, edits and deletes. To keep their order, no handler awaits before that."""

import discord

from bot.discord_adapter.channel_details import SPOILER_FLAG
from bot.discord_adapter.channels import get_channel_location
from bot.discord_adapter.client import BaseCog, MarkovBot
from bot.discord_adapter.messages import (
    MessageKind,
    can_learn,
    classify_message,
    create_record,
    get_role_ids,
)
from bot.reconciliation.spoiler_threads import EraseThreadMessages
from bot.services.erasures import EraseChannel
from bot.services.event_queue import MessageCreated, MessageEdited, MessagesDeleted
from bot.types import ChannelLocation, GuildScope


class IngestionCog(BaseCog):
    """Converts message events to queue events, and channel events to erasures."""

    async def cog_load(self) -> None:
        self.bot.add_message_handler(MessageKind.CHAT, self.enqueue_message)
        self.bot.add_message_handler(MessageKind.WEBHOOK, self.enqueue_message)

    async def enqueue_message(self, message: discord.Message, kind: MessageKind) -> None:
        channel = get_channel_location(message.channel)
        if channel and self._can_learn(message, kind, channel):
            self.services.ingestion.enqueue_event(MessageCreated(channel, create_record(message)))

    @BaseCog.listener()
    async def on_raw_message_edit(self, event: discord.RawMessageUpdateEvent) -> None:
        message = event.message
        if not (event.guild_id and message.edited_at):
            return  # a DM, a pin or a link preview
        if message.author.bot and not message.webhook_id:
            return
        if channel := get_channel_location(message.channel):
            is_learnable = self._can_learn(
                message, classify_message(message, self.bot.app), channel
            )
            self.services.ingestion.enqueue_event(
                MessageEdited(channel, create_record(message, with_text=is_learnable))
            )
        else:  # The channel is uncached, but the old text must still be erased.
            self.services.ingestion.enqueue_event(MessagesDeleted(event.guild_id, [message.id]))

    @BaseCog.listener()
    async def on_raw_message_delete(self, event: discord.RawMessageDeleteEvent) -> None:
        if event.guild_id:
            self.services.ingestion.enqueue_event(
                MessagesDeleted(event.guild_id, [event.message_id])
            )

    @BaseCog.listener()
    async def on_raw_bulk_message_delete(self, event: discord.RawBulkMessageDeleteEvent) -> None:
        if event.guild_id:
            self.services.ingestion.enqueue_event(
                MessagesDeleted(event.guild_id, list(event.message_ids))
            )

    @BaseCog.listener()
    async def on_guild_channel_delete(self, channel: discord.abc.GuildChannel) -> None:
        await self.services.erasure.erase_messages(
            EraseChannel(GuildScope(channel.guild.id), channel.id), retry=True
        )

    @BaseCog.listener()
    async def on_raw_thread_delete(self, event: discord.RawThreadDeleteEvent) -> None:
        erasure = EraseChannel(GuildScope(event.guild_id), event.thread_id)
        await self.services.erasure.erase_messages(erasure, retry=True)

    @BaseCog.listener()
    async def on_raw_thread_update(self, event: discord.RawThreadUpdateEvent) -> None:
        if event.data.get("flags", 0) & SPOILER_FLAG:
            erasure = EraseThreadMessages(GuildScope(event.guild_id), event.thread_id)
            await self.services.erasure.erase_messages(erasure, retry=True)

    def _can_learn(
        self, message: discord.Message, kind: MessageKind, channel: ChannelLocation
    ) -> bool:
        return can_learn(message, kind, channel, self.bot.app, get_role_ids(message.author))


async def setup(bot: MarkovBot) -> None:
    """Add `IngestionCog` to `bot`."""
    await bot.add_cog(IngestionCog(bot))
