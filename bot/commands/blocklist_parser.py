"""Parses and formats blocklist entries: phrases, members and roles."""

import csv
import re
from collections.abc import Iterator

from bot.commands.context import CommandContext
from bot.commands.usage import BARE_ID_PATTERN, parse_mention_id
from bot.errors import UserError
from bot.services.blocklist import MAX_BLOCK_COUNT, BlockedMember, Blocklist
from bot.types import ID_PATTERN

_MENTION_PATTERN = rf"<@[!&]?{ID_PATTERN}>|{BARE_ID_PATTERN}"
_QUOTATION_PATTERN = "(?:{})".format(
    "|".join(rf'{mark}[^{mark}"“”»」\n]++["”“»」]' for mark in '"“„«「')
)
"""A quotation cannot contain its own opening mark, so unclosed marks are scanned in linear time."""
_SEPARATOR_PATTERN = r"(?<![0-9]),|,(?![0-9])|[;\n\r\t，、；]"
"""A comma between digits, as in "1,000", is not a separator."""
_ENTRY_PATTERN = re.compile(rf" *+(?:({_QUOTATION_PATTERN}) *+|(.*?))(?:{_SEPARATOR_PATTERN}|\Z)")
_MEMBER_LIST_PATTERN = re.compile(rf"(?:(?:{_MENTION_PATTERN})\s*+)++")
_BULLET_PATTERN = re.compile(r"^(?:[-*•] |[0-9]{1,4}[.)] )")
_INVALID_WILDCARD_PATTERN = re.compile(r"^\*\w|\*\*$|\s\*$")
_IGNORED_LINE_PATTERN = re.compile(
    r"(?m)^[ \t]*+(?:#(?: .*)?|// .*|[-=_*#]{3,}|```.*|sep=.)[ \t]*$"  # comments and dividers
    r"|\A\s*+[^\n,;]*:[ \t]*+$"  # a title
)
_COLUMN_NAME_PATTERN = re.compile(r"(?i)(?:(?:bad|banned|blocked)[ _])?(?:word|phrase|term)s?")
"""Matches the header of the table column that contains the entries."""
_TITLE_PATTERN = re.compile(r'.+\n[ \t,;"]*\n\s*+(?=.+\n.)')
"""Matches a title row and an empty row, if at least two rows follow."""
_QUOTED_PREFIX_PATTERN = re.compile(r'"([^",;\n]+\*)"')
_MAX_SUMMARY_LENGTH = 250
_BLOCK_EVERYONE_MESSAGE = "Blocking all members is unsupported. Use `off all` and `mute all`."


def strip_quotes(text: str) -> str | None:
    """Return `text` without its enclosing quotes, or None if it is not a single quotation."""
    return text[1:-1] if re.fullmatch(_QUOTATION_PATTERN, text) else None


def extract_file_entries(text: str) -> str:
    """Return `text` without its title and comments. For a table, return only the entry column."""
    text = _IGNORED_LINE_PATTERN.sub("", text).strip()
    below_title = text[title.end() :] if (title := _TITLE_PATTERN.match(text)) else ""
    for table in (text, below_title):
        if (cells := _extract_entry_column(table)) is not None:
            text = "\n".join(cells)
            break
    return _QUOTED_PREFIX_PATTERN.sub(r"\1", text)  # Some spreadsheets quote every cell.


def _extract_entry_column(table: str) -> list[str] | None:
    """Return the cells of `table` below a header such as "word", or None if it has none."""
    header, *lines = table.split("\n")
    separator = next((character for character in "\t;," if character in header), "\t")
    column_names = [cell.strip(' "') for cell in header.split(separator)]
    indexes = (
        index for index, name in enumerate(column_names) if _COLUMN_NAME_PATTERN.fullmatch(name)
    )
    index = next(indexes, None)
    if index is None or (len(column_names) > 1 and not lines):
        return None
    if len(column_names) == 1:
        return lines
    try:
        rows = list(csv.reader(lines, delimiter=separator, skipinitialspace=True))
    except csv.Error as error:
        raise UserError(
            f"Cannot parse the attachment as CSV: {error}.", code="invalid_table"
        ) from None
    cells = (row[index] for row in rows if len(row) > index)
    return [f'"{cell}"' if re.search(_SEPARATOR_PATTERN, cell) else cell for cell in cells]


def parse_blocklist(text: str, guild_id: int) -> Blocklist:
    """Parse entries separated by commas, semicolons or line breaks. A quoted entry is literal.

    Raise `UserError` as soon as `text` has more than `MAX_BLOCK_COUNT` distinct entries.
    """
    entries: dict[str | BlockedMember, None] = {}
    for entry in _parse_entries(text):
        entries[entry] = None
        if len(entries) > MAX_BLOCK_COUNT:
            raise UserError(
                f"Too many entries: a list can have at most {MAX_BLOCK_COUNT:,}.",
                code="too_many_blocks",
            )
    members = [entry for entry in entries if isinstance(entry, BlockedMember)]
    if any(member.id == guild_id for member in members):  # the id of the @everyone role
        raise UserError(_BLOCK_EVERYONE_MESSAGE, code="cannot_block_everyone")
    return Blocklist.from_texts((entry for entry in entries if isinstance(entry, str)), members)


def _parse_entries(text: str) -> Iterator[str | BlockedMember]:
    seen_entries = set()
    for entry in split_entries(text):
        if entry in seen_entries:
            continue
        seen_entries.add(entry)
        if literal := strip_quotes(entry):
            yield literal.rstrip("*")
        elif _MEMBER_LIST_PATTERN.fullmatch(entry):
            for mention in re.finditer(_MENTION_PATTERN, entry):
                yield BlockedMember(parse_mention_id(mention[0]), is_role="&" in mention[0])
        else:
            _validate_unquoted_entry(entry)
            yield entry


def split_entries(text: str) -> Iterator[str]:
    """Yield the non-empty entries of `text`, without list bullets. Quotations stay quoted."""
    for match in _ENTRY_PATTERN.finditer(text):
        if entry := match[1] or _BULLET_PATTERN.sub("", match[2].strip()).strip('"'):
            yield entry


def format_entries(context: CommandContext, entries: Blocklist) -> str:
    """Return `entries` as one truncated line, with phrases as spoilers."""
    descriptions: list[str] = []
    for description in format_each_entry(context, entries, as_spoiler=True):
        if descriptions and len(", ".join([*descriptions, description])) > _MAX_SUMMARY_LENGTH:
            return f"{len(entries):,} entries: {', '.join(descriptions)} and so on"
        descriptions.append(description)
    return ", ".join(descriptions)


def format_each_entry(
    context: CommandContext, entries: Blocklist, *, as_spoiler: bool
) -> Iterator[str]:
    """Yield a description of each of `entries`. `as_spoiler` conceals the phrases."""
    for member in entries.members:
        yield f"the role <@&{member.id}>" if member.is_role else f"the member <@{member.id}>"
    for phrase, text in entries.phrases.items():
        display_text = text.removesuffix("*") if phrase.is_prefix else text
        quoted_text = f"“{context.responder.escape_text(display_text, as_spoiler=as_spoiler)}”"
        yield f"words beginning with {quoted_text}" if phrase.is_prefix else quoted_text


def _validate_unquoted_entry(entry: str) -> None:
    """Raise `UserError` if the unquoted `entry` is an unsupported mention or wildcard."""
    if entry in ("@everyone", "@here"):
        raise UserError(_BLOCK_EVERYONE_MESSAGE, code="cannot_block_everyone")
    if re.fullmatch(rf"<#{ID_PATTERN}>", entry):
        raise UserError(
            "A channel cannot be blocked. Use `off` and `mute` in that channel.",
            code="cannot_block_channel",
        )
    if "<@" in entry or entry.startswith("@"):
        raise UserError(
            "Invalid mention: select each member or role from the `@` list, and separate it from "
            "phrases with a comma. To block it as text, put it in quotes.",
            code="unresolved_mention",
        )
    if _INVALID_WILDCARD_PATTERN.search(entry):
        raise UserError(
            "Invalid wildcard: expected one `*` after the beginning of a word, as in `dingus*`.",
            code="invalid_wildcard",
        )
