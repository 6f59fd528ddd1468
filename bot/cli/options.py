"""Shared CLI options, and the click classes that parse subcommands."""

import os
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from bot.config import Config


LOCAL_CHANNEL_ID = 1
"""The channel id of the model that is used without `--channel`."""
DISCORD_ID_TYPE = click.IntRange(1, (1 << 63) - 1)
PATH_TYPE = click.Path(path_type=Path, readable=False)


@dataclass
class CliOptions:
    """The values of the shared options. `click.pass_obj` passes them to a subcommand."""

    config_path: Path | None = None
    database_path: Path | None = None
    channel_id: int = LOCAL_CHANNEL_ID
    outputs_json: bool = False

    @cached_property
    def config(self) -> Config:
        from bot.config import load_config

        return load_config(self.config_path, self.database_path)


def _create_shared_option[Decorated: Callable[..., Any]](
    flag: str, field_name: str, **attributes: Any
) -> Callable[[Decorated], Decorated]:
    """Return a decorator for the option `flag`, which sets `field_name` of `CliOptions`."""

    def store_value(context: click.Context, _option: click.Parameter, value: object) -> None:
        cli_options = context.ensure_object(CliOptions)
        if value:
            setattr(cli_options, field_name, value)

    return click.option(flag, field_name, callback=store_value, expose_value=False, **attributes)


config_option = _create_shared_option(
    "--config", "config_path", type=PATH_TYPE, help="The TOML config file."
)
database_option = _create_shared_option(
    "--db", "database_path", type=PATH_TYPE, help="The SQLite database."
)
channel_option = _create_shared_option(
    "--channel",
    "channel_id",
    type=DISCORD_ID_TYPE,
    metavar="ID",
    help="The Discord channel whose model to use. By default, a local channel.",
)
json_option = _create_shared_option(
    "--json", "outputs_json", is_flag=True, help="Print the result as JSON."
)
yes_option = click.option("--yes", "is_confirmed", is_flag=True, help="Do not ask first.")
all_option = click.option(
    "--all", "is_guild_wide", is_flag=True, help="Apply to the channel's whole server."
)


class Subcommand(click.Command):
    """A command that accepts `--config`, `--db`, and several integers per `multiple` option."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        config_option(database_option(self))

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Parse `args`, expanding `--shard-ids 0 1` to `--shard-ids 0 --shard-ids 1`."""
        repeatable_flags = {
            flag for option in self.params if option.multiple for flag in option.opts
        }
        expanded: list[str] = []
        for argument in args:
            if argument.isdecimal() and len(expanded) > 1 and expanded[-2] in repeatable_flags:
                expanded.append(expanded[-2])
            expanded.append(argument)
        return super().parse_args(ctx, expanded)

    def invoke(self, ctx: click.Context) -> None:
        """Run the callback. A closed output pipe, as with `| head`, is not an error."""
        try:
            super().invoke(ctx)
            sys.stdout.flush()
        except BrokenPipeError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


class SubcommandGroup(click.Group):
    """A command group whose commands are `Subcommand` instances."""

    command_class = Subcommand

    def list_commands(self, ctx: click.Context) -> list[str]:
        """Return the command names in declaration order."""
        return list(self.commands)
