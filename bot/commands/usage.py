"""Parses command arguments from a usage line, which also supplies the help text.

In a usage line, `[…]` is optional, `<name>` is a value and any other word is a flag. The name of
a value selects its type in `ARGUMENT_TYPES`, for both text and slash commands.
"""

import re
from collections.abc import Callable, Sequence
from enum import Enum, auto
from functools import cache
from typing import NamedTuple

from bot.errors import UserError
from bot.services.settings_schema import (
    CHANNEL_LIST_PATTERN,
    SETTING_DEFINITIONS,
    parse_source_channels,
)
from bot.types import ID_PATTERN

MEMBER_PATTERN = rf"<@!?{ID_PATTERN}>"
BARE_ID_PATTERN = rf"(?=[0-9]{{17}}){ID_PATTERN}\b"
_CHANNEL_PATTERN = rf"<#{ID_PATTERN}>|#[^#<,\n]{{0,99}}?[^#<,\s]"
"""Matches a mention or a name, because Discord does not convert a category name to a mention."""
_TARGET_LIST_PATTERN = (
    rf"(?:in\s++)?(?:(?:{_CHANNEL_PATTERN})(?:[\s,]*+(?:{_CHANNEL_PATTERN})){{0,99}}?"
    rf"|{BARE_ID_PATTERN}(?:[\s,]++{BARE_ID_PATTERN}){{0,99}})"
)
_TEXT_PATTERN = r"\S(?:.*?\S)??"
_DURATION_PATTERN = (
    r"(?:[0-9]{1,6} ?(?:s|secs?|seconds?|m|mins?|minutes?|h|hours?|d|days?|w|weeks?) ?)+"
)
_SECONDS_PER_UNIT = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}


class InputType(Enum):
    """The type of a slash option."""

    TEXT = auto()
    NUMBER = auto()
    MEMBER = auto()
    CHANNEL = auto()


class ArgumentType(NamedTuple):
    """The syntax, parser and presentation of one type of value."""

    pattern: str = _TEXT_PATTERN
    """The default matches the remaining text, and treats quotes as ordinary characters."""
    parse: Callable[[str], object] = str
    placeholder: str = ""
    """Replaces `<name>` in help text."""
    expected_description: str = ""
    """For the error message. If empty, a slash option is not validated against `pattern`."""
    input_type: InputType = InputType.TEXT
    choices: Sequence[str] = ()


def parse_mention_id(mention: str) -> int:
    """Return the id in `mention`, which is a member, role or channel mention or a bare id."""
    return int(mention.strip("<@!&#>"))


def _parse_duration_seconds(text: str) -> int:
    parts = re.findall(r"([0-9]+) ?([a-z])", text.lower())
    return sum(int(number) * _SECONDS_PER_UNIT[unit] for number, unit in parts)


_TARGET_LIST_TYPE = ArgumentType(
    _TARGET_LIST_PATTERN, str, "#channels", "one or more #channels or a #category"
)
ARGUMENT_TYPES = {
    "word": ArgumentType(r"\S+", expected_description="one word"),
    "count": ArgumentType(
        r"[1-9][0-9,]{0,11}", lambda text: int(text.replace(",", "")), input_type=InputType.NUMBER
    ),
    "member": ArgumentType(
        MEMBER_PATTERN, parse_mention_id, "@member", input_type=InputType.MEMBER
    ),
    "other": ArgumentType(MEMBER_PATTERN, parse_mention_id, "@other", input_type=InputType.MEMBER),
    "channel": ArgumentType(
        rf"<#{ID_PATTERN}>", parse_mention_id, "#channel", input_type=InputType.CHANNEL
    ),
    "channels": ArgumentType(
        rf"all|{CHANNEL_LIST_PATTERN}",
        parse_source_channels,
        "<#channel… or all>",
        "one or more #channels, or `all`",
    ),
    "where": _TARGET_LIST_TYPE,
    "without": _TARGET_LIST_TYPE,
    # The value consumes a whole channel list, so a target needs `in`: `set source #a in #b`.
    "value": ArgumentType(rf"(?>{CHANNEL_LIST_PATTERN})|{_TEXT_PATTERN}"),
    "message": ArgumentType(
        rf"(?:<?https://\S+/)?{ID_PATTERN}>?",
        lambda text: int(text.rstrip(">").rpartition("/")[2]),
        "<link>",
        "the link to one of my sentences, or its id",
    ),
    "topic": ArgumentType(r"\S+", placeholder="<command>"),
    "duration": ArgumentType(
        _DURATION_PATTERN,
        _parse_duration_seconds,
        expected_description="a time such as `30m`, `2h` or `1d`",
    ),
    "state": ArgumentType(
        "on|off", lambda text: text.lower() == "on", "on|off", choices=("on", "off")
    ),
    "name": ArgumentType(r"[\w-]+", choices=tuple(SETTING_DEFINITIONS)),
}


def get_argument_type(name: str) -> ArgumentType:
    """Return the type of the value `name`. The default is free text."""
    return ARGUMENT_TYPES.get(name, ArgumentType())


def get_option_names(usages: Sequence[str]) -> list[str]:
    """Return the names of the values and flags in `usages`, in order of first occurrence."""
    return list(dict.fromkeys(re.findall(r"\w+", " ".join(usages))))


def is_flag(name: str, usages: Sequence[str]) -> bool:
    """Return whether the option `name` takes no value in any of `usages`."""
    return not any(f"<{name}>" in usage for usage in usages)


def is_required(name: str, usages: Sequence[str]) -> bool:
    """Return whether the value `name` is mandatory in all of `usages`."""
    return all(f"<{name}>" in usage.split() for usage in usages)


def parse_arguments(usage: str, text: str) -> dict[str, object] | None:
    """Return the arguments in `text` by option name, or None if it does not match `usage`."""
    if not (match := _compile_usage(usage).fullmatch(text.strip())):
        return None
    return {
        name: True if is_flag(name, [usage]) else get_argument_type(name).parse(value_text)
        for name, value_text in match.groupdict().items()
        if value_text is not None
    }


def parse_option(name: str, text: str) -> object:
    """Parse `text` as the slash option `name`, or raise `UserError` if it is invalid."""
    argument_type = get_argument_type(name)
    expected = argument_type.expected_description
    if expected and not re.fullmatch(argument_type.pattern, text.strip(), re.IGNORECASE):
        raise UserError(f"Invalid `{name}`: expected {expected}.", code="invalid_argument")
    return argument_type.parse(text.strip())


def format_usage(usage: str) -> str:
    """Return `usage` for help text, with the placeholder of each value substituted."""
    usage = re.sub(
        r"<(\w+)>", lambda match: get_argument_type(match[1]).placeholder or match[0], usage
    )
    return usage.replace("[<", "[").replace(">]", "]")


@cache
def _compile_usage(usage: str) -> re.Pattern[str]:
    parts = []
    for word in usage.split():
        name = word.strip("[<>]")
        if "<" in word:
            part = f"(?P<{name}>{get_argument_type(name).pattern})"
        elif f"<{name}>" in usage:  # a keyword that precedes its value, as in `text <text>`
            part = name
        else:
            part = f"(?P<{name}>{name})"
        part = rf"(?:^|\s++|(?<=>)){part}"  # Whitespace is optional after a mention.
        parts.append(f"(?:{part})?" if word.startswith("[") else part)
    return re.compile("".join(parts), re.IGNORECASE | re.DOTALL)
