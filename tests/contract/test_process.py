"""Metrics, health line, shard claim file and slash payload hash of a running process."""

import json
import re
import socket

import aiohttp
import pytest
from prometheus_client.parser import text_string_to_metric_families

from loopback import BotProcess, LoopbackDiscord, wait_until
from loopback.state import BOT_ID
from tests.contract.helpers import assert_matches_file, find_row, read_rows

pytestmark = pytest.mark.slow

HOST = "127.0.0.1"
HEALTH_LINE_PATTERN = re.compile(
    r"health: learned=\d+ skipped=\d+ shed=\d+ queued=\d+ "
    r"sentence_p50_ms=\d+\.\d sentence_p99_ms=\d+\.\d warnings=\d+ errors=\d+\r?\n"
)


async def test_metrics_and_health_line_match_contract(tmp_path):
    with socket.create_server((HOST, 0)) as listener:
        port = listener.getsockname()[1]
    async with (
        LoopbackDiscord() as discord,
        BotProcess(discord, tmp_path, metrics_port=port, health_minutes=0.01) as bot,
    ):
        await wait_until(lambda: re.search(r"health: .*\n", bot.log))
        async with aiohttp.request("GET", f"http://{HOST}:{port}/metrics") as response:
            families = text_string_to_metric_families(await response.text())
    assert HEALTH_LINE_PATTERN.search(bot.log)
    metrics = [
        {"name": sample.name, "type": family.type, "labels": sample.labels}
        for family in families
        for sample in family.samples
        if not family.name.startswith("process_")
    ]
    assert_matches_file(metrics, "metrics.json")


async def test_shard_claim_file_has_stable_name_and_json(tmp_path):
    async with (
        LoopbackDiscord() as discord,
        BotProcess(discord, tmp_path, shard_count=2, shard_ids=[1]) as bot,
    ):
        [claim_path] = tmp_path.glob("*.claim")
        with claim_path.open("rb", buffering=0) as claim_file:
            claim_file.seek(1)  # The first byte is locked, and unreadable on Windows.
            claim = json.loads(claim_file.read())
    # The second component is the start of the token's SHA-256 digest.
    assert re.fullmatch(r"markov-bot\.38b51e436ab64e2c\.[0-9a-f]{8}\.claim", claim_path.name)
    assert claim == {"process": bot.process.pid, "shard_count": 2, "shard_ids": [1]}


async def test_slash_payload_hash_is_stored_by_application_id(tmp_path):
    metadata_key = f"commands of {BOT_ID}"
    async with LoopbackDiscord() as discord, BotProcess(discord, tmp_path) as bot:
        await wait_until(lambda: any(metadata_key in row for row in read_rows(bot.database)))
    _, payload_hash = find_row(bot.database, metadata_key)
    assert re.fullmatch("[0-9a-f]{64}", payload_hash)
