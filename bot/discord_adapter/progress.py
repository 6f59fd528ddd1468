"""Reports the progress of an import by editing one Discord message."""

import logging
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import timedelta

import discord

from bot.discord_adapter import sending
from bot.imports.progress import ImportProgress, ProgressReporter
from bot.text.postprocessing import escape_markdown

log = logging.getLogger(__name__)

MIN_UPDATE_INTERVAL_SECONDS = 3.0
"""The minimum seconds between edits. The interval grows with the import's elapsed time."""
_INTERVAL_TO_ELAPSED_RATIO = 0.1
_MAX_EDITABLE_AGE = timedelta(minutes=55)
"""Discord throttles edits to messages older than an hour, which delays other guilds' edits."""

type AnyMessage = discord.Message | discord.PartialMessage


class MessageProgressReporter(ProgressReporter):
    """Edits a channel message, because an interaction response is editable for only 15 minutes.

    `message_or_sender` is the message of a resumed import, or a function that sends a new one.
    """

    def __init__(self, message_or_sender: Callable[[], Awaitable[AnyMessage]] | AnyMessage) -> None:
        self._message_or_sender = message_or_sender
        self._started_at = self._updated_at = time.monotonic()
        self._initial_read_count: int | None = None

    async def start_progress(self) -> int:
        if callable(self._message_or_sender):
            self._message_or_sender, self._initial_read_count = await self._message_or_sender(), 0
        return self._message_or_sender.id

    async def update_progress(self, progress: ImportProgress) -> None:
        """Show the read count, rate and remaining time, at most once per update interval."""
        if self._initial_read_count is None:
            self._initial_read_count = progress.read_count
        now = time.monotonic()
        interval_seconds = max(
            MIN_UPDATE_INTERVAL_SECONDS, (now - self._started_at) * _INTERVAL_TO_ELAPSED_RATIO
        )
        if now - self._updated_at < interval_seconds:
            return
        self._updated_at = now
        messages_per_second = (progress.read_count - self._initial_read_count) / max(
            now - self._started_at, 0.001
        )
        text = f"Seeding: {progress.read_count:,} read, {messages_per_second:,.0f} a second"
        if (
            messages_per_second
            and progress.total_count
            and progress.total_count > progress.read_count
        ):
            remaining_seconds = (progress.total_count - progress.read_count) / messages_per_second
            text += f", about {remaining_seconds:,.0f} s left"
        await self._edit_message(text + ".")

    async def finish_progress(self, progress: ImportProgress) -> None:
        """Show the result of the import, in a new message if the edit fails."""
        status = "Seed stopped" if progress.is_stopped else "Seed done"
        text = escape_markdown(progress.error) or f"{status}. {progress.format_summary()}"
        if not await self._edit_message(text):
            with suppress(*sending.REQUEST_ERRORS):
                await sending.send_message(self._message.channel, text)

    @property
    def _message(self) -> AnyMessage:
        assert not callable(self._message_or_sender), "begin() has not been called"
        return self._message_or_sender

    async def _edit_message(self, text: str) -> bool:
        """Replace the message's content with `text`, and return whether that succeeded."""
        if discord.utils.utcnow() - self._message.created_at > _MAX_EDITABLE_AGE:
            return False
        try:
            await sending.SentMessage.from_message(self._message).replace_content(text)
        except sending.REQUEST_ERRORS as error:
            log.warning("Could not edit progress message %d: %s", self._message.id, error)
            return False
        return True
