"""Gateway reconnection and IDENTIFY limits, with the real process and the gateway over TLS.

These tests also guard the private discord.py API that bot/discord_adapter/gateway.py uses.
"""

import ssl
from functools import partial

import pytest
import trustme

from bot.discord_adapter.gateway import (
    MAX_RESUME_URL_ATTEMPTS,
    MAX_UNEXPLAINED_IDENTIFY_FAILURES,
    SESSION_START_RESERVE,
    compute_backoff_delay,
)
from loopback import BotProcess, LoopbackDiscord, wait_until
from loopback.gateway import NO_CLOSE_FRAME
from loopback.server import MESSAGE_CONTENT_FLAG

APPLICATION_ROUTE = "GET /oauth2/applications/@me"
SHORT_BACKOFF_CONSTANTS = {"bot.discord_adapter.gateway.MAX_BACKOFF_SECONDS": 0.02}


@pytest.fixture
async def discord(tmp_path, monkeypatch):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
    ssl_context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(ssl_context)
    async with LoopbackDiscord(guild_count=2, ssl_context=ssl_context) as discord:
        yield discord
    assert not discord.unknown_routes


@pytest.fixture
async def spawn_bot(discord, tmp_path):
    """Return a function that starts the bot without waiting for a session."""
    bots = []

    async def spawn_process(constants=SHORT_BACKOFF_CONSTANTS):
        bots.append(await BotProcess(discord, tmp_path, constants=constants).spawn())
        return bots[-1]

    yield spawn_process
    for bot in bots:
        await bot.kill()
        assert "Traceback" not in bot.log


async def assert_bot_responds(discord, channel_index=0):
    channel = discord.channels[channel_index]
    sessions = discord.gateway.sessions
    await wait_until(
        lambda: any(session.has_guild(channel.guild_id) for session in sessions.values())
    )
    assert "seed" in (await discord.send_command(channel, "!markov help")).content


def is_identify_cap_exceeded(discord):
    return discord.gateway.identify_count > MAX_UNEXPLAINED_IDENTIFY_FAILURES + 1


@pytest.mark.parametrize(
    ("close_code", "expected_advice"),
    [
        (4004, "Reset Token"),
        (4010, "shard_count"),
        (4012, "Upgrade"),
        (4014, "Message Content Intent"),
    ],
)
async def test_fatal_close_code_exits_78_after_one_identify(
    discord, spawn_bot, close_code, expected_advice
):
    discord.gateway.identify_close_code = close_code
    bot = await spawn_bot()
    assert await bot.wait_for_exit() == 78
    assert expected_advice in bot.log
    assert discord.gateway.identify_count == 1


async def test_disabled_message_content_intent_exits_78_before_identify(discord, spawn_bot):
    discord.application_flags = 0
    bot = await spawn_bot()
    assert await bot.wait_for_exit() == 78
    assert "Message Content Intent" in bot.log
    assert discord.gateway.identify_count == 0

    discord.application_flags = MESSAGE_CONTENT_FLAG
    await spawn_bot()
    await assert_bot_responds(discord)


async def test_token_revoked_while_running_exits_78_before_identify(discord, spawn_bot):
    bot = await spawn_bot()
    await assert_bot_responds(discord)
    discord.inject_error(APPLICATION_ROUTE, 401)
    await discord.gateway.interrupt_sessions(is_resumable=False)
    assert await bot.wait_for_exit() == 78
    assert "Reset Token" in bot.log
    assert discord.gateway.identify_count == 1


async def test_unexplained_identify_failures_exit_78_at_cap(discord, spawn_bot):
    discord.gateway.identify_close_code = NO_CLOSE_FRAME
    bot = await spawn_bot()
    assert await bot.wait_for_exit() == 78
    assert "proxy" in bot.log
    assert discord.gateway.identify_count == MAX_UNEXPLAINED_IDENTIFY_FAILURES


async def test_transient_close_code_is_retried_past_cap(discord, spawn_bot):
    discord.gateway.identify_close_code = 4000
    await spawn_bot()
    await wait_until(partial(is_identify_cap_exceeded, discord))
    discord.gateway.identify_close_code = 0
    await assert_bot_responds(discord)


async def test_ready_timeout_is_retried_past_cap(discord, spawn_bot):
    discord.gateway.ignores_identify = True
    await spawn_bot(
        SHORT_BACKOFF_CONSTANTS | {"bot.discord_adapter.gateway.READY_TIMEOUT_SECONDS": 0.3}
    )
    await wait_until(partial(is_identify_cap_exceeded, discord))
    discord.gateway.ignores_identify = False
    await assert_bot_responds(discord)


async def test_dropped_identify_after_earlier_session_is_retried_past_cap(discord, spawn_bot):
    await spawn_bot()
    await assert_bot_responds(discord)
    discord.gateway.identify_close_code = NO_CLOSE_FRAME
    await discord.gateway.interrupt_sessions(is_resumable=False)
    await wait_until(partial(is_identify_cap_exceeded, discord))
    discord.gateway.identify_close_code = 0
    await assert_bot_responds(discord)


@pytest.mark.parametrize(
    ("route", "login_request_count"),
    [("GET /gateway", 0), ("GET /gateway/bot", 1), (APPLICATION_ROUTE, 1)],
)
async def test_http_outage_is_retried_without_identify(
    discord, spawn_bot, route, login_request_count
):
    discord.inject_error(route, 503, MAX_UNEXPLAINED_IDENTIFY_FAILURES + 2, login_request_count)
    await spawn_bot()
    await assert_bot_responds(discord)
    assert not discord.injected_errors
    assert discord.gateway.identify_count == 1


async def test_http_outage_resets_unexplained_failure_count(discord, spawn_bot):
    discord.gateway.identify_close_code = NO_CLOSE_FRAME
    # The login and the checks before two IDENTIFYs succeed.
    discord.inject_error(APPLICATION_ROUTE, 503, skip_count=3)
    bot = await spawn_bot()
    assert await bot.wait_for_exit() == 78
    assert discord.gateway.identify_count == 2 + MAX_UNEXPLAINED_IDENTIFY_FAILURES


async def test_restart_waits_for_session_start_limit_reset(discord, spawn_bot):
    discord.session_start_limit = SESSION_START_RESERVE + 1
    discord.session_start_reset_ms = 50
    crashed_bot = await spawn_bot()
    await assert_bot_responds(discord)
    await crashed_bot.kill()
    discord.gateway.sessions.clear()

    bot = await spawn_bot()
    await wait_until(lambda: bot.log.count("session starts") >= 2)
    assert discord.gateway.identify_count == 1
    discord.session_start_limit = 1000
    await assert_bot_responds(discord)


async def test_signal_interrupts_wait_for_session_start_limit(discord, spawn_bot):
    discord.session_start_limit = 0
    bot = await spawn_bot()
    await wait_until(lambda: "session starts" in bot.log)
    assert await bot.stop() == 0


@pytest.mark.parametrize("failure_count", [1, MAX_RESUME_URL_ATTEMPTS - 1, 10**6])
async def test_session_resumes_after_failed_connections(discord, traffic, spawn_bot, failure_count):
    """With 10**6 failures the resume URL never recovers, so the default URL must be used."""
    bot = await spawn_bot()
    await assert_bot_responds(discord)
    discord.inject_error("GET /resume", 503, count=failure_count)
    await discord.gateway.interrupt_sessions(is_resumable=True)
    traffic.post_messages(20)
    await traffic.wait_until_stored(bot)
    assert (discord.gateway.identify_count, discord.gateway.resume_count) == (1, 1)
    assert bool(discord.injected_errors) == (failure_count > MAX_RESUME_URL_ATTEMPTS)


async def test_session_resumes_after_dropped_resume(discord, spawn_bot):
    await spawn_bot()
    await assert_bot_responds(discord)
    discord.gateway.resume_close_code = NO_CLOSE_FRAME
    await discord.gateway.interrupt_sessions(is_resumable=True)
    await wait_until(
        lambda: discord.gateway.resume_attempt_count > MAX_UNEXPLAINED_IDENTIFY_FAILURES
    )
    discord.gateway.resume_close_code = 0
    await assert_bot_responds(discord)
    assert (discord.gateway.identify_count, discord.gateway.resume_count) == (1, 1)


@pytest.mark.parametrize("close_code", [4007, 4009])
async def test_expired_session_is_replaced(discord, spawn_bot, close_code):
    await spawn_bot()
    await assert_bot_responds(discord)
    discord.gateway.resume_close_code = close_code
    await discord.gateway.interrupt_sessions(is_resumable=True)
    await wait_until(lambda: discord.gateway.identify_count == 2)
    await assert_bot_responds(discord)
    assert discord.gateway.resume_attempt_count == 1


async def test_shard_backoff_does_not_delay_other_shards(discord, spawn_bot):
    discord.shard_count = 2
    await spawn_bot({"bot.discord_adapter.gateway.MIN_BACKOFF_SECONDS": 120})
    await assert_bot_responds(discord, 0)
    await assert_bot_responds(discord, 1)
    discord.inject_error("GET /resume", 503)
    await discord.gateway.interrupt_sessions(is_resumable=True)
    await wait_until(lambda: discord.gateway.resume_count == 1 and not discord.injected_errors)


def test_backoff_allows_fewer_than_1000_attempts_per_day():
    assert compute_backoff_delay(0) == 0
    assert compute_backoff_delay(1) < 2
    assert sum(map(compute_backoff_delay, range(1000))) > 86_400
    assert compute_backoff_delay(10**6) < 180
