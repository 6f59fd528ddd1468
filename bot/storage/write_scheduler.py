"""Scheduling of the writer connection among bulk jobs, other writes and other processes."""

import asyncio
import time
from collections import Counter, deque
from collections.abc import Iterator
from contextlib import contextmanager
from sqlite3 import Connection

from bot.storage import database_file, sql

_BULK_CACHE_MB = 40
"""Fits a whole segment, most of whose pages each step of a bulk job touches."""
_MAX_BURST_SECONDS, _PAUSE_SECONDS = 0.1, 0.008
_DEFAULT_STEP_SECONDS, _CONTENDED_STEP_SECONDS, _DEDICATED_STEP_SECONDS = 0.08, 0.17, 1.0
_INITIAL_STEP_TOKENS = 40_000


class WriteScheduler:
    """The write policy for bulk jobs (imports and erasures), which write one step at a time.

    1. Writes run in request order, so another write waits for at most one step of each job.
    2. An import step targets 80 ms. In a dedicated process it targets 1 s, or 170 ms once
       another process has committed. An erasure step is long only if `is_only_writer`.
    3. After 100 ms of consecutive transactions, the lock stays free for 8 ms for other processes.
    4. A transaction has the large page cache if it starts while a job is registered.
    """

    def __init__(self) -> None:
        self.last_write_time = self._burst_start_time = self._tokens_per_second = 0.0
        self._job_counts: Counter[int] = Counter()
        self._last_requesters: deque[object] = deque(maxlen=2)
        self._step_seconds = _DEFAULT_STEP_SECONDS
        self._cache_mb = database_file.CACHE_MB
        self._data_version: int | None = None

    @contextmanager
    def register_bulk_job(self, *guild_ids: int) -> Iterator[None]:
        """Declare the enclosed block a bulk job of `guild_ids`."""
        self._job_counts += Counter(guild_ids)
        try:
            yield
        finally:
            self._job_counts -= Counter(guild_ids)

    def is_delayed_by_other_guild(self, guild_id: int) -> bool:
        """Return whether a guild other than `guild_id` has a bulk job."""
        return any(other_id != guild_id for other_id in self._job_counts)

    def is_only_writer(self) -> bool:
        """Return whether only one guild has jobs and this task requested the last two writes."""
        own_count = self._last_requesters.count(asyncio.current_task())
        return len(self._job_counts) == 1 and own_count == 2

    def dedicate_process(self) -> None:
        """Declare that this process only imports, so its steps delay no chat of its own."""
        self._step_seconds = _DEDICATED_STEP_SECONDS

    def get_step_token_count(self) -> float:
        """Return the number of tokens that the next import step should write."""
        return self._tokens_per_second * self._step_seconds or _INITIAL_STEP_TOKENS

    def record_step(self, token_count: int, elapsed_seconds: float) -> None:
        """Update the import throughput, unless `token_count` is too small to measure it."""
        if token_count >= _INITIAL_STEP_TOKENS // 4:
            self._tokens_per_second = token_count / elapsed_seconds

    def record_request(self) -> None:
        """Record that the current task requests a write."""
        self._last_requesters.append(asyncio.current_task())

    def pause_after_burst(self) -> None:
        """Sleep if a pause is due. Call it on the writer's thread, before taking the lock."""
        now = time.monotonic()
        if now - self.last_write_time > _PAUSE_SECONDS:
            self._burst_start_time = now
        elif now - self._burst_start_time > _MAX_BURST_SECONDS:
            time.sleep(_PAUSE_SECONDS)
            self._burst_start_time = time.monotonic()

    @contextmanager
    def track_transaction(self, connection: Connection) -> Iterator[None]:
        """Size the page cache for the transaction of `connection`, and detect other writers."""
        cache_mb = _BULK_CACHE_MB if self._job_counts else database_file.CACHE_MB
        if cache_mb != self._cache_mb:
            database_file.set_cache_size(connection, cache_mb)
            self._cache_mb = cache_mb
        if self._step_seconds == _DEDICATED_STEP_SECONDS:
            previous_version, self._data_version = (
                self._data_version,
                sql.get_data_version(connection),
            )
            if previous_version not in (None, self._data_version):
                self._step_seconds = _CONTENDED_STEP_SECONDS
        try:
            yield
        finally:
            self.last_write_time = time.monotonic()
