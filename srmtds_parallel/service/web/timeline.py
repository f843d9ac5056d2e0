"""What happened in each interval of the last 10 minutes and 24 hours, for the service's page.

An interval holds sums over all of its time, so a short event shows in a long one too. Intervals
are written to the store, and outlive a restart.
"""

import contextlib
import dataclasses
import json
import math
import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from ...evaluation.metrics import Sums
from ...tasks.presenter import LiveMeasure
from ..learning.running_sums import RunningSums
from ..refusal import Refusal
from ..storage.store import EventStore
from .traffic import Counted, rates_of

SHORT, LONG = "10m", "24h"
SPANS = {SHORT: (2.0, 600.0), LONG: (300.0, 86_400.0)}  # Seconds of an interval, and of all.
RESTART, ROLLBACK = "restart", "rollback"
RECENT_LABELS = 1000
_LEAST_LABELS = 100  # A figure of fewer is noise, so it takes in earlier ones.
_IDLE_WRITE_SECONDS = 60.0


@dataclass
class Interval:
    start: float  # By the store's clock.
    end: float
    counted: Counted
    sums: Sums  # Of the labels that were scored in it,
    all_sums: RunningSums  # and of all up to its end.
    levels: dict[str, int]  # The highest.
    worst: float | None = None  # Figure, over any `RECENT_LABELS` in a row.
    mark: str | None = None  # What happened at its start.

    def encoded(self) -> str:
        return json.dumps([*(vars(self) | {"all_sums": self.all_sums.encoded()}).values()])

    @staticmethod
    def decoded(text: str) -> "Interval":
        start, end, counted, sums, all_sums, *rest = json.loads(text)
        return Interval(
            start, end, Counted(*counted), Sums(*sums), RunningSums.decoded(all_sums), *rest
        )


def figures_of(sums: Sums, measure: LiveMeasure) -> dict[str, Any]:
    def figure(total: float) -> float | None:
        if sums.weight <= 0:
            return None
        return math.sqrt(max(total, 0) / sums.weight) if measure.is_root else total / sums.weight

    own = {measure.key: figure(sums.model), measure.baseline_key: figure(sums.baseline)}
    return own | {"coverage": sums.covered / sums.bounded if sums.bounded else None}


def _added(first: Sums, second: Sums, times: float = 1) -> Sums:
    return Sums(*(a + times * b for a, b in zip(first, second, strict=True)))


def _reaching_back(intervals: Sequence[Interval], last: int, n_labels: int) -> Sums:
    """The sums of one interval, and of as much of those before as it takes to have `n_labels`."""
    sums, at = intervals[last].sums, last
    while sums.rows < n_labels and at and intervals[at].mark != ROLLBACK:
        if (earlier := intervals[at := at - 1].sums).rows:
            sums = _added(sums, earlier, min(1, (n_labels - sums.rows) / earlier.rows))
    return sums


class Timeline:
    """One thread adds to it, and any may read it."""

    def __init__(
        self, store: EventStore, measure: LiveMeasure, counted: Counted, sums: RunningSums
    ) -> None:
        """`counted` and `sums` are the totals as they stand."""
        self._store, self._measure, self._lock = store, measure, threading.Lock()
        self._intervals: dict[str, list[Interval]] = {span: [] for span in SPANS}
        for span, text in store.query("SELECT span, interval FROM timeline ORDER BY start"):
            self._intervals[span].append(Interval.decoded(text))
        ends = (own[-1].end for own in self._intervals.values() if own)
        now = store.clock.now()
        self._time = self._written_at = max([now, *ends])
        self._lead = self._time - now  # If the system's clock was set back while it was stopped.
        # Labels that were scored after the last write count in the first interval.
        earlier = [each.all_sums for each in self._intervals[LONG][-1:]]
        self._counted, self._sums = counted, min([sums, *earlier], key=lambda each: each.rows)
        self._mark = RESTART if self._intervals[LONG] else None
        self._is_active = True  # Whether there is more to write than idle time.

    def note_rollback(self, sums: RunningSums) -> None:
        with self._lock:
            self._sums, self._mark = sums, ROLLBACK

    def add(self, counted: Counted, sums: RunningSums, levels: dict[str, int]) -> None:
        """Take in the totals as they stand. Call this every second or so."""
        with self._lock:
            now = max(self._store.clock.now() + self._lead, self._time)
            # A new worker's sums are behind until it has caught up.
            sums = self._sums if sums.rows < self._sums.rows else sums
            news = counted.less(self._counted), sums.since(self._sums)
            latest = Interval(self._time, now, *news, sums, levels, None, self._mark)
            self._time, self._counted, self._sums, self._mark = now, counted, sums, None
            self._is_active |= bool(latest.mark or latest.sums.rows or news[0].totals["requests"])
            self._extend(SHORT, latest)
            self._extend(LONG, dataclasses.replace(latest, worst=self._recent_figure(latest)))
        if self._is_active or now - self._written_at >= _IDLE_WRITE_SECONDS:
            self._write()

    def _recent_figure(self, latest: Interval) -> float | None:
        short = self._intervals[SHORT]
        sums = _reaching_back(short, len(short) - 1, RECENT_LABELS) if latest.sums.rows else Sums()
        is_enough = round(sums.rows) >= RECENT_LABELS
        return figures_of(sums, self._measure)[self._measure.key] if is_enough else None

    def _extend(self, span: str, latest: Interval) -> None:
        own, (seconds, kept_seconds) = self._intervals[span], SPANS[span]
        if own and not latest.mark and own[-1].end - own[-1].start < 0.95 * seconds:
            last, worse = own.pop(), max if self._measure.is_loss else min
            latest = Interval(
                last.start,
                latest.end,
                last.counted.plus(latest.counted),
                _added(last.sums, latest.sums),
                latest.all_sums,
                {name: max(n, last.levels[name]) for name, n in latest.levels.items()},
                worse((x for x in (last.worst, latest.worst) if x is not None), default=None),
                last.mark,
            )
        own[:] = [each for each in [*own, latest] if each.end > latest.end - kept_seconds]

    def _write(self) -> None:
        changed = [
            (span, each.start, each.encoded())
            for span, own in self._intervals.items()
            for each in own
            if each.end >= self._written_at
        ]
        oldest = [(span, own[0].start) for span, own in self._intervals.items()]
        if self._store.failure:  # So small a write may work, and hide that the disk is full.
            return
        with contextlib.suppress(Refusal), self._store.transaction() as db:
            db.executemany("INSERT OR REPLACE INTO timeline VALUES (?, ?, ?)", changed)
            db.executemany("DELETE FROM timeline WHERE span = ? AND start < ?", oldest)
            self._written_at, self._is_active = self._time, False

    def _copy(self, span: str) -> list[Interval]:
        with self._lock:
            return list(self._intervals[span])

    def recent_sums(self) -> Sums:
        """Of the last `RECENT_LABELS` or so."""
        for own in map(self._copy, SPANS):
            sums = _reaching_back(own, len(own) - 1, RECENT_LABELS) if own else Sums()
            if round(sums.rows) >= RECENT_LABELS:
                break
        return sums

    def total(self, name: str) -> int:
        """One of the traffic's totals, over the last 24 hours."""
        return sum(each.counted.totals[name] for each in self._copy(LONG))

    def points(self, span: str) -> Iterator[dict[str, Any]]:
        """Times are by the system's clock."""
        own, skew = self._copy(span), self._store.clock.skew - self._lead
        for at, each in enumerate(own):
            sums = _reaching_back(own, at, _LEAST_LABELS) if each.sums.rows else Sums()
            recent = {"rows": round(each.sums.rows), "worst": each.worst} | figures_of(
                sums, self._measure
            )
            times = {"start": each.start + skew, "time": each.end + skew, "mark": each.mark}
            rates = rates_of(each.counted, each.end - each.start)
            yield times | rates | each.levels | {"recent": recent}
