"""Conversion of import files and text to batches. `bot.imports.reader_process` parses files."""

import asyncio
import pickle
import re
import sys
from collections.abc import AsyncGenerator
from contextlib import suppress

from bot.errors import FileError, UserError
from bot.imports import reader_process
from bot.imports.reader_process import (
    FileSummary,
    ImportBatch,
    MessageKeyAssigner,
    build_import_batch,
)
from bot.imports.reader_process import ImportFile as ImportFile
from bot.text.cleaning import clean_message
from bot.types import MessageRecord

type BatchStream = AsyncGenerator[FileSummary | ImportBatch]
"""Yields one `FileSummary`, and then each `ImportBatch`."""

VALIDATION_TIMEOUT_SECONDS = 600.0
"""The timeout for validating the uploads of one command, which occupies a reader slot."""
_PIPE_BUFFER_BYTES = 1 << 22
"""Buffers the next batches while the current one is written."""


async def read_files(
    files: list[ImportFile],
    max_bytes: int | None,
    command_pattern: re.Pattern[str],
    max_messages: int | None = None,
) -> BatchStream:
    """Read `files` in a child process, which is killed when the generator is closed.

    Raise `FileError` before the first batch if any file is invalid, exceeds `max_bytes` when
    decompressed, or has more than `max_messages` messages. `VALIDATION_TIMEOUT_SECONDS` applies
    unless `max_bytes` is None.
    """
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-P", "-c", "from bot.imports.reader_process import main; main()"),
        stdin=asyncio.subprocess.PIPE,
        stdout=asyncio.subprocess.PIPE,
        limit=_PIPE_BUFFER_BYTES,
    )
    assert process.stdin
    assert process.stdout
    try:
        request = reader_process.ReadRequest(files, max_bytes, command_pattern, max_messages)
        process.stdin.write(pickle.dumps(request))
        async with asyncio.timeout(None if max_bytes is None else VALIDATION_TIMEOUT_SECONDS):
            item = await _receive_item(process.stdout)
        while item is not None:
            yield item
            item = await _receive_item(process.stdout)
    except TimeoutError:
        raise FileError(
            f"File validation timed out after {VALIDATION_TIMEOUT_SECONDS:,.0f} seconds. "
            "Upload fewer or smaller files.",
            code="validation_timeout",
        ) from None
    except asyncio.IncompleteReadError:
        raise UserError(
            "The file reader process terminated unexpectedly. Run `seed` again to import the "
            "remaining messages.",
            code="reader_terminated",
        ) from None
    finally:
        with suppress(ProcessLookupError):
            if not process.stdout.at_eof():
                process.kill()
        await process.communicate()


async def _receive_item(stream: asyncio.StreamReader) -> FileSummary | ImportBatch | None:
    """Return the reader process's next item, or None after the last. Raise its `FileError`."""
    size = int.from_bytes(await stream.readexactly(reader_process.FRAME_HEADER_SIZE))
    item: FileSummary | ImportBatch | FileError | None = pickle.loads(
        await stream.readexactly(size)
    )
    if isinstance(item, FileError):
        raise item
    return item


async def read_text(
    text: str, command_pattern: re.Pattern[str], deduplication_key: str = ""
) -> BatchStream:
    """Yield the lines of `text` as messages.

    A previously imported line is ingested again only under a different `deduplication_key`.
    """
    lines = clean_message(text).splitlines()  # A spoiler or a code block may span lines.
    records = [
        MessageRecord(line, deduplication_key=deduplication_key) for line in lines if line.strip()
    ]
    yield FileSummary(["typed text"], len(records))
    yield await asyncio.to_thread(
        build_import_batch, records, MessageKeyAssigner(), command_pattern
    )
