"""The bot process under SIGKILL, storage errors, HTTP errors and overload."""

import asyncio
import os
import re
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from loopback import ADMIN_ID, BotProcess, run_cli, wait_until
from loopback.crash import run_crash_rounds
from loopback.process import start_cli
from loopback.traffic import generate_lines

if sys.platform != "win32":
    import resource

requires_linux = pytest.mark.skipif(sys.platform != "linux", reason="uses prlimit")
requires_posix = pytest.mark.skipif(os.name != "posix", reason="uses POSIX signals or rlimits")

SHORT_TIMEOUT_CONSTANTS = {
    "bot.storage.database.LOCK_TIMEOUT_SECONDS": 0.05,
    "bot.storage.database.RETRY_INTERVAL_SECONDS": 0.05,
}
NO_OVERLAP_CONSTANTS = {
    "bot.reconciliation.planning.GAP_OVERLAP": 0,
    "bot.reconciliation.reconciler.CHANNEL_REQUESTS_PER_SECOND": 50,
}
"""Catch-up starts `GAP_OVERLAP` before a gap, which would mask a lost gap in a short test."""


async def assert_integrity(database_path):
    result = await run_cli("check", "--db", database_path)
    assert result.returncode == 0, result.stderr


def set_file_size_limit(bot, soft_limit):
    """Set the soft RLIMIT_FSIZE of `bot` to `soft_limit` bytes, and return the previous value."""
    _, hard_limit = resource.prlimit(bot.process.pid, resource.RLIMIT_FSIZE)
    return resource.prlimit(bot.process.pid, resource.RLIMIT_FSIZE, (soft_limit, hard_limit))[0]


@requires_posix
async def test_database_stays_consistent_after_random_sigkills(tmp_path):
    await run_crash_rounds(tmp_path, round_count=2, import_line_count=2000)


async def test_catch_up_recovers_events_lost_to_sigkill(discord, traffic, tmp_path):
    async with BotProcess(discord, tmp_path, constants=NO_OVERLAP_CONSTANTS) as bot:
        traffic.post_messages(200)
        await traffic.wait_until_stored(bot)
        traffic.post_messages(4000)
        await wait_until(lambda: bot.count_messages() > 200)
        await bot.kill()
        traffic.post_messages(1000)
        await bot.start()
        await wait_until(lambda: bot.execute_sql("SELECT 1 FROM jobs"))
        await bot.kill()
        await bot.start()
        *_, edited_message, deleted_message = traffic.post_messages(10)
        await traffic.wait_until_stored(bot)

        await bot.kill()
        discord.edit_message(edited_message, "zebras run fast")
        discord.delete_message(deleted_message)
        await bot.start()
        await traffic.wait_until_stored(bot)
        await wait_until(lambda: not bot.execute_sql("SELECT 1 FROM jobs"))
        reply = await discord.send_command(edited_message.channel, "!markov next zebras")
        assert "run" in reply.content
    await assert_integrity(bot.database)


async def test_import_repeated_after_sigkill_equals_uninterrupted_import(discord, tmp_path):
    (import_path := tmp_path / "chat.txt").write_text(generate_lines(40_000, 1))
    interrupted_bot = BotProcess(discord, tmp_path / "interrupted")
    control_bot = BotProcess(discord, tmp_path / "control")
    await run_cli("chat", "--db", interrupted_bot.database)
    import_process = await start_cli("seed", import_path, "--db", interrupted_bot.database)
    await wait_until(interrupted_bot.count_messages)
    import_process.kill()
    assert await import_process.communicate() == (b"", b"")
    await asyncio.gather(
        run_cli("seed", import_path, "--db", interrupted_bot.database),
        run_cli("seed", import_path, "--db", control_bot.database),
    )
    bigram_query = (
        "SELECT a.text, b.text, sum(count) FROM transitions"
        " LEFT JOIN token_texts a ON a.id = word_id"
        " LEFT JOIN token_texts b ON b.id = next_word_id GROUP BY 1, 2"
    )
    assert interrupted_bot.count_messages() == 40_000
    assert interrupted_bot.execute_sql(bigram_query) == control_bot.execute_sql(bigram_query)


async def test_concurrent_imports_ingestion_and_reset_stay_consistent(discord, traffic, tmp_path):
    def count_imported_messages(channel):
        query = (
            "SELECT count(*) FROM messages JOIN models ON id = model_id"
            " WHERE is_imported AND channel_id = ?"
        )
        return bot.execute_sql(query, channel.id)[0][0]

    async def import_file(channel):
        (path := tmp_path / f"{channel.id}.txt").write_text(generate_lines(25_000, channel.id))
        return await run_cli("seed", path, "--channel", channel.id, "--db", bot.database)

    async with BotProcess(discord, tmp_path) as bot:
        control_channel, reset_channel = discord.channels[:2]
        discord.channels.remove(reset_channel)
        traffic_task = asyncio.create_task(traffic.generate_traffic(500))
        imports = asyncio.gather(import_file(control_channel), import_file(reset_channel))
        await wait_until(lambda: count_imported_messages(reset_channel))
        reply = await discord.send_command(reset_channel, "!markov reset confirm")
        assert "Erased" in reply.content
        control_result, reset_result = await imports
        traffic_task.cancel()
        await traffic.wait_until_stored(bot)
    assert control_result.returncode == 0
    assert reset_result.returncode == 0 or "reset" in reset_result.stderr
    assert count_imported_messages(control_channel) == 25_000
    assert count_imported_messages(reset_channel) == 0
    assert "locked" not in bot.log + control_result.stderr + reset_result.stderr
    assert not bot.get_log_lines("ERROR")
    await assert_integrity(bot.database)


@requires_linux
@pytest.mark.parametrize("cause", ["disk", "locked"])
async def test_ingestion_resumes_after_storage_error(discord, traffic, tmp_path, cause):
    async with BotProcess(
        discord, tmp_path, constants=SHORT_TIMEOUT_CONSTANTS, maintenance_interval_seconds=0.2
    ) as bot:
        deleted_message, *_ = traffic.post_messages(200)
        channel = deleted_message.channel
        await traffic.wait_until_stored(bot)
        with closing(sqlite3.connect(bot.database)) as connection:
            if cause == "locked":
                connection.execute("BEGIN IMMEDIATE")
            else:
                original_limit = set_file_size_limit(bot, 1)
            traffic.post_messages(500)
            await wait_until(lambda: bot.get_log_lines("ERROR"))
            assert "babe" in (await discord.send_command(channel, "!markov babe")).content
            assert cause in (await discord.send_command(channel, "!markov set chance 5")).content
            discord.delete_message(deleted_message)
            traffic.post_messages(500)
            assert bot.count_messages() == 200
        if cause == "disk":
            set_file_size_limit(bot, original_limit)
        await traffic.wait_until_stored(bot)
    assert len(error_lines := bot.get_log_lines("ERROR")) == 1, bot.log
    assert cause in error_lines[0] and bot.log.count("can be written again") == 1
    await assert_integrity(bot.database)


async def test_reconnections_do_not_duplicate_messages(discord, traffic, tmp_path):
    async with BotProcess(discord, tmp_path, constants=NO_OVERLAP_CONSTANTS) as bot:
        for is_resumable in (True, False, True):
            *_, last_message = traffic.post_messages(300)
            await wait_until(lambda message=last_message: message.id in bot.get_stored_ids())
            await discord.gateway.interrupt_sessions(is_resumable=is_resumable)
            discord.delete_message(last_message)
            traffic.post_messages(200)
            await traffic.wait_until_stored(bot)
    assert (discord.gateway.identify_count, discord.gateway.resume_count) == (2, 2)
    assert bot.count_messages() == 3 * 499 and not bot.get_log_lines("ERROR")
    await assert_integrity(bot.database)


async def test_overload_sheds_only_new_messages_and_catches_up(discord, traffic, tmp_path):
    constants = NO_OVERLAP_CONSTANTS | {"bot.services.event_queue.MAX_GROUP_MESSAGES": 50}
    async with BotProcess(
        discord,
        tmp_path,
        constants=constants,
        maintenance_interval_seconds=0.2,
        health_minutes=0.01,
    ) as bot:
        edited_message, deleted_message, *_ = traffic.post_messages(400)
        channel = edited_message.channel
        await traffic.wait_until_stored(bot)
        with closing(sqlite3.connect(bot.database)) as connection:
            connection.execute("BEGIN IMMEDIATE")
            traffic.post_messages(3000)
            await wait_until(lambda: re.search(r"shed=2[45]\d\d", bot.log))
            # Shedding triggers no recheck, so only their gateway events can update these two.
            discord.edit_message(edited_message, "zebras run fast")
            discord.delete_message(deleted_message)
            await discord.send_command(channel, "!markov help")
        await traffic.wait_until_stored(bot)
        # `next` hides a word whose only message is unverified, as it is during a recheck.
        await wait_until(lambda: not bot.execute_sql("SELECT 1 FROM jobs"))
        assert "run" in (await discord.send_command(channel, "!markov next zebras")).content
    assert max(map(int, re.findall(r"queued=(\d+)", bot.log))) <= 12 * 50 + 1
    [warning_line] = bot.get_log_lines("WARNING")
    assert "shed" in warning_line
    await assert_integrity(bot.database)


async def test_http_errors_are_retried_or_reported(discord, traffic, tmp_path):
    channel = discord.channels[0]
    traffic.post_messages(40)

    async def get_reply_text(command, containing, files=None):
        start_index = len(discord.responses)
        discord.post_message(channel, command, ADMIN_ID, files)
        return (await discord.wait_for_reply(channel.id, start_index, containing)).content

    async with BotProcess(discord, tmp_path, maintenance_interval_seconds=0.2) as bot:
        for status in (403, 404, 429, 503):
            discord.inject_error(rf"GET /channels/{channel.id}/messages", status)
            summary = await get_reply_text("!markov seed", "Seed done")
            assert ("I lack" in summary) == (status == 403)
        assert bot.get_stored_ids() == traffic.get_expected_ids([channel])
        assert "will be retried" in bot.log

        for status in (403, 404, 429, 503):
            discord.inject_error("GET /attachments/.*", status)
            await get_reply_text("!markov seed", f"HTTP {status}", {"chat.txt": b"a b c"})

        expected_texts = {403: "HTTP 403", 404: "404", 429: "babe", 503: "503"}
        for status, expected_text in expected_texts.items():
            discord.inject_error(f"POST /channels/{channel.id}/messages", status)
            await get_reply_text("!markov babe", expected_text)
    assert not discord.injected_errors and not bot.get_log_lines("ERROR")


@requires_posix
async def test_full_disk_at_startup_exits_1(tmp_path, monkeypatch):
    # coverage.py in the child process could not write its own data file under this limit.
    monkeypatch.delenv("COVERAGE_PROCESS_CONFIG", raising=False)
    database_path = tmp_path / "markov.db"
    await run_cli("chat", "--db", database_path)
    _, hard_limit = resource.getrlimit(resource.RLIMIT_FSIZE)
    result = subprocess.run(
        [Path(sys.executable).with_name("markov-bot"), "stats", "--db", database_path],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1, hard_limit)),
        env=os.environ | {"PYTHONDONTWRITEBYTECODE": "1"},
        capture_output=True,
        check=False,
    )
    assert result.returncode == 1
    assert b"disk" in result.stderr and b"Traceback" not in result.stderr


async def test_pending_recheck_persists_across_second_crash(discord, traffic, tmp_path):
    async with BotProcess(discord, tmp_path, constants=NO_OVERLAP_CONSTANTS) as bot:
        *_, deleted_message = traffic.post_messages(40)
        await traffic.wait_until_stored(bot)
        await bot.kill()
        discord.delete_message(deleted_message)
        discord.inject_error(r"GET /channels/\d+/messages", 503, count=1000)
        await bot.start()
        await wait_until(lambda: "will be retried" in bot.log)
        *_, last_message = traffic.post_messages(1000)
        await wait_until(lambda: last_message.id in bot.get_stored_ids())
        await bot.kill()
        assert deleted_message.id in bot.get_stored_ids()
        discord.injected_errors.clear()
        await bot.start()
        await traffic.wait_until_stored(bot, timeout_seconds=10)


@requires_linux
async def test_delete_on_full_disk_is_applied_after_restart(discord, traffic, tmp_path):
    async with BotProcess(discord, tmp_path, constants=SHORT_TIMEOUT_CONSTANTS) as bot:
        oldest_message, *_ = traffic.post_messages(800)
        await traffic.wait_until_stored(bot)
        set_file_size_limit(bot, 1)
        discord.delete_message(oldest_message)
        await wait_until(lambda: bot.get_log_lines("ERROR"))
        await bot.kill()
        assert oldest_message.id in bot.get_stored_ids()
        await bot.start()
        await traffic.wait_until_stored(bot)
