"""Durability, the interprocess write lock, and loss of the file while it is open."""

import os
import shutil
import threading
import time

import pytest

from bot.errors import DatabaseLostError, StorageError
from bot.services.blocklist import Blocklist
from bot.services.erasures import BlockEntries, OptOutMember, ResetModels
from bot.services.rule_changes import SetImitationConsent
from bot.storage import database_file, metadata
from bot.storage.database import Database
from bot.storage.sql import fetch_value
from bot.storage.write_lock import InterprocessWriteLock
from bot.types import GuildScope
from tests.harness import AUTHOR_ID, CHANNEL, GUILD_ID

SYNCHRONOUS_FULL = 2
posix_only = pytest.mark.skipif(os.name != "posix", reason="moves or deletes an open file")


async def test_aiosqlite_runs_function_on_connection_thread(harness):
    """`ConnectionThread` uses private API, which a new aiosqlite may change."""
    thread_id, result = await harness.database.run_read(
        lambda connection: (threading.get_ident(), fetch_value(connection, "SELECT 42"))
    )
    assert thread_id != threading.get_ident() and result == 42


async def test_acknowledged_changes_use_synchronous_full(harness, monkeypatch):
    synchronous_levels = []

    def wrap_apply(apply):
        def record_level_and_apply(connection, cutoff):
            synchronous_levels.append(fetch_value(connection, "PRAGMA synchronous"))
            return apply(connection, cutoff)

        return record_level_and_apply

    for change in (
        OptOutMember(AUTHOR_ID),
        ResetModels(CHANNEL),
        BlockEntries(GuildScope(GUILD_ID), Blocklist.from_texts(["rude"])),
    ):
        harness.post_messages("some chat first")
        change.apply = wrap_apply(change.apply)
        await harness.services.erasure.erase_messages(change)
    consent_change = SetImitationConsent(AUTHOR_ID, is_allowed=False)
    consent_change.apply = wrap_apply(consent_change.apply)
    await harness.services.rules.apply_change(consent_change)
    assert synchronous_levels == [SYNCHRONOUS_FULL] * 4


@posix_only
@pytest.mark.parametrize("loss_kind", ["deleted", "moved", "replaced", "directory deleted"])
async def test_erasure_raises_when_database_file_is_lost(cipher_harness, tmp_path, loss_kind):
    harness, path = cipher_harness, cipher_harness.database.path
    harness.post_messages("some chat first")
    await harness.wait_until_idle()
    match loss_kind:
        case "deleted":
            path.unlink()
        case "moved":
            path.rename(tmp_path / "elsewhere.db")
        case "replaced":
            (tmp_path / "other.db").touch()
            (tmp_path / "other.db").replace(path)
        case "directory deleted":
            shutil.rmtree(path.parent)
    with pytest.raises(DatabaseLostError):
        await harness.services.erasure.erase_messages(OptOutMember(AUTHOR_ID))
    assert isinstance(await harness.application.wait_for_database_loss(), DatabaseLostError)


def acquire_foreign_lock(path):
    return InterprocessWriteLock(path).acquire(deadline=time.monotonic())


def is_write_lock_free(path):
    try:
        with acquire_foreign_lock(path):
            return True
    except StorageError:
        return False


@pytest.mark.parametrize("shutdown_kind", ["closed", pytest.param("moved", marks=posix_only)])
async def test_commits_and_checkpoints_hold_write_lock(tmp_path, shutdown_kind):
    path, traced_statements = tmp_path / "markov.db", []

    def record_statement(statement):
        if statement == "COMMIT" or "wal_checkpoint" in statement:
            traced_statements.append((statement, is_write_lock_free(path)))

    async with Database(path) as database:
        await database.run_durable_transaction(
            lambda connection: connection.set_trace_callback(record_statement)
        )
        await database.run_transaction(metadata.set_value, "a", "note")
        assert await database.truncate_wal()
        assert is_write_lock_free(path)
        count_before_close = len(traced_statements)
        if shutdown_kind == "moved":
            path.rename(tmp_path / "elsewhere.db")
    assert len(traced_statements) > count_before_close >= 4
    assert [statement for statement, was_free in traced_statements if was_free] == []


async def test_foreign_write_lock_blocks_writes_and_checkpoints_but_not_reads(
    cipher_harness, monkeypatch
):
    monkeypatch.setattr("bot.storage.database.LOCK_TIMEOUT_SECONDS", 0.01)
    database, path = cipher_harness.database, cipher_harness.database.path
    await database.run_durable_transaction(metadata.set_value, "a", "first")
    original_bytes = path.read_bytes()
    with acquire_foreign_lock(path):
        assert not await database.truncate_wal()
        with pytest.raises(StorageError) as raised:
            await database.run_durable_transaction(metadata.set_value, "a", "second")
        assert raised.value.code == "database_locked"
        assert await database.run_read(metadata.get_value, "a") == "first"
    assert path.read_bytes() == original_bytes
    assert await database.truncate_wal()
    assert (
        path.read_bytes() != original_bytes
        and not database_file.get_wal_paths(path)[0].stat().st_size
    )


async def test_failed_transaction_releases_write_lock(harness):
    with pytest.raises(ZeroDivisionError):
        await harness.database.run_durable_transaction(lambda connection: 1 / 0)
    await harness.wait_until_idle()
    assert is_write_lock_free(harness.database.path)


@posix_only
async def test_write_lock_holds_through_symlink_after_lock_file_is_deleted(harness, tmp_path):
    (symlink_path := tmp_path / "link.db").symlink_to(harness.database.path)
    await harness.database.run_durable_transaction(metadata.set_value, "a", "note")
    harness.database.path.with_name("markov.db-lock").unlink()
    assert not await harness.database.run_durable_transaction(
        lambda connection: is_write_lock_free(symlink_path)
    )


@pytest.mark.skipif(os.name != "posix" or os.geteuid() != 0, reason="needs root")
def test_lock_file_created_by_root_has_database_owner(tmp_path):
    (path := tmp_path / "markov.db").touch()
    os.chown(path, 10001, 10002)
    assert is_write_lock_free(path)
    lock_status = path.with_name("markov.db-lock").stat()
    assert (lock_status.st_uid, lock_status.st_gid) == (10001, 10002)
