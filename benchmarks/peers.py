"""Comparison with markovify, cobe and an idle discord.py client."""

import asyncio
import json
import time
from itertools import cycle
from statistics import median

from benchmarks.corpus import compute_quantile, format_table, select_keywords
from benchmarks.measurement import (
    Workspace,
    call_worker,
    format_megabytes,
    format_number,
    measure_cli,
    measure_median,
    measure_seconds,
    measure_sentence_latencies,
    measure_worker,
    run_bot,
)
from loopback import BotProcess, LoopbackDiscord, wait_until

_MAX_COBE_BATCH_MESSAGES, _MAX_COBE_LIVE_MESSAGES = 50_000, 5000
"""cobe slows down with model size, so its rows use only a prefix of the corpus."""
_MAX_LIVE_MESSAGES = 50_000
_COLD_START_COUNT = 40


async def compare_with_peers(workspace: Workspace) -> str:
    """Return a table with one row per metric: the bot's value, the peer's, and their ratio."""
    rows: list[list[str]] = []

    def add_row(
        metric: str, bot_value: float, peer_value: float, unit: str, peer_name: str = "markovify"
    ) -> None:
        ratio = bot_value / peer_value if unit == "/s" else peer_value / bot_value
        scale = {"ms": 1000, "MB": 1e-6}.get(unit, 1)
        suffix = unit if unit == "/s" else f" {unit}"
        bot_cell = f"{format_number(bot_value * scale)}{suffix}"
        peer_cell = f"{peer_name} {format_number(peer_value * scale)}{suffix}"
        rows.append([metric, bot_cell, peer_cell, f"{ratio:.3g}×"])

    directory, size = workspace.create_directory(), len(workspace.messages)
    corpus_path = workspace.get_corpus_file(size)
    database_path, markovify_path = directory / "0.db", directory / "markovify.json"
    import_run = measure_median(
        3, lambda index: measure_cli(directory / f"{index}.db", "seed", corpus_path)
    )
    build_run = measure_median(
        3, lambda _: measure_worker("build_markovify_model", corpus_path, markovify_path)
    )
    keywords = select_keywords(workspace.messages, 30)
    markovify = call_worker("time_markovify_sentences", corpus_path, 500, json.dumps(keywords))

    warm_latencies = measure_sentence_latencies(database_path, [""] * 1020)[20:]
    cold_latencies = [
        measure_sentence_latencies(database_path, [""])[0] for _ in range(_COLD_START_COUNT)
    ]
    round_trip_latencies, memory_bytes = await _measure_round_trips(workspace)
    for mode, latencies in (
        ("warm", warm_latencies),
        ("fresh process", cold_latencies),
        ("`!markov` round trip", round_trip_latencies),
    ):
        for label, quantile in (("p50", 0.5), ("p99", 0.99)):
            bot_seconds = compute_quantile(latencies, quantile)
            peer_seconds = compute_quantile(markovify["default"], quantile)
            add_row(f"New sentence, {mode}, {label}", bot_seconds, peer_seconds, "ms")
    metric = "The same, markovify's novelty check off, p50"
    add_row(metric, median(warm_latencies), median(markovify["unchecked"]), "ms")
    for category, words in keywords.items():
        bot_seconds = median(measure_sentence_latencies(database_path, words))
        metric = f"Sentence from a {category} keyword, p50"
        add_row(metric, bot_seconds, median(markovify[category]), "ms")

    add_row("Seed, file to durable model", import_run.seconds, build_run.seconds, "s")
    subset_size = min(size, _MAX_COBE_BATCH_MESSAGES)
    subset_path = workspace.get_corpus_file(subset_size)
    subset_database_path, cobe_path = directory / "subset.db", directory / "cobe.db"
    peer_seconds = measure_worker("build_cobe_model", subset_path, cobe_path).seconds
    bot_seconds = measure_cli(subset_database_path, "seed", subset_path).seconds
    add_row(f"Seed of the first {subset_size:,}", bot_seconds, peer_seconds, "s", "cobe")
    bot_bytes, cobe_bytes = subset_database_path.stat().st_size, cobe_path.stat().st_size
    metric = "Disk per message, of those"
    add_row(metric, bot_bytes / subset_size, cobe_bytes / subset_size, "B", "cobe")

    live_path = workspace.get_corpus_file(min(size, _MAX_COBE_LIVE_MESSAGES))
    cobe_rate = call_worker("measure_cobe_throughput", live_path, directory / "cobe-live.db")
    for channel_count in (1, 1000):
        bot_rates, idle_rates = [], []
        for _ in range(3):
            bot_rates.append(await _measure_throughput(workspace, channel_count))
            idle_rates.append(
                await _measure_throughput(workspace, channel_count, is_idle_client=True)
            )
        metric = f"Live chat until committed, {channel_count:,} channel{'s' * (channel_count > 1)}"
        add_row(metric, median(bot_rates), median(idle_rates), "/s", "idle client")
        add_row(metric, median(bot_rates), cobe_rate, "/s", "cobe")

    add_row("Memory, serving", memory_bytes, markovify["memory_bytes"], "MB")
    add_row("Memory, seeding", import_run.peak_memory_bytes, build_run.peak_memory_bytes, "MB")
    bot_seconds = measure_median(9, lambda _: measure_cli(database_path, "say")).seconds
    peer_seconds = measure_worker("generate_markovify_sentence", markovify_path).seconds
    add_row("Process start to first sentence", bot_seconds, peer_seconds, "s")
    table = format_table([f"{size:,} messages", "markov-bot", "Peer", "Advantage"], rows)
    return f"{table}\n\nThe model takes {format_megabytes(database_path.stat().st_size)} on disk."


async def _measure_round_trips(workspace: Workspace) -> tuple[list[float], int]:
    """Return the latencies of `!markov`, each after a message, and the final resident bytes."""
    directory, latencies = workspace.create_directory(), []
    corpus_path = workspace.get_corpus_file(len(workspace.messages))
    async with LoopbackDiscord() as discord:
        [channel] = discord.channels
        measure_cli(directory / "markov.db", "seed", corpus_path, "--channel", channel.id)
        async with run_bot(discord, directory) as bot:
            for message in workspace.messages[:1000]:
                discord.post_message(channel, message["content"])
                await asyncio.sleep(0.01)
                latencies.append(await measure_seconds(discord.send_command(channel, "!markov")))
            return latencies, bot.get_memory_usage()


async def _measure_throughput(
    workspace: Workspace, channel_count: int, *, is_idle_client: bool = False
) -> float:
    """Return the messages per second, from the first frame until the last is committed.

    The idle client commits nothing, so its interval ends with its reply to the last message.
    """
    guild_count, directory = max(channel_count // 100, 1), workspace.create_directory()
    async with (
        LoopbackDiscord(guild_count, channel_count // guild_count) as discord,
        BotProcess(discord, directory, is_idle_client=True)
        if is_idle_client
        else run_bot(discord, directory) as bot,
    ):
        messages, channels = workspace.messages[:_MAX_LIVE_MESSAGES], discord.channels
        await bot.wait_until_ready()
        encoded_messages = discord.encode_messages(
            (channel, message["content"], workspace.member_ids[message["author"]])
            for channel, message in zip(cycle(channels), messages)
        )
        start_time = time.perf_counter()
        discord.post_encoded_messages(encoded_messages)
        if is_idle_client:
            await discord.send_command(channels[0], "ping")
        else:
            # One final message per guild, because guilds need not commit in event order.
            guild_channels = {channel.guild_id: channel for channel in channels}.values()
            final_ids = [discord.post_message(channel, "ping").id for channel in guild_channels]
            query = "SELECT 1 FROM guilds WHERE last_seen_id >= ?"
            await wait_until(lambda: len(bot.execute_sql(query, final_ids[0])) == guild_count)
            assert "shed" not in bot.log, bot.log
        return len(messages) / (time.perf_counter() - start_time)
