"""Text input as chunks of whole lines: decompressed, in UTF-8, with `\\n` for every line end."""

import codecs
import contextlib
import io
import lzma
import os
import select
import stat
import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from ...errors import InputError
from ..rows.limits import MAX_LINE_BYTES
from .context import ReadContext

CHUNK_BYTES = 2 * 2**20
COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".xz": "xz", ".zst": "zstd", ".zstd": "zstd"}


class Closed(Exception):
    """The reader was told to stop while it waited for a pipe."""


class Chunk(NamedTuple):
    data: bytes
    first_line: int

    def locate(self, source: str, row: int) -> str:
        """Where a row is, if each line that is not blank is one."""
        lines = enumerate(self.data.split(b"\n"), self.first_line)
        return f"{source}, line {[number for number, line in lines if line.strip()][row]}"

    def limited_to(self, width: int) -> Iterator["Chunk"]:
        """Parts that stay small when each line becomes `width` cells."""
        lines, size = self.data.split(b"\n")[:-1], max(1, CHUNK_BYTES // width)
        for start in range(0, len(lines), size):
            yield Chunk(b"\n".join([*lines[start : start + size], b""]), self.first_line + start)


def display_name(path: str) -> str:
    return "standard input" if path == "-" else path


def is_live(path: str) -> bool:
    """Whether reading may have to wait, and cannot be repeated."""
    try:
        return path == "-" or not stat.S_ISREG(os.stat(path).st_mode)
    except OSError:
        return False


def check_readable(path: str) -> None:
    """Fail before any work is done, without taking anything from a pipe."""
    if path != "-" and (os.path.isdir(path) or not is_live(path)):
        open_file(path).close()


def open_file(path: str) -> io.FileIO:
    try:
        return io.FileIO(sys.stdin.fileno(), closefd=False) if path == "-" else io.FileIO(path)
    except OSError as error:
        raise InputError(f"cannot read {display_name(path)}: {error.strerror}") from None


def count_lines(data: bytes) -> int:
    return int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord("\n")))


class _Pipe:
    """Reads whatever has arrived, as soon as anything has."""

    def __init__(self, file: io.FileIO, closed: threading.Event) -> None:
        self._file, self._closed = file, closed
        self._poll = select.poll()  # `select` refuses descriptors from 1,024 on.
        self._poll.register(file, select.POLLIN)

    def read(self, size: int) -> bytes:
        while not self._poll.poll(200):
            if self._closed.is_set():
                raise Closed
        parts = [self._file.read(size)]
        size -= len(parts[-1])
        # A fast writer refills the pipe at once, and large chunks parse faster.
        while parts[-1] and size and self._poll.poll(1):
            parts.append(self._file.read(size))
            size -= len(parts[-1])
            if len(parts) == 200:
                break
        return b"".join(parts)


class _WholeLines:
    """Reads a file on to the end of a line, so that chunks need no cutting and joining."""

    def __init__(self, file: io.FileIO) -> None:
        self._file = file

    def read(self, size: int) -> bytes:
        start = self._file.tell()
        self._file.seek(start + size)
        size += self._file.read(4096).find(b"\n") + 1
        self._file.seek(start)
        return self._file.read(size)


class _Xz:
    """`lzma.LZMAFile` takes a damaged second stream for the end of the file."""

    def __init__(self, file: io.FileIO) -> None:
        self._file, self._stream = file, lzma.LZMADecompressor()

    def read(self, size: int) -> bytes:
        while True:
            data = b""
            if self._stream.eof:
                data = self._stream.unused_data.lstrip(b"\0") or self._file.read(2**16).lstrip(
                    b"\0"
                )
                if not data:
                    return b""
                self._stream = lzma.LZMADecompressor()
            elif self._stream.needs_input and not (data := self._file.read(2**16)):
                raise EOFError("it ends too soon")
            if text := self._stream.decompress(data, size):
                return text


class Text:
    """An open text input. `line` is the number of the next line to come."""

    def __init__(self, path: str, context: ReadContext) -> None:
        self._opening, encoding = context, context.settings.encoding
        self.name, self.live, self.line = display_name(path), is_live(path), 1
        self._file = open_file(path)
        self._stream: Any = _WholeLines(self._file)
        self._compression = COMPRESSIONS.get(os.path.splitext(path)[1].lower())
        if self._compression == "xz":
            self._stream = _Xz(self._file)
        elif self._compression:
            self._stream = pa.CompressedInputStream(self._file, self._compression)
        elif self.live:
            self._stream = _Pipe(self._file, context.closed)
        self._encoding = encoding
        self._decoder = codecs.getincrementaldecoder(encoding)()
        self._is_utf8 = codecs.lookup(encoding).name == "utf-8"
        self._buffer, self._at_start, self._after_return, self.ended = b"", True, False, False

    def close(self) -> None:
        with contextlib.suppress(OSError):
            self._file.close()

    def _read(self, size: int) -> None:
        """Add to the buffer. At the end of the input, see that the last line has its end."""
        try:
            raw = self._stream.read(size)
        except (OSError, EOFError, lzma.LZMAError) as error:
            fault = f"is damaged or cut short as {self._compression}" if self._compression else ""
            raise InputError(f"{self.name} {fault or 'cannot be read'}: {error}") from None
        if not self.live and raw:
            self._opening.share_read = self._file.tell() / (
                os.fstat(self._file.fileno()).st_size or 1
            )
        data = self._as_utf8(raw)
        if self._at_start and data:
            data, self._at_start = data.removeprefix(codecs.BOM_UTF8), False
            if b"\0" in data[:4096]:
                raise self._not_text(1 + count_lines(data.partition(b"\0")[0]), "has a NUL, so it ")
        if data:
            skip, self._after_return = self._after_return and data[:1] == b"\n", data[-1:] == b"\r"
            data = data[1:] if skip else data
        if b"\r" in data:
            data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        self._buffer += data
        if not raw:
            self.ended = True
            if self._buffer[-1:] not in (b"", b"\n"):
                self._buffer += b"\n"
        if len(self._buffer) - self._buffer.rfind(b"\n") > MAX_LINE_BYTES:
            line = self.line + count_lines(self._buffer)
            raise InputError(f"{self.name}, line {line}: longer than {MAX_LINE_BYTES >> 20} MB")

    def _as_utf8(self, raw: bytes) -> bytes:
        if self._is_utf8 and raw.isascii() and not self._decoder.getstate()[0]:
            return raw
        try:
            return self._decoder.decode(raw, final=not raw).encode()
        except UnicodeError as error:
            before = raw[: getattr(error, "start", 0)].count(b"\n")
            raise self._not_text(self.line + count_lines(self._buffer) + before) from None

    def _not_text(self, line: int, sign: str = "") -> InputError:
        return InputError(
            f"{self.name}, line {line}: this {sign}is not {self._encoding} text. Name its encoding "
            "with --encoding (such as cp1252 or utf-16), or its format with --input-format"
        )

    def peek(self, n_lines: int, or_more: bool = False) -> list[str]:
        """The next lines, which stay to be read. Fewer only at the end of the input."""
        while not self.ended and count_lines(self._buffer) < n_lines:
            self._read(max(CHUNK_BYTES // 8, len(self._buffer)))
        return [
            line.decode() for line in self._buffer.split(b"\n", -1 if or_more else n_lines)[:-1]
        ]

    def skip(self, n_lines: int) -> None:
        n_lines = len(self.peek(n_lines))
        self._buffer = self._buffer.split(b"\n", n_lines)[-1]
        self.line += n_lines

    def chunks(
        self, size: int = CHUNK_BYTES, whole: Callable[[bytes], int] | None = None
    ) -> Iterator[Chunk]:
        """The rest of the text. `whole` gives the length of the whole records that start some."""
        while self._buffer or not self.ended:
            end = whole(self._buffer) if whole else self._buffer.rfind(b"\n") + 1
            if end:
                chunk = Chunk(self._buffer[:end], self.line)
                self._buffer = self._buffer[end:]
                self.line += count_lines(chunk.data)
                yield chunk
            if self._buffer and (self.ended or len(self._buffer) > MAX_LINE_BYTES):
                raise InputError(f"{self.name}, line {self.line}: a quote is never closed")
            if not self.ended:
                self._read(size)
