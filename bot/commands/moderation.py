"""The erasure commands for admins and moderators."""

import re

from bot.commands import blocklist_parser, privacy, usage
from bot.commands.channel_selection import describe_models
from bot.commands.confirmation import (
    Interpretation,
    choose_interpretation,
    is_phrase_learned,
    run_erasure,
)
from bot.commands.context import CommandContext
from bot.commands.count_filter import CountFilter
from bot.commands.registry import Access, HelpGroup, Option, command
from bot.errors import UserError
from bot.services.erasures import (
    CompositeErasure,
    EraseMemberMessages,
    ErasePhraseMessages,
    ResetModels,
    RevertImport,
)
from bot.types import ChannelLocation, GuildScope


@command(
    "reset",
    "[<where>] [all] [confirm]",
    summary="Erase all that I have learned in a channel. Settings stay.",
    access=Access.ADMIN,
    group=HelpGroup.ERASE,
)
async def handle_reset(
    context: CommandContext, whole_guild: bool = False, confirm: bool = False
) -> None:
    """Erase the models of the target channels, or all models if `whole_guild`."""
    scopes = context.get_scopes(whole_guild)
    interpretation = Interpretation(
        CompositeErasure(context.channel.guild_scope, [ResetModels(scope) for scope in scopes]),
        f"from {describe_models(context, scopes[0])}",
        CountFilter(context, scopes),
    )
    await run_erasure(context, interpretation, confirm)


@command(
    "unseed",
    "[<where>] [all] [confirm]",
    summary="Remove the messages that each channel's latest seed added.",
    access=Access.ADMIN,
    group=HelpGroup.LEARN,
)
async def handle_unseed(
    context: CommandContext, whole_guild: bool = False, confirm: bool = False
) -> None:
    """Revert the latest import of each target channel, or of every channel if `whole_guild`."""
    scopes, models = context.get_scopes(whole_guild), context.services.models
    running_ids = await context.application.imports.get_running_import_ids(context.channel.guild_id)
    channels = (
        await models.get_message_counts(scopes[0]) | running_ids
        if whole_guild
        else context.target_channels
    )
    erasures = []
    for channel in channels:
        running_id = running_ids.get(channel._replace(thread_id=0), 0)
        if import_id := max(await models.get_latest_import_id(channel) or 0, running_id):
            erasures.append(RevertImport(channel, import_id))
    count_filter, models_text = CountFilter(context, scopes), describe_models(context, scopes[0])
    if not (erasures or count_filter.has_hidden):
        raise UserError(
            f"No import to revert: `seed` imported no message into {models_text}.",
            code="no_import_to_revert",
        )
    description = f"from the latest seed of each of {models_text}"
    if not (whole_guild or context.target_mentions or count_filter.has_hidden):
        description = f"from the seed of {context.responder.format_time(erasures[0].import_id)}"
    erasure = CompositeErasure(context.channel.guild_scope, erasures)
    await run_erasure(context, Interpretation(erasure, description, count_filter), confirm)


@command(
    "forget",
    "<what> [all] [confirm]",
    summary="Erase the messages of a @member or user id, or those that hold a phrase.",
    details="Later ones are learned as usual; `block` keeps those out too.",
    access=Access.MODERATOR,
    group=HelpGroup.ERASE,
    is_private=True,
    what=Option("A @member, a user id or a phrase", "target_text"),
)
async def handle_forget(
    context: CommandContext, target_text: str, whole_guild: bool = False, confirm: bool = False
) -> None:
    """Erase the messages that match `target_text`: a mention, a user id, "me" or a phrase."""
    if not target_text or (target_text.lower() == "all" and not whole_guild):
        raise UserError(
            "`forget` requires a @member, a user id or a phrase. To erase the whole model, use "
            f"`{context.command_prefix} reset`.",
            code="invalid_usage",
        )
    if target_text.lower() == "me" and not whole_guild:  # The router redirects the text form.
        await privacy.handle_optout(context, confirm)
    elif re.fullmatch(f"{usage.MEMBER_PATTERN}|{usage.BARE_ID_PATTERN}", target_text) and (
        member_id := usage.parse_mention_id(target_text)
    ):
        scope = context.get_scopes(whole_guild)[0]
        interpretation = Interpretation(
            EraseMemberMessages(scope, member_id),
            f"by <@{member_id}>, from {describe_models(context, scope)}",
            CountFilter(context, [scope], is_private=True),
        )
        await run_erasure(context, interpretation, confirm)
    else:
        await _erase_phrase(context, target_text, whole_guild, confirm)


async def _erase_phrase(
    context: CommandContext, phrase: str, whole_guild: bool, confirm: bool
) -> None:
    """Erase the messages that contain `phrase`. Prompt if a trailing flag may be part of it."""
    literal = blocklist_parser.strip_quotes(phrase)
    if not literal and ("<@" in phrase or phrase.startswith("@")):
        raise UserError(
            "Invalid mention: expected one member selected from the `@` list, or a phrase.",
            code="unresolved_mention",
        )

    def build_interpretation(text: str, scope: ChannelLocation | GuildScope) -> Interpretation:
        escaped_text = context.responder.escape_text(text, as_spoiler=True)
        return Interpretation(
            ErasePhraseMessages(scope, text),
            f"with “{escaped_text}”, from {describe_models(context, scope)}",
            CountFilter(context, [scope], is_private=True),
        )

    is_guild_allowed = whole_guild and context.permissions.can_manage_guild()
    widest_scope = context.channel.guild_scope if is_guild_allowed else context.channel
    interpretations = []
    if context.is_text_command and not literal:
        extended_phrase = phrase
        for flag in ["all"] * whole_guild + ["confirm"] * confirm:
            extended_phrase += f" {flag}"
            if await is_phrase_learned(context, extended_phrase, widest_scope):
                interpretations.append(build_interpretation(extended_phrase, context.channel))
    if not interpretations:
        scope = context.get_scopes(whole_guild)[0]
        await run_erasure(context, build_interpretation(literal or phrase, scope), confirm)
        return
    if is_guild_allowed or not whole_guild:
        interpretations.append(build_interpretation(phrase, widest_scope))
    template = "Erase {count} {description}"
    if choice := await choose_interpretation(context, interpretations, template):
        await run_erasure(context, choice, confirm=True)
