"""Disk, memory and time limits of the reader process, and its termination."""

import asyncio
import errno
import gzip
import io
import json
import re
import signal
import sys
from contextlib import suppress
from pathlib import Path
from random import Random

import pytest

from bot import parsers
from bot.errors import FileError
from bot.imports import file_reader, reader_process
from bot.imports.file_reader import ImportFile, read_files
from bot.services.erasures import ResetModels, RevertImport
from bot.services.ingest_rules import IngestOutcome
from bot.storage import import_runs
from bot.types import MessageRecord
from loopback import run_cli
from loopback.process import start_cli, wait_until
from tests.harness import CHANNEL, OTHER_CHANNEL, ServiceHarness, generate_messages

COMMAND_PATTERN = re.compile(r"\?\w")
TIMEOUT_SECONDS = 30
REPETITIVE_GZIP = gzip.compress(b"ha\n" * 100_000)


def write_import_file(directory, content, name="chat"):
    path = directory / name
    path.write_bytes(content)
    return ImportFile(path, name)


@pytest.fixture
def slow_file(tmp_path):
    """Return a valid 400 KB gzip whose blank lines take many minutes to validate."""
    header, blank_lines = b'{"content": "first"}\n' * 2, b"\n" * 1_000_000
    return write_import_file(tmp_path, gzip.compress(header) + gzip.compress(blank_lines) * 400)


@pytest.fixture
def spool_sizes(monkeypatch):
    """Record the final size of each temporary file that the reader creates in this process."""
    sizes = []

    class MeasuredFile(io.BytesIO):
        def close(self):
            if not self.closed:
                sizes.append(len(self.getvalue()))
            super().close()

    monkeypatch.setattr("tempfile.TemporaryFile", MeasuredFile)
    monkeypatch.setattr(reader_process, "_MAX_CHUNK_MESSAGES", 50)
    return sizes


@pytest.fixture
async def reader_processes(monkeypatch):
    """Record each child process that the test starts."""
    processes, create_process = [], asyncio.create_subprocess_exec

    async def record_process(*args, **kwargs):
        processes.append(await create_process(*args, **kwargs))
        return processes[-1]

    monkeypatch.setattr(asyncio, "create_subprocess_exec", record_process)
    yield processes
    for process in processes:
        if process.returncode is None:
            process.kill()


def read_messages(*import_files, max_bytes=None):
    """Run the reader in this process, and return the key and text of each message."""
    _, *batches = reader_process.read_request(
        reader_process.ReadRequest(list(import_files), max_bytes, COMMAND_PATTERN)
    )
    return [
        message
        for item in batches
        for message in zip(item.batch.message_keys, item.batch.iter_texts(), strict=True)
    ]


def build_chat_file(directory, random_seed):
    text = "\n".join(generate_messages(Random(random_seed), 300))
    return write_import_file(directory, text.encode(), f"chat{random_seed}")


def start_import(harness, import_file, channel=CHANNEL):
    """Start importing `import_file`, and return a task whose result is the final progress."""
    batch_stream = read_files([import_file], None, COMMAND_PATTERN)
    limited_stream = harness.application.imports.limit_concurrency(channel.guild_id, batch_stream)
    return asyncio.create_task(harness.import_stream(limited_stream, channel))


def test_spool_size_is_bounded_by_compressed_size(tmp_path, spool_sizes):
    content = gzip.compress(b"ha\n" * 10_000 + Random(1).randbytes(500).hex(" ").encode())
    assert len(read_messages(write_import_file(tmp_path, content))) == 10_001
    assert 0 < sum(spool_sizes) <= 8 * len(content)


def test_upload_spool_has_absolute_limit(tmp_path, spool_sizes, monkeypatch):
    monkeypatch.setattr(reader_process, "_MAX_UPLOAD_SPOOL_BYTES", 10_000)
    chat_file = build_chat_file(tmp_path, 1)
    assert read_messages(chat_file, max_bytes=10**6) == read_messages(chat_file)
    assert 0 < spool_sizes[0] <= 10_000 < spool_sizes[1]


def test_files_are_reparsed_only_when_spool_write_fails(tmp_path, monkeypatch):
    parsed_names, parse_file = [], parsers.parse_file

    def record_parse(file, name, limit):
        parsed_names.append(name)
        return parse_file(file, name, limit)

    class FullDiskFile(io.BytesIO):
        def flush(self):
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(parsers, "parse_file", record_parse)
    chat_files = build_chat_file(tmp_path, 1), build_chat_file(tmp_path, 2)
    expected = read_messages(*chat_files)
    assert len(expected) == 600 and parsed_names == ["chat1", "chat2"]

    parsed_names.clear()
    monkeypatch.setattr("tempfile.TemporaryFile", FullDiskFile)
    assert read_messages(*chat_files) == expected
    assert parsed_names == ["chat1", "chat2"] * 2


def test_second_parse_ignores_appended_data(tmp_path):
    import_file = write_import_file(tmp_path, gzip.compress(b'{"content": "ha"}\n' * 1000))
    items = reader_process.read_request(
        reader_process.ReadRequest([import_file], None, COMMAND_PATTERN)
    )
    assert next(items).message_count == 1000
    with import_file.path.open("ab") as file:
        file.write(gzip.compress(b'{"content": "appended"}\n{"cont'))
    assert [text for item in items for text in item.batch.iter_texts()] == ["ha"] * 1000


async def test_corrupt_line_past_spool_limit_prevents_ingestion(harness, tmp_path):
    lines = b'{"content": "ha"}\n' * 20_000
    corrupt_file = write_import_file(tmp_path, gzip.compress(lines + b'{"cont'))
    assert "line 20,001" in (await start_import(harness, corrupt_file)).error
    assert await harness.services.models.get_message_counts(CHANNEL) == {}
    valid_file = write_import_file(tmp_path, gzip.compress(lines))
    assert (await start_import(harness, valid_file)).learned_count == 20_000


@pytest.mark.parametrize(
    "field", [{"deduplication_key": "x" * 500_000}, {"tokens": [""] * 500_000}]
)
def test_chunk_size_counts_fields_other_than_text(field):
    chunks = reader_process._split_chunks([MessageRecord("short", **field)] * 7)
    assert [len(chunk) for chunk in chunks] == [3, 3, 1]


def test_speaker_count_is_capped(tmp_path, monkeypatch):
    monkeypatch.setattr(reader_process, "_MAX_COUNTED_SPEAKERS", 3)
    lines = [json.dumps({"content": "hi", "author": f"user{index}"}) for index in range(4)]
    import_file = write_import_file(tmp_path, "\n".join(lines).encode())
    summary = next(
        reader_process.read_request(
            reader_process.ReadRequest([import_file], None, COMMAND_PATTERN)
        )
    )
    assert summary.formats == ["JSON Lines (UTF-8, over 3 speakers)"]


def test_decompressed_size_limit_is_enforced_before_parsing():
    content = "déjà vu, voilà l'été\n".encode() * 100_000
    with pytest.raises(FileError, match="2,000,000"):
        parsers.parse_file(io.BytesIO(gzip.compress(content)), "chat", 2_000_000)
    assert next(parsers.parse_file(io.BytesIO(gzip.compress(content)), "chat", len(content))[2])


def test_message_limit_is_enforced_before_end_of_file(tmp_path):
    import_file = write_import_file(tmp_path, b'{"content": "ha"}\n' * 20_000 + b'{"cont')
    with pytest.raises(
        FileError, match=r"chat: .* 100 messages.*max_messages_per_server"
    ) as raised:
        next(
            reader_process.read_request(
                reader_process.ReadRequest([import_file], None, COMMAND_PATTERN, max_messages=100)
            )
        )
    assert raised.value.code == "too_many_messages"


async def test_import_stops_reading_at_quota(tmp_path):
    received_items = []

    async def record_items(batch_stream):
        async for item in batch_stream:
            received_items.append(item)
            yield item

    async with ServiceHarness(tmp_path / "data", max_messages_per_server=10) as harness:
        batch_stream = read_files(
            [write_import_file(tmp_path, REPETITIVE_GZIP)], None, COMMAND_PATTERN
        )
        progress = await harness.import_stream(record_items(batch_stream))
        await batch_stream.aclose()
        assert progress.outcome_counts == {
            IngestOutcome.LEARNED: 10,
            IngestOutcome.QUOTA_EXCEEDED: 99_990,
        }
        assert [type(item) for item in received_items] == [
            reader_process.FileSummary,
            reader_process.ImportBatch,
        ]
        assert "max_messages_per_server" in progress.format_summary()
        assert await harness.database.run_read(import_runs.get_all_imports) == []


async def test_upload_validation_times_out(harness, slow_file, reader_processes, monkeypatch):
    monkeypatch.setattr(file_reader, "VALIDATION_TIMEOUT_SECONDS", 0)
    progress = await harness.import_stream(read_files([slow_file], 500_000_000, COMMAND_PATTERN))
    assert "timed out after 0 seconds" in progress.error
    assert reader_processes[0].returncode is not None


async def cancel_import(harness):
    assert await harness.application.imports.cancel_imports(CHANNEL)


async def reset_channel(harness):
    await harness.services.erasure.erase_messages(ResetModels(CHANNEL))


async def revert_import(harness):
    (row,) = await harness.database.run_read(import_runs.get_all_imports)
    await harness.services.erasure.erase_messages(RevertImport(CHANNEL, row.id))


async def reset_from_other_process(harness):
    result = await run_cli("reset", "--yes", "--channel", CHANNEL.id, "--db", harness.database.path)
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize(
    "stop_import", [cancel_import, reset_channel, revert_import, reset_from_other_process]
)
async def test_cancellation_kills_reader_during_validation(
    harness, slow_file, reader_processes, stop_import
):
    import_task = start_import(harness, slow_file)
    await wait_until(lambda: reader_processes)
    assert reader_processes[0].returncode is None

    await stop_import(harness)
    progress = await asyncio.wait_for(import_task, TIMEOUT_SECONDS)

    assert progress.is_stopped
    assert (progress.source_description, progress.read_count) == ("files", 0)
    assert reader_processes[0].returncode is not None


async def test_cancellation_ends_queued_import_without_starting_reader(
    harness, slow_file, reader_processes
):
    running_task = start_import(harness, slow_file, OTHER_CHANNEL)
    await wait_until(lambda: reader_processes)

    queued_event = asyncio.Event()

    async def read_with_concurrency_limit():
        queued_event.set()
        batch_stream = read_files([slow_file], None, COMMAND_PATTERN)
        async for item in harness.application.imports.limit_concurrency(
            CHANNEL.guild_id, batch_stream
        ):
            yield item

    queued_task = asyncio.create_task(harness.import_stream(read_with_concurrency_limit()))
    await queued_event.wait()
    await cancel_import(harness)

    assert (await asyncio.wait_for(queued_task, TIMEOUT_SECONDS)).is_stopped
    assert [process.returncode for process in reader_processes] == [None]
    await harness.application.imports.cancel_imports(OTHER_CHANNEL)
    assert (await asyncio.wait_for(running_task, TIMEOUT_SECONDS)).is_stopped


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize("signal_name", ["SIGTERM", "SIGKILL"])
async def test_reader_exits_with_parent_process(tmp_path, slow_file, monkeypatch, signal_name):
    (temporary_directory := tmp_path / "temporary").mkdir()
    monkeypatch.setenv("TMPDIR", str(temporary_directory))
    parent = await start_cli("seed", slow_file.path, "--db", tmp_path / "markov.db")

    def is_reader_validating():
        children = Path(f"/proc/{parent.pid}/task/{parent.pid}/children").read_text().split()
        descriptors = (path for pid in children for path in Path(f"/proc/{pid}/fd").iterdir())
        with suppress(FileNotFoundError):
            return any(path.readlink() == slow_file.path for path in descriptors)

    await wait_until(is_reader_validating)
    assert list(temporary_directory.iterdir())
    parent.send_signal(getattr(signal, signal_name))

    # The reader inherits standard error, so that pipe closes only when both processes have exited.
    assert await asyncio.wait_for(parent.stderr.read(), TIMEOUT_SECONDS) == b""
    await parent.communicate()
    if signal_name == "SIGTERM":
        assert parent.returncode == 128 + signal.SIGTERM
        assert not list(temporary_directory.iterdir())
