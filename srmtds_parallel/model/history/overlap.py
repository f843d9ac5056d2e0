"""Rows to learn that a history holds already, as when a log is given again with more at its end."""

from typing import NamedTuple

import numpy as np

from ...streams.rows import NO_INSTANT
from ...support import Array
from .events import Events
from .latest import N_LATEST, LatestEvents, digests_of

OVERLAP = (
    "some rows are in the model's history already. Rows up to its end are not counted again, and "
    f"all but its last {N_LATEST:,} are learned without its features"
)
_LEAST_REPEATED, _LEAST_SHARE = 20, 0.9


class Overlap(NamedTuple):
    """The times of a history's last event and of its last labelled one, before such rows came."""

    end: int
    labelled_end: int

    def are_new(self, events: Events, places: Array) -> Array:
        """`places` are the events' among the latest ones."""
        is_at_the_end = (events.times == self.end) & (places < 0)
        are_new: Array = (events.times > self.end) | (events.times == NO_INSTANT) | is_at_the_end
        return are_new

    def lack_labels(self, times: Array) -> Array:
        """Whether the history has yet to get the labels of events with these times."""
        lack: Array = (times > self.labelled_end) | (times == NO_INSTANT)
        return lack


def starts_within(latest: LatestEvents, events: Events) -> bool:
    """Whether the first event is among the latest, or before them. One of the last time may only
    look like another, and so must be like the first of that time."""
    first = events.take(np.flatnonzero(events.times != NO_INSTANT)[:1])
    [time], digests, [last] = first.times, digests_of(first), latest.last_time
    if time == last["time"]:
        return bool(digests[0] == last["first"])
    return bool(time <= latest.times.min() or latest.places_of(digests)[0] >= 0)


def repeats_the_end(latest: LatestEvents, events: Events) -> bool:
    """Whether it has many events of the same stretch as the latest, and nearly all are those."""
    own = events.take(
        (events.times > latest.times.min()) & (events.times < latest.last_time["time"])
    )
    if own.times.size < _LEAST_REPEATED:
        return False
    return bool(np.mean(latest.places_of(digests_of(own)) >= 0) >= _LEAST_SHARE)
