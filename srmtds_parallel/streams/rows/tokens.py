"""Tokens: for each row of one column, any number of 64-bit hashes."""

from typing import NamedTuple

import numpy as np

from ...support import Array

_SLOT = 512  # Tokens of one cell.


class Tokens(NamedTuple):
    starts: Array  # int64 (rows + 1,): row i has `hashes[starts[i] : starts[i + 1]]`
    hashes: Array  # uint64

    @staticmethod
    def of(counts: Array, hashes: Array) -> "Tokens":
        starts = np.zeros(len(counts) + 1, np.int64)
        starts[1:] = counts  # A sum that converts as it goes is several times slower.
        return Tokens(starts.cumsum(out=starts), hashes)

    @staticmethod
    def none(n_rows: int) -> "Tokens":
        return Tokens(np.zeros(n_rows + 1, np.int64), np.zeros(0, np.uint64))

    @staticmethod
    def joined(parts: "list[Tokens]") -> "Tokens":
        counts = np.concatenate([part.counts for part in parts])
        return Tokens.of(counts, np.concatenate([part.used for part in parts]))

    @property
    def counts(self) -> Array:
        counts: Array = self.starts[1:] - self.starts[:-1]
        return counts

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


class TokenSlots:
    """One row's tokens at a time, in arrays that stay the same, as a chain needs them."""

    def __init__(self, attributes: list[int]) -> None:
        self.attributes = attributes
        self._hashes = np.zeros(_SLOT * len(attributes), np.uint64)
        self._firsts = {at: _SLOT * place for place, at in enumerate(attributes)}
        self._tables: dict[tuple[int, ...], Array] = {}
        self._counts = dict.fromkeys(attributes, 0)
        self._lines: dict[int, list[Array]] = {at: [] for at in attributes}

    def lines(self, attributes: list[int]) -> tuple[Array, Array]:
        """Where these attributes' tokens start and stop, (attributes, 2), and all hashes."""
        if (own := tuple(attributes)) not in self._tables:
            self._tables[own] = table = np.zeros((len(own), 2), np.int64)
            for at, line in zip(own, table, strict=True):
                if at in self._lines:
                    line[:] = self._firsts[at], self._firsts[at] + self._counts[at]
                    self._lines[at].append(line)
        return self._tables[own], self._hashes

    def n_tokens(self, attribute: int) -> int:
        return self._counts[attribute]

    def put(self, attribute: int, tokens: Tokens | None) -> bool:
        """Returns False if they are too many."""
        return self._put(attribute, self._hashes[:0] if tokens is None else tokens.used)

    def put_identifier(self, attribute: int, value: Array) -> None:
        """`value` is float64 (1,). Its bits are its token, unless it is missing."""
        self._put(attribute, value.view(np.uint64)[: int(value[0] == value[0])])

    def _put(self, attribute: int, hashes: Array) -> bool:
        if hashes.size > _SLOT:
            return False
        first = self._firsts[attribute]
        self._hashes[first : first + hashes.size] = hashes
        self._counts[attribute] = hashes.size
        for line in self._lines[attribute]:
            line[1] = first + hashes.size
        return True
