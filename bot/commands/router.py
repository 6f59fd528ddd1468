"""Parses input text into a command, and applies the checks that precede every handler."""

import re
from collections.abc import Awaitable, Callable
from functools import partial
from typing import NamedTuple

# These imports register the commands, in the order in which `help` lists them.
from bot.commands import generation, inspection, graph, help as help_command, privacy, settings  # noqa: F401  # isort: skip
from bot.commands import imports, blocking, provenance, moderation  # noqa: F401  # isort: skip
from bot.commands import channel_selection, suggestions, usage
from bot.commands.context import (
    CommandContext,
    RateLimit,
    SilentCommandError,
    TemporaryRefusalError,
)
from bot.commands.registry import COMMANDS, Access, Command
from bot.errors import UserError
from bot.services.generation.prompt_guards import check_no_distress
from bot.text.safeguards import PrivacyRequest, detect_distress, detect_privacy_request

_MAX_PRIVACY_USES_PER_MINUTE = 10
_DISTRESS_REPLY_LIMITS = (
    RateLimit("distress replies", max_uses=3, window_seconds=60),
    RateLimit("distress replies", max_uses=10, window_seconds=60, is_per_channel=True),
)
"""Separate from the command limits, so that other members' commands cannot exhaust them."""
_INFERRED_COMMAND_NAMES = {
    PrivacyRequest.OPT_OUT: "optout",
    PrivacyRequest.OPT_IN: "privacy",  # `optin` would change a rule without confirmation.
    PrivacyRequest.MY_DATA: "mydata",
    PrivacyRequest.INFORMATION: "privacy",
}


class ParsedCommand(NamedTuple):
    """A command and its arguments."""

    command: Command
    arguments: dict[str, object] | None
    """Keyed by option name. None if the text matches none of the command's usages."""
    is_bare_prompt: bool = False
    """Whether the text contained no command name, and was parsed as a prompt."""
    is_inferred: bool = False
    """Whether the command was inferred from a free-text privacy request."""
    input_text: str = ""
    """The text of a restricted command, which may be a privacy request instead."""


type MessageAction = ParsedCommand | Callable[[], Awaitable[None]]
"""A command to dispatch, or an operation to await."""


def get_command(name: str) -> Command:
    """Return the registered command `name`, or raise `KeyError`."""
    return COMMANDS[name]


def strip_command_prefix(command_prefix: str, message: str) -> str | None:
    """Return the text after `command_prefix`, or None if it is not the first word of `message`."""
    head, tail = message[: len(command_prefix)], message[len(command_prefix) :]
    return tail.strip() if head.lower() == command_prefix.lower() and not tail[:1].strip() else None


def parse_command(text: str) -> ParsedCommand:
    """Parse the `text` after the command prefix. Text that matches no command is a prompt."""
    if strict_request := _parse_strict_request(text):
        return strict_request
    name, argument_text = [*text.split(maxsplit=1), "", ""][:2]
    if re.match(usage.MEMBER_PATTERN, name):
        name, argument_text = "like", text
    if command := COMMANDS.get(name.lower()):
        arguments = command.parse_arguments(argument_text)
        if command.is_restricted:
            return ParsedCommand(command, arguments, input_text=text)
        if arguments is not None or command.access is Access.PRIVACY or not argument_text:
            return redirect_prompt(ParsedCommand(command, arguments))
    return redirect_prompt(
        ParsedCommand(COMMANDS["say"], {"words": text}, is_bare_prompt=bool(text))
    )


def parse_privacy_request(text: str) -> ParsedCommand | None:
    """Return the privacy command that `text` requests, as "don't store my messages" does."""
    return _parse_strict_request(text) or _infer_request(text)


def redirect_prompt(parsed: ParsedCommand) -> ParsedCommand:
    """Return a privacy command if the `words` argument requests one, otherwise `parsed`."""
    prompt_text = (parsed.arguments or {}).get("words")
    request = _infer_request(str(prompt_text)) if prompt_text else None
    return request or parsed


def _parse_strict_request(text: str) -> ParsedCommand | None:
    """Match `text` against the fixed aliases of the privacy commands, such as "opt out"."""
    match = privacy.match_privacy_command(text)
    return ParsedCommand(COMMANDS[match[0]], match[1]) if match else None


def _infer_request(text: str) -> ParsedCommand | None:
    request = detect_privacy_request(text)
    if not request:
        return None
    return ParsedCommand(COMMANDS[_INFERRED_COMMAND_NAMES[request]], {}, is_inferred=True)


def _redirect_unusable_command(context: CommandContext, parsed: ParsedCommand) -> ParsedCommand:
    """Reparse `parsed` as a privacy request if it is restricted, and invalid or not permitted."""
    if not parsed.input_text or context.missed_at:
        return parsed
    is_permitted = context.is_in_guild and parsed.command.has_permission(context, context.channel)
    if is_permitted and parsed.arguments is not None:
        return parsed
    return _infer_request(parsed.input_text) or parsed


async def dispatch_command(context: CommandContext, parsed: ParsedCommand) -> None:
    """Apply the blocklist, rate limits, permissions and mute, then run the handler of `parsed`."""
    parsed = _redirect_unusable_command(context, parsed)
    context.is_inferred = parsed.is_inferred
    context.responder.prefers_ephemeral |= parsed.is_inferred
    command, arguments, command_prefix = parsed.command, parsed.arguments, context.command_prefix
    if not context.permissions.run_check(lambda: is_permitted_by_blocklist(context, command)):
        raise SilentCommandError
    _enforce_command_limits(context, parsed)
    if arguments is None:
        raise UserError(
            f"Usage: {' or '.join(command.format_usages(command_prefix))}. {command.summary}\n"
            f"To generate a sentence from keywords, use `{command_prefix} about <words>`.",
            code="invalid_usage",
        )
    if not (command.is_allowed_in_dms or context.is_in_guild):
        raise UserError(
            f"`{command.name}` only works in a server, not in a DM. See `{command_prefix} help`.",
            code="requires_guild",
        )
    if target_text := arguments.get("where"):
        channel_selection.set_targets(context, str(target_text))
    if not all(command.has_permission(context, target) for target in context.target_channels):
        if command.is_guild_wide or arguments.get("all"):
            context.get_guild_scope()  # Raises an error that names only Manage Server.
        permission = "Manage Messages" if command.access is Access.MODERATOR else "Manage Channel"
        raise UserError(
            f"`{command.name}` requires the Manage Server permission, or {permission} in "
            f"{context.target_mentions or 'this channel'}.",
            code="missing_permission",
        )
    if parsed.is_bare_prompt:
        await suggestions.reject_mistyped_command(context, str(arguments["words"]))
    if command.is_refused_while_muted and context.is_muted:
        raise TemporaryRefusalError(
            f"The bot is muted in this channel. An admin can run `{command_prefix} unmute`.",
            code="muted",
        )
    await command.handler(context, **command.bind_arguments(arguments))


def route_addressed_message(context: CommandContext, message: str) -> list[MessageAction]:
    """Return the actions for `message`, which mentions the bot, replies to it or is a DM.

    Each action needs its own error handling, so that a privacy request still runs after the
    distress reply. Both of those also apply in a DM and in a muted channel.
    """
    actions: list[MessageAction] = []
    if detect_distress(message):
        actions.append(partial(_reply_to_distress, context, message))
    if privacy_request := parse_privacy_request(message):
        actions.append(privacy_request)
    if not actions and context.is_in_guild and context.settings.replies:
        actions.append(partial(dispatch_reply, context, message, is_addressed=True))
    return actions


async def dispatch_reply(context: CommandContext, message: str, *, is_addressed: bool) -> None:
    """Reply to the non-command `message`. The reply is unsolicited unless `is_addressed`."""
    if privacy_request := parse_privacy_request(message):
        if not is_addressed:
            raise SilentCommandError
        await dispatch_command(context, privacy_request)
        return
    reject_blocked_caller(context)
    if context.is_muted:
        raise SilentCommandError
    if is_addressed:
        _enforce_member_limit(context)
    _enforce_channel_limit(context)
    await generation.send_generated_reply(context, message, is_addressed=is_addressed)


async def _reply_to_distress(context: CommandContext, message: str) -> None:
    """Raise the `DistressError` for `message`, unless the caller is blocked or rate-limited."""
    reject_blocked_caller(context)
    try:
        for limit in _DISTRESS_REPLY_LIMITS:
            context.permissions.enforce_rate_limit(limit)
    except TemporaryRefusalError:
        raise SilentCommandError from None  # A rate-limit error would be an inappropriate reply.
    check_no_distress(message)


def reject_blocked_caller(context: CommandContext) -> None:
    """Raise `SilentCommandError` if the caller or one of their roles is blocked."""
    if _is_blocked(context):
        raise SilentCommandError


def is_permitted_by_blocklist(context: CommandContext, command: Command) -> bool:
    """Return False if a block on the caller or one of their roles denies them `command`."""
    if command.access is Access.PRIVACY or not _is_blocked(context):
        return True
    # A member with Manage Server must be able to remove their own block.
    return command.is_restricted and context.permissions.can_manage_guild()


def _is_blocked(context: CommandContext) -> bool:
    return context.is_in_guild and context.services.settings.is_blocked(
        context.channel.guild_id, context.caller_id, context.permissions.get_role_ids()
    )


def _enforce_command_limits(context: CommandContext, parsed: ParsedCommand) -> None:
    """Count `parsed` against its rate limits. A valid, permitted restricted command has none."""
    command, is_valid = parsed.command, parsed.arguments is not None
    is_privileged = (
        command.is_restricted
        and context.is_in_guild
        and command.has_permission(context, context.channel)
    )
    if is_valid and command.access is Access.PRIVACY:
        # The limit is per command, so that no other command can exhaust that of `optout`.
        context.permissions.enforce_rate_limit(
            RateLimit(command.name, max_uses=_MAX_PRIVACY_USES_PER_MINUTE, window_seconds=60)
        )
    elif not (is_valid and is_privileged):
        _enforce_member_limit(context)
        if context.is_in_guild and (context.is_text_command or not command.is_private):
            _enforce_channel_limit(context)


def _enforce_member_limit(context: CommandContext) -> None:
    config = context.application.config
    context.permissions.enforce_rate_limit(
        RateLimit("commands", config.burst_commands, config.burst_seconds)
    )


def _enforce_channel_limit(context: CommandContext) -> None:
    config = context.application.config
    context.permissions.enforce_rate_limit(
        RateLimit(
            "commands", config.channel_burst_commands, config.burst_seconds, is_per_channel=True
        )
    )
