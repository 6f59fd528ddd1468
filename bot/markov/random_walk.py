"""Markov chain sampling, one word per step.

A *state* is the last `order` words. A transition samples one corpus position of the state and takes
the next word. Uniform sampling of positions selects each word in proportion to its count.
"""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from random import Random
from typing import NamedTuple

import numpy as np

from bot.markov.budget import SearchBudget
from bot.markov.corpus import (
    BOUNDARY_ID,
    EMPTY_POSITIONS,
    OFFSET_BITS,
    Corpus,
    IntArray,
    TokenSequence,
    WordIds,
    find_phrase_positions,
    get_sentence_at,
)
from bot.markov.spam_filter import MAX_COUNTED_REPEATS, SpamFilter, is_repetitive

_LARGE_SAMPLE_SIZE = 500_000
"""Approximate limit on the messages searched for duplicates, which bounds the query time."""
_SMALL_SAMPLE_SIZE = 20_000
"""Number of messages searched for frequent states and for crossovers."""
_MIN_FREQUENT_STATE_COUNT = 50
"""A state with this many occurrences in the small sample is not queried in the full corpus."""
_MAX_TRANSITION_ATTEMPTS = 12
_MAX_SAMPLING_ATTEMPTS = 20
"""After this many samples that `can_use` rejects, the last sample is used."""
_MAX_REJECTIONS_PER_STATE = 20
"""After this many repetitive messages are rejected for a state, further ones are accepted."""


@dataclass(frozen=True)
class Prompt:
    """Constraints on the words of a generated sentence."""

    anchor: WordIds = ()
    """An n-gram of the corpus that the sentence must contain."""
    is_opening: bool = False
    """Whether the sentence must start with `anchor`, or with `prefix` if that is set."""
    prefix: TokenSequence | None = None
    """The tokens before `anchor`, followed by the first token of `anchor`. Needs `is_opening`."""
    is_truncated: bool = False
    """Whether the sentence starts with only a prefix of the requested words."""


class BaseSentence(NamedTuple):
    """Initial sentence for generation, in which `tokens[start:end]` must be preserved."""

    tokens: TokenSequence
    start: int
    end: int


class Candidate(NamedTuple):
    """A generated sentence before rendering and ranking."""

    tokens: TokenSequence
    is_complete: bool
    """Whether `tokens` starts and ends at sentence boundaries of the corpus."""


def splice_sentences(
    head: TokenSequence, head_index: int, tail: TokenSequence, tail_index: int
) -> TokenSequence:
    """Join `head[:head_index]` and `tail[tail_index:]`, where both indexes hold the same word."""
    # The surface form in `tail` has the correct trailing punctuation. If the word is initial in
    # exactly one of the sentences, the form in `head` has the correct capitalization.
    is_exactly_one_initial = (head_index == 0) != (tail_index == 0)
    use_head_form = is_exactly_one_initial and head_index + 1 < len(head.word_ids)
    surface_form_id = (
        head.surface_form_ids[head_index] if use_head_form else tail.surface_form_ids[tail_index]
    )
    shared_token = TokenSequence((tail.word_ids[tail_index],), (surface_form_id,))
    return (
        head.slice_tokens(0, head_index)
        .concatenate(shared_token)
        .concatenate(tail.slice_tokens(tail_index + 1))
    )


def _select_min_frequency_positions(positions: IntArray) -> IntArray:
    """Return the `positions` in the messages that contain the fewest of them."""
    positions = np.sort(positions)
    document_ids = positions >> OFFSET_BITS
    group_starts = np.flatnonzero(np.diff(document_ids, prepend=-1))
    frequencies = np.diff(group_starts, append=len(document_ids))
    selected_positions: IntArray = positions[
        np.repeat(frequencies == frequencies.min(), frequencies)
    ]
    return selected_positions


class MarkovChain:
    """Sampler over one corpus, with the caches and search budget of a single request."""

    def __init__(
        self,
        corpus: Corpus,
        rng: Random,
        prompt: Prompt,
        max_words: int,
        budget: SearchBudget,
        *,
        filter_spam: bool,
        can_use: Callable[[int], bool],
    ) -> None:
        self.corpus = budget.wrap_corpus(corpus)
        large_sample = self.corpus.sample_subcorpus(rng, _LARGE_SAMPLE_SIZE)
        self.small_sample = large_sample.sample_subcorpus(rng, _SMALL_SAMPLE_SIZE)
        self.budget = budget
        self.rng = rng
        self.prompt = prompt
        self.max_words = max_words
        self.can_use = can_use
        self.spam_filter = SpamFilter(large_sample, rng, budget, is_enabled=filter_spam)
        self._position_cache: dict[WordIds, IntArray] = {}
        self._rejection_counts: Counter[WordIds] = Counter()

    def sample_base_sentences(self) -> Iterator[BaseSentence]:
        """Yield an infinite sequence of random corpus sentences that satisfy `prompt`."""
        prefix, anchor = self.prompt.prefix, self.prompt.anchor
        while True:
            position = self._sample_allowed_position(anchor)
            sentence, index = get_sentence_at(self.corpus, position)
            if prefix:
                prefix_length = len(prefix.word_ids) - 1
                yield BaseSentence(
                    splice_sentences(prefix, prefix_length, sentence, index),
                    0,
                    prefix_length + len(anchor),
                )
            elif self.prompt.is_opening:
                yield BaseSentence(sentence.slice_tokens(index), 0, len(anchor))
            else:
                yield BaseSentence(sentence, index, index + len(anchor))

    def sample_walk(self, base_sentence: BaseSentence, order: int) -> Candidate:
        """Extend the preserved span of `base_sentence` by a random walk of the given `order`."""
        has_start = self.prompt.is_opening or not self.prompt.anchor
        if not has_start:
            base_sentence, has_start = self._extend_backward(base_sentence, order)
        tokens, has_end = self._extend_forward(base_sentence, order)
        return Candidate(tokens, is_complete=has_start and has_end)

    def _extend_backward(
        self, base_sentence: BaseSentence, order: int
    ) -> tuple[BaseSentence, bool]:
        """Return `base_sentence` with words prepended, and whether a sentence start was reached."""
        tokens, start, end = base_sentence
        while end - start < self.max_words:
            state = tokens.word_ids[start:end][:order]
            if not (transition := self._sample_transition(state)):
                break
            source_sentence, last_index = transition
            first_index = last_index - (len(state) - 1)
            tokens, end = (
                splice_sentences(source_sentence, first_index, tokens, start),
                first_index + (end - start),
            )
            if first_index == 0:
                return BaseSentence(tokens, 0, end), True
            start = first_index - 1
        return BaseSentence(tokens, start, end), False

    def _extend_forward(
        self, base_sentence: BaseSentence, order: int
    ) -> tuple[TokenSequence, bool]:
        """Return `base_sentence` with words appended, and whether a sentence end was reached."""
        tokens, length = (
            base_sentence.tokens.slice_tokens(base_sentence.start),
            max(base_sentence.end - base_sentence.start, 1),
        )
        # A requested prefix need not occur at a sentence start in the corpus.
        start_context = () if self.prompt.is_opening else (BOUNDARY_ID,)
        while transition := self._sample_transition(
            (start_context + tokens.word_ids[:length])[-order:]
        ):
            tokens = splice_sentences(tokens, length - 1, *transition)
            if length == len(tokens.word_ids) or length >= self.max_words:
                break
            length += 1
        return tokens.slice_tokens(0, length), length == len(tokens.word_ids)

    def _sample_transition(self, state: WordIds) -> tuple[TokenSequence, int] | None:
        """Return a random sentence that contains `state`, and the index of the state's last word.

        Return None if the spam filter rejects `_MAX_TRANSITION_ATTEMPTS` samples.
        """
        # Back off to a shorter state: a requested n-gram may not occur in the corpus.
        while not len(positions := self._get_state_positions(state)) and len(state) > 1:
            state = state[1:]
        for _ in range(_MAX_TRANSITION_ATTEMPTS):
            source_sentence, last_index = get_sentence_at(
                self.corpus, self._sample_allowed_position(state) + len(state) - 1
            )
            if len(positions) <= MAX_COUNTED_REPEATS or self.spam_filter.should_accept(
                source_sentence.word_ids
            ):
                return source_sentence, last_index
        return None

    def _sample_allowed_position(self, state: WordIds) -> int:
        """Sample a position of `state`, preferring messages that `can_use` accepts.

        If `state` is empty, sample a sentence start.
        """
        for _ in range(_MAX_SAMPLING_ATTEMPTS):
            position = (
                self._sample_state_position(state) if state else self._sample_start_position()
            )
            if self.can_use(position >> OFFSET_BITS):
                break
        return position

    def _sample_start_position(self) -> int:
        """Return the position of the first word of a random sentence."""
        if not self.spam_filter.is_enabled:
            return self._sample_state_position((BOUNDARY_ID,)) + 1
        # Sample a message, then a sentence, so that long messages have no extra weight.
        document_id = self.corpus.sample_document_id(self.rng)
        word_ids = self.corpus.get_message(document_id).word_ids
        start_offsets = [
            offset + 1 for offset, word_id in enumerate(word_ids[:-1]) if word_id == BOUNDARY_ID
        ]
        return (document_id << OFFSET_BITS) + self.rng.choice(start_offsets)

    def _sample_state_position(self, state: WordIds) -> int:
        """Sample a position of `state`, preferring messages that are not repetitive."""
        while True:
            positions = self._get_state_positions(state)
            position = int(positions[self.rng.randrange(len(positions))])
            document_id = position >> OFFSET_BITS
            if not self.spam_filter.is_enabled or not is_repetitive(
                self.corpus.get_message(document_id).word_ids
            ):
                return position
            self._rejection_counts[state] += 1
            if self._rejection_counts[state] > _MAX_REJECTIONS_PER_STATE:
                return position
            if self._rejection_counts[state] == 1:
                self._position_cache[state] = _select_min_frequency_positions(positions)

    def _get_state_positions(self, state: WordIds) -> IntArray:
        """Return the cached positions of `state`. With the spam filter on, this may be a subset."""
        if state not in self._position_cache:
            positions = EMPTY_POSITIONS
            if self.spam_filter.is_enabled and self.small_sample is not self.corpus:
                positions = find_phrase_positions(
                    self.small_sample, state, min_count=_MIN_FREQUENT_STATE_COUNT
                )
            if not len(positions):
                positions = find_phrase_positions(self.corpus, state)
            self._position_cache[state] = positions
        return self._position_cache[state]
