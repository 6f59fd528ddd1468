"""Word and syllable segmentation for scripts that are written without spaces."""

import unicodedata
from collections.abc import Callable
from functools import cache

import regex

UNSPACED_SCRIPTS = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}ー"
"""Character class contents for the scripts that are segmented into words.

Stored phrase hashes depend on this value, so it must never change.
"""
_SYLLABIC_SCRIPTS = r"\p{Khmer}\p{Lao}\p{Myanmar}"
"""Character class contents for the scripts that are segmented into syllables."""

_WORD_SCRIPT_PATTERN = regex.compile(f"[{UNSPACED_SCRIPTS}]")
_SYLLABLE_SCRIPT_PATTERN = regex.compile(f"[{_SYLLABIC_SCRIPTS}]")
_UNSPACED_SCRIPT_PATTERN = regex.compile(f"[{UNSPACED_SCRIPTS}{_SYLLABIC_SCRIPTS}]")
_KANA_PATTERN = regex.compile(r"[\p{Hiragana}\p{Katakana}]")
_THAI_PATTERN = regex.compile(r"\p{Thai}")

# Khmer: a letter that carries a vowel or a subscript, or stands before a marked final consonant,
# and is no subscript itself. U+17D2 makes the next letter a subscript; U+17CB marks a final.
_KHMER_START_PATTERN = (
    r"(?<!\u17d2)(?=[\u1780-\u17b3](?:[\u17b6-\u17ca\u17d0\u17d2]|[\u1780-\u17a2]\u17cb))"
)
# Lao: a vowel that is written first, or a consonant that carries a vowel or a tone, unless it
# follows such a vowel or the silent U+0EAB.
_LAO_START_PATTERN = (
    r"(?=[\u0ec0-\u0ec4])|(?<![\u0ec0-\u0ec4\u0eab])"
    r"(?=\u0eab|[\u0e81-\u0eae\u0edc\u0edd][\u0eb0-\u0ebd\u0ec8-\u0ecd])"
)
# Burmese: any letter that is neither stacked (U+1039) nor marked as final (U+103A).
_BURMESE_START_PATTERN = r"(?<!\u1039)(?=[\u1000-\u102a\u104c-\u104f](?!\u1037?[\u1039\u103a]))"
# Punctuation is split off, so that a syllable normalizes to the same word at any position.
_PUNCTUATION_PATTERN = r"(?=[\u17d4-\u17d6\u104a\u104b])"
_SYLLABLE_START_PATTERN = regex.compile(
    rf"(?<=[{_SYLLABIC_SCRIPTS}]\u200b?)"
    rf"(?:{_KHMER_START_PATTERN}|{_LAO_START_PATTERN}|{_BURMESE_START_PATTERN}|{_PUNCTUATION_PATTERN})"
)


def is_unspaced(text: str) -> bool:
    """Return whether `text` has a character of a script that is written without spaces."""
    return _UNSPACED_SCRIPT_PATTERN.search(text) is not None


def segment_unspaced_text(text: str) -> list[str]:
    """Split the whitespace-free `text` into words or syllables. Other scripts are not split."""
    return [syllable for word in _split_words(text) for syllable in split_syllables(word)]


def split_syllables(text: str) -> list[str]:
    """Split `text` before each Khmer, Lao or Burmese syllable."""
    return _SYLLABLE_START_PATTERN.split(text) if _SYLLABLE_SCRIPT_PATTERN.search(text) else [text]


def _split_words(text: str) -> list[str]:
    """Split `text` at Japanese, Chinese or Thai word boundaries."""
    if not _WORD_SCRIPT_PATTERN.search(text):
        return [text]
    language = (
        "japanese"
        if _KANA_PATTERN.search(text)
        else "thai"
        if _THAI_PATTERN.search(text)
        else "chinese"
    )
    first_chunk, *remaining_chunks = _load_parser(language)(text)
    words = [first_chunk]
    for chunk in remaining_chunks:
        is_script_boundary = _WORD_SCRIPT_PATTERN.search(words[-1][-1] + chunk[0])
        can_start_word = unicodedata.category(chunk[0])[0] in "LNP"  # letter, number, punctuation
        if is_script_boundary and can_start_word:
            words.append(chunk)
        else:
            words[-1] += chunk
    return words


@cache
def _load_parser(language: str) -> Callable[[str], list[str]]:
    import budoux  # Imported lazily: it is slow to load, and only these languages need it.

    loaders = {
        "japanese": budoux.load_default_japanese_parser,
        "chinese": budoux.load_default_simplified_chinese_parser,
        "thai": budoux.load_default_thai_parser,
    }
    return loaders[language]().parse
