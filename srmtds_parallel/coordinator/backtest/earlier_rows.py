"""Telling which of a run's rows were in the backtests that it goes on from.

Files overlap, grow, or are given twice. Such rows would be tested after they were learned. So a
backtest's model knows its latest rows, and takes any older row for one that it has had.
"""

import collections
import dataclasses
from typing import NamedTuple

import numpy as np

from ...model.labels.join import REMEMBERED_IDS
from ...streams.rows import EVENT_TIME, ID, NO_INSTANT, ParsedBatch
from ...support import Array, require
from ..row_counts import IS_EARLIER

_WINDOW = 7 * 86_400 * 10**6
_N_AT_AN_END = 9  # The least time of so many rows stands for theirs, in case one is absurd.


class RowKeys(NamedTuple):
    keys: Array  # int64 (rows,): of each one's id and time
    times: Array  # int64 (rows,). A row without a time has that of the one before.
    oldest: int  # It has all rows from this time on.

    @staticmethod
    def none() -> "RowKeys":
        return RowKeys(np.zeros(0, np.int64), np.zeros(0, np.int64), int(NO_INSTANT))

    @property
    def end(self) -> int:
        return int(self.times[-1] if self.times.size else NO_INSTANT)


def _known(parsed: ParsedBatch, time_before: int) -> RowKeys | None:
    if not len(parsed) or not {EVENT_TIME, ID} <= parsed.stamps.keys():
        return None
    own = parsed.stamps[EVENT_TIME]
    times = np.append(time_before, own)
    timed = np.maximum.accumulate(np.where(times != NO_INSTANT, np.arange(times.size), 0))
    return RowKeys(parsed.stamps[ID] ^ own, times[timed[1:]], int(NO_INSTANT))


class EarlierRows:
    def __init__(self, known: RowKeys) -> None:
        """Raise ValueError if they are unsound."""
        require(known.keys.size == known.times.size, "the latest rows")
        self.known, self._keys, self._time = known, np.sort(known.keys), int(NO_INSTANT)

    def marked(self, parsed: ParsedBatch) -> ParsedBatch:
        if not self._keys.size or not (own := _known(parsed, self._time)):
            return parsed
        self._time, places = own.end, self._keys.searchsorted(own.keys)
        is_known = self._keys[places.clip(max=self._keys.size - 1)] == own.keys
        is_older = (own.times != NO_INSTANT) & (own.times < self.known.oldest)
        if not (is_earlier := is_known | is_older).any():
            return parsed
        return dataclasses.replace(parsed, stamps=parsed.stamps | {IS_EARLIER: is_earlier})


class RecentRows:
    """The rows for a run's own model to know."""

    def __init__(self, start: RowKeys) -> None:
        self._parts, self._oldest = collections.deque([start]), start.oldest
        self._n_rows = start.keys.size

    def add(self, parsed: ParsedBatch) -> None:
        if own := _known(parsed, self._parts[-1].end):
            self._parts.append(own)
            self._n_rows += len(parsed)
        while self._n_rows - self._parts[0].keys.size > REMEMBERED_IDS:
            self._n_rows -= self._parts.popleft().keys.size

    def known(self) -> RowKeys:
        keys = np.concatenate([each.keys for each in self._parts])[-REMEMBERED_IDS:]
        times = np.concatenate([each.times for each in self._parts])[-REMEMBERED_IDS:]
        if not (timed := times[times != NO_INSTANT]).size:
            return RowKeys.none()
        oldest = max(self._oldest, int(timed[-_N_AT_AN_END:].min()) - _WINDOW)
        if self._n_rows > REMEMBERED_IDS:
            first = int(timed[:_N_AT_AN_END].min())  # Some rows of that time may be forgotten.
            oldest = max(oldest, first + int(first < timed[-1]))
        is_kept = (times >= oldest) | (times == NO_INSTANT)
        return RowKeys(keys[is_kept], times[is_kept], oldest)
