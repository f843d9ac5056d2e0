"""A run's side of the `handover`: it takes over the rows of one backtest, and leaves its own."""

import hashlib
import math
from collections.abc import Iterator
from typing import Any

import msgpack

from ...evaluation.prequential import Prequential
from ...model import file, handover
from ...model.labels.join import LabelJoin, expiry_step
from ...notices import Notices
from ...settings import DECLARATIONS, Settings
from ...streams.columns.instants import later_by
from ...streams.rows import EVENT_TIME, NO_INSTANT, ParsedBatch
from ...support import plural, require
from ...support.values import Duration
from .arrivals import Arrivals
from .label_source import LabelSource

_HOUR = 3600 * 10**6
_SHARED_SETTINGS = ("id", "interval", "quantiles")  # The last two give predictions their columns.


class Leaving:
    """The rows that a finished backtest hands over."""

    def __init__(self, arrivals: Arrivals, prequential: Prequential, settings: Settings) -> None:
        self._arrivals, self._prequential = arrivals, prequential
        self._join = LabelJoin(settings, may_use_disk=True)
        self._join.restore(arrivals.join.state())
        if not settings.ttl:  # One row that never gets a label would keep all later ones.
            fitting = arrivals.fitting_ttl
            first = self._first_within(Duration.of(fitting) if fitting else settings.usual_ttl)
            for _ in self._join.take(expiry_step(first), handover.ROWS_AT_ONCE):
                pass
        self.n_waiting = self._join.n_waiting

    def _first_within(self, ttl: Duration) -> int:
        """The number of the oldest row that a service would still let wait."""
        join = self._arrivals.join
        for start, stop in self._spans(join):
            times = self._arrivals.rows(start, stop).stamps[EVENT_TIME]
            has_time = (times != NO_INSTANT) & (later_by(times, ttl) >= join.watermark)
            if has_time.any():
                return start + int(has_time.argmax())
        return join.n_events

    @staticmethod
    def _spans(join: LabelJoin) -> Iterator[tuple[int, int]]:
        for start in range(join.tail, join.n_events, handover.ROWS_AT_ONCE):
            yield start, min(start + handover.ROWS_AT_ONCE, join.n_events)

    def mark(self, run: dict[str, Any]) -> str:
        """The same run always gives the same one."""
        own = [run["settings"], run["position"], run["fingerprint"], self._join.watermark]
        return hashlib.sha256(msgpack.packb([*own, self._join.n_events])).hexdigest()

    def records(self, mark: str) -> Iterator[file.Body]:
        yield {"mark": mark, "join": self._join.state()}
        for span in self._spans(self._join):
            yield {"rows": self._arrivals.packed_rows(*span)} | self._prequential.waiting(*span)


def warn_of_later_labels(until: int | None, first: ParsedBatch, notices: Notices) -> None:
    """A model has had its backtest's labels `until` some time, which may be after its last row."""
    time = int(first.stamps[EVENT_TIME][0]) if EVENT_TIME in first.stamps else NO_INSTANT
    if until is not None and NO_INSTANT < time < until:
        hours = plural(math.ceil((until - time) / _HOUR), "hour")
        notices.warn(
            f"the model has had labels from up to {hours} after this run's first row, which "
            "flatters the figures for the rows of that time. Give each run only the labels up to "
            "its last row"
        )


def why_not_taken(then: dict[str, Any], settings: Settings) -> str | None:
    """Why a run cannot take over the rows of one that had the settings `then`, if it cannot."""
    if not (settings.labels and settings.prequential):
        return "it is no backtest with --labels"
    other = [x for x, own in settings.as_dict(*_SHARED_SETTINGS).items() if then[x] != own]
    return f"it has another {DECLARATIONS[other[0]].flag}" if other else None


def take_over(
    opened: handover.Opened,
    arrivals: Arrivals,
    prequential: Prequential,
    labels: LabelSource,
    counts_labels: bool,
) -> None:
    """Raise ValueError if the rows are unsound."""
    arrivals.take_over(opened.join)
    start = arrivals.join.tail
    for part in opened.parts:
        parsed = labels.labelled(handover.rows_in(part), start)
        if counts_labels:
            labels.count_taken_over(parsed)
        arrivals.take_waiting(parsed)
        prequential.restore_waiting(part, start, start := start + len(parsed))
    require(start == arrivals.join.n_events, "the waiting rows")
