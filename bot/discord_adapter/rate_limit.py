"""A sliding-window rate limiter."""

import math
from collections import deque

import discord
from cachetools import TTLCache


class RateLimiter:
    """Allows each key at most `max_uses` uses in any period of `window_seconds`."""

    def __init__(self, max_uses: int, window_seconds: float) -> None:
        self._max_uses = max_uses
        self._expiry_times: TTLCache[int, deque[float]] = TTLCache(
            math.inf, window_seconds, timer=lambda: discord.utils.utcnow().timestamp()
        )
        """The times at which the latest `max_uses` uses of each key leave the window."""

    def record_use(self, key: int) -> float:
        """Record a use and return 0, or if `key` is at its limit, return the seconds to wait."""
        now = self._expiry_times.timer()
        expiry_times = self._expiry_times.get(key, deque[float](maxlen=self._max_uses))
        if len(expiry_times) == self._max_uses and expiry_times[0] > now:
            return expiry_times[0] - now
        expiry_times.append(now + self._expiry_times.ttl)
        self._expiry_times[key] = expiry_times  # Assignment restarts the TTL.
        return 0
