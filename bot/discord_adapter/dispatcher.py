"""Runs the commands that arrive from Discord, and converts their errors to replies."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

import discord

from bot.commands import router, usage
from bot.commands.context import (
    CommandContext,
    RateLimit,
    SilentCommandError,
    TemporaryRefusalError,
)
from bot.commands.registry import Access, Command
from bot.discord_adapter import sending, uploads
from bot.discord_adapter.context_factory import ContextFactory
from bot.discord_adapter.responders import DiscordResponder, InteractionResponder, MessageResponder
from bot.errors import FileError, UserError, log_user_error
from bot.reconciliation.guild_tracker import GuildTracker
from bot.services.snapshot import EmptyModelError
from bot.text.postprocessing import escape_markdown

log = logging.getLogger(__name__)

_PUBLIC_REFUSAL_LIMIT = RateLimit("refusals", max_uses=1, window_seconds=60, is_per_channel=True)

type DiscordContext = CommandContext[DiscordResponder]


class CommandDispatcher:
    """Passes commands to the router, and tracks their tasks for cancellation at shutdown."""

    def __init__(self, context_factory: ContextFactory, guild_tracker: GuildTracker) -> None:
        self.context_factory = context_factory
        self._guild_tracker = guild_tracker
        self._running_tasks: set[asyncio.Task[Any]] = set()

    async def run_text_command(
        self, context: CommandContext[MessageResponder], parsed_command: router.ParsedCommand
    ) -> None:
        """Run `parsed_command`. If it is replayable, record it first to prevent a replay."""

        async def record_and_route_command() -> None:
            if context.is_in_guild and parsed_command.command.is_replayable:
                await self._guild_tracker.record_seen_command(context.channel, context.sent_at)
            await self._route_command(context, parsed_command)

        await self.run_with_error_handling(context, record_and_route_command)

    async def run_application_command(
        self,
        context: CommandContext[InteractionResponder],
        command: Command,
        options: dict[str, Any],
    ) -> None:
        """Run `command` with `options`, and defer the interaction if the first reply is slow."""
        deferral_task = asyncio.create_task(context.responder.defer_after_delay())
        try:
            await self.run_with_options(context, command, options)
        finally:
            deferral_task.cancel()

    async def run_with_options(
        self, context: DiscordContext, command: Command, options: dict[str, Any]
    ) -> None:
        """Convert the slash `options` to arguments, and run `command` with them."""

        async def convert_and_route_command() -> None:
            if file := options.pop("file", None):
                context.attachments = [uploads.wrap_attachment(file)]
            arguments = {
                name: _convert_option(name, value)
                for name, value in options.items()
                if value is not None
            }
            parsed_command = router.redirect_prompt(router.ParsedCommand(command, arguments))
            await self._route_command(context, parsed_command)

        await self.run_with_error_handling(context, convert_and_route_command)

    async def run_with_error_handling(
        self, context: DiscordContext, operation: Callable[[], Awaitable[None]]
    ) -> None:
        """Await `operation()`. Send a `UserError` to the caller, and log any other error."""
        task = asyncio.current_task()
        assert task
        self._running_tasks.add(task)
        try:
            try:
                await operation()
            except SilentCommandError:
                await context.responder.finish_without_reply()
            except TemporaryRefusalError as refusal:
                log_user_error(refusal)
                await _send_refusal(context, refusal)
            except Exception as error:
                await context.responder.send_error(_log_and_format_error(context, error))
        except sending.REQUEST_ERRORS as error:
            log.warning(
                "Could not send a reply in channel %d: %s", context.responder.channel_id, error
            )
        finally:
            self._running_tasks.discard(task)

    async def cancel_commands(self) -> None:
        """Cancel the running commands, and wait until they have ended."""
        for task in self._running_tasks:
            task.cancel()
        await asyncio.gather(*self._running_tasks, return_exceptions=True)

    async def _route_command(
        self, context: CommandContext, parsed_command: router.ParsedCommand
    ) -> None:
        if context.is_in_guild and parsed_command.command.access is not Access.PRIVACY:
            await self._guild_tracker.assign_models()
        await router.dispatch_command(context, parsed_command)


def _convert_option(name: str, value: object) -> object:
    """Parse a string `value`, and reduce a Discord object to its id."""
    return (
        usage.parse_option(name, value) if isinstance(value, str) else getattr(value, "id", value)
    )


async def _send_refusal(context: DiscordContext, refusal: TemporaryRefusalError) -> None:
    """Send `refusal`. Only the reply to a text command is public, and therefore rate-limited."""
    with suppress(TemporaryRefusalError):
        if context.is_text_command:
            context.permissions.enforce_rate_limit(_PUBLIC_REFUSAL_LIMIT)
        await context.responder.send_error(str(refusal))


def _log_and_format_error(context: DiscordContext, error: Exception) -> str:
    """Log `error`, and return the message for the caller."""
    if isinstance(error, UserError):
        log_user_error(error)
        if isinstance(error, EmptyModelError):
            return (
                f"{error} Post some messages, or have an admin run `{context.command_prefix} seed`."
            )
        return escape_markdown(str(error)) if isinstance(error, FileError) else str(error)
    channel_id = context.responder.channel_id
    if isinstance(error, discord.HTTPException):
        log.warning("Discord returned HTTP %s in channel %d", error.status, channel_id)
        return f"A Discord request failed (HTTP {error.status}). Try again."
    log.error("A command failed in channel %d", channel_id, exc_info=error)
    return "Internal error: something went wrong in this command. The error was logged."
