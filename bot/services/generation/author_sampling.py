"""Limits one member's share of the generated sentences in a channel with many members."""

from collections import Counter
from functools import partial
from random import Random

from bot.services.snapshot import ModelSnapshot
from bot.storage import conversations

MAX_AUTHOR_SHARE = 0.25
_MIN_MEMBER_COUNT = 5
_INITIAL_SAMPLE_SIZE, _FULL_SAMPLE_SIZE = 16, 150
_FULL_SAMPLE_THRESHOLD = 0.3
"""The full sample is read only if one member exceeds this share of the initial sample."""


class AuthorDownsampler:
    """Randomly excludes messages of a dominant member, for the duration of one request.

    Shares are estimated from a sample of the stored messages, so there is no state to erase.
    """

    def __init__(self, snapshot: ModelSnapshot, rng: Random) -> None:
        self._connection = snapshot.connection
        self._rng = rng
        self._probabilities = _compute_acceptance_probabilities(snapshot, rng)
        self._decisions: dict[int, bool] = {}

    def can_use(self, document_id: int) -> bool:
        """Return whether this request may use `document_id`. Repeated calls agree."""
        if self._probabilities and document_id not in self._decisions:
            rows = conversations.get_message_metadata(self._connection, [document_id])
            probability = self._probabilities.get(rows[0].member_id, 1) if rows else 0
            self._decisions[document_id] = self._rng.random() < probability
        return self._decisions.get(document_id, True)


def _compute_acceptance_probabilities(snapshot: ModelSnapshot, rng: Random) -> dict[int, float]:
    """Map each dominant member id to the probability that reduces them to `MAX_AUTHOR_SHARE`."""
    sample_member_ids = partial(
        conversations.sample_member_ids, snapshot.connection, snapshot.model_ids, rng
    )
    initial_sample = sample_member_ids(_INITIAL_SAMPLE_SIZE)
    largest_count = max(Counter(filter(None, initial_sample)).values(), default=0)
    if largest_count <= _FULL_SAMPLE_THRESHOLD * len(initial_sample):
        return {}
    counts = Counter(sample_member_ids(_FULL_SAMPLE_SIZE))
    if len(counts) < _MIN_MEMBER_COUNT:
        return {}
    max_count = MAX_AUTHOR_SHARE * counts.total()
    dominant_counts = {
        member_id: count for member_id, count in counts.items() if member_id and count > max_count
    }
    other_count = counts.total() - sum(dominant_counts.values())
    target_count = other_count * MAX_AUTHOR_SHARE / (1 - MAX_AUTHOR_SHARE * len(dominant_counts))
    return {member_id: target_count / count for member_id, count in dominant_counts.items()}
