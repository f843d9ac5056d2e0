"""The label join. `maturing` has its rules; this holds its state."""

import contextlib
import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from ...errors import InputError
from ...notices import Notices
from ...settings import Settings
from ...streams.columns.instants import later_by
from ...streams.columns.targets import Labels, target_of
from ...streams.first_rows import FirstRows
from ...streams.rows import NO_INSTANT, NO_LABEL, Codes, Schema
from ...streams.rows.limits import MAX_CLASSES, MAX_TARGET
from ...streams.values import Label, Notation, as_number, loaded_label, name_of, stored_label
from ...support import Array, listing, quoted, require, within
from ...trees.binning.summary import StreamSummary
from ..file import codec
from . import maturing
from .clock import Timed
from .fairness import USUAL, USUAL_ROWS, Samples
from .maturing import (
    COUNTS,
    DUE,
    END,
    EVENT,
    EXPIRY,
    LABEL,
    NEVER,
    ROW,
    STEP,
    TOTALS,
    JoinState,
    Outcomes,
)
from .problems import problem_of
from .records import let_go, new_records

MOST_ROWS = 10_000_000  # That wait in a run or in Python. Beyond, the oldest row's time is up.
REMEMBERED_IDS = 1_000_000  # Of the latest events there, besides those that wait.

_TICKS_IN_A_TTL = 128
_FIRST_SIZE, _COPIED_AT_ONCE, _EVENTS_IN_MEMORY = 1024, 2**16, 2**20
_GAP = (
    "the rows that were taken over with the model will not be learned, since the new events begin "
    "after a pause and their labels of that time have not come. To avoid that, send those first"
)


def label_steps(numbers: Array, labels: Array, times: Array | int = NO_INSTANT) -> Array:
    steps = np.zeros(numbers.size, STEP)
    steps["kind"], steps["number"], steps["time"], steps["label"] = LABEL, numbers, times, labels
    return steps


def with_labels_at(steps: Array, places: Array, labels: Array) -> Array:
    """Events' steps, with each of the `labels` after so many of them."""
    whole = np.dtype((np.void, steps.itemsize))  # Else each field is moved by itself.
    return np.insert(steps.view(whole), places, labels.view(whole)).view(steps.dtype)


def last_places(steps: Array, rows: Array) -> Array:
    """After how many of these events the labels of some of them are still in time."""
    marks = np.maximum.accumulate(steps["time"])
    found: Array = np.maximum(marks.searchsorted(steps["number"][rows], "right"), rows + 1)
    return found


def expiry_step(n_events: int) -> Array:
    """The time is up for the first so many events."""
    return np.array([(EXPIRY, 0, n_events, NO_INSTANT, np.nan)], STEP)


def end_step(time: int) -> Array:
    return np.array([(END, 0, 0, time, np.nan)], STEP)


class LabelJoin:
    """A label is a float64 here: a number, or a code in `classes`. NaN is none."""

    def __init__(self, settings: Settings, may_use_disk: bool) -> None:
        self._settings, self._may_use_disk = settings, may_use_disk
        self.is_numeric = target_of(settings).is_numeric
        self.classes, self.raw_labels = Codes(), dict[str, Label]()
        totals = np.zeros(1, TOTALS)
        totals["watermark"] = totals["last_tick"] = NO_INSTANT
        totals["most_rows"], totals["default"] = MOST_ROWS + 1, np.nan
        self._state = JoinState(totals, Samples.empty(), np.zeros(_FIRST_SIZE, ROW))
        self._labelled: list[Array] | None = None  # The rows to make wait again, after a failure.
        self._n_known_abandoned = 0
        self.arrived = np.zeros(0, DUE)  # The labels that became known as the last rows fell due.

    def _total(self, name: str) -> int:
        return int(self._state.totals[name][0])

    @property
    def n_events(self) -> int:
        return self._total("n_events")

    @property
    def tail(self) -> int:
        """No row before this one is needed any more."""
        return self._total("tail")

    @property
    def n_waiting(self) -> int:
        """The rows that wait for a label, or for their turn."""
        return self._total("pending") + self._total("held")

    @property
    def watermark(self) -> int:
        return self._total("watermark")

    @property
    def has_more(self) -> bool:
        """Whether rows may be due that had no room."""
        return bool(self._total("has_more"))

    @property
    def knows_usual_labels(self) -> bool:
        return bool(self._state.samples.counts[USUAL].any())

    def begin_at(self, n_events: int, n_expired: int) -> None:
        """So many events have come and gone already."""
        for name in ("tail", "head", "frontier", "n_events"):
            self._state.totals[name] = n_events
        self._state.totals["expired"] = n_expired

    def start_from(self, schema: Schema, summary: StreamSummary) -> None:
        """Take the classes that a model has learned as the usual ones."""
        if self.is_numeric or not (names := schema.classes.names):
            return
        sample, [totals] = summary.rows, summary.rows.counts
        counts = np.bincount(sample.labels[: sample.n_kept], minlength=len(names)) + 0.01
        if len(names) == 2 and totals["n_offered"]:  # The sample may lack a rare class.
            counts = np.array([totals["n_of_first_class"], totals["n_offered"]]) + 0.01
            counts[1] -= counts[0] - 0.01
        scale = min(summary.n_rows, USUAL_ROWS) / counts.sum()
        self.note_learned(self.codes_of(names, schema.raw_labels), scale * counts)

    def note_learned(self, labels: Array, weights: Array | float = 1.0) -> None:
        """Count rows that were learned with their labels, and never waited."""
        if not self.is_numeric:
            sizes, counts, _ = self._state.samples
            np.add.at(counts[USUAL], labels.astype(np.intp), weights)
            n = float(np.broadcast_to(weights, labels.shape).sum())
            sizes["n_rows"][USUAL] += n
            sizes["n_labels"][USUAL] += n

    def follow_settings(self, is_by_arrival: bool = False, most_rows: int = MOST_ROWS) -> None:
        """Put the settings' rules in force. A restored state has those that it was made under."""
        settings, totals = self._settings, self._state.totals
        ttl = settings.ttl
        totals["tick"] = max(1, round(ttl.seconds * 10**6 / _TICKS_IN_A_TTL)) if ttl else 0
        totals["is_by_arrival"] = is_by_arrival or settings.label_order == "arrival"
        totals["default"], totals["most_rows"] = self.default_label(), most_rows + 1
        usual = self._state.samples.counts[USUAL]
        if usual.any() and not np.isnan(default := totals["default"][0]):
            totals["share_of_others"] = 1 - usual[int(default)] / usual.sum()
        totals["has_more"] |= totals["held"] > 0  # Other rules may let those go.

    @property
    def default(self) -> float:
        """The `default_label` that is in force."""
        return float(self._state.totals["default"][0])

    def default_label(self) -> float:
        if (text := self._settings.label_default) is None:
            return np.nan
        if self.is_numeric:
            number = as_number(text)
            if number is None or abs(number) > MAX_TARGET:
                raise InputError(f"--label-default must be a number here, not {quoted(text)}")
            return float(number)
        if (code := self.classes.find_loosely(text)) is not None:
            return code
        if np.count_nonzero(self._state.samples.counts[USUAL]) > 1:
            known = listing(self.classes.names)
            raise InputError(f"--label-default {quoted(text)} is none of the classes {known}")
        if not (name := name_of(text, Notation())):
            raise InputError(f"--label-default {quoted(text)} stands for a missing value")
        return float(self.codes_of([name], {})[0])

    def codes_of(self, names: Sequence[str], given: Mapping[str, Label]) -> Array:
        """The code of each class, as a label. New ones are taken in."""
        new = [name for name in dict.fromkeys(names) if self.classes.find(name) is None]
        if len(self.classes.names) + len(new) > MAX_CLASSES:
            raise InputError(
                f"the labels have more than {MAX_CLASSES:,} classes, which is the limit. If they "
                "are quantities, use --task regression"
            )
        for name in new:
            if self.classes.find(name) is None:
                self.classes.add(name)
        codes = [self.classes.find(name) or 0 for name in names]
        for name, code in zip(names, codes, strict=True):
            if name in given:
                self.raw_labels.setdefault(self.classes.names[code], given[name])
        samples = self._state.samples.with_classes(len(self.classes.names))
        self._state = self._state._replace(samples=samples)
        return np.array(codes, np.float64)

    def labels_of(self, labels: Array, classes: Sequence[str], given: Mapping[str, Label]) -> Array:
        """A batch's labels as the join takes them."""
        if self.is_numeric:
            return labels
        table = np.full(len(classes) + 1, np.nan)
        used = np.flatnonzero(np.bincount(labels + 1, minlength=table.size)[1:])
        table[used] = self.codes_of([classes[code] for code in used.tolist()], given)
        found: Array = table[labels]
        return found

    def as_parsed(self, labels: Array) -> dict[str, Any]:
        """The join's labels as the fields of a `ParsedBatch`."""
        if self.is_numeric:
            return {"labels": labels.copy(), "classes": []}
        codes = np.nan_to_num(labels, nan=NO_LABEL).astype(np.int32)
        return {"labels": codes, "classes": [*self.classes.names], "raw_labels": self._typed()}

    def as_read(self, labels: Array) -> Labels:
        own = self.as_parsed(labels)
        return Labels(own["labels"], own["classes"])

    def as_given(self, labels: Array) -> list[Any]:
        """The join's labels as Python values."""
        if self.is_numeric:
            return list(labels.tolist())
        typed = self._typed(are_given=True)
        values = [typed.get(name, name) for name in self.classes.names]
        return [values[code] for code in labels.astype(np.intp).tolist()]

    def _typed(self, are_given: bool = False) -> dict[str, Label]:
        """A default that no label has had is a number or a truth value, unless labels are text."""
        typed, text = dict(self.raw_labels), self._settings.label_default
        are_text = any(type(x) in (str, bytes) for x in typed.values()) or not (typed or are_given)
        if text is not None and not are_text:
            with contextlib.suppress(ValueError):
                if type(value := json.loads(text.lower())) in (bool, int, float):
                    typed.setdefault(name_of(text, Notation()), value)
        return typed

    def event_steps(self, n_events: int, timed: Timed | None) -> Array:
        steps = np.empty(n_events, STEP)
        steps["kind"], steps["label"] = EVENT, np.nan
        steps["n_redated"] = 0 if timed is None else timed.n_redated
        steps["number"] = self._deadlines(timed)
        steps["time"] = NO_INSTANT if timed is None else timed.watermarks
        return steps

    def _deadlines(self, timed: Timed | None) -> Any:
        if timed is None or (ttl := self._settings.ttl) is None:
            return NEVER
        return np.where(timed.times == NO_INSTANT, NEVER, later_by(timed.times, ttl))

    def redate(self, numbers: Array, timed: Timed | None) -> None:
        """Give waiting rows their times afresh, when the clock or the ttl has changed."""
        rows, totals = self._state.rows, self._state.totals
        maturing.set_deadlines(self._state, numbers, self.event_steps(numbers.size, timed))
        totals["watermark"] = NO_INSTANT if timed is None else timed.watermarks[-1]
        totals["last_tick"], totals["has_more"] = totals["watermark"], 1
        let_go(rows)

    def take(self, steps: Array, room: int) -> Iterator[Array]:
        """Take the steps, and give the rows that fall DUE, about `room` at a time."""
        self._make_room(steps)
        while steps.size or self.has_more:
            n_taken, due = self._take(steps, room, takes_all=False)
            steps = steps[n_taken:]
            yield due

    def take_at_once(self, steps: Array, room: int) -> Array:
        """Take all the steps. Rows that are DUE beyond about `room` come with later calls."""
        self._make_room(steps)
        return self._take(steps, room, takes_all=True)[1]

    def _take(self, steps: Array, room: int, takes_all: bool) -> tuple[int, Array]:
        due, arrived = (
            np.empty(size := room + steps.size + 1, DUE),
            np.empty(size + steps.size, DUE),
        )
        arrived["number"][-1] = 0
        if self._labelled is not None:
            numbers = steps["number"][steps["kind"] == LABEL]
            self._labelled.append(numbers[self.waits(numbers)])
        stretch = self.n_events // _EVENTS_IN_MEMORY
        n_taken = maturing.take_steps(self._state, steps, Outcomes(due, arrived), room, takes_all)
        self.arrived = arrived[: arrived["number"][-1]]
        if self.n_events // _EVENTS_IN_MEMORY > stretch:  # Labels touch rows all over the ring.
            let_go(self._state.rows)
        return n_taken, due[: due["number"][-1]]

    def _make_room(self, steps: Array) -> None:
        self._make_room_from(self.tail, int(np.count_nonzero(steps["kind"] == EVENT)))

    def _make_room_from(self, first: int, n_new: int) -> None:
        old, tail, end = self._state.rows, self.tail, self.n_events
        if (n_rows := end - first + n_new) >= old.size:
            rows = new_records(1 << n_rows.bit_length(), ROW, self._may_use_disk)
            for start in range(tail, end, _COPIED_AT_ONCE):
                numbers = np.arange(start, min(start + _COPIED_AT_ONCE, end))
                rows[numbers % rows.size] = old[numbers % old.size]
                let_go(rows)
                let_go(old)
            self._state = self._state._replace(rows=rows)

    def waits(self, numbers: Array) -> Array:
        """Whether each of these rows has had no label, and has not left."""
        rows = self._state.rows
        found: Array = rows["status"][numbers % rows.size] == maturing.WAITING
        return found & (numbers >= self.tail)

    def upcoming(self, due: Array, first_rows: FirstRows | None) -> Array:
        """The rows that should help to settle a young model's kinds, before it learns the `due`."""
        if first_rows is None:
            return due[:0]
        numbers = np.arange(self.tail, min(self.n_events, self.tail + 2 * Settings.infer_rows))
        is_held = self._state.rows["status"][numbers % self._state.rows.size] == maturing.LABELLED
        is_held &= numbers >= self._total("head")
        numbers = np.union1d(due, numbers[is_held | self.waits(numbers)])
        return numbers[: first_rows.n_wanted(due.size, numbers.size)]

    def held_labels(self, numbers: Array) -> Array:
        """The labels of those rows that wait for their turn, and NaN for the others."""
        rows = self._state.rows[numbers % self._state.rows.size]
        is_held = (rows["status"] == maturing.LABELLED) & (numbers >= self._total("head"))
        return np.where(is_held, rows["label"], np.nan)

    def deadlines(self, numbers: Array) -> Array:
        found: Array = self._state.rows["deadline"][numbers % self._state.rows.size]
        return found

    def have_time(self, numbers: Array, deadlines: Array) -> Array:
        """Whether each of these rows could still wait."""
        found: Array = (numbers >= self._total("n_forced")) & (deadlines >= self.watermark)
        return found

    def take_back(self, undone: Array, waiting: Array, deadlines: Array, n_unlearned: int) -> None:
        """Forget the labels of the `undone` rows, of which those that are `waiting` wait again.

        A row that had been learned now counts as passed over, so its next label is due at once.
        """
        tail, first = self.tail, int(waiting.min(initial=self.tail))
        self._make_room_from(first, 0)
        totals, _, rows = self._state
        head, mask = self._total("head"), rows.size - 1
        rows["status"][np.arange(first, tail) & mask] = maturing.LEARNED_APART
        held = undone[undone >= head]
        held = held[rows["status"][held & mask] == maturing.LABELLED]
        rows["status"][np.append(held, waiting) & mask] = maturing.WAITING
        rows["deadline"][waiting & mask], rows["overtaken_at"][waiting & mask] = (
            deadlines,
            self.n_events,
        )
        labelled = np.flatnonzero(
            rows["status"][np.arange(head, self.n_events) & mask] == maturing.LABELLED
        )
        totals["tail"], totals["frontier"] = first, head + labelled.max(initial=-1) + 1
        totals["pending"] += np.union1d(held, waiting).size
        totals["held"] -= held.size
        totals["learned"] -= min(n_unlearned, self._total("learned"))
        totals["has_gaps"], totals["has_more"] = 0, 1

    def start_again(self, schema: Schema, summary: StreamSummary, kept: Array) -> None:
        """As `start_from`, forgetting the labels so far, and classes that only they have brought.

        `kept` are the labels that stay in force.
        """
        codes = [self.classes.find(name) or 0 for name in schema.classes.names]
        used = np.concatenate([codes, kept, self._state.totals["default"], [-1]])
        names = [] if self.is_numeric else self.classes.names[: int(np.nanmax(used)) + 1]
        self.classes = Codes(names)
        self.raw_labels = {
            name: self.raw_labels[name]
            for name in self.raw_labels
            if self.classes.find(name) is not None
        }
        self._state = self._state._replace(samples=Samples.empty().with_classes(len(names)))
        self.start_from(schema, summary)

    def are_late(self, numbers: Array) -> Array:
        """Whether a label for each of these rows would now be too late."""
        rows = self._state.rows
        is_past = rows["deadline"][numbers % rows.size] < self._total("watermark")
        found: Array = is_past | ~self.waits(numbers)
        return found

    @contextlib.contextmanager
    def undone_on_failure(self) -> Iterator[None]:
        totals, samples, _ = self._state
        before = totals.copy(), Samples(*(each.copy() for each in samples))
        n_classes, raw_labels = len(self.classes.names), dict(self.raw_labels)
        self._labelled = labelled = list[Array]()
        try:
            yield
        except BaseException:
            rows = self._state.rows
            for numbers in labelled:
                rows["status"][numbers % rows.size] = maturing.WAITING
            self._state, self.raw_labels = JoinState(*before, rows), raw_labels
            self.classes = Codes(self.classes.names[:n_classes])
            raise
        finally:
            self._labelled = None

    def warm_up(self) -> None:
        """Load the kernels that only a `problem` or `redate` needs."""
        maturing.set_deadlines(self._state, np.zeros(0, np.int64), np.zeros(0, STEP))
        maturing.is_unfair(self._state.samples)
        maturing.is_too_young(self._state)

    def counts(self) -> dict[str, int]:
        return {name: self._total(name) for name in COUNTS}

    def problem(self) -> str | None:
        """What is wrong with the labels, if they are unfair or have stopped coming."""
        return problem_of(self._state, self.classes.names)

    def state(self) -> dict[str, Any]:
        totals, samples, rows = self._state
        kept = rows[np.arange(self.tail, self.n_events) % rows.size]
        kept["label"][kept["status"] != maturing.LABELLED] = 0
        kept["overtaken_at"][max(self._total("frontier") - self.tail, 0) :] = 0
        let_go(rows)
        return {
            "rows": codec.encode(kept),
            "totals": codec.encode(totals),
            "samples": codec.encode(samples),
            "classes": list(self.classes.names),
            "raw_labels": {name: stored_label(label) for name, label in self.raw_labels.items()},
        }

    def take_over(self, state: Mapping[str, Any]) -> None:
        """Go on with the rows of another stream's join, but not with its account of the past."""
        self.restore(state)
        totals = self._state.totals
        totals["n_in_doubt"] = totals["last_label_at"] = self.n_events
        for name in {*COUNTS, "n_heard_of"} - {"pending", "held"}:
            totals[name] = 0

    def note_labels_cover_the_gap(self) -> None:
        """None of the rows that it has taken over is to be abandoned."""
        self._state.totals["n_in_doubt"] = 0

    def warn_of_gap(self, notices: Notices) -> None:
        """Once, after it has abandoned rows."""
        if (n := self._total("n_abandoned")) > self._n_known_abandoned:
            self._n_known_abandoned = n
            notices.warn(_GAP)

    def restore(self, state: Mapping[str, Any]) -> None:
        """Raise ValueError if the `state` is unsound."""
        totals = codec.decode(state["totals"], self._state.totals)
        samples, what = codec.decode(state["samples"], self._state.samples), "the label join"
        self.classes = Codes(list(map(str, state["classes"])))
        self.raw_labels = {name: loaded_label(*x) for name, x in state["raw_labels"].items()}
        require(totals.size == 1 and samples.sizes.size == 2, what)
        require(samples.counts.shape == (2, len(self.classes.names)), what)
        require(samples.lags.size == max(len(self.classes.names), 1), what)
        require(within(samples.lags.view("f8"), 0, 1e18), what)
        require(within(samples.counts, 0, 1e18) and within(samples.sizes.view("f8"), 0, 1e18), what)
        tail, head, frontier, end = (int(totals[x][0]) for x in TOTALS.names[:4])  # type: ignore[index]
        require(0 <= tail <= head <= end and 0 <= frontier <= end, what)
        kept = codec.decode(state["rows"], self._state.rows[:0])
        require(kept.size == end - tail, what)
        rows = new_records(max(_FIRST_SIZE, 1 << kept.size.bit_length()), ROW, self._may_use_disk)
        rows[np.arange(tail, end) % rows.size] = kept
        default = totals["default"][~np.isnan(totals["default"])]
        labels = np.append(default, kept["label"][kept["status"] == maturing.LABELLED])
        require(self.is_numeric or np.isin(labels, np.arange(len(self.classes.names))), what)
        self._state = JoinState(totals, samples, rows)
        self._n_known_abandoned = self._total("n_abandoned")
