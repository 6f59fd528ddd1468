"""The commands that import history, files or text, and export a model."""

import re
import tempfile
from collections.abc import Collection, Sequence
from contextlib import aclosing
from functools import partial
from pathlib import Path
from textwrap import wrap

from bot.commands.channel_selection import is_hidden_from_readers, resolve_channels
from bot.commands.context import Attachment, CommandContext, FileSizeLimit
from bot.commands.formatting import format_message_count
from bot.commands.registry import COMMON_OPTIONS, Access, HelpGroup, Option, command
from bot.errors import FileError, UserError
from bot.imports.file_reader import BatchStream, ImportFile, read_files, read_text
from bot.imports.import_service import HistoryRange
from bot.types import ChannelLocation

_MAX_MENTION_LIST_LENGTH = 1900
"""A longer channel list is split, to stay within Discord's message length limit."""


@command(
    "seed",
    "[<channel>] [<count>]",
    "all [confirm]",
    "all without <without> [confirm]",
    "text <text>",
    "cancel [all]",
    summary="Learn a channel's history, attached files, or some text.",
    details="Alone it reads this channel's whole history, and with a count the latest messages. "
    "Attach chat exports or text files to learn those instead. `all` lists the channels first, and "
    "lets you drop some. Nothing counts twice, and `unseed` takes a seed back.",
    access=Access.ADMIN,
    group=HelpGroup.LEARN,
    file=Option("A chat export or a text file", None),
    text="Text to learn",
    channel=Option("Another channel, whose history goes into its own model", "channel_id"),
    count=Option("Read only this many of the latest messages", "message_count"),
    all=COMMON_OPTIONS["all"],
    without=Option("With all: some #channels or a #category to leave out", "exclusion_text"),
    cancel="Stop the running seed",
)
async def handle_seed(
    context: CommandContext,
    text: str = "",
    channel_id: int | None = None,
    message_count: int | None = None,
    whole_guild: bool = False,
    exclusion_text: str = "",
    cancel: bool = False,
    confirm: bool = False,
) -> None:
    """Import `text`, the attachments or channel history, or cancel running imports if `cancel`."""
    whole_guild = whole_guild or bool(exclusion_text)
    sources = (context.attachments, text, channel_id or message_count, whole_guild or cancel)
    if sum(map(bool, sources)) > 1:
        raise UserError(
            "Conflicting `seed` sources: expected exactly one of history, files or text.",
            code="conflicting_import_sources",
        )
    if message_count is not None and message_count < 1:
        raise UserError(f"`count` is {message_count}; expected at least 1.", code="invalid_count")
    imports, responder = context.application.imports, context.responder
    if cancel:
        await _cancel_imports(context, whole_guild)
    elif text or context.attachments:
        batches = _read_input(context, text)
        await imports.import_files(context.channel, batches, responder.create_progress_reporter())
    elif ranges := (
        await _select_guild_ranges(context, exclusion_text, confirm)
        if whole_guild
        else [_build_history_range(context, channel_id, message_count)]
    ):
        await imports.import_history(
            ranges, context.channel, context.history, responder.create_progress_reporter()
        )


@command(
    "export",
    "[<where>]",
    summary="Get a channel's model as a file that `seed` reads back, privately.",
    access=Access.ADMIN,
    group=HelpGroup.LEARN,
    is_private=True,
)
async def handle_export(context: CommandContext) -> None:
    """Send the model of each target channel to the caller as JSON Lines."""
    models = context.services.models
    for channel in context.target_channels:
        context.permissions.require_model_access(channel)
    channels = [
        channel for channel in context.target_channels if await models.get_message_counts(channel)
    ]
    if not channels and context.has_hidden_target:  # The reply must not reveal an empty model.
        channels = context.target_channels
    if not channels:
        await context.responder.send_reply(
            "", footer="That model is empty, so there is nothing to export."
        )
    for channel in channels:
        await context.responder.send_json_lines(
            f"model-{channel.id}",
            partial(models.export_messages, channel),
            partial(_format_export_caption, channel),
        )


def _format_export_caption(channel: ChannelLocation, message_count: int) -> str:
    return f"The model of <#{channel.id}>: {format_message_count(message_count)}."


def _read_input(context: CommandContext, text: str) -> BatchStream:
    """Return the batches of `text`, or of the attachments if `text` is empty."""
    ingestion = context.services.ingestion
    if text:
        return read_text(text, ingestion.command_pattern)
    batches = read_attachments(
        context.attachments,
        context.file_size_limit,
        ingestion.command_pattern,
        ingestion.guild_quota,
    )
    return context.application.imports.limit_concurrency(context.channel.guild_id, batches)


async def read_attachments(
    attachments: Sequence[Attachment],
    limit: FileSizeLimit | None,
    command_pattern: re.Pattern[str],
    max_messages: int,
) -> BatchStream:
    """Fetch `attachments` and yield their batches, without lines that match `command_pattern`.

    Raise `FileError` for a file that exceeds `limit` or has more than `max_messages` messages.
    """
    for file in attachments:
        if limit and file.size > limit.max_file_bytes:
            raise FileError(
                f"{file.name} exceeds the file size limit of {limit.max_file_bytes // 10**6} MB. "
                "Gzip it, or ask the bot's operator to seed it from the command line.",
                code="file_too_large",
            )
    with tempfile.TemporaryDirectory(prefix="markov-bot-") as directory:
        files = [ImportFile(await file.fetch(Path(directory)), file.name) for file in attachments]
        max_bytes = limit and limit.max_decompressed_bytes
        async with aclosing(read_files(files, max_bytes, command_pattern, max_messages)) as batches:
            async for batch in batches:
                yield batch


async def _cancel_imports(context: CommandContext, whole_guild: bool) -> None:
    """Cancel the imports into the command's scopes, and those requested in `context.channel`."""
    imports = context.application.imports
    scopes = set(context.get_scopes(whole_guild))
    requested_channels = await imports.get_channels_requested_in(context.channel)
    scopes |= {channel for channel in requested_channels if context.permissions.is_admin(channel)}
    results = [await imports.cancel_imports(scope) for scope in scopes]
    text = f"Stopped. What it learned stays; `{context.command_prefix} unseed` takes it back."
    await context.responder.send_reply(text if any(results) else "No seed is running here.")


def _build_history_range(
    context: CommandContext, channel_id: int | None, message_count: int | None
) -> HistoryRange:
    """Return the range to import from `channel_id`, which defaults to `context.channel`."""
    history, guild_id = context.history, context.channel.guild_id
    channel = history.find_channel(guild_id, channel_id) if channel_id else context.channel
    if not channel:
        raise UserError(
            "`channel` is not a text channel of this server that the bot can view.",
            code="unknown_channel",
        )
    if not (context.permissions.can_view(channel) and context.permissions.is_admin(channel)):
        raise UserError(
            "`seed` requires the Manage Server permission, or Manage Channel in `channel`.",
            code="missing_permission",
        )
    if permission_name := history.get_missing_read_permission(channel):
        raise UserError(
            f"The bot lacks the {permission_name} permission in <#{channel.posted_channel_id}>.",
            code="bot_missing_permission",
        )
    if message_count:  # The limit is per channel, thread or forum post, and excludes the command.
        return HistoryRange(
            channel, not history.has_own_history(channel), message_count, before_id=context.sent_at
        )
    if channel.parent_id or (channel_id and channel.thread_id):
        return HistoryRange(channel, include_threads=False)
    return HistoryRange(channel._replace(thread_id=0), include_threads=True)


async def _select_guild_ranges(
    context: CommandContext, exclusion_text: str, confirm: bool
) -> list[HistoryRange]:
    """Return a range per visible channel with `learning` on, or [] if the caller cancels."""
    listing = context.history.list_channels(context.get_guild_scope().guild_id)
    skipped_ids = set(await context.application.imports.get_busy_channel_ids())
    for excluded_channels in resolve_channels(context, exclusion_text).values():
        skipped_ids.update(channel.id for channel in excluded_channels)
    channels = [
        channel
        for channel in (listing.last_message_ids if listing else ())
        if not (channel.thread_id or channel.parent_id or channel.id in skipped_ids)
        and context.services.settings.get_settings(channel).learning
        and context.permissions.can_view(channel)
    ]
    if not channels:
        raise UserError(
            "No channel can be seeded: each is excluded, is unreadable, has `learning` off or has "
            "a running import.",
            code="no_channel_to_import",
        )
    excluded_ids = () if confirm else await _prompt_exclusions(context, channels)
    if excluded_ids is None:
        return []
    if not (channels := [channel for channel in channels if channel.id not in excluded_ids]):
        raise UserError(
            "`without` excludes every channel; expected at least one to seed.",
            code="no_channel_to_import",
        )
    return [HistoryRange(channel, include_threads=True) for channel in channels]


async def _prompt_exclusions(
    context: CommandContext, channels: list[ChannelLocation]
) -> Collection[int] | None:
    """List `channels`, hidden ones privately. Return the excluded ids, or None if cancelled."""
    hidden_channels = [channel for channel in channels if is_hidden_from_readers(context, channel)]
    public_channels = [channel for channel in channels if channel not in hidden_channels]
    for mentions in _format_mention_lists(public_channels):
        await context.responder.send_reply(mentions)
    for mentions in _format_mention_lists(hidden_channels):
        await context.responder.send_private_reply(f"`seed all` also takes in: {mentions}")
    question = "Learn the whole history of each channel that I listed, into its own model?"
    return await context.responder.prompt_channel_exclusions(question, "Seed")


def _format_mention_lists(channels: list[ChannelLocation]) -> list[str]:
    return wrap(" ".join(f"<#{channel.id}>" for channel in channels), _MAX_MENTION_LIST_LENGTH)
