"""Blocks put aside in a file, to be read back later."""

import struct
import tempfile
from collections.abc import Iterator
from typing import IO

import msgpack
import numpy as np

from .block import Block

_LENGTH = struct.Struct("<Q")


class Spool:
    """By default the file has no name, so nothing is left behind however the process ends."""

    def __init__(self, file: IO[bytes] | None = None) -> None:
        self.file = file or tempfile.TemporaryFile()  # noqa: SIM115

    def write(self, block: Block) -> None:
        head = msgpack.packb(
            [len(block), block.names, block.categories, block.classes, block.absent]
        )
        self.file.write(_LENGTH.pack(len(head)) + head)
        self.file.write(np.ascontiguousarray(block.values).data if block.values.size else b"")
        self.file.write(np.ascontiguousarray(block.labels).data)

    def blocks(self) -> Iterator[Block]:
        self.file.seek(0)
        while length := self.file.read(_LENGTH.size):
            head = self.file.read(*_LENGTH.unpack(length))
            n, names, categories, classes, absent = msgpack.unpackb(head)
            values, labels = np.empty((len(names), n)), np.empty(n, np.int32)
            for array in (values, labels):
                self.file.readinto(array.reshape(-1).data)  # type: ignore[attr-defined]
            yield Block(names, categories, values, classes, labels, absent=absent)

    def close(self) -> None:
        self.file.close()
