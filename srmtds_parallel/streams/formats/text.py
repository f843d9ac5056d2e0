"""Text input as chunks of whole lines: decompressed, in UTF-8, with `\\n` for every line end."""

import codecs
import contextlib
import io
import os
import select
import stat
import sys
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, cast

import numpy as np

from ...errors import InputError, explain
from ...support import compression_of, is_topic
from .. import s3
from ..rows.limits import MAX_FIRST_BYTES, MAX_LINE_BYTES
from ..values import as_text
from . import compression
from .context import ReadContext
from .quotes import Wait

CHUNK_BYTES = 2 * 2**20
_PATIENCE_SECONDS = 2.0  # A pipe that takes so long to close a quote is not going to.

# From some text and what is known of the rest: its whole records, and how much of it they were.
Splitter = Callable[[bytes, Wait], tuple[bytes, int]]


class Closed(Exception):
    """The reader was told to stop while it waited for a pipe."""


class Chunk(NamedTuple):
    data: bytes
    first_line: int
    source: str
    unit: str = "line"  # What a line of `data` is in the source.

    def lines(self) -> list[bytes]:
        """The lines that are not blank."""
        return [line for line in self.data.split(b"\n") if line.strip()]

    def locate(self, row: int) -> str:
        """Where a row is, if each line that is not blank is one."""
        lines = enumerate(self.data.split(b"\n"), self.first_line)
        return f"{self.source}, {self.unit} {[number for number, x in lines if x.strip()][row]}"

    def limited_to(self, width: int) -> Iterator["Chunk"]:
        """Parts that stay small when each line becomes `width` cells."""
        lines, size = self.data.split(b"\n")[:-1], max(1, CHUNK_BYTES // width)
        for start in range(0, len(lines), size):
            data = b"\n".join([*lines[start : start + size], b""])
            yield self._replace(data=data, first_line=self.first_line + start)


def display_name(path: str) -> str:
    return "standard input" if path == "-" else as_text(path)


def is_live(path: str) -> bool:
    """Whether reading may have to wait, and cannot be repeated."""
    try:
        return path == "-" or is_topic(path) or not stat.S_ISREG(os.stat(path).st_mode)
    except OSError:
        return False


def open_file(path: str) -> io.FileIO:
    try:
        return io.FileIO(sys.stdin.fileno(), closefd=False) if path == "-" else io.FileIO(path)
    except OSError as error:
        raise InputError(f"cannot read {display_name(path)}: {explain(error)}") from None


def read_whole(path: str, most_bytes: int, context: ReadContext) -> bytes:
    """Decompressed, and cut short at `most_bytes`."""
    parts = []
    with contextlib.closing(_Bytes(path, context)) as file:
        while most_bytes > 0 and (data := file.read(min(most_bytes, CHUNK_BYTES))):
            parts.append(data)
            most_bytes -= len(data)
    return b"".join(parts)


def count_lines(data: bytes) -> int:
    return int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord("\n")))


class _Pipe:
    """Reads whatever has arrived, as soon as anything has."""

    def __init__(self, file: io.FileIO, closed: threading.Event) -> None:
        self._file, self._closed = file, closed
        self._poll = select.poll()  # `select` refuses descriptors from 1,024 on.
        self._poll.register(file, select.POLLIN)

    def wait(self, seconds: float) -> float:
        """Wait for something to read, and return the time that is left."""
        deadline = time.monotonic() + seconds
        return deadline - time.monotonic() if self._poll.poll(1000 * seconds) else 0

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
        self._file, self._size = file, os.fstat(file.fileno()).st_size

    def read(self, size: int) -> bytes:
        start = self._file.tell()
        if start + size >= self._size:  # Asking for far more than there is costs an allocation.
            return self._file.read(max(self._size - start, 4096))
        self._file.seek(start + size)
        size += self._file.read(4096).find(b"\n") + 1
        self._file.seek(start)
        return self._file.read(size)


class _Bytes:
    """An open file or pipe, decompressed."""

    def __init__(self, path: str, context: ReadContext) -> None:
        self._context, self._name, self.live = context, display_name(path), is_live(path)
        self._compression, self._stream = compression_of(path), cast(Any, None)
        self._file: Any
        if is_remote := s3.is_s3(path):
            self._file, self._size = s3.open_buffered(path)
        else:
            self._file = open_file(path)
            self._size = os.fstat(self._file.fileno()).st_size
        if self._compression:
            self._stream = compression.decompressed(self._file, self._compression)
        else:
            file = self._file
            self._stream = file if self.live or is_remote else _WholeLines(file)
            if self.live and hasattr(select, "poll"):  # On Windows, reading a pipe just blocks.
                self._stream = _Pipe(file, context.closed)

    def wait(self, seconds: float) -> float:
        return self._stream.wait(seconds) if isinstance(self._stream, _Pipe) else seconds

    def read(self, size: int) -> bytes:
        try:
            raw: bytes = self._stream.read(size)
        except compression.ERRORS as error:
            fault = f"is damaged or cut short as {self._compression}" if self._compression else ""
            raise InputError(f"{self._name} {fault or 'cannot be read'}: {error}") from None
        if not self.live and raw:
            self._context.share_read = min(1, self._file.tell() / (self._size or 1))
        return raw

    def close(self) -> None:
        with contextlib.suppress(OSError):
            self._file.close()


class Text:
    """An open text input. `line` is the number of the next line to come."""

    def __init__(self, path: str, context: ReadContext) -> None:
        self._bytes, self._encoding = _Bytes(path, context), context.settings.encoding
        self.name, self.live, self.line = display_name(path), self._bytes.live, 1
        self._decoder = codecs.getincrementaldecoder(self._encoding)()
        self._is_utf8 = codecs.lookup(self._encoding).name == "utf-8"
        self._buffer, self._at_start, self._after_return, self.ended = b"", True, False, False

    def close(self) -> None:
        self._bytes.close()

    def _read(self, size: int) -> None:
        """Add to the buffer. At the end of the input, see that the last line has its end."""
        raw = self._bytes.read(size)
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

    def first_byte(self) -> bytes:
        """The first byte that is not a blank. It stays to be read."""
        while not self.ended and not self._buffer.strip():
            self._read(CHUNK_BYTES // 8)
        return self._buffer.lstrip()[:1]

    def take(self) -> bytes:
        """Some more text, wherever it ends. Empty only at the end of the input."""
        while not self.ended and not self._buffer:
            self._read(CHUNK_BYTES)
        data, self._buffer = self._buffer, b""
        self.line += count_lines(data)
        return data

    def peek(self, n_lines: int, or_more: bool = False) -> list[str]:
        """The next lines, which stay to be read. Fewer at the end, or if they are very long."""
        while not self.ended and count_lines(self._buffer) < n_lines:
            if (room := MAX_FIRST_BYTES + 1 - len(self._buffer)) <= 0:
                break
            self._read(min(room, max(CHUNK_BYTES // 8, len(self._buffer))))
        return [x.decode() for x in self._buffer.split(b"\n", -1 if or_more else n_lines)[:-1]]

    def skip(self, n_lines: int) -> None:
        while n_found := n_lines and len(self.peek(n_lines)):
            self._buffer = self._buffer.split(b"\n", n_found)[-1]
            self.line, n_lines = self.line + n_found, n_lines - n_found

    def chunks(self, size: int = CHUNK_BYTES, split: Splitter | None = None) -> Iterator[Chunk]:
        """The rest of the text, in whole lines or in the whole records that `split` finds."""
        patience = _PATIENCE_SECONDS
        while self._buffer or not self.ended:
            wait = Wait.END if self.ended else Wait.MORE if patience > 0 else Wait.TOO_LONG
            data, end = (split or _whole_lines)(self._buffer, wait)
            if end:
                chunk, self._buffer = Chunk(data, self.line, self.name), self._buffer[end:]
                self.line += count_lines(data)
                yield chunk
            if end or patience <= 0:
                patience = _PATIENCE_SECONDS
            if b"\n" in self._buffer:  # A quote is open.
                patience = self._bytes.wait(patience)
            if not self.ended and patience > 0:
                self._read(size)


def _whole_lines(data: bytes, _: Wait) -> tuple[bytes, int]:
    end = data.rfind(b"\n") + 1
    return data[:end], end
