"""The commands that report a model's counts and probabilities."""

from bot.commands import formatting
from bot.commands.channel_selection import get_default_models, get_source_violation
from bot.commands.context import CommandContext
from bot.commands.registry import HelpGroup, command
from bot.errors import UserError
from bot.services import settings_schema
from bot.services.queries import statistics
from bot.services.snapshot import ModelSet
from bot.types import ChannelLocation

_MAX_SUCCESSORS_SHOWN = 15


@command(
    "next",
    "<word>",
    summary="The words that follow a word, and how often.",
    group=HelpGroup.LOOK,
    word="A word that I have learned",
)
async def handle_next(context: CommandContext, word: str) -> None:
    """Send the most frequent successors of `word`, or all of them in JSON output."""
    limit = None if context.responder.outputs_json else _MAX_SUCCESSORS_SHOWN
    successors, total_count = await context.services.snapshots.query_snapshot(
        await get_default_models(context), statistics.get_successors, word, limit
    )
    data = [
        {"word": row.word, "count": row.frequency, "probability": row.probability}
        for row in successors
    ]
    text = formatting.format_successors(successors, total_count)
    await context.responder.send_reply(context.responder.escape_text(text), data=data)


async def complete_word(context: CommandContext, prefix: str, limit: int) -> list[str]:
    """Return up to `limit` learned words that start with `prefix`."""
    return await context.services.snapshots.query_snapshot(
        await get_default_models(context), statistics.complete_prefix, prefix, limit
    )


@command(
    "explain",
    "[<sentence>]",
    summary="The probability of each step of a sentence.",
    group=HelpGroup.LOOK,
    sentence="Leave out for my last sentence here",
)
async def handle_explain(context: CommandContext, sentence: str = "") -> None:
    """Send the transition probabilities of `sentence`, or of the channel's last generated one."""
    models = await get_default_models(context)
    recent_sentences = context.services.generation.recent_sentences.get_sentences(
        context.channel.posted_channel_id
    )
    if not (sentence or recent_sentences):
        raise UserError(
            "`sentence` is required, because this channel has no recent generated sentence.",
            code="no_recent_sentence",
        )
    explanation = await context.services.snapshots.query_snapshot(
        models, statistics.explain_sentence, sentence or recent_sentences[-1]
    )
    data = {
        "steps": [
            {"word": step.word, "next": step.next_word, "probability": step.probability}
            for step in explanation.steps
        ],
        "average": explanation.average_probability,
        "probability": explanation.probability,
    }
    text = context.responder.escape_text(formatting.format_explanation(explanation))
    if context.responder.outputs_json or (explanation.is_public and not context.is_muted):
        await context.responder.send_reply(text, data=data)
    else:
        await context.responder.send_private_reply(text)


@command(
    "stats",
    "[<where>]",
    summary="The size of a channel's model, its top words, and what I skip.",
    group=HelpGroup.LOOK,
)
async def handle_stats(context: CommandContext) -> None:
    """Send the statistics of each target channel, privately if one is not an allowed source."""
    is_private = any(
        get_source_violation(context, channel, allow_inactive=False)
        for channel in context.target_channels
    )
    sections = []
    for channel in context.target_channels:
        context.permissions.require_model_access(channel)
        model_statistics = await context.services.snapshots.query_snapshot(
            ModelSet(channel.guild_id, [channel.id]), statistics.get_model_statistics
        )
        title = f"<#{channel.id}>: " if context.target_mentions else ""
        body = context.responder.escape_text(formatting.format_statistics(model_statistics))
        sections.append(f"{title}{body}\n{await _format_channel_status(context, channel)}")
    text = "\n".join(sections)
    if not context.target_mentions:
        text += (
            f" I skip bots, {'' if context.settings.webhooks else 'webhooks, '}commands, "
            "messages to me, members who opted out and whatever is blocked; and links, "
            "private numbers, code blocks, quotes and spoilers."
        )
    if is_private:
        await context.responder.send_private_reply(text)
        return
    data = {
        "messages": model_statistics.message_count,
        "sentences": model_statistics.sentence_count,
        "words": model_statistics.vocabulary_size,
        "transitions": model_statistics.transition_count,
        "top": dict(model_statistics.top_words),
    }
    await context.responder.send_reply(text, data=data)


async def _format_channel_status(context: CommandContext, channel: ChannelLocation) -> str:
    """Describe the `learning` and `source` settings of `channel`, and an exhausted quota."""
    settings = context.services.settings.get_settings(channel)
    is_current = channel.id == context.channel.id
    state = "on" if settings.learning else "off"
    text = f"Learning is {state} {'here' if is_current else 'there'}."
    if await context.services.models.is_at_quota(channel.guild_scope):
        text += " But this server is at its limit of messages: `set keep-days` makes room."
    if settings.source == "here":
        return text
    source_text = settings_schema.format_settings(settings)["source"]
    text += f" My sentences come from `source`, which is {source_text}"
    if not is_current:
        return f"{text}."
    try:
        source_ids = (await get_default_models(context)).channel_ids
    except UserError as error:
        return f"{text}. {error}"
    counts = await context.services.models.get_message_counts(channel.guild_scope)
    message_count = sum(count for location, count in counts.items() if location.id in source_ids)
    return f"{text}: {formatting.format_message_count(message_count)}."
