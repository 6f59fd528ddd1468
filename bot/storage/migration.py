"""Schema creation in a new database file, and migration of older formats."""

import re
from importlib import resources
from pathlib import Path
from sqlite3 import SQLITE_ERROR, Connection

from bot.errors import SetupError
from bot.storage import metadata
from bot.storage.sql import fetch_value, get_sqlite_error_code
from bot.text.phrases import compute_salted_hash

APPLICATION_ID = 0x4D6B7642
FORMAT_VERSION = 3
"""The number of the latest file in migrations/."""
_RENAME_PATTERN = re.compile(r"^ALTER TABLE (\w+) RENAME (?:COLUMN (\w+) )?TO (\w+);", re.MULTILINE)


def migrate_database(connection: Connection, path: Path) -> None:
    """Migrate `path` to `FORMAT_VERSION` and enable its WAL.

    Raise SQLITE_BUSY, without changing the file, if that is needed while the file is in use.
    """
    if get_format_version(connection, path) == FORMAT_VERSION and has_wal(connection):
        return
    acquire_exclusive_lock(connection)
    format_version = get_format_version(connection, path)  # Another process may have migrated it.
    if not format_version:
        path.chmod(0o600)
    begin_migration(connection, path)
    if format_version and not has_wal(connection):  # Only a backup lacks a WAL.
        metadata.set_value(connection, metadata.FROM_BACKUP, "yes")
    connection.commit()
    fetch_value(connection, "PRAGMA journal_mode = WAL")


def acquire_exclusive_lock(connection: Connection) -> None:
    """Lock the file until `connection` closes. Raise SQLITE_BUSY if another has it open.

    There is no timeout, because two waiting connections would deadlock.
    """
    connection.executescript(
        "PRAGMA busy_timeout = 0; PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE; COMMIT"
    )


def get_format_version(connection: Connection, path: Path) -> int:
    """Return the format of `path`, or 0 if empty. Raise `SetupError` if it is foreign or newer."""
    format_version: int
    application_id, format_version, object_count = connection.execute(
        "SELECT *, (SELECT count(*) FROM sqlite_master)"
        " FROM pragma_application_id, pragma_user_version"
    ).fetchone()
    if (object_count or application_id or format_version) and application_id != APPLICATION_ID:
        raise SetupError(f"{path} is another program's database.", code="foreign_database")
    if format_version > FORMAT_VERSION:
        raise SetupError(
            f"{path} was written by a newer markov-bot "
            f"(format {format_version}; expected at most {FORMAT_VERSION}).",
            code="newer_format",
        )
    return int(format_version)


def has_wal(connection: Connection) -> bool:
    """Return whether the database is in WAL mode. A backup is not."""
    return bool(fetch_value(connection, "PRAGMA journal_mode") == "wal")


def get_migration_script(format_version: int) -> str:
    """Return the SQL that converts `format_version` (0 if empty) to `FORMAT_VERSION`."""
    package = resources.files(__package__)
    if not format_version:
        return (package / "schema.sql").read_text(encoding="utf-8")
    scripts = {int(path.name[:4]): path for path in (package / "migrations").iterdir()}
    numbers = range(format_version + 1, FORMAT_VERSION + 1)
    return "\n".join(scripts[number].read_text(encoding="utf-8") for number in numbers)


def begin_migration(connection: Connection, path: Path) -> None:
    """Begin a transaction and migrate `path` in it. The caller commits or rolls back."""
    script = get_migration_script(get_format_version(connection, path))
    connection.create_function("salted_hash", 2, compute_salted_hash)
    connection.executescript(f"BEGIN; {script}")
    connection.execute(f"PRAGMA application_id = {APPLICATION_ID}")
    connection.execute(f"PRAGMA user_version = {FORMAT_VERSION}")


def begin_renames(connection: Connection, path: Path) -> list[str]:
    """Begin a transaction that gives the tables and columns of `path` their current names.

    Only the schema is accessed, so this works on a file with corrupt rows. Missing tables and
    columns are skipped. Return the statements that revert the renames, in execution order.
    """
    script = get_migration_script(get_format_version(connection, path))
    connection.execute("BEGIN")
    revert_statements = []
    for match in _RENAME_PATTERN.finditer(script):
        table, column, new_name = match.groups()
        try:
            connection.execute(match.group())
        except connection.OperationalError as error:
            if get_sqlite_error_code(error) != SQLITE_ERROR:
                raise
        else:
            revert_statements.append(
                f"ALTER TABLE {table} RENAME COLUMN {new_name} TO {column}"
                if column
                else f"ALTER TABLE {new_name} RENAME TO {table}"
            )
    return revert_statements[::-1]
