"""Passes mentions, replies, DMs and chat messages to the router."""

import logging
from contextlib import suppress

import discord

from bot.commands import router
from bot.commands.context import SilentCommandError
from bot.discord_adapter import sending
from bot.discord_adapter.channels import get_channel_location
from bot.discord_adapter.client import BaseCog, MarkovBot
from bot.discord_adapter.messages import MessageKind, remove_bot_mention
from bot.errors import UserError

log = logging.getLogger(__name__)


class RepliesCog(BaseCog):
    """Handles the messages that are not commands."""

    async def cog_load(self) -> None:
        self.bot.add_message_handler(MessageKind.ADDRESSED, self.handle_addressed_message)
        self.bot.add_message_handler(MessageKind.CHAT, self.handle_chat_message)

    async def handle_addressed_message(self, message: discord.Message, _: MessageKind) -> None:
        """Run the router's actions for `message`, which is addressed to the bot."""
        context = self.bot.context_factory.create_message_context(message, as_reply=True)
        text = remove_bot_mention(message.content, self.bot.user_id)
        for action in router.route_addressed_message(context, text):
            if isinstance(action, router.ParsedCommand):
                await self.bot.dispatcher.run_text_command(context, action)
            else:
                await self.bot.dispatcher.run_with_error_handling(context, action)

    async def handle_chat_message(self, message: discord.Message, _: MessageKind) -> None:
        """Send an unsolicited reply if `message` is sampled. Errors are never posted."""
        channel = get_channel_location(message.channel)
        if not (channel and self.services.reply_sampler.sample_message(channel, message.id)):
            return
        with suppress(UserError, SilentCommandError):
            try:
                context = self.bot.context_factory.create_message_context(message)
                await router.dispatch_reply(context, message.content, is_addressed=False)
            except sending.REQUEST_ERRORS as error:
                log.warning("Could not reply in channel %d: %s", channel.posted_channel_id, error)


async def setup(bot: MarkovBot) -> None:
    """Add `RepliesCog` to `bot`."""
    await bot.add_cog(RepliesCog(bot))
