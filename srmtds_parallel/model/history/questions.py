"""Rows that are only asked about: they see a history and each other, and leave it as it was.

A row that is among the history's latest events gets the features that it had then. Any other row
sees no record that has a later event, and gets a spare one with what the other rows have shown.
"""

import numpy as np

from ...settings import Settings
from ...streams.columns.instants import Order
from ...streams.rows import NO_INSTANT
from ...support import Array
from .events import Events
from .history import History
from .latest import digests_of
from .steps import MOST_LATE

N_JUDGED = Settings.infer_rows  # So many first rows tell whether all must be sorted.
PAST = (
    "come after later events of their entities, in the model's history or among the rows before "
    "them. They see nothing later than themselves, and so know less than new rows in order of time "
    "do. To test on such rows, train with --no-history"
)
UNTIMED = "have no time, and so count in none of the history's windows"


def need_sorting(times: Array) -> bool:
    """Rows that are nearly in order are taken as they come, as they would be live."""
    first = times[:N_JUDGED][times[:N_JUDGED] != NO_INSTANT]
    return bool((first[1:] < first[:-1]).any()) and not Order.of(first).is_in_order


def are_any_untimed(events: Events) -> bool:
    """A row that could not be read has no cells either."""
    is_untimed = events.times == NO_INSTANT
    return bool(is_untimed.any() and not np.isnan(events.cells[is_untimed]).all())


class Questions:
    """The rows of one call or file. The history must not change while they are asked."""

    def __init__(self, history: History, n_rows: int = 0) -> None:
        assert history.latest is not None
        self._latest, self._draft = history.latest, history.draft(n_rows)
        self._end, self._watermark = history.clock.latest, history.clock.watermark
        self._n_repeated: int | None = None  # Of the rows at the last time, if all are asked again.
        self._has_untimed = False

    def warnings(self) -> list[str]:
        """Each goes on from "some rows"."""
        return [PAST] * bool(self._draft.n_diverted) + [UNTIMED] * self._has_untimed

    def features_of_all(self, events: Events) -> Array:
        """For rows in any order."""
        if events.times.size < 2 or not need_sorting(events.times):
            return self.features(events)
        order = events.times.argsort(kind="stable")
        return self.features(events.take(order))[order.argsort()]

    def features(self, events: Events) -> Array:
        self._has_untimed |= are_any_untimed(events)
        may_be_held = (events.times <= self._end) & (events.times != NO_INSTANT)
        if not may_be_held.any():
            return self._draft.answer(events, may_be_held)
        digests = digests_of(events)
        places = self._latest.places_of(digests)
        are_past = may_be_held & (events.times < self._first_new) | self._repeat(events, digests)
        features, others = self._latest.features[places], np.flatnonzero(places < 0)
        features[others] = self._draft.answer(events.take(others), are_past[others])
        return features

    @property
    def _first_new(self) -> int:
        """From this time on, a row that is not among the latest events is a new one."""
        first_known = int(self._latest.times.min()) + 1
        return min(self._watermark, max(self._end - MOST_LATE, first_known))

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
