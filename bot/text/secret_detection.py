"""Detects access keys, game keys and passwords by their characters."""

import re

from bot.text.cleaning import MIN_KEY_LENGTH
from bot.text.links import Span
from bot.text.prefilters import count_digits

# An access key: a long run with several character class transitions, or without a separator.
_KEY_RUN = re.compile(rf"(?<![A-Za-z0-9+/=_-])[A-Za-z0-9+/=_-]{{{MIN_KEY_LENGTH},}}")
_CLASS_TRANSITION = re.compile(r"\d(?=[A-Za-z])|[a-z](?=[A-Z][A-Z0-9]|[A-Z][a-z][A-Z])")
_ALPHANUMERIC_RUN = re.compile(rf"[A-Za-z0-9]{{{MIN_KEY_LENGTH},}}")
_MAX_WORD_LENGTH = 31

# A game key: three or more short groups, with dashes or (if each has a digit) spaces between them.
_DASHED_GROUPS = re.compile(r"(?<![a-z0-9])[a-z0-9]{4,6}(?:-[a-z0-9]{4,6}\b){2,}", re.IGNORECASE)
_MIXED_GROUP = r"(?=[a-z]{0,4}\d)(?=\d{0,4}[a-z])[a-z0-9]{4,5}\b"
_SPACED_GROUPS = re.compile(rf"\b{_MIXED_GROUP}(?:(?: -)? {_MIXED_GROUP}){{2,}}", re.IGNORECASE)
_SPACED_KEY_PREFILTER = re.compile(r"[0-9][A-Za-z]{0,4}(?: (?:- )?[A-Za-z0-9]{4,5}\b){2}")
_MIN_GROUP_COUNT = 3
_ALTERNATING = re.compile(r"[a-z]\d+[a-z]|\d[a-z]+\d", re.IGNORECASE)
_CONSONANT_RUN = re.compile(r"[b-df-hj-np-tv-xz]{4}", re.IGNORECASE)
_YEAR = re.compile(r"(?:19|20)\d\d")

_MIN_PASSWORD_LENGTH = 8
# A word that is long enough for a key or a password, and is neither alphabetic nor an `@name`.
_CANDIDATE_WORD = re.compile(
    rf" (?=[^ ]{{{_MIN_PASSWORD_LENGTH}}})"
    rf"(?!(?:[A-Za-z']{{1,{MIN_KEY_LENGTH - 1}}}+|@\w{{1,{MIN_KEY_LENGTH - 1}}}+)[,.:?!]?(?![^ ]))"
    r"([^ ]+)"
)
# Every password has a digit or a symbol for a letter.
_PASSWORD_PREFILTER = re.compile(r"[0-9$]|@[sS]")
# A long enough run of the characters that passwords are made of, unless it is part of a path.
_PASSWORD_RUN = re.compile(
    rf"(?<![A-Za-z0-9!@#$%^&*?+_./\\-])[A-Za-z0-9!@#$%^&*?+_.-]{{{_MIN_PASSWORD_LENGTH},}}"
)
# A generated password may also hold brackets. It has only short runs of letters or digits.
_GENERATED_PASSWORD = re.compile(
    r"(?=.*[a-z][A-Z])(?=(?:.*?[A-Za-z]\d){2})(?!.*(?:[a-z]{3}|\d{3}|/))[!-~]+"
)
_PASSWORD_FEATURE = re.compile(
    r"""
      [a-z]\d++[a-z]++(?:[-_][a-z]++)?\d  # digits inside it, and again later: Tr0ub4dor
    | [a-z0-9][!@#$%^&*?]++[a-z0-9]       # a symbol inside it: MyDog$Rex77
    | [a-z0-9][@#$%^&*]$                  # or at its end: Hunter22$
    | [a-z]{4}\d{1,4}!$                   # a word, a number and `!`: Summer2024!
    | p[a4]ssw[o0]r?d|qwerty
    """,
    re.IGNORECASE | re.VERBOSE,
)
# A symbol, both cases, and a digit between letters: letM31n!
_ALL_CHARACTER_CLASSES = re.compile(r"(?=.*[!@#$%^&*])(?=.*[a-z])(?=.*[A-Z]).*[A-Za-z]\d+[A-Za-z]")
# A segment of a word is one symbol, a number, or letters up to a change of case: get, HTML, 5, Tag.
_SEGMENT = re.compile(r"[A-Z]?[a-z]++|[A-Z]+(?![a-z])|\d++|.")
_WORD_SEPARATOR = re.compile(r"[-_.+]")
_MIN_RANDOM_SEGMENTS = 5
_MAX_MEAN_SEGMENT_LENGTH = 2.7
# Without a digit, a password needs symbols that stand for letters: Pa$$word, P@ssword.
_SYMBOL_FOR_LETTER = re.compile(r"[a-z]\$+[a-z]{2}|p@ss", re.IGNORECASE)
_DIGIT = re.compile(r"\d")
_LETTER = re.compile(r"[A-Za-z]")
_MIN_LETTER_COUNT = 4
# Numbers with units, which also mix digits, letters and symbols: 1080p@60fps, 1h30m15s, 2d6+1d4.
_QUANTITIES = re.compile(
    r"(?:\W*+\d++(?:[kmgt]?(?:b|hz)|fps|min|ms|px|off|[cm]m|in|[dhikmpsx])?)++\W*", re.I
)
# An addressed username: `@n3o_2k` or `n3o_2k:`.
_ADDRESSED_NAME = re.compile(r"@[\w-]+[.!?]*|[\w-]+:")
_HEXADECIMAL = re.compile(r"0x[0-9a-f]+\W*", re.IGNORECASE)
_FILE_OR_VERSION = re.compile(r"\.(?:[a-z][a-z0-9]{0,3}|[A-Z]{2,4})\W*+$|\d\.\d|\.\.")


def find_key_spans(text: str) -> list[Span]:
    """Return the spans of the keys and passwords in `text`, which has a space before each token."""
    spans: list[Span] = []
    for word in _CANDIDATE_WORD.finditer(text):
        start = word.start(1)
        spans += [(start + key.start(), start + key.end()) for key in _find_keys(word[1])]
    if count_digits(text) >= _MIN_GROUP_COUNT and _SPACED_KEY_PREFILTER.search(text):
        runs = _SPACED_GROUPS.finditer(text)
        spans += [run.span() for run in runs if _count_alternating_groups(run[0].split()) > 1]
    return spans


def _find_keys(word: str) -> list[re.Match[str]]:
    keys = []
    if len(word) >= MIN_KEY_LENGTH:
        keys += [run for run in _KEY_RUN.finditer(word) if _is_access_key(run[0])]
    if word.count("-") > 1:
        keys += [run for run in _DASHED_GROUPS.finditer(word) if _is_game_key(run[0])]
    if _PASSWORD_PREFILTER.search(word) and not _ADDRESSED_NAME.fullmatch(word):
        if len(word) < MIN_KEY_LENGTH and (
            generated_password := _GENERATED_PASSWORD.fullmatch(word)
        ):
            return [generated_password]
        keys += [run for run in _PASSWORD_RUN.finditer(word) if _is_password(run[0])]
    return keys


def _is_access_key(run: str) -> bool:
    return len(_CLASS_TRANSITION.findall(run)) > 1 or any(
        len(part) > _MAX_WORD_LENGTH or not part.isalpha()
        for part in _ALPHANUMERIC_RUN.findall(run)
    )


def _is_game_key(run: str) -> bool:
    """Return whether the dash-separated groups of `run` are a key, and not `very-very-good`."""
    groups = run.split("-")
    if _count_alternating_groups(groups) > 1:
        return True
    if len(set(map(len, groups))) > 1 or not _LETTER.search(run):
        return False
    if _QUANTITIES.fullmatch(run):
        return False
    return any(
        _CONSONANT_RUN.search(group) or (_DIGIT.search(group) and not _YEAR.fullmatch(group))
        for group in groups
    )


def _count_alternating_groups(groups: list[str]) -> int:
    """Return how many of `groups` alternate between letters and digits more than once."""
    return sum(_ALTERNATING.search(group) is not None for group in groups)


def _is_password(word: str) -> bool:
    if _ADDRESSED_NAME.fullmatch(word):
        return False
    if not _DIGIT.search(word):
        return _SYMBOL_FOR_LETTER.search(word) is not None
    if _FILE_OR_VERSION.search(word):
        return False
    has_feature = _PASSWORD_FEATURE.search(word) and len(_LETTER.findall(word)) >= _MIN_LETTER_COUNT
    if not (has_feature or _ALL_CHARACTER_CLASSES.match(word) or _is_random(word.rstrip(".?!"))):
        return False
    return not (_QUANTITIES.fullmatch(word) or _HEXADECIMAL.fullmatch(word))


def _is_random(word: str) -> bool:
    """Return whether `word` changes character class too often for a name or a model number."""
    if word.islower() or not _LETTER.search(word) or _WORD_SEPARATOR.search(word):
        return False
    segment_count = len(_SEGMENT.findall(word))
    return (
        segment_count >= _MIN_RANDOM_SEGMENTS
        and len(word) <= segment_count * _MAX_MEAN_SEGMENT_LENGTH
    )
