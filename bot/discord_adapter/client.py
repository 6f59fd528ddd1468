"""The Discord client, which owns the cogs' shared objects and dispatches messages to handlers."""

import hashlib
import json
import logging
import sys
from collections import defaultdict
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

import discord
from discord.ext import commands

from bot.app import Application
from bot.config import get_shard_id
from bot.discord_adapter import sending
from bot.discord_adapter.channel_details import ChannelDetails
from bot.discord_adapter.context_factory import ContextFactory
from bot.discord_adapter.dispatcher import CommandDispatcher
from bot.discord_adapter.gateway import ReconnectingBot
from bot.discord_adapter.history import DiscordHistoryClient
from bot.discord_adapter.messages import MessageKind, classify_message
from bot.discord_adapter.progress import MessageProgressReporter
from bot.discord_adapter.replay import CommandReplayer
from bot.errors import DatabaseLostError

log = logging.getLogger(__name__)

INTENTS = discord.Intents(guilds=True, guild_messages=True, dm_messages=True, message_content=True)

type MessageHandler = Callable[[discord.Message, MessageKind], Awaitable[None]]


class BaseCog(commands.Cog):
    """A cog with access to the bot and its services."""

    def __init__(self, bot: MarkovBot) -> None:
        self.bot = bot
        self.services = bot.app.services


class MarkovBot(ReconnectingBot):
    """The bot's Discord client. The caller opens and closes `application`."""

    def __init__(self, application: Application, extension_names: Sequence[str]) -> None:
        config = application.config
        shard_options: dict[str, Any] = {
            "shard_count": config.shard_count or None,
            "shard_ids": list(config.shard_ids) or None,
        }
        super().__init__(
            command_prefix=config.command_prefix,
            help_command=None,
            intents=INTENTS,
            max_messages=None,
            allowed_mentions=sending.NO_MENTIONS,
            activity=discord.CustomActivity(f"{config.command_prefix} help"),
            **shard_options,
        )
        self.app = application
        self.channel_details = ChannelDetails(self)
        self.history = DiscordHistoryClient(self, application, self.channel_details)
        self.context_factory = ContextFactory(self, application, self.history, self.channel_details)
        replayer = CommandReplayer(self, self.history, self.context_factory, config.command_prefix)
        self.guild_tracker = application.create_guild_tracker(self.history, replayer.replay_command)
        self.dispatcher = CommandDispatcher(self.context_factory, self.guild_tracker)
        self._extension_names = extension_names
        self._message_handlers: defaultdict[MessageKind, list[MessageHandler]] = defaultdict(list)

    @property
    def user_id(self) -> int:
        assert self.user, "self.user is None before login"
        return self.user.id

    async def setup_hook(self) -> None:
        await self.guild_tracker.start(learn_by_default=self.app.config.learn_by_default)
        for extension_name in self._extension_names:
            try:
                await self.load_extension(extension_name)
            except commands.ExtensionFailed as error:
                # Unwrap it, so that the command line reports a `SetupError` as such.
                raise error.original from error.original.__cause__
        await self._sync_slash_commands()

    async def close(self) -> None:
        """Cancel tasks before disconnecting, so that an interrupted import can still report."""
        await self.dispatcher.cancel_commands()
        await self.app.imports.close()
        await self.guild_tracker.reconciler.close()
        await super().close()

    def add_message_handler(self, kind: MessageKind, handler: MessageHandler) -> None:
        """Register `handler` for new messages of `kind`. Handlers run in registration order."""
        self._message_handlers[kind].append(handler)

    async def on_message(self, message: discord.Message, /) -> None:
        """Dispatch `message` in one task. A listener per cog would create one task each."""
        self.app.services.clock.observe_id(message.id)
        kind = classify_message(message, self.app)
        for handler in self._message_handlers[kind]:
            await handler(message, kind)

    async def on_interaction(self, interaction: discord.Interaction) -> None:
        self.app.services.clock.observe_id(interaction.id)

    async def on_error(self, event: str, /, *args: Any, **kwargs: Any) -> None:
        """Log the current exception, except `DatabaseLostError`, which the CLI reports."""
        if not isinstance(sys.exception(), DatabaseLostError):
            await super().on_error(event, *args, **kwargs)

    def get_shard_id(self, guild_id: int) -> int:
        return get_shard_id(guild_id, self.shard_count or 1)

    def is_guild_served(self, guild_id: int) -> bool:
        """Return whether `guild_id` belongs to one of this process's shards."""
        return not self.shard_ids or self.get_shard_id(guild_id) in self.shard_ids

    async def resume_imports(self) -> None:
        def create_reporter(channel_id: int, message_id: int) -> MessageProgressReporter:
            return MessageProgressReporter(
                self.get_partial_messageable(channel_id).get_partial_message(message_id)
            )

        await self.app.imports.resume_imports(self.history, create_reporter)

    async def _sync_slash_commands(self) -> None:
        """Upload the slash commands only if their hash changed, as Discord rate-limits syncs."""
        payload = json.dumps([command.to_dict(self.tree) for command in self.tree.get_commands()])
        payload_hash = hashlib.sha256(payload.encode()).hexdigest()
        if await self.app.get_slash_commands_hash(self.user_id) == payload_hash:
            return
        try:
            await self.tree.sync()
        except discord.HTTPException as error:
            log.error(
                "Slash command sync failed (HTTP %s). Text commands are unaffected.", error.status
            )
        else:
            await self.app.set_slash_commands_hash(self.user_id, payload_hash)
