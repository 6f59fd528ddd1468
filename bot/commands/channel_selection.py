"""Resolves the target channels of a command, and selects the models that its output may use."""

import asyncio
import re
from itertools import chain

from bot.commands import usage
from bot.commands.context import CommandContext
from bot.errors import UserError
from bot.services.settings_schema import SourceChannels
from bot.services.snapshot import ModelSet
from bot.types import ChannelLocation, GuildScope

_CHANNEL_REFERENCE_PATTERN = re.compile(r"<#[0-9]+>|#[^#<,\n]+|[0-9]+")


def resolve_channels(context: CommandContext, text: str) -> dict[int, list[ChannelLocation]]:
    """Map the id of each channel or category in `text` to its channel locations."""
    return dict(
        context.permissions.resolve_channels(
            reference[1:].strip() if reference[0] == "#" else usage.parse_mention_id(reference)
        )
        for reference in _CHANNEL_REFERENCE_PATTERN.findall(text)
    )


def set_targets(context: CommandContext, text: str) -> None:
    """Set `context.target_channels` and its related attributes to the channels in `text`."""
    channels_by_id = resolve_channels(context, text)
    context.target_channels = list(dict.fromkeys(chain.from_iterable(channels_by_id.values())))
    context.target_mentions = ", ".join(f"<#{channel_id}>" for channel_id in channels_by_id)
    context.has_hidden_target = any(
        is_hidden_from_readers(context, target) for target in context.target_channels
    )
    context.responder.prefers_ephemeral |= context.has_hidden_target


def is_hidden_from_readers(context: CommandContext, channel: ChannelLocation) -> bool:
    """Return whether the visibility rule forbids disclosing `channel` in `context.channel`."""
    return channel.id != context.channel.id and bool(
        context.permissions.get_source_denial_reason(channel)
    )


def describe_models(context: CommandContext, scope: ChannelLocation | GuildScope) -> str:
    """Return a user-facing noun phrase for the models in `scope`."""
    if isinstance(scope, GuildScope):
        return "this server's models"
    if context.target_mentions:
        return context.target_mentions
    return f"the model of <#{scope.id}>" if scope.thread_id else "this channel's model"


async def get_default_models(context: CommandContext) -> ModelSet:
    """Return the models that the channel's `source` setting selects."""
    return await select_models(context, context.settings.source, allow_inactive=True)


async def select_models(
    context: CommandContext, source_channels: SourceChannels, *, allow_inactive: bool = False
) -> ModelSet:
    """Return the models of `source_channels`.

    "all" omits disallowed channels, whereas a disallowed channel in a list raises `UserError`.
    `allow_inactive` applies to a list only: see `get_source_violation`.
    """
    channel = context.channel
    context.permissions.require_model_access(channel)
    if source_channels == "here":
        return ModelSet(channel.guild_id, [channel.id])
    if source_channels == "all":
        return await _select_allowed_models(context)
    channel_ids = {
        _resolve_source_channel(context, channel_id, allow_inactive=allow_inactive).id
        for channel_id in source_channels
    }
    return ModelSet(channel.guild_id, sorted(channel_ids))


async def _select_allowed_models(context: CommandContext) -> ModelSet:
    violations = {}
    for channel in await context.services.models.get_message_counts(context.channel.guild_scope):
        # The result must not depend on channels that the caller cannot read.
        if context.permissions.can_read_history(channel):
            violations[channel] = get_source_violation(context, channel, allow_inactive=False)
        await asyncio.sleep(0)  # A large guild has hundreds of channels.
    if violations and all(violations.values()):
        raise UserError(
            "This channel's model is empty, and no other channel is an allowed source. "
            f"First reason: {next(iter(violations.values()))}.",
            code="no_allowed_source",
        )
    allowed_ids = {channel.id for channel, violation in violations.items() if not violation}
    return ModelSet(context.channel.guild_id, sorted({context.channel.id, *allowed_ids}))


def _resolve_source_channel(
    context: CommandContext, channel_id: int, *, allow_inactive: bool
) -> ChannelLocation:
    channel = context.history.find_channel(context.channel.guild_id, channel_id)
    if not channel:
        reason = "it is not a chat channel of this server that I can see"
    elif not (reason := get_source_violation(context, channel, allow_inactive=allow_inactive)):
        return channel
    raise UserError(
        f"<#{channel_id}> is not an allowed source for this channel: {reason}.",
        code="source_not_allowed",
    )


def get_source_violation(
    context: CommandContext, source_channel: ChannelLocation, *, allow_inactive: bool
) -> str:
    """Return why `source_channel` is not an allowed source in `context.channel`, or "".

    `allow_inactive` permits a channel that is muted or has `learning` off.
    """
    if source_channel.id == context.channel.id:
        return ""
    if (reason := context.permissions.get_source_denial_reason(source_channel)) or allow_inactive:
        return reason
    if not context.services.settings.get_settings(source_channel).learning:
        return "the bot is disabled there"
    return "the bot is muted there" if context.services.settings.is_muted(source_channel) else ""
