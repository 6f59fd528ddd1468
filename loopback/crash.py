"""Kills the bot and a file import after random delays, and checks the database in each round."""

import asyncio
import json
import signal
from contextlib import suppress
from pathlib import Path
from random import Random

from loopback import ADMIN_ID, BotProcess, LoopbackDiscord, run_cli
from loopback.process import start_cli
from loopback.traffic import TrafficGenerator, generate_lines

_MESSAGES_PER_SECOND = 400
_ROUND_TIMEOUT_SECONDS = 120


async def run_crash_rounds(
    data_directory: Path, round_count: int, random_seed: int = 0, import_line_count: int = 30_000
) -> None:
    """Run `round_count` rounds of SIGKILL and recovery. Raise `AssertionError` if one fails."""
    rng, import_path = Random(random_seed), data_directory / "import.txt"
    async with (
        LoopbackDiscord(guild_count=2, channels_per_guild=10) as discord,
        BotProcess(discord, data_directory) as bot,
    ):
        traffic = TrafficGenerator(discord, random_seed)
        traffic.post_messages(100)
        await traffic.wait_until_stored(bot)
        for round_number in range(1, round_count + 1):
            async with asyncio.timeout(_ROUND_TIMEOUT_SECONDS):
                import_path.write_text(generate_lines(import_line_count, rng.getrandbits(32)))
                bot_delay, import_delay = rng.uniform(0.1, 2), rng.uniform(0.1, 2)
                await _kill_under_load(bot, traffic, import_path, bot_delay, import_delay)
                missing_count = len(traffic.get_expected_ids() - bot.get_stored_ids())
                await _run_subcommand(bot, "check")

                await bot.start()
                await _run_subcommand(bot, "seed", import_path)
                statistics = json.loads(await _run_subcommand(bot, "stats", "--json"))
                assert statistics["messages"] == import_line_count, (
                    f"The import stored {statistics['messages']} messages; "
                    f"expected {import_line_count}."
                )
                await _run_subcommand(bot, "reset", "--yes")
                await traffic.wait_until_stored(bot)
            print(
                f"round {round_number}: bot killed at {bot_delay:.2f} s, import at "
                f"{import_delay:.2f} s; check passed; {missing_count} messages caught up",
                flush=True,
            )
        await _run_subcommand(bot, "check")
    assert not bot.get_log_lines("ERROR"), bot.log
    print(
        f"{round_count} rounds passed: {traffic.posted_count:,} messages, "
        f"{traffic.deleted_count:,} deletes."
    )


async def _kill_under_load(
    bot: BotProcess,
    traffic: TrafficGenerator,
    import_path: Path,
    bot_delay_seconds: float,
    import_delay_seconds: float,
) -> None:
    """Kill `bot` and an import of `import_path`, each after its delay.

    Traffic continues until both have exited, so some messages are posted while `bot` is down.
    """
    import_process = await start_cli("seed", import_path, "--db", bot.database)
    bot.discord.post_message(traffic.rng.choice(bot.discord.channels), "!markov seed", ADMIN_ID)

    async def kill_bot() -> None:
        await asyncio.sleep(bot_delay_seconds)
        assert await bot.stop(signal.SIGKILL) == -signal.SIGKILL, bot.log

    async def kill_import() -> None:
        try:
            await asyncio.sleep(import_delay_seconds)
        finally:
            with suppress(ProcessLookupError):
                import_process.kill()
        _, stderr = await import_process.communicate()
        assert import_process.returncode in (0, -signal.SIGKILL), stderr

    traffic_task = asyncio.create_task(traffic.generate_traffic(_MESSAGES_PER_SECOND))
    try:
        await asyncio.gather(kill_bot(), kill_import())
    finally:
        traffic_task.cancel()


async def _run_subcommand(bot: BotProcess, *arguments: object) -> str:
    """Run `arguments` on the database of `bot`, assert exit code 0, and return stdout."""
    result = await run_cli(*arguments, "--db", bot.database)
    assert result.returncode == 0, (
        f"markov-bot {arguments[0]} exited with {result.returncode}: {result.stderr}"
    )
    return result.stdout
