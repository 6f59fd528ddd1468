"""File operations for backups and restores: copying, editing a copy, and replacing a file."""

import os
import sqlite3
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from sqlite3 import Connection

from bot.errors import UserError
from bot.storage import database_file, migration, pending_deletes
from bot.storage.sql import fetch_value, get_sqlite_error_code

_FORMAT_WITHOUT_QUOTA = 2


@contextmanager
def create_atomically(target: Path) -> Iterator[Path]:
    """Yield a new file with mode 600, and rename it to `target` unless the block raises."""
    database_file.delete_partial_files(target)
    partial_path = database_file.make_partial_path(target)
    try:
        database_file.create_private_file(partial_path)
        yield partial_path
        with partial_path.open("r+b") as file:
            os.fsync(file.fileno())
        partial_path.replace(target)
    finally:
        partial_path.unlink(missing_ok=True)


def copy_owner(source: Path, target: Path) -> None:
    """Give `target` the group and the owner of `source`, as far as this process is permitted."""
    if sys.platform != "win32":
        source_stat = source.stat()
        with suppress(PermissionError):
            os.chown(target, -1, source_stat.st_gid)
            os.chown(target, source_stat.st_uid, -1)


@contextmanager
def translate_copy_errors(source: Path, target: Path, *, encrypted: bool) -> Iterator[None]:
    """Convert SQLite errors from copying `source` to `target` into `UserError`."""
    try:
        yield
    except (sqlite3.Error, database_file.get_driver(encrypted).Error) as error:
        if get_sqlite_error_code(error) == sqlite3.SQLITE_CORRUPT:
            raise UserError(
                f"{source} is corrupt ({error}). Restore an earlier backup.",
                code="database_corrupt",
            ) from None
        raise UserError(f"Cannot write {target}: {error}.", code="write_failed") from None


def copy_database(source: Connection, target: Path, target_key: str) -> None:
    """Write one snapshot of `source` to the empty file `target`, in the format of `source`.

    `source` must be a SQLCipher connection if `target_key` is not empty.
    """
    file_name = os.fsencode(target)  # Binding a str fails if the name is not UTF-8.
    if isinstance(source, sqlite3.Connection):
        source.execute("VACUUM INTO CAST(? AS TEXT)", (file_name,))
    else:
        _export_with_sqlcipher(source, file_name, target_key)


def _export_with_sqlcipher(source: Connection, file_name: bytes, target_key: str) -> None:
    source.execute("ATTACH CAST(? AS TEXT) AS copy KEY ?", (file_name, target_key))
    source.execute("BEGIN")
    fetch_value(source, "SELECT sqlcipher_export('copy')")
    for pragma in ("application_id", "user_version"):
        source.execute(f"PRAGMA copy.{pragma} = {fetch_value(source, f'PRAGMA main.{pragma}')}")
    source.commit()
    source.execute("DETACH copy")


@contextmanager
def edit_copy(
    path: Path, key: str, *, upgrade: bool, vacuum: bool = False, enable_wal: bool = False
) -> Iterator[Connection]:
    """Run one transaction on a copy that no other connection uses.

    `upgrade` migrates it first; otherwise it has the current table and column names only during
    the transaction. `enable_wal` makes it a live database rather than a backup.
    """
    with closing(database_file.open_connection(path, key, cache_mb=64)) as connection:
        fetch_value(connection, "PRAGMA journal_mode = OFF")  # A journal would hold erased text.
        revert_statements = []
        if upgrade:
            migration.begin_migration(connection, path)
        else:
            revert_statements = migration.begin_renames(connection, path)
        yield connection
        for statement in revert_statements:
            connection.execute(statement)
        connection.commit()
        if vacuum:
            connection.executescript("PRAGMA temp_store = FILE; VACUUM")
        if enable_wal:
            fetch_value(connection, "PRAGMA journal_mode = WAL")


def finish_erasures(connection: Connection) -> bool:
    """Remove all messages that are pending removal, without changing the format.

    Return False if some remain, which happens only in format 1.
    """
    format_version = fetch_value(connection, "PRAGMA user_version")
    if format_version < _FORMAT_WITHOUT_QUOTA:
        return not pending_deletes.get_pending_guild_ids(connection)
    # `remove_messages` needs only this column of the later formats.
    needs_column = format_version < migration.FORMAT_VERSION and bool(
        pending_deletes.get_pending_guild_ids(connection)
    )
    tables = ("segments", "messages") if needs_column else ()
    for table in tables:
        connection.execute(f"ALTER TABLE {table} ADD quota_units INTEGER NOT NULL DEFAULT 0")
    while guild_ids := pending_deletes.get_pending_guild_ids(connection):
        pending_deletes.run_deletion_step(connection, guild_ids[0], is_long=True)
    for table in tables:
        connection.execute(f"ALTER TABLE {table} DROP quota_units")
    return True


def move_database(path: Path, new_path: Path) -> None:
    """Rename the database `path` and its WAL files."""
    old_paths, new_paths = ((name, *database_file.get_wal_paths(name)) for name in (path, new_path))
    for old_file, new_file in zip(old_paths, new_paths, strict=True):
        if old_file.exists():
            old_file.replace(new_file)
