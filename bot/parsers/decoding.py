"""From a file's bytes to chunks and lines of text, in bounded memory."""

import codecs
import gzip
import io
import re
import zlib
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from typing import BinaryIO

from bot.errors import FileError
from bot.types import MessageRecord

type Recognised = tuple[str, Iterator[MessageRecord]]
"""The name of a format, and the records of a file in it."""

MAX_TEXT = 100_000  # characters in a message
MAX_RECORD = 1_000_000  # characters in a line, a row or a JSON value, with all its other fields
_BLOCK = 1 << 18
_HEAD = 1 << 16
_OPENING_LINES = 2000
_CONTEXT_LINES = 4  # of ASCII, which hint at the language but drown out the rest if many
_CHARACTERS_PER_CONTROL = 25
_NAMES = {"cp932": "Shift JIS", "utf-8-sig": "UTF-8", "big5hkscs": "Big5"}
_NO_WORD = re.compile(rb"(?:[\0-/:-?]|(?<![\x80-\xff])\d)+")
_CODE_PAGES = ("cp125", "cp874", "tis", "koi8")
_UTF8_PAIR = re.compile(rb"[\xc2-\xf4][\x80-\xbf]")
# Two letters of a code page can be one character of UTF-8 by chance, but hardly within a word.
_UTF8_WORD = re.compile(rb"\xc3|\w[\xc2-\xf4]|[\x80-\xbf][\w\x80-\xf4]")

_FOREIGN = {
    rb"PK(\x03\x04|\x05\x06)": (
        "it is a zip archive. Unpack it and send one chat's file. A Discord data package holds "
        "private messages too: send only one channel's messages.json or messages.csv. "
        "Save a spreadsheet as CSV and a document as plain text."
    ),
    rb"%PDF-": "it is a PDF. Save it as plain text.",
    rb"\{\\rtf": "it is an RTF document. Save it as plain text.",
    rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|(?s:RIFF....WEBP)": "it is an image, not text.",
    rb"BZh\d1AY|\xfd7zXZ|7z\xbc\xaf|Rar!\x1a|\x28\xb5\x2f\xfd|\x1f\x8b|(?s:.{257}ustar[\0 ])": (
        "it is an archive. Unpack it and send one chat's file, which may be gzipped."
    ),
}
_BINARY = "it holds binary data, not text."
_MARKUP = re.compile(r"(?i)\s*<(!doctype html|html[\s>]|\?xml )")
# Control characters other than white space, terminal escapes and IRC's formatting codes.
_CONTROL = re.compile(r"[\0\x01\x04-\x08\x0e\x10-\x15\x17-\x19\x1c]")


class Text:
    """A seekable file's text with LF line ends, which can be read any number of times.

    Formats are recognised by its start, `head`, or that as lines without the blank ones, `opening`.
    `limit` is the most bytes allowed once unpacked. A file that is not text raises FileError.
    """

    def __init__(self, file: BinaryIO, limit: int | None) -> None:
        self._file, self._limit = file, limit
        start = next(_blocks(file, limit), b"")
        for signature, cause in _FOREIGN.items():
            if re.match(signature, start):
                raise FileError(cause, code="unsupported_file_type")
        blocks = _blocks(file, limit)
        self._codec = _codec(blocks)
        if limit is not None:  # Enforce `limit` before parsing, which is far slower than unpacking.
            deque(blocks, maxlen=0)
        self.encoding = _NAMES.get(self._codec) or self._codec.upper().replace("CP", "Windows-")
        self.head = next(self.chunks("surrogateescape"))[:_HEAD]
        self.opening = [line for line in self.head.split("\n") if line.strip()][:_OPENING_LINES]
        if len(_CONTROL.findall(self.head)) > max(1, len(self.head) // _CHARACTERS_PER_CONTROL):
            raise FileError(_BINARY, code="unsupported_file_type")
        if _MARKUP.match(self.head):
            raise FileError(
                "it is HTML or XML. Export the chat as JSON, CSV or plain text.",
                code="unsupported_file_type",
            )
        if len(start) < _HEAD and not self.opening:
            raise FileError("it is empty.", code="empty_file")

    def chunks(self, errors: str = "strict") -> Iterator[str]:
        """Yield the whole text in pieces. `errors` is as for `bytes.decode`."""
        characters = codecs.getincrementaldecoder(self._codec)(errors)
        decoder = io.IncrementalNewlineDecoder(characters, translate=True)
        line = 1
        for block in chain(_blocks(self._file, self._limit), [b""]):
            try:
                chunk = decoder.decode(block, final=not block)
            except UnicodeDecodeError as error:
                line += error.object[: error.start].decode(error.encoding, "ignore").count("\n")
                raise FileError(
                    f"line {line:,}: the text is not valid {self.encoding}. "
                    "The file is damaged or mixes encodings.",
                    code="invalid_encoding",
                ) from None
            chunk = chunk.lstrip("\ufeff") if line == 1 else chunk
            line += chunk.count("\n")
            if self._codec.startswith(_CODE_PAGES) and _UTF8_PAIR.search(block):
                chunk = "\n".join([_mend(it, self._codec) for it in chunk.split("\n")])
            yield chunk

    def pages(self, errors: str = "strict") -> Iterator[list[str]]:
        """Yield the lines, many at a time, refusing any that is longer than a record may be."""
        rest, number = "", 1
        for chunk in self.chunks(errors):
            found = (rest + chunk).split("\n")
            if len(found[0]) > MAX_RECORD:
                raise too_long(f"line {number:,}", "line", MAX_RECORD)
            rest = found.pop()
            number += len(found)
            yield found
        yield [rest]


def too_long(place: str, what: str, most: int) -> FileError:
    """Return the error for a record at `place` that exceeds `most` characters."""
    return FileError(
        f"{place}: the {what} is longer than {most:,} characters.", code="record_too_long"
    )


def _blocks(file: BinaryIO, limit: int | None) -> Iterator[bytes]:
    """Yield the unpacked bytes of a file from its start, in blocks of whole lines if it can."""
    size = 0
    try:
        file.seek(0)
        packed = file.read(2) == b"\x1f\x8b"
        file.seek(0)
        unpacked = gzip.GzipFile(fileobj=file, mode="rb") if packed else file
        while block := unpacked.read(_BLOCK) + unpacked.readline(_HEAD):
            size += len(block)
            if limit is not None and size > limit:
                raise FileError(
                    f"unpacked, it is larger than the limit of {limit:,} bytes.",
                    code="file_too_large",
                )
            yield block
    except EOFError:
        raise FileError(
            f"past byte {size:,}: the gzip data is cut short.", code="invalid_gzip"
        ) from None
    except gzip.BadGzipFile, zlib.error:
        raise FileError(
            f"past byte {size:,}: the gzip data is damaged.", code="invalid_gzip"
        ) from None
    except OSError as error:
        raise FileError(
            f"past byte {size:,}: it cannot be read ({error.strerror}).", code="file_unreadable"
        ) from None


def _codec(blocks: Iterator[bytes]) -> str:
    """Return a file's codec, judged by the words where it stops being ASCII, however late."""
    sample = next((block for block in blocks if not block.isascii() or b"\0" in block), b"")
    sample += next(blocks, b"")
    if b"\0" not in sample:  # The bytes of wide characters do not split into lines.
        lines = enumerate(sample.splitlines(keepends=True))
        telling = (line for index, line in lines if index < _CONTEXT_LINES or not line.isascii())
        sample = _NO_WORD.sub(b" ", b"".join(telling))
    if not sample:
        return "utf-8"
    import chardet  # Slow to import, and ASCII files do without it.

    era = chardet.EncodingEra.MODERN_WEB
    found = chardet.detect(
        sample, prefer_superset=True, compat_names=False, encoding_era=era, max_bytes=_BLOCK
    )
    if not found["encoding"]:
        raise FileError(_BINARY, code="unsupported_file_type")
    return found["encoding"]


def _mend(line: str, codec: str) -> str:
    """Return a line that was read in a code page, put right if it was really UTF-8."""
    raw = b"" if line.isascii() else line.encode(codec, "surrogateescape")
    if _UTF8_PAIR.search(raw) and _UTF8_WORD.search(raw):
        with suppress(UnicodeError):
            return raw.decode()
    return line
