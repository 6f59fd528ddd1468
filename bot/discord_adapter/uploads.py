"""Downloads attachments, and splits JSON Lines output into files within the upload limit."""

import asyncio
import gzip
import logging
import tempfile
from collections.abc import AsyncIterator, Callable
from contextlib import ExitStack, asynccontextmanager
from pathlib import Path
from typing import IO, Any

import discord

from bot.commands.context import Attachment, JsonLinesWriter
from bot.discord_adapter import sending
from bot.errors import FileError

log = logging.getLogger(__name__)

MAX_UPLOAD_BYTES = 10 * 1024 * 1024
_MAX_PART_FILL_RATIO = 0.9  # Leaves capacity for the next chunk of lines.


def wrap_attachment(attachment: discord.Attachment) -> Attachment:
    """Return an `Attachment` that downloads `attachment` on demand."""

    async def download_attachment(directory: Path) -> Path:
        try:
            content = await attachment.read()
        except sending.REQUEST_ERRORS as error:
            cause = (
                f"HTTP {error.status}"
                if isinstance(error, discord.HTTPException)
                else "no response"
            )
            log.warning("Could not download attachment %d: %s", attachment.id, cause)
            raise FileError(
                f"Cannot download {attachment.filename} ({cause}). Upload it again.",
                code="download_failed",
            ) from None
        path = directory / str(attachment.id)
        await asyncio.to_thread(path.write_bytes, content)
        return path

    return Attachment(attachment.filename, attachment.size, download_attachment)


@asynccontextmanager
async def create_json_lines_files(
    file_stem: str, write_lines: JsonLinesWriter
) -> AsyncIterator[tuple[int, list[discord.File]]]:
    """Yield the line count of `write_lines` and its output as files.

    Output larger than `MAX_UPLOAD_BYTES` is compressed, and split if necessary.
    """
    with ExitStack() as stack:

        def create_temporary_file() -> Any:
            file = stack.enter_context(tempfile.TemporaryFile())
            return getattr(file, "file", file)  # On Windows, `file` is a wrapper.

        line_count = await write_lines(uncompressed_file := create_temporary_file())
        parts, suffix = [uncompressed_file], ""
        if uncompressed_file.tell() > MAX_UPLOAD_BYTES:
            parts, suffix = (
                await asyncio.to_thread(
                    _compress_into_parts, uncompressed_file, create_temporary_file
                ),
                ".gz",
            )
        files = []
        for part_number, part in enumerate(parts, 1):
            part.seek(0)
            part_stem = f"{file_stem}-{part_number}" if len(parts) > 1 else file_stem
            files.append(discord.File(part, f"{part_stem}.jsonl{suffix}"))
            stack.callback(files[-1].close)
        yield line_count, files


def _compress_into_parts(
    uncompressed_file: IO[bytes], create_temporary_file: Callable[[], IO[bytes]]
) -> list[IO[bytes]]:
    uncompressed_file.seek(0)
    parts = []
    while lines := uncompressed_file.readlines(MAX_UPLOAD_BYTES // 100):
        parts.append(part := create_temporary_file())
        with gzip.GzipFile("", "wb", 6, part) as gzip_file:
            gzip_file.write(b"".join(lines))
            while part.tell() < MAX_UPLOAD_BYTES * _MAX_PART_FILL_RATIO and (
                lines := uncompressed_file.readlines(MAX_UPLOAD_BYTES // 100)
            ):
                gzip_file.write(b"".join(lines))
                gzip_file.flush()
    return parts
