"""The Prometheus endpoint."""

import asyncio
import re
import socket

import aiohttp
import pytest
from prometheus_client.parser import text_string_to_metric_families

from loopback import BotProcess, wait_until

HOST = "127.0.0.1"


@pytest.fixture
def port():
    with socket.create_server((HOST, 0)) as listener:
        return listener.getsockname()[1]


async def fetch_metrics(port):
    """Return the value of each sample, keyed by its name and label values."""
    async with aiohttp.request("GET", f"http://{HOST}:{port}/metrics") as response:
        families = text_string_to_metric_families(await response.text())
    return {
        (sample.name, *sample.labels.values()): sample.value
        for family in families
        for sample in family.samples
    }


async def test_metrics_equal_health_line_values(discord, tmp_path, port):
    channel = discord.channels[0]
    async with BotProcess(discord, tmp_path, metrics_port=port, health_minutes=0.01) as bot:
        for text in ("zebras run fast", "zebras sleep", "https://zebras.invalid"):
            discord.post_message(channel, text)
        await discord.send_command(channel, "!markov zebras")
        discord.inject_error("POST /channels/.*", 400)
        await discord.send_command(channel, "!markov explain zebras run")
        pattern = r"learned=2 skipped=1 shed=0 queued=0 \w+=(\S+) \w+=(\S+) warnings=1 errors=0"
        await wait_until(lambda: re.search(pattern, bot.log))
        metrics = await fetch_metrics(port)
    p50_ms, p99_ms = map(float, re.search(pattern, bot.log).groups())
    assert {key: value for key, value in metrics.items() if not key[0].startswith("process_")} == {
        ("markov_messages_total", "learned"): 2,
        ("markov_messages_total", "skipped"): 1,
        ("markov_messages_total", "shed"): 0,
        ("markov_queued_messages",): 0,
        ("markov_sentence_p50_seconds",): pytest.approx(p50_ms / 1000, abs=0.0001),
        ("markov_sentence_p99_seconds",): pytest.approx(p99_ms / 1000, abs=0.0001),
        ("markov_log_lines_total", "warning"): 1,
        ("markov_log_lines_total", "error"): 0,
    }
    assert f"Metrics: http://{HOST}:{port}/metrics" in bot.log


async def test_malformed_request_is_not_logged(discord, tmp_path, port):
    async with BotProcess(discord, tmp_path, metrics_port=port) as bot:
        reader, writer = await asyncio.open_connection(HOST, port)
        writer.write(b"zebras\r\n\r\n")
        assert b" 400 " in await reader.readline()
        writer.close()
        assert (await fetch_metrics(port))["markov_log_lines_total", "error"] == 0
    assert "zebras" not in bot.log and "Traceback" not in bot.log


async def test_idle_connection_does_not_block_shutdown(discord, tmp_path, port):
    async with BotProcess(discord, tmp_path, metrics_port=port) as bot:
        _, writer = await asyncio.open_connection(HOST, port)
        assert await bot.stop() == 0
        writer.close()
    assert "Traceback" not in bot.log


async def test_metrics_port_in_use_exits_78(discord, tmp_path):
    with socket.create_server((HOST, 0)) as listener:
        port = listener.getsockname()[1]
        bot = await BotProcess(discord, tmp_path, metrics_port=port).spawn()
        assert await bot.wait_for_exit() == 78
    assert f"metrics_port {port} is already in use" in bot.log and "Traceback" not in bot.log
    assert discord.gateway.identify_count == 0


async def test_prometheus_client_is_not_imported_by_default(discord, tmp_path):
    async with BotProcess(discord, tmp_path, environment={"PYTHONPROFILEIMPORTTIME": "1"}) as bot:
        pass
    # The import profile omits extensions, but lists the modules that they import.
    modules = re.findall(r"^import time:.*\| +(\S+)", bot.log, re.MULTILINE)
    assert "bot.discord_adapter.health" in modules
    assert not any("prometheus" in module for module in modules)
