"""Detects street addresses, with the unit, city and postcode next to them."""

import re
from functools import cache
from typing import NamedTuple

from bot.text.links import Span
from bot.text.pii_words import WORD_EDGE, WordLists, build_alternation, fold_case, load_languages
from bot.text.prefilters import has_standalone_number

# 14, 221b, 12-14 or 4/12, but no part of a word, a price, a time or a decimal. The lookbehinds
# follow the first digit so that `re` can skip to the candidate positions.
_HOUSE_NUMBER = (
    r"[0-9](?<![0-9a-z_$€£].)(?<![0-9][.,:].)[0-9]{0,4}+[a-z]?(?:[/-][0-9]{1,5}[a-z]?)?"
    r"(?![0-9a-z%]|[.,:][0-9])"
)
_NAME_WORD = r"(?:[^\W\d_](?:[^\W\d_]|['’-]){0,24}\.?|[0-9]{1,3}(?:st|nd|rd|th))"
_PLACEHOLDER = re.compile(r"(\{\w+\}| )")
# US, UK and Canadian forms, and the four to six digits of most other countries.
_POSTCODE = r"(?:\d{5}-\d{3,4}|\d{4,6}|[a-z]{1,2}\d[a-z\d]? ?\d[a-z]{2}|[a-z]\d[a-z] ?\d[a-z]\d)\b"
_SEPARATOR = r"\.?,? {1,2}"
_CONTEXT_LENGTH = 24
"""How many characters before an address are searched for a keyword or a unit."""


class _Grammar(NamedTuple):
    """The compiled address rules of one language."""

    formats: list[re.Pattern[str]]
    prefix: re.Pattern[str]
    suffix: re.Pattern[str]
    ambiguous_streets: frozenset[str]
    stop_words: frozenset[str]


def find_address_spans(text: str) -> list[Span]:
    """Return the spans of the street addresses in the space-joined tokens `text`."""
    if not has_standalone_number(text):
        return []
    lower_text = fold_case(text)
    spans = []
    for grammar in _compile_grammars():
        for pattern in grammar.formats:
            position = 0
            while match := pattern.search(lower_text, position):
                span = _resolve_span(match, text, grammar)
                if span:
                    spans.append(span)
                position = match.end() if span else match.start() + 1
    return spans


def _resolve_span(match: re.Match[str], text: str, grammar: _Grammar) -> Span | None:
    """Return the full span of the address that `match` is part of, or None if it is no address.

    `match` is on the lower-case copy of `text`.
    """
    start, end = match.span()
    fields = match.groupdict()
    name_words = fields.get("name", "").replace("’", "'").split()
    if not grammar.stop_words.isdisjoint(word.rstrip(".") for word in name_words):
        return None
    prefix = grammar.prefix.search(match.string, max(0, start - _CONTEXT_LENGTH), start)
    suffix = grammar.suffix.match(match.string, end)
    # Both patterns match the empty string.
    assert prefix
    assert suffix
    if fields.get("street") in grammar.ambiguous_streets:
        words = [word for word in text[start:end].split() if word[0].isalpha()]
        is_capitalized = all(word[0].isupper() for word in words)
        has_context = prefix[0] or suffix["unit"] or suffix["postcode"]
        if not (is_capitalized or has_context or len(fields.get("number", "")) > 1):
            return None
    return prefix.start("unit") if prefix["unit"] else start, suffix.end()


@cache
def _compile_grammars() -> list[_Grammar]:
    return [_compile_grammar(lists) for lists in load_languages() if lists["address.formats"]]


def _compile_grammar(lists: WordLists) -> _Grammar:
    street = build_alternation(lists["address.streets"] + lists["address.ambiguous_streets"])
    direction = build_alternation(lists["address.directions"])
    unit_word = build_alternation(lists["address.units"])
    unit = rf"(?:\b{unit_word}\.? {{0,2}}#?|# ?)(?:[a-z]?\d{{1,5}}[a-z]?|[b-h])\b"
    keyword = build_alternation(lists["address.keywords"])
    city_word = rf"(?!{build_alternation(lists['common.stop_words'])} ){_NAME_WORD}"
    city = rf"(?:{_SEPARATOR}{city_word}){{1,3}}?(?:{_SEPARATOR}[a-z]{{2,3}})?"  # with its state
    fields = {
        "number": _HOUSE_NUMBER,
        "name": rf"{_NAME_WORD}(?: {_NAME_WORD}){{0,2}}?",
        "street": street + WORD_EDGE,
    }
    return _Grammar(
        formats=[_compile_format(template, fields) for template in lists["address.formats"]],
        prefix=re.compile(rf"(?:{WORD_EDGE}{keyword}:? {{0,2}})?(?P<unit>{unit}{_SEPARATOR})?$"),
        suffix=re.compile(
            rf"(?: {street}\b)?(?:\.?,? {direction}(?![\w'’-]))?(?P<unit>{_SEPARATOR}{unit})?"
            rf"(?P<postcode>(?:{city})??{_SEPARATOR}{_POSTCODE})?"
        ),
        ambiguous_streets=frozenset(lists["address.ambiguous_streets"]),
        stop_words=frozenset(lists["address.stop_words"] + lists["common.stop_words"]),
    )


def _compile_format(template: str, fields: dict[str, str]) -> re.Pattern[str]:
    """Compile `template`, in which `{key}` stands for the pattern `fields[key]`."""
    pattern = ""
    for part in _PLACEHOLDER.split(template):
        if part == " ":
            pattern += ",? "
        elif part.startswith("{") and part.endswith("}"):
            field = part.strip("{}")
            group = f"(?P<{field}>"
            pattern += f"{'(?:' if group in pattern else group}{fields[field]})"
        else:
            pattern += re.escape(part)
    return re.compile(WORD_EDGE + pattern if template.startswith(("{name", "{street")) else pattern)
