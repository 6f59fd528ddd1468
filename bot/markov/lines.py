"""Reads learned sentences as *lines*: without the name that they are addressed to."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple, Protocol

from bot.markov.corpus import BOUNDARY_ID, TokenSequence
from bot.text.names import is_label, is_name

_MOST_SENTENCES = 3
"""Later ones have drifted from what a message answers."""
_QUESTION_MARKS = frozenset("?？؟")
_PAUSES = (",", "..", "…", "、", "，", "،")
_NICKNAME_RARITY = 5.0
_SHORTEST_ADDRESSED = 5
"""A rare word and a comma are taken for a nickname if they open a sentence this long."""


class Vocabulary(Protocol):
    """What is known about words and spellings, asked for many at a time."""

    def spell(self, spellings: Iterable[int], /) -> Mapping[int, str]:
        """The text of each spelling."""

    def rarities(self, words: Iterable[int], /) -> Mapping[int, float]:
        """The `similar.rarity` of each word."""


class Line(NamedTuple):
    """A sentence without a name at either end. It is empty if it was nothing else."""

    tokens: TokenSequence
    start: int
    """1 if a name was taken off its start, else 0."""
    is_addressed: bool
    is_question: bool
    is_wordy: bool
    """Whether it ends with a word, and not with an emoji or punctuation."""
    pauses: bool
    """Whether a comma or the like follows its first word, as in "ok, so what now"."""
    is_unfinished: bool
    """Whether it ends in a colon or a comma, as one does that led up to a link or to code."""


def ends_question(token: str) -> bool:
    """Whether a sentence that ends with this token is a question."""
    return not _QUESTION_MARKS.isdisjoint(token)


def build_lines(sentences: Sequence[TokenSequence], vocabulary: Vocabulary) -> list[Line]:
    """The line of each sentence."""
    texts = vocabulary.spell(
        it.surface_form_ids[edge]
        for it in sentences
        for edge in (0, 1 % len(it.surface_form_ids), -1)
    )
    firsts = [texts[sentence.surface_form_ids[0]] for sentence in sentences]
    before_comma = [
        sentence.word_ids[0]
        if first.endswith(",") and len(sentence.word_ids) >= _SHORTEST_ADDRESSED
        else BOUNDARY_ID
        for sentence, first in zip(sentences, firsts, strict=True)
    ]
    rarities = vocabulary.rarities(set(before_comma) - {BOUNDARY_ID})
    lines = []
    for sentence, first, word in zip(sentences, firsts, before_comma, strict=True):
        opens = is_name(first) or is_label(first) or rarities.get(word, 0) > _NICKNAME_RARITY
        lines.append(_line(sentence, texts, opens=opens))
    return lines


def extract_lines(
    messages: Mapping[int, TokenSequence], vocabulary: Vocabulary
) -> dict[int, list[Line]]:
    """The first few lines of each message, by its ref. None of them is empty."""
    refs, sentences = [], []
    for ref, message in messages.items():
        for sentence in _first_sentences(message):
            refs.append(ref)
            sentences.append(sentence)
    found: dict[int, list[Line]] = {ref: [] for ref in messages}
    for ref, line in zip(refs, build_lines(sentences, vocabulary), strict=True):
        if line.tokens.word_ids:
            found[ref].append(line)
    return found


def find_preceding_pauses(
    places: Sequence[tuple[TokenSequence, int]], vocabulary: Vocabulary
) -> list[bool]:
    """For each sentence and index, whether a comma or the like stands before that word."""
    before = [
        sentence.surface_form_ids[index - 1] if index else BOUNDARY_ID for sentence, index in places
    ]
    texts = vocabulary.spell(before)
    return [texts[spelling].endswith(_PAUSES) for spelling in before]


def _first_sentences(message: TokenSequence) -> Iterator[TokenSequence]:
    start = 1
    for _ in range(_MOST_SENTENCES):
        if start < len(message.word_ids):
            end = message.word_ids.index(BOUNDARY_ID, start)
            yield message.slice_tokens(start, end)
            start = end + 1


def _line(sentence: TokenSequence, texts: Mapping[int, str], *, opens: bool) -> Line:
    last = texts[sentence.surface_form_ids[-1]]
    closes = is_name(last)
    tokens = sentence.slice_tokens(opens, len(sentence.word_ids) - closes)
    return Line(
        tokens,
        start=int(opens),
        is_addressed=opens or closes,
        is_question=ends_question(last),
        is_wordy=any(map(str.isalpha, last)),
        pauses=len(tokens.word_ids) > 1 and texts[tokens.surface_form_ids[0]].endswith(_PAUSES),
        is_unfinished=last.endswith(",") or is_label(last),
    )
