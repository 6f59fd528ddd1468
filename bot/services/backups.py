"""Creates backups, and restores one without undoing the erasures and rule changes made after it."""

import os
import shutil
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing, suppress
from itertools import count
from pathlib import Path
from sqlite3 import Connection
from typing import NamedTuple

from bot.config import BACKUP_KEY_VARIABLE, KEY_VARIABLE
from bot.errors import SetupError, UserError
from bot.services.erasures import EraseGuild
from bot.services.restore_merge import MergeResult, count_messages, merge_current_state
from bot.storage import backup, database_file, guilds, integrity, jobs, metadata, migration
from bot.types import GlobalScope, GuildScope


class RestorePlan(NamedTuple):
    """The effect of a restore."""

    backup_count: int
    """The number of messages in the backup."""
    restored_count: int
    """The number of messages in the database after the restore."""
    replaced_count: int | None
    """The number of messages in the replaced database. None if it is missing or unreadable."""
    merge_result: MergeResult | None
    """None if the database is missing or cannot be opened."""
    unreadable_path: Path | None
    """The path to which an unreadable database is moved."""


def create_backup(
    source: Path,
    key: str,
    target: Path,
    target_key: str,
    *,
    guild_filter: Callable[[int], bool] | None = None,
    is_final: bool = False,
) -> bool:
    """Copy `source` to the new file `target`, without changing or migrating `source`.

    The copy has the format of `source`, unless `guild_filter` selects guilds. With `is_final`
    the copy is not marked as a backup, and `source` must not be in use. Return False if the
    copy contains an unfinished erasure.
    """
    if os.path.lexists(target):
        raise UserError(
            f"The backup path {target} already exists. Specify a new path.", code="backup_exists"
        )
    with (
        backup.translate_copy_errors(source, target, encrypted=bool(key or target_key)),
        closing(
            database_file.open_existing(source, key, use_sqlcipher=bool(target_key))
        ) as connection,
    ):
        if is_final:
            database_file.lock_exclusively(connection, source)
        is_live = is_final and migration.has_wal(connection)
        with backup.create_atomically(target) as copy_path:
            backup.copy_database(connection, copy_path, target_key)
            is_split = guild_filter is not None
            with backup.edit_copy(
                copy_path, target_key, upgrade=is_split, vacuum=is_split, enable_wal=is_live
            ) as copy:
                if guild_filter:
                    for guild_id in guilds.get_all_guild_ids(copy):
                        if not guild_filter(guild_id):
                            EraseGuild(GuildScope(guild_id)).apply(copy, cutoff=0)
                if not is_live:
                    metadata.set_value(copy, metadata.FROM_BACKUP, "yes")
                are_erasures_finished = backup.finish_erasures(copy)
            if is_final:
                backup.copy_owner(source, copy_path)
    return are_erasures_finished


def restore_backup(
    source: Path,
    source_keys: Sequence[str],
    target: Path,
    key: str,
    confirm: Callable[[RestorePlan], None],
) -> RestorePlan:
    """Replace the database `target` with the backup `source`, encrypted with `key` if not empty.

    An encrypted `source` must have one of `source_keys`; it is never changed. `target` is
    unchanged until `confirm` returns, so `confirm` can cancel the restore by raising.
    """
    _validate_backup_path(source, target)
    target = target.resolve()
    with (
        backup.translate_copy_errors(source, target, encrypted=any([key, *source_keys])),
        closing(_open_backup(source, source_keys, cipher=bool(key))) as source_connection,
        ExitStack() as exit_stack,
    ):
        if file_problems := integrity.find_file_problems(source_connection):
            raise UserError(
                f"{source} is corrupt ({file_problems[0]}). Use an earlier backup.",
                code="backup_corrupt",
            )
        current = _lock_database(target, key, exit_stack)
        with backup.create_atomically(target) as copy_path:
            backup.copy_database(source_connection, copy_path, key)
            with backup.edit_copy(copy_path, key, upgrade=True, enable_wal=True) as restored:
                plan = _prepare_restore(current, restored, target)
            confirm(plan)
            backup.copy_owner(target if target.exists() else target.parent, copy_path)
            if plan.replaced_count is not None:
                shutil.copymode(target, copy_path)
            exit_stack.close()
            if plan.unreadable_path:
                backup.move_database(target, plan.unreadable_path)
            for wal_path in database_file.get_wal_paths(target):  # SQLite would apply a stale WAL.
                wal_path.unlink(missing_ok=True)
    return plan


def _validate_backup_path(source: Path, target: Path) -> None:
    if not (source.is_file() and source.stat().st_size):
        raise UserError(f"There is no backup at {source}.", code="backup_not_found")
    if target.exists() and source.samefile(target):
        raise UserError(
            f"{source} is the database itself; expected a backup file.", code="backup_is_database"
        )
    if target.is_dir():
        raise SetupError(
            f"{target} is a directory. Specify the database file with --db.",
            code="database_is_directory",
        )
    wal_path, _ = database_file.get_wal_paths(source)
    if wal_path.exists() and wal_path.stat().st_size:
        raise UserError(
            f"{source} is in use, or was not closed. Run `markov-bot backup` on it.",
            code="backup_in_use",
        )


def _open_backup(path: Path, keys: Sequence[str], *, cipher: bool) -> Connection:
    """Open the backup `path` for reading, with whichever of `keys` decrypts it."""
    if not database_file.is_ciphertext(path):
        return database_file.open_existing(path, "", use_sqlcipher=cipher, immutable=True)
    for key in filter(None, keys):
        with suppress(database_file.WrongKeyError):
            return database_file.open_existing(path, key, immutable=True)
    raise SetupError(
        f"{path} is encrypted with another key, or is not a database. Set {BACKUP_KEY_VARIABLE} "
        f"to the key of the backup, and leave {KEY_VARIABLE} as the bot uses it.",
        code="wrong_backup_key",
    )


def _lock_database(path: Path, key: str, exit_stack: ExitStack) -> Connection | None:
    """Open `path` exclusively until `exit_stack` closes.

    Return None if it is missing or unreadable. An older format is migrated inside a transaction
    that is never committed.
    """
    if not path.exists():
        return None
    try:
        connection = exit_stack.enter_context(closing(database_file.open_existing(path, key)))
    except database_file.WrongKeyError as error:  # Replacing the file would lose its opt-outs.
        raise SetupError(
            f"{error} A restore requires the current key in {KEY_VARIABLE}, and the backup's in "
            f"{BACKUP_KEY_VARIABLE}. If the key is lost, move the file away first.",
            code="wrong_key",
        ) from None
    except database_file.UnusableFileError:
        return None
    database_file.lock_exclusively(connection, path)
    try:
        migration.begin_migration(connection, path)
        if not migration.has_wal(connection):  # Format 1 marks a backup in no other way.
            metadata.set_value(connection, metadata.FROM_BACKUP, "yes")
    except connection.DatabaseError as error:
        if not database_file.is_corruption_error(error):
            raise
        connection.rollback()
        with suppress(connection.DatabaseError):  # The rule tables may still be readable.
            migration.begin_renames(connection, path)
    return connection


def _prepare_restore(current: Connection | None, restored: Connection, target: Path) -> RestorePlan:
    """Merge `current`, a connection to `target`, into `restored`, and return the effect."""
    backup.finish_erasures(restored)
    backup_count = count_messages(restored)
    metadata.set_value(restored, metadata.FROM_BACKUP, "yes")
    jobs.cancel_imports(restored, GlobalScope())
    result, replaced_count = merge_current_state(current, restored) if current else (None, None)
    unreadable_path = None
    if replaced_count is None and target.exists() and target.stat().st_size:
        paths = (target.with_name(f"{target.name}.unreadable-{number}") for number in count(1))
        unreadable_path = next(path for path in paths if not path.exists())
    restored_count = count_messages(restored)
    return RestorePlan(backup_count, restored_count, replaced_count, result, unreadable_path)
