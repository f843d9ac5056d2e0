"""Telling which of a run's rows were in the backtest that it goes on from.

Files overlap, grow, or are given twice. Such rows would be tested after they were learned.
"""

import dataclasses
from typing import NamedTuple

import numpy as np

from ...model import handover
from ...notices import Notices
from ...streams.rows import EVENT_TIME, ID, NO_INSTANT, ParsedBatch
from ...support import Array
from ..row_counts import IS_EARLIER

_N_FIRST = 9  # The oldest time is the median of so many, in case one is absurd.


class EarlierRows(NamedTuple):
    ids: Array  # int64, sorted: of the rows that were handed over,
    oldest: int  # and their times.
    latest: int

    @staticmethod
    def none() -> "EarlierRows":
        return EarlierRows(np.zeros(0, np.int64), int(NO_INSTANT), int(NO_INSTANT))

    @staticmethod
    def of(found: handover.Handover) -> "EarlierRows":
        with found.opened(Notices()) as opened:
            if not opened:
                return EarlierRows.none()
            stamps = [handover.rows_in(part).stamps for part in opened.parts]
            ids, times = (np.concatenate([own[x] for own in stamps]) for x in (ID, EVENT_TIME))
            first = np.sort(times[:_N_FIRST])
            return EarlierRows(
                np.unique(ids[ids != 0]), int(first[first.size // 2]), int(times.max())
            )

    def marked(self, parsed: ParsedBatch) -> ParsedBatch:
        if not self.ids.size or not {EVENT_TIME, ID} <= parsed.stamps.keys():
            return parsed
        times, ids = parsed.stamps[EVENT_TIME], parsed.stamps[ID]
        is_known = self.ids[self.ids.searchsorted(ids).clip(max=self.ids.size - 1)] == ids
        is_older = (times != NO_INSTANT) & (times < self.oldest)
        if not (is_earlier := is_older | (is_known & (times <= self.latest))).any():
            return parsed
        return dataclasses.replace(parsed, stamps=parsed.stamps | {IS_EARLIER: is_earlier})
