"""Builds the slash commands and the context menu from the command declarations."""

from functools import partial
from inspect import Parameter, Signature
from typing import Any, Literal

import discord
from discord import app_commands
from discord.abc import GuildChannel

from bot.commands import router, usage
from bot.commands.context import SilentCommandError
from bot.commands.inspection import complete_word
from bot.commands.registry import COMMANDS, Command
from bot.commands.usage import InputType
from bot.discord_adapter.dispatcher import CommandDispatcher
from bot.discord_adapter.panel import send_panel
from bot.errors import UserError

_MAX_CHOICE_COUNT = 25
_MAX_CHOICE_LENGTH = 100
_GUILD_CONTEXT = app_commands.AppCommandContext(guild=True)
_GUILD_AND_DM_CONTEXTS = app_commands.AppCommandContext(guild=True, dm_channel=True)
_GUILD_INSTALL = app_commands.AppInstallationType(guild=True)
"""A user install would deliver commands from channels that the bot is not in."""
_ANNOTATIONS = {
    InputType.TEXT: str,
    InputType.NUMBER: int,
    InputType.MEMBER: discord.User,
    InputType.CHANNEL: GuildChannel,
}


def build_command_groups(dispatcher: CommandDispatcher) -> list[app_commands.Group]:
    """Return the slash command groups for members, moderators and admins."""

    def create_restricted_group(
        name: str, description: str, **permissions: bool
    ) -> app_commands.Group:
        return app_commands.Group(
            name=name,
            description=description,
            guild_only=True,
            default_permissions=discord.Permissions(**permissions),
            allowed_contexts=_GUILD_CONTEXT,
            allowed_installs=_GUILD_INSTALL,
        )

    groups = [
        app_commands.Group(
            name="markov",
            description="Sentences from your chat",
            allowed_contexts=_GUILD_AND_DM_CONTEXTS,
            allowed_installs=_GUILD_INSTALL,
        ),
        create_restricted_group(
            "markov-mod", "Trace, erase and mute the Markov bot", manage_messages=True
        ),
        create_restricted_group(
            "markov-admin", "Manage what the Markov bot learns and says", manage_guild=True
        ),
    ]
    for group in groups:
        for command in COMMANDS.values():
            if group.name in command.slash_group_names:
                group.add_command(_build_slash_command(dispatcher, command))
    return groups


def build_context_menu(dispatcher: CommandDispatcher) -> app_commands.ContextMenu:
    """Return the message context menu that runs `why`."""

    @app_commands.guild_only()
    @app_commands.default_permissions(manage_messages=True)
    async def run_why_command(interaction: discord.Interaction, message: discord.Message) -> None:
        context = dispatcher.context_factory.create_interaction_context(
            interaction, COMMANDS["why"]
        )
        context.referenced_message_id = message.id
        await dispatcher.run_application_command(context, COMMANDS["why"], {})

    return app_commands.ContextMenu(
        name="Where is this from?",
        callback=run_why_command,
        allowed_contexts=_GUILD_CONTEXT,
        allowed_installs=_GUILD_INSTALL,
    )


def _build_slash_command(
    dispatcher: CommandDispatcher, command: Command
) -> app_commands.Command[Any, ..., None]:
    async def run_command(interaction: discord.Interaction, **options: Any) -> None:
        context = dispatcher.context_factory.create_interaction_context(interaction, command)
        if command.name == "settings":
            context.responder.panel_sender = partial(send_panel, dispatcher, context)
        await dispatcher.run_application_command(context, command, options)

    async def autocomplete_word(interaction: discord.Interaction, prefix: str) -> list[Any]:
        context = dispatcher.context_factory.create_interaction_context(interaction, command)
        if not context.is_in_guild:
            return []
        try:
            router.reject_blocked_caller(context)
            words = await complete_word(context, prefix, _MAX_CHOICE_COUNT)
        except UserError, SilentCommandError:
            return []
        return [
            app_commands.Choice(name=word, value=word)
            for word in words
            if len(word) <= _MAX_CHOICE_LENGTH
        ]

    # discord.py derives the options from the signature of the callback.
    parameters = [Parameter("interaction", Parameter.POSITIONAL_OR_KEYWORD)]
    parameters += [_build_parameter(command, name) for name in command.options]
    run_command.__signature__ = Signature(parameters)  # type: ignore[attr-defined]
    descriptions = {name: option.description for name, option in command.options.items()}
    slash_command: app_commands.Command[Any, ..., None] = app_commands.Command(
        name=command.name,
        description=command.summary,
        callback=app_commands.describe(**descriptions)(run_command),
    )
    if "word" in command.options:
        slash_command.autocomplete("word")(autocomplete_word)
    return slash_command


def _build_parameter(command: Command, option_name: str) -> Parameter:
    """Return the callback parameter from which discord.py creates the option `option_name`."""
    argument_type = usage.get_argument_type(option_name)
    annotation: object = _ANNOTATIONS[argument_type.input_type]
    if option_name == "file":
        annotation = discord.Attachment
    elif usage.is_flag(option_name, command.usages):
        annotation = bool
    elif argument_type.choices:
        annotation = Literal[tuple(argument_type.choices)]
    default = Parameter.empty if usage.is_required(option_name, command.usages) else None
    return Parameter(option_name, Parameter.KEYWORD_ONLY, annotation=annotation, default=default)
