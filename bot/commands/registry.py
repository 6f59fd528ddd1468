"""Command declarations, each of which defines the text form, the slash form and the help text."""

import inspect
from collections.abc import Callable, Coroutine, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, NamedTuple

from bot.commands import usage
from bot.commands.context import CommandContext
from bot.types import ChannelLocation

type CommandHandler = Callable[..., Coroutine[Any, Any, None]]


class Option(NamedTuple):
    """The slash description of an option, and the handler parameter that receives its value."""

    description: str
    parameter_name: str | None
    """None if the value is passed in the command context instead."""


COMMON_OPTIONS = {
    "all": Option("Apply to the whole server", "whole_guild"),
    "confirm": Option("Go ahead without asking again", "confirm"),
    "where": Option("Some #channels or a #category, if not this channel", None),
    "words": Option("One or more words", "prompt_text"),
}


class Access(Enum):
    """The permission level that a command requires."""

    ANYONE = auto()
    PRIVACY = auto()
    """For the caller's own data. Works in DMs and if blocked, with a separate rate limit."""
    MODERATOR = auto()
    """Requires Manage Messages in the channel, or `ADMIN` access."""
    ADMIN = auto()
    """Requires Manage Server, or Manage Channel in the channel."""


class HelpGroup(Enum):
    """A section of `help`. Its value is the title, an example command and the example's caption."""

    TALK = "Talk", "about pizza", ""
    LOOK = "Look inside", "graph pizza", ""
    PRIVACY = "Your data", "optout", ""
    LEARN = "What I learn", "off #vent #staff", ""
    BEHAVE = "When I speak", "set chance 5 #general", "joins in on 5% of chat"
    BLOCK = "Keep out", "block spoilers, dingus*, @troll", "or attach a list"
    ERASE = "Erase", "why", "as a reply to a bad sentence"


@dataclass(frozen=True, kw_only=True)
class Command:
    """A handler and its declared interface. `command` documents the fields."""

    name: str
    handler: CommandHandler
    usages: Sequence[str]
    summary: str
    details: str
    access: Access
    group: HelpGroup
    is_private: bool
    is_allowed_in_dms: bool
    is_replayable: bool
    is_refused_while_muted: bool
    is_guild_wide: bool
    options: Mapping[str, Option]

    @property
    def is_restricted(self) -> bool:
        """Whether the command requires moderator or admin access."""
        return self.access in (Access.MODERATOR, Access.ADMIN)

    @property
    def slash_group_names(self) -> list[str]:
        """The slash groups that contain the command. Discord filters each by one permission."""
        if self.access is Access.MODERATOR:
            return ["markov-mod", "markov-admin"]
        return ["markov-admin" if self.access is Access.ADMIN else "markov"]

    def format_usages(self, command_prefix: str) -> list[str]:
        """Return each usage as inline code that starts with `command_prefix`."""
        lines = (f"{command_prefix} {self.name} {usage.format_usage(line)}" for line in self.usages)
        return [f"`{line.rstrip()}`" for line in lines]

    def has_permission(self, context: CommandContext, channel: ChannelLocation) -> bool:
        """Return whether the caller has the required `access` in `channel`."""
        if self.access is Access.MODERATOR:
            return context.permissions.is_moderator(channel)
        return self.access is not Access.ADMIN or context.permissions.is_admin(channel)

    def parse_arguments(self, text: str) -> dict[str, object] | None:
        """Return the arguments in `text` by option name, or None if no usage matches."""
        results = (usage.parse_arguments(line, text) for line in self.usages)
        return next((arguments for arguments in results if arguments is not None), None)

    def bind_arguments(self, arguments: Mapping[str, object]) -> dict[str, object]:
        """Convert `arguments`, keyed by option name, to keyword arguments for `handler`."""
        return {
            parameter_name: value
            for option_name, value in arguments.items()
            if (parameter_name := self.options[option_name].parameter_name)
        }


COMMANDS: dict[str, Command] = {}


def command[Handler: CommandHandler](
    name: str,
    /,
    *usages: str,
    summary: str,
    details: str = "",
    access: Access = Access.ANYONE,
    group: HelpGroup = HelpGroup.TALK,
    is_private: bool = False,
    is_allowed_in_dms: bool = False,
    is_replayable: bool = False,
    is_refused_while_muted: bool = False,
    is_guild_wide: bool = False,
    **options: Option | str,
) -> Callable[[Handler], Handler]:
    """Return a decorator that registers a handler as the command `name`.

    - `usages` define the text grammar and the option names: see `bot.commands.usage`.
    - `summary` is the slash description. `help <name>` appends `details`.
    - `is_private` makes the slash response ephemeral.
    - `is_replayable` runs the command during catch-up, if it was sent while the bot was offline.
    - `is_refused_while_muted` is for a command that posts a sentence or an image.
    - `is_guild_wide` is for a command that requires Manage Server even without `all`.
    - `options` describe the options that are not in `COMMON_OPTIONS`, and precede the others in
      the slash form. A string is a description, for a parameter with the option's name.

    The option `file` is passed as `context.attachments`, and `where` as `context.target_channels`.
    The decorator raises `TypeError` if the handler's parameters do not match the options.
    """
    is_privacy_command = access is Access.PRIVACY
    all_options = {
        option_name: Option(option, option_name) if isinstance(option, str) else option
        for option_name, option in options.items()
    }
    for option_name in usage.get_option_names(usages):
        if option_name not in all_options:
            default_option = Option(option_name.capitalize(), option_name)
            all_options[option_name] = COMMON_OPTIONS.get(option_name, default_option)

    def register_handler(handler: Handler) -> Handler:
        declaration = Command(
            name=name,
            handler=handler,
            usages=usages or [""],
            summary=summary,
            details=details,
            access=access,
            group=HelpGroup.PRIVACY if is_privacy_command else group,
            is_private=is_private or is_privacy_command,
            is_allowed_in_dms=is_allowed_in_dms or is_privacy_command,
            is_replayable=is_replayable,
            is_refused_while_muted=is_refused_while_muted,
            is_guild_wide=is_guild_wide,
            options=all_options,
        )
        inspect.signature(handler).bind(None, **declaration.bind_arguments(all_options))
        COMMANDS[name] = declaration
        return handler

    return register_handler
