"""Counts and applies erasures, and removes their messages in the background."""

import time
from collections import Counter
from collections.abc import Iterator
from sqlite3 import Connection

from bot.clock import Clock
from bot.services.erasures import Erasure, PhraseErasure
from bot.services.event_queue import COMMIT_TIMEOUT_SECONDS, EventQueue
from bot.services.guild_locks import GuildLocks
from bot.services.settings_service import SettingsService
from bot.storage import pending_deletes
from bot.storage.database import Database
from bot.tasks import TaskRegistry
from bot.types import UNASSIGNED_GUILD_ID, ChannelLocation

_SHUTDOWN_TIMEOUT_SECONDS = 5
_TIME_SLICE_SECONDS = 0.01
"""The time after which a phrase search releases the scan connection to other requests."""


class ErasureService:
    """Owns the background task that empties `pending_deletes` and detached models."""

    def __init__(
        self, database: Database, clock: Clock, event_queue: EventQueue, settings: SettingsService
    ) -> None:
        self._database = database
        self._clock = clock
        self._event_queue = event_queue
        self._settings = settings
        self._tasks = TaskRegistry()
        self._search_locks = GuildLocks()

    async def count_messages(self, erasure: Erasure) -> int:
        """Return the number of messages that `erasure` would erase."""
        return (await self.count_by_channel(erasure)).total()

    async def count_by_channel(self, erasure: Erasure) -> Counter[ChannelLocation]:
        """Return the number of messages that `erasure` would erase in each channel."""
        await self._event_queue.wait_for_commit(erasure.scope)
        await self._run_search(erasure)
        return await self._database.run_scan(erasure.count_messages)

    async def erase_messages(self, erasure: Erasure, *, retry: bool = False) -> int:
        """Apply `erasure` as `erase_by_channel` does, and return the total message count."""
        return (await self.erase_by_channel(erasure, retry=retry)).total()

    async def erase_by_channel(
        self, erasure: Erasure, *, retry: bool = False
    ) -> Counter[ChannelLocation]:
        """Apply `erasure` durably, and return the number of erased messages in each channel.

        On return the messages cannot appear in output; their counts are removed in the
        background. With `retry`, retry storage errors and commit without fsync, which suits
        a deleted channel: the recheck repeats that erasure after a power loss.
        """
        await self._run_search(erasure)
        cutoff = self._clock.get_cutoff()
        timeout = None if retry else COMMIT_TIMEOUT_SECONDS
        await self._event_queue.wait_for_commit(erasure.scope, timeout)
        run_transaction = (
            self._database.run_transaction_with_retry
            if retry
            else self._database.run_durable_transaction
        )
        with self._database.scheduler.register_bulk_job(
            getattr(erasure.scope, "guild_id", UNASSIGNED_GUILD_ID)
        ):
            erased_counts = await run_transaction(erasure.apply, cutoff)
        self.start_removal()
        await self._settings.refresh()
        return erased_counts

    @property
    def is_removing(self) -> bool:
        """Whether the background removal is running."""
        return bool(self._tasks)

    def start_removal(self) -> None:
        """Start removing pending messages, including those that another process scheduled."""
        self._tasks.start("removal", self._remove_pending)

    async def wait_for_removal(self) -> None:
        """Wait until no message is pending removal."""
        self.start_removal()
        await self._tasks.wait()

    async def close(self) -> None:
        """Wait up to `_SHUTDOWN_TIMEOUT_SECONDS` for the removal, then cancel it."""
        await self._tasks.wait(_SHUTDOWN_TIMEOUT_SECONDS)
        await self._tasks.close()

    async def _run_search(self, erasure: Erasure) -> None:
        """Run any phrase search of `erasure` in time slices, one search per guild at a time."""
        if isinstance(erasure, PhraseErasure):
            async with self._search_locks.get_lock(erasure.scope.guild_id):
                steps = await self._database.run_scan(erasure.prepare)
                while await self._database.run_scan(_run_time_slice, steps):
                    pass

    async def _remove_pending(self) -> None:
        """Run one step per guild, round-robin. Steps are long while nothing else writes."""
        database = self._database
        guild_ids = await database.run_query(pending_deletes.get_pending_guild_ids)
        while guild_ids:
            with database.scheduler.register_bulk_job(*guild_ids):
                for guild_id in guild_ids:
                    is_long = database.scheduler.is_only_writer()
                    await database.run_transaction_with_retry(
                        pending_deletes.run_deletion_step, guild_id, is_long=is_long
                    )
                guild_ids = await database.run_query(pending_deletes.get_pending_guild_ids)


def _run_time_slice(_connection: Connection, steps: Iterator[None]) -> bool:
    """Advance `steps` for one time slice. Return False if the iterator is exhausted."""
    deadline = time.monotonic() + _TIME_SLICE_SECONDS
    return any(time.monotonic() >= deadline for _ in steps)
