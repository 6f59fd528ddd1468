"""Converts the text of a request into the word ids that a sentence must contain."""

from itertools import takewhile
from typing import Literal

from bot.errors import UserError
from bot.markov.corpus import Corpus, find_phrase_positions
from bot.markov.paths import PATH_NGRAM_LENGTH, find_longest_path
from bot.markov.random_walk import Prompt
from bot.services.generation.fuzzy_lookup import replace_unknown_words
from bot.services.snapshot import InputWord, ModelSnapshot

type PromptMode = Literal["about", "start", "reply"]
"""Whether the words must occur in the sentence, must start it, or are a message to reply to."""
_MAX_ANCHOR_LENGTH = 5


def parse_prompt_words(snapshot: ModelSnapshot, text: str, mode: PromptMode) -> list[InputWord]:
    """Return the words of `text`, with fuzzy matches for unknown ones.

    In `mode` "start", only the last word is replaced.
    """
    if not text.strip():
        return []
    words = snapshot.parse_words(text)
    exact_count = len(words) - 1 if mode == "start" else 0
    words[exact_count:] = replace_unknown_words(snapshot, words[exact_count:])
    return snapshot.hide_withheld_words(words)


def build_prompt(
    corpus: Corpus, words: list[InputWord], mode: PromptMode, max_words: int
) -> Prompt:
    """Return the prompt for `words`. Each word with a nonzero frequency must occur in `corpus`."""
    if not words:
        return Prompt()
    if mode == "start":
        return _build_opening(corpus, words, max_words)
    word_ids = tuple(word.id for word in words)
    known_words = [word for word in words if word.frequency]
    is_phrase = mode == "about" and 1 < len(known_words) == len(words) <= max_words
    if is_phrase and len(find_phrase_positions(corpus, word_ids)):
        return Prompt(word_ids)
    if known_words:
        return Prompt((min(known_words, key=_get_keyword_rank).id,))
    if mode == "reply":
        return Prompt()
    raise UserError("No word of the prompt is in this model's vocabulary.", code="unknown_word")


def _build_opening(corpus: Corpus, words: list[InputWord], max_words: int) -> Prompt:
    """Return a prompt for the longest prefix of `words` that is a path through `corpus`."""
    if len(words) > max_words:
        raise UserError(
            f"`start` has {len(words)} words, but `max-words` is {max_words} in this channel.",
            code="opening_too_long",
        )
    known_ids = tuple(word.id for word in takewhile(lambda word: word.frequency, words))
    if not known_ids:
        raise UserError(
            "The first word of `start` is not in this model's vocabulary.", code="unknown_word"
        )
    path = find_longest_path(corpus, known_ids)
    word_ids = path.word_ids
    # The anchor is the longest suffix of the path that occurs in one message.
    anchor_start = max(len(word_ids) - PATH_NGRAM_LENGTH, 0)
    while anchor_start > max(len(word_ids) - _MAX_ANCHOR_LENGTH, 0) and len(
        find_phrase_positions(corpus, word_ids[anchor_start - 1 :])
    ):
        anchor_start -= 1
    return Prompt(
        word_ids[anchor_start:],
        is_opening=True,
        prefix=path.slice_tokens(0, anchor_start + 1) if anchor_start else None,
        is_truncated=len(word_ids) < len(words),
    )


def _get_keyword_rank(word: InputWord) -> tuple[bool, int, int]:
    """Return a sort key that prefers alphanumeric, then infrequent, then long words."""
    return not any(map(str.isalnum, word.token)), word.frequency, -len(word.token)
