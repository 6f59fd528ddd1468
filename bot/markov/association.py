"""Tells whether separate occasions agree on something more often than chance would have it."""

import math

_FEWEST_OCCASIONS = 2


def compute_log_likelihood_ratio(seen: int, expected: float) -> float:
    """Minus the logarithm of the chance, roughly, to see something so often. 0 if it is usual.

    This is the log-likelihood ratio of a Poisson count. Once is never a surprise.
    """
    if seen < _FEWEST_OCCASIONS or seen <= expected:
        return 0
    return seen * math.log(seen / expected) - (seen - expected)
