"""A copy, beside a checkpoint, of a temporary file that only grows."""

import contextlib
import os
import zlib
from typing import IO

from ...errors import RunError, explain
from ...support.drafts import for_the_owner, force_to_disk


class SideFile:
    """The checkpoint holds its length and checksum, so bytes that were added later do no harm."""

    def __init__(self, source: IO[bytes]) -> None:
        self._source, self._n_bytes, self._crc = source, 0, 0

    def keep(self, path: str) -> list[int]:
        """Add the source's new bytes. Returns the length and the checksum."""
        if size := self._source.seek(0, os.SEEK_END):
            try:
                with open(path, "ab", opener=for_the_owner) as copy:
                    if copy.tell() < self._n_bytes:  # It is a new file, as after a rescue.
                        self._n_bytes = self._crc = 0
                    copy.truncate(self._n_bytes)
                    self._source.seek(self._n_bytes)
                    self._crc = _copy(self._source, copy, size - self._n_bytes, self._crc)
                    copy.flush()
                    force_to_disk(copy.fileno())
            except OSError as error:
                raise RunError(f"cannot write {path}: {explain(error)}") from None
            self._n_bytes = size
        return [self._n_bytes, self._crc]

    def restore(self, path: str, n_bytes: int, crc: int) -> bool:
        """Fill the source from the copy. False if that is missing or damaged."""
        with contextlib.suppress(FileNotFoundError), open(path, "rb") as copy:
            self._crc = _copy(copy, self._source, n_bytes, 0)
        self._n_bytes = n_bytes
        return self._crc == crc


def _copy(source: IO[bytes], target: IO[bytes], n_bytes: int, crc: int) -> int:
    while n_bytes > 0 and (data := source.read(min(n_bytes, 2**20))):
        target.write(data)
        n_bytes, crc = n_bytes - len(data), zlib.crc32(data, crc)
    return crc
