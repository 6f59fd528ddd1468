"""Shared fixtures, timers and formatters of the speed benchmarks."""

import asyncio
import gc
import json
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import count, cycle, islice
from math import inf
from pathlib import Path
from typing import Any, NamedTuple

import psutil

from benchmarks import corpus
from benchmarks.corpus import CorpusMessage
from bot.app import Application
from bot.config import Config
from bot.services.event_queue import MessageCreated
from bot.storage.jobs import JobKind
from bot.types import ChannelLocation, MessageRecord
from loopback import (
    MEMBER_ID,
    BotProcess,
    LoopbackChannel,
    LoopbackDiscord,
    LoopbackMessage,
    wait_until,
)
from loopback.process import CLI_COMMAND

LONG_TIMEOUT_SECONDS = 600
_FIRST_MESSAGE_ID = 10**18
"""A snowflake from 2022."""
_STARTUP_CONSTANTS = {
    "bot.reconciliation.reconciler.RECHECK_REQUESTS_PER_SECOND": 1e-6,
    "bot.reconciliation.reconciler.THREAD_LIST_REQUESTS_PER_SECOND": inf,
}
"""Suspend the recheck, and run the thread search of catch-up without a rate limit."""


class ProcessMeasurement(NamedTuple):
    """The wall time, peak resident set size and output of a process and its children."""

    seconds: float
    peak_memory_bytes: int
    stdout: str


@dataclass
class Workspace:
    """A corpus, and a temporary directory for the files that are derived from it."""

    messages: list[CorpusMessage]
    directory: Path

    @cached_property
    def member_ids(self) -> dict[str, int]:
        """The Discord id of each author. The author with the most messages has `MEMBER_ID`."""
        authors = Counter(message["author"] for message in self.messages).most_common()
        return {author: MEMBER_ID + rank for rank, (author, _) in enumerate(authors)}

    def get_corpus_file(self, message_count: int) -> Path:
        """Return a file of the first `message_count` messages, synthetic beyond the corpus."""
        path = self.directory / f"{message_count}.jsonl"
        if not path.exists():
            messages = corpus.extend_corpus(self.messages, message_count)
            is_prefix = message_count <= len(self.messages)
            corpus.write_messages(path, self.messages[:message_count] if is_prefix else messages)
        return path

    def create_directory(self) -> Path:
        """Return a new empty subdirectory of `directory`."""
        return Path(tempfile.mkdtemp(dir=self.directory))

    async def populate_channels(
        self, data_directory: Path, message_counts: dict[LoopbackChannel, int]
    ) -> None:
        """Add corpus messages to each channel's history, and ingest them as live messages."""
        messages, message_ids = cycle(self.messages), count(_FIRST_MESSAGE_ID)
        async with Application(Config(database=data_directory / "markov.db")) as application:
            ingestion = application.services.ingestion
            for channel, message_count in message_counts.items():
                location = ChannelLocation(channel.id, channel.guild_id)
                for message in islice(messages, message_count):
                    message_id, text = next(message_ids), message["content"]
                    author_id = self.member_ids[message["author"]]
                    channel.append_message(LoopbackMessage(message_id, channel, text, author_id))
                    record = MessageRecord(text, message_id, author_id)
                    ingestion.enqueue_event(MessageCreated(location, record))
                    while ingestion.get_statistics().is_backlogged:
                        await asyncio.sleep(0.01)
        gc.freeze()  # Garbage collection of the histories would distort the timings.


@asynccontextmanager
async def run_bot(
    discord: LoopbackDiscord, data_directory: Path, expected_error_codes: Collection[str] = ()
) -> AsyncIterator[BotProcess]:
    """Yield a bot in its steady state: caught up, and with every stored message verified.

    The recheck is rate-limited, and would only confirm the messages, so its jobs are deleted.
    On exit, assert that no error was logged, and that the set of user error codes equals
    `expected_error_codes`, so that a rejected command is not timed as a successful one.
    """

    def is_caught_up() -> bool:
        has_gaps = bot.execute_sql("SELECT 1 FROM guilds WHERE gap_after NOT NULL")
        bot.execute_sql("DELETE FROM jobs WHERE kind = ?", JobKind.RECHECK.value)
        query = "SELECT 1 FROM jobs WHERE kind != ? LIMIT 1"
        return not (has_gaps or bot.execute_sql(query, JobKind.FIND_IDLE_THREADS.value))

    async with BotProcess(discord, data_directory, constants=_STARTUP_CONSTANTS) as bot:
        await bot.wait_until_ready()
        await wait_until(is_caught_up, LONG_TIMEOUT_SECONDS)
        yield bot
    assert not bot.get_log_lines("ERROR"), bot.log
    error_counts = Counter(bot.get_error_codes())
    assert error_counts.keys() == set(expected_error_codes), (
        f"The error codes are {dict(error_counts)}; expected {expected_error_codes}."
    )


async def wait_for_erasure(bot: BotProcess) -> None:
    """Wait until `bot` has no pending deletes and no detached models."""
    query = (
        "SELECT 1 FROM pending_deletes"
        " UNION ALL SELECT 1 FROM models WHERE channel_id IS NULL LIMIT 1"
    )
    await wait_until(lambda: not bot.execute_sql(query), LONG_TIMEOUT_SECONDS)


def measure_process(*command: object) -> ProcessMeasurement:
    """Run `command`, and sample its memory every 250 ms. Raise if its exit code is nonzero."""
    peak_memory_bytes, process_exited = 0, threading.Event()

    def sample_memory(parent: psutil.Process) -> None:
        nonlocal peak_memory_bytes
        while not process_exited.wait(0.25):
            with suppress(psutil.Error):
                processes = parent, *parent.children()
                memory_bytes = sum(process.memory_info().rss for process in processes)
                peak_memory_bytes = max(peak_memory_bytes, memory_bytes)

    with tempfile.TemporaryFile("w+", encoding="utf-8") as stdout:
        start_time = time.perf_counter()
        process = subprocess.Popen(list(map(str, command)), stdout=stdout)
        threading.Thread(target=sample_memory, args=[psutil.Process(process.pid)]).start()
        exit_code = process.wait()
        seconds = time.perf_counter() - start_time
        process_exited.set()
        if exit_code:
            raise subprocess.CalledProcessError(exit_code, process.args)
        stdout.seek(0)
        return ProcessMeasurement(seconds, peak_memory_bytes, stdout.read())


def measure_cli(database_path: Path, *arguments: object) -> ProcessMeasurement:
    """Measure `markov-bot` with `arguments` on `database_path`."""
    return measure_process(*CLI_COMMAND, *arguments, "--db", database_path)


def measure_worker(function_name: str, *arguments: object) -> ProcessMeasurement:
    """Measure a process that calls `function_name` of `benchmarks.workers` with `arguments`."""
    return measure_process(sys.executable, "-m", "benchmarks.workers", function_name, *arguments)


def call_worker(function_name: str, *arguments: object) -> Any:
    """Return the result of `function_name` of `benchmarks.workers`, called in a new process."""
    return json.loads(measure_worker(function_name, *arguments).stdout)


def measure_median(
    run_count: int, measure: Callable[[int], ProcessMeasurement]
) -> ProcessMeasurement:
    """Call `measure` with each index below `run_count`, and return the run of median duration."""
    return sorted(map(measure, range(run_count)))[run_count // 2]


def measure_sentence_latencies(
    database_path: Path, prompts: Sequence[str], channel_id: int = 1
) -> list[float]:
    """Return the seconds that a new process takes to generate a sentence for each of `prompts`."""
    return call_worker("time_bot_sentences", database_path, channel_id, json.dumps(prompts))


async def measure_seconds(awaitable: Awaitable[object]) -> float:
    """Return the wall time of awaiting `awaitable`."""
    start_time = time.perf_counter()
    await awaitable
    return time.perf_counter() - start_time


def format_number(value: float) -> str:
    """Format `value` with three significant digits, or from 100 upwards as an integer."""
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def format_latencies(seconds: Sequence[float], quantiles: Sequence[float] = (0.5, 0.99)) -> str:
    """Format the `quantiles` of `seconds` in milliseconds."""
    return " / ".join(
        format_number(corpus.compute_quantile(seconds, quantile) * 1000) for quantile in quantiles
    )


def format_megabytes(byte_count: float) -> str:
    """Format `byte_count`, which is 0 if the process exited before the first memory sample."""
    return f"{byte_count / 1e6:,.0f} MB" if byte_count else "not sampled"
