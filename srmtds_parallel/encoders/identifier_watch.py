"""Finding columns of whole numbers that are identifiers, though neither names nor values say so.

A quantity's neighbouring values tell about as much of a label as the value itself. So each row's
label is compared with the last label of the same value, and with that of a value nearby. A column
in which the first agrees far more often is hashed from then on, beside being a number.
"""

import functools
import math
from typing import NamedTuple

import numpy as np

from .._compile import Call, inline, kernel
from ..streams.rows.limits import MAX_CATEGORIES_BESIDE_HASHING, MAX_CLASSES
from ..support import Array, record, require, share, within
from .row_tokens import bits_of, mixed, value_key

WATCHED, DISMISSED, HASHED = range(3)
MAX_HASHED = 16  # Columns.

_COLUMN = record(
    state="i8",
    first_row="i8",  # From which it is hashed.
    is_one_way="i8",  # Whether its keys cannot be read back. In older files they can.
    n_new="i8",  # Values that the memory did not have.
    lead="f8",  # Of the same value over one nearby: a sum of terms...
    sizes="f8",  # ...the sum of their sizes...
    squares="f8",  # ...and of their squares.
)
_MEMORY_SLOTS = 2**16
_LABEL_BITS = 2**10 - 1  # A slot has a label in these, and part of a value's hash in the others.
_SMALLEST = 128.0  # Trees have a bin for each of fewer values.
_NEARBY_BITS = 47  # Of a float64, in which values that are nearby may differ: about 2%.
_MANY_CELLS = 100_000
_STANDARD_ERRORS, _LEAST_SHARE = 5.0, 0.5


class Watch(NamedTuple):
    columns: Array  # _COLUMN (attributes,)
    memory: Array  # uint32: the last label of some values, and of some ranges of values
    class_rows: Array  # float64 (classes,)

    @staticmethod
    def empty() -> "Watch":
        return Watch(np.zeros(0, _COLUMN), np.zeros(0, np.uint32), np.zeros(0))

    def with_columns(self, are_watched: list[bool]) -> "Watch":
        added = np.zeros(len(are_watched), _COLUMN)
        added["state"] = np.where(are_watched, WATCHED, DISMISSED)
        added["is_one_way"] = 1
        if not self.memory.size:
            memory, class_rows = np.zeros(_MEMORY_SLOTS, np.uint32), np.zeros(MAX_CLASSES)
            return Watch(np.append(self.columns, added), memory, class_rows)
        return self._replace(columns=np.append(self.columns, added))

    def limited_to(self, n_attributes: int) -> "Watch":
        return self._replace(columns=self.columns[:n_attributes])

    def without(self, attributes: list[int]) -> "Watch":
        columns = self.columns.copy()
        columns["state"][[at for at in attributes if at < columns.size]] = DISMISSED
        return self._replace(columns=columns)

    def without_rows(self) -> "Watch":
        return Watch.empty()._replace(columns=self.columns)

    @property
    def hashed(self) -> list[int]:
        return list(np.flatnonzero(self.columns["state"] == HASHED).tolist())

    def validate(self, is_numeric: list[bool]) -> None:
        states, sizes = self.columns["state"], (self.memory.size, self.class_rows.size)
        require(states.size <= len(is_numeric) and within(states, 0, HASHED), "the watched columns")
        require((states == DISMISSED) | np.array(is_numeric[: states.size], bool), "those hashed")
        require(sizes in ((0, 0), (_MEMORY_SLOTS, MAX_CLASSES)), "the watched columns")
        require(within(self.class_rows, 0, 1e19), "the watched columns")

    def observe(self, values: Array, labels: Array, span: slice, n_before: int) -> None:
        watched = np.flatnonzero(self.columns["state"][: len(values)] == WATCHED)
        if values[:, span].size > _MANY_CELLS:  # Most columns have no value that is large enough.
            find_large = functools.partial(_large, watched, values[:, span])
            watched = np.concatenate(share(find_large, watched.size, values[:, span].size))
        if self.memory.size:
            _observe(self, watched, values, labels[: span.stop], span.start, n_before)

    def observing(self, values: Array, labels: Array, standardised: Array, clock: Array) -> Call:
        """The call for one row, after as many as the `clock` then says.

        A number's side of the mean stands for its label, if there is one in `standardised`.
        """
        watched = np.flatnonzero(self.columns["state"] == WATCHED)
        labels = np.zeros(1, np.int32) if standardised.size else labels
        return functools.partial(_observe_row, self, watched, values, labels, standardised, clock)


def _large(columns: Array, values: Array, places: range) -> Array:
    own = columns[places.start : places.stop]
    found: Array = own[[np.fmax.reduce(values[a]) >= _SMALLEST for a in own]]
    return found


@inline
def _swapped(memory: Array, key: int, entry: int) -> int:
    slot = (key >> 40) & (_MEMORY_SLOTS - 1)
    earlier, memory[slot] = memory[slot], entry
    return int(earlier)


@inline
def _is_identifier(column: np.void) -> bool:
    least = max(_STANDARD_ERRORS * math.sqrt(column["squares"]), _LEAST_SHARE * column["sizes"])
    return bool(column["n_new"] > MAX_CATEGORIES_BESIDE_HASHING and column["lead"] > least)


@kernel
def _observe(
    watch: Watch, watched: Array, values: Array, labels: Array, start: int, n_before: int
) -> None:
    n_hashed = 0
    for a in range(watch.columns.size):
        n_hashed += watch.columns[a].state == HASHED
    for row in range(start, labels.size):
        label, now = labels[row], n_before + row - start
        watch.class_rows[label] += 1
        for a in watched:
            value = values[a, row]
            if not value >= _SMALLEST or watch.columns[a].state != WATCHED:
                continue
            column = watch.columns[a]
            if value != np.floor(value):
                column.state = DISMISSED
                continue
            key = value_key(a, value)
            entry = (key & 0xFFFFFFFF & ~_LABEL_BITS) | label
            same = _swapped(watch.memory, key, entry)
            around = mixed(-1 - a, bits_of(value) >> _NEARBY_BITS)
            nearby = _swapped(watch.memory, around, entry)
            if same ^ entry > _LABEL_BITS:
                column.n_new += 1
            elif nearby ^ entry > _LABEL_BITS:
                # Agreement on a rare class says more.
                rarity = 1 - watch.class_rows[label] / (now + 1)
                term = rarity * (int(same == entry) - int(nearby & _LABEL_BITS == label))
                column.lead, column.sizes = column.lead + term, column.sizes + abs(term)
                column.squares += term * term
                if n_hashed < MAX_HASHED and _is_identifier(column):
                    column.state, column.first_row, n_hashed = HASHED, now + 1, n_hashed + 1


@kernel
def _observe_row(
    watch: Watch, watched: Array, values: Array, labels: Array, standardised: Array, clock: Array
) -> None:
    if standardised.size:
        labels[0] = standardised[0] < 0
    _observe(watch, watched, values, labels, 0, clock[0])
