"""The latest events of a history, by their digests: so that a row is known if it is asked again."""

from typing import NamedTuple

import numpy as np

from ..._compile import inline, kernel
from ...encoders.row_tokens import bits_of, mixed, one_way
from ...streams.rows import NO_INSTANT
from ...support import Array, record, require
from .events import Events

N_LATEST = 2**13
# The latest time, how many events have had it, and the digest of the first of those.
_LAST_TIME = record(time="i8", n_events="i8", first="i8")


class LatestEvents(NamedTuple):
    """Rings, in which an event's place is its number modulo N_LATEST."""

    digests: Array  # int64; 0 where none has come yet
    times: Array  # int64
    features: Array  # float32 (events, features)
    last_time: Array  # _LAST_TIME (1,)

    @staticmethod
    def new(n_features: int) -> "LatestEvents":
        features, last = np.zeros((N_LATEST, n_features), np.float32), np.zeros(1, _LAST_TIME)
        last["time"] = NO_INSTANT
        return LatestEvents(
            np.zeros(N_LATEST, np.int64), np.full(N_LATEST, NO_INSTANT), features, last
        )

    def add(self, events: Events, features: Array, n_before: int) -> None:
        _add(self, events, features, n_before)

    def places_of(self, digests: Array) -> Array:
        """The place of an event with each digest, or -1."""
        if digests.size == 1:
            return np.append(np.flatnonzero(self.digests == digests[0]), -1)[:1]
        order = self.digests.argsort(kind="stable")
        places = order[self.digests.searchsorted(digests, sorter=order).clip(max=N_LATEST - 1)]
        return np.where(self.digests[places] == digests, places, -1)

    def filled(self, n_events: int) -> "LatestEvents":
        digests, times, features = (ring[:n_events] for ring in self[:3])
        return LatestEvents(digests, times, features, self.last_time)

    def restored(self, n_events: int, n_features: int) -> "LatestEvents":
        """The whole rings of what was `filled`. Raise ValueError if that is unsound."""
        whole = LatestEvents.new(n_features)
        for ring, own in zip(whole.filled(n_events), self, strict=True):
            require(ring.shape == own.shape, "the history's latest events")
            ring[:] = own
        return whole


def digests_of(events: Events) -> Array:
    _fill_digests(events, digests := np.empty(events.times.size, np.int64))
    return digests


@inline
def _digest(events: Events, row: int) -> int:
    digest = events.times[row]
    for column in range(events.cells.shape[1]):
        cell = events.cells[row, column]
        digest = mixed(digest, bits_of(cell) if cell == cell else 1)
    return one_way(0, digest)


@kernel
def _fill_digests(events: Events, digests: Array) -> None:
    for row in range(digests.size):
        digests[row] = _digest(events, row)


@kernel
def _add(latest: LatestEvents, events: Events, features: Array, n_before: int) -> None:
    last, n = latest.last_time[0], events.times.size
    for row in range(n):
        if events.times[row] != last.time:
            last.time, last.n_events, last.first = events.times[row], 0, _digest(events, row)
        last.n_events += 1
        if row >= n - N_LATEST:
            place = (n_before + row) % N_LATEST
            latest.digests[place], latest.times[place] = _digest(events, row), events.times[row]
            for at in range(features.shape[1]):
                latest.features[place, at] = features[row, at]
