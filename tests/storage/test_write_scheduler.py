"""The contract of `WriteScheduler`, on a real database."""

import asyncio
from types import SimpleNamespace

import pytest

from bot.storage import database_file, metadata
from bot.storage.database import Database
from bot.storage.sql import fetch_value
from bot.storage.write_lock import InterprocessWriteLock


@pytest.fixture
async def database(tmp_path):
    async with Database(tmp_path / "markov.connection") as database:
        yield database


def get_cache_mb(connection):
    return fetch_value(connection, "PRAGMA cache_size") // -1024


async def test_writes_run_in_request_order(database):
    order = []
    await asyncio.gather(
        *(
            database.run_transaction(lambda _, index: order.append(index), index)
            for index in range(9)
        )
    )
    assert order == list(range(9))


async def test_page_cache_is_large_until_last_bulk_job_ends(database):
    assert await database.run_transaction(get_cache_mb) == database_file.CACHE_MB
    with database.scheduler.register_bulk_job(1):
        with pytest.raises(ZeroDivisionError), database.scheduler.register_bulk_job(1):
            await database.run_transaction(lambda _: 1 / 0)
        assert await database.run_transaction(get_cache_mb) > database_file.CACHE_MB
    assert await database.run_transaction(get_cache_mb) == database_file.CACHE_MB


async def test_bulk_job_delays_only_other_guilds(database):
    scheduler = database.scheduler
    with scheduler.register_bulk_job(1):
        assert scheduler.is_delayed_by_other_guild(2)
        assert not scheduler.is_delayed_by_other_guild(1)
    assert not scheduler.is_delayed_by_other_guild(2)


async def test_is_only_writer_is_false_after_other_task_or_guild(database):
    scheduler = database.scheduler
    with scheduler.register_bulk_job(1):
        for _ in range(2):
            await database.run_transaction(get_cache_mb)
        assert scheduler.is_only_writer()
        with scheduler.register_bulk_job(2):
            assert not scheduler.is_only_writer()
        await asyncio.create_task(database.run_durable_transaction(get_cache_mb))
        await database.run_transaction(get_cache_mb)
        assert not scheduler.is_only_writer()
        await database.run_transaction(get_cache_mb)
        assert scheduler.is_only_writer()


async def test_step_size_follows_throughput_and_ignores_small_steps(database):
    scheduler = database.scheduler
    assert scheduler.get_step_token_count() > 0
    scheduler.record_step(200_000, 2.0)
    scheduler.record_step(10, 2.0)
    assert scheduler.get_step_token_count() == pytest.approx(8_000)


async def test_dedicated_step_size_shrinks_after_commit_of_other_connection(database):
    scheduler = database.scheduler
    scheduler.dedicate_process()
    scheduler.record_step(100_000, 1.0)
    for value in ("first", "second"):
        await database.run_transaction(metadata.set_value, "key", value)
    assert scheduler.get_step_token_count() == pytest.approx(100_000)
    async with Database(database.path) as other_database:
        await other_database.run_transaction(metadata.set_value, "key", "third")
    await database.run_transaction(metadata.set_value, "key", "fourth")
    assert scheduler.get_step_token_count() == pytest.approx(17_000)


@pytest.mark.parametrize(("idle_seconds", "expected_pauses"), [(0, [0.008] * 2), (0.01, [])])
async def test_lock_is_free_during_pause_after_burst(
    database, monkeypatch, idle_seconds, expected_pauses
):
    pauses = []

    def record_pause(seconds):
        with InterprocessWriteLock(database.path).acquire(deadline=0):
            pauses.append(seconds)

    def advance_clock(_connection, seconds):
        clock.current_time += seconds

    clock = SimpleNamespace(
        current_time=1.0, monotonic=lambda: clock.current_time, sleep=record_pause
    )
    monkeypatch.setattr("bot.storage.write_scheduler.time", clock)
    for _ in range(9):
        await database.run_transaction(advance_clock, 0.03)
        clock.current_time += idle_seconds
    assert pauses == expected_pauses
