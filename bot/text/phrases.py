"""Whole-word phrase matching that ignores case, accents and invisible characters."""

import re
import unicodedata
from bisect import bisect_right
from collections.abc import Iterable, Sequence
from hashlib import blake2b
from typing import NamedTuple

import regex

from bot.text.segmentation import UNSPACED_SCRIPTS
from bot.text.tokenizer import compute_digest

_IGNORED_PATTERN = regex.compile(
    r"[\p{Default_Ignorable_Code_Point}"
    r"[\p{Mn}&&[\p{Inherited}\p{Hebrew}\p{Arabic}\p{Cyrillic}]--[\u3099\u309a]]]+",
    regex.V1,
)
"""Invisible characters and accents, except the kana voicing marks, which distinguish letters."""
_COMPOUND_PATTERN = r"[a-z]+n't(?![a-z0-9])|[0-9]+(?:[.,][0-9]+)+|[a-z](?:\+\+|#)"
"""Terms that include punctuation, so that "don't", "3.50" and "c++" are not split."""
_TERM_PATTERN = regex.compile(
    rf"{_COMPOUND_PATTERN}|[{UNSPACED_SCRIPTS}\p{{Extended_Pictographic}}\p{{Emoji_Modifier}}]"
    rf"|\p{{Regional_Indicator}}{{1,2}}|[\w--_--[{UNSPACED_SCRIPTS}]]+",
    regex.V1,
)
_ASCII_TERM_PATTERN = re.compile(rf"{_COMPOUND_PATTERN}|[a-z0-9]+")
_WILDCARD_PATTERN = re.compile(r"[^*]+(?<=\S)\*")
_DOTLESS_I = "ı"


def extract_search_terms(text: str) -> list[str]:
    """Return the words of `text`, case-folded and without accents or punctuation.

    In a script without spaces, each character is a term. Stored hashes depend on this split.
    """
    if text.isascii():
        return _ASCII_TERM_PATTERN.findall(text.lower())
    folded_text = _IGNORED_PATTERN.sub(
        "", unicodedata.normalize("NFKD", text).casefold().replace("’", "'")
    )
    terms: list[str] = _TERM_PATTERN.findall(unicodedata.normalize("NFC", folded_text))
    return terms


def normalize_dotless_i(terms: Iterable[str]) -> tuple[str, ...]:
    """Return `terms` with Turkish ı replaced by i, because both have the capital I."""
    return tuple([term.replace(_DOTLESS_I, "i") for term in terms])


class Phrase(NamedTuple):
    """A normalized search phrase. Spellings that differ in case or accents compare equal."""

    text: str
    """The terms, joined by single spaces."""
    is_prefix: bool
    """Whether the last term matches any word that begins with it."""

    @classmethod
    def from_text(cls, input_text: str) -> Phrase:
        """Parse `input_text`. A trailing `*`, as in `dingus*`, sets `is_prefix`."""
        return cls(
            _join_terms(extract_search_terms(input_text)),
            bool(_WILDCARD_PATTERN.fullmatch(input_text)),
        )

    @property
    def terms(self) -> list[str]:
        return self.text.split(" ")


class PhraseSet:
    """Matches any of n phrases with one binary search, O(log n), per term of the text."""

    def __init__(self, phrases: Iterable[Phrase]) -> None:
        self._patterns: list[str] = []
        """Sorted and prefix-free, so only the predecessor of a string can be a prefix of it."""
        # The trailing space anchors a pattern at the end of a term.
        for pattern in sorted(text if is_prefix else f"{text} " for text, is_prefix in phrases):
            if not (self._patterns and pattern.startswith(self._patterns[-1])):
                self._patterns.append(pattern)
        self._max_length = max(map(len, self._patterns), default=0)

    def __bool__(self) -> bool:
        return bool(self._patterns)

    def matches(self, terms: Sequence[str]) -> bool:
        """Return whether any of the phrases occurs in `terms`."""
        text, start = f"{_join_terms(terms)} ", 0
        for term in terms:
            window = text[start : start + self._max_length]
            index = bisect_right(self._patterns, window)
            if index and window.startswith(self._patterns[index - 1]):
                return True
            start += len(term) + 1
        return False


def _join_terms(terms: Iterable[str]) -> str:
    return " ".join(terms).replace(_DOTLESS_I, "i")


class PhraseHasher(NamedTuple):
    """Hasher for n-grams of `length` terms, to match a phrase without storing its text.

    The hash is salted and covers the whole n-gram, so it equals no other hash in the database.
    """

    length: int
    salt: bytes

    def hash_terms(self, terms: Sequence[str]) -> bytes:
        return compute_salted_hash(b"".join(map(compute_digest, terms)), self.salt)

    def hash_ngrams(self, terms: Sequence[str]) -> set[bytes]:
        """Return the hash of each n-gram of `length` consecutive `terms`."""
        hashes = set()
        # Database format 1 hashed the dotless ı without normalizing it.
        for variant in {tuple(terms), normalize_dotless_i(terms)}:
            digests = list(map(compute_digest, variant))
            for start in range(len(digests) - self.length + 1):
                ngram_digests = b"".join(digests[start : start + self.length])
                hashes.add(compute_salted_hash(ngram_digests, self.salt))
        return hashes


def compute_salted_hash(digests: bytes, salt: bytes) -> bytes:
    """Return the 16-byte hash of a phrase's concatenated term `digests`, keyed with `salt`."""
    return blake2b(digests, key=salt, digest_size=16).digest()
