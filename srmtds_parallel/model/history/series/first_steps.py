"""A forecast's first events, until they have shown its step. Their labels wait meanwhile."""

from typing import NamedTuple

import numpy as np

from ....streams.rows import NO_INSTANT
from ....support import Array, require
from ....support.values import Duration
from ..events import Events
from ..history import Arrived
from .grid import Grid

N_TIMES = 4  # Of one series, that settle the step.
_N_WATCHED = 256  # The first so many series.
_MOST_EVENTS = 2**21
_MIXER = np.uint64(0x9E3779B97F4A7C15)


def _keys(cells: Array) -> Array:
    keys = np.zeros(len(cells), np.uint64)
    for column in np.where(np.isnan(cells), np.nan, cells).T:
        keys = (keys ^ column.copy().view(np.uint64)) * _MIXER
    return keys


class FirstSteps(NamedTuple):
    keys: Array  # uint64: of the watched series, once for each of their different times
    times: Array
    labels: Arrived

    @staticmethod
    def none(n_columns: int) -> "FirstSteps":
        return FirstSteps(np.zeros(0, np.uint64), np.zeros(0, np.int64), Arrived.none(n_columns))

    def validate(self, n_columns: int) -> None:
        events, labels, places = self.labels
        events.validate(n_columns)
        is_sound = events.times.size == labels.size == places.size and np.isfinite(labels).all()
        require(is_sound and self.keys.size == self.times.size, "the first steps")

    def with_events(
        self, events: Events, n_entities: int, n_before: int
    ) -> tuple["FirstSteps", int]:
        """Also returns how many of the events come before the one that settles the step."""
        n = min(events.times.size, max(_MOST_EVENTS - n_before, 0))
        rows = np.flatnonzero(events.times[:n] != NO_INSTANT)
        keys = np.append(self.keys, _keys(events.cells[rows, :n_entities]))
        times, rows = np.append(self.times, events.times[rows]), np.append(self.times * 0, rows)
        distinct, firsts = np.unique(keys, return_index=True)
        kept = np.flatnonzero(np.isin(keys, distinct[firsts.argsort()[:_N_WATCHED]]))
        pairs = np.column_stack([keys[kept].view(np.int64), times[kept]])
        kept = kept[np.sort(np.unique(pairs, axis=0, return_index=True)[1])]
        order = keys[kept].argsort(kind="stable")
        ranks = np.arange(kept.size) - keys[kept][order].searchsorted(keys[kept][order])
        if (lasts := order[ranks == N_TIMES - 1]).size:
            kept = kept[: lasts.min() + 1]
            n = int(rows[kept[-1]])
        return self._replace(keys=keys[kept], times=times[kept]), n

    def grid(self, horizon: Duration) -> Grid:
        order = np.lexsort((self.times, self.keys))
        gaps = np.diff(self.times[order])[np.diff(self.keys[order]) == 0]
        return Grid.of(gaps, int(self.times[:1].sum()), horizon)
