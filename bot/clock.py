"""Snowflake timestamps. Discord ids increase with creation time, so they serve as timestamps."""

from collections.abc import Callable
from datetime import UTC, datetime

TIMESTAMP_SHIFT = 22
"""The number of bits below the millisecond timestamp in a snowflake."""
SECOND = 1000 << TIMESTAMP_SHIFT
DAY = 86_400 * SECOND
MAX_SNOWFLAKE = (1 << 63) - 1
_DISCORD_EPOCH_SECONDS = 1_420_070_400  # 2015-01-01 as Unix time


def to_unix_seconds(snowflake: int) -> int:
    """Return the Unix time of `snowflake`, in whole seconds."""
    return snowflake // SECOND + _DISCORD_EPOCH_SECONDS


class Clock:
    """A source of snowflake timestamps that never precede an observed Discord id."""

    def __init__(self, get_wall_time: Callable[[], datetime] = lambda: datetime.now(UTC)) -> None:
        self._get_wall_time = get_wall_time
        self._latest_id = 0

    def observe_id(self, discord_id: int) -> None:
        """Record `discord_id`, the id of a received message or interaction."""
        self._latest_id = max(self._latest_id, discord_id)

    def get_current_time(self) -> int:
        """Return the later of the wall-clock time and the latest observed id."""
        milliseconds = int((self._get_wall_time().timestamp() - _DISCORD_EPOCH_SECONDS) * 1000)
        return max(self._latest_id, milliseconds << TIMESTAMP_SHIFT)

    def get_cutoff(self) -> int:
        """Return a snowflake that separates the received messages from future ones.

        It is the latest observed id, if any, so it is independent of the host's clock skew.
        """
        return self._latest_id or self.get_current_time()
