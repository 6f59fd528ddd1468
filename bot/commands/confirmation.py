"""Prompts for the confirmation of an erasure, and for the meaning of an ambiguous command."""

from typing import NamedTuple

from bot.commands.context import CommandContext
from bot.commands.count_filter import CountFilter
from bot.services.blocklist import MAX_PHRASE_LENGTH
from bot.services.erasures import ErasePhraseMessages, Erasure
from bot.types import ChannelLocation, GuildScope


class Interpretation(NamedTuple):
    """One parse of a command: its erasure, a description of the messages, and their filter."""

    erasure: Erasure
    description: str
    count_filter: CountFilter


async def confirm_action(context: CommandContext, question: str, label: str) -> bool:
    """Prompt with `question`, and return whether the caller pressed the button `label`."""
    return await context.responder.prompt_choice(question, [label]) is not None


async def confirm_erasure(context: CommandContext, interpretation: Interpretation) -> bool:
    """Return whether the caller confirms `interpretation`, or its erasure is known to be empty."""
    erasure, description, count_filter = interpretation
    message_count = await count_filter.count_messages(erasure)
    if not (message_count or count_filter.has_hidden):
        return True
    question = (
        f"This erases {count_filter.format_count(message_count)} {description}."
        f"{count_filter.notice} It cannot be undone."
    )
    return await confirm_action(context, question, "Erase")


async def run_erasure(
    context: CommandContext, interpretation: Interpretation, confirm: bool
) -> None:
    """Apply the erasure of `interpretation` and report its count. `confirm` skips the prompt."""
    erasure, description, count_filter = interpretation
    if confirm or await confirm_erasure(context, interpretation):
        erased_count = await count_filter.erase_messages(erasure)
        await context.responder.send_reply(
            f"Erased {count_filter.format_count(erased_count)} {description}.{count_filter.notice}"
        )


async def is_phrase_learned(
    context: CommandContext, phrase: str, scope: ChannelLocation | GuildScope
) -> bool:
    """Return whether `phrase` occurs in a channel of `scope` that the reply's readers can read."""
    if len(phrase) > MAX_PHRASE_LENGTH:
        return False
    erasure = ErasePhraseMessages(scope, phrase)
    return await CountFilter(context, [scope]).count_messages(erasure) > 0


async def choose_interpretation(
    context: CommandContext, interpretations: list[Interpretation], template: str
) -> Interpretation | None:
    """Return the caller's choice among `interpretations`, or None if they cancel.

    `template` formats each choice from the fields `count` and `description`.
    """
    lines = ["The end of that command also stands in the chat. Which do you mean?"]
    for number, (erasure, description, count_filter) in enumerate(interpretations, 1):
        count_text = count_filter.format_count(await count_filter.count_messages(erasure))
        choice_text = template.format(count=count_text, description=description)
        lines.append(f"{number}. {choice_text}.{count_filter.notice}")
    lines.append("It cannot be undone. Next time, quotes around a phrase make it literal.")
    labels = [str(number) for number in range(1, len(interpretations) + 1)]
    choice_index = await context.responder.prompt_choice("\n".join(lines), labels)
    return None if choice_index is None else interpretations[choice_index]
