"""Latency of each command through the bot process, and duration of erasures."""

import os
import sqlite3
import time
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.corpus import format_table
from benchmarks.measurement import (
    LONG_TIMEOUT_SECONDS,
    Workspace,
    format_latencies,
    measure_cli,
    measure_seconds,
    run_bot,
    wait_for_erasure,
)
from bot.app import Application
from bot.config import Config
from bot.services.event_queue import MessagesDeleted
from bot.types import GuildScope
from loopback import ADMIN_ID, MEMBER_ID, BotProcess, LoopbackChannel, LoopbackDiscord, wait_until
from loopback.state import BOT_ID


class _CommandCase(NamedTuple):
    """One command in its text, slash and CLI forms. An empty form is not measured."""

    name: str
    text: str
    slash_command: str
    slash_options: dict[str, Any]
    cli_arguments: list[str]
    run_count: int = 100


_SENTENCE = "how do I install the driver"
_MEDIAN = (0.5,)
# fmt: off
_COMMAND_CASES = [
    _CommandCase("say", "!markov", "markov say", {}, ["say"]),
    _CommandCase("about", "!markov about the", "markov about", {"words": "the"}, ["say", "the"]),
    _CommandCase("start", "!markov start i have", "markov start", {"words": "i have"},
                 ["say", "--start", "i have"]),
    _CommandCase("a mention", f"<@{BOT_ID}> {_SENTENCE}", "", {}, ["say", "--reply", _SENTENCE]),
    _CommandCase("me", "!markov me", "markov me", {}, []),
    _CommandCase("from all", "!markov from all", "markov from", {"channels": "all"}, []),
    _CommandCase("guess", "!markov guess", "markov guess", {}, []),
    _CommandCase("next the", "!markov next the", "markov next", {"word": "the"}, ["next", "the"]),
    _CommandCase("autocomplete", "", "markov next", {"word": "in", "focused_option": "word"}, []),
    _CommandCase("graph the", "!markov graph the", "markov graph", {"word": "the"},
                 ["graph", "the", "-o", os.devnull], run_count=10),
    _CommandCase("explain", f"!markov explain {_SENTENCE}", "markov explain",
                 {"sentence": _SENTENCE}, ["explain", _SENTENCE]),
    _CommandCase("stats", "!markov stats", "markov stats", {}, ["stats"]),
    _CommandCase("help", "!markov help", "markov help", {}, []),
    # The rate limit of `mydata` is 6 per hour.
    _CommandCase("mydata", "!markov mydata", "markov mydata", {}, [], run_count=3),
    _CommandCase("why", "!markov why", "markov-mod why", {}, []),
    _CommandCase("settings all", "!markov settings all", "markov-admin settings", {}, []),
    _CommandCase("set chance", "!markov set chance 0", "markov-admin set",
                 {"name": "chance", "value": "0"}, ["set", "chance", "0"]),
    _CommandCase("off #other", "!markov off #other", "markov-admin off", {"where": "#other"}, []),
    # Measured up to its confirmation prompt, after it has searched every model of the guild.
    _CommandCase("unseed all", "!markov unseed all", "markov-admin unseed", {"all": True}, []),
]
# fmt: on


async def measure_commands(workspace: Workspace) -> str:
    """Return a table of command latencies on an idle bot, for a small and a large model."""
    cells_by_name: dict[str, list[str]] = {case.name: [] for case in _COMMAND_CASES}
    cells_by_name["export"] = []
    for message_count in (500, len(workspace.messages)):
        directory = workspace.create_directory()
        subset = Workspace(workspace.messages[:message_count], workspace.directory)
        async with LoopbackDiscord(channels_per_guild=2) as discord:
            channel, other_channel = discord.channels
            other_channel.name = "other"
            await subset.populate_channels(directory, {channel: message_count, other_channel: 500})
            async with run_bot(discord, directory) as bot:
                for case in _COMMAND_CASES:
                    cells_by_name[case.name] += await _measure_command(bot, channel, case)
                cells_by_name["export"] += await _measure_export(bot, channel)
    columns = [f"{form}, {size}" for size in ("500", "large") for form in ("Text", "Slash", "CLI")]
    return format_table(["ms", *columns], [[name, *cells] for name, cells in cells_by_name.items()])


async def measure_erasures(workspace: Workspace) -> str:
    """Return a table of the time until each erasure is confirmed, and until it is complete."""
    rows = []
    erasures = {"optout": MEMBER_ID, 'block "the"': ADMIN_ID, "reset": ADMIN_ID}
    for message_count in (len(workspace.messages) // 12, len(workspace.messages)):
        directory, model_label = workspace.create_directory(), f"{message_count:,}"
        async with LoopbackDiscord() as discord:
            [channel] = discord.channels
            subset = Workspace(workspace.messages[:message_count], workspace.directory)
            await subset.populate_channels(directory, {channel: message_count})
            latencies = await _measure_single_deletes(directory / "markov.db", channel)
            rows.append([model_label, "One delete", "1", format_latencies(latencies), ""])
            async with run_bot(discord, directory) as bot:
                for command, author_id in erasures.items():
                    initial_count, start_time = bot.count_messages(), time.perf_counter()
                    await discord.send_command(channel, f"!markov {command} confirm", author_id)
                    reply_seconds = time.perf_counter() - start_time
                    await wait_for_erasure(bot)
                    total_seconds = time.perf_counter() - start_time
                    erased_count = initial_count - bot.count_messages()
                    assert erased_count, f"`{command}` erased 0 of {initial_count} messages."
                    durations = format_latencies([reply_seconds], _MEDIAN), f"{total_seconds:.2f} s"
                    rows.append([model_label, f"`{command}`", f"{erased_count:,}", *durations])
    return format_table(["Model", "Erasure", "Messages", "Confirmed, ms", "Finished"], rows)


async def _measure_command(
    bot: BotProcess, channel: LoopbackChannel, case: _CommandCase
) -> list[str]:
    """Return the text, slash and CLI cells of `case`. `MEMBER_ID` sends the member commands."""
    discord = bot.discord
    author_id = MEMBER_ID if case.slash_command.startswith("markov ") else ADMIN_ID
    text_latencies, slash_latencies = [], []
    for _ in range(case.run_count):
        if case.name == "why":
            await discord.send_command(channel, "!markov")
        if case.text:
            request = discord.send_command(channel, case.text, author_id)
            text_latencies.append(await measure_seconds(request))
        if case.slash_command:
            request = discord.send_slash_command(
                channel, case.slash_command, author_id, **case.slash_options
            )
            slash_latencies.append(await measure_seconds(request))
    return [
        format_latencies(text_latencies) if case.text else "",
        format_latencies(slash_latencies) if case.slash_command else "",
        _measure_subcommand(bot, channel, case.cli_arguments) if case.cli_arguments else "",
    ]


def _measure_subcommand(
    bot: BotProcess, channel: LoopbackChannel, arguments: list[str], run_count: int = 5
) -> str:
    runs = (
        measure_cli(bot.database, *arguments, "--channel", channel.id) for _ in range(run_count)
    )
    return format_latencies([run.seconds for run in runs], _MEDIAN)


async def _measure_export(bot: BotProcess, channel: LoopbackChannel) -> list[str]:
    """Return the text, slash and CLI cells of one export each, until its last file arrives."""
    discord = bot.discord

    def count_files(start_index: int) -> int:
        return sum(len(response.files) for response in discord.responses[start_index:])

    async def run_slash_export(file_count: int) -> None:
        start_index = len(discord.responses)
        await discord.send_slash_command(channel, "markov-admin export")
        await wait_until(lambda: count_files(start_index) == file_count, LONG_TIMEOUT_SECONDS)

    start_index = len(discord.responses)
    text_seconds = await measure_seconds(
        discord.send_command(channel, "!markov export", timeout_seconds=LONG_TIMEOUT_SECONDS)
    )
    slash_seconds = await measure_seconds(run_slash_export(count_files(start_index)))
    return [
        format_latencies([text_seconds], _MEDIAN),
        format_latencies([slash_seconds], _MEDIAN),
        _measure_subcommand(bot, channel, ["export"], run_count=1),
    ]


async def _measure_single_deletes(database_path: Path, channel: LoopbackChannel) -> list[float]:
    """Return the commit latencies of up to 400 delete events, each for one message."""
    with closing(sqlite3.connect(database_path)) as connection:
        query = "SELECT message_key FROM messages WHERE document_id % 97 = 0 LIMIT 400"
        rows = connection.execute(query).fetchall()
    latencies, scope = [], GuildScope(channel.guild_id)
    async with Application(Config(database=database_path)) as application:
        ingestion = application.services.ingestion
        for (message_id,) in rows:
            del channel.messages[message_id]
            ingestion.enqueue_event(MessagesDeleted(channel.guild_id, [message_id]))
            latencies.append(await measure_seconds(ingestion.wait_for_commit(scope)))
    return latencies
