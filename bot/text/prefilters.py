"""Fast prefilters, which let most messages skip the slower tokenization steps."""

import re

_NON_SIMPLE_CHARACTER = re.compile(r"[^\x00-\x7fÀ-ɏΆ-ҁҊ-ӿ«»‘-„…]")
_NON_DIGIT_BYTES = bytes(range(256)).translate(None, b"0123456789")
_NON_SPACE_TO_X_TABLE = b"x" * ord(" ") + b" " + b"x" * (255 - ord(" "))
_CHARACTER_CLASS_TABLE = bytes(
    ord("0" if character.isdigit() else "x" if character.isalpha() else " ")
    for character in map(chr, range(256))
)


def is_simple(text: str) -> bool:
    """Return whether `text` has only ASCII, Latin, Greek, Cyrillic, quotes and ellipses.

    Such a text has no emoji, no invisible character, and no lookalike of a digit or a dot.
    """
    return text.isascii() or not _NON_SIMPLE_CHARACTER.search(text)


def count_digits(text: str) -> int:
    """Return the number of ASCII digits in `text`."""
    return len(text.encode("ascii", "ignore").translate(None, _NON_DIGIT_BYTES))


def has_run(text: str, length: int) -> bool:
    """Return whether `text` has `length` consecutive characters without a space."""
    if len(text) < length:
        return False
    mask = text.encode("ascii", "replace").translate(_NON_SPACE_TO_X_TABLE)
    return mask.find(b"x" * length) >= 0


def has_standalone_number(text: str) -> bool:
    """Return whether `text` has an ASCII digit that does not follow an ASCII letter or digit."""
    mask = f" {text}".encode("ascii", "replace").translate(_CHARACTER_CLASS_TABLE)
    return mask.find(b" 0") >= 0
