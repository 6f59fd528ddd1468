"""A size-limited temporary file that caches parsed records, to avoid a second parse."""

import marshal
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from typing import IO

from bot.types import MessageRecord


class RecordSpool:
    """A cache of record chunks, read back in the order of writing.

    It discards its contents when they would exceed `max_bytes`, or when a write fails, as on a
    full disk. `is_complete` is then False.
    """

    def __init__(self, max_bytes: int) -> None:
        self.is_complete = True
        self._remaining_bytes = max_bytes
        self._file: IO[bytes] | None = None
        self._chunk_sizes: dict[int, list[int]] = {}

    def write_chunk(self, file_index: int, records: list[MessageRecord]) -> None:
        """Append `records`, the next chunk of the import file `file_index`."""
        if not self.is_complete:
            return
        data = marshal.dumps(list(map(tuple, records)))
        self._remaining_bytes -= len(data)
        if self._remaining_bytes >= 0:
            with suppress(OSError):
                self._file = self._file or tempfile.TemporaryFile()  # noqa: SIM115
                self._file.write(data)
                self._file.flush()
                self._chunk_sizes.setdefault(file_index, []).append(len(data))
                return
        self.close()

    def read_chunks(self, file_index: int) -> Iterator[list[MessageRecord]]:
        """Yield the chunks of `file_index`. Files must be read in order, starting from 0."""
        assert self._file
        if file_index == 0:
            self._file.seek(0)
        for size in self._chunk_sizes[file_index]:
            yield list(map(MessageRecord._make, marshal.loads(self._file.read(size))))

    def close(self) -> None:
        """Delete the temporary file."""
        self.is_complete = False
        if self._file:
            with suppress(OSError):  # Closing retries a failed flush.
                self._file.close()
