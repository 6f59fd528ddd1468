"""Detects a prompt that is probably a mistyped command, such as `settigns` or `chance 5`."""

from difflib import get_close_matches

from bot.commands.channel_selection import get_default_models
from bot.commands.context import CommandContext
from bot.commands.registry import COMMANDS
from bot.errors import UserError
from bot.services.queries import statistics
from bot.services.settings_schema import SETTING_DEFINITIONS, normalize_setting_name

_MIN_SIMILARITY = 0.75
_MIN_WORD_LENGTH = 4
"""Shorter words match command names too often."""


async def reject_mistyped_command(context: CommandContext, text: str) -> None:
    """Raise `UserError`, with a suggestion if possible, if `text` is a mistyped command."""
    word, argument_text = [*text.lower().split(maxsplit=1), ""][:2]
    suggestion = _suggest_set_command(context, word, argument_text)
    if suggestion := suggestion or await _correct_command_name(context, word, argument_text):
        raise UserError(
            f"Did you mean `{context.command_prefix} {suggestion}`? To generate a sentence from "
            f"keywords, use `{context.command_prefix} about <words>`.",
            code="command_suggested",
        )
    if (
        "<#" in argument_text
        and context.permissions.is_admin(context.channel)
        and not await _is_word_learned(context, word)
    ):
        raise UserError(
            f"Unknown command; nothing was done. See `{context.command_prefix} help`.",
            code="unknown_command",
        )


def _suggest_set_command(context: CommandContext, word: str, argument_text: str) -> str | None:
    """Return a `set` command if an admin sent the setting name `word` and a valid value."""
    name = normalize_setting_name(word)
    if name not in SETTING_DEFINITIONS or not context.permissions.is_admin(context.channel):
        return None
    value = str((COMMANDS["set"].parse_arguments(f"{name} {argument_text}") or {}).get("value", ""))
    if value != "default" and SETTING_DEFINITIONS[name].converter.parse(value) is None:
        return None
    can_echo_value = argument_text == value and "<" not in value
    return f"set {name} {value if can_echo_value else '…'}"


async def _correct_command_name(
    context: CommandContext, word: str, argument_text: str
) -> str | None:
    """Return the command most similar to the unlearned `word` that accepts `argument_text`."""
    is_long_enough = len(word) >= _MIN_WORD_LENGTH or "<#" in argument_text
    if word in COMMANDS or not (word.isalpha() and is_long_enough):
        return None
    names = [
        name
        for name in get_close_matches(word, COMMANDS, cutoff=_MIN_SIMILARITY)
        if COMMANDS[name].parse_arguments(argument_text) is not None
    ]
    if not names or await _is_word_learned(context, word):
        return None
    return f"{names[0]} …" if argument_text else names[0]


async def _is_word_learned(context: CommandContext, word: str) -> bool:
    return await context.services.snapshots.query_snapshot(
        await get_default_models(context), statistics.is_word_learned, word
    )
