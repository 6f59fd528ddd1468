"""JSON Lines, and JSON documents that hold a list of messages."""

import json
import re
from collections.abc import Iterator
from itertools import chain, islice
from typing import Any

import orjson

from bot.errors import FileError
from bot.parsers import fields, json_formats
from bot.parsers.decoding import Recognised, Text
from bot.parsers.json_stream import Document, fault
from bot.types import MessageRecord

_STRING = r'"(?:[^"\\\n]|\\.)*+'
# Either an opening that no sentence has, or nothing but JSON's tokens as far as the head goes.
_JSON = re.compile(
    rf"""(?P<preamble>\s*+(?:```|//).*+\n)?\s*+(?=[\[{{])(?:
        [\[\s]*+\{{\s*+(?:{_STRING}"|'\w+')\s*+:
      | \[\s*+{_STRING}"\s*+,\s*+"
      | (?:[\s\[\]{{}},:]|{_STRING}"|-?\d[\d.eE+-]*+|true|false|null)*+(?:{_STRING}\\?)?\s*+\Z
    )""",
    re.VERBOSE,
)
_CHUNKS_PER_LINE = 8  # enough for the longest line allowed
_OBJECT_LINE = re.compile(r'\s*\{\s*".*\}\s*$')


def recognise(text: Text) -> Recognised | None:
    """Return the source of a text that is JSON, or else None."""
    head, opening = text.head, text.opening
    if start := _JSON.match(head):
        if start["preamble"]:
            raise FileError(
                "line 1: a comment or a code fence comes before the JSON. Remove it.",
                code="invalid_json",
            )
        first = "".join(islice(text.chunks(), _CHUNKS_PER_LINE)).lstrip().partition("\n")[0]
        second = "".join(opening[1:2]) if first.startswith("{") else ""
        if not _is_line_record(first) and not _is_line_record(second):
            return _document(Document(text.chunks()).items(), head.lstrip().startswith("["))
    elif 2 * sum(1 for line in opening if _OBJECT_LINE.match(line)) <= len(opening):
        return None
    return "JSON Lines", _records(chain.from_iterable(text.pages()), _line, "line")


def _is_line_record(line: str) -> bool:
    try:
        item = json.loads(line)
    except RecursionError, ValueError:
        return False
    return isinstance(item, dict) and not item.keys() & {"messages", "chats"}


def _document(items: Iterator[Any], is_list: bool) -> Recognised:
    """Return the source of a document's list of messages, whose first tells what wrote it."""
    first = next(items, None)
    items = chain([first], items)
    for name, wrote, read in json_formats.APPS:
        if type(first) is dict and wrote(first):
            return name, _records(items, read, "record")
    if first is not None and not is_list:
        raise FileError(
            "record 1: the JSON has messages of an unknown shape.", code="unknown_json_format"
        )
    return "JSON list", _records(items, json_formats.any_item, "record")


def _records(items: Iterator[Any], read: fields.Reader, unit: str) -> Iterator[MessageRecord]:
    """Yield the records of some items. An error gives the item's number, after `unit`."""
    for number, item in enumerate(items, 1):
        try:
            if record := read(item):
                yield record
        except FileError as error:
            raise FileError(f"{unit} {number:,}: {error}", code=error.code) from None


def _line(line: str) -> MessageRecord | None:
    try:
        item = orjson.loads(line)
    except orjson.JSONDecodeError:
        # It refuses blank lines, the BOMs of joined files, lone surrogates and NaN.
        try:
            item = json.loads(line.lstrip("\ufeff").strip() or "null")
        except (RecursionError, ValueError) as error:
            raise FileError(fault(error), code="invalid_json") from None
    return json_formats.any_item(item)
