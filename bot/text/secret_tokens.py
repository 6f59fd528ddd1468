"""Recognises tokens that may be a password or a code, although no pattern identifies them."""

import re

import regex

from bot.text.cleaning import MARKUP_PATTERN
from bot.text.segmentation import UNSPACED_SCRIPTS
from bot.text.tokenizer import strip_punctuation

MIN_SECRET_LENGTH = 7

_DISCORD_MARKUP = re.compile(MARKUP_PATTERN)
_LONG_RUN = regex.compile(rf"[^\s{UNSPACED_SCRIPTS}]{{{MIN_SECRET_LENGTH},}}", regex.V1)
_CASED_LETTER = regex.compile(r"\p{Cased_Letter}")
_IRREGULARITY = regex.compile(
    r"""\d
    | \p{Ll} \p{Lu} .* \p{Ll} \p{Lu}                # two lower-to-upper transitions
    | \p{Ll} \p{Lu}{2} | \p{Lu}{3} \p{Ll}{2}        # a run of capitals beside lower case
    | \p{L} [!\#$%^&*+=?@~]+ \p{L}                  # a symbol between letters
    """,
    regex.VERBOSE,
)


def is_possible_secret(token: str) -> bool:
    """Return whether `token` has `MIN_SECRET_LENGTH` characters in a row that look random.

    That is, letters mixed with digits or symbols, or in irregular case. Discord markup is exempt.
    So are caseless scripts, which attach counters to numbers.
    """
    if len(token) < MIN_SECRET_LENGTH or (token.isalpha() and token[1:].islower()):
        return False
    return any(
        _IRREGULARITY.search(run) and _CASED_LETTER.search(run)
        for run in _LONG_RUN.findall(strip_punctuation(_DISCORD_MARKUP.sub(" ", token)))
    )
