"""Creation, opening, decryption, migration and validation of a database file."""

import glob
import os
import random
import secrets
import sqlite3
import time
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from sqlite3 import Connection
from types import ModuleType

from bot.config import KEY_VARIABLE
from bot.errors import SetupError, StorageError, UserError
from bot.storage import migration
from bot.storage.sql import get_sqlite_error_code

MIGRATION_TIMEOUT_SECONDS = 10.0
"""The timeout, in seconds, for other processes to close a file that needs migration."""
CACHE_MB = 4
"""The default page cache size of a connection."""
_MIN_SQLITE_VERSION = (3, 38)
_PLAINTEXT_HEADER = b"SQLite format 3\0"
_CIPHER_PAGE_SIZE = 4096
_PARTIAL_ID_BYTES = 4


class UnusableFileError(SetupError):
    """The file is corrupt, is not a database of this program, or has a newer format."""

    subcode = "unusable_file"
    """Distinguishes corruption found on opening from other errors with the same `code`."""


class WrongKeyError(SetupError):
    """The key is wrong, missing, or set for a plaintext file, as `subcode` specifies."""

    def __init__(self, message: str, *, subcode: str) -> None:
        super().__init__(message, code="wrong_key")
        self.subcode = subcode


def get_driver(encrypted: bool) -> ModuleType:
    """Return the DB-API module: SQLCipher's if `encrypted`, else `sqlite3`."""
    if not encrypted:
        if sqlite3.sqlite_version_info < _MIN_SQLITE_VERSION:
            raise SetupError(
                f"This Python has SQLite {sqlite3.sqlite_version}; 3.38 or later is required.",
                code="sqlite_too_old",
            )
        return sqlite3
    try:
        from sqlcipher3 import dbapi2
    except ImportError:
        raise SetupError(
            "Encryption requires the sqlcipher3 package, which is not installed.",
            code="encryption_not_installed",
        ) from None
    driver: ModuleType = dbapi2
    return driver


def create_private_file(path: Path) -> None:
    """Create the empty file `path` with mode 600, which SQLite's WAL files inherit."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    os.close(os.open(path, os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o600))


def open_connection(
    path: Path,
    key: str,
    cache_mb: int = CACHE_MB,
    *,
    use_sqlcipher: bool = False,
    immutable: bool = False,
) -> Connection:
    """Return a connection in autocommit mode.

    `cipher` selects SQLCipher even if `key` is empty. `immutable` reads without locks or a WAL.
    """
    name = f"{path.absolute().as_uri()}?immutable=1" if immutable else path
    driver = get_driver(bool(key) or use_sqlcipher)
    connection: Connection = driver.connect(name, timeout=10, isolation_level=None, uri=immutable)
    try:
        if key:
            connection.execute("PRAGMA cipher_log_level = NONE")
            connection.execute("PRAGMA key = '{}'".format(key.replace("'", "''")))
        else:  # Affects only a new file. SQLCipher would require it on every connection.
            connection.execute("PRAGMA page_size = 8192")
        for pragma in (
            "secure_delete = ON",
            "temp_store = MEMORY",
            "fullfsync = ON",  # On macOS, fsync alone does not flush the drive's cache.
        ):
            connection.execute(f"PRAGMA {pragma}")
        set_cache_size(connection, cache_mb)
    except BaseException:
        connection.close()
        raise
    return connection


def set_cache_size(connection: Connection, cache_mb: int) -> None:
    """Set the page cache of `connection` to `cache_mb`. A negative pragma value means KiB."""
    connection.execute(f"PRAGMA cache_size = {-1024 * cache_mb}")


def prepare_database(path: Path, key: str) -> None:
    """Create `path` or migrate it to `FORMAT_VERSION`. On failure, `path` is unchanged."""
    get_driver(bool(key))  # Fail before creating a file if SQLCipher is not installed.
    try:
        if not path.exists():
            create_private_file(path)
    except FileExistsError:
        pass  # Another process created it first.
    except OSError as error:
        raise SetupError(
            f"Cannot create {path}: {error.strerror}.", code="database_not_creatable"
        ) from None
    with _translate_open_errors(path, key):
        _migrate_with_retry(path, key)
    delete_partial_files(path.resolve())


def open_existing(
    path: Path, key: str, *, use_sqlcipher: bool = False, immutable: bool = False
) -> Connection:
    """Connect to the database `path` in any supported format, without migrating it."""
    with _translate_open_errors(path, key, use_sqlcipher=use_sqlcipher), ExitStack() as stack:
        connection = open_connection(path, key, use_sqlcipher=use_sqlcipher, immutable=immutable)
        stack.callback(connection.close)
        try:
            format_version = migration.get_format_version(connection, path)
        except SetupError as error:
            raise UnusableFileError(str(error), code=error.code) from None
        if not format_version:
            raise UnusableFileError(f"{path} is an empty database.", code="database_empty")
        stack.pop_all()
    return connection


def lock_exclusively(connection: Connection, path: Path) -> None:
    """Lock `path` until `connection` closes. Raise `UserError` if another process has it open."""
    try:
        migration.acquire_exclusive_lock(connection)
    except connection.OperationalError as error:
        if get_sqlite_error_code(error) != sqlite3.SQLITE_BUSY:
            raise
        raise UserError(f"{path} is in use by another process.", code="database_in_use") from None


def is_corruption_error(error: Exception) -> bool:
    """Return whether the SQLite `error` is caused by a corrupt page or an invalid schema."""
    return get_sqlite_error_code(error) in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_ERROR)


def is_ciphertext(path: Path) -> bool:
    """Return whether `path` consists of whole pages, of which the first two are incompressible.

    This is true of an encrypted database, and false of a plaintext one with an overwritten header.
    """
    with path.open("rb") as file:
        first_page, second_page = file.read(_CIPHER_PAGE_SIZE), file.read(_CIPHER_PAGE_SIZE)
    return (
        not first_page.startswith(_PLAINTEXT_HEADER)
        and path.stat().st_size % _CIPHER_PAGE_SIZE == 0
        and len(zlib.compress(first_page + second_page)) >= 2 * _CIPHER_PAGE_SIZE
    )


def make_partial_path(target: Path) -> Path:
    """Return a unique path for a file that is renamed to `target` once it is complete."""
    name = f"{target.name}.{secrets.token_hex(_PARTIAL_ID_BYTES)}.partial"
    return target.absolute().with_name(name)


def delete_partial_files(target: Path) -> None:
    """Delete the partial files of `target` left by killed processes, which erasures would miss."""
    pattern = f"{glob.escape(target.name)}.{'[0-9a-f]' * 2 * _PARTIAL_ID_BYTES}.partial"
    for suffix in ("", "-journal", "-wal", "-shm"):
        for path in target.parent.glob(pattern + suffix):
            with suppress(OSError):
                path.unlink()


def get_wal_paths(path: Path) -> tuple[Path, Path]:
    """Return the paths of the WAL and the WAL index of the database `path`."""
    resolved_path = path.resolve()
    return resolved_path.with_name(f"{resolved_path.name}-wal"), resolved_path.with_name(
        f"{resolved_path.name}-shm"
    )


def _migrate_with_retry(path: Path, key: str) -> None:
    """Migrate `path`, retrying while it is busy. Of concurrent processes, only one migrates."""
    deadline = time.monotonic() + MIGRATION_TIMEOUT_SECONDS
    while True:
        try:
            with closing(open_connection(path, key)) as connection:
                return migration.migrate_database(connection, path)
        except get_driver(bool(key)).OperationalError as error:
            if get_sqlite_error_code(error) != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
        time.sleep(random.uniform(0, 0.2))  # Jitter prevents repeated collisions.


@contextmanager
def _translate_open_errors(path: Path, key: str, *, use_sqlcipher: bool = False) -> Iterator[None]:
    """Convert SQLite errors from opening `path` into errors that name the cause."""
    driver = get_driver(bool(key) or use_sqlcipher)
    if path.is_file() and path.stat().st_size == 1:  # SQLite would treat it as empty.
        raise UnusableFileError(f"{path} is not a database.", code="not_a_database")
    try:
        yield
    except driver.OperationalError as error:
        if get_sqlite_error_code(error) == sqlite3.SQLITE_BUSY:
            raise StorageError(
                f"{path} is locked by another process. "
                "Stop any older markov-bot that uses it, and try again.",
                code="database_locked",
            ) from None
        if get_sqlite_error_code(error) in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR):
            raise StorageError(
                f"The database is temporarily unavailable: {error}.", code="storage_unavailable"
            ) from None
        raise SetupError(
            f"Cannot open {path}: {error}. Check the path and its owner.",
            code="database_unopenable",
        ) from None
    except driver.DatabaseError as error:
        raise _diagnose_open_error(path, key, error) from None


def _diagnose_open_error(path: Path, key: str, error: Exception) -> SetupError:
    with path.open("rb") as file:
        is_plaintext = file.read(len(_PLAINTEXT_HEADER)) == _PLAINTEXT_HEADER
    if is_plaintext and key:
        return WrongKeyError(
            f"{path} is not encrypted, but {KEY_VARIABLE} is set.", subcode="unexpected_key"
        )
    if is_plaintext or get_sqlite_error_code(error) == sqlite3.SQLITE_CORRUPT:
        return UnusableFileError(f"{path} is corrupt ({error}).", code="database_corrupt")
    if not is_ciphertext(path):
        return UnusableFileError(f"{path} is not a database.", code="not_a_database")
    if key:
        cause = f"{KEY_VARIABLE} is the wrong key for {path}, or the file is not a database."
    else:
        cause = f"{path} is not a database, or is encrypted and {KEY_VARIABLE} is not set."
    return WrongKeyError(cause, subcode="key_mismatch")
