"""The size of a message in the units that `max_messages_per_server` limits."""

import numpy as np

from bot.markov.batch import TokenizedBatch
from bot.markov.corpus import IntArray

TOKENS_PER_UNIT = 50
"""Sentence boundaries count as tokens. Migration 0003 repeats this value."""
BYTES_PER_UNIT = 400


def count_quota_units(batch: TokenizedBatch) -> IntArray:
    """Return the units of each message of `batch`, by tokens or by bytes, whichever is more."""
    token_counts = np.array(batch.token_counts, np.int64)
    text_sizes = np.fromiter(map(len, map(str.encode, batch.texts)), np.int64, len(batch.texts))
    cumulative_sizes = np.concatenate(([0], np.cumsum(text_sizes[batch.token_indexes])))
    byte_counts = np.diff(cumulative_sizes[np.cumsum(token_counts)], prepend=0)
    units: IntArray = np.maximum(
        -(-token_counts // TOKENS_PER_UNIT), -(-byte_counts // BYTES_PER_UNIT)
    )
    return units
