"""Every failed Discord request is logged, reported or retried."""

from types import SimpleNamespace

import aiohttp
import discord
import pytest

parametrize_http_status = pytest.mark.parametrize("status", [403, 404, 429, 500, 503])


@parametrize_http_status
async def test_failed_send_is_logged(simulator, status):
    await simulator.post_messages("hello there")
    path = f"/channels/{simulator.general.id}/messages"
    simulator.env.inject_error("POST", path, status=status, times=None)
    for text in ("!markov", f"<@{simulator.bot.user.id}>", "!markov seed", "!markov reset"):
        simulator.log.flush()
        assert await simulator.send_message(text, simulator.admin) == ""
        assert str(simulator.general.id) in simulator.get_log_lines()[-1]
        assert not simulator.take_errors()
    simulator.backend.faults.clear()
    assert "hello there" in await simulator.run_command()


async def test_transient_send_failure_is_reported_with_http_status(simulator):
    simulator.env.inject_error("POST", "/channels/*/messages", status=503)
    assert "HTTP 503" in await simulator.run_command("stats")


@parametrize_http_status
async def test_failed_history_request_is_retried_or_reported(simulator, status):
    await simulator.post_messages("learned live")
    simulator.add_history("from the history")
    simulator.env.inject_error("GET", "/channels/*/messages", status=status, times=2)
    await simulator.run_command("seed")
    await simulator.advance_to_next_tick()
    await simulator.advance_to_next_tick()
    if status == 403:
        assert "lack Read Message History in 1 " in simulator.get_bot_text()
        assert await simulator.get_learned_texts() == ["learned live"]
    else:
        assert "will be retried" in simulator.get_log_lines()[0]
        assert "Seed done" in simulator.get_bot_text()
        assert await simulator.get_learned_texts() == ["from the history", "learned live"]


@pytest.mark.parametrize("status", [403, 404, 429, 500, None])
async def test_failed_download_is_reported(simulator, monkeypatch, status):
    async def raise_request_error(url):
        response = SimpleNamespace(status=status, reason="")
        raise discord.HTTPException(response, "") if status else aiohttp.ClientPayloadError()

    monkeypatch.setattr(simulator.bot.http, "get_from_cdn", raise_request_error)
    reply = await simulator.run_command("seed", file=("a.txt", b"one line"))
    assert f"Cannot download a.txt ({f'HTTP {status}' if status else 'no response'})" in reply
    await simulator.run_command("seed", text="a later import")
    assert await simulator.get_learned_texts() == ["a later import"]


async def test_import_completes_when_progress_edit_fails(simulator, monkeypatch):
    async def raise_request_error(*args, **kwargs):
        raise aiohttp.ServerDisconnectedError

    monkeypatch.setattr("bot.discord_adapter.progress.MIN_UPDATE_INTERVAL_SECONDS", 0)
    monkeypatch.setattr(simulator.bot.http, "edit_message", raise_request_error)
    assert "Seed done." in await simulator.run_command("seed", file=("a.txt", b"one line"))
    assert "progress message" in simulator.get_log_lines()[0]
