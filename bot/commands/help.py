"""The `help` command, and the introduction for a new guild."""

from bot.commands.context import CommandContext
from bot.commands.registry import COMMANDS, Command, HelpGroup, command
from bot.services.settings_schema import SETTING_DEFINITIONS, normalize_setting_name

_OPTION_NOTES = {
    "<where>": "A #category stands for its channels.",
    "[all]": "`all` is the whole server.",
    "confirm": "`confirm` skips the question.",
}


@command(
    "help",
    "[<topic>]",
    summary="The commands that you may use, or more about one.",
    is_private=True,
    is_allowed_in_dms=True,
    topic="A command or a setting",
)
async def handle_help(context: CommandContext, topic: str = "") -> None:
    """Describe the command or setting `topic`, or list the caller's permitted commands."""
    name = normalize_setting_name(topic)
    if declaration := COMMANDS.get(name):
        await context.responder.send_reply(_format_command_help(context, declaration))
    elif setting := SETTING_DEFINITIONS.get(name):
        await context.responder.send_reply(
            f"`{context.command_prefix} set {name} <value> [#channels] [all]`\n"
            f"{setting.description}. It takes {setting.converter.expected_description}; "
            "or `default`."
        )
    else:
        footer = "I have no such command or setting." if topic else ""
        await context.responder.send_reply(_format_overview(context), footer=footer)


def format_introduction(command_prefix: str, *, is_learning: bool) -> str:
    """Return the message for a newly joined guild, whose `learning` default is `is_learning`."""
    learning_text = "I learn the chat of each channel that I can read"
    if not is_learning:
        learning_text = f"Once an admin says `{command_prefix} on` in a channel, I learn its chat"
    return (
        f"Hello! {learning_text}, and `{command_prefix}` writes a new sentence from it. Admins can "
        f"give me a head start with `{command_prefix} seed`, let me join in unasked with "
        f"`{command_prefix} set chance 2`, or stop me with `{command_prefix} off all`. To have "
        f"your own messages left out, say `{command_prefix} optout`. More: `{command_prefix} help`."
    )


def _format_overview(context: CommandContext) -> str:
    lines = [f"Say `{context.command_prefix}` or mention me, and I talk like this channel."]
    groups_by_name = {
        name: declaration.group
        for name, declaration in COMMANDS.items()
        if name != "help" and _can_use_command(context, declaration)
    }
    for group in HelpGroup:
        title, example, caption = group.value
        if names := [name for name in groups_by_name if groups_by_name[name] is group]:
            lines.append(f"**{title}:** {', '.join(names)}")
            if example.split()[0] in names:
                lines.append(f"-# `{context.command_prefix} {example}` {caption}".rstrip())
    lines.append(f"More about one: `{context.command_prefix} help <command>`")
    return "\n".join(lines)


def _can_use_command(context: CommandContext, declaration: Command) -> bool:
    if not context.is_in_guild:
        return declaration.is_allowed_in_dms
    return declaration.has_permission(context, context.channel)


def _format_command_help(context: CommandContext, declaration: Command) -> str:
    notes = [
        note for syntax, note in _OPTION_NOTES.items() if syntax in "".join(declaration.usages)
    ]
    notes.append(f"Also `/{declaration.slash_group_names[0]} {declaration.name}`.")
    description = f"{declaration.summary} {declaration.details}".rstrip()
    usages = declaration.format_usages(context.command_prefix)
    return "\n".join([*usages, description, f"-# {' '.join(notes)}"])
