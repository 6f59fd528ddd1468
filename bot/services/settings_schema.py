"""The channel settings, with their parsers and formatters.

To add a setting, add a `ChannelSettings` field annotated with a `SettingConverter` and a
description. `set`, `settings`, the settings panel and `help` are derived from these fields.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Annotated, Any, Literal, NamedTuple, get_args, get_origin

from bot.clock import DAY
from bot.errors import UserError
from bot.markov.corpus import MAX_WORDS
from bot.markov.sentence_generator import AUTO_ORDER, GenerationOptions
from bot.types import ID_PATTERN

SourceChannels = Literal["here", "all"] | list[int]
"""The models to generate from: the channel's own, all permitted ones, or listed ones."""
CHANNEL_LIST_PATTERN = rf"<#{ID_PATTERN}>(?:[\s,]*<#{ID_PATTERN}>)*"


class SettingConverter(NamedTuple):
    """The parser and formatter for one type of setting value."""

    parse: Callable[[str], object]
    """Returns the parsed value, or None if the text is invalid."""
    expected_description: str
    """Describes the valid values in error messages."""
    format: Callable[[Any], str] = str


class SettingDefinition(NamedTuple):
    """A setting that `set` can change."""

    field_name: str
    """The name of the `ChannelSettings` field."""
    converter: SettingConverter
    description: str


def parse_source_channels(text: str) -> SourceChannels | None:
    """Parse `text` as `here`, `all` or channel mentions. Return None if it is invalid."""
    if re.fullmatch(CHANNEL_LIST_PATTERN, text.strip(", ")):
        return sorted({int(channel_id) for channel_id in re.findall("[0-9]+", text)})
    names: dict[str, SourceChannels] = {"here": "here", "all": "all"}
    return names.get(text.lower())


def _format_source_channels(source: SourceChannels) -> str:
    return (
        source if isinstance(source, str) else " ".join(f"<#{channel_id}>" for channel_id in source)
    )


def _parse_percentage(text: str) -> float | None:
    match = re.fullmatch(r"([0-9]*[.,]?[0-9]+) ?%?", text)
    return value if match and (value := float(match[1].replace(",", "."))) <= 100 else None


def _create_integer_converter(minimum: int, maximum: int, unit: str) -> SettingConverter:
    """Return a converter for a bounded integer and an optional, abbreviable `unit`: `30s`."""

    def parse_integer(text: str) -> int | None:
        match = re.fullmatch("([0-9]{1,9}) ?([a-z]*)", text)
        if match and f"{unit}s".startswith(match[2]) and minimum <= int(match[1]) <= maximum:
            return int(match[1])
        return None

    expected = f"a whole number of {unit}s from {minimum} to {maximum}"
    return SettingConverter(
        parse_integer, expected, lambda number: f"{number} {unit}{'s' * (number != 1)}"
    )


BOOLEAN_CONVERTER = SettingConverter(
    {"on": True, "off": False, "true": True, "false": False, "yes": True, "no": False}.get,
    "`on` or `off`",
    lambda is_enabled: "on" if is_enabled else "off",
)
_PERCENTAGE_CONVERTER = SettingConverter(
    _parse_percentage, "a percentage from 0 to 100, such as `5` or `0.1`", "{:g}%".format
)
_SOURCE_CONVERTER = SettingConverter(
    parse_source_channels, "`here`, `all` or some #channels", _format_source_channels
)
ORDER_CONVERTER = SettingConverter(
    {"auto": AUTO_ORDER, "1": 1, "2": 2, "3": 3}.get,
    "`auto`, `1`, `2` or `3`",
    lambda order: "auto" if order == AUTO_ORDER else str(order),
)


@dataclass(frozen=True)
class ChannelSettings:
    """The effective settings of one channel or guild."""

    learning: Annotated[bool, BOOLEAN_CONVERTER, "Whether I learn from chat"] = True
    chance: Annotated[
        float, _PERCENTAGE_CONVERTER, "The share of messages that I answer unasked"
    ] = 0
    cooldown: Annotated[
        int, _create_integer_converter(0, 86_400, "second"), "The pause between unasked answers"
    ] = 30
    replies: Annotated[bool, BOOLEAN_CONVERTER, "Whether I answer mentions and replies"] = True
    source: Annotated[
        SourceChannels, _SOURCE_CONVERTER, "The channels that my sentences come from"
    ] = "here"
    webhooks: Annotated[
        bool, BOOLEAN_CONVERTER, "Whether I learn from webhooks, such as bridges"
    ] = False
    max_words: Annotated[
        int, _create_integer_converter(3, MAX_WORDS, "word"), "The longest sentence"
    ] = 30
    order: Annotated[int, ORDER_CONVERTER, "How many words choose the next; fewer is wilder"] = (
        AUTO_ORDER
    )
    keep_days: Annotated[
        int, _create_integer_converter(0, 36_500, "day"), "How long I keep messages; 0 is for ever"
    ] = 0
    muted_until: int = 0

    @property
    def generation_options(self) -> GenerationOptions:
        return GenerationOptions(self.order, self.max_words)

    def get_retention_cutoff(self, now: int) -> int:
        """Return the snowflake `keep_days` before `now`, or 0 if retention is unlimited."""
        return max(now - self.keep_days * DAY, 0) if self.keep_days else 0


SETTING_DEFINITIONS = {
    field.name.replace("_", "-"): SettingDefinition(field.name, *get_args(field.type)[1:])
    for field in fields(ChannelSettings)
    if get_origin(field.type) is Annotated
}
"""Keyed by the user-facing setting name."""


def normalize_setting_name(name: str) -> str:
    """Return `name` in lower case, with hyphens instead of underscores."""
    return name.lower().replace("_", "-")


def parse_setting(name: str, text: str) -> tuple[SettingDefinition, object]:
    """Return the definition of `name` and the value of `text`, which is None for `default`."""
    name, text = normalize_setting_name(name), text.strip().lower()
    if not (definition := SETTING_DEFINITIONS.get(name)):
        raise UserError(
            f"Unknown setting name; expected one of: {', '.join(SETTING_DEFINITIONS)}.",
            code="unknown_setting",
        )
    if (value := definition.converter.parse(text)) is None and text != "default":
        has_trailing_text = definition.converter.parse(text.partition(" ")[0]) is not None
        advice = " Put `#` before a channel's name." if has_trailing_text else ""
        raise UserError(
            f"`{name}` takes {definition.converter.expected_description}; or `default`.{advice}",
            code="invalid_setting_value",
        )
    return definition, value


def format_settings(settings: ChannelSettings) -> dict[str, str]:
    """Map each setting name to its value in `settings`, in the syntax that `set` accepts."""
    return {
        name: definition.converter.format(getattr(settings, definition.field_name))
        for name, definition in SETTING_DEFINITIONS.items()
    }
