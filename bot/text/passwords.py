"""Detects a password by the keyword before it, as in "wifi password is correcthorse"."""

import re
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from bot.text.links import Span
from bot.text.pii_words import UNSPACED_LETTERS, WORD_EDGE, build_alternation, fold_case, get_words

_MIN_LENGTH = 4
_MIN_UNASSIGNED_LENGTH = 6
"""The minimum length of a plain word that counts as a password without a connector."""
_PUNCTUATION = ".,!?;:…\"'“”„‘’«»()[]{}<>"
_SENTENCE_BOUNDARY = "  "
"""A boundary token is empty, so the joined tokens have two spaces there."""
_DIGIT_OR_INNER_SYMBOL = re.compile(r"\d|\w[!@#$%^&*]\w")


class _Grammar(NamedTuple):
    keyword: re.Pattern[str]
    assignment: re.Pattern[str]
    """What separates a keyword from its value. It always matches."""
    value: re.Pattern[str]
    ambiguous_keywords: frozenset[str]
    stop_words: frozenset[str]


def has_password_keyword(text: str) -> bool:
    """Return whether `text` contains a password keyword, possibly inside a longer word."""
    text = text.lower()
    for keyword in _load_minimal_keywords():  # noqa: SIM110 (runs per message; `any` is slower)
        if keyword in text:
            return True
    return False


def find_password_spans(text: str) -> list[Span]:
    """Return the spans of the passwords that follow a keyword in the space-joined tokens `text`."""
    if not has_password_keyword(text):
        return []
    text = fold_case(text)
    keywords = _compile_grammar().keyword.finditer(text)
    return [span for keyword in keywords for span in _find_values(keyword)]


def _find_values(keyword: re.Match[str]) -> Iterator[Span]:
    """Yield the span of each word of the password that follows `keyword`."""
    grammar, text = _compile_grammar(), keyword.string
    assignment = grammar.assignment.match(text, keyword.end())
    if not assignment or not (value := grammar.value.match(text, assignment.end())):
        return
    is_ambiguous = keyword[0] in grammar.ambiguous_keywords
    is_assigned = bool(assignment["operator"] or assignment["connector"])
    is_last_word = value.end() == len(text.rstrip()) or text.startswith(
        _SENTENCE_BOUNDARY, value.end()
    )
    if assignment[0].endswith(_SENTENCE_BOUNDARY) and not (is_assigned and is_last_word):
        return
    word = value[0].strip(_PUNCTUATION)
    if len(word) < _MIN_LENGTH or (is_ambiguous and not is_assigned):
        return
    if _DIGIT_OR_INNER_SYMBOL.search(word):
        yield value.span()
    elif assignment["operator"] or (is_assigned and not is_ambiguous):
        # A passphrase continues to the next stop word or the end of the sentence.
        while value and _is_candidate(value[0]):
            yield value.span()
            value = grammar.value.match(text, value.end() + 1)
    elif is_last_word and not is_ambiguous:
        is_long_word = len(word) >= _MIN_UNASSIGNED_LENGTH and word.isalpha()
        if is_long_word and _is_candidate(word):
            yield value.span()


def _is_candidate(token: str) -> bool:
    """Return whether `token` is a word that is not a stop word."""
    word = token.strip(_PUNCTUATION).replace("’", "'")
    return any(map(str.isalnum, word)) and word not in _compile_grammar().stop_words


@cache
def _load_minimal_keywords() -> list[str]:
    """Return the password keywords that contain no other keyword."""
    keywords = get_words("password.keywords", "password.ambiguous_keywords")
    return [word for word in keywords if not any(other in word for other in keywords - {word})]


@cache
def _compile_grammar() -> _Grammar:
    def build_group(*keys: str) -> str:
        words = get_words(*(f"password.{key}" for key in keys))
        return f"{build_alternation(words)}{WORD_EDGE}"

    connector = rf" ?{build_group('connectors')}"
    assignment = (
        rf"(?:(?: {build_group('prepositions')}(?: [^ :=]{{1,30}}){{1,3}}?)?"
        rf"(?=[\"']? ?[:=]| -+>? |{connector})"
        rf"(?P<connector>{connector}(?: {build_group('adverbs')}){{0,2}})?"
        r"(?P<operator>[\"']? ?(?::|=>?)| -+>?(?= ))?"
        rf"| {build_group('final_connectors')}(?= )|(?= )) {{0,2}}"
    )
    return _Grammar(
        keyword=re.compile(rf"(?<!\d){WORD_EDGE}{build_group('keywords', 'ambiguous_keywords')}"),
        assignment=re.compile(assignment),
        value=re.compile(rf"[^ {UNSPACED_LETTERS}]+"),
        ambiguous_keywords=get_words("password.ambiguous_keywords"),
        stop_words=get_words("password.stop_words", "common.stop_words"),
    )
