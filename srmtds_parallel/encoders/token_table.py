"""The token table: what has been learned of each token, in bounded memory.

A token's hash picks a *bucket* of eight slots. Each slot keeps its token's whole hash, so a new
token never inherits another's weights. It takes the slot that has been used least and longest ago.
"""

from typing import NamedTuple

import numpy as np

from .._compile import inline, kernel
from ..support import Array, require, within
from ..trees.simd.hints import CACHE_LINE, fetch_ahead, prefetch

BUCKET, NO_SLOT = 8, -1
# An entry has these, and then a weight and a precision for each class.
N_USES, LAST_ROW, WEIGHTS = 0, 1, 2
_FIRST_SLOTS = 2**10
_MOST_USES = 8.0  # More do not protect a token for longer, so that those no longer in use give way.


class TokenTable(NamedTuple):
    keys: Array  # uint64 (slots,), a power of two of them; 0 where empty
    entries: Array  # float32 (slots, 2 + 2 * classes that there is room for)
    n_used: Array  # int64 (1,): slots
    owners: Array  # uint16 (slots,): 1 + the attribute whose score each adds to; 0 if none is known

    @staticmethod
    def empty(n_slots: int = 0, n_classes: int = 0) -> "TokenTable":
        entries = np.zeros((n_slots, WEIGHTS + 2 * n_classes), np.float32)
        keys, owners = np.zeros(n_slots, np.uint64), np.zeros(n_slots, np.uint16)
        return TokenTable(keys, entries, np.zeros(1, np.int64), owners)

    @property
    def n_classes(self) -> int:
        return int(self.entries.shape[1] - WEIGHTS) // 2

    def with_owners(self) -> "TokenTable":
        """An older file has none."""
        return (
            self if self.owners.size else self._replace(owners=np.zeros(self.keys.size, np.uint16))
        )

    def only(self, is_kept: Array) -> "TokenTable":
        """The least table that holds these slots' tokens."""
        if not (slots := np.flatnonzero(is_kept & (self.keys != 0))).size:
            return TokenTable.empty()
        size, keys = BUCKET, self.keys[slots].astype(np.int64)
        while np.bincount(firsts := keys & (size - BUCKET)).max() > BUCKET:
            if (size := 2 * size) > self.keys.size:  # Only a damaged table has such keys.
                return self
        slots, firsts = slots[np.argsort(firsts, kind="stable")], np.sort(firsts)
        new, places = (
            TokenTable.empty(size, self.n_classes),
            firsts + np.arange(slots.size) - firsts.searchsorted(firsts),
        )
        new.n_used[0] = slots.size
        for name in ("keys", "entries", "owners"):
            getattr(new, name)[places] = getattr(self, name)[slots]
        return new

    def validate(self) -> None:
        require(self.owners.size == self.keys.size, "the token table")
        n_slots, width = self.entries.shape
        is_sound = n_slots & (n_slots - 1) == 0 == n_slots % BUCKET and self.keys.size == n_slots
        require(is_sound and width >= WEIGHTS and width % 2 == 0, "the token table")
        require(n_slots > 0 or width == WEIGHTS, "the token table")
        require(self.n_used.tolist() == [np.count_nonzero(self.keys)], "the token table")
        require(within(self.entries[:, :WEIGHTS], 0, 1e19), "the token table")
        require(within(self.entries[:, WEIGHTS::2], -1e6, 1e6), "the tokens' weights")
        require(within(self.entries[:, WEIGHTS + 1 :: 2], 0, 1e6), "the tokens' weights")


def most_slots(n_classes: int, max_bytes: int) -> int:
    n_slots = max_bytes // (8 + 4 * (WEIGHTS + 2 * n_classes))
    return 1 << (max(n_slots, BUCKET).bit_length() - 1)


def with_room(table: TokenTable, n_classes: int, max_bytes: int, now: int) -> TokenTable:
    """The table, grown for `n_classes` and for more tokens if half full at row `now`."""
    room = max(table.n_classes, 2)
    while room < n_classes:
        room = room * 3 // 2
    is_crowded = 2 * table.n_used[0] > table.keys.size
    n_slots = max(table.keys.size * (2 if is_crowded else 1), _FIRST_SLOTS)
    new = TokenTable.empty(min(n_slots, most_slots(room, max_bytes)), room)
    _move_tokens(table, new, now)
    return new


@inline
def _first_slot(table: TokenTable, key: int) -> int:
    return int(np.int64(key) & (table.keys.size - BUCKET))


@inline
def find(table: TokenTable, key: int) -> int:
    """A key's slot. It reads the whole bucket, since a branch would stall the other keys' reads."""
    if table.keys.size == 0:
        return NO_SLOT
    first, found = _first_slot(table, key), 0
    for at in range(BUCKET):
        found = max(found, (at + 1) * (table.keys[np.uint64(first + at)] == np.uint64(key)))
    return first + found - 1 if found else NO_SLOT


@inline
def fetch_bucket(table: TokenTable, key: int) -> None:
    """Start loading the keys of a key's bucket, and its first entries."""
    first = _first_slot(table, key)
    prefetch(table.keys, first * table.keys.itemsize)
    prefetch(table.keys, (first + BUCKET - 1) * table.keys.itemsize)
    start = first * table.entries.strides[0]
    fetch_ahead(table.entries, start, start + 2 * CACHE_LINE)


@inline
def age_of(table: TokenTable, slot: int, now: int) -> float:
    """The number of rows since the slot's token was last learned."""
    return float(max(np.float32(now) - table.entries[slot, LAST_ROW], np.float32(0)))


@inline
def _worth(table: TokenTable, slot: int, now: int) -> float:
    return float(table.entries[slot, N_USES] / (1 + age_of(table, slot, now)))


@inline
def _least_worth(table: TokenTable, key: int, now: int) -> int:
    """The slot of the key's bucket that is to give way. Buckets fill from their start."""
    first = weakest = _first_slot(table, key)
    for slot in range(first, first + BUCKET):
        if table.keys[slot] == 0:
            return slot
    for slot in range(first + 1, first + BUCKET):
        weakest = slot if _worth(table, slot, now) < _worth(table, weakest, now) else weakest
    return weakest


@inline
def _clear_for(table: TokenTable, slot: int, key: int, owner: int) -> None:
    table.n_used[0] += table.keys[slot] == 0
    table.keys[slot], table.owners[slot] = key, owner
    for at in range(table.entries.shape[1]):
        table.entries[slot, at] = 0


@inline
def insert(table: TokenTable, key: int, owner: int, now: int) -> int:
    slot = _least_worth(table, key, now)
    _clear_for(table, slot, key, owner)
    return slot


@inline
def note_use(table: TokenTable, slot: int, now: int) -> None:
    table.entries[slot, N_USES] = min(table.entries[slot, N_USES] + 1, _MOST_USES)
    table.entries[slot, LAST_ROW] = now


@kernel
def _move_tokens(old: TokenTable, new: TokenTable, now: int) -> None:
    for slot in range(old.keys.size):
        if old.keys[slot] == 0:
            continue
        place = _least_worth(new, old.keys[slot], now)
        if _worth(new, place, now) < _worth(old, slot, now):
            _clear_for(new, place, old.keys[slot], old.owners[slot])
            for at in range(old.entries.shape[1]):
                new.entries[place, at] = old.entries[slot, at]
