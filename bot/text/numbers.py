"""Detects card, phone, bank and identity numbers.

Detection uses the format and not check digits, so that a mistyped number also matches. A long
number is private unless it parses as a date, a price, a version or a list.
"""

import re
from collections.abc import Iterator
from functools import cache
from itertools import pairwise

from bot.text.links import Span
from bot.text.pii_words import WORD_EDGE, build_alternation, fold_case, get_words
from bot.text.prefilters import count_digits

_MIN_DIGITS = 8
"""Shorter numbers are private only in a known format, or after a keyword such as "phone"."""
_MIN_DIGITS_AFTER_KEYWORD = 4
_MIN_CODE_DIGITS = 3
_MIN_INTERNATIONAL_DIGITS = 7
_MIN_SINGLE_DIGIT_GROUPS = 10
_MIN_IBAN_DIGITS = 10
_CARD_DIGIT_COUNTS = range(13, 20)
_MAX_CARD_DETAIL_DISTANCE = 40
"""The maximum distance, in characters, from a card number to its expiry date or security code."""

# Every private number has six nearly adjacent digits, one of two rarer formats, or a keyword.
_LONG_NUMBER_PREFILTER = re.compile(
    r"[0-9](?:(?:[\W_]{0,3}[0-9]){5}|[0-9]{3}[A-Za-z]\b|-8[0-9][0-9]-)"
)
_SHORT_NUMBER_PREFILTER = re.compile(r"[0-9] ?[0-9] ?[0-9]")
_DIGITS = re.compile(r"\d+")

_YEAR = r"(?:1\d|20)\d\d"
_MONTH = r"(?:0?[1-9]|1[0-2])"
_DAY = r"(?:0?[1-9]|[12]\d|3[01])"

# Formats that are private regardless of their digits and context.
_KNOWN_FORMAT = re.compile(
    r"""
    (?<![a-z0-9]) (?=[a-z]{0,5}+[ (]?\d) (?:                # the lookahead is a prefilter
      (?!(?:(?:19|20)\d\d\W{1,3}){3}|(?:[1-9]\d\d0\W{1,3}){3}[1-9]\d\d0)
      \d{4} (?:[ ,._*|/-]{1,3}\d{4}){3}                     # a card, unless years or round
    | \(?\d{3}\)?[ ._-]\d{3}[._-]\d{4}                      # a North American phone
    | 1-8\d\d-[a-z0-9-]{7,9}                                # one that spells a word
    | [a-z]{2}[ ]?\d\d[ ]?\d\d[ ]?\d\d[ ]?[a-d](?![a-z])    # UK national insurance
    | [a-z]{5}\d{4}[a-z](?![a-z])                           # Indian PAN
    | [a-z]?\d{7}(?!(?-i:[bkm]))[a-z](?![a-z])               # Spain, Singapore, Ireland
    | (?!kb)[a-z]{1,2}\d{7}(?![a-z])                        # many passports and licences
    | [a-z]{1,2}\d{6}\([0-9a]\)                             # Hong Kong
    | \d{6}[-+a]\d{3}[a-z](?![a-z])                         # Finland
    | \d\d\.\d\d\.\d\d-\d{3}\.\d\d                          # Belgium
    ) (?!\d)
    """,
    re.IGNORECASE | re.VERBOSE,
)
# A country, two check digits, then groups of four. A group without a digit must have one after it.
_IBAN = re.compile(
    r"\b[a-z]{2}\d\d(?:[ -]?(?=[a-z]{0,3}\d|[a-z]{4}[ -]?[a-z]{0,4}\d)[a-z0-9]{4}){2,7}"
    r"(?:[ -]?(?=[a-z]{0,2}\d)[a-z0-9]{1,3})?\b",
    re.IGNORECASE,
)
# An expiry date or a security code. It is private next to a card number.
_CARD_DETAIL = re.compile(rf"(?<![\w$€£/.:-])(?:{_MONTH} ?[/.-] ?(?:20)?\d\d|\d{{3}})(?![\w/])")

# Numbers that are never part of a private one. They are masked before the search.
_AMOUNT = r"(?:\d{1,3}(?:[ .,]\d{3}){1,4}|\d{1,12})(?:[.,]\d{1,2})?"
_NON_PRIVATE = re.compile(
    rf"""
    (?=[\d$€£¥₽₹₩@]|cve) (?:                                  # the lookahead is a prefilter
      (?<!\d)(?<!\d[./-]) (?:                                 # a date with its year in full
        {_YEAR} (?P<separator>[./-]|\.[ ]{{1,2}}) {_MONTH} (?P=separator) {_DAY}
      | {_DAY} (?P<separator2>[./-]|\.[ ]{{1,2}}) {_DAY} (?P=separator2) (?:19|20)\d\d
      ) (?!\d|[./]\d|-\d{{3}}(?!\d[./-]))
    | (?<!\d) \d\d?(?::\d\d){{1,3}} (?:[.,]\d+)? (?!\d)     # a time
    | (?<!\d) (?:19|20)\d\d[01]\d[0-3]\d[-_t][0-2]\d[0-5]\d[0-5]\d (?!\d)   # a photo timestamp
    | [$€£¥₽₹₩][ ]? {_AMOUNT} (?!\d)                        # a price
    | (?<![\d-]) {_AMOUNT} [ ]? (?:                         # a number with its unit
        [$€£¥₽₹₩%円元]
      | (?:[kmgt]i?b|bytes?|bits?|[kmg]?hz|px|ms|km|kg|points|xp|blocks|sectors
          |usd|eur|euros?|dollars?|kr|zł|руб)\b
      )
    | (?<!\d) \d{{1,3}} (?:,\d{{3}})++ (?:\.\d+)? (?!\d)    # thousands with commas
    | (?<!\d) \d,\d++                                       # a fraction with a comma
    | (?<![\d.]) \d{{1,14}} \.(?:jpe?g|png|gif|webp|mp[34]|mov|log)\b   # a numbered file
    | (?<![\d./-]) 20\d\d[-/]\d\d (?=[ ]20\d\d[-/]\d\d\b)   # seasons: 2023-24 2024-25
    | (?<![\d.]) \d{{1,4}} (?:\.\d{{1,3}}){{1,2}} [-~]\d?[a-z][\w.~+-]*+   # a package: 1.2-0ubuntu1
    | \b0x[0-9a-f]+ | \bcve-\d+-\d+                         # an error code, a vulnerability
    | (?<![^ ]) @[a-z]++ \d{{3,8}} (?![\d-]|[ ]\d)          # a username
    | (?<=[a-z]) \d{{1,2}} (?!\d)                           # the end of a name: ps5, x86
    | (?<![\d-]) \d{{1,4}} (?=[a-z])                        # or its start: 1080p, 2nd
    )""",
    re.IGNORECASE | re.VERBOSE,
)
# Groups of digits, with the separators that are common in written numbers.
_DIGIT_RUN = re.compile(r"(?:\(?\+ ?)?\(?\d++(?:[ ./()-]{1,3}\d++)*+")
# Prefixes unique to phone numbers: a plus, a parenthesized area code, or a trunk prefix of zero.
_INTERNATIONAL = re.compile(r"\(?\+ ?\(?[1-9](?!\d{0,2}\.\d{1,6}$)")
_NATIONAL = re.compile(r"\(\d{2,5}\) ?\d|0(?:\d{2,5}|\d(?![./-]\d\d(?:[./-]\d\d)?(?: |$)))[ ./)-]")
_LOCAL_PHONE = re.compile(r"[2-9]\d\d(?:-\d{4}| \d{4}|[ -]\d\d[ -]\d\d)")
_NORTH_AMERICAN_GROUPS = re.compile(r"(?:1 )?[2-9]\d\d [2-9]\d\d \d{4}")
_RANGE = re.compile(r"\d+ ?[/-] ?\d+")
_PHONE_DIGIT_COUNTS = range(7, 13)
# Space-delimited parts of a run that are not private unless the run has a phone prefix.
_NON_PRIVATE_PART = re.compile(
    rf"""
    (?<![^ (+]) (?:
      \d+\.\d+ (?:[-/]\d+\.\d+)*+                           # fractions
    | {_DAY}[./-]{_DAY} (?:[./-]\d\d)?                      # a short date, or a score
    | {_DAY}/{_DAY} - {_DAY}/{_DAY}                         # a date range
    | (?:19|20)\d\d (?:0[1-9]|1[0-2]) [0-3]\d (?:[.-]\d{{1,2}})?   # a compact date
    | (?!(?:\d\d\.){{3}}\d\d\b) \d\d?\.\d\d?\. [\d.-]+      # a version: 2.6.15-27
    | \d+\.\d\.[\d.-]+ | \d{{1,4}}\.\d{{1,3}}\.\d\d?        # 120.0.6099.109, 535.104.05
    ) (?![^ )])
    """,
    re.VERBOSE,
)
_THOUSANDS = re.compile(r"[1-9]\d?(?:[ .]\d{3})+|[1-9]\d\d(?:[ .]\d{3})*[ .]000")
_YEARS = re.compile(rf"{_YEAR}(?:\D+{_YEAR})*|{_DAY} {_DAY} {_YEAR}|{_YEAR} {_MONTH} {_DAY}")
_ROUND = re.compile(r"[1-9]\d{0,3}0{4,}|9+")
_HOURS = re.compile(r"[0-2]\d[0-5][05] ?- ?[0-2]\d[0-5][05]")
_MAX_LIST_ITEM_DIGITS = 4
_MAX_AMOUNT_DIGITS = 20
_MASK_CHARACTER = "_"


def find_number_spans(text: str) -> list[Span]:
    """Return the spans of the private numbers in `text`."""
    if count_digits(text) < _MIN_CODE_DIGITS:
        return []
    if _LONG_NUMBER_PREFILTER.search(text):
        return [*_find_numbers_after_keywords(text), *_find_numbers_by_format(text)]
    return _find_numbers_after_keywords(text) if _SHORT_NUMBER_PREFILTER.search(text) else []


def _find_numbers_after_keywords(text: str) -> list[Span]:
    """Return the spans of the numbers that follow a keyword such as "phone" or "PIN"."""
    text = fold_case(text)
    prefilter, code_pattern, phone_pattern = _compile_keyword_patterns()
    if not prefilter.search(text):
        return []
    spans = [match.span("code") for match in code_pattern.finditer(text)]
    for match in phone_pattern.finditer(text):
        if len(_extract_digits(match["number"])) >= _MIN_DIGITS_AFTER_KEYWORD:
            spans.append(match.span("number"))
    return spans


@cache
def _compile_keyword_patterns() -> tuple[re.Pattern[str], re.Pattern[str], re.Pattern[str]]:
    """Return patterns for any keyword, a code after its keyword, and a phone number after its."""

    def build_prefix(table: str) -> str:
        keyword = build_alternation(get_words(f"{table}.keywords"))
        connector = build_alternation(get_words(f"{table}.connectors"))
        return rf"{WORD_EDGE}{keyword}{WORD_EDGE}(?: ?{connector}){{0,3}}"

    return (
        re.compile(build_alternation(get_words("code.keywords", "phone.keywords"))),
        re.compile(rf"(?<!@){build_prefix('code')}[ :=#]{{0,3}}(?P<code>\d{{3,8}})(?![a-z0-9_])"),
        re.compile(
            rf"{build_prefix('phone')}[ :.#=]{{0,4}}"
            rf"(?!{_YEAR}\b(?![ ./-]\d)|{_YEAR}-\d\d-\d\d\b)"
            rf"(?P<number>{_DIGIT_RUN.pattern})(?![a-z:])"
        ),
    )


def _find_numbers_by_format(text: str) -> Iterator[Span]:
    for match in _IBAN.finditer(text):
        if len(_extract_digits(match[0])) >= _MIN_IBAN_DIGITS:
            yield match.span()
    known_spans = [match.span() for match in _KNOWN_FORMAT.finditer(text)]
    for start, end in (*known_spans, *_find_long_numbers(text)):
        yield start, end
        if len(_extract_digits(text[start:end])) in _CARD_DIGIT_COUNTS:
            distance = _MAX_CARD_DETAIL_DISTANCE
            details = _CARD_DETAIL.finditer(text, max(0, start - distance), end + distance)
            yield from (detail.span() for detail in details)


def _find_long_numbers(text: str) -> Iterator[Span]:
    """Yield the spans of the digit runs in `text` that match no non-private format."""
    for run in _DIGIT_RUN.finditer(_NON_PRIVATE.sub(_mask_match, text)):
        if len(run[0]) < _MIN_DIGITS:
            continue
        if _is_phone(run[0]):
            yield run.span()
            continue
        for part in _DIGIT_RUN.finditer(_NON_PRIVATE_PART.sub(_mask_match, run[0])):
            if _is_private(part[0].lstrip("(+ ")):
                yield run.start() + part.start(), run.start() + part.end()


def _is_phone(number: str) -> bool:
    """Return whether `number` has a phone prefix and enough digits for a phone number."""
    digits = _extract_digits(number)
    if _YEARS.fullmatch(number):
        return False
    if _INTERNATIONAL.match(number):
        return len(digits) >= _MIN_INTERNATIONAL_DIGITS and not _ROUND.fullmatch(digits)
    is_national = _NATIONAL.match(number) and not _HOURS.fullmatch(number)
    return bool(is_national) and len(digits) >= _MIN_DIGITS


def _is_private(number: str) -> bool:
    """Return whether `number` is long enough to be private, and is no quantity, year or list."""
    groups = _DIGITS.findall(number)
    digits = "".join(groups)
    if len(digits) < _MIN_DIGITS and not _LOCAL_PHONE.fullmatch(number):
        return False
    if len(groups) == 1:
        return not (_ROUND.fullmatch(digits) or _is_power_of_two(digits))
    return not (_THOUSANDS.fullmatch(number) or _YEARS.fullmatch(number) or _is_list(number))


def _is_list(number: str) -> bool:
    """Return whether the groups of `number` are separate values: round, small or consecutive."""
    groups = _DIGITS.findall(number)
    max_group_length = max(map(len, groups))
    if max_group_length > 1 and _is_round_list(number, groups):
        return True
    if max_group_length > _MAX_LIST_ITEM_DIGITS:
        return False
    if _get_differences(groups) in ({1}, {-1}):
        return True
    if max_group_length == 1:
        return len(groups) < _MIN_SINGLE_DIGIT_GROUPS or len(set(groups)) == 1
    return max_group_length == 2 and any(len(group) == 1 for group in groups[1:])


def _is_round_list(number: str, groups: list[str]) -> bool:
    """Return whether `groups`, the digit groups of `number`, are a list of round values.

    A tenth of a phone number's groups end in zero by chance. A `number` of a phone's length must
    therefore also be a range, an arithmetic progression, or rounded to 50.
    """
    if not all(_ROUND.fullmatch(group) or _is_round_item(group) for group in groups):
        return False
    if sum(map(len, groups)) not in _PHONE_DIGIT_COUNTS or _RANGE.fullmatch(number):
        return True
    if all(map(_is_power_of_two, groups)) or (groups[2:] and len(_get_differences(groups)) == 1):
        return True
    return not _NORTH_AMERICAN_GROUPS.fullmatch(number) and all(
        group.endswith(("00", "50", "99")) or _is_power_of_two(group) for group in groups
    )


def _get_differences(groups: list[str]) -> set[int]:
    return {int(following) - int(group) for group, following in pairwise(groups)}


def _is_round_item(group: str) -> bool:
    is_round = len(group) <= _MAX_LIST_ITEM_DIGITS + 1 and group.endswith(("0", "99"))
    return is_round or _is_power_of_two(group)


def _is_power_of_two(digits: str) -> bool:
    """Return whether `digits` is a power of two or one less, as limits and sizes are."""
    if len(digits) > _MAX_AMOUNT_DIGITS or digits.startswith("0"):
        return False
    return 1 in (int(digits).bit_count(), (int(digits) + 1).bit_count())


def _extract_digits(text: str) -> str:
    return "".join(_DIGITS.findall(text))


def _mask_match(match: re.Match[str]) -> str:
    return _MASK_CHARACTER * len(match[0])
