"""The `why` command, which shows a sentence's requester and sources, and erases selected ones."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from bot.commands import formatting
from bot.commands.context import CommandContext, DiscordRequiredError, ListItem
from bot.commands.registry import Access, HelpGroup, Option, command
from bot.errors import UserError
from bot.services.erasures import CompositeErasure, EraseMessagesByKey
from bot.services.queries.provenance import SourceMessage, get_source_messages
from bot.services.sentence_log import RETENTION_DAYS, PostedSentence
from bot.services.snapshot import ModelSet
from bot.types import ChannelLocation

_MAX_EXCERPT_LENGTH = 160


class _SourceAction(NamedTuple):
    """The label and effects of a button below the source list."""

    label: str
    erases_sources: bool
    deletes_sentence: bool


_SOURCE_ACTIONS = (
    _SourceAction("Forget selected", erases_sources=True, deletes_sentence=False),
    _SourceAction("Delete sentence", erases_sources=False, deletes_sentence=True),
    _SourceAction("Forget and delete", erases_sources=True, deletes_sentence=True),
)


@command(
    "why",
    "[<message>]",
    summary="See privately who asked for a sentence and where it came from, and forget sources.",
    details="Send it as a reply to the sentence, with its link, or alone for my last one here. It "
    'works after the sentence is deleted too. "Where is this from?" in a message\'s Apps menu does '
    "the same.",
    access=Access.MODERATOR,
    group=HelpGroup.ERASE,
    is_private=True,
    message=Option(
        "The link to a sentence of mine, or its id; leave out for my last one here", "message_id"
    ),
)
async def handle_why(context: CommandContext, message_id: int | None = None) -> None:
    """Show the provenance of the sentence `message_id`, and apply the selected action."""
    if not context.caller_id:
        raise DiscordRequiredError
    sentence = await _find_sentence(context, message_id or context.referenced_message_id)
    source_channel_ids = {key.channel_id for key in sentence.sources}
    readable_ids = [
        channel_id
        for channel_id in source_channel_ids
        if _find_readable_channel(context, channel_id)
    ]
    readable_keys = [key for key in sentence.sources if key.channel_id in readable_ids]
    models = ModelSet(sentence.guild_id, readable_ids)
    sources = await context.services.snapshots.query_snapshot(
        models, get_source_messages, readable_keys
    )

    heading = _format_heading(sentence, len(readable_keys), len(sources))
    items = [_create_list_item(context, number, source) for number, source in enumerate(sources, 1)]
    can_erase = any(item.menu_label for item in items)
    actions = [action for action in _SOURCE_ACTIONS if can_erase or not action.erases_sources]
    selection = await context.responder.select_items(
        heading, items, [action.label for action in actions]
    )
    if not selection:
        return
    action, results = actions[selection.label_index], []
    if action.erases_sources:
        selected_sources = [sources[index] for index in selection.item_indexes]
        results.append(await _erase_sources(context, selected_sources))
    if action.deletes_sentence:
        await context.responder.delete_message(sentence.channel_id, sentence.message_id)
        results.append("My sentence is deleted.")
    await context.responder.send_private_reply(" ".join(results))


async def _find_sentence(context: CommandContext, message_id: int | None) -> PostedSentence:
    """Return the sentence `message_id`, or the channel's last sentence if it is None.

    One error covers every failure, so that it reveals nothing about another channel.
    """
    context.permissions.require_model_access(context.channel)
    sentence_log = context.services.sentence_log
    if message_id:
        sentence = await sentence_log.get_sentence(message_id)
    else:
        sentence = await sentence_log.get_last_sentence(context.channel)
    channel = _find_readable_channel(context, sentence.channel_id) if sentence else None
    if sentence and channel and context.permissions.is_moderator(channel):
        return sentence
    raise UserError(
        f"Sentence not found: no record from the last {RETENTION_DAYS} days in a channel that you "
        "moderate and can read. Send `why` as a reply to one of my sentences, or with its link.",
        code="sentence_not_found",
    )


def _find_readable_channel(context: CommandContext, channel_id: int) -> ChannelLocation | None:
    """Return the guild's channel or thread `channel_id`, if the caller may read its history."""
    if channel_id in (context.channel.id, context.channel.posted_channel_id):
        return context.channel
    channel = context.history.find_channel(context.channel.guild_id, channel_id)
    if not (channel and context.permissions.can_view(channel)):
        return None
    try:
        context.permissions.require_model_access(channel)
    except UserError:
        return None
    return channel


def _format_heading(sentence: PostedSentence, readable_count: int, stored_count: int) -> str:
    """Summarize `sentence`. Of its `readable_count` readable sources, `stored_count` remain."""
    link = _format_link(sentence.guild_id, sentence.channel_id, sentence.message_id)
    if sentence.requester_id:
        parts = [f"<@{sentence.requester_id}> asked for {link}."]
    elif sentence.sources:
        parts = [f"I said {link} unasked."]
    else:
        return f"I said {link} before I recorded requesters and sources."
    parts.append(f"It came from {formatting.format_message_count(len(sentence.sources))}.")
    if erased_count := readable_count - stored_count:
        parts.append(f"Erased since: {erased_count}.")
    if unreadable_count := len(sentence.sources) - readable_count:
        parts.append(f"In channels that you cannot read: {unreadable_count}.")
    return " ".join(parts)


def _create_list_item(context: CommandContext, number: int, source: SourceMessage) -> ListItem:
    """Return the item for `source`, which is selectable if the caller moderates its channel."""
    origin, channel = source.origin, source.origin.channel
    if origin.is_imported:
        location = f"a seeded file in <#{channel.id}>"
    else:
        location = _format_link(channel.guild_id, channel.posted_channel_id, origin.message_key)
        location += f" by <@{origin.author_id}>" if origin.author_id else ""
    is_selectable = context.permissions.is_moderator(channel)
    if not is_selectable:
        location += " (you cannot erase there)"
    excerpt = " ".join(source.text.split()) or "(text withheld)"
    if len(excerpt) > _MAX_EXCERPT_LENGTH:
        excerpt = f"{excerpt[:_MAX_EXCERPT_LENGTH]}…"
    return ListItem(
        text=f"**{number}.** {location}\n> {context.responder.escape_text(excerpt)}",
        menu_label=f"{number}. {excerpt}" if is_selectable else "",
    )


def _format_link(guild_id: int, channel_id: int, message_id: int) -> str:
    return f"https://discord.com/channels/{guild_id}/{channel_id}/{message_id}"


async def _erase_sources(context: CommandContext, sources: Iterable[SourceMessage]) -> str:
    """Erase `sources`, and return the result as text for the caller."""
    keys_by_channel: defaultdict[ChannelLocation, list[int]] = defaultdict(list)
    for origin, _ in sources:
        keys_by_channel[origin.channel._replace(thread_id=0)].append(origin.message_key)
    if not keys_by_channel:
        return "You selected no message, so I forgot none."
    erasures = [EraseMessagesByKey(channel, keys) for channel, keys in keys_by_channel.items()]
    erased_count = await context.services.erasure.erase_messages(
        CompositeErasure(context.channel.guild_scope, erasures)
    )
    return (
        f"I forgot {formatting.format_message_count(erased_count)}. What members wrote is "
        f"still on Discord. To keep some words out for good, use `{context.command_prefix} block`."
    )
