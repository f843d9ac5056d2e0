"""A run's side of the `handover`: it takes over the rows of one backtest, and leaves its own."""

import hashlib
from collections.abc import Iterator
from typing import Any

import msgpack
import numpy as np

from ...evaluation.prequential import Prequential
from ...model import file, handover
from ...model.handover import Handover
from ...model.labels.join import LabelJoin, expiry_step
from ...notices import Notices
from ...settings import Settings
from ...streams.columns.instants import later_by
from ...streams.rows import EVENT_TIME, ID, NO_INSTANT, ParsedBatch
from ...support import plural, require
from ...support.values import Duration
from .arrivals import Arrivals
from .label_source import LabelSource

_OF_ANSWERS = ("interval", "quantiles")  # These settings give predictions their columns.


class Leaving:
    """The rows that a finished backtest hands over."""

    def __init__(self, arrivals: Arrivals, prequential: Prequential, settings: Settings) -> None:
        self._arrivals, self._prequential, self._settings = arrivals, prequential, settings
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
        answers = self._settings.as_dict(*_OF_ANSWERS)
        yield {"mark": mark, "join": self._join.state(), "settings": answers}
        for span in self._spans(self._join):
            yield {"rows": self._arrivals.packed_rows(*span)} | self._prequential.waiting(*span)


def _why_not(
    found: Handover, settings: Settings, labels: LabelSource | None, first: ParsedBatch | None
) -> str | None:
    """Why a run cannot take the rows over, if it cannot."""
    if labels is None or not settings.prequential:
        return "only a backtest with --labels can give them theirs"
    with found.opened(Notices()) as opened:
        if not opened:
            return None
        if opened.head["settings"] != settings.as_dict(*_OF_ANSWERS):
            return "they were answered with another --interval or other --quantiles"
        if first is None:
            return None
        times = first.stamps.get(EVENT_TIME, np.zeros(0, np.int64))
        if not (times := times[times != NO_INSTANT]).size:
            return "the new rows have no event time"
        for at, rows in enumerate(map(handover.rows_in, opened.parts)):
            ids = rows.stamps[ID]
            is_earlier = not at and times[0] < rows.stamps[EVENT_TIME][0]
            if is_earlier or np.isin(first.stamps[ID], ids[ids != 0]).any():
                return "the new rows do not begin after them"
    return None


def can_take_over(
    found: Handover,
    settings: Settings,
    labels: LabelSource | None,
    first: ParsedBatch | None,
    notices: Notices,
) -> bool:
    """`first` are the run's first rows, unless it resumes."""
    if cause := _why_not(found, settings, labels, first):
        rows = plural(found.n_waiting, "row")
        notices.warn(f"this run leaves out the {rows} that wait in {found.path}, since {cause}")
    return not cause


def take_over(
    opened: handover.Opened,
    arrivals: Arrivals,
    prequential: Prequential,
    labels: LabelSource,
    counts_labels: bool,
) -> None:
    """Raise ValueError if the rows are unsound."""
    arrivals.take_over(opened.head["join"])
    start = arrivals.join.tail
    for part in opened.parts:
        parsed = labels.labelled(handover.rows_in(part), start)
        if counts_labels:
            labels.count(parsed)
        arrivals.take_waiting(parsed)
        prequential.restore_waiting(part, start, start := start + len(parsed))
    require(start == arrivals.join.n_events, "the waiting rows")
