"""Effect of a heavy workload in guild A on the command latency in guild B."""

import asyncio
import re
import time
import timeit
from collections import Counter
from collections.abc import Awaitable, Callable
from functools import partial
from itertools import count, cycle
from random import Random
from statistics import median
from string import ascii_lowercase
from typing import NamedTuple

from benchmarks.corpus import compute_quantile, format_table
from benchmarks.measurement import (
    LONG_TIMEOUT_SECONDS,
    Workspace,
    measure_seconds,
    run_bot,
    wait_for_erasure,
)
from bot.text.tokenizer import tokenize_message
from loopback import ADMIN_ID, MEMBER_ID, BotProcess, LoopbackChannel, LoopbackDiscord

_GUILD_B_MESSAGE_COUNT = 5000
_IDLE_SAMPLE_COUNT = 200
_PROBE_INTERVAL_SECONDS = 0.01
_LIST_REPETITIONS = 20
"""A list command is short, so it is repeated to give the probes enough samples."""
_EXPECTED_ERROR_CODES = {"too_many_blocks", "not_blocked"}
"""The errors of the oversized and repeated lists in `_create_list_cases`."""

_SAY, _CHAT, _OPTOUT = "B: `!markov`", "B: chat, then `!markov`", "B: `optout`, then `!markov`"
_NEXT, _STATS, _SAY_IN_GUILD_A = "B: `next the`", "B: `stats`", "A: `!markov`"


class _ListCase(NamedTuple):
    """A command with a blocklist file, and a substring of its expected reply."""

    name: str
    command: str
    file_content: str
    expected_text: str


class _InterferenceBenchmark:
    """Workloads in guild A, and probes that each return the latency of one command in seconds."""

    def __init__(self, workspace: Workspace, bot: BotProcess) -> None:
        self._workspace = workspace
        self._bot = bot
        self._discord = bot.discord
        self._large_channel, self._import_channel, self._emoji_channel = bot.discord.channels[:3]
        self._probe_channel = bot.discord.channels[3]
        self._chat_messages = cycle(workspace.messages)
        self._unused_member_ids = count(MEMBER_ID + 10**6)
        self._probes: dict[str, Callable[[], Awaitable[float]]] = {
            _SAY: partial(self._time_command, self._probe_channel),
            _CHAT: self._time_sentence_after_message,
            _OPTOUT: self._time_sentence_after_optout,
            _NEXT: partial(self._time_command, self._probe_channel, "next the"),
            _STATS: partial(self._time_command, self._probe_channel, "stats"),
            _SAY_IN_GUILD_A: partial(self._time_command, self._large_channel),
        }
        self._idle_latencies: dict[str, float] = {}
        self._rows: list[list[str]] = []

    async def run_workloads(self) -> str:
        """Return a table of probe latencies under each workload, relative to their idle median."""
        rng, size = Random(1), len(self._workspace.messages)
        for _ in range(1000):
            self._discord.post_message(self._emoji_channel, "😂 " * rng.randint(20, 200))
        await self._time_emoji_sentences(1)  # Waits for the commit of those messages.
        for name, probe in self._probes.items():
            self._idle_latencies[name] = median([await probe() for _ in range(_IDLE_SAMPLE_COUNT)])
        emoji_ratio = median(await self._time_emoji_sentences(20)) / self._idle_latencies[_SAY]

        name = "`!markov 😂` among 1,000 messages of 20–200 😂"
        await self._probe_workload(name, self._time_emoji_sentences(50), _SAY)
        export = self._time_command(self._large_channel, "export")
        await self._probe_workload(f"`export` of {size:,}", export, _NEXT, _STATS)
        file_content = self._workspace.get_corpus_file(size).read_bytes()
        await self._probe_workload(f"Seed of {size:,}", self._run_import(file_content), _CHAT)
        for case in _create_list_cases(self._workspace):
            name, workload = f"{case.name}, {_LIST_REPETITIONS} times", self._send_list(case)
            await self._probe_workload(name, workload, _CHAT, _OPTOUT)
        # A block is guild-wide. Another channel keeps its reply apart from those of the probe.
        block = self._run_erasure(self._import_channel, 'block "the"')
        await self._probe_workload("`block the`", block, _CHAT, _OPTOUT, _SAY_IN_GUILD_A)
        reset = self._run_erasure(self._large_channel, "reset")
        await self._probe_workload("`reset`", reset, _CHAT)
        prefixes = "\n".join(f"{letter}*" for letter in ascii_lowercase)
        case = _ListCase("`block a*, …, z*`", "block confirm", prefixes, "26 entries")
        await self._probe_workload(case.name, self._send_list(case, 1), _CHAT, _OPTOUT)

        table = format_table(["Work in server A", "Duration", "Probe", "p50", "p99"], self._rows)
        idle_summary = ", ".join(
            f"{name} {seconds * 1000:.1f} ms" for name, seconds in self._idle_latencies.items()
        )
        return (
            f"{table}\n\nIdle: {idle_summary}. "
            f"`!markov 😂` in A takes {emoji_ratio:.1f}× the idle latency of `!markov` in B."
        )

    async def _probe_workload(
        self, name: str, workload: Awaitable[object], *probe_names: str
    ) -> None:
        """Run the probes `probe_names` in rotation until `workload` ends. Add a row for each."""
        workload_task, start_time = asyncio.ensure_future(workload), time.perf_counter()
        latencies_by_probe: dict[str, list[float]] = {probe_name: [] for probe_name in probe_names}
        while not workload_task.done():
            for probe_name, latencies in latencies_by_probe.items():
                latencies.append(await self._probes[probe_name]())
                await asyncio.sleep(_PROBE_INTERVAL_SECONDS)
        workload_task.result()
        duration = f"{time.perf_counter() - start_time:.1f} s"
        for probe_name, latencies in latencies_by_probe.items():
            ratios = (
                f"{compute_quantile(latencies, quantile) / self._idle_latencies[probe_name]:.1f}×"
                for quantile in (0.5, 0.99)
            )
            self._rows.append([name, duration, probe_name, *ratios])

    async def _time_command(self, channel: LoopbackChannel, command: str = "") -> float:
        return await measure_seconds(
            self._discord.send_command(
                channel, f"!markov {command}", timeout_seconds=LONG_TIMEOUT_SECONDS
            )
        )

    async def _time_sentence_after_message(self) -> float:
        text = next(self._chat_messages)["content"]
        self._discord.post_message(self._probe_channel, text, ADMIN_ID)
        return await self._time_command(self._probe_channel)

    async def _time_sentence_after_optout(self) -> float:
        member_id = next(self._unused_member_ids)
        self._discord.post_message(self._probe_channel, "one last message", member_id)
        await self._discord.send_command(self._probe_channel, "!markov optout confirm", member_id)
        return await self._time_command(self._probe_channel)

    async def _time_emoji_sentences(self, run_count: int) -> list[float]:
        return [await self._time_command(self._emoji_channel, "😂") for _ in range(run_count)]

    async def _run_erasure(self, channel: LoopbackChannel, command: str) -> None:
        initial_count = self._count_guild_a_messages()
        await self._time_command(channel, f"{command} confirm")
        await wait_for_erasure(self._bot)
        assert self._count_guild_a_messages() < initial_count, f"`{command}` erased 0 messages."

    def _count_guild_a_messages(self) -> int:
        query = (
            "SELECT total(segments.message_count) FROM segments"
            " JOIN models ON models.id = model_id WHERE guild_id = ?"
        )
        return int(self._bot.execute_sql(query, self._large_channel.guild_id)[0][0])

    async def _run_import(self, file_content: bytes) -> None:
        channel, start_index = self._import_channel, len(self._discord.responses)
        self._discord.post_message(channel, "!markov seed", ADMIN_ID, {"chat.jsonl": file_content})
        await self._discord.wait_for_reply(
            channel.id, start_index, "Seed done", LONG_TIMEOUT_SECONDS
        )

    async def _send_list(self, case: _ListCase, run_count: int = _LIST_REPETITIONS) -> None:
        files = {"list.txt": case.file_content.encode()}
        for _ in range(run_count):
            reply = await self._discord.send_command(
                self._large_channel,
                f"!markov {case.command}",
                files=files,
                timeout_seconds=LONG_TIMEOUT_SECONDS,
            )
            assert case.expected_text in reply.content, reply.content
        await wait_for_erasure(self._bot)


async def measure_interference(workspace: Workspace) -> str:
    """Return the report of `_InterferenceBenchmark`, and the tokenizer's worst-case slowdown."""
    directory = workspace.create_directory()
    async with LoopbackDiscord(guild_count=2, channels_per_guild=3) as discord:
        message_counts = {
            discord.channels[0]: len(workspace.messages),
            discord.channels[3]: _GUILD_B_MESSAGE_COUNT,
        }
        await workspace.populate_channels(directory, message_counts)
        async with run_bot(discord, directory, _EXPECTED_ERROR_CODES) as bot:
            report = await _InterferenceBenchmark(workspace, bot).run_workloads()
    return f"{report} {_measure_tokenizer_worst_case(workspace)}"


def _create_list_cases(workspace: Workspace) -> list[_ListCase]:
    text = " ".join(message["content"] for message in workspace.messages).lower()
    words = [word for word, _ in Counter(re.findall("[a-z]{5,30}", text)).most_common()]
    # The rarest words, so that the later workloads still have most of the model to erase.
    prefixes = "\n".join(f"{word}*" for word in words[-5000:])
    excess_prefixes = "\n".join(f"w{index}*" for index in range(110_000))
    member_ids = "\n".join(str(MEMBER_ID + offset) for offset in range(20_000))
    return [
        _ListCase("`block` of 5,000 `word*`", "block confirm", prefixes, "Blocked"),
        _ListCase("`unblock` of 5,000 `word*`", "unblock", prefixes, "blocked"),
        _ListCase("`block` of 110,000 entries", "block confirm", excess_prefixes, "5,000"),
        _ListCase("`block` of a 180 KB line", "block confirm", "„wort, " * 20_000, "Blocked"),
        _ListCase("`unblock` of 20,000 ids", "unblock", member_ids, "5,000"),
    ]


def _measure_tokenizer_worst_case(workspace: Workspace) -> str:
    def time_tokenizer(text: str) -> float:
        return min(timeit.repeat(lambda: tokenize_message(text), number=5, repeat=5))

    chat_text = " ".join(message["content"] for message in workspace.messages[:200])[:4000]
    ratio = time_tokenizer("(" * 3990 + "漢.a") / time_tokenizer(chat_text)
    return f"Tokenizing 3,990 `(` and `漢.a` takes {ratio:.1f}× the time of chat of equal length."
