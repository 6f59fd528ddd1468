"""Limit on the corpus reads of one request, which bounds search time for any model or prompt."""

from collections.abc import Sequence
from random import Random
from typing import Self

from bot.markov.corpus import Corpus, IntArray, TokenSequence, WordIds

BASE_STEP_LIMIT = 300_000
"""Steps allowed per request, plus one per message. One step reads one position or token."""
STEPS_PER_LOOKUP = 100
"""Fixed cost of each `get_message` or `get_postings` call."""


class SearchBudget:
    """Remaining steps of one request. Once exhausted, a search returns its best result so far."""

    def __init__(self, message_count: int) -> None:
        # The overlap check covers the whole model, so the limit grows with the message count.
        self.remaining_steps = BASE_STEP_LIMIT + message_count

    @property
    def is_exhausted(self) -> bool:
        return self.remaining_steps <= 0

    def wrap_corpus(self, corpus: Corpus) -> Corpus:
        """Return a proxy for `corpus` that subtracts each read from `remaining_steps`."""
        return _MeteredCorpus(corpus, self)


class _MeteredCorpus:
    def __init__(self, corpus: Corpus, budget: SearchBudget) -> None:
        self._corpus = corpus
        self._budget = budget

    def __len__(self) -> int:
        return len(self._corpus)

    def sample_document_id(self, rng: Random) -> int:
        return self._corpus.sample_document_id(rng)

    def get_message(self, document_id: int, /) -> TokenSequence:
        tokens = self._corpus.get_message(document_id)
        self._budget.remaining_steps -= STEPS_PER_LOOKUP + len(tokens.word_ids)
        return tokens

    def get_postings(
        self, ngrams: Sequence[WordIds], near_positions: IntArray | None = None
    ) -> tuple[IntArray, IntArray]:
        indexes, positions = self._corpus.get_postings(ngrams, near_positions)
        self._budget.remaining_steps -= STEPS_PER_LOOKUP + len(positions)
        return indexes, positions

    def sample_subcorpus(self, rng: Random, message_count: int) -> Self:
        sample = self._corpus.sample_subcorpus(rng, message_count)
        return self if sample is self._corpus else type(self)(sample, self._budget)
