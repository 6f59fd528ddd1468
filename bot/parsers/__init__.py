"""Streaming parsers for seed files. CONTRIBUTING.md explains how to add a format."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from typing import BinaryIO

from bot.errors import FileError
from bot.parsers import fields, json_parser, plain_text, spreadsheets, transcript
from bot.parsers.decoding import Text
from bot.types import MessageRecord

# Each takes a file's `Text`, judges its start, and returns None or a `Recognised`.
# The first to recognise a file reads it, so the surest signs come first.
_RECOGNISERS = (json_parser.recognise, spreadsheets.recognise, transcript.recognise)


def parse_file(
    file: BinaryIO, name: str, limit: int | None = None
) -> tuple[str, str, Iterator[MessageRecord]]:
    """Return a seekable file's format, its encoding and, lazily, the messages that people wrote.

    `name` appears in errors only, and `limit` is the most bytes allowed once unpacked. A file that
    is damaged, too big, of no known format or without messages raises FileError, here or during
    iteration: no record can be trusted until the last has been read.
    """
    with _naming(name):
        text = Text(file, limit)
        source = next(filter(None, (recognise(text) for recognise in _RECOGNISERS)), None)
        if not source:
            spreadsheets.refuse_textless(text.head)
            transcript.refuse_unparsed(text)
    kind, records = source or ("plain text", plain_text.records(text))
    return kind, text.encoding, _at_least_one(records, name, kind)


def read_file_text(file: BinaryIO, name: str, limit: int) -> str:
    """Return the whole of a small text file, in any encoding that `read` takes."""
    with _naming(name):
        return "".join(Text(file, limit).chunks())


def _at_least_one(
    records: Iterator[MessageRecord], name: str, kind: str
) -> Iterator[MessageRecord]:
    with _naming(name):
        if not (first := next(records, None)):
            hint = f" That takes a key {fields.NO_TEXT}." if kind.startswith("JSON") else ""
            raise FileError(
                f"read as {kind}, it holds no messages with text.{hint}", code="no_messages_in_file"
            )
        yield from chain([first], records)


@contextmanager
def _naming(name: str) -> Iterator[None]:
    """Put a file's name before the readers' errors, which leave it out."""
    try:
        yield
    except FileError as error:
        raise FileError(f"{name}: {error}", code=error.code) from None
