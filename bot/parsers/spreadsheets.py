"""CSV and TSV with a text column: DiscordChatExporter's, the data package's and any other."""

import csv
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, islice

from bot.errors import FileError
from bot.parsers import decoding, fields, system_messages
from bot.parsers.decoding import MAX_RECORD, MAX_TEXT, Recognised, Text
from bot.types import MessageRecord

type Rows = Iterator[tuple[int, list[str]]]
_SEPARATORS = ",;\t|"
_TITLE_LINES = 20
_COMPANIONS = {*fields.ID, *fields.AUTHOR, *fields.TIME, "attachments"}
_HEADING = re.compile(r"(?!\s)[^.!?<\n]{1,40}|[\w.:+@ -]{1,40}(?<=\d)")
# A sentence, or the time of a chat log's line on which somebody wrote "text".
_NO_HEADING = re.compile(r"^\s*(?:\S+\s+){4}\S|\d:\d\d")
_EXPORTER = "DiscordChatExporter CSV"


def recognise(text: Text) -> Recognised | None:
    """Return the source of a text that has a header with a text column, or else None."""
    for skipped, separator, names, rows in _candidates(text.head, trim=True):
        if not (read := fields.reader(tuple(names))) or any(map(_NO_HEADING.search, names)):
            continue
        labels = set(map(fields.label, names))
        fitting = sum(len(row) == len(names) for row in rows)
        if len(names) == 1:
            # One word may as well be the first line of plain text.
            table = not skipped and separator == "," and fitting == len(rows) > 0
            table = table and names[0].strip().lower() in fields.TEXT
        else:
            table = bool(labels & _COMPANIONS) or 2 * fitting > len(rows) >= skipped
        if not table:
            continue
        kind = "TSV" if separator == "\t" else "CSV"
        if labels >= {"date", "content"} and labels & {"author", "authorid"}:
            kind = _EXPORTER
        elif labels >= {"id", "timestamp", "contents"}:
            kind = "Discord data package CSV"
        return kind, _records(_rows(text, skipped, separator), read, kind)
    return None


def refuse_textless(head: str) -> None:
    """Refuse a table that would otherwise be learned as plain text, numbers, names and all.

    Sentences with commas differ from it in the space after each comma, or in their number.
    """
    for skipped, _, names, rows in _candidates(head, trim=False):
        headings = [name for name in names if name]
        if (
            len(headings) > 1
            and all(map(_HEADING.fullmatch, headings))
            and len(rows) * len(names) > 2
            and len(rows) > skipped
            and sum(len(row) == len(names) for row in rows) >= 0.9 * len(rows)
        ):
            raise FileError(
                f"line {skipped + 1}: the table has no column {fields.NO_TEXT}.",
                code="no_text_column",
            )


def _candidates(head: str, trim: bool) -> Iterator[tuple[int, str, list[str], list[list[str]]]]:
    """Yield each line that might be a header: its index, a separator, its cells and later rows."""
    lines = [line.rstrip(" ") + "\n" for line in head.split("\n")]  # as `_rows` reads them
    for skipped, line in enumerate(lines[:_TITLE_LINES]):
        for separator in [mark for mark in _SEPARATORS if mark in line] or [","]:
            rows = csv.reader(lines[skipped:], delimiter=separator, skipinitialspace=trim)
            with suppress(csv.Error):
                names = next(rows)
                yield skipped, separator, names, list(filter(_has_text, islice(rows, 50)))


def _has_text(row: list[str]) -> bool:
    return any(map(str.strip, row))


def _rows(text: Text, skipped: int, separator: str) -> Rows:
    """Yield the rows that are not blank, each with the number of its first line."""
    number, size = skipped + 1, 0

    def bounded() -> Iterator[str]:
        nonlocal size
        for line in islice(chain.from_iterable(text.pages()), skipped, None):
            size += len(line) + 1
            if size > MAX_RECORD:
                raise decoding.too_long(f"line {number:,}", "row", MAX_RECORD)
            yield line.rstrip(" ") + "\n"

    rows = csv.reader(bounded(), delimiter=separator, skipinitialspace=True, strict=True)
    try:
        for row in rows:
            if _has_text(row):
                yield number, row
            number, size = skipped + rows.line_num + 1, 0
    except csv.Error as error:
        if "field limit" in str(error):
            raise decoding.too_long(f"line {number:,}", "cell", MAX_TEXT) from None
        cause = "a quoted cell is cut short or has a quote that is not doubled"
        raise FileError(f"line {number:,}: {cause}.", code="invalid_table") from None


def _records(rows: Rows, read: fields.Reader, kind: str) -> Iterator[MessageRecord]:
    _, names = next(rows, (0, []))
    width = max((index for index, name in enumerate(names, 1) if name.strip()), default=0)
    for number, row in rows:
        try:
            if len(row) < width or _has_text(row[len(names) :]):
                raise FileError(
                    f"the header has {width} columns, but this row has {len(row)}.",
                    code="invalid_table",
                )
            record = None if row == names else read(dict(zip(names, row, strict=False)))
        except FileError as error:
            raise FileError(f"line {number:,}: {error}", code=error.code) from None
        if record and kind == _EXPORTER:
            written = system_messages.without_exporters(record.text)
            record = record if written == record.text else record._replace(text=written)
        if record and record.text:
            yield record
