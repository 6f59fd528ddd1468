"""Conversion between text and tokens.

A *token* is a surface form, including its case and punctuation. Its *word* is the normalized form
that the model counts: case-folded, without leading or trailing punctuation.

`tokenize_message` cleans a message (`cleaning`), splits it into sentences (`sentences`) and tokens
(this module and `segmentation`), and removes private data (`pii`).
"""

import re
import unicodedata
from collections.abc import Iterable
from hashlib import blake2b
from itertools import pairwise

import regex

from bot.text.cleaning import (
    ATOMIC_TOKEN_PATTERN,
    MAX_TOKEN_LENGTH,
    MIN_KEY_LENGTH,
    NO_SPACE_MARKER,
    SPACE_MARKER,
    clean_message,
    clean_word,
    is_clean,
)
from bot.text.passwords import has_password_keyword
from bot.text.pii import find_private_tokens
from bot.text.prefilters import has_run, is_simple
from bot.text.segmentation import is_unspaced, segment_unspaced_text
from bot.text.sentences import split_sentences

BOUNDARY = ""
"""Sentinel token before and after each sentence."""

_MAX_CHUNK_LENGTH = 3 * MAX_TOKEN_LENGTH
"""A longer whitespace-delimited chunk is discarded, unless its script has no spaces."""
_MAX_REDACTION_PASSES = 4
_PUNCTUATION = ".,!?;:…\"'“”„‘’«»‹›()[]{}¿¡—–。、，！？：；「」『』（）【】،؟؛।"
"""Characters stripped from both ends of a token. Stored words depend on this value."""

# ASCII words and punctuation, which covers most messages. A match needs no cleaning, and has no
# private data unless it has a password keyword or a chunk of `MIN_KEY_LENGTH` characters.
_PLAIN_MESSAGE_PATTERN = re.compile(
    r"""
    (?: [A-Za-z]++ (?:\d\d?|_) [A-Za-z]*+ : [ ] )?          # an addressed nickname
    (?: !?[A-Za-z] | (?=[@:]) )
    (?: [A-Za-z ,'’")]++
      | [.?!]++ (?![^ ]) | \.{2,}+(?=[A-Za-z]) | :[ ]       # a sentence end, an ellipsis, a colon
      | - (?!\w{4,6}-)                                      # a dash, unless in a game key
      | (?<![^ ]) (?:                                       # at the start of a word:
          \( | @[A-Za-z]++ \d{0,3} ,? (?![^ ])              # a parenthesis, a username
        | (?: [:;]-?[()DPp/] | :(?:[a-z]++|\+1): ) (?![^ ]) # an emoticon, an emoji's name
        )
      | (?<=[A-Za-z]) (?:                                   # after a letter:
          _(?=[A-Za-z]) | (?<![gG])/(?=[A-Za-z])            # snake_case, either/or
        | ;(?![^ ]) | \d (?<![^ ]{7}) (?=[,.:?]?(?![^ ]))   # a semicolon, a short name like mp3
        )
    )*+
    """,
    re.ASCII | re.VERBOSE,
)
# A text that satisfies `is_simple` and has no match contains no emphasis, link or mention.
_CLEANING_PREFILTER = re.compile(
    r"""[*~`|<_.:@] (?:
      (?<=[*~`|<])
    | (?<=_) (?! (?<=[^\W_]_) [^\W_] )           # an underscore, unless inside a word
    | (?<=\.) (?! (?<=\d\.) \d++ (?![:/]) ) \w   # a dot inside a word, unless in a number
    | (?<=:) / | (?<=\w:) \S | (?<=\S@)
    )""",
    re.VERBOSE,
)
# The zero-width boundary between an emoji and an adjacent word.
_EMOJI_BOUNDARY_PATTERN = regex.compile(
    r"(?<=[\p{L}\p{N}.,!?。！？])(?=[\p{Extended_Pictographic}\p{Regional_Indicator}])"
    r"|(?<=[\p{Extended_Pictographic}\p{Regional_Indicator}\p{Emoji_Modifier}]\ufe0f?)(?=\p{L})"
)
# The zero-width boundary between two adjacent mentions or custom emoji.
_MARKUP_BOUNDARY_PATTERN = re.compile(r"(?<=\d>)(?=<)")
_INVISIBLE_PATTERN = regex.compile(r"\p{Default_Ignorable_Code_Point}+")


def tokenize_message(text: str) -> list[str]:
    """Return the tokens of `text`, with `BOUNDARY` before and after each sentence.

    Return an empty list if no token remains after cleaning and removal of private data.
    """
    if _PLAIN_MESSAGE_PATTERN.fullmatch(text) and not (
        has_run(text, MIN_KEY_LENGTH) or has_password_keyword(text)
    ):
        return _tokenize_plain_message(text)
    return _tokenize_general_message(text)


def join_tokens(tokens: Iterable[str]) -> str:
    """Join `tokens` into text, with one sentence per line."""
    text = " ".join(token or "\n" for token in tokens).replace(" " + NO_SPACE_MARKER, "")
    return (
        text.replace(" \n ", "\n").replace(NO_SPACE_MARKER, "").replace(SPACE_MARKER, " ").strip()
    )


def are_valid_tokens(tokens: list[str], text: str) -> bool:
    """Return whether imported `tokens` are well formed, join to `text` and have no private data."""
    return (
        tokens[:1] == tokens[-1:] == [BOUNDARY]
        and all(token or next_token for token, next_token in pairwise(tokens))
        and all(
            token != NO_SPACE_MARKER and is_clean(token.removeprefix(NO_SPACE_MARKER))
            for token in tokens
        )
        and join_tokens(tokens) == text
        and not find_private_tokens(tokens)
    )


def strip_punctuation(token: str) -> str:
    """Return `token` without leading and trailing punctuation.

    Atomic tokens, and tokens that consist only of punctuation, keep theirs.
    """
    token = token.removeprefix(NO_SPACE_MARKER)
    stripped = token.strip(_PUNCTUATION)
    return (
        token
        if stripped != token and (not stripped or ATOMIC_TOKEN_PATTERN.fullmatch(token))
        else stripped
    )


def normalize_token(token: str) -> str:
    """Return the normalized word under which `token` is counted."""
    if token.isascii():
        return (token if token.isalpha() else strip_punctuation(token)).lower()
    visible_text = _INVISIBLE_PATTERN.sub("", token) if any(map(str.isalpha, token)) else token
    word = strip_punctuation(visible_text) or strip_punctuation(token)
    return unicodedata.normalize("NFC", word.casefold()).replace("’", "'")


def compute_digest(text: str) -> bytes:
    """Return the 8-byte BLAKE2b digest of `text`. Digests are stored, so it must never change."""
    return blake2b(text.encode(errors="replace"), digest_size=8).digest()


def _tokenize_plain_message(text: str) -> list[str]:
    """Tokenize a `text` that matches `_PLAIN_MESSAGE_PATTERN`.

    This is a fast path: the result equals that of `_tokenize_general_message`.
    """
    if ". " not in text and "? " not in text and "! " not in text:
        return [BOUNDARY, *text.split(), BOUNDARY]
    tokens = [BOUNDARY]
    for sentence in split_sentences(text):
        tokens += sentence.split()
        tokens.append(BOUNDARY)
    return tokens


def _tokenize_general_message(text: str) -> list[str]:
    """Tokenize an arbitrary `text`, applying every cleaning and redaction step."""
    tokens = [BOUNDARY]
    for sentence in split_sentences(clean_message(text)):
        is_short = len(sentence) < MAX_TOKEN_LENGTH or not has_run(sentence, MAX_TOKEN_LENGTH)
        if is_short and is_simple(sentence) and not _CLEANING_PREFILTER.search(sentence):
            tokens += sentence.split()
        else:
            for chunk in sentence.split():
                if is_short and chunk.isascii() and chunk.rstrip(",.?!:").isalnum():
                    tokens.append(chunk)
                else:
                    tokens += _tokenize_chunk(chunk)
        if tokens[-1]:
            tokens.append(BOUNDARY)
    tokens = _remove_private_tokens(tokens)
    return tokens if len(tokens) > 1 else []


def _tokenize_chunk(chunk: str) -> list[str]:
    """Return the tokens of the whitespace-free `chunk`."""
    if chunk.startswith(("https://", "http://")) and "<" not in chunk:
        return []
    if len(chunk) < MAX_TOKEN_LENGTH and is_simple(chunk) and not _CLEANING_PREFILTER.search(chunk):
        return [chunk]
    if "><" in chunk and len(parts := _MARKUP_BOUNDARY_PATTERN.split(chunk)) > 1:
        return _add_no_space_markers([token for part in parts for token in _tokenize_chunk(part)])
    if len(chunk) > _MAX_CHUNK_LENGTH and not is_unspaced(chunk):
        return []
    word = clean_word(chunk)
    if word.isascii() or (word.isalpha() and not is_unspaced(word)):
        is_visible = word.isascii() or not _INVISIBLE_PATTERN.fullmatch(word)
        return [word] if is_visible and 0 < len(word) <= MAX_TOKEN_LENGTH else []
    if _INVISIBLE_PATTERN.fullmatch(word):
        return []
    segments = [word] if ATOMIC_TOKEN_PATTERN.fullmatch(word) else _segment_text(word)
    return _add_no_space_markers(
        [segment for segment in segments if 0 < len(segment) < MAX_TOKEN_LENGTH]
    )


def _segment_text(text: str) -> list[str]:
    """Split `text` at emoji boundaries, and at the word boundaries of scripts without spaces."""
    segments: list[str] = []
    for part in _EMOJI_BOUNDARY_PATTERN.split(text):
        segments += [part] if ATOMIC_TOKEN_PATTERN.fullmatch(part) else segment_unspaced_text(part)
    return segments


def _add_no_space_markers(tokens: list[str]) -> list[str]:
    """Prefix each of `tokens` except the first with `NO_SPACE_MARKER`."""
    return tokens[:1] + [
        NO_SPACE_MARKER + token.removeprefix(NO_SPACE_MARKER) for token in tokens[1:]
    ]


def _remove_private_tokens(tokens: list[str]) -> list[str]:
    """Return `tokens` without those that contain private data.

    A removal can make two parts of a number adjacent, so detection repeats until it finds nothing.
    Return an empty list if that takes over `_MAX_REDACTION_PASSES`, as only crafted input does.
    """
    for _ in range(_MAX_REDACTION_PASSES):
        private_indexes = find_private_tokens(tokens)
        if not private_indexes:
            return tokens
        remaining_tokens = [BOUNDARY]
        for index, token in enumerate(tokens):
            if index not in private_indexes and (token or remaining_tokens[-1]):
                remaining_tokens.append(
                    token.removeprefix(NO_SPACE_MARKER) if index - 1 in private_indexes else token
                )
        tokens = remaining_tokens
    return []
