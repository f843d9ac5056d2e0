"""Batches put aside in a file, to be read back later."""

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
from .parsed import ParsedBatch, are_numbers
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
    """Batches on disk. By default the file has no name, so even a kill leaves nothing behind."""

    def __init__(self, file: IO[bytes] | None = None) -> None:
        self.file = file or tempfile.TemporaryFile()  # noqa: SIM115

    def write(self, parsed: ParsedBatch) -> None:
        codes, classes, numbers = parsed.labels, parsed.classes, []
        if are_numbers(codes):
            codes, classes, numbers = np.zeros(len(parsed), np.int32), _CLASSES_OF_NUMBERS, [codes]
        arrays = [parsed.values, codes, *([] if parsed.weights is None else [parsed.weights])]
        names = [parsed.names, parsed.categories, classes]
        head = msgpack.packb([len(parsed), len(arrays), parsed.absent, *names, *parsed.tokens])
        arrays += numbers
        arrays += [array for each in parsed.tokens.values() for array in (each.counts, each.used)]
        with writing_temporarily("the held-out rows"):
            self.file.write(_LENGTH.pack(len(head)) + head)
            for array in arrays:
                self.file.write(np.ascontiguousarray(array).reshape(-1).data)
            self.file.flush()

    def batches(self) -> Iterator[ParsedBatch]:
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
            yield ParsedBatch(*rows, tokens=tokens)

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
