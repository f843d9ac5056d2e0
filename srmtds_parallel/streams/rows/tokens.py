"""Tokens: for each row of one column, any number of 64-bit hashes."""

from typing import NamedTuple

import numpy as np

from ...support import Array


class Tokens(NamedTuple):
    starts: Array  # int64 (rows + 1,): row i has `hashes[starts[i] : starts[i + 1]]`
    hashes: Array  # uint64

    @staticmethod
    def of(counts: Array, hashes: Array) -> "Tokens":
        return Tokens(np.concatenate([[0], np.cumsum(counts, dtype=np.int64)]), hashes)

    @staticmethod
    def none(n_rows: int) -> "Tokens":
        return Tokens(np.zeros(n_rows + 1, np.int64), np.zeros(0, np.uint64))

    @staticmethod
    def joined(parts: "list[Tokens]") -> "Tokens":
        counts = np.concatenate([part.counts for part in parts])
        return Tokens.of(counts, np.concatenate([part.used for part in parts]))

    @property
    def counts(self) -> Array:
        return np.diff(self.starts)

    @property
    def used(self) -> Array:
        """The hashes of these rows alone. A slice shares its `hashes` with the whole."""
        return self.hashes[self.starts[0] : self.starts[-1]]

    def take(self, rows: slice | Array, are_kept: Array | bool = True) -> "Tokens":
        """Of rows that are listed, those that are not kept have none."""
        if isinstance(rows, slice):
            start, stop, _ = rows.indices(self.starts.size - 1)
            return Tokens(self.starts[start : max(start, stop) + 1], self.hashes)
        counts = np.where(are_kept, self.starts[rows + 1] - self.starts[rows], 0)
        starts = Tokens.of(counts, self.hashes).starts
        places = np.arange(starts[-1]) + np.repeat(self.starts[rows] - starts[:-1], counts)
        return Tokens(starts, self.hashes[places])

    def from_row(self, row: int) -> "Tokens":
        """The same tokens, with none in the rows before `row`."""
        return Tokens(np.maximum(self.starts, self.starts[row]), self.hashes)
