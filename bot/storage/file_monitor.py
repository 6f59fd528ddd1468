"""Detection of a database file that is deleted or replaced while it is open.

SQLite would continue to write to the unlinked file, and those writes would be lost.
"""

import os
from contextlib import suppress
from pathlib import Path

from bot.errors import DatabaseLostError
from bot.storage import database_file

_PLAINTEXT_HEADER_BYTES = 20
"""The constant prefix of an open database. It ends with the WAL flag, which a backup lacks."""
_ENCRYPTED_HEADER_BYTES = 16
"""The length of the random salt, which differs in a backup."""


class FileMonitor:
    """A check that `path` and its WAL still refer to the files that were opened.

    Create it after the connections, and close it after them: closing any descriptor of the file
    releases all the locks that this process holds on it.
    """

    def __init__(self, path: Path, *, encrypted: bool) -> None:
        self._path = path
        self._wal_path, self._wal_index_path = database_file.get_wal_paths(path)
        self._file = path.open("rb", buffering=0)
        self._header = self._file.read(
            _ENCRYPTED_HEADER_BYTES if encrypted else _PLAINTEXT_HEADER_BYTES
        )
        self._initial_stats = {
            file_path: file_path.stat()
            for file_path in (path, self._wal_path, self._wal_index_path)
        }

    def verify(self) -> None:
        """Raise `DatabaseLostError` if the database or its WAL was deleted, moved or replaced."""
        if self.is_overwritten() or not (
            self._is_same_file(self._path) and self._is_same_file(self._wal_path)
        ):
            raise DatabaseLostError(
                "The database file was deleted, moved or replaced while it was open, so writes "
                "cannot be saved. The operator must move the file back or restore a backup.",
                code="database_lost",
            )

    def is_overwritten(self) -> bool:
        """Return whether the header of the open file was overwritten in place."""
        self._file.seek(0)
        return self._file.read(len(self._header)) != self._header

    def discard_wal(self) -> None:
        """Delete this process's WAL, which SQLite would apply to the file that is now at `path`."""
        with suppress(OSError):
            if self._is_same_file(self._wal_path):
                os.truncate(self._wal_path, 0)
            for file_path in filter(self._is_same_file, (self._wal_path, self._wal_index_path)):
                file_path.unlink()

    def close(self) -> None:
        self._file.close()

    def _is_same_file(self, file_path: Path) -> bool:
        try:
            return os.path.samestat(file_path.stat(), self._initial_stats[file_path])
        except FileNotFoundError, NotADirectoryError:
            return False
