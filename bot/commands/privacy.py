"""The commands for a member's own data. They also work in DMs and during a mute."""

import re
from functools import partial

from bot.commands.context import CommandContext, RateLimit
from bot.commands.formatting import format_message_count
from bot.commands.registry import Access, Option, command
from bot.errors import UserError
from bot.services.erasures import OptOutMember
from bot.services.rule_changes import OptInMember, SetImitationConsent
from bot.services.sentence_log import RETENTION_DAYS

_MY_DATA_PATTERN = r"(all (of )?)?my (data|info|information|messages?|history|stuff)"
_ALIAS_PATTERNS = {
    "optout": r"opt ?(me )?out|unsubscribe( me)?|stop learning from me|do ?n[o']?t learn from me"
    rf"|(forget( about)?|delete|erase|remove|wipe|purge|clear) (me|myself|{_MY_DATA_PATTERN})"
    r"|(forget|delete|erase) everything (about me|i (said|wrote))",
    "optin": r"opt ?(me )?(back )?in",
    "mydata": r"((send|show|give) (me )?|export )?my data",
}
"""The phrases that are accepted as aliases, by command name."""
_PREFIX_PATTERN = r"((please|pls|plz|can you|could you|i want to|i'd like to|i would like to) )*"
_SUFFIX_PATTERN = "( please| pls| plz| now)*(?P<confirm> confirm)?"
_MAX_ALIAS_LENGTH = 80
_DOWNLOAD_LIMIT = RateLimit("downloads", max_uses=6, window_seconds=3600)


def match_privacy_command(text: str) -> tuple[str, dict[str, object]] | None:
    """Return the name and arguments of the command for which `text` is an alias, or None."""
    if len(text) > _MAX_ALIAS_LENGTH:
        return None
    normalized_text = " ".join(re.sub(r"[-_,.!?]", " ", text.lower().replace("’", "'")).split())
    for name, pattern in _ALIAS_PATTERNS.items():
        if match := re.fullmatch(f"{_PREFIX_PATTERN}({pattern}){_SUFFIX_PATTERN}", normalized_text):
            return name, {"confirm": True} if match["confirm"] and name == "optout" else {}
    return None


@command("privacy", summary="What I store, and how to erase it.", access=Access.PRIVACY)
async def handle_privacy(context: CommandContext) -> None:
    """Send the privacy notice, with the operator's `privacy_url` if it is set."""
    prefix, policy_url = context.command_prefix, context.application.config.privacy_url
    await context.responder.send_reply(
        "Of each message that I learn, I store its words, its id, its channel and its author's "
        "id. I do not store names, DMs, attachments, links, code blocks or spoilers, nor what "
        "looks like a card or phone number, a key or a password. "
        f"For {RETENTION_DAYS} days I also keep, as ids only, who asked for each of my sentences "
        "and which messages it came from. Moderators can see that.\n"
        "Delete a message and I forget it; edit it and I forget the old version. "
        f"`{prefix} optout` erases all of yours in every server and stops me learning from "
        f"you, until `{prefix} optin`. `{prefix} mydata` sends you what I have. Nobody else "
        f"can have me imitate you unless you say `{prefix} mimic on`."
        + (f"\nPrivacy policy: {policy_url}" if policy_url else "")
    )


@command(
    "optout",
    "[confirm]",
    summary="Erase your messages in every server, and stop learning from you.",
    access=Access.PRIVACY,
    is_replayable=True,
)
async def handle_optout(context: CommandContext, confirm: bool = False) -> None:
    """Exclude the caller from ingestion, and erase their messages in every guild.

    Prompt first if the command was inferred, or if there are messages, unless `confirm` is set
    or the command is replayed.
    """
    erasure = OptOutMember(_require_member_id(context), context.missed_at)
    message_count = 0
    if not (confirm or context.missed_at):
        message_count = await context.services.erasure.count_messages(erasure)
    if message_count or context.is_inferred:
        has_all_shards = await context.application.has_all_shards()
        scope_text = "in every server" if has_all_shards else "in the servers of this host"
        await context.responder.offer_optout(
            f"This erases {format_message_count(message_count)} of yours, {scope_text}, and stops "
            "me learning from you. The erasure cannot be undone."
        )
        return
    erased_count = await context.services.erasure.erase_messages(erasure)
    shard_notice = await _format_shard_notice(context, "optout")
    await context.responder.send_reply(
        f"Erased {format_message_count(erased_count)} of yours, and I no longer learn from you. "
        "This cannot reach seeded files that name no authors, webhook messages, or the operator's "
        f"backups. `{context.command_prefix} optin` resumes.{shard_notice}"
    )


@command(
    "optin", summary="Learn from you again, from now on.", access=Access.PRIVACY, is_replayable=True
)
async def handle_optin(context: CommandContext) -> None:
    """End the caller's opt-out."""
    change = OptInMember(_require_member_id(context), context.missed_at)
    if await context.services.rules.apply_change(change):
        await context.responder.send_reply("I will learn from you from now on.")
    elif not context.missed_at:
        await context.responder.send_reply("You had not opted out.")


@command(
    "mimic",
    "<state>",
    summary="Choose whether others may have me imitate you.",
    access=Access.PRIVACY,
    state=Option("Whether others may imitate you", "is_allowed"),
)
async def handle_mimic(context: CommandContext, is_allowed: bool) -> None:
    """Set the caller's imitation consent to `is_allowed`."""
    await context.services.rules.apply_change(
        SetImitationConsent(_require_member_id(context), is_allowed=is_allowed)
    )
    await context.responder.send_reply(
        f"Others {'may' if is_allowed else 'may not'} have me imitate you."
    )


@command("mydata", summary="Get your stored messages as a file, privately.", access=Access.PRIVACY)
async def handle_mydata(context: CommandContext) -> None:
    """Send the caller's stored messages to them as JSON Lines."""
    context.permissions.enforce_rate_limit(_DOWNLOAD_LIMIT)
    write_lines = partial(context.services.models.export_messages, _require_member_id(context))
    shard_notice = await _format_shard_notice(context, "mydata")
    await context.responder.send_json_lines(
        "my-messages",
        write_lines,
        lambda line_count: f"I have {format_message_count(line_count)} of yours.{shard_notice}",
    )


def _require_member_id(context: CommandContext) -> int:
    """Return `context.caller_id`, or raise `UserError` in the terminal."""
    if not context.caller_id:
        raise UserError(
            "This command requires a Discord member. In the terminal, use "
            "`markov-bot optout USER_ID`.",
            code="requires_member",
        )
    return context.caller_id


async def _format_shard_notice(context: CommandContext, command_name: str) -> str:
    """Return a notice that `command_name` missed the shards in other databases, or ""."""
    if await context.application.has_all_shards():
        return ""
    scope_text = "this server and the others" if context.is_in_guild else "the servers"
    return (
        f"\nI run on several hosts, and this reached only {scope_text} on one of them. For the "
        f"rest, say `{context.command_prefix} {command_name}` in each server where you chat, or "
        "ask my operator."
    )
