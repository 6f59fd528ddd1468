"""Loads the word lists of the PII detectors from `bot/locales/*/pii.toml`."""

import re
from collections.abc import Iterable, Mapping
from functools import cache

from bot.errors import SetupError

type WordLists = Mapping[str, list[str]]
"""The lists of one language, by `table.key`."""

UNSPACED_LETTERS = r"\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u9fff"
"""Character class ranges of the scripts that are written without spaces."""
WORD_EDGE = r"(?!(?<=[a-zß-ӿ])[a-zß-ӿ])"
"""Matches in lower-case text, except between two Latin, Greek or Cyrillic letters.

Unlike `\\b`, it also matches between the words of a script without spaces.
"""

_SCHEMA = {
    "phone": "keywords connectors",
    "code": "keywords connectors",
    "password": "keywords ambiguous_keywords connectors adverbs prepositions final_connectors "
    "stop_words",
    "address": "formats streets ambiguous_streets keywords directions units stop_words",
    "common": "stop_words",
}
_LIST_NAMES = [f"{table}.{key}" for table, keys in _SCHEMA.items() for key in keys.split()]
_NEVER_MATCHES = "(?!)"


@cache
def load_languages() -> list[WordLists]:
    """Return the word lists of each locale directory that has a `pii.toml`."""
    from importlib.resources import files

    paths = [directory / "pii.toml" for directory in (files("bot") / "locales").iterdir()]
    return [
        parse_word_lists(path.read_text("utf-8"), str(path))
        for path in sorted(paths, key=str)
        if path.is_file()
    ]


def parse_word_lists(document: str, file_name: str) -> WordLists:
    """Parse the TOML in `document`. Raise `SetupError`, naming `file_name`, if it is invalid."""
    import tomllib

    try:
        tables = tomllib.loads(document)
    except tomllib.TOMLDecodeError as error:
        raise SetupError(
            f"{file_name} is not valid TOML: {error}", code="invalid_locale_file"
        ) from error
    word_lists: dict[str, list[str]] = {name: [] for name in _LIST_NAMES}
    for table_name, table in tables.items():
        if not isinstance(table, dict):
            raise SetupError(
                f"{file_name}: {table_name} must be a table.", code="invalid_locale_file"
            )
        for key, words in table.items():
            name = f"{table_name}.{key}"
            if name not in word_lists:
                raise SetupError(
                    f"{file_name}: unknown key {name}; expected one of {_LIST_NAMES}.",
                    code="invalid_locale_file",
                )
            if not isinstance(words, list) or not all(
                isinstance(word, str) and word.strip() for word in words
            ):
                raise SetupError(
                    f"{file_name}: {name} must be a list of non-empty strings.",
                    code="invalid_locale_file",
                )
            # The detectors see the Japanese long vowel mark as a dash, as phone numbers use it.
            word_lists[name] = [fold_case(word).replace("ー", "-") for word in words]
    for template in word_lists["address.formats"]:
        _validate_address_format(template, file_name)
    return word_lists


def _validate_address_format(template: str, file_name: str) -> None:
    placeholders = set(re.findall(r"\{\w*\}", template))
    if unknown := placeholders - {"{number}", "{name}", "{street}"}:
        raise SetupError(
            f"{file_name}: address.formats has unknown placeholder {min(unknown)}.",
            code="invalid_locale_file",
        )
    if "{number}" not in placeholders:
        raise SetupError(
            f"{file_name}: {template!r} in address.formats lacks {{number}}.",
            code="invalid_locale_file",
        )


def get_words(*list_names: str) -> frozenset[str]:
    """Return the union of the lists `list_names` over all languages."""
    return frozenset(
        word for language in load_languages() for name in list_names for word in language[name]
    )


def fold_case(text: str) -> str:
    """Return `text` in lower case, with every character at its original index."""
    return text.replace("İ", "i").lower()


def build_alternation(words: Iterable[str]) -> str:
    """Return a regex group that matches any of `words`, longest first."""
    ordered_words = sorted(words, key=lambda word: (-len(word), word))
    return f"(?:{'|'.join(map(re.escape, ordered_words)) or _NEVER_MATCHES})"
