"""The commands that edit and list a guild's blocklist of phrases, members and roles."""

import asyncio
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

from bot.commands import blocklist_parser
from bot.commands.channel_selection import describe_models
from bot.commands.confirmation import (
    Interpretation,
    choose_interpretation,
    confirm_action,
    is_phrase_learned,
)
from bot.commands.context import CommandContext
from bot.commands.count_filter import CountFilter
from bot.commands.formatting import format_message_count
from bot.commands.registry import COMMON_OPTIONS, Access, HelpGroup, Option, command
from bot.errors import UserError
from bot.services.blocklist import MAX_PHRASE_LENGTH, Blocklist
from bot.services.erasures import BlockEntries
from bot.services.guild_locks import GuildLocks
from bot.services.rule_changes import UnblockEntries
from bot.types import GuildScope

MAX_LIST_BYTES = 1_000_000
"""Limit on the total size of one command's attachments."""
_PARSER_LOCKS = GuildLocks()
"""One guild uses at most one thread of the default executor, which also tokenizes messages."""
_PHRASE_OPTION = Option("Phrases, @members or @roles, with commas between them", "input_text")
_FILE_OPTION = Option("A text file with one on each line", None)


@command(
    "block",
    "[<phrase>] [confirm]",
    summary="Erase and keep out words, phrases, @members or @roles. Takes a list or a file.",
    details="Put commas or line breaks between the entries, or attach a text file. `dingus*` is "
    "every word that begins so. It holds in the whole server. I neither learn from nor answer a "
    "blocked member or role.",
    access=Access.ADMIN,
    group=HelpGroup.BLOCK,
    is_private=True,
    is_guild_wide=True,
    phrase=_PHRASE_OPTION,
    confirm=COMMON_OPTIONS["confirm"],
    file=_FILE_OPTION,
)
async def handle_block(
    context: CommandContext, input_text: str = "", confirm: bool = False
) -> None:
    """Block the entries in `input_text` and the attachments, and erase the matching messages."""
    guild = context.get_guild_scope()
    if context.attachments and context.is_text_command and input_text.lower() == "confirm":
        input_text, confirm = "", True
    file_text = await _read_attached_lists(context)
    count_filter = CountFilter(context, [guild], is_private=True)

    async def build_interpretation(text: str) -> Interpretation:
        entries = await _parse_entries(context, "block", text, file_text)
        description = blocklist_parser.format_entries(context, entries)
        return Interpretation(BlockEntries(guild, entries), description, count_filter)

    interpretation = await build_interpretation(input_text)
    if confirm and await _is_confirm_ambiguous(context, input_text, guild):
        interpretations = [await build_interpretation(f"{input_text} confirm"), interpretation]
        template = "Block {description}, erasing {count}"
        if not (choice := await choose_interpretation(context, interpretations, template)):
            return
        interpretation = choice
    elif not confirm:
        message_count = await count_filter.count_messages(interpretation.erasure)
        question = (
            f"This blocks {interpretation.description}, and erases "
            f"{format_message_count(message_count)} from {describe_models(context, guild)}."
            f"{count_filter.notice} It cannot be undone."
        )
        # A file always needs confirmation, because the caller has not seen how it was parsed.
        needs_confirmation = message_count or file_text or count_filter.has_hidden
        label = "Erase" if message_count else "Block"
        if needs_confirmation and not await confirm_action(context, question, label):
            return
    erased_count = await count_filter.erase_messages(interpretation.erasure)
    is_one_multiword_phrase = (
        len(input_text.split()) > 1
        and len([*blocklist_parser.split_entries(input_text)]) == 1
        and "<@" not in input_text
    )
    await context.responder.send_reply(
        f"Blocked in this server: {interpretation.description}. "
        f"Erased {format_message_count(erased_count)}.{count_filter.notice}",
        footer="Commas part the entries of a list." if is_one_multiword_phrase else "",
    )


@command(
    "unblock",
    "[<phrase>]",
    summary="Allow blocked phrases, @members or @roles again.",
    access=Access.ADMIN,
    group=HelpGroup.BLOCK,
    is_private=True,
    is_guild_wide=True,
    phrase=_PHRASE_OPTION,
    file=_FILE_OPTION,
)
async def handle_unblock(context: CommandContext, input_text: str = "") -> None:
    """Remove the entries in `input_text` and the attachments from the blocklist."""
    guild, rules = context.get_guild_scope(), context.services.rules
    file_text = await _read_attached_lists(context)
    entries = await _parse_entries(context, "unblock", input_text, file_text)
    stored_entries = await rules.get_blocklist(guild)  # Parses them outside the write lock.
    if len(entries) > 1 and not context.attachments and len(input_text) <= MAX_PHRASE_LENGTH:
        # A blocked phrase that contains commas matches without quotes.
        single_phrase = Blocklist.from_texts([input_text])
        entries = entries if single_phrase.subtract(stored_entries) else single_phrase
    unknown_entries = await rules.apply_change(UnblockEntries(guild, entries))
    unknown_text = blocklist_parser.format_entries(context, unknown_entries)
    notice = f"That was not blocked: {unknown_text}." if unknown_entries else ""
    if not (removed_entries := entries.subtract(unknown_entries)):
        raise UserError(
            f"{notice} `{context.command_prefix} blocked` lists the blocked entries.",
            code="not_blocked",
        )
    await context.responder.send_reply(
        f"Unblocked {blocklist_parser.format_entries(context, removed_entries)}. "
        f"The messages that were erased stay erased. {notice}"
    )


@command(
    "blocked",
    summary="List what is blocked, privately.",
    access=Access.ADMIN,
    group=HelpGroup.BLOCK,
    is_private=True,
)
async def handle_blocked(context: CommandContext) -> None:
    """Send the guild's blocklist to the caller privately."""
    entries = await context.services.rules.get_blocklist(context.channel.guild_scope)
    entry_texts = blocklist_parser.format_each_entry(context, entries, as_spoiler=False)
    lines = (f"\n- {entry_text}" for entry_text in entry_texts)
    list_text = await _run_in_thread(context, partial("".join, lines))
    await context.responder.send_private_reply(
        f"Blocked in the whole server that has <#{context.channel.id}>:{list_text or ' nothing.'}"
    )


async def _is_confirm_ambiguous(
    context: CommandContext, input_text: str, guild: GuildScope
) -> bool:
    """Return whether the last entry of `input_text` plus "confirm" is a learned phrase."""
    if not (context.is_text_command and input_text):
        return False
    if blocklist_parser.strip_quotes([*blocklist_parser.split_entries(input_text)][-1]):
        return False
    *_, last_entry = blocklist_parser.split_entries(f"{input_text} confirm")
    return "<@" not in last_entry and await is_phrase_learned(context, last_entry, guild)


async def _parse_entries(
    context: CommandContext, command_name: str, input_text: str, file_text: str
) -> Blocklist:
    """Return the entries of `input_text` and `file_text`, or raise `UserError` if it has none."""
    parse_text = partial(
        blocklist_parser.parse_blocklist, f"{input_text}\n{file_text}", context.channel.guild_id
    )
    if not (entries := await _run_in_thread(context, parse_text)):
        raise UserError(
            f"Usage: `{context.command_prefix} {command_name} <phrase>, <prefix>*, "
            "@member, @role`, or attach a text file with one entry per line.",
            code="invalid_usage",
        )
    return entries


async def _read_attached_lists(context: CommandContext) -> str:
    """Return the entries of all attachments, whose total size is limited to `MAX_LIST_BYTES`."""
    _check_list_size(sum(attachment.size for attachment in context.attachments))
    text = ""
    for attachment in context.attachments:
        with tempfile.TemporaryDirectory(prefix="markov-bot-") as directory:
            path = await attachment.fetch(Path(directory))
            text += await _run_in_thread(context, partial(_read_list, path, attachment.name))
        _check_list_size(len(text))
        text += "\n"
    return text.strip()


def _check_list_size(size: int) -> None:
    if size > MAX_LIST_BYTES:
        raise UserError(
            f"The attached lists exceed the size limit of {MAX_LIST_BYTES // 10**6} MB.",
            code="list_too_large",
        )


def _read_list(path: Path, file_name: str) -> str:
    from bot.parsers import read_file_text  # The parsers are slow to import, and rarely needed.

    with path.open("rb") as file:
        text = read_file_text(file, file_name, MAX_LIST_BYTES)
    return blocklist_parser.extract_file_entries(text)


async def _run_in_thread[T](context: CommandContext, function: Callable[[], T]) -> T:
    async with _PARSER_LOCKS.get_lock(context.channel.guild_id):
        return await asyncio.to_thread(function)
