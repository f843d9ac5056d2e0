"""A table of records by their keys. A full one forgets those that were idle the longest."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from ..._compile import inline, kernel
from ...support import Array, require, within

KEY, TOUCHED = range(2)  # The first of a record's `times`. The latter is a step's number.
NO_RECORD = -1

_INDEX_BYTES = 12  # For each record, on average.
_FORGOTTEN_AT_ONCE = 4  # One in so many.


class Table(NamedTuple):
    """Records lie side by side in the order of their arrival. An index finds them by hashing."""

    n_used: Array  # int64 (1,)
    slots: Array  # int32 (a power of two,): a record's place plus 1, or 0
    times: Array  # int64 (capacity, fields)
    numbers: Array  # float32 (capacity, fields)

    @staticmethod
    def new(capacity: int, n_times: int, n_numbers: int) -> "Table":
        slots = np.zeros(1 << (2 * capacity - 1).bit_length(), np.int32)
        times, numbers = np.empty((capacity, n_times), np.int64), (capacity, n_numbers)
        return Table(np.zeros(1, np.int64), slots, times, np.empty(numbers, np.float32))

    @staticmethod
    def of(times: Array, numbers: Array, capacity: int) -> "Table":
        """A table with copies of these records."""
        table, n = Table.new(capacity, times.shape[1], numbers.shape[1]), len(times)
        table.times[:n], table.numbers[:n], table.n_used[0] = times, numbers, n
        if n:
            _keep_since(table, 0)
        return table

    @property
    def capacity(self) -> int:
        return len(self.times)

    @property
    def n_records(self) -> int:
        return int(self.n_used[0])

    @property
    def records(self) -> tuple[Array, Array]:
        return self.times[: self.n_records], self.numbers[: self.n_records]

    def take_fields_of(
        self, other: "Table", times: Mapping[int, float], numbers: Mapping[int, float]
    ) -> None:
        """Copy these fields from the records of the same keys. The others get the given values."""
        keys = self.records[0][:, KEY], other.records[0][:, KEY]
        _, own, theirs = np.intersect1d(*keys, assume_unique=True, return_indices=True)
        for new, old, fields in zip(self.records, other.records, (times, numbers), strict=True):
            for field, blank in fields.items():
                new[:, field] = blank
                new[own, field] = old[theirs, field]

    def with_room(self, n_more: int, most: int) -> tuple["Table", int]:
        """A table that can take so many more records, and how many it has forgotten for that."""
        n = self.n_records
        if n + n_more <= self.capacity:
            return self, 0
        if self.capacity < most:
            return Table.of(*self.records, min(2 * (n + n_more), most)), 0
        last = max(n // _FORGOTTEN_AT_ONCE, n_more)
        _keep_since(self, int(np.partition(self.times[:n, TOUCHED], last)[last]) + 1)
        return self, n - self.n_records


def record_bytes(n_times: int, n_numbers: int) -> int:
    return 8 * n_times + 4 * n_numbers + _INDEX_BYTES


def check_records(times: Array, numbers: Array, like: Table, n_steps: int) -> None:
    what = "the history's records"
    require(times.shape[1] == like.times.shape[1] and len(times) == len(numbers), what)
    require(numbers.shape[1] == like.numbers.shape[1], what)
    require(within(times[:, TOUCHED], 0, n_steps), what)
    require(np.unique(times[:, KEY]).size == len(times), what)


@inline
def first_slot(table: Table, key: int) -> int:
    return int((key >> 20) & (table.slots.size - 1))


@inline
def slot_of(table: Table, key: int) -> int:
    """The slot of the index that has this key's record, or else the one that would get it."""
    mask = table.slots.size - 1
    slot = first_slot(table, key)
    while table.slots[slot] and table.times[table.slots[slot] - 1, KEY] != key:
        slot = (slot + 1) & mask
    return int(slot)


@inline
def copy_record(source: Table, place: int, target: Table, new_place: int) -> None:
    for field in range(source.times.shape[1]):
        target.times[new_place, field] = source.times[place, field]
    for field in range(source.numbers.shape[1]):
        target.numbers[new_place, field] = source.numbers[place, field]


@kernel
def _keep_since(table: Table, step: int) -> None:
    """Keep only the records that were touched from this step on, and index them."""
    for slot in range(table.slots.size):
        table.slots[slot] = 0
    n = 0
    for place in range(table.n_used[0]):
        if table.times[place, TOUCHED] >= step:
            copy_record(table, place, table, n)
            table.slots[slot_of(table, table.times[n, KEY])] = n + 1
            n += 1
    table.n_used[0] = n
