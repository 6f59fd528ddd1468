"""Output postprocessing: balances delimiters, strips command prefixes and escapes Markdown."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from bot.text.cleaning import ATOMIC_TOKEN_PATTERN, MARKUP_PATTERN, NO_SPACE_MARKER
from bot.text.tokenizer import join_tokens

_CLOSING_DELIMITERS = dict(zip("([{“«「『（【‘„", ")]}”»」』）】’“", strict=True))
"""Maps each opening bracket or quote to its closing character."""
_DELIMITER_CHARACTERS = re.escape(
    "\"'" + "".join(_CLOSING_DELIMITERS) + "".join(_CLOSING_DELIMITERS.values())
)
# A bracket or quote. The alternatives before `delimiter` consume false positives.
_DELIMITER_PATTERN = re.compile(
    rf"{MARKUP_PATTERN}"
    r"|[:;]-?[()]$"  # an emoticon at the end of a word
    r"|(?<=\w)['’](?=\w)"  # it's
    r"|['’](?=(?:em|til|cause|bout|\d0s)\b)"  # 'em, '90s
    rf"|(?P<delimiter>[{_DELIMITER_CHARACTERS}])"
)
# An apostrophe that ends a word: dogs', goin'.
_ELISION_PATTERN = re.compile(r"(?:(?<=s)|(?<=in))['’]", re.IGNORECASE)
# The Markdown prefix of a heading, subtext, a bullet or a block quote.
_LINE_PREFIX_PATTERN = re.compile(r"(?:#{1,3}|-#|[-*+]) |>")
# Markdown syntax that Discord interprets. Markup is matched only to skip it.
_MARKDOWN_PATTERN = re.compile(
    rf"{MARKUP_PATTERN}"
    r"|(?P<marker>[*`\\]|~(?=~)|(?<=~)~|\|(?=\|)|(?<=\|)\||(?<![^\W_])_|_(?![^\W_]))"
    r"|(?P<link>\](?=\())"  # the middle of a masked link
    r"|(?P<list>(?:(?<=\A\d)|(?<=\A\d\d))\.(?= ))"  # the period of a leading "17."
)


class _DelimiterPosition(NamedTuple):
    """Position of a bracket or quote in a token sequence."""

    token_index: int
    offset: int


def compile_command_pattern(prefixes: Sequence[str]) -> re.Pattern[str]:
    """Return a pattern that matches one of the command `prefixes` directly followed by a word."""
    alternatives = "|".join(map(re.escape, sorted(prefixes, key=len, reverse=True))) or "(?!)"
    return re.compile(rf"(?P<prefix>{alternatives})[A-Za-z][\w-]*(?:\s|$)", re.IGNORECASE)


def postprocess_sentence(tokens: Sequence[str], command_pattern: re.Pattern[str]) -> str:
    """Join `tokens` into text, removing unbalanced brackets and quotes.

    Also strip any leading Markdown line prefix, and any prefix that `command_pattern` matches.
    """
    text = join_tokens(_remove_delimiters(tokens, _find_unbalanced_delimiters(tokens)))
    while not ATOMIC_TOKEN_PATTERN.fullmatch(text.partition(" ")[0]):
        if match := command_pattern.match(text):
            text = text[match.end("prefix") :]
        elif match := _LINE_PREFIX_PATTERN.match(text):
            text = text[match.end() :].lstrip()
        else:
            break
    return text


def escape_markdown(text: str) -> str:
    """Escape `text` so that Discord displays it literally. Mentions and emoji still render."""
    return _MARKDOWN_PATTERN.sub(
        lambda match: "\\" + match[0] if match.lastgroup else match[0], text
    )


def has_markdown(text: str) -> bool:
    """Return whether `text` has a Markdown marker outside atomic tokens, as in `2*3`."""
    return any(
        escape_markdown(word) != word
        for word in text.split()
        if not ATOMIC_TOKEN_PATTERN.fullmatch(word)
    )


def _find_unbalanced_delimiters(tokens: Sequence[str]) -> list[_DelimiterPosition]:
    """Return the positions of the unmatched brackets and quotes in `tokens`."""
    unbalanced_positions: list[_DelimiterPosition] = []
    stack: list[tuple[str, _DelimiterPosition]] = []  # (closing delimiter, position)
    open_counts: Counter[str] = Counter()
    for index, token in enumerate(tokens):
        if token.isalnum() or ATOMIC_TOKEN_PATTERN.fullmatch(
            token.removeprefix(NO_SPACE_MARKER).rstrip(".,!?")
        ):
            continue
        for match in _DELIMITER_PATTERN.finditer(token):
            delimiter, position = match["delimiter"], _DelimiterPosition(index, match.start())
            if not delimiter:
                continue
            if open_counts[delimiter]:
                while stack[-1][0] != delimiter:  # an unclosed inner pair
                    closing_delimiter, inner_position = stack.pop()
                    open_counts[closing_delimiter] -= 1
                    unbalanced_positions.append(inner_position)
                stack.pop()
                open_counts[delimiter] -= 1
            elif _is_opening_delimiter(token, position.offset):
                closing_delimiter = _CLOSING_DELIMITERS.get(delimiter, delimiter)
                stack.append((closing_delimiter, position))
                open_counts[closing_delimiter] += 1
            elif not _ELISION_PATTERN.match(token, position.offset):
                unbalanced_positions.append(position)
    return unbalanced_positions + [position for _, position in stack]


def _is_opening_delimiter(token: str, offset: int) -> bool:
    """Return whether `token[offset]` can be the opening delimiter of a pair."""
    delimiter, previous_character = token[offset], token[offset - 1 : offset]
    if delimiter == "'":
        return not (previous_character.isalnum() or previous_character in tuple(".,!?"))
    return delimiter == '"' or delimiter in _CLOSING_DELIMITERS


def _remove_delimiters(tokens: Sequence[str], positions: list[_DelimiterPosition]) -> list[str]:
    """Return `tokens` without the characters at `positions`.

    A delimiter inside a word is replaced by a space, so that `f(x` does not become `fx` and
    `example.(net` does not become a link.
    """
    output_tokens = list(tokens)
    for index, offset in sorted(positions, reverse=True):
        prefix, suffix = output_tokens[index][:offset], output_tokens[index][offset + 1 :]
        is_inside_word = (
            prefix.rstrip(".:/@")[-1:].isalnum() and suffix.lstrip(".:/@")[:1].isalnum()
        )
        output_tokens[index] = prefix + (" " if is_inside_word else "") + suffix
    return [token for token in output_tokens if token.strip(NO_SPACE_MARKER)]
