"""Mixed traffic in 1,000 channels, checked for memory growth, errors and lost messages.

python -m benchmarks.soak --minutes 10
"""

import argparse
import asyncio
import sys
import tempfile
import time
from itertools import count
from pathlib import Path
from statistics import median

from benchmarks.corpus import compute_quantile
from loopback import ADMIN_ID, BotProcess, LoopbackDiscord, run_cli
from loopback.traffic import TrafficGenerator, generate_line

GUILD_COUNT, CHANNELS_PER_GUILD = 20, 50
SAMPLE_COUNT = 20
MAX_MEMORY_GROWTH = 1.05
"""Limit on the ratio of the last quarter's median memory usage to the third quarter's."""
MAX_MINUTES = 120
MAX_MESSAGES = 2_000_000
"""The loopback server keeps every message in memory."""


async def run_soak_test(
    data_directory: Path, minutes: float, messages_per_second: int, random_seed: int
) -> list[str]:
    """Generate traffic and commands for `minutes`, and return a description of each failure."""
    async with (
        LoopbackDiscord(GUILD_COUNT, CHANNELS_PER_GUILD, shard_count=2) as discord,
        BotProcess(discord, data_directory) as bot,
    ):
        traffic = TrafficGenerator(discord, random_seed)
        traffic.post_messages(5 * len(discord.channels))
        await traffic.wait_until_stored(bot)
        memory_samples_mb: list[float] = []
        latencies: list[float] = []
        async with asyncio.TaskGroup() as task_group:
            load_tasks = [
                task_group.create_task(traffic.generate_traffic(messages_per_second)),
                task_group.create_task(_send_commands(traffic, latencies)),
            ]
            print("minutes  messages  memory MB")
            for sample_number in range(1, SAMPLE_COUNT + 1):
                await asyncio.sleep(minutes * 60 / SAMPLE_COUNT)
                memory_samples_mb.append(bot.get_memory_usage() / 1e6)
                print(
                    f"{minutes * sample_number / SAMPLE_COUNT:7.1f}  {bot.count_messages():8,}  "
                    f"{memory_samples_mb[-1]:9.1f}",
                    flush=True,
                )
                if sample_number % 5 == 1:
                    await discord.gateway.interrupt_sessions(is_resumable=True)
            for task in load_tasks:
                task.cancel()
        await traffic.wait_until_stored(bot, timeout_seconds=120)
        exit_code = await bot.stop()
    check_result = await run_cli("check", "--db", bot.database)
    print(
        f"{traffic.posted_count:,} messages, {traffic.edited_count:,} edits, "
        f"{traffic.deleted_count:,} deletes and {discord.gateway.resume_count} resumes: "
        f"all {bot.count_messages():,} remaining messages are stored.\n"
        f"{len(latencies):,} commands answered: p50 {median(latencies) * 1000:.0f} ms, "
        f"p99 {compute_quantile(latencies, 0.99) * 1000:.0f} ms."
    )
    failures = [
        line for level in ("WARNING", "ERROR", "CRITICAL") for line in bot.get_log_lines(level)
    ]
    quarter_length = SAMPLE_COUNT // 4
    third_quarter = memory_samples_mb[-2 * quarter_length : -quarter_length]
    growth = median(memory_samples_mb[-quarter_length:]) / median(third_quarter)
    if growth > MAX_MEMORY_GROWTH:
        failures.append(f"Memory growth is {growth:.2f}; expected at most {MAX_MEMORY_GROWTH}.")
    if exit_code:
        failures.append(f"The bot's exit code is {exit_code}; expected 0.")
    if check_result.returncode:
        failures.append(check_result.stderr)
    return failures


async def _send_commands(traffic: TrafficGenerator, latencies: list[float]) -> None:
    """Send about 10 commands per second until cancelled, and append to `latencies`."""
    discord, rng = traffic.discord, traffic.rng
    for command_index in count():
        channel, word = rng.choice(discord.channels), generate_line(rng).split()[0]
        start_time = time.perf_counter()
        match command_index % 10:
            case 0:
                reply = await discord.send_slash_command(
                    channel, "markov next", focused_option="word", word=word[:2]
                )
            case 1:
                reply = await discord.send_slash_command(channel, "markov say")
            case _:
                command = rng.choice(["", "", word, f"next {word}", "stats", "explain"])
                reply = await discord.send_command(channel, f"!markov {command}", ADMIN_ID)
        latencies.append(reply.timestamp - start_time)
        await asyncio.sleep(0.1)


def main() -> None:
    """Run the soak test, and exit with status 1 if it has failures."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument("--rate", type=int, default=300, help="messages per second")
    parser.add_argument("--seed", type=int, default=0, help="random seed")
    options = parser.parse_args()
    if not 0 < options.minutes <= MAX_MINUTES:
        parser.error(f"--minutes is {options.minutes:g}; expected 0 < minutes <= {MAX_MINUTES}.")
    if not 0 < (message_count := options.rate * options.minutes * 60) <= MAX_MESSAGES:
        parser.error(
            f"--rate and --minutes give {message_count:,.0f} messages; "
            f"expected 1 to {MAX_MESSAGES:,}."
        )
    with tempfile.TemporaryDirectory() as directory:
        failures = asyncio.run(
            run_soak_test(Path(directory), options.minutes, options.rate, options.seed)
        )
    if failures:
        sys.exit("\n".join(failures))
    print("Memory usage is stable, no warning or error was logged, and the check passes.")


if __name__ == "__main__":
    main()
