"""Startup, shutdown and logging of the bot process."""

import os
import re
import signal
import sqlite3
from contextlib import closing

import pytest

from loopback import ADMIN_ID, TOKEN, BotProcess, wait_until
from loopback.traffic import generate_lines


async def test_shutdown_signal_commits_all_received_messages(discord, traffic, tmp_path):
    first_channel, *_, last_channel = discord.channels
    async with BotProcess(discord, tmp_path / "data") as bot:
        for stop_signal, message_count in ((signal.SIGTERM, 10_000), (signal.SIGINT, 100)):
            traffic.post_messages(message_count)
            assert "babe" in (await discord.send_command(first_channel, "!markov babe")).content
            assert await bot.stop(stop_signal) == 0
            assert bot.get_stored_ids() == traffic.get_expected_ids()
            await bot.start()
        assert "babe" in (await discord.send_command(last_channel, "!markov babe")).content
        file_modes = [path.stat().st_mode & 0o777 for path in tmp_path.glob("data/markov.db*")]
        assert file_modes == [0o600] * 4 or os.name != "posix"
    assert bot.count_messages() == 10_100
    assert discord.command_sync_count == 1
    assert f"Database: {bot.database} (not encrypted)\n" in bot.log
    assert "oauth2/authorize" in bot.log
    assert "Traceback" not in bot.log and not bot.get_log_lines("ERROR")


@pytest.mark.parametrize(
    ("token", "close_code", "expected_advice"),
    [
        ("", 0, "markov-bot setup"),
        ("not.the.right-one", 0, "Reset Token"),
        (TOKEN, 4004, "Reset Token"),
        (TOKEN, 4014, "Message Content Intent"),
        (TOKEN, 4014, "10,000 users"),
        (TOKEN, 4011, "shard_count"),
    ],
)
async def test_setup_error_exits_78_with_advice(
    discord, tmp_path, token, close_code, expected_advice
):
    discord.gateway.identify_close_code = close_code
    bot = await BotProcess(discord, tmp_path, environment={"DISCORD_TOKEN": token}).spawn()
    assert await bot.wait_for_exit() == 78
    assert expected_advice in bot.log and "Traceback" not in bot.log
    assert not token or token not in bot.log
    assert discord.gateway.identify_count <= 1


async def test_http_outage_at_login_exits_1(discord, tmp_path):
    discord.inject_error("GET /users/@me", 503)
    bot = await BotProcess(discord, tmp_path).spawn()
    assert await bot.wait_for_exit() == 1
    assert bot.get_error_codes() == ["discord_unreachable"] and "Traceback" not in bot.log


async def test_debug_log_has_health_line_but_no_secret_or_message_text(discord, tmp_path):
    channel, environment = discord.channels[0], {"MARKOV_DB_KEY": "open sesame, please"}
    async with BotProcess(
        discord, tmp_path, environment=environment, log_level="debug", health_minutes=0.01
    ) as bot:
        discord.post_message(channel, "zebras run fast")
        discord.post_message(channel, "https://zebras.invalid")
        await discord.send_command(channel, "!markov zebras")
        await discord.send_slash_command(channel, "markov next", word="zebras")
        await discord.send_slash_command(
            channel, "markov next", focused_option="word", word="zebras"
        )
        discord.inject_error("POST /channels/.*", 400)
        await discord.send_command(channel, "!markov explain zebras run")
        await wait_until(lambda: "warnings=1 errors=0" in bot.log)
        assert "health: learned=1 skipped=1 shed=0 queued=0 sentence_p50_ms=" in bot.log
        discord.edit_message(discord.post_message(channel, "zebras graze"), "zebras sleep")
        await discord.send_command(channel, "!markov block zebras confirm", ADMIN_ID)
    assert f"Database: {bot.database} (encrypted)\n" in bot.log
    assert not any(secret in bot.log for secret in (TOKEN, "sesame", "zebras"))


async def test_sigterm_during_file_import_deletes_temporary_files(discord, tmp_path):
    files = {"chat.txt": generate_lines(60_000, 1).encode()}
    async with BotProcess(discord, tmp_path, environment={"TMPDIR": str(tmp_path)}) as bot:
        await discord.send_command(discord.channels[0], "!markov seed", files=files)
        await wait_until(lambda: list(tmp_path.glob("markov-bot-*")))
        await wait_until(bot.count_messages)
        assert await bot.stop() == 0
    assert "Traceback" not in bot.log and not list(tmp_path.glob("markov-bot-*"))
    assert re.search("interrupted|Seed done", discord.responses[-1].content)


async def test_sigterm_stops_bot_while_database_is_locked(discord, traffic, tmp_path):
    constants = {
        "bot.storage.database.LOCK_TIMEOUT_SECONDS": 0.05,
        "bot.services.container._SHUTDOWN_COMMIT_TIMEOUT": 0,
    }
    async with BotProcess(discord, tmp_path, constants=constants) as bot:
        traffic.post_messages(100)
        await traffic.wait_until_stored(bot)
        with closing(sqlite3.connect(bot.database)) as connection:
            connection.execute("BEGIN IMMEDIATE")
            traffic.post_messages(100)
            await wait_until(lambda: "locked" in bot.log)
            assert await bot.stop() == 0
        assert "unwritten" in bot.log and "Traceback" not in bot.log
        await bot.start()
        await traffic.wait_until_stored(bot)
