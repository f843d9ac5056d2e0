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
        arrays = [block.values, block.labels, *([] if block.weights is None else [block.weights])]
        names = [block.names, block.categories, block.classes]
        head = msgpack.packb([len(block), len(arrays), block.absent, *names])
        self.file.write(_LENGTH.pack(len(head)) + head)
        for array in arrays:
            self.file.write(np.ascontiguousarray(array).reshape(-1).data)

    def blocks(self) -> Iterator[Block]:
        self.file.seek(0)
        while length := self.file.read(_LENGTH.size):
            head = self.file.read(*_LENGTH.unpack(length))
            n, n_arrays, absent, names, categories, classes = msgpack.unpackb(head)
            values, labels, weights = np.empty((len(names), n)), np.empty(n, np.int32), np.empty(n)
            for array in (values, labels, weights)[:n_arrays]:
                self.file.readinto(array.reshape(-1).data)  # type: ignore[attr-defined]
            found = weights if n_arrays == 3 else None
            yield Block(names, categories, values, classes, labels, found, absent)

    def close(self) -> None:
        self.file.close()
