"""One writer and three reader connections over aiosqlite. A transaction is one function call.

The function runs entirely on its connection's thread, so it never blocks the event loop, no other
coroutine can commit part of it, and cancellation cannot leave a transaction open.

Every commit and checkpoint must hold `InterprocessWriteLock`, or the file may be corrupted.
"""

import asyncio
import logging
import sqlite3
import time
from collections.abc import Callable, Iterator
from contextlib import AsyncExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from sqlite3 import Connection
from typing import Concatenate, Self

import aiosqlite

from bot.errors import DatabaseLostError, SetupError, StorageError
from bot.storage import database_file
from bot.storage.file_monitor import FileMonitor
from bot.storage.sql import fetch_value, get_sqlite_error_code
from bot.storage.write_lock import POLL_INTERVAL_SECONDS, InterprocessWriteLock
from bot.storage.write_scheduler import WriteScheduler

log = logging.getLogger(__name__)

type TransactionFunction[**P, T] = Callable[Concatenate[Connection, P], T]

LOCK_TIMEOUT_SECONDS = 10.0
"""The timeout, in seconds, for acquiring the write lock from another process."""
RETRY_INTERVAL_SECONDS = 1.0
_TRUNCATE_TIMEOUT_SECONDS = 0.05
"""The timeout of WAL truncation, applied first to the write lock and then to readers."""
_TRANSIENT_ERROR_CODES = (
    sqlite3.SQLITE_BUSY,
    sqlite3.SQLITE_LOCKED,
    sqlite3.SQLITE_FULL,
    sqlite3.SQLITE_IOERR,
    sqlite3.SQLITE_READONLY,
    sqlite3.SQLITE_CANTOPEN,
)
_CORRUPTION_ERROR_CODES = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


class ConnectionThread(aiosqlite.Connection):
    """A connection that runs functions on its thread: the only use of aiosqlite's private API."""

    async def __aenter__(self) -> Self:
        await self
        return self

    async def run_function[T](self, function: Callable[[Connection], T]) -> T:
        result: T = await self._execute(function, self._conn)  # type: ignore[no-untyped-call]
        return result


class Database:
    """An async context manager for the database at `path`, encrypted if `key` is not empty."""

    def __init__(self, path: Path, key: str = "") -> None:
        self.path = path
        self.scheduler = WriteScheduler()
        self._key = key
        self._driver = database_file.get_driver(bool(key))
        self._write_lock = InterprocessWriteLock(path)
        self._exit_stack = AsyncExitStack()
        self._retry_tokens: set[object] = set()

    async def __aenter__(self) -> Self:
        self.file_lost: asyncio.Future[DatabaseLostError] = (
            asyncio.get_running_loop().create_future()
        )
        """Resolves to the error when the file is detected as deleted or replaced."""
        async with AsyncExitStack() as exit_stack:
            monitor_stack = await exit_stack.enter_async_context(AsyncExitStack())
            with self._translate_errors():
                await asyncio.to_thread(database_file.prepare_database, self.path, self._key)
                self._writer = await exit_stack.enter_async_context(self._create_connection())
                self._reader = await exit_stack.enter_async_context(self._create_connection())
                self._query_reader = await exit_stack.enter_async_context(self._create_connection())
                self._scan_reader = await exit_stack.enter_async_context(self._create_connection())
                # `_begin_immediate` polls: SQLite's back-off would miss another writer's pause.
                await self._writer.executescript(
                    "SELECT count(*) FROM sqlite_schema;"  # opens the WAL for `FileMonitor`
                    "PRAGMA busy_timeout = 0; PRAGMA wal_autocheckpoint = 10000"
                )
            self._file_monitor = FileMonitor(self.path, encrypted=bool(self._key))
            monitor_stack.callback(self._file_monitor.close)
            self._exit_stack = exit_stack.pop_all()
        return self

    async def __aexit__(self, *_: object) -> None:
        """Truncate the WAL, which may hold erased text, unless a long read prevents it."""
        async with self._exit_stack:
            with suppress(StorageError, SetupError):
                for _attempt in range(20 if self.scheduler.last_write_time else 0):
                    if await self.truncate_wal():
                        break
                    await asyncio.sleep(0.05)
            if self.file_lost.done():
                await self._writer.run_function(self._release_lost_file)

    async def run_durable_transaction[**P, T](
        self, function: TransactionFunction[P, T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Run `function` in a transaction that is synced to disk, and so survives a power loss.

        Use it for writes that are acknowledged to a user. Writes run in request order.
        """
        self.scheduler.record_request()
        return await self._run_on_thread(
            self._writer, self._run_and_commit, "FULL", _bind_arguments(function, *args, **kwargs)
        )

    async def run_transaction[**P, T](
        self, function: TransactionFunction[P, T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Run `function` in a transaction without syncing to disk, for data that can be reread."""
        self.scheduler.record_request()
        return await self._run_on_thread(
            self._writer, self._run_and_commit, "NORMAL", _bind_arguments(function, *args, **kwargs)
        )

    async def run_transaction_with_retry[**P, T](
        self, function: TransactionFunction[P, T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Retry `run_transaction` while the database is locked or full, and log the error once."""
        retry_token = object()
        try:
            while True:
                try:
                    result = await self.run_transaction(function, *args, **kwargs)
                except DatabaseLostError:
                    raise
                except (StorageError, SetupError) as error:
                    if not self._retry_tokens:
                        log.error("%s Writes are retried until they succeed.", error)
                    self._retry_tokens.add(retry_token)
                    await asyncio.sleep(RETRY_INTERVAL_SECONDS)
                else:
                    # A write that changes nothing succeeds even on a full disk.
                    if self._retry_tokens == {retry_token}:
                        log.info("The database can be written again.")
                    return result
        finally:
            self._retry_tokens.discard(retry_token)

    async def run_read[**P, T](
        self, function: TransactionFunction[P, T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Run `function` on one snapshot. Use it for sentence generation and equally fast reads."""
        return await self._run_on_thread(
            self._reader, _run_on_snapshot, _bind_arguments(function, *args, **kwargs)
        )

    async def run_query[**P, T](
        self, function: TransactionFunction[P, T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Run `function` on a snapshot of the connection for reads of tens of milliseconds."""
        return await self._run_on_thread(
            self._query_reader, _run_on_snapshot, _bind_arguments(function, *args, **kwargs)
        )

    async def run_scan[**P, T](
        self, function: TransactionFunction[P, T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Run `function` on a snapshot of the connection for scans of a whole model."""
        return await self._run_on_thread(
            self._scan_reader, _run_on_snapshot, _bind_arguments(function, *args, **kwargs)
        )

    async def truncate_wal(self) -> bool:
        """Truncate the WAL, which may hold erased text. Return False if it is in use."""

        def run_checkpoint(connection: Connection) -> bool:
            self._file_monitor.verify()
            connection.execute(f"PRAGMA busy_timeout = {_TRUNCATE_TIMEOUT_SECONDS * 1000:.0f}")
            try:
                with self._write_lock.acquire(time.monotonic() + _TRUNCATE_TIMEOUT_SECONDS):
                    fetch_value(
                        connection, "PRAGMA wal_checkpoint(PASSIVE)"
                    )  # Lets readers finish.
                    return not fetch_value(connection, "PRAGMA wal_checkpoint(TRUNCATE)")
            except StorageError:
                return False
            finally:
                connection.execute("PRAGMA busy_timeout = 0")

        return await self._run_on_thread(self._writer, run_checkpoint)

    def _create_connection(self) -> ConnectionThread:
        connector = partial(database_file.open_connection, self.path, self._key)
        return ConnectionThread(connector, iter_chunk_size=64)

    async def _run_on_thread[T](
        self, thread: ConnectionThread, function: Callable[..., T], *args: object
    ) -> T:
        with self._translate_errors():
            return await thread.run_function(lambda connection: function(connection, *args))

    def _run_and_commit[T](
        self, connection: Connection, synchronous: str, function: Callable[[Connection], T]
    ) -> T:
        self._file_monitor.verify()
        connection.execute(f"PRAGMA synchronous = {synchronous}")
        self.scheduler.pause_after_burst()
        deadline = time.monotonic() + LOCK_TIMEOUT_SECONDS
        with self._write_lock.acquire(deadline):
            self._begin_immediate(connection, deadline)
            try:
                with self.scheduler.track_transaction(connection):
                    result = function(connection)
                    connection.commit()  # Checkpoints if the WAL exceeds `wal_autocheckpoint`.
            finally:
                connection.rollback()
        if synchronous == "FULL":
            self._file_monitor.verify()
        return result

    def _begin_immediate(self, connection: Connection, deadline: float) -> None:
        """Acquire SQLite's write lock, which another program may hold despite `_write_lock`."""
        while True:
            try:
                connection.execute("BEGIN IMMEDIATE")
                return
            except self._driver.OperationalError as error:
                if (
                    get_sqlite_error_code(error) != sqlite3.SQLITE_BUSY
                    or time.monotonic() > deadline
                ):
                    raise
                time.sleep(POLL_INTERVAL_SECONDS)

    def _release_lost_file(self, connection: Connection) -> None:
        """Checkpoint the open file unless it was overwritten, then discard the WAL.

        A moved file thus receives its last commits, and its replacement receives none.
        """
        if not self._file_monitor.is_overwritten():
            deadline = time.monotonic() + LOCK_TIMEOUT_SECONDS
            with suppress(self._driver.Error, StorageError), self._write_lock.acquire(deadline):
                fetch_value(connection, "PRAGMA wal_checkpoint(TRUNCATE)")
        self._file_monitor.discard_wal()

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        """Convert file and disk errors into `UserError`. Other exceptions propagate unchanged."""
        try:
            yield
        except DatabaseLostError as error:
            if not self.file_lost.done():
                self.file_lost.set_result(error)
            raise
        except self._driver.DatabaseError as error:
            if get_sqlite_error_code(error) in _TRANSIENT_ERROR_CODES:
                raise StorageError(
                    f"The database is temporarily unavailable: {error}.", code="storage_unavailable"
                ) from error
            if get_sqlite_error_code(error) in _CORRUPTION_ERROR_CODES:
                raise SetupError(
                    f"The database is corrupt ({error}). The operator must restore a backup.",
                    code="database_corrupt",
                ) from error
            raise


def _bind_arguments[**P, T](
    function: TransactionFunction[P, T], *args: P.args, **kwargs: P.kwargs
) -> Callable[[Connection], T]:
    return lambda connection: function(connection, *args, **kwargs)


def _run_on_snapshot[T](connection: Connection, function: Callable[[Connection], T]) -> T:
    connection.execute("BEGIN")
    try:
        return function(connection)
    finally:
        connection.rollback()
