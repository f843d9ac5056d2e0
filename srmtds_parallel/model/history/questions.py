"""Rows that are only asked about: they see a history and each other, and leave it as it was.

A row that is among the history's latest events gets the features that it had then. Any other row
from before the history's end is *past*. It sees an entity's record only if that ends before it, and
otherwise what the earlier rows asked about have shown.
"""

import numpy as np

from ...streams.rows import NO_INSTANT
from ...support import Array
from .events import Events
from .history import History
from .latest import digests_of

PAST = (
    "are from before the end of the model's history. They see nothing later than themselves, and "
    "so know less of their entities than new rows do"
)

_MOST_LATE = 60 * 10**6  # A row that is no later than this may still have been on its way.


class Questions:
    """The rows of one call or file. The history must not change while they are asked."""

    def __init__(self, history: History, n_rows: int = 0) -> None:
        assert history.latest is not None
        self._latest, self._draft = history.latest, history.draft(n_rows)
        self._end, self._watermark = history.clock.latest, history.clock.watermark
        self.n_past = 0
        self._n_repeated: int | None = None  # Of the rows at the last time, if all are asked again.

    def features(self, events: Events) -> Array:
        may_be_held = (events.times <= self._end) & (events.times != NO_INSTANT)
        if not may_be_held.any():
            return self._draft.answer(events, may_be_held)
        digests = digests_of(events)
        places = self._latest.places_of(digests)
        are_past = may_be_held & (events.times < self._first_new) | self._repeat(events, digests)
        features, others = self._latest.features[places], np.flatnonzero(places < 0)
        self.n_past += int(np.count_nonzero(are_past[others]))
        features[others] = self._draft.answer(events.take(others), are_past[others])
        return features

    @property
    def _first_new(self) -> int:
        """From this time on, a row that is not among the latest events is a new one."""
        first_known = int(self._latest.times.min()) + 1
        return min(self._watermark, max(self._end - _MOST_LATE, first_known))

    def _repeat(self, events: Events, digests: Array) -> Array:
        """The rows that repeat those of the last time, which may be more than the latest events."""
        [(time, n_events, first)] = self._latest.last_time.tolist()
        rows, repeats = np.flatnonzero(events.times == time), np.zeros(digests.size, np.bool_)
        if self._n_repeated is None and rows.size:
            self._n_repeated = 0 if digests[rows[0]] == first else n_events
        if self._n_repeated is not None:
            repeats[rows[: max(n_events - self._n_repeated, 0)]] = True
            self._n_repeated += rows.size
        return repeats
