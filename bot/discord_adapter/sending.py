"""Sends non-empty messages of at most 2,000 characters, without pings or link previews."""

import io
from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple

import aiohttp
import discord

from bot.discord_adapter.channels import ChatChannel
from bot.errors import UserError

MAX_MESSAGE_LENGTH = 2000
NO_MENTIONS = discord.AllowedMentions.none()


class SentMessage(NamedTuple):
    """The id and edit function of a sent message or interaction response."""

    id: int | None
    edit: Callable[..., Awaitable[object]]

    @classmethod
    def from_message(cls, message: discord.Message | discord.PartialMessage) -> SentMessage:
        return cls(message.id, message.edit)

    async def replace_content(self, text: str) -> None:
        """Replace the message's content with `text`, and remove its components."""
        await self.edit(content=truncate_content(text), allowed_mentions=NO_MENTIONS, view=None)


class SendPermissionError(UserError):
    """The bot lacks a permission to send messages in a channel."""


REQUEST_ERRORS = (SendPermissionError, discord.HTTPException, aiohttp.ClientError, OSError)
"""The exceptions of a request that Discord rejects or that fails to connect."""


def build_send_arguments(text: str, **options: Any) -> dict[str, Any]:
    """Return the keyword arguments for sending `text` with any discord.py `send` method."""
    set_options = {name: value for name, value in options.items() if value is not None}
    return {
        "content": truncate_content(text),
        "allowed_mentions": NO_MENTIONS,
        "suppress_embeds": True,
        **set_options,
    }


async def send_message(
    destination: discord.abc.Messageable, text: str, **options: Any
) -> discord.Message:
    """Send `text` to `destination`, or raise `SendPermissionError`.

    Permissions are checked first, because Discord bans an IP address after many rejected requests.
    """
    if isinstance(destination, ChatChannel) and (
        missing_permission := _get_missing_send_permission(
            destination, with_file=bool(options.get("file"))
        )
    ):
        raise SendPermissionError(
            f"The bot lacks the {missing_permission} permission in {destination.mention}.",
            code="bot_missing_permission",
        )
    try:
        message: discord.Message = await destination.send(**build_send_arguments(text, **options))
    except discord.Forbidden as error:
        if not isinstance(destination, ChatChannel):
            raise
        if isinstance(destination, discord.Thread) and destination.is_private():
            raise SendPermissionError(
                f"The bot is not a member of thread {destination.mention}. Mention it there.",
                code="bot_not_in_thread",
            ) from error
        raise SendPermissionError(
            f"Discord rejected the message in {destination.mention} (HTTP 403).",
            code="send_forbidden",
        ) from error
    return message


def create_overflow_file(text: str) -> discord.File | None:
    """Return `text` as a file if it exceeds `MAX_MESSAGE_LENGTH`, otherwise None."""
    return (
        discord.File(io.BytesIO(text.encode()), "list.txt")
        if len(text) > MAX_MESSAGE_LENGTH
        else None
    )


def truncate_content(text: str) -> str:
    """Return `text`, non-empty and cut to `MAX_MESSAGE_LENGTH`, at a line break if possible."""
    text = text.strip() or "…"
    if len(text) <= MAX_MESSAGE_LENGTH:
        return text
    prefix = text[: MAX_MESSAGE_LENGTH - 2]
    return (prefix.rpartition("\n")[0] or prefix) + "\n…"


def _get_missing_send_permission(channel: ChatChannel, *, with_file: bool) -> str:
    if isinstance(channel, discord.Thread) and not channel.parent:
        return "View Channel"
    permissions = channel.permissions_for(channel.guild.me)
    if not permissions.view_channel:
        return "View Channel"
    if isinstance(channel, discord.Thread):
        if not permissions.send_messages_in_threads:
            return "Send Messages in Threads"
    elif not permissions.send_messages:
        return "Send Messages"
    return "Attach Files" if with_file and not permissions.attach_files else ""
