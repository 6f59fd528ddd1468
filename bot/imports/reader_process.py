"""The child process that parses import files, to isolate their CPU and memory cost from the bot.

It reads a pickled `ReadRequest` from standard input, and validates every file first, so that an
invalid file prevents all ingestion. It then writes a `FileSummary` and each `ImportBatch` to
standard output. The pipe provides backpressure.
"""

import gc
import os
import pickle
import re
import signal
import sys
import threading
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from bot.errors import FileError
from bot.imports.spool import RecordSpool
from bot.markov.batch import TokenizedBatch, hash_texts, tokenize_batch
from bot.markov.corpus import IntArray
from bot.types import MessageRecord

_MAX_CHUNK_MESSAGES, _MAX_CHUNK_CHARACTERS = 16_384, 1_300_000
_SPOOL_BYTES_PER_FILE_BYTE = 8
"""Gzipped chat needs about 4. Files that need more are parsed twice."""
_MAX_UPLOAD_SPOOL_BYTES = 100_000_000
_MAX_COUNTED_SPEAKERS = 100_000
FRAME_HEADER_SIZE = 8
"""The size in bytes of the length prefix of each pickled item."""


class ImportFile(NamedTuple):
    """An input file. Error messages show `name`, never `path`."""

    path: Path
    name: str


class ReadRequest(NamedTuple):
    """The input of the reader process."""

    files: list[ImportFile]
    max_bytes: int | None
    """The maximum decompressed size of each upload in bytes, or None for the operator's files."""
    command_pattern: re.Pattern[str]
    max_messages: int | None = None
    """The maximum number of messages in each file."""


class FileSummary(NamedTuple):
    """The result of validating all files of a request."""

    formats: list[str]
    """The detected format of each file, such as "IRC log (Windows-1252, 3 speakers)"."""
    message_count: int


class ImportBatch(NamedTuple):
    """A tokenized chunk of one file."""

    batch: TokenizedBatch
    command_count: int
    """The number of bot commands that were excluded from `batch`."""


class MessageKeyAssigner:
    """Assigns message keys to the records of one file.

    A record without an id gets its hash plus its occurrence index. Duplicate lines therefore have
    distinct keys, which are stable across imports of the file. Memory use is 8 bytes per record.
    """

    def __init__(self) -> None:
        self._sorted_runs: list[IntArray] = []

    def assign_keys(self, records: list[MessageRecord]) -> list[int]:
        """Return the message key of each of `records`, the next chunk of the file."""
        keys = np.array([record.id for record in records], np.int64)
        texts = (
            f"{record.deduplication_key}\0{record.text.strip()}"
            for record in records
            if not record.id
        )
        hashes = hash_texts(texts)
        order = np.argsort(hashes, kind="stable")
        hashes = hashes[order]
        occurrence_indexes = np.arange(len(hashes)) - hashes.searchsorted(hashes)
        for sorted_run in self._sorted_runs:
            occurrence_indexes += sorted_run.searchsorted(
                hashes, "right"
            ) - sorted_run.searchsorted(hashes)
        keys[np.flatnonzero(keys == 0)[order]] = (hashes + occurrence_indexes) | np.int64(-1 << 63)
        while self._sorted_runs and len(self._sorted_runs[-1]) <= len(hashes):
            hashes = np.concatenate((self._sorted_runs.pop(), hashes))
            hashes.sort()
        self._sorted_runs.append(hashes)
        return keys.tolist()


def build_import_batch(
    records: list[MessageRecord], key_assigner: MessageKeyAssigner, command_pattern: re.Pattern[str]
) -> ImportBatch:
    """Tokenize `records`, excluding the bot commands that `command_pattern` matches."""
    chat_records = [
        record for record in records if record.tokens or not command_pattern.match(record.text)
    ]
    message_keys = key_assigner.assign_keys(chat_records)
    batch = replace(tokenize_batch(chat_records), message_keys=message_keys)
    return ImportBatch(batch, len(records) - len(chat_records))


def main() -> None:
    """Serve one `ReadRequest`. The last item sent is None, or a `FileError` on failure."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent process handles SIGINT.
    gc.disable()  # Parsing allocates millions of tuples and no reference cycles.
    request: ReadRequest = pickle.load(sys.stdin.buffer)
    try:
        if os.name == "posix":  # On Windows, a blocking read of stdin can deadlock an import.
            with suppress(RuntimeError):  # A resource limit can prevent a new thread.
                threading.Thread(target=_exit_with_parent, daemon=True).start()
        for item in read_request(request):
            _send_item(item)
        _send_item(None)
    except BrokenPipeError:
        os._exit(0)
    except OSError as error:
        name = {str(file.path): file.name for file in request.files}.get(
            error.filename, "the files"
        )
        _send_item(FileError(f"Cannot read {name}: {error.strerror}.", code="file_unreadable"))
    except MemoryError:
        message = "The file reader process ran out of memory. Seed smaller files."
        _send_item(FileError(message, code="reader_out_of_memory"))
    except FileError as error:
        _send_item(error)


def read_request(request: ReadRequest) -> Iterator[FileSummary | ImportBatch]:
    """Validate every file of `request`, then yield the `FileSummary` and each `ImportBatch`."""
    with closing(RecordSpool(_get_spool_limit(request))) as spool:
        summaries = [_validate_file(request, index, spool) for index in range(len(request.files))]
        formats, message_counts = zip(*summaries, strict=True)
        yield FileSummary(list(formats), sum(message_counts))
        for index, message_count in enumerate(message_counts):
            key_assigner = MessageKeyAssigner()
            if spool.is_complete:
                chunks = spool.read_chunks(index)
            else:
                chunks = _reparse_file(request, index, message_count)
            for records in chunks:
                yield build_import_batch(records, key_assigner, request.command_pattern)


def _exit_with_parent() -> None:
    """Exit at EOF on standard input, which remains open until the parent process exits."""
    os.read(sys.stdin.fileno(), 1)
    os._exit(0)


def _get_spool_limit(request: ReadRequest) -> int:
    """Return the maximum size of the spool for `request`, in bytes."""
    max_bytes = _SPOOL_BYTES_PER_FILE_BYTE * sum(file.path.stat().st_size for file in request.files)
    return max_bytes if request.max_bytes is None else min(max_bytes, _MAX_UPLOAD_SPOOL_BYTES)


def _validate_file(request: ReadRequest, index: int, spool: RecordSpool) -> tuple[str, int]:
    """Parse `request.files[index]` into `spool`. Return its description and its message count."""
    from bot import parsers  # The parent imports this module too, and needs no parsers.

    path, name = request.files[index]
    message_count = 0
    speakers: set[str] = set()
    with path.open("rb") as file:
        format_name, encoding, records = parsers.parse_file(file, name, request.max_bytes)
        for chunk in _split_chunks(records):
            message_count += len(chunk)
            if request.max_messages is not None and message_count > request.max_messages:
                raise FileError(
                    f"{name}: the file has more than {request.max_messages:,} messages, the limit "
                    "per server (max_messages_per_server). Seed a smaller file.",
                    code="too_many_messages",
                )
            spool.write_chunk(index, chunk)
            if len(speakers) <= _MAX_COUNTED_SPEAKERS:
                speakers.update([record.speaker for record in chunk])
                speakers.discard("")
    return f"{format_name} ({encoding}{_format_speaker_count(len(speakers))})", message_count


def _format_speaker_count(speaker_count: int) -> str:
    if speaker_count > _MAX_COUNTED_SPEAKERS:
        return f", over {_MAX_COUNTED_SPEAKERS:,} speakers"
    suffix = "s" if speaker_count > 1 else ""
    return f", {speaker_count:,} speaker{suffix}" if speaker_count else ""


def _reparse_file(
    request: ReadRequest, index: int, message_count: int
) -> Iterator[list[MessageRecord]]:
    """Yield the first `message_count` records, ignoring any appended since the validation."""
    from bot import parsers

    path, name = request.files[index]
    with path.open("rb") as file:
        _, _, records = parsers.parse_file(file, name, request.max_bytes)
        yield from _split_chunks(islice(records, message_count))


def _split_chunks(records: Iterable[MessageRecord]) -> Iterator[list[MessageRecord]]:
    """Group `records` into chunks of bounded memory. A record's size is its longest field."""
    chunk, character_count = [], 0
    for record in records:
        chunk.append(record)
        text, _, _, _, deduplication_key, tokens, _ = record
        character_count += max(
            len(text), len(deduplication_key), len(" ".join(tokens)) if tokens else 0
        )
        if character_count >= _MAX_CHUNK_CHARACTERS or len(chunk) >= _MAX_CHUNK_MESSAGES:
            yield chunk
            chunk, character_count = [], 0
    if chunk:
        yield chunk


def _send_item(item: FileSummary | ImportBatch | FileError | None) -> None:
    data = pickle.dumps(item, pickle.HIGHEST_PROTOCOL)
    sys.stdout.buffer.write(len(data).to_bytes(FRAME_HEADER_SIZE) + data)
    sys.stdout.buffer.flush()
