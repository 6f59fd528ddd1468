"""Loads each language's `safeguards.toml`, normalizes messages and applies the rules to them."""

import re
import tomllib
import unicodedata
from collections.abc import Iterable, Iterator, Set
from contextlib import contextmanager
from functools import cached_property, partial
from itertools import islice, product
from pathlib import Path
from typing import NamedTuple

import msgspec

from bot.text.phrase_patterns import (
    CLAUSE_END,
    SENTENCE_END,
    Choice,
    PatternParser,
    WordIndex,
    requires_any_word,
)

FILE_NAME = "safeguards.toml"
SCORE_THRESHOLD = 4
"""A message is in a category if the weights of its matching rules sum to at least this."""
MIN_TRIGGER_WEIGHT = 2
"""Rules of lower weight are context: they count only once a rule of this weight has matched."""

_HEADER_END = re.compile(r"\n\[*(?:classes|rules)\b")

# In kana, Han and Thai, which have no spaces, each character is a word.
_UNSPACED = r"\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"
_TOKEN = re.compile(rf"[^\W_{_UNSPACED}]+|[{_UNSPACED}.,]")
_SEPARATORS = str.maketrans(
    dict.fromkeys("!?。", SENTENCE_END) | dict.fromkeys(';:()\n"“”—、', CLAUSE_END)
)
_ASCII_SEPARATORS = bytes(
    ord(_SEPARATORS.get(code, chr(code) if chr(code).isalnum() or chr(code) in ".," else " "))
    for code in range(256)
)
_INVISIBLE = re.compile(r"[\u00ad\u0300-\u036f\u200b-\u200f\u2060\ufeff]")
_MARKUP = re.compile(r"https?://\S+|<(?:[@#][!&]?|a?:\w{1,32}:)\d+>|\|\||\*\*+|~~")
_ELLIPSIS = re.compile(r"\.\.+")
_STRETCHED_LETTER = re.compile(r"([^ .0-9])\1\1")
_MASKED_LETTER = re.compile(r"[01345@$!*](?:[a-z]|(?<=[a-z][013]))")
_OBFUSCATED_WORD = re.compile(r"[^\W_]+(?:[@$!*][^\W_]+)*")
_CHARACTER_RUN = re.compile(r"(.)\1{2,}|.")
_LOOKALIKES = {"0": "o", "1": "il", "3": "e", "4": "a", "5": "s", "@": "a", "$": "s", "!": "i"} | {
    "*": "aeiou"
}
_MAX_OBFUSCATED_LENGTH = 40
_MAX_SPELLING_CANDIDATES = 25


class _RuleSource(msgspec.Struct, forbid_unknown_fields=True):
    phrases: list[str]
    weight: int = SCORE_THRESHOLD
    unless: list[str] = []
    cumulative: bool = False


class _Header(msgspec.Struct, forbid_unknown_fields=True):
    """The part of a file before its classes and rules, which is parsed eagerly."""

    spellings: dict[str, str] = {}
    required_words: dict[str, str] = {}
    ignored_words: str = ""
    typo_tolerant_words: str = ""
    common_words: str = ""


class _Body(msgspec.Struct, forbid_unknown_fields=True):
    rules: dict[str, list[_RuleSource]]
    classes: dict[str, list[str]] = {}


class _Rule(NamedTuple):
    phrases: Choice
    weight: int
    unless: Choice

    def matches(self, index: WordIndex) -> bool:
        return (
            not self.phrases.keywords.isdisjoint(index.words)
            and self.phrases.occurs_in(index)
            and not self.unless.occurs_in(index)
        )


class _Category(NamedTuple):
    triggers: list[_Rule]
    contexts: list[_Rule]
    vocabulary: Set[str]

    def compute_score(self, index: WordIndex) -> int:
        score = sum(rule.weight for rule in self.triggers if rule.matches(index))
        if score:
            score += sum(rule.weight for rule in self.contexts if rule.matches(index))
        return score


def _fold_text(text: str) -> str:
    """Return `text` without case, accents, invisible characters, links and Discord markup."""
    if not text.isascii():
        text = unicodedata.normalize("NFC", _INVISIBLE.sub("", unicodedata.normalize("NFKD", text)))
    return _MARKUP.sub("", text.casefold())


def _split_tokens(folded_text: str) -> list[str]:
    if ".." in folded_text:
        folded_text = _ELLIPSIS.sub(CLAUSE_END, folded_text)
    if not folded_text.isascii():
        return _TOKEN.findall(folded_text.translate(_SEPARATORS))
    # The same tokens, three times as fast.
    text = folded_text.encode().translate(_ASCII_SEPARATORS).decode()
    return text.replace(".", " . ").replace(",", " , ").split()


def _generate_typos(word: str) -> Iterator[str]:
    """Yield `word` with one letter after the first dropped, doubled or swapped with the next."""
    for index in range(1, len(word)):
        prefix, letter, suffix = word[:index], word[index], word[index + 1 :]
        yield prefix + suffix
        yield prefix + letter * 2 + suffix
        yield prefix + suffix[:1] + letter + suffix[1:]


def _compile_rules(
    parser: PatternParser, source: _RuleSource, required_words: frozenset[str]
) -> list[_Rule]:
    """Return one rule, or one for each phrase if `source.cumulative`."""
    phrases = [parser.parse_patterns([phrase]) for phrase in source.phrases]
    for phrase, pattern in zip(source.phrases, phrases, strict=True):
        if not pattern.keywords:
            raise ValueError(f"pattern {phrase!r}: no word is mandatory")
        is_trigger = source.weight >= MIN_TRIGGER_WEIGHT
        if required_words and is_trigger and not requires_any_word(pattern, required_words):
            raise ValueError(f"pattern {phrase!r}: can match without any of required_words")
    unless = parser.parse_patterns(source.unless)
    groups = phrases if source.cumulative else [Choice(phrases)]
    return [_Rule(group, source.weight, unless) for group in groups]


def _restore_spelling(vocabulary: Set[str], match: re.Match[str]) -> str:
    """Return the word of `vocabulary` that `match` stretches ("dieee") or masks ("k!ll")."""
    word = match[0]
    if len(word) > _MAX_OBFUSCATED_LENGTH or (
        word.isalpha() and not _STRETCHED_LETTER.search(word)
    ):
        return word
    options = [
        (run[1] * 2, run[1]) if run[1] else _LOOKALIKES.get(run[0], run[0])
        for run in _CHARACTER_RUN.finditer(word)
    ]
    candidates = map("".join, islice(product(*options), _MAX_SPELLING_CANDIDATES))
    return next(filter(vocabulary.__contains__, candidates), word)


def _split_obfuscated_tokens(folded_text: str, vocabulary: Set[str]) -> list[str]:
    return _split_tokens(_OBFUSCATED_WORD.sub(partial(_restore_spelling, vocabulary), folded_text))


class _Language:
    """One file's rules, compiled by category on first use. Its spellings affect no other file."""

    def __init__(self, path: Path, categories: Set[str]) -> None:
        self._path = path
        self._known_categories = categories
        self._categories: dict[str, _Category] = {}
        with self._prefix_errors():
            text = path.read_text("utf-8")
            offset = match.start() if (match := _HEADER_END.search(f"\n{text}")) else len(text)
            self._header = header = msgspec.convert(tomllib.loads(text[:offset]), _Header)
        # The padding keeps the line numbers in syntax errors correct.
        self._body_text = "\n" * text.count("\n", 0, offset) + text[offset:]

        self._replacements: dict[str, list[str]] = {}
        for word in _fold_text(header.typo_tolerant_words).split():
            self._replacements |= {typo: [word] for typo in _generate_typos(word)}
        for word in _fold_text(header.typo_tolerant_words).split():
            self._replacements.pop(word, None)
        for standard_form, variants in header.spellings.items():
            words = _split_tokens(_fold_text(standard_form))
            self._replacements |= dict.fromkeys(_fold_text(variants).split(), words)
        self._replacements |= {word: [] for word in _fold_text(header.ignored_words).split()}
        self._required_words = {
            name: frozenset(self._split_words(words)) - {CLAUSE_END}
            for name, words in header.required_words.items()
        }
        self._keywords = {
            name: self._add_spellings(words) for name, words in self._required_words.items()
        }

    @contextmanager
    def _prefix_errors(self) -> Iterator[None]:
        try:
            yield
        except ValueError as error:
            raise ValueError(f"{self._path}: {error}") from None

    @cached_property
    def _body(self) -> _Body:
        body = msgspec.convert(tomllib.loads(self._body_text), _Body)
        if unknown := {*body.rules, *self._required_words} - self._known_categories:
            raise ValueError(
                f"unknown categories {sorted(unknown)}; expected {sorted(self._known_categories)}"
            )
        return body

    def get_keywords(self, name: str) -> frozenset[str]:
        """Return the tokens, in every spelling, without which category `name` cannot match."""
        if name not in self._keywords:
            rules = self.get_category(name).triggers
            words = frozenset[str]().union(*(rule.phrases.keywords for rule in rules))
            self._keywords[name] = self._add_spellings(words)
        return self._keywords[name]

    def get_category(self, name: str) -> _Category:
        if name not in self._categories:
            with self._prefix_errors():
                self._categories[name] = self._compile_category(name)
        return self._categories[name]

    def _compile_category(self, name: str) -> _Category:
        parser = PatternParser(self._body.classes, self._split_words, self._header.common_words)
        required_words = self._required_words.get(name, frozenset())
        rules = [
            rule
            for source in self._body.rules.get(name, [])
            for rule in _compile_rules(parser, source, required_words)
        ]
        return _Category(
            triggers=[rule for rule in rules if rule.weight >= MIN_TRIGGER_WEIGHT],
            contexts=[rule for rule in rules if rule.weight < MIN_TRIGGER_WEIGHT],
            vocabulary=parser.word_patterns.keys() | self._replacements.keys(),
        )

    def _add_spellings(self, keywords: frozenset[str]) -> frozenset[str]:
        return keywords.union(
            token for token, words in self._replacements.items() if not keywords.isdisjoint(words)
        )

    def _split_words(self, text: str) -> list[str]:
        return self.normalize_tokens(_split_tokens(_fold_text(text)))

    def normalize_tokens(self, tokens: list[str]) -> list[str]:
        return [word for token in tokens for word in self._replacements.get(token, (token,))]


class RuleSet:
    """The rules of every language in `locales_directory`, all applied at once.

    Each method raises `ValueError`, naming the file, if a part that it reads is malformed or has
    rules outside `categories`.
    """

    def __init__(self, locales_directory: Path, categories: Iterable[str]) -> None:
        self._categories = frozenset(categories)
        paths = sorted(locales_directory.glob(f"*/{FILE_NAME}"))
        self._languages = [_Language(path, self._categories) for path in paths]

    def compile_all(self) -> None:
        """Compile and validate every rule now, instead of on first use."""
        for language, name in product(self._languages, sorted(self._categories)):
            language.get_category(name)
            language.get_keywords(name)

    def find_category(self, text: str, categories: Iterable[str]) -> str | None:
        """Return the first of `categories` for which `text` scores enough in any one language."""
        text = _fold_text(text)
        if not (tokens := _split_tokens(text)):
            return None
        is_obfuscated = _STRETCHED_LETTER.search(text) or _MASKED_LETTER.search(text)
        for name in categories:
            for language in self._languages:
                keywords = language.get_keywords(name)
                if is_obfuscated:
                    tokens = _split_obfuscated_tokens(text, keywords)
                if keywords.isdisjoint(tokens):
                    continue
                category = language.get_category(name)
                if is_obfuscated:
                    tokens = _split_obfuscated_tokens(text, category.vocabulary)
                index = WordIndex(language.normalize_tokens(tokens))
                if category.compute_score(index) >= SCORE_THRESHOLD:
                    return name
        return None
