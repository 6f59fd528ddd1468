"""The commands that show and change settings, including `learning` and the mute."""

from bot.clock import DAY, MAX_SNOWFLAKE, SECOND
from bot.commands.channel_selection import select_models
from bot.commands.confirmation import Interpretation, confirm_erasure
from bot.commands.context import CommandContext
from bot.commands.count_filter import CountFilter, can_disclose
from bot.commands.formatting import format_message_count
from bot.commands.registry import Access, HelpGroup, Option, command
from bot.errors import UserError
from bot.services import settings_schema
from bot.services.learning_policy import Scopes
from bot.services.settings_service import SettingsService
from bot.types import ChannelLocation, GuildScope

_MAX_MUTE_SECONDS = 366 * DAY // SECOND
_SCOPE_USAGE = "[<where>] [all]"


@command(
    "on",
    _SCOPE_USAGE,
    summary="Learn from chat.",
    access=Access.ADMIN,
    group=HelpGroup.LEARN,
    is_replayable=True,
)
async def handle_on(context: CommandContext, whole_guild: bool = False) -> None:
    """Enable `learning` in the target channels, or in the guild if `whole_guild`."""
    policy = context.services.learning_policy
    if scopes := await policy.enable_learning(context.get_scopes(whole_guild), context.missed_at):
        effect_text = _describe_effect(context, scopes, "learning")
        await context.responder.send_reply(f"Learning is on {effect_text}")


@command(
    "off",
    _SCOPE_USAGE,
    summary="Stop learning from chat.",
    details="What I have learned stays until `reset`, and I still speak until `mute`.",
    access=Access.ADMIN,
    group=HelpGroup.LEARN,
    is_replayable=True,
)
async def handle_off(context: CommandContext, whole_guild: bool = False) -> None:
    """Disable `learning`, and report the number of messages that remain stored."""
    scopes = await context.services.learning_policy.disable_learning(
        context.get_scopes(whole_guild), context.sent_at, context.missed_at
    )
    if not scopes:
        return
    scope_argument = " all" if whole_guild else " #channel" if context.target_mentions else ""
    count_filter = CountFilter(context, scopes)
    message_counts = [
        await count_filter.sum_visible(await context.services.models.get_message_counts(scope))
        for scope in scopes
    ]
    await context.responder.send_reply(
        f"Learning is off {_describe_effect(context, scopes, 'learning')} I still store "
        f"{count_filter.format_count(sum(message_counts))} from before, and speak from them. "
        f"`{context.command_prefix} reset{scope_argument}` erases them.{count_filter.notice}"
    )


@command(
    "set",
    f"<name> <value> {_SCOPE_USAGE} [confirm]",
    summary="Change a setting, such as chance or max-words.",
    details="`settings` lists them, and `help chance` explains one. The value `default` removes a "
    "setting.",
    access=Access.ADMIN,
    group=HelpGroup.BEHAVE,
    name=Option("Which setting", "setting_name"),
    value=Option("Its new value, or default", "value_text"),
)
async def handle_set(
    context: CommandContext,
    setting_name: str,
    value_text: str,
    whole_guild: bool = False,
    confirm: bool = False,
) -> None:
    """Set `setting_name` to `value_text`. For `keep-days`, also erase the expired messages."""
    scopes, services = context.get_scopes(whole_guild), context.services
    definition, value = settings_schema.parse_setting(setting_name, value_text)
    field_name, expiry = definition.field_name, None
    if field_name == "learning" and value is not None:
        await (handle_on if value else handle_off)(context, whole_guild)
        return
    if field_name == "source" and isinstance(value, list) and scopes == [context.channel]:
        await select_models(context, value, allow_inactive=True)  # Each use validates it again.
    if field_name == "keep_days":
        keep_days = value if isinstance(value, int) else None
        expiry = await services.learning_policy.build_expiry(scopes, keep_days)
    count_filter = CountFilter(context, scopes, includes_private_threads=True)
    if expiry and not confirm:
        interpretation = Interpretation(expiry, "that would be too old", count_filter)
        if not await confirm_erasure(context, interpretation):
            return
    for scope in scopes:
        await services.settings.set_value(scope, field_name, value)
    name = settings_schema.normalize_setting_name(setting_name)
    new_value = settings_schema.format_settings(services.settings.get_settings(scopes[0]))[name]
    text = f"`{name}` is {new_value} {_describe_effect(context, scopes, field_name)}"
    if expiry:
        erased_count = await count_filter.erase_messages(expiry)
        if erased_count or count_filter.has_hidden:
            text += f" Erased {count_filter.format_count(erased_count)}.{count_filter.notice}"
    if field_name == "chance" and value:
        text += await _format_import_hint(context, scopes)
    if field_name == "webhooks" and value:
        text += " Those who write through a webhook cannot opt out: I cannot tell who they are."
    await context.responder.send_reply(text)


@command(
    "settings",
    _SCOPE_USAGE,
    summary="Show the settings, what each means, and where it was set.",
    details="With `all`, privately: the server's defaults, and how each channel differs.",
    access=Access.ADMIN,
    group=HelpGroup.BEHAVE,
    is_private=True,
)
async def handle_settings(context: CommandContext, whole_guild: bool = False) -> None:
    """Show the settings of one scope, or the guild's settings and each channel's overrides."""
    scopes, settings = context.get_scopes(whole_guild), context.services.settings
    guild = context.channel.guild_scope
    has_panel = len(scopes) == 1 and await context.responder.show_settings_panel(scopes[0])
    summary_scope = scopes[0] if len(scopes) == 1 else guild
    lines = [] if has_panel else [format_settings_summary(settings, summary_scope)]
    if whole_guild:
        configured_channels = settings.get_configured_channels(guild)
        channels = set(filter(context.permissions.can_view, configured_channels))
        for channel in await context.services.models.get_message_counts(guild):
            if can_disclose(context, channel, is_public=False):
                channels.add(channel)
        lines += await _format_overrides(context, sorted(channels))
    elif len(scopes) > 1:
        lines += await _format_overrides(context, context.target_channels)
    if lines and (whole_guild or context.has_hidden_target):
        await context.responder.send_private_reply("\n".join(lines))
    elif lines:
        await context.responder.send_reply(
            "\n".join(lines), footer=f"Every channel: `{context.command_prefix} settings all`"
        )


@command(
    "mute",
    f"[<duration>] {_SCOPE_USAGE}",
    "<where> <duration>",
    summary="Say no sentences, for a time such as 30m or until unmuted.",
    access=Access.MODERATOR,
    group=HelpGroup.BEHAVE,
    duration=Option("Such as 30m, 2h or 1d", "duration_seconds"),
)
async def handle_mute(
    context: CommandContext, duration_seconds: int | None = None, whole_guild: bool = False
) -> None:
    """Mute the bot for `duration_seconds`, or indefinitely if that is None."""
    scopes = context.get_scopes(whole_guild)
    if duration_seconds is None:
        muted_until = MAX_SNOWFLAKE
        end_text = f"`{context.command_prefix} unmute{' all' if whole_guild else ''}`"
    elif 0 < duration_seconds <= _MAX_MUTE_SECONDS:
        muted_until = context.services.clock.get_current_time() + duration_seconds * SECOND
        end_text = context.responder.format_time(muted_until)
    else:
        raise UserError(
            "`duration` is out of range: expected 1 second up to a year, such as `30m` or `1d`.",
            code="invalid_duration",
        )
    await _set_mute(context, scopes, muted_until)
    scope_text = _describe_scope(context, scopes[0])
    await context.responder.send_reply(f"Muted {scope_text} until {end_text}.")


@command(
    "unmute",
    _SCOPE_USAGE,
    summary="Say sentences again.",
    access=Access.MODERATOR,
    group=HelpGroup.BEHAVE,
)
async def handle_unmute(context: CommandContext, whole_guild: bool = False) -> None:
    """End the mute of the target channels, or of the guild if `whole_guild`."""
    scopes = context.get_scopes(whole_guild)
    await _set_mute(context, scopes, 0)
    notice = " This channel has its own mute." if whole_guild and context.is_muted else ""
    await context.responder.send_reply(f"Unmuted {_describe_scope(context, scopes[0])}.{notice}")


async def _set_mute(context: CommandContext, scopes: Scopes, muted_until: int) -> None:
    """Store `muted_until` for `scopes`. Only an admin may override a guild-wide mute."""
    settings = context.services.settings
    is_guild_muted = settings.is_muted(context.channel.guild_scope)
    if is_guild_muted and not all(map(context.permissions.is_admin, context.target_channels)):
        raise UserError(
            "The bot is muted in the whole server. Overriding that requires Manage Server or "
            "Manage Channel.",
            code="guild_muted",
        )
    for scope in scopes:
        await settings.set_value(scope, "muted_until", muted_until)


def format_settings_summary(settings: SettingsService, scope: ChannelLocation | GuildScope) -> str:
    """Return one line per setting of `scope`, with its value, origin and description."""
    title = "this server" if isinstance(scope, GuildScope) else f"<#{scope.settings_channel_id}>"
    lines = [f"Settings of {title}:"]
    for name, value in settings_schema.format_settings(settings.get_settings(scope)).items():
        definition = settings_schema.SETTING_DEFINITIONS[name]
        origin = settings.get_origin(scope, definition.field_name)
        lines.append(f"`{name}` {value} ({origin}): {definition.description}")
    if settings.is_muted(scope):
        lines.append("Muted.")
    return "\n".join(lines)


async def _format_overrides(context: CommandContext, channels: list[ChannelLocation]) -> list[str]:
    """Return the message count of each of `channels`, and its differences from the guild."""
    settings, guild = context.services.settings, context.channel.guild_scope
    guild_values = settings_schema.format_settings(settings.get_settings(guild))
    message_counts = await context.services.models.get_message_counts(guild)
    counts_by_id = {channel.id: count for channel, count in message_counts.items()}
    lines = ["Each channel, and how it differs:"]
    for channel in channels:
        # `handle_settings` replies privately if one of `channels` is hidden from the readers.
        is_counted = can_disclose(context, channel, is_public=False)
        count_text = format_message_count(counts_by_id.get(channel.id, 0))
        parts = [count_text if is_counted else "not counted"]
        values = settings_schema.format_settings(settings.get_settings(channel))
        parts += [
            f"{name} {value}" for name, value in values.items() if value != guild_values[name]
        ]
        parts += ["muted"] * settings.is_muted(channel)
        lines.append(f"<#{channel.id}> {', '.join(parts)}")
    return lines


async def _format_import_hint(context: CommandContext, scopes: Scopes) -> str:
    """Return a sentence that suggests `seed` if no visible channel in `scopes` has messages."""
    count_filter = CountFilter(context, scopes)
    message_counts = await context.services.learning_policy.get_affected_message_counts(scopes)
    if await count_filter.sum_visible(message_counts) or not count_filter.has_visible:
        return ""
    qualifier = ", hidden channels aside" if count_filter.has_hidden else ""
    return f" I have learned nothing there yet{qualifier}; `{context.command_prefix} seed` helps."


def _describe_effect(context: CommandContext, scopes: Scopes, field_name: str) -> str:
    """Return the end of a sentence that states where the new value of `field_name` applies."""
    if not isinstance(scope := scopes[0], GuildScope):
        return f"{_describe_scope(context, scope)}."
    settings, count_filter = context.services.settings, CountFilter(context, scopes)
    guild_value = getattr(settings.get_settings(scope), field_name)
    override_count = sum(
        value != guild_value
        and count_filter.is_visible(ChannelLocation(channel_id, scope.guild_id))
        for channel_id, value in settings.get_channel_overrides(scope, field_name).items()
    )
    exceptions = f", except {override_count} where it was set otherwise" if override_count else ""
    notice = " A hidden channel keeps any setting of its own." if count_filter.has_hidden else ""
    return f"{_describe_scope(context, scope)}{exceptions}.{notice}"


def _describe_scope(context: CommandContext, scope: ChannelLocation | GuildScope) -> str:
    if isinstance(scope, GuildScope):
        return "in this server's channels"
    if scope.settings_channel_id != scope.posted_channel_id and len(context.target_channels) == 1:
        return f"in <#{scope.settings_channel_id}> and its threads"
    return f"in {context.target_mentions}" if context.target_mentions else "here"
