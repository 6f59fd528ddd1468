"""Finds the tokens that contain private data, even if it is obfuscated or spans several."""

import re
import unicodedata
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Sequence
from functools import cache, lru_cache
from itertools import accumulate

import regex

from bot.text.cleaning import MARKUP_PATTERN, MIN_KEY_LENGTH, NO_SPACE_MARKER
from bot.text.links import Span, find_link_spans
from bot.text.passwords import find_password_spans, has_password_keyword
from bot.text.prefilters import count_digits, has_run, is_simple

# Private data matches this, follows a password keyword, or is as long as a key. Most chat does not.
_PRIVATE_DATA_PREFILTER = re.compile(
    r"""[\x01$/.:@(\[{!#%^&*0-9-] (?:
      (?<=[0-9])                                        # a digit
    | (?<=[\x01$]) | (?<=\S@)                           # glue, `$`, or `@` inside a word
    | (?<=\.) [^\s.] | (?<=:) [^\s.()DPp]               # a dot or a colon inside a word
    | (?<=\w[!#%^&*]) \w                                # a symbol inside a password
    | (?<=-) \w{4,6}-                                   # the middle of a game key
    | (?<=[(\[{]) (?i:dot) | (?<=[gG]/) | (?<=[gG][ ]/)  # an obfuscated link
    )""",
    re.VERBOSE,
)
# Non-ASCII characters that normalize to an ASCII character or to the empty string.
_LOOKALIKE = regex.compile(
    r"[[\p{Nd}\p{Pd}\p{Me}\p{Default_Ignorable_Code_Point}\p{NFKC_QC=N}−ー•·・]--\p{ASCII}]",
    regex.V1,
)
_INVISIBLE = regex.compile(r"[\p{Default_Ignorable_Code_Point}\p{Me}]")
# Dashes, and the other characters that separate the groups of a number.
_DASH = regex.compile(r"[\p{Pd}−ー•·・]")
# Mentions and emoji, whose ids and names would look like numbers and keys.
_DISCORD_MARKUP = re.compile(rf"{MARKUP_PATTERN}|(?<= ):(?!\w*\d{{7}})\w{{2,32}}:(?!\S)")
# Markdown that Discord does not render: an escaping backslash, and emphasis around part of a word.
_MARKDOWN_MARKER = re.compile(
    r"\\(?=[^\w\s])|\*\*++|__++|~~++|`|\|\||\*(?=[.@:/])|(?<=[.@:/])[*_]|_(?=[./])"
    r"|\*(?P<emphasized>[A-Za-z]++)\*"
)
# A dot that is escaped to prevent a link: `[.]`, `(dot)`.
_DEFANGED_DOT = re.compile(r"[(\[{](?:\.|dot)[)\]}]|(?<=[a-z0-9])。(?=[a-z0-9])", re.IGNORECASE)
# Every match of the three patterns above contains a match of this. Most text skips them.
_OBFUSCATION_PREFILTER = re.compile(
    r"""[<:\\*_~`|(\[{。] (?:
      (?<=[<\\*~`|。]) | (?<=[ ]:) \w | (?<=_) [_./] | (?<=[.@:/]_) | (?<=[(\[{]) [.dD]
    )""",
    re.VERBOSE,
)


def find_private_tokens(tokens: Sequence[str]) -> set[int]:
    """Return the indexes of the `tokens` that contain private data or are part of it.

    Private data is a link, a network or street address, a key, a password, or a card, phone, bank
    or identity number. `tokens` may be one word, a sentence or a whole message, from any release.
    """
    text = " " + " ".join(tokens)
    if is_simple(text) and not _passes_prefilter(text):
        return set()
    text = _normalize_text(text).replace(" " + NO_SPACE_MARKER, "")
    if not text.isascii() and not _passes_prefilter(text):
        return set()
    spans = []
    for detect in _load_detectors(count_digits(text) > 0):
        spans += detect(text)
    if not spans:
        return set()
    normalized_tokens = [
        _normalize_text(" " + token).replace(" " + NO_SPACE_MARKER, "") for token in tokens
    ]
    end_offsets = list(accumulate(map(len, normalized_tokens)))
    private_indexes: set[int] = set()
    for start, end in spans:
        private_indexes.update(
            range(bisect_right(end_offsets, start), bisect_left(end_offsets, end) + 1)
        )
    return {index for index in private_indexes if tokens[index]}


def _passes_prefilter(text: str) -> bool:
    """Return whether `text`, which is simple or normalized, could contain private data."""
    if _PRIVATE_DATA_PREFILTER.search(text) or has_password_keyword(text):
        return True
    ascii_text = text if text.isascii() else text.encode("ascii", "ignore").decode()
    return has_run(ascii_text, MIN_KEY_LENGTH)


@cache
def _load_detectors(has_digits: bool) -> list[Callable[[str], list[Span]]]:
    """Return the detectors that apply. They are slow to compile, so they are imported lazily."""
    from bot.text.addresses import find_address_spans
    from bot.text.numbers import find_number_spans
    from bot.text.secret_detection import find_key_spans

    detectors: list[Callable[[str], list[Span]]] = [
        find_link_spans,
        find_key_spans,
        find_password_spans,
    ]
    return [*detectors, find_number_spans, find_address_spans] if has_digits else detectors


def _normalize_text(text: str) -> str:
    """Return `text` with lookalike characters mapped to ASCII and obfuscation removed.

    No substitution crosses a space, so tokens can be normalized joined or individually.
    """
    if not text.isascii():
        text = _LOOKALIKE.sub(lambda match: _normalize_character(match[0]), text)
    if not _OBFUSCATION_PREFILTER.search(text):
        return text
    text = _DISCORD_MARKUP.sub("<>", text)
    text = _MARKDOWN_MARKER.sub(r"\g<emphasized>", text)
    return _DEFANGED_DOT.sub(".", text)


@lru_cache(maxsize=1024)
def _normalize_character(character: str) -> str:
    """Map `٧` to `7`, `ａ` to `a`, and an invisible `character` to the empty string."""
    if character.isdecimal():
        return str(int(character))
    if _INVISIBLE.match(character):
        return ""
    if _DASH.match(character):
        return "-"
    normalized = unicodedata.normalize("NFKC", character)
    return normalized if len(normalized) == 1 else character
