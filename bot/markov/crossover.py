"""Sentences made by crossing from one learned sentence to another, on a run that they share.

    Jack fell down and broke his crown
    He went to bed and bound his head      ->  Jack fell down and bound his head
    |--- head ---| run |--- tail ---|

A walk with a long state is fluent, but nearly always retraces one message. A crossing is such a
walk, steered to a turning that keeps it from being a copy.

A round draws a few learned sentences as *drafts*, and finds the runs that they share with others.
It narrows those down in three steps, each dearer than the last: by what a run's position tells, by
reading the other sentence, and by looking up the wording of the result.
"""

import math
from collections.abc import Iterator
from functools import cache
from itertools import islice
from typing import NamedTuple

import numpy as np

from bot.markov import fluency_scoring
from bot.markov.corpus import (
    MAX_TOKENS,
    OFFSET_BITS,
    NgramMatches,
    TokenSequence,
    find_ngram_matches,
    get_sentence_at,
)
from bot.markov.fluency_scoring import FloatArray
from bot.markov.random_walk import BaseSentence, MarkovChain, splice_sentences
from bot.markov.spam_filter import has_repeated_trigram


class _Search(NamedTuple):
    """How one round looks for crossings."""

    drafts: int
    shortest_draft: int
    shortest_run: int
    """Both lengths are in words."""


_WIDEST = _Search(drafts=2, shortest_draft=3, shortest_run=1)
_SEARCH_FROM_SIZE = {
    0: _WIDEST,
    200: _Search(drafts=4, shortest_draft=7, shortest_run=1),
    15_000: _Search(drafts=3, shortest_draft=7, shortest_run=2),
}
"""By the messages in the model. A small one has too few runs of two words to give variety."""
_FIRST_ROUNDS = 2
_WIDEST_ROUNDS = 15
"""They follow if the first rounds gave nothing to say."""
_DRAWS_PER_ROUND = 40
_LONGEST_DRAFT = 40
_ENOUGH_RUNS = 60
"""A draft with fewer is crossed on single words too. In Japanese, few pairs ever come up twice."""
_MESSAGES_PER_RUN = 100
"""A draft has one run weighed for so many messages, as a small model's best are soon used up."""
_MOST_RUNS = 20
_RUNS_FOR_PROMPT = 60
"""A prompt leaves few drafts to choose from, so more of their runs are weighed."""
_READS = 6
"""Of the runs that were weighed, so many have their other sentence read."""
_FINALISTS = 3
"""Of a round's crossings, so many have their wording looked up."""


class _Crossing(NamedTuple):
    merit: float
    tokens: TokenSequence
    sources: tuple[TokenSequence, TokenSequence]


def generate_crossovers(chain: MarkovChain) -> Iterator[TokenSequence]:
    """New sentences that hold the chain's prompt, in rounds, each round's best first."""
    first = _SEARCH_FROM_SIZE[max(size for size in _SEARCH_FROM_SIZE if size <= len(chain.corpus))]
    admits = cache(
        chain.spam_filter.should_accept
    )  # One verdict for a sentence, however many crossings it has.
    seen = set()
    for search in [first] * _FIRST_ROUNDS + [_WIDEST] * _WIDEST_ROUNDS:
        for crossing in _round(chain, search):
            if crossing.tokens not in seen and all(admits(it.word_ids) for it in crossing.sources):
                seen.add(crossing.tokens)
                yield crossing.tokens
        if chain.budget.is_exhausted:
            return


def _round(chain: MarkovChain, search: _Search) -> list[_Crossing]:
    """The crossings of a few drafts, best first."""
    found: list[_Crossing] = []
    for draft in islice(_usable_drafts(chain, search.shortest_draft), search.drafts):
        runs = find_ngram_matches(chain.small_sample, draft.tokens.word_ids, search.shortest_run)
        if len(runs.start) < _ENOUGH_RUNS and search.shortest_run > 1:
            runs = find_ngram_matches(chain.small_sample, draft.tokens.word_ids, min_length=1)
        if not chain.prompt.is_opening:
            found += _crossings_of(chain, draft, runs, keep_head=False)
        # Keeping the head is more of a guess, so it is done only where the choice is narrow.
        if chain.prompt.anchor or search == _WIDEST:
            found += _crossings_of(chain, draft, runs, keep_head=True)
        if chain.budget.is_exhausted:
            break
    found.sort(key=lambda it: -it.merit)
    finalists, others = found[:_FINALISTS], found[_FINALISTS:]
    finalists.sort(key=lambda it: -_final_merit(chain, it))
    return finalists + others


def _final_merit(chain: MarkovChain, crossing: _Crossing) -> float:
    """A crossing's merit with that of its wording, if the request can still afford the search."""
    if chain.budget.is_exhausted:
        return crossing.merit
    return crossing.merit + fluency_scoring.familiarity(
        chain.small_sample, crossing.tokens.word_ids
    )


def _usable_drafts(chain: MarkovChain, shortest: int) -> Iterator[BaseSentence]:
    """Different drafts that are neither too short nor too long to cross, and do not loop."""
    seen = set()
    for draft in islice(chain.sample_base_sentences(), _DRAWS_PER_ROUND):
        words = draft.tokens.word_ids
        if (
            draft not in seen
            and shortest <= len(words) <= _LONGEST_DRAFT
            and not has_repeated_trigram(words)
        ):
            seen.add(draft)
            yield draft


def _crossings_of(
    chain: MarkovChain, draft: BaseSentence, runs: NgramMatches, *, keep_head: bool
) -> Iterator[_Crossing]:
    """A draft's most promising crossings that keep its head, or else its tail."""
    shapes, openers = _likely_shapes(chain, draft, runs, keep_head), fluency_scoring.openers(runs)
    promise = shapes + openers + fluency_scoring.likely_breaks(draft.tokens, runs)
    for run in _most_promising(chain, promise):
        start, shared, position = (int(column[run]) for column in runs)
        if not chain.can_use(position >> OFFSET_BITS):
            continue
        ours, theirs = (draft.tokens, start), get_sentence_at(chain.corpus, position)
        (head, in_head), (tail, in_tail) = (ours, theirs) if keep_head else (theirs, ours)
        tokens = splice_sentences(head, in_head + shared - 1, tail, in_tail + shared - 1)
        shape = fluency_scoring.shape(in_head, shared, len(tail.word_ids) - in_tail - shared)
        if shape > -np.inf and len(tokens.word_ids) <= chain.max_words:
            seam = fluency_scoring.seam(head, in_head, tail, in_tail, shared)
            yield _Crossing(float(shape + seam + openers[run]), tokens, (head, tail))


def _likely_shapes(
    chain: MarkovChain, draft: BaseSentence, runs: NgramMatches, keep_head: bool
) -> FloatArray:
    """The merit that each run's shape may have, before the other sentence has been read."""
    end = runs.start + runs.length
    if keep_head:
        head = tail = runs.start  # The other's tail is unknown, so hope for an even split.
        loses_prompt = end < draft.end
    else:
        # This is exact in a message's first sentence, and most messages have only one.
        head, tail = (runs.position & MAX_TOKENS) - 1, len(draft.tokens.word_ids) - end
        loses_prompt = (runs.start > draft.start) & bool(chain.prompt.anchor)
    too_long = head + runs.length + tail > chain.max_words
    return np.where(
        loses_prompt | too_long, -np.inf, fluency_scoring.shape(head, runs.length, tail)
    )


def _most_promising(chain: MarkovChain, promise: FloatArray) -> list[int]:
    """The indexes of the best few among some random runs. Chance is what gives variety."""
    count = min(math.ceil(len(chain.corpus) / _MESSAGES_PER_RUN), _MOST_RUNS)
    if chain.prompt.anchor:
        count = _RUNS_FOR_PROMPT
    usable = np.flatnonzero(promise > -np.inf)
    weighed = usable[chain.rng.sample(range(len(usable)), min(count, len(usable)))]
    return sorted(weighed.tolist(), key=lambda run: -promise[run])[:_READS]
