"""The lock that serializes the commits and checkpoints of all processes on one database.

SQLite up to 3.51.2 can lose part of a commit that restarts the WAL just as another connection
begins a checkpoint (https://sqlite.org/wal.html#walresetbug). SQLite's write lock does not prevent
this: an automatic checkpoint runs after the commit has released it, and any other checkpoint
proceeds without it if it is busy. This lock is held during both operations.

Two operations do not need it, because they hold SQLite's exclusive lock: the checkpoint at the last
close, and everything after `migration.acquire_exclusive_lock`.
"""

import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from bot.errors import StorageError

POLL_INTERVAL_SECONDS = 0.002
"""The interval between lock attempts, which is shorter than another writer's pause."""


class InterprocessWriteLock:
    """A lock on an empty file next to `database_path`, released when its process exits.

    It is used with every SQLite version, because a fixed and an affected one may share the file.
    """

    def __init__(self, database_path: Path) -> None:
        self._database_path = database_path.resolve()
        self._lock_path = self._database_path.with_name(f"{self._database_path.name}-lock")

    @contextmanager
    def acquire(self, deadline: float) -> Iterator[None]:
        """Hold the lock. Raise `StorageError` if `time.monotonic()` passes `deadline` first."""
        import filelock  # Imported lazily: it is slow to load, and most commands only read.

        descriptor = self._open_lock_file()  # Reopening recreates a deleted file.
        try:
            while not filelock.lock_descriptor(descriptor, blocking=False):
                if time.monotonic() > deadline:
                    raise StorageError(
                        "The database is locked by another process.", code="database_locked"
                    )
                time.sleep(POLL_INTERVAL_SECONDS)
            try:
                yield
            finally:
                filelock.unlock_descriptor(descriptor)
        finally:
            os.close(descriptor)

    def _open_lock_file(self) -> int:
        try:
            if not self._lock_path.exists():
                self._create_lock_file()
            return os.open(self._lock_path, os.O_RDWR)
        except OSError as error:
            raise StorageError(
                f"Cannot open the database lock file {self._lock_path.name}: {error.strerror}.",
                code="storage_unavailable",
            ) from None

    def _create_lock_file(self) -> None:
        """Create the lock file with the database's owner, so the bot can open one made by root."""
        with suppress(FileExistsError):  # Another process created it first.
            self._lock_path.touch(mode=0o600, exist_ok=False)
            if sys.platform != "win32" and os.geteuid() == 0:
                with suppress(OSError):
                    database_stat = self._database_path.stat()
                    os.chown(
                        self._lock_path,
                        database_stat.st_uid,
                        database_stat.st_gid,
                        follow_symlinks=False,
                    )
