"""Per-guild locks for fair scheduling of shared resources."""

import asyncio
from weakref import WeakValueDictionary


class GuildLocks:
    """One lock per guild. With one request per guild, a shared FIFO queue is round-robin."""

    def __init__(self) -> None:
        self._locks: WeakValueDictionary[int, asyncio.Lock] = WeakValueDictionary()

    def get_lock(self, guild_id: int) -> asyncio.Lock:
        """Return the lock of `guild_id`, which exists only while it is referenced."""
        return self._locks.setdefault(guild_id, asyncio.Lock())
