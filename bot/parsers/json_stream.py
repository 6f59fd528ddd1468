"""The items of a JSON document's list, parsed one at a time."""

import json
import re
from collections.abc import Iterator
from typing import Any

from bot.errors import FileError
from bot.parsers.decoding import MAX_RECORD, too_long

_SOLID = re.compile(r"[^ \t\n]")
_parse = json.JSONDecoder().raw_decode


class Document:
    """A window that slides over a document, always wide enough for the longest record allowed."""

    def __init__(self, chunks: Iterator[str]) -> None:
        self._chunks, self._whole = chunks, False
        self._window, self._at, self._line = "", 0, 1

    def items(self) -> Iterator[Any]:
        """Yield the items of the top-level list, or of the top-level object's `messages`."""
        yield from self._list() if self._peek() == "[" else self._messages()
        if self._peek():
            raise FileError(
                f"{self._place(self._at)}: more follows the end of the JSON.", code="invalid_json"
            )

    def _messages(self) -> Iterator[Any]:
        found = False
        for _ in self._members("{", "}"):
            key = self._value()
            self._take(":")
            if key == "messages" and self._peek() == "[":
                found = True
                yield from self._list()
            elif key == "chats":
                raise FileError(
                    "it holds all the chats of an account. Export a single chat.",
                    code="multiple_chats",
                )
            else:
                self._value()
        if not found:
            raise FileError(
                "it is JSON of an unknown shape, with no list of messages.",
                code="unknown_json_format",
            )

    def _list(self) -> Iterator[Any]:
        return (self._value() for _ in self._members("[", "]"))

    def _members(self, opener: str, closer: str) -> Iterator[None]:
        """Stop before each member of a list or an object, for the caller to read it."""
        self._take(opener)
        if self._peek() != closer:
            yield
            while self._peek() == ",":
                self._at += 1
                yield
        self._take(closer)

    def _take(self, mark: str) -> None:
        if (found := self._peek()) != mark:
            cause = f"damaged (expecting '{mark}')" if found else "cut short"
            raise FileError(f"{self._place(self._at)}: the JSON is {cause}.", code="invalid_json")
        self._at += 1

    def _value(self) -> Any:
        self._peek()
        start = self._at
        try:
            value, self._at = _parse(self._window, start)
        except json.JSONDecodeError as error:
            end = len(self._window) if error.msg.startswith("Unterminated") else error.pos
            if end - start > MAX_RECORD:
                raise too_long(self._place(start), "record", MAX_RECORD) from None
            raise FileError(
                f"{self._place(error.pos)}: {fault(error)}", code="invalid_json"
            ) from None
        except (RecursionError, ValueError) as error:
            raise FileError(f"{self._place(start)}: {fault(error)}", code="invalid_json") from None
        if self._at - start > MAX_RECORD:
            raise too_long(self._place(start), "record", MAX_RECORD)
        return value

    def _peek(self) -> str:
        """Move past white space and return the next character, or "" at the end."""
        while True:
            solid = _SOLID.search(self._window, self._at)
            self._at = solid.start() if solid else len(self._window)
            if self._whole or len(self._window) - self._at > MAX_RECORD:
                return solid[0] if solid else ""
            self._slide()

    def _slide(self) -> None:
        self._line += self._window.count("\n", 0, self._at)
        parts = [self._window[self._at :]]
        while not self._whole and sum(map(len, parts)) < 2 * MAX_RECORD:
            chunk = next(self._chunks, None)
            self._whole = chunk is None
            parts.append(chunk or "")
        self._window, self._at = "".join(parts), 0

    def _place(self, at: int) -> str:
        line = self._line + self._window.count("\n", 0, at)
        return f"line {line:,}"


def fault(error: RecursionError | ValueError) -> str:
    """Say why the parser gave up, without quoting what it read."""
    if isinstance(error, RecursionError):
        return "the JSON is nested too deeply."
    if not isinstance(error, json.JSONDecodeError):
        return "a number in the JSON is too long."
    if error.msg.startswith("Unterminated") or error.pos >= len(error.doc):
        return "the JSON is cut short."
    cause = error.msg.removesuffix(" at")
    return f"the JSON is damaged ({cause[0].lower()}{cause[1:]})."
