"""Replays the commands that were sent while the bot was offline."""

import logging

import discord

from bot.commands import router
from bot.commands.context import SilentCommandError
from bot.commands.registry import Access
from bot.discord_adapter.context_factory import ContextFactory
from bot.discord_adapter.history import DiscordHistoryClient
from bot.discord_adapter.messages import remove_bot_mention
from bot.errors import SetupError, StorageError, UserError
from bot.reconciliation.history import TransientError
from bot.types import ChannelLocation, MessageRecord

log = logging.getLogger(__name__)


class CommandReplayer:
    """Provides the `MissedCommandHandler` of the reconciliation."""

    def __init__(
        self,
        client: discord.Client,
        history: DiscordHistoryClient,
        context_factory: ContextFactory,
        command_prefix: str,
    ) -> None:
        self._client = client
        self._history = history
        self._context_factory = context_factory
        self._command_prefix = command_prefix

    async def replay_command(self, channel: ChannelLocation, message: MessageRecord) -> bool:
        """Run the command in `message`. Return False if it holds no replayable command."""
        if not (parsed_command := self._parse_replayable_command(message.text)):
            return False
        member = None
        if parsed_command.command.access is Access.ADMIN:
            member = await self._history.fetch_member(channel.guild_id, message.author_id)
        author = member or discord.Object(message.author_id)
        context = self._context_factory.create_replay_context(channel, author, message.id)
        try:
            await router.dispatch_command(context, parsed_command)
        except (StorageError, SetupError) as error:
            raise TransientError(str(error)) from error
        except UserError, SilentCommandError:
            log.info("Missed command %d was rejected for its author", message.id)
        return True

    def _parse_replayable_command(self, text: str) -> router.ParsedCommand | None:
        command_text = router.strip_command_prefix(self._command_prefix, text)
        if command_text is None:
            assert self._client.user, "client.user is set at login"
            parsed_command = router.parse_privacy_request(
                remove_bot_mention(text, self._client.user.id)
            )
        else:
            parsed_command = router.parse_command(command_text)
        if not parsed_command or parsed_command.is_inferred or parsed_command.arguments is None:
            return None
        return parsed_command if parsed_command.command.is_replayable else None
