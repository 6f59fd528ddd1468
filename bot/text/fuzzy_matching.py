"""Fuzzy word matching: words that differ only in accents, a suffix or one edit."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from enum import IntEnum, auto
from functools import cache
from os.path import commonprefix

from bot.text.phrases import extract_search_terms, normalize_dotless_i
from bot.text.segmentation import is_unspaced

_MAX_SUFFIX_LENGTH = 3
_MIN_WORD_LENGTH = 3
"""A shorter word does not match with a suffix: "inn" is not an inflection of "in"."""
_MIN_STEM_LENGTH = 4
"""Shorter stems do not match if they differ by one edit or have different suffixes."""
_ACCENTED_RANGES = (range(0xC0, 0x250), range(0x370, 0x500), range(0x1E00, 0x2000))
"""Code point ranges of the non-ASCII Latin, Greek and Cyrillic letters."""
_DOTTED_I = "İ".casefold()


class MatchRank(IntEnum):
    """Type of a fuzzy match. A lower value is a closer match."""

    ACCENTS = auto()
    """Only diacritics differ, which Turkish and Greek capitals also lose: `cafe` and `café`."""
    SUBSTRING = auto()
    """One word contains the other: `orage` and `l'orage`, `猫` and `猫が`."""
    EXTRA_CHARACTER = auto()
    """One word has an extra final letter or syllable: `cat` and `cats`, `학교` and `학교에`."""
    TYPO = auto()
    SUFFIX = auto()
    """The words have a common stem: `party` and `parties`."""


def get_match_rank(query_word: str, candidate_word: str) -> MatchRank | None:
    """Return the closest type of match between `query_word` and `candidate_word`, or None."""
    folded_query, folded_candidate = _fold_word(query_word), _fold_word(candidate_word)
    if folded_query == folded_candidate:
        return MatchRank.ACCENTS
    if is_unspaced(query_word):
        return MatchRank.SUBSTRING if query_word in candidate_word else None
    if folded_query in _extract_subwords(candidate_word) or folded_candidate in _extract_subwords(
        query_word
    ):
        return MatchRank.SUBSTRING
    stem = commonprefix([folded_query, folded_candidate])  # noqa: RUF071 (not paths)
    shorter, longer = sorted((folded_query[len(stem) :], folded_candidate[len(stem) :]), key=len)
    is_stem_whole_word = not shorter and _count_letters(stem) >= _MIN_WORD_LENGTH
    if is_stem_whole_word and len(longer) == 1:
        return MatchRank.EXTRA_CHARACTER
    if len(folded_query) >= _MIN_STEM_LENGTH and _is_single_edit(shorter, longer):
        return MatchRank.TYPO
    if (is_stem_whole_word or _count_letters(stem) >= _MIN_STEM_LENGTH) and len(
        longer
    ) <= _MAX_SUFFIX_LENGTH:
        return MatchRank.SUFFIX
    return None


def generate_variants(word: str) -> set[str]:
    """Return likely fuzzy matches of `word`, for exact lookup without a vocabulary scan."""
    folded_word = _fold_word(word)
    splits = [(word[:index], word[index:]) for index in range(len(word))]
    return {
        folded_word,
        folded_word + "s",
        folded_word.replace("i", _DOTTED_I),
        folded_word.replace("i", _DOTTED_I, 1),
        *_extract_subwords(word),
        *(prefix for prefix, _ in splits[-_MAX_SUFFIX_LENGTH:]),
        *(prefix + suffix[1:] for prefix, suffix in splits),
        *(prefix + suffix[1:2] + suffix[0] + suffix[2:] for prefix, suffix in splits),
    } - {""}


def build_glob_patterns(word: str) -> list[str]:
    """Return glob patterns that cover the fuzzy matches of `word`.

    A different suffix or a single edit leaves one half of `word` unchanged.
    """
    folded_word = _fold_word(word)
    if is_unspaced(word):
        return [f"*{_build_accent_glob(word)}*"]
    midpoint = len(folded_word) // 2
    is_long = midpoint and _count_letters(folded_word) >= _MIN_STEM_LENGTH
    prefix, suffix = (
        (folded_word[:midpoint], folded_word[midpoint:]) if is_long else (folded_word, folded_word)
    )
    return [f"{_build_accent_glob(prefix)}*", f"*{_build_accent_glob(suffix)}"]


def is_wordlike(word: str) -> bool:
    """Return whether fuzzy matching applies to `word`: not to numbers, mentions or emoji."""
    return any(map(str.isalpha, word)) and not any(
        character.isdigit() or character in "@<:" for character in word
    )


def _fold_word(word: str) -> str:
    return "".join(normalize_dotless_i(extract_search_terms(word)))


def _extract_subwords(word: str) -> list[str]:
    """Return the search terms of `word` that have at least `_MIN_WORD_LENGTH` characters."""
    return [
        term
        for term in normalize_dotless_i(extract_search_terms(word))
        if len(term) >= _MIN_WORD_LENGTH
    ]


def _count_letters(text: str) -> int:
    """Return the NFD length of `text`, in which a Korean syllable has two or three letters."""
    return len(unicodedata.normalize("NFD", text))


def _is_single_edit(shorter: str, longer: str) -> bool:
    """Return whether `shorter` and `longer` differ by one edit at index 0.

    An edit is an insertion, a substitution or a transposition.
    """
    transposed = longer[1:2] + longer[:1] + longer[2:]
    is_substitution = len(shorter) == len(longer) and shorter[1:] == longer[1:]
    return is_substitution or shorter in (longer[1:], transposed)


def _build_accent_glob(letters: Iterable[str]) -> str:
    """Return a glob pattern that matches `letters` with any diacritics."""
    accent_table = _build_accent_table()
    return "".join(
        f"[{letter}{accent_table.get(letter, '')}]" if letter.isalpha() else "?"
        for letter in letters
    )


@cache
def _build_accent_table() -> dict[str, str]:
    accent_table: defaultdict[str, str] = defaultdict(str)
    for code_points in _ACCENTED_RANGES:
        for letter in filter(str.islower, map(chr, code_points)):
            accent_table[_fold_word(letter)] += letter
    return dict(accent_table)
