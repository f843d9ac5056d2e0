"""Blocks put aside in a file, to be read back later."""

import contextlib
import struct
import tempfile
from collections.abc import Iterator
from typing import IO

import msgpack
import numpy as np

from ...errors import RunError, explain
from ...support import Array, require, within
from .limits import MAX_TARGET, MAX_TOKENS
from .parsed import Block, are_numbers
from .tokens import Tokens

_LENGTH = struct.Struct("<Q")
# Checkpoints hold this format. Numeric labels have these classes, codes of 0, and a place of their
# own after the weights.
_CLASSES_OF_NUMBERS = [""]


@contextlib.contextmanager
def writing_temporarily(what: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise RunError(
            f"cannot write {what} to a temporary file in {tempfile.gettempdir()}: {explain(error)} "
            "(TMPDIR names the folder)"
        ) from None


class Spool:
    """By default the file has no name, so nothing is left behind however the process ends."""

    def __init__(self, file: IO[bytes] | None = None) -> None:
        self.file = file or tempfile.TemporaryFile()  # noqa: SIM115

    def write(self, block: Block) -> None:
        codes, classes, numbers = block.labels, block.classes, []
        if are_numbers(codes):
            codes, classes, numbers = np.zeros(len(block), np.int32), _CLASSES_OF_NUMBERS, [codes]
        arrays = [block.values, codes, *([] if block.weights is None else [block.weights])]
        names = [block.names, block.categories, classes]
        head = msgpack.packb([len(block), len(arrays), block.absent, *names, *block.tokens])
        arrays += numbers
        arrays += [array for each in block.tokens.values() for array in (each.counts, each.used)]
        with writing_temporarily("the held-out rows"):
            self.file.write(_LENGTH.pack(len(head)) + head)
            for array in arrays:
                self.file.write(np.ascontiguousarray(array).reshape(-1).data)
            self.file.flush()

    def blocks(self) -> Iterator[Block]:
        self.file.seek(0)
        while length := self.file.read(_LENGTH.size):
            head = self.file.read(*_LENGTH.unpack(length))
            n, n_arrays, absent, names, categories, classes, *with_tokens = msgpack.unpackb(head)
            values, labels, weights = np.empty((len(names), n)), np.empty(n, np.int32), np.empty(n)
            for array in (values, labels, weights)[:n_arrays]:
                self.file.readinto(array.reshape(-1).data)  # type: ignore[attr-defined]
            found = weights if n_arrays == 3 else None
            if classes == _CLASSES_OF_NUMBERS:
                classes, labels = [], self._read_targets(n)
            tokens = {name: self._read_tokens(n) for name in with_tokens}
            rows = names, categories, values, classes, labels, found, absent
            yield Block(*rows, tokens=tokens)

    def _read_targets(self, n_rows: int) -> Array:
        targets = np.frombuffer(self.file.read(8 * n_rows)).copy()
        require(targets.size == n_rows and within(targets, -MAX_TARGET, MAX_TARGET), "some targets")
        return targets

    def _read_tokens(self, n_rows: int) -> Tokens:
        counts = np.frombuffer(self.file.read(8 * n_rows), np.int64)
        require(counts.size == n_rows and within(counts, 0, MAX_TOKENS), "some rows' tokens")
        hashes = np.frombuffer(self.file.read(8 * int(counts.sum())), np.uint64)
        require(hashes.size == counts.sum(), "some rows' tokens")
        return Tokens.of(counts, hashes)

    def close(self) -> None:
        with contextlib.suppress(OSError):  # What a full disk has refused is of no use now.
            self.file.close()
