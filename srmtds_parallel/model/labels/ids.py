"""Finding a row or a label by its id, in a hash table that may be on disk.

An id's first slot follows from the top bits of its hash. So ids that are sorted by their hashes go
through the table in order, and only a part of it is in memory at a time.
"""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

from ..._compile import inline, kernel
from ...streams.rows.hashing import scramble
from ...support import Array, record, require
from ..file import codec
from .records import is_on_disk, let_go, new_records

# An entry has its row's `number`. If no row has come, that is -1 less the events before its label.
ENTRY = record(key="u8", number="i8", label="f8", time="i8")
NO_ROW, REPEATED = -1, -2

_FIRST_SIZE, _WINDOW = 1024, 2**18


class IdTable:
    """Ids are int64 hashes, none of them 0. It forgets those from before event `oldest`."""

    def __init__(self, may_use_disk: bool) -> None:
        self._may_use_disk, self._entries = may_use_disk, np.zeros(_FIRST_SIZE, ENTRY)
        self._n_used, self.oldest = np.zeros(1, np.int64), 0

    def add_labels(self, ids: Array, labels: Array, times: Array, n_events: int) -> Array:
        """Returns each label's row number, NO_ROW or REPEATED. An id's earliest label stands."""
        keys, found = keys_of(ids), np.empty(ids.size, np.int64)
        given = np.array(labels, np.float64), np.array(times, np.int64)
        self._make_room(keys.size)
        for rows in self._in_windows(keys):
            table = self._entries, self._n_used, self.oldest
            _add_labels(*table, rows, keys, *given, n_events, found)
        return found

    def add_rows(self, ids: Array, numbers: Array, are_kept: bool) -> Array:
        """Returns each id's ENTRY as it was. Unlabelled rows take room only if they `are_kept`."""
        keys, found = keys_of(ids), np.zeros(ids.size, ENTRY)
        self._make_room(keys.size if are_kept else 0)
        for rows in self._in_windows(keys):
            table = self._entries, self._n_used, self.oldest
            _add_rows(*table, rows, keys, np.array(numbers, np.int64), are_kept, found)
        return found

    def find(self, ids: Array) -> Array:
        """Each id's ENTRY. An unknown one has no label, and NO_ROW."""
        return self.add_rows(ids, np.full(ids.size, NO_ROW), are_kept=False)

    def keys_between(self, start: int, stop: int) -> Array:
        """The key of each of these rows."""
        keys = np.zeros(stop - start, np.uint64)
        for part in self._kept():
            part = part[(part["number"] >= start) & (part["number"] < stop)]
            keys[part["number"] - start] = part["key"]
        return keys

    def _in_windows(self, keys: Array) -> Iterator[Array]:
        """The places of the keys, a window of the table at a time. Equal ones stay in order."""
        if (n_windows := self._entries.size // _WINDOW) <= 1 or not is_on_disk(self._entries):
            yield np.arange(keys.size)
            return
        windows = (keys // np.uint64(2**64 // n_windows)).astype(np.uint16)
        order = windows.argsort(kind="stable")
        starts = np.searchsorted(windows[order], np.arange(n_windows + 1))
        for start, stop in itertools.pairwise(np.unique(starts).tolist()):
            yield order[start:stop]
            let_go(self._entries)

    def _kept(self) -> Iterator[Array]:
        entries = self._entries
        for start in range(0, entries.size, _WINDOW):
            part = entries[start : start + _WINDOW]
            ages = np.maximum(part["number"], -1 - part["number"])
            yield part[(part["key"] != 0) & (ages >= self.oldest)]
            let_go(entries)

    def _make_room(self, n_more: int) -> None:
        if 4 * (int(self._n_used[0]) + n_more) <= 3 * self._entries.size:
            return
        n_kept = sum(map(len, self._kept()))
        size = max(_FIRST_SIZE, 1 << (2 * (n_kept + n_more)).bit_length())
        larger = new_records(size, ENTRY, self._may_use_disk)
        for part in self._kept():
            _move(part, larger)
            let_go(larger)
        self._entries, self._n_used[0] = larger, n_kept

    def state(self) -> dict[str, Any]:
        entries = np.concatenate(list(self._kept()))
        return {"entries": codec.encode(entries[entries["key"].argsort()]), "oldest": self.oldest}

    def restore(self, state: dict[str, Any], n_events: int, n_classes: int | None) -> None:
        """Raise ValueError if the `state` is unsound."""
        entries = codec.decode(state["entries"], self._entries[:0])
        labels = entries["label"][~np.isnan(entries["label"])]
        require((entries["key"] != 0) & (entries["number"] < n_events), "the ids")
        require(n_classes is None or np.isin(labels, np.arange(n_classes)), "the ids")
        self._make_room(entries.size)
        _move(entries, self._entries)
        self._n_used[0], self.oldest = entries.size, int(state["oldest"])


def keys_of(ids: Array) -> Array:
    """What a table keeps of ids."""
    return scramble(ids.view(np.uint64))


@inline
def _slot_of(entries: Array, key: int) -> int:
    """The key's slot, or else the free one that it would take. The size is a power of two."""
    slot = np.int64((np.uint64(key) >> np.uint64(32)) * np.uint64(entries.size) >> np.uint64(32))
    while entries[slot].key != np.uint64(0) and entries[slot].key != np.uint64(key):
        slot = (slot + 1) & (entries.size - 1)
    return int(slot)


@inline
def _is_known(entry: Any, oldest: int) -> bool:
    return bool(entry.key != np.uint64(0) and max(entry.number, -1 - entry.number) >= oldest)


@kernel
def _move(entries: Array, table: Array) -> None:
    for old in entries:
        new = table[_slot_of(table, old.key)]
        new.key, new.number, new.label, new.time = old.key, old.number, old.label, old.time


@kernel
def _add_labels(
    entries: Array,
    n_used: Array,
    oldest: int,
    rows: Array,
    keys: Array,
    labels: Array,
    times: Array,
    n_events: int,
    found: Array,
) -> None:
    for row in rows:
        entry = entries[_slot_of(entries, keys[row])]
        if not _is_known(entry, oldest):
            n_used[0] += entry.key == np.uint64(0)
            entry.key, entry.number, entry.label = keys[row], -1 - n_events, np.nan
        is_first = entry.label != entry.label
        found[row] = max(entry.number, NO_ROW) if is_first else REPEATED
        if is_first or (entry.number < 0 and times[row] < entry.time):
            entry.label, entry.time = labels[row], times[row]


@kernel
def _add_rows(
    entries: Array,
    n_used: Array,
    oldest: int,
    rows: Array,
    keys: Array,
    numbers: Array,
    are_kept: bool,
    found: Array,
) -> None:
    for row in rows:
        entry, own = entries[_slot_of(entries, keys[row])], found[row]
        own.number, own.label = NO_ROW, np.nan
        if _is_known(entry, oldest):
            own.number, own.label, own.time = max(entry.number, NO_ROW), entry.label, entry.time
            entry.number = numbers[row] if numbers[row] >= 0 else entry.number
        elif are_kept and keys[row] != np.uint64(0):
            n_used[0] += entry.key == np.uint64(0)
            entry.key, entry.number, entry.label = keys[row], numbers[row], np.nan
