"""A backtest's labels, each handed to the join just before the first row that may know it."""

import dataclasses
import io
import itertools
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from ...model.file import codec
from ...model.labels.backlog import arrays_of, backlog_of_arrays, backlog_of_rows, rows_of
from ...model.labels.clock import EventClock, Timed
from ...model.labels.join import LabelJoin, end_step, label_steps, with_labels_at
from ...model.pipeline import Pipeline
from ...settings import Settings
from ...streams.columns.instants import later_by
from ...streams.rows import EVENT_TIME, ID, IDLE, LABEL_TIME, NO_INSTANT, ParsedBatch, is_labelled
from ...streams.rows.spool import Spool
from ...support import Array, require, within
from ...support.values import Duration
from ..tracking import RunHistory
from .agenda import AT_THE_TTL, FUTURE, Agenda

_N_LATEST = 3  # The clock of the labels is that of so late a one, in case the latest are absurd.
_DAY, _MARGIN, _MOST_DAYS = 86_400 * 10**6, 1.25, 3650
# A time with more rows than this, and so many times as many as all before it, is a *snapshot*.
_LEAST_SNAPSHOT, _SNAPSHOT_GROWTH = 250, 4


def _largest(so_far: Array, more: Array) -> Array:
    return np.sort(np.append(so_far, more[more > so_far[0]]))[-_N_LATEST:]


def _are_in_snapshots(numbers: Array, n_alike: Array) -> Array:
    """These rows may learn from each other's labels, where none of them is tested.

    Otherwise most rows would be learned as if identifiers and words had never told anything.
    """
    found: Array = n_alike >= np.maximum(_LEAST_SNAPSHOT, _SNAPSHOT_GROWTH * (numbers - n_alike))
    return found


class Round(NamedTuple):
    """Rows to predict, and between them rows to learn. See `Turns`."""

    asked: ParsedBatch
    turns: Array
    due: ParsedBatch
    numbers: Array
    oldest: int


class Arrivals:
    def __init__(self, settings: Settings, model: Pipeline, history: RunHistory | None) -> None:
        """A `history` gets the rows and their labels from here."""
        self.history, self._features = history, backlog_of_arrays()
        self._settings, self.join = settings, LabelJoin(settings, may_use_disk=True)
        self.join.start_from(model.schema, model.summary)
        # A delay that is the same for all rows favours no class, so no row need be held.
        self.join.follow_settings(is_by_arrival=not settings.joins_labels)
        self._clock = EventClock.new()
        self._rows = backlog_of_rows()
        self._agenda = Agenda()
        self._latest_labels = np.full(_N_LATEST, NO_INSTANT)
        self._longest_delays = np.zeros(_N_LATEST, np.int64)
        self._counts = {"early": 0, "untimed_labels": 0}
        self._has_only_dates = True  # Of the labels' times so far.

    def _counts_rows(self, parsed: ParsedBatch) -> bool:
        """Whether the delay is in rows. If the rows have a time, that takes the flag."""
        settings = self._settings
        is_stated = "label_delay" in settings.explicit and isinstance(settings.label_delay, int)
        is_stated = is_stated and not settings.horizon
        return EVENT_TIME not in parsed.stamps or (is_stated and LABEL_TIME not in parsed.stamps)

    def take(self, parsed: ParsedBatch) -> Iterator[Round]:
        times = parsed.stamps.get(EVENT_TIME)
        timed = None if times is None else self._clock.advance(times)
        marks = timed.watermarks if timed else np.zeros(1)
        set_back = np.flatnonzero(marks[1:] < marks[:-1]) + 1
        for start, stop in itertools.pairwise([0, *set_back, len(parsed)]):
            own = timed and Timed(*(each[start:stop] for each in timed))
            yield from self._take(parsed[start:stop] if len(set_back) else parsed, own)

    def _take(self, parsed: ParsedBatch, timed: Timed | None) -> Iterator[Round]:
        first, n = self.join.n_events, len(parsed)
        numbers = first + np.arange(n)
        if timed is None or self._counts_rows(parsed):
            marks = first + np.arange(n + 1)
            self._expect(numbers, parsed, numbers + int(self._settings.label_delay))
        else:
            marks = timed.watermarks
            after, stated = self._label_times(parsed, timed.times)
            if not self._settings.prequential:
                after = np.where(_are_in_snapshots(numbers, timed.n_alike), NO_INSTANT, after)
            self._expect(numbers, parsed, after, stated)
            self._redate(timed, first)
        self._keep_rows(parsed)
        some = self._agenda.pop_before(int(marks[-1]))
        places = np.maximum(
            np.searchsorted(marks, some["after"], "right"), some["number"] + 1 - first
        )
        is_now = places < marks.size
        self._agenda.add(some[~is_now])
        some, places = some[is_now], places[is_now]
        order = np.lexsort((some["number"], places))
        labels = label_steps(some["number"][order], some["label"][order])
        steps = with_labels_at(self.join.event_steps(n, timed), places[order], labels)
        yield from self._rounds(steps, parsed)

    def _keep_rows(self, parsed: ParsedBatch) -> None:
        wanted = (
            [EVENT_TIME, ID] if self._settings.hands_over else [EVENT_TIME] * bool(self.history)
        )
        stamps = {name: parsed.stamps[name] for name in wanted if name in parsed.stamps}
        history = None if self.history else parsed.history
        own = dataclasses.replace(parsed, kept={}, stamps=stamps, header=None, history=history)
        self._rows.put(len(parsed), own)

    def _soonest(self, times: Array) -> Array:
        """When the labels of rows at these times are known, at the earliest."""
        delay, horizon = self._settings.label_delay, self._settings.horizon
        soonest = later_by(times, Duration.of(delay)) if isinstance(delay, str) else times
        if horizon:  # A row that is just so much later knows them.
            ahead = np.where(times == NO_INSTANT, times, later_by(times, Duration.of(horizon)) - 1)
            soonest = np.maximum(soonest, ahead)
        return soonest

    def _deadlines(self, times: Array) -> Array:
        return later_by(times, self._settings.ttl or self._settings.usual_ttl)

    def _redate(self, timed: Timed, first: int) -> None:
        """No label waits for a time of its row that has proved absurd."""
        if not (rows := np.flatnonzero(timed.n_redated)).size:
            return
        labels = self._agenda.pop_all()
        labels = labels.take(labels["number"].argsort())
        bounds = labels["number"].searchsorted([first + rows - timed.n_redated[rows], first + rows])
        soonest, deadlines = self._soonest(timed.times[rows]), self._deadlines(timed.times[rows])
        for start, stop, least, deadline in zip(*bounds, soonest, deadlines, strict=True):
            own = labels[start:stop]
            stated = np.where(own["stated"] == AT_THE_TTL, deadline, own["stated"])
            own["after"] = np.minimum(own["after"], np.maximum(least, stated))
        self._agenda.add(labels)

    @property
    def labelled_until(self) -> int:
        """The time that the labels have reached, as far as they state theirs."""
        return int(self._latest_labels[0])

    @property
    def fitting_ttl(self) -> str | None:
        """A ttl that covers the labels' delays, if the usual one would not."""
        days = _MARGIN * int(self._longest_delays[0]) / _DAY
        is_long = self._longest_delays[0] > self._settings.usual_ttl.seconds * 10**6
        return f"{min(math.ceil(days), _MOST_DAYS)}d" if is_long else None

    def _label_times(self, parsed: ParsedBatch, times: Array) -> tuple[Array, Array | None]:
        """When the labels are known, and the times that are stated for them."""
        after, has_label = self._soonest(times), is_labelled(parsed.labels)
        if (stated := parsed.stamps.get(LABEL_TIME)) is not None:
            known = self._stated_times(parsed, stated, times)
            after = np.maximum(known, after)
            stated = np.where(stated == NO_INSTANT, AT_THE_TTL, known)
        delays = (after - times)[has_label & (times != NO_INSTANT)]
        self._longest_delays = _largest(self._longest_delays, delays)
        return after, stated

    def _stated_times(self, parsed: ParsedBatch, stated: Array, times: Array) -> Array:
        """A date stands for the end of its day, or the ttl within it; an empty time for the ttl."""
        has_label, is_untimed = is_labelled(parsed.labels), stated == NO_INSTANT
        own, ttl = parsed.stamps[EVENT_TIME], self._settings.ttl
        deadlines = self._deadlines(times)
        are_dates = (
            np.logical_and.accumulate(is_untimed | (stated % _DAY == 0)) & self._has_only_dates
        )
        self._has_only_dates = bool(are_dates[-1])
        ends = np.where(are_dates & ~is_untimed, stated + _DAY - 1, stated)
        self._counts["untimed_labels"] += int(np.count_nonzero(has_label & is_untimed))
        self._counts["early"] += int(np.count_nonzero(has_label & ~is_untimed & (ends < own)))
        self._latest_labels = _largest(self._latest_labels, ends[has_label])
        is_due_sooner = (stated <= deadlines) & (deadlines < ends) & bool(ttl)
        return np.where(is_untimed | is_due_sooner, deadlines, ends)

    def expect(self, numbers: Array, labels: ParsedBatch) -> None:
        """Labels that a topic has brought for earlier rows. They arrive with the next row."""
        stated = labels.stamps.get(LABEL_TIME, np.full(numbers.size, NO_INSTANT))
        self._expect(numbers, labels, stated, stated)

    def _expect(
        self, numbers: Array, parsed: ParsedBatch, after: Array, stated: Array | None = None
    ) -> None:
        labels = self.join.labels_of(parsed.labels, parsed.classes, parsed.raw_labels)
        rows = np.flatnonzero(~np.isnan(labels))
        new = np.empty(rows.size, FUTURE)
        new["after"], new["number"], new["label"] = after[rows], numbers[rows], labels[rows]
        new["stated"] = NO_INSTANT if stated is None else stated[rows]
        self._agenda.add(new)

    def while_idle(self) -> Iterator[Round]:
        """Labels that the last row could have known need not wait for the next."""
        some = self._agenda.pop_before(max(self._clock.watermark, NO_INSTANT + 1))
        some.sort(order="number")
        return self._rounds(label_steps(some["number"], some["label"]), IDLE)

    def finish(self) -> Iterator[Round]:
        """At the end of the input the last labels arrive."""
        last = self._agenda.pop_all()
        is_timed = self._latest_labels[-1] != NO_INSTANT
        steps = label_steps(
            last["number"], last["label"], last["after"] if is_timed else NO_INSTANT
        )
        return self._rounds(np.append(steps, end_step(self.labelled_until)), IDLE)

    def _rounds(self, steps: Array, parsed: ParsedBatch) -> Iterator[Round]:
        join = self.join
        first = start = join.n_events
        oldest = join.tail
        for due in join.take(steps, room=max(self._settings.batch_size, len(parsed))):
            numbers, stop, rows = due["number"].copy(), join.n_events, IDLE
            asked = self._with_history(parsed[start - first : stop - first], start)
            if due.size:
                labels = join.as_parsed(due["label"])
                rows = dataclasses.replace(self._waiting(numbers), header=None, **labels)
            turns = np.searchsorted(due["n_events"], np.arange(start, stop), "right")
            if due.size or turns.size:
                yield Round(asked, turns, rows, numbers, oldest)
            start, oldest = stop, join.tail
            self._rows.drop_before(oldest)
            self._features.drop_before(oldest)

    def _with_history(self, parsed: ParsedBatch, first: int) -> ParsedBatch:
        """Give the history the rows from number `first` on, and the labels that came among them."""
        if self.history is None:
            return parsed
        arrived = self.join.arrived
        labelled = rows_of(self._rows, arrived["number"]) if arrived.size else IDLE
        labels, places = self.join.as_read(arrived["label"]), arrived["n_events"] - first
        parsed = self.history.observe(parsed, labelled, labels, places)
        self._keep_features(parsed)
        return parsed

    def _keep_features(self, parsed: ParsedBatch) -> None:
        if self.history and parsed.history is not None:
            self._features.put(len(parsed), {"history": parsed.history})

    def _waiting(self, numbers: Array) -> ParsedBatch:
        rows = rows_of(self._rows, numbers)
        if self.history is None:
            return rows
        features = arrays_of(self._features, numbers, np.nan)["history"]
        return dataclasses.replace(rows, history=features)

    def counts(self) -> dict[str, int]:
        return self.join.counts() | self._counts | self._clock.counts()

    def rows(self, start: int, stop: int) -> ParsedBatch:
        return self._waiting(np.arange(start, stop))

    def packed_rows(self, start: int, stop: int) -> bytes:
        spool = Spool(file := io.BytesIO())
        if start < stop:
            spool.write(self.rows(start, stop))
        return file.getvalue()

    def take_over(self, join: dict[str, Any]) -> None:
        """Begin with an earlier run's join, whose rows must then come to `take_waiting`."""
        self.join.take_over(join)
        self.join.follow_settings()
        self._start_at(self.join.tail)

    def _start_at(self, number: int) -> None:
        self._rows, self._features = backlog_of_rows(number), backlog_of_arrays(number)

    def take_waiting(self, parsed: ParsedBatch) -> None:
        """Rows that were events in an earlier run, with the labels that this one has for them."""
        numbers = self._rows.end + np.arange(len(parsed))
        timed = self._clock.advance(parsed.stamps[EVENT_TIME])
        self.join.redate(numbers, timed)
        if (waits := self.join.waits(numbers)).any():
            own = parsed.where(waits)
            if is_labelled(own.labels).any():
                self.join.note_labels_cover_the_gap()
            self._expect(numbers[waits], own, *self._label_times(own, timed.times[waits]))
        self._keep_features(parsed)
        self._keep_rows(parsed)

    def state(self) -> dict[str, Any]:
        join = self.join
        return {
            "join": join.state(),
            "clock": codec.encode(self._clock),
            "future": codec.encode(self._agenda.in_order()),
            "latest": codec.encode(self._latest_labels),
            "longest": codec.encode(self._longest_delays),
            "has_only_dates": self._has_only_dates,
            "counts": self._counts,
            "rows": self.packed_rows(join.tail, join.n_events),
        }

    def restore(self, state: dict[str, Any]) -> None:
        """Raise ValueError if a checkpoint's `state` is unsound."""
        join, what = self.join, "the waiting rows"
        join.restore(state["join"])
        self._clock = codec.decode(state["clock"], self._clock)
        self._clock.validate()
        self._agenda.add(future := codec.decode(state["future"], np.zeros(0, FUTURE)))
        self._latest_labels = codec.decode(state["latest"], self._latest_labels)
        self._longest_delays = codec.decode(state["longest"], self._longest_delays)
        self._has_only_dates = bool(state["has_only_dates"])
        require(self._longest_delays.size == _N_LATEST, what)
        self._counts = {name: int(state["counts"][name]) for name in self._counts}
        self._start_at(join.tail)
        for parsed in Spool(io.BytesIO(state["rows"])).batches():
            self._keep_features(parsed)
            self._keep_rows(parsed)
        require(not self.history or self._features.end == join.n_events, what)
        require(self._rows.end == join.n_events and self._latest_labels.size == _N_LATEST, what)
        require(within(future["number"], 0, join.n_events - 1), what)
        require(
            join.is_numeric or np.isin(future["label"], np.arange(len(join.classes.names))), what
        )

    def restore_rows(self, data: bytes) -> None:
        """A checkpoint of format 3 has only the rows, whose labels are held back."""
        for parsed in Spool(io.BytesIO(data)).batches():
            require([not each.numbers.size for each in self.take(parsed)], "the waiting rows")

    def close(self) -> None:
        self._rows.close()
        self._features.close()
