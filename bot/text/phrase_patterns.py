"""Parses and matches the phrase patterns of `safeguards.toml`; docs/safeguards.md has the syntax.

Matching is bit-parallel. A set of offsets between words is one integer, in which bit `i` is the
offset before word `i`, and each node maps a set of start offsets to a set of end offsets. Nothing
backtracks: a node runs at most once per use in a pattern, whatever the message.
"""

import re
from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import reduce
from operator import or_
from typing import Protocol

SENTENCE_END = "."
CLAUSE_END = ","
MAX_GAP_WORDS = 20

_SYNTAX_TOKEN = re.compile(r"\{\w+\}|~\d+|[()\[\]|!^$]|[^()\[\]|!^$~{}]+|.")
_WORD_WITH_SUFFIXES = re.compile(r"(\w+)([(\[])([\w|]+)[)\]]")
_CLOSING_BRACKETS = {"(": ")", "[": "]"}


class WordIndex:
    """The offsets of each word of one message, as bit sets."""

    __slots__ = ("all_offsets", "boundaries", "gap_offsets", "offsets", "words")

    def __init__(self, words: Iterable[str]) -> None:
        offsets: dict[str, int] = {}
        bit = boundaries = 1
        for word in words:
            if word == CLAUSE_END:
                boundaries |= bit
            else:
                offsets[word] = offsets.get(word, 0) | bit
                bit <<= 1
        sentence_ends = offsets.get(SENTENCE_END, 0)
        self.offsets = offsets
        self.words = frozenset(offsets)
        self.all_offsets = 2 * bit - 1
        self.boundaries = boundaries | bit | sentence_ends | sentence_ends << 1
        self.gap_offsets = (bit - 1) & ~sentence_ends


class Pattern(Protocol):
    """A compiled phrase pattern that advances a bit set of word offsets."""

    keywords: frozenset[str]
    """Every match contains one of these words. Empty if there is no such set."""

    def advance(self, index: WordIndex, offsets: int, backward: bool) -> int:
        """Return the ends of matches that start at `offsets`, or the reverse if `backward`."""


def _step_over_word(offsets: int, word_offsets: int, backward: bool) -> int:
    return offsets >> 1 & word_offsets if backward else (offsets & word_offsets) << 1


class Choice:
    """Any of `words`, or any of `patterns`."""

    def __init__(self, patterns: Iterable[Pattern] = (), words: Iterable[str] = ()) -> None:
        self.words = frozenset(words)
        self.patterns: list[Pattern] = []
        for pattern in patterns:
            if isinstance(pattern, Choice):
                self.words |= pattern.words
                self.patterns += pattern.patterns
            else:
                self.patterns.append(pattern)
        keyword_sets = [pattern.keywords for pattern in self.patterns]
        self.keywords = reduce(or_, keyword_sets, self.words) if all(keyword_sets) else frozenset()

    def advance(self, index: WordIndex, offsets: int, backward: bool) -> int:
        word_offsets = 0
        for word in self.words & index.words:
            word_offsets |= index.offsets[word]
        result = _step_over_word(offsets, word_offsets, backward)
        for pattern in self.patterns:
            if not pattern.keywords or not pattern.keywords.isdisjoint(index.words):
                result |= pattern.advance(index, offsets, backward)
        return result

    def occurs_in(self, index: WordIndex) -> bool:
        return bool(self.advance(index, index.all_offsets, backward=False))


class _Concatenation:
    def __init__(self, patterns: Sequence[Pattern], common_words: frozenset[str]) -> None:
        self.patterns = patterns
        self.keyword_sets = sorted(  # The set that is least likely to occur comes first.
            (pattern.keywords for pattern in patterns if pattern.keywords),
            key=lambda words: (len(words & common_words), len(words), -min(map(len, words))),
        )
        self.keywords = self.keyword_sets[0] if self.keyword_sets else frozenset()

    def advance(self, index: WordIndex, offsets: int, backward: bool) -> int:
        for keywords in self.keyword_sets:
            if keywords.isdisjoint(index.words):
                return 0
        for pattern in reversed(self.patterns) if backward else self.patterns:
            if not (offsets := pattern.advance(index, offsets, backward)):
                break
        return offsets


class _Gap:
    """Up to `max_words` arbitrary words of one sentence."""

    keywords: frozenset[str] = frozenset()

    def __init__(self, max_words: int) -> None:
        self.max_words = max_words

    def advance(self, index: WordIndex, offsets: int, backward: bool) -> int:
        for _ in range(self.max_words):
            offsets |= _step_over_word(offsets, index.gap_offsets, backward)
        return offsets


class _Boundary:
    """The start or end of a clause."""

    keywords: frozenset[str] = frozenset()

    def advance(self, index: WordIndex, offsets: int, backward: bool) -> int:
        return offsets & index.boundaries


class _NegativeLookaround:
    """An offset at which `pattern` does not start (`lookahead`) or end, within the same clause."""

    keywords: frozenset[str] = frozenset()

    def __init__(self, pattern: Pattern, lookahead: bool) -> None:
        self.pattern = pattern
        self.lookahead = lookahead

    def advance(self, index: WordIndex, offsets: int, backward: bool) -> int:
        excluded = self.pattern.advance(index, index.all_offsets, backward=self.lookahead)
        return offsets & (~excluded | index.boundaries)


def requires_any_word(pattern: Pattern, words: frozenset[str]) -> bool:
    """Return whether every match of `pattern` contains one of `words`."""
    if isinstance(pattern, Choice):
        return pattern.words <= words and all(requires_any_word(p, words) for p in pattern.patterns)
    if isinstance(pattern, _Concatenation):
        return any(requires_any_word(part, words) for part in pattern.patterns)
    return False


def _expand_suffixes(match: re.Match[str]) -> str:
    stem, bracket, suffixes = match.groups()
    words = [stem + suffix for suffix in suffixes.split("|")]
    return f"({'|'.join([stem, *words] if bracket == '[' else words)})"


class PatternParser:
    """Parses the patterns of one language.

    `classes` maps a class name to its patterns. `split_words` must normalize literal text exactly
    as messages are normalized. `common_words` are avoided as keywords, which affects only speed.
    """

    def __init__(
        self,
        classes: Mapping[str, Sequence[str]],
        split_words: Callable[[str], list[str]],
        common_words: str,
    ) -> None:
        self.word_patterns: dict[str, Choice] = {}
        self._class_sources = classes
        self._classes: dict[str, Choice | None] = {}
        self._split_words = split_words
        self._common_words = frozenset(split_words(common_words))

    def parse_patterns(self, sources: Iterable[str]) -> Choice:
        """Return a pattern that matches any of `sources`. Raise `ValueError` if one is invalid."""
        patterns = []
        for source in sources:
            tokens = _SYNTAX_TOKEN.findall(_WORD_WITH_SUFFIXES.sub(_expand_suffixes, source))
            try:
                patterns.append(self._parse_choice(deque(tokens), closing_bracket=None))
            except ValueError as error:
                raise ValueError(f"pattern {source!r}: {error}") from None
        return Choice(patterns)

    def _parse_choice(self, tokens: deque[str], closing_bracket: str | None) -> Pattern:
        alternatives = [self._parse_concatenation(tokens)]
        while (token := tokens.popleft() if tokens else None) == "|":
            alternatives.append(self._parse_concatenation(tokens))
        if token != closing_bracket:
            raise ValueError(f"unbalanced brackets: expected {closing_bracket!r}, found {token!r}")
        return alternatives[0] if len(alternatives) == 1 else Choice(alternatives)

    def _parse_concatenation(self, tokens: deque[str]) -> Pattern:
        patterns: list[Pattern] = []
        while tokens and tokens[0] not in ("|", ")", "]"):
            if tokens[0] == "!":
                tokens.popleft()
                if not tokens or tokens[0][0] not in "({":
                    raise ValueError("expected ( or { after !")
                [operand] = self._parse_term(tokens)
                patterns.append(_NegativeLookaround(operand, lookahead=bool(patterns)))
            else:
                patterns += self._parse_term(tokens)
        if not patterns:
            raise ValueError(f"the alternative before {''.join(tokens)!r} is empty or ignored")
        return patterns[0] if len(patterns) == 1 else _Concatenation(patterns, self._common_words)

    def _parse_term(self, tokens: deque[str]) -> list[Pattern]:
        token = tokens.popleft()
        if token in _CLOSING_BRACKETS:
            choice = self._parse_choice(tokens, _CLOSING_BRACKETS[token])
            return [choice if token == "(" else Choice([choice, _Gap(0)])]
        if token in ("^", "$"):
            return [_Boundary()]
        if token in ("{", "}", "~"):
            raise ValueError(f"unexpected {token}; expected {{class_name}} or ~number")
        if token[0] == "~":
            if int(token[1:]) > MAX_GAP_WORDS:
                raise ValueError(f"gap {token} exceeds {MAX_GAP_WORDS} words")
            return [_Gap(int(token[1:]))]
        if token[0] == "{":
            return [self._get_class(token[1:-1])]
        words = [word for word in self._split_words(token) if word != CLAUSE_END]
        return [self.word_patterns.setdefault(word, Choice(words=[word])) for word in words]

    def _get_class(self, name: str) -> Choice:
        if name not in self._class_sources:
            raise ValueError(f"class {name!r} is undefined")
        if name not in self._classes:
            self._classes[name] = None
            self._classes[name] = self.parse_patterns(self._class_sources[name])
        if (pattern := self._classes[name]) is None:
            raise ValueError(f"class {name!r} refers to itself")
        return pattern
