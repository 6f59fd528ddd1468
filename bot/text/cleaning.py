"""Removal of Discord formatting, code blocks, spoilers, block quotes and links from a message."""

import re

import regex

from bot.text.links import find_link_start
from bot.text.sentences import is_month

NO_SPACE_MARKER = "\x01"
"""Prefix of a token that is joined to the previous token without a space."""
SPACE_MARKER = "\x02"
"""Placeholder for a space inside a token. Control characters are removed from all input."""
MAX_TOKEN_LENGTH = 100
"""Maximum length of a token, in characters."""
MIN_KEY_LENGTH = 20
"""Minimum length of a whitespace-delimited substring that can be an access key."""

MARKUP_PATTERN = r"<(?:@&?\d+|#\d+|a?:\w+:\d+|t:-?\d+(?::\w)?|id:[\w:-]+|/[\w\x02-]+:\d+)>"
"""A member, role or channel mention, custom emoji, timestamp, guild link or slash command."""
_SHRUG_PATTERN = r"¯\\+_\(ツ\)_/¯"
_EMOTICON_PATTERN = (
    r">?[:;=]['’]?[-^o]?(?:[()\[\]{}/\\|*<>]+|[DPpOoSsXx3$@]+)"  # eyes first: :-) ;P
    r"|[()\[\]D]-?[:;=]"  # mouth first: (: D:
    r"|</?3+"  # a heart
    r"|[-^oO0<>T*;xXuU]_+[-^oO0<>T*;xXuU]"  # upright: -_- o_O
    rf"|\\o/|{_SHRUG_PATTERN}"
)
ATOMIC_TOKEN_PATTERN = re.compile(rf"{MARKUP_PATTERN}|{_EMOTICON_PATTERN}|:\w\w+:")
"""A token that includes its punctuation: markup, an emoticon or an emoji `:shortcode:`."""

# ANSI escapes, control characters, bidi overrides, lone surrogates and byte order marks.
_CONTROL_PATTERN = re.compile(
    "\x1b\\[[0-9;]*[A-Za-z]|[\x00-\x08\x0e-\x1f\x7f-\x84\x86-\x9f\u202d\u202e\ud800-\udfff\ufeff]"
)
# Formatting that may span several words.
_SPAN_PATTERN = re.compile(
    rf"(?P<literal>{_SHRUG_PATTERN})"
    r"|\\(?P<escaped>[*_~|`>#\\])"
    r"|(?P<block>```.*?(?:```|\Z))"
    r"|``?(?P<code>[^`]+)``?"
    r"|\|\|.+?\|\|"  # a spoiler
    r"|\[[^\[\]\n]*\]\(\s?<?(?:\w+://|www\.)[^\s)]*(?: \"[^\"\n]{0,200}\")?\)?"  # a masked link
    r"|(?P<markup><@!\d+>|</[\w -]{1,100}:\d+>)",  # a nickname mention, or a slash command
    re.DOTALL,
)
# `>>>` quotes the rest of the message, and `>` the rest of the line.
_QUOTE_PATTERN = re.compile(r"^[ \t]*+(?:>>> (?s:.*)|>(?: .*)?$)", re.MULTILINE)
# The Markdown prefix of a heading, subtext or a bullet.
_LINE_PREFIX_PATTERN = re.compile(r"^[ \t]*+(?:(?:#{1,3}|-#|[-*]) +)+", re.MULTILINE)
# A number at the start of a line: a list item number or an ordinal.
_LINE_NUMBER_PATTERN = re.compile(r"^[ \t]*+(?P<number>\d{1,2})\. +(?=(?P<word>\S*))", re.MULTILINE)
# Emphasis markers at the start or end of a word. Doubled markers also match inside a word.
_EMPHASIS_PATTERN = re.compile(
    r"(?<![\w\\:])(?:[*_]|~~)++|(?<![*_~])(?:[*_]|~~)++(?![\w:])|\*\*+|~~+"
)
_EMPHASIS_PREFILTER = re.compile(r"[*_~|]")
# If one of these precedes a detected link, the link may start at an earlier offset.
_OBFUSCATION_PATTERN = regex.compile(r"[\p{Default_Ignorable_Code_Point}\\*]")
# `split` returns markup at odd indexes and the surrounding text at even indexes.
_MARKUP_SPLIT_PATTERN = re.compile(rf"({MARKUP_PATTERN})")


def clean_message(text: str) -> str:
    """Return `text` without code blocks, spoilers, masked links, block quotes or list markers.

    Line breaks are preserved.
    """
    if not text.isprintable():
        text = "\n".join(_CONTROL_PATTERN.sub("", text).splitlines()).replace("\xa0", " ")
    # Every `_SPAN_PATTERN` match contains one of these. `in` is faster than a character class.
    if "`" in text or "|" in text or "\\" in text or "<" in text or "]" in text:
        text = _SPAN_PATTERN.sub(_replace_span, text)
    if "\n" not in text and (text[:1].isalpha() or text.startswith("@")):
        return text
    text, prefix_count = _LINE_PREFIX_PATTERN.subn("", _QUOTE_PATTERN.sub("", text))
    return _remove_list_numbers(text, is_formatted=prefix_count > 0)


def clean_word(word: str) -> str:
    """Return the whitespace-free `word` without emphasis markers, truncated at its first link."""
    if word.isalpha() or ATOMIC_TOKEN_PATTERN.fullmatch(word):
        return word
    cleaned_word = ""
    for index, part in enumerate(_MARKUP_SPLIT_PATTERN.split(word)):
        cleaned_part = part
        is_markup = index % 2 == 1
        if not is_markup:
            if _EMPHASIS_PREFILTER.search(part):
                cleaned_part = _EMPHASIS_PATTERN.sub("", part).replace("||", "")
            if (link_start := find_link_start(cleaned_part)) is not None:
                if not _OBFUSCATION_PATTERN.search(cleaned_part, 0, link_start):
                    cleaned_word += cleaned_part[:link_start]
                break
        cleaned_word += cleaned_part
    return cleaned_word.replace("`", "'")


def is_clean(token: str) -> bool:
    """Return whether an imported `token` fits `MAX_TOKEN_LENGTH` and has only valid characters.

    Whitespace and control characters are invalid outside markup.
    """
    non_markup_text = _MARKUP_SPLIT_PATTERN.sub("", token)
    return (
        len(token) <= MAX_TOKEN_LENGTH
        and non_markup_text.split() in ([], [non_markup_text])
        and not _CONTROL_PATTERN.search(non_markup_text)
    )


def _replace_span(match: re.Match[str]) -> str:
    """Return the replacement text for a `match` of `_SPAN_PATTERN`."""
    if match["markup"]:
        return match["markup"].replace("!", "").replace(" ", SPACE_MARKER)
    if match["block"]:
        return "\n" if "\n" in match["block"] else " "
    return match["literal"] or match["escaped"] or match["code"] or " "


def _remove_list_numbers(text: str, is_formatted: bool) -> str:
    """Return `text` without the numbers of ordered-list items.

    A number at the start of a line is an ordinal ("3. Stock") unless `text` has headings or bullets
    (`is_formatted`), or another line starts with an equal or adjacent number.
    """
    numbers = [int(match["number"]) for match in _LINE_NUMBER_PATTERN.finditer(text)]
    if not numbers:
        return text
    distinct_numbers = set(numbers)
    is_sequence = len(distinct_numbers) < len(numbers) or any(
        number + 1 in distinct_numbers for number in distinct_numbers
    )
    if not (is_formatted or is_sequence):
        return text
    text = _LINE_NUMBER_PATTERN.sub(lambda match: match[0] if is_month(match["word"]) else "", text)
    return _LINE_PREFIX_PATTERN.sub("", text)  # A list item can be a heading.
