"""Sentence boundary detection, which skips abbreviations ("z. B.") and ordinals ("9. Mai")."""

import re

import regex


def _parse_word_set(text: str) -> frozenset[str]:
    return frozenset(text.split())


_MONTHS = _parse_word_set(
    # German, which capitalizes months, then other languages that write "9." before a month.
    "januar jänner februar märz april mai juni juli august september oktober november dezember "
    "jan feb mär apr jun jul aug sep sept okt nov dez "
    "mars marts maj desember december "
    "tammikuuta helmikuuta maaliskuuta huhtikuuta toukokuuta kesäkuuta heinäkuuta elokuuta "
    "syyskuuta lokakuuta marraskuuta joulukuuta "
    "január február március április május június július augusztus szeptember október"
)
_ABBREVIATIONS = _parse_word_set(
    "mr mrs ms dr prof st vs eg ie cf etc approx "  # English
    "bspw bzgl bzw ca evtl ggf hr inkl nr sog str usw vgl zb zzgl "  # German
    "mme mlle sr sra srta dra sig dott dhr mevr bijv "  # Romance languages and Dutch
    "dvs kl osv esim np tzn tzw tj např tzv "  # northern and central Europe
    "ул см напр тыс"  # Russian
)
"""Words after which a period does not end the sentence."""
_ABBREVIATION_SUFFIXES = _parse_word_set("ex ej eks es")
"""Words that are abbreviations only after a single letter, as in "p. ex." and "f.eks."."""
_MAX_SUFFIX_LENGTH = max(map(len, _ABBREVIATION_SUFFIXES))
_ORDINAL_PREDECESSORS = _parse_word_set(
    "ab als am beim bis das dem den der des die ein eine einem einen einer im ins jeden mein meine "
    "meinem meinen meiner dein deinem deinen sein seinem seinen ihr ihrem ihren oder seit und vom "
    "zum zur"
)
"""German words after which "3." is an ordinal even if the next word is capitalized."""
_ENGLISH_START_WORDS = _parse_word_set(
    "and any anyone but can do does he how i i'm if is it it's its just my no not now ok she so "
    "thanks that that's the then there they this we what when where which who why yes you"
)
"""Words that indicate a sentence boundary when they follow a number and a period."""

# A terminator and a space, before a possible sentence start. After a closing quote or bracket, only
# a capital or a quote starts a sentence. An emoticon such as xD does not start one.
_CANDIDATE_END_PATTERN = re.compile(
    r"""[.!?؟।] (?: (?<=[.!?]) ["'”’)] (?=[ ]++[A-Z"“‘]) )? [ ]
    (?=[ ]*+ (?: ["'“‘(¿¡*_]{0,3} (?![xX][dD]\b) [^\W_] | <[@\#] ))""",
    re.VERBOSE,
)
# Terminators that need no following space. In `example。net`, it is a domain separator instead.
_UNSPACED_END_PATTERN = regex.compile(
    r"([。！？។៕။])(?!(?<=[a-zA-Z0-9]。)[a-z0-9]) ?(?=[\p{L}\p{N}「<])"
)
_UNSPACED_END_PREFILTER = re.compile("[。！？។៕။]")
# One letter and a period: each part of "z. B.".
_INITIAL_PATTERN = re.compile(r"[^\W\d_]\.")
_ORDINAL_PATTERN = re.compile(r"\d{1,3}|[IVX]{2,4}")
_DAY_AND_MONTH_PATTERN = re.compile(r"\d\d?\.\d\d?")
_YEAR_PATTERN = re.compile(r"\d{4}")
_LEADING_PUNCTUATION = "\"'“‘„«([*_"
_TRAILING_PUNCTUATION = ".,!?:;)"
_CONTEXT_LENGTH = 30
"""Number of characters examined on each side of a period."""


def split_sentences(text: str) -> list[str]:
    """Split the cleaned `text` into sentences. A line break is always a boundary."""
    text = _CANDIDATE_END_PATTERN.sub(_insert_line_break, text)
    if not text.isascii() and _UNSPACED_END_PREFILTER.search(text):
        text = _UNSPACED_END_PATTERN.sub("\\1\n", text)
    return text.split("\n")


def is_month(word: str) -> bool:
    """Return whether `word` is a month name in a language that writes a period after the day."""
    return word.rstrip(_TRAILING_PUNCTUATION).lower() in _MONTHS


def _insert_line_break(match: re.Match[str]) -> str:
    """Return the text of `match`, with a line break appended if it is a sentence boundary."""
    if match[0] == ". ":
        text, period_index = match.string, match.start()
        line = text[max(0, period_index - _CONTEXT_LENGTH) : period_index].rpartition("\n")[2]
        preceding_text, _, word = line.rpartition(" ")
        next_word = text[match.end() : match.end() + _CONTEXT_LENGTH].lstrip().partition(" ")[0]
        if _is_internal_period(
            preceding_text.rpartition(" ")[2], word.lstrip(_LEADING_PUNCTUATION), next_word
        ):
            return match[0]
    return match[0] + "\n"


def _is_internal_period(previous_word: str, word: str, next_word: str) -> bool:
    """Return whether the period between `word` and `next_word` is not a sentence boundary."""
    if word.isalpha() and word.islower() and len(word) > _MAX_SUFFIX_LENGTH:  # fast path
        return word in _ABBREVIATIONS
    if word.endswith("."):  # an ellipsis
        return True
    if _ORDINAL_PATTERN.fullmatch(word):
        return _is_ordinal(previous_word, next_word)
    if _DAY_AND_MONTH_PATTERN.fullmatch(word):  # "am 9.5.", but not the version "12.04."
        return previous_word.lower() in _ORDINAL_PREDECESSORS
    if _YEAR_PATTERN.fullmatch(word):  # Hungarian and Korean dates start with "2024."
        return is_month(next_word) or next_word.removesuffix(".").isdigit()
    return _is_abbreviation(previous_word, word, next_word)


def _is_ordinal(previous_word: str, next_word: str) -> bool:
    """Return whether "N." between `previous_word` and `next_word` is an ordinal."""
    if not previous_word or previous_word.endswith((".", "!", "?")) or is_month(next_word):
        return True
    if next_word.rstrip(_TRAILING_PUNCTUATION).lower() in _ENGLISH_START_WORDS:
        return False
    return not next_word[:1].isupper() or previous_word.lower() in _ORDINAL_PREDECESSORS


def _is_abbreviation(previous_word: str, word: str, next_word: str) -> bool:
    stem, dot, suffix = word.rpartition(".")
    is_letter = len(suffix) == 1 and suffix.isalpha()
    if suffix.lower() in _ABBREVIATIONS or (dot and is_letter):
        return True
    if suffix in _ABBREVIATION_SUFFIXES:
        return _INITIAL_PATTERN.fullmatch(stem + dot or previous_word) is not None
    if not is_letter:
        return False
    is_name_initial = suffix.isupper() and suffix != "I"
    is_abbreviation_start = (
        _INITIAL_PATTERN.match(next_word) or next_word.rstrip(".,") in _ABBREVIATION_SUFFIXES
    )
    return is_name_initial or bool(
        is_abbreviation_start or _INITIAL_PATTERN.fullmatch(previous_word)
    )
