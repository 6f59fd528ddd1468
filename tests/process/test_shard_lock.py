"""Mutual exclusion between processes with the same token and overlapping shards."""

import asyncio
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from bot.cli import shard_lock
from bot.cli.shard_lock import claim_shards
from bot.config import Config
from bot.errors import SetupError
from loopback import TOKEN, BotProcess, wait_until


@pytest.fixture
def lock_directory(tmp_path, monkeypatch):
    (directory := tmp_path / "locks").mkdir()
    monkeypatch.setattr(shard_lock, "get_host_lock_directory", lambda: directory)
    return directory


@pytest.fixture
def create_claim(lock_directory, tmp_path):
    """Return a function that builds the `claim_shards` context for a data directory name."""

    def create_claim(directory_name, shard_count=0, shard_ids=(), token=TOKEN):
        database = tmp_path / directory_name / "markov.db"
        return claim_shards(Config(token, database, shard_count=shard_count, shard_ids=shard_ids))

    return create_claim


def assert_claim_rejected(claim):
    """Assert that entering `claim` raises `already_running`, and return the error message."""
    with pytest.raises(SetupError) as raised, claim:
        pass
    assert raised.value.code == "already_running"
    return str(raised.value)


async def test_second_process_is_rejected_until_first_is_killed(discord, tmp_path, lock_directory):
    second_bot = BotProcess(discord, tmp_path / "second", lock_directory=lock_directory)
    async with BotProcess(discord, tmp_path / "first", lock_directory=lock_directory) as first_bot:
        await second_bot.spawn()
        assert await second_bot.wait_for_exit() == 78
        assert second_bot.get_error_codes() == ["already_running"]
        assert "Traceback" not in second_bot.log
        assert discord.gateway.identify_count == 1 and not second_bot.database.exists()
        assert "markov" in (await discord.send_command(discord.channels[0], "!markov help")).content
        await first_bot.kill()
        async with second_bot:
            assert len(list(lock_directory.iterdir())) == 1
    assert not list(lock_directory.iterdir())


async def test_concurrent_starts_admit_one_process(discord, tmp_path, lock_directory):
    bots = [
        await BotProcess(discord, tmp_path / name, lock_directory=lock_directory).spawn()
        for name in "ab"
    ]
    exit_tasks = [asyncio.create_task(bot.process.wait()) for bot in bots]
    try:
        completed_tasks, _ = await asyncio.wait(
            exit_tasks, timeout=30, return_when=asyncio.FIRST_COMPLETED
        )
        assert [task.result() for task in completed_tasks] == [78]
        await wait_until(lambda: discord.gateway.identify_count == 1)
    finally:
        await asyncio.gather(*(bot.kill() for bot in bots))


@pytest.mark.parametrize(
    ("first_shards", "second_shards", "expected_description"),
    [
        ((0, ()), (0, ()), "all shards"),
        ((0, ()), (2, (1,)), "all shards"),
        ((2, (1,)), (2, ()), "shard_ids [1] with shard_count 2"),
        ((4, (0, 1)), (4, (1, 2)), "shard_ids [0, 1] with shard_count 4"),
        ((2, (0,)), (4, (2,)), "shard_ids [0] with shard_count 2"),
    ],
)
def test_conflict_error_names_process_and_shards(
    create_claim, first_shards, second_shards, expected_description
):
    with create_claim("a", *first_shards):
        message = assert_claim_rejected(create_claim("b", *second_shards))
    assert f"process {os.getpid()} has the same token and {expected_description}" in message
    with create_claim("b", *second_shards):
        pass


def test_disjoint_shards_and_other_tokens_do_not_conflict(create_claim, lock_directory):
    with (
        create_claim("a", 4, (0, 1)),
        create_claim("a", 4, (2,)),
        create_claim("b", 4, (3,)),
        create_claim("c", token="other"),
    ):
        assert len(list(lock_directory.iterdir())) == 4


def test_claims_conflict_through_shared_database_directory(create_claim, tmp_path, monkeypatch):
    with create_claim("volume"):
        monkeypatch.setattr(shard_lock, "get_host_lock_directory", lambda: tmp_path)
        assert_claim_rejected(create_claim("volume"))


def test_concurrent_claims_admit_one_thread(create_claim):
    directory_names = "abcdef"
    barrier = threading.Barrier(len(directory_names))

    def try_claim(directory_name):
        with ExitStack() as exit_stack:
            barrier.wait()
            try:
                exit_stack.enter_context(create_claim(directory_name))
            except SetupError:
                return False
            else:
                return True
            finally:
                barrier.wait()

    with ThreadPoolExecutor(len(directory_names)) as executor:
        assert sum(executor.map(try_claim, directory_names)) == 1


def test_claim_file_does_not_contain_token(create_claim, lock_directory):
    with create_claim("a"):
        [claim_path] = lock_directory.iterdir()
        with claim_path.open("rb", buffering=0) as claim_file:
            claim_file.seek(1)  # The first byte is locked, and unreadable on Windows.
            content = claim_file.read().decode()
    assert str(os.getpid()) in content
    assert not any(part in claim_path.name + content for part in TOKEN.split("."))


def test_stale_claim_files_do_not_block_startup(create_claim, lock_directory):
    with create_claim("a"):
        [claim_path] = lock_directory.iterdir()
    claim_path.write_bytes(b"truncated")
    claim_path.with_suffix(".directory.claim").mkdir()
    with create_claim("a"):
        assert not claim_path.exists()


def test_unwritable_lock_directory_logs_warning(create_claim, lock_directory, caplog):
    lock_directory.rmdir()
    with create_claim("a"):
        [record] = caplog.records
        assert record.levelname == "WARNING" and str(lock_directory) in record.getMessage()
        assert_claim_rejected(create_claim("a"))
