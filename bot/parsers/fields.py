"""From a JSON object or a table row to a record, by the names of its fields."""

import re
import unicodedata
from collections.abc import Callable
from datetime import datetime
from functools import lru_cache
from typing import Any

from bot.errors import FileError
from bot.parsers.decoding import MAX_TEXT
from bot.types import MessageRecord

# Each in order of preference, spelled as `label` returns them.
TEXT = ("content", "contents", "text", "message")
ID = ("id", "messageid")
AUTHOR = ("authorid", "userid", "author", "user", "username", "sender", "from", "name")
TIME = ("timestamp", "date", "datetime", "time", "createdat", "ts")
MAX_NAME = 100
NO_TEXT = "named content, message or text"

type Reader = Callable[[Any], MessageRecord | None]  # gives None for an item that teaches nothing

_LONGEST_ID = 30
_SNOWFLAKES = range(10**16, 2**63)
_KEYS = range(-(2**63), 0)
_SURROGATE = re.compile("[\ud800-\udfff]")
_PUNCTUATION = re.compile(r"[\W_]+")
new = tuple.__new__  # Skips the Python frame of Record(), on the path of every message.


def label(name: str) -> str:
    """Reduce a field's name or a keyword to its letters and digits, in lower case."""
    return _PUNCTUATION.sub("", unicodedata.normalize("NFKC", name[:MAX_NAME])).casefold()


def snowflake(value: object, allowed: range = _SNOWFLAKES) -> int:
    """Return a Discord id, given as a number or a string, or 0 for anything not `allowed`."""
    if isinstance(value, str) and len(value) < _LONGEST_ID:
        digits = value.strip().removesuffix(".0")
        value = int(digits) if digits.removeprefix("-").isdecimal() else 0
    return value if isinstance(value, int) and value in allowed else 0


def text_of(value: object) -> str:
    """Return a message's text, trimmed and without lone surrogates."""
    if not isinstance(value, str):
        if isinstance(value, dict | list):
            raise FileError("the text is a list or an object, not a string.", code="invalid_record")
        return "" if value is None else str(value)
    if len(value) > MAX_TEXT:
        raise FileError(
            f"the message is longer than {MAX_TEXT:,} characters.", code="message_too_long"
        )
    return (value if value.isascii() else _SURROGATE.sub("", value)).strip()


def stamp(*parts: object) -> str:
    """Join what tells a message from others with its text, however it was spaced."""
    words = " ".join(" ".join([str(part) for part in parts if part]).split())
    return words if words.isascii() else _SURROGATE.sub("", words)


@lru_cache(maxsize=32)
def reader(names: tuple[str, ...]) -> Reader | None:
    """Return the reader of objects with these keys, or None if no key names a text."""
    keys = {label(name): name for name in names}
    text_key, id_key, author_key, time_key, key_key, tokens_key = (
        next((keys[name] for name in wanted if name in keys), None)
        for wanted in (TEXT, ID, AUTHOR, TIME, ["key"], ["tokens"])
    )
    if text_key is None:
        return None

    def read(item: dict[str | None, Any]) -> MessageRecord | None:
        if not (text := text_of(item[text_key])):
            return None
        author, speaker = _author(str(item[author_key] or "")[:MAX_NAME]) if author_key else (0, "")
        number = snowflake(item[id_key]) if id_key else 0
        if key_key and not number:
            number = snowflake(item[key_key], _KEYS)
        mark = "" if number else speaker
        if not number and (id_key or time_key):
            mark = stamp(item.get(id_key), time_key and _instant(item[time_key]), speaker)
        tokens = _tokens(item[tokens_key]) if tokens_key else None
        return new(MessageRecord, (text, number, author, 0, mark, tokens, speaker))

    return read


@lru_cache(maxsize=4096)
def _author(name: str) -> tuple[int, str]:
    """Return an author's Discord id, or 0, and what tells them from other speakers."""
    number = snowflake(name)
    return number, stamp(number or name)


def _tokens(value: Any) -> list[str] | None:
    try:
        "".join(value).encode()
    except TypeError, UnicodeError:
        return None
    return value if isinstance(value, list) else None


def _instant(value: object) -> object:
    """Spell an ISO time the same in every time zone, taking UTC where it names none."""
    try:
        time = datetime.fromisoformat(str(value).strip())
        if offset := time.utcoffset():
            time -= offset
    except ValueError, OverflowError:
        return value
    return time.isoformat()[:19]
