"""Reading a compressed file, which may be several streams one after another."""

import bz2
import io
import lzma
import zlib
from collections.abc import Callable
from typing import Any

import pyarrow as pa

ERRORS = (OSError, EOFError, lzma.LZMAError, zlib.error)
_READ_BYTES = 2**18


class _Gzip:
    """zlib's decompressor with the interface of the other two."""

    def __init__(self) -> None:
        self._inner, self.needs_input = zlib.decompressobj(16 + zlib.MAX_WBITS), True
        self.eof, self.unused_data = False, b""

    def decompress(self, data: bytes, size: int) -> bytes:
        text = self._inner.decompress(self._inner.unconsumed_tail + data, size)
        self.eof, self.unused_data = self._inner.eof, self._inner.unused_data
        self.needs_input = len(text) < size
        return text


class _Streams:
    """Zeros after a stream are padding, and anything else must be another stream.

    Python's own readers take a damaged second stream for the end, and Arrow's refuse padding.
    """

    def __init__(self, file: io.FileIO, new: Callable[[], Any]) -> None:
        self._file, self._new, self._stream = file, new, new()

    def read(self, size: int) -> bytes:
        parts: list[bytes] = []
        while size and (text := self._read_some(size)):
            parts.append(text)
            size -= len(text)
            if not self._file.seekable():  # A pipe's rows should not wait for more.
                break
        return b"".join(parts)

    def _read_some(self, size: int) -> bytes:
        while True:
            data = b""
            if self._stream.eof:
                data = self._stream.unused_data
                while not (data := data.lstrip(b"\0")):
                    if not (data := self._file.read(_READ_BYTES)):
                        return b""
                self._stream = self._new()
            elif self._stream.needs_input and not (data := self._file.read(_READ_BYTES)):
                raise EOFError("it ends too soon")
            if text := self._stream.decompress(data, size):
                return bytes(text)


def decompressed(file: io.FileIO, compression: str) -> Any:
    """Something with a `read(size)`."""
    if compression == "zstd":
        return pa.CompressedInputStream(file, compression)
    kinds = {"gzip": _Gzip, "bz2": bz2.BZ2Decompressor, "xz": lzma.LZMADecompressor}
    return _Streams(file, kinds[compression])
