"""Classifies Discord messages, and converts them to `MessageRecord` objects."""

import re
from collections.abc import Iterable, Iterator
from enum import Enum, auto

import discord

from bot.app import Application
from bot.commands import router
from bot.discord_adapter.channel_details import SPOILER_FLAG
from bot.types import ChannelLocation, MessageRecord

_CHAT_MESSAGE_TYPES = (discord.MessageType.default, discord.MessageType.reply)


class MessageKind(Enum):
    """The classification that selects a message's handlers."""

    CHAT = auto()
    WEBHOOK = auto()
    """A chat message that a webhook, such as a bridge, posts on a user's behalf."""
    COMMAND = auto()
    ADDRESSED = auto()
    """A mention of the bot, a reply to it, or a DM."""
    IGNORED = auto()


def classify_message(message: discord.Message, application: Application) -> MessageKind:
    """Return the kind of `message`, from its type, author, prefix and mentions."""
    is_app = message.author.bot or message.webhook_id
    if message.type not in _CHAT_MESSAGE_TYPES or message.message_snapshots:
        return MessageKind.IGNORED
    if router.strip_command_prefix(application.config.command_prefix, message.content) is not None:
        return MessageKind.IGNORED if is_app else MessageKind.COMMAND
    if application.services.ingestion.command_pattern.match(message.content):
        return MessageKind.IGNORED
    if not message.guild or _is_addressed_to_bot(message, message.guild):
        return MessageKind.IGNORED if is_app else MessageKind.ADDRESSED
    if message.webhook_id:
        is_from_app = message.webhook_id == message.application_id or message.interaction_metadata
        return (
            MessageKind.IGNORED
            if is_from_app or message.flags.is_crossposted
            else MessageKind.WEBHOOK
        )
    return MessageKind.IGNORED if is_app else MessageKind.CHAT


def can_learn(
    message: discord.Message,
    kind: MessageKind,
    channel: ChannelLocation,
    application: Application,
    role_ids: Iterable[int],
) -> bool:
    """Return whether `kind`, the thread's flags and the author's `role_ids` permit ingestion."""
    settings = application.services.settings
    if is_spoiler_thread(message.channel):
        return False
    if kind is MessageKind.WEBHOOK:
        return settings.get_settings(channel).webhooks
    return kind is MessageKind.CHAT and not settings.is_blocked(
        channel.guild_id, message.author.id, role_ids
    )


def is_spoiler_thread(channel: object) -> bool:
    """Return whether `channel` is a public spoiler thread, which its parent's model would leak."""
    if not isinstance(channel, discord.Thread):
        return False
    return bool(channel.flags.value & SPOILER_FLAG) and not channel.is_private()


def create_record(message: discord.Message, *, with_text: bool = True) -> MessageRecord:
    """Convert `message` to a record. If `with_text` is False, it only proves existence."""
    edited_at_ms = int(message.edited_at.timestamp() * 1000) if message.edited_at else 0
    author_id = 0 if message.webhook_id else message.author.id
    return MessageRecord(message.content if with_text else "", message.id, author_id, edited_at_ms)


def get_role_ids(author: object) -> Iterator[int]:
    """Yield the role ids of `author` lazily, because few guilds block a role."""
    if isinstance(author, discord.Member):
        for role in author.roles:
            yield role.id


def remove_bot_mention(text: str, bot_id: int) -> str:
    """Remove mentions of `bot_id` from `text`, and a leading role mention, such as the bot's."""
    return re.sub(rf"<@!?{bot_id}>|^<@&[0-9]+>", " ", text)


def _is_addressed_to_bot(message: discord.Message, guild: discord.Guild) -> bool:
    if not (message.reference or "<@" in message.content):
        return False
    referenced_message = message.reference and message.reference.resolved
    return (
        (isinstance(referenced_message, discord.Message) and referenced_message.author == guild.me)
        or guild.me in message.mentions
        or guild.me.id in message.raw_mentions
        or any(role.is_bot_managed() and role in guild.me.roles for role in message.role_mentions)
    )
