"""The rows that `Model.observe` has answered, while they wait for `Model.label`."""

import operator
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from ..errors import InputError
from ..settings import Settings
from ..streams.columns import Plan, RawBatch, kept_cells
from ..streams.columns.objects import Values
from ..streams.columns.targets import Labels
from ..streams.columns.texts import are_rounded, read_ids
from ..streams.first_rows import FirstRows
from ..streams.rows import NO_INSTANT
from ..streams.values import Notation
from ..support import Array, require
from .handover import Waiting
from .history.calls import Call
from .labels.backlog import Backlog
from .labels.event_times import EventTimes
from .labels.ids import NO_ROW, REPEATED, IdTable
from .labels.join import REMEMBERED_IDS, LabelJoin, label_steps, last_places, with_labels_at
from .pipeline import Pipeline

_ROWS_AT_ONCE = 16_000
_NO_TIME = (
    "label_ttl and label_default count by the time of the events, and these rows have none that is "
    "in order. Name its column in `time`, or pass label_default='' to `Model.load`"
)


class Due(NamedTuple):
    """Rows to learn now."""

    cells: RawBatch
    labels: list[Any]
    contexts: list[bytes | None]
    upcoming: RawBatch | None  # See `FirstRows.review`.


def hashes_of(ids: Values) -> Array:
    if are_rounded(ids.column) is not None:
        raise InputError("the ids are floats, which have lost their last digits. Load them as text")
    if not (hashes := read_ids(ids.column, Notation(()))).all():
        raise InputError(f"ids, row {hashes.astype(np.bool_).argmin() + 1}: the id is missing")
    return hashes


class Events:
    def __init__(self, settings: Settings, model: Pipeline) -> None:
        self.join, self._ids = LabelJoin(settings, may_use_disk=False), IdTable(may_use_disk=False)
        self.join.start_from(model.schema, model.summary)
        self.join.follow_settings()
        self._settings, self._known_time = settings, model.schema.header.time
        self._times = EventTimes(settings, self._known_time)
        self._tracker = model.tracker
        self._start_at(0)
        self._counts = dict.fromkeys(["given", "matched", "repeated", "early", "repeated_ids"], 0)

    def _start_at(self, number: int) -> None:
        self._cells = Backlog[RawBatch](kept_cells.rows_at, number)
        self._contexts = Backlog[Array](operator.getitem, number)

    def check_time(self, cells: RawBatch, plan: Plan) -> None:
        """Refuse rows that could never be timed, though a setting counts on that."""
        times = self._times
        is_lacking = (
            times.is_searching and not self.join.n_events and not times.candidates(cells, plan)
        )
        if self._settings.ttl and not times.column and (is_lacking or not times.is_searching):
            raise InputError(_NO_TIME)

    def new_rows(self, ids: Array) -> Array:
        """The places of the ids that have not come before."""
        firsts = np.sort(np.unique(ids, return_index=True)[1])
        found: Array = firsts[self._ids.find(ids[firsts])["number"] == NO_ROW]
        self._counts["repeated_ids"] += ids.size - found.size
        return found

    def observe(self, cells: RawBatch, ids: Array, plan: Plan) -> Iterator[slice | Call | Array]:
        """Let new rows wait. In turn it gives rows to `answer`, and what `label` does."""
        join, first, n = self.join, self.join.n_events, ids.size
        if self._times.search(cells, plan):
            self._redate(plan)
        self._cells.put(n, cells)
        self._ids.oldest = min(join.tail, first - REMEMBERED_IDS)
        early = self._ids.add_rows(ids, first + np.arange(n), are_kept=True)["label"]
        has_label = np.flatnonzero(~np.isnan(early))
        self._counts["early"] += has_label.size
        self._counts["matched"] += has_label.size
        steps, start = join.event_steps(n, self._times.of(cells, plan)), 0
        labels = label_steps(first + has_label, early[has_label])
        steps = (
            with_labels_at(steps, last_places(steps, has_label), labels) if labels.size else steps
        )
        for due in join.take(steps, _ROWS_AT_ONCE):
            arrived = self._arrived(due[:0])
            for n_events in np.union1d(due["n_events"], arrived["n_events"]).tolist():
                if (stop := n_events - first) > start:
                    yield slice(start, start := stop)
                yield from self._outcomes(*(x[x["n_events"] == n_events] for x in (arrived, due)))
        if start < n:
            yield slice(start, n)
        self._drop_the_rest()

    def _arrived(self, none: Array) -> Array:
        return self.join.arrived if self._tracker and self._tracker.is_active else none

    def _outcomes(self, arrived: Array, due: Array) -> Iterator[Call | Array]:
        if arrived.size:
            cells, labels = self._cells_of(arrived["number"]), self.join.as_read(arrived["label"])
            yield Call(cells, labels, are_events=False)
        if due.size:
            yield due

    def _redate(self, plan: Plan) -> None:
        if (waiting := np.arange(self.join.tail, self.join.n_events)).size:
            self._times.search(cells := self._cells_of(waiting), plan)
            self.join.redate(waiting, self._times.of(cells, plan))

    def answer(self, contexts: list[bytes]) -> None:
        self._contexts.put(len(contexts), np.array(contexts, object))

    def label(self, ids: Array, given: Labels) -> Iterator[Call | Array]:
        """Take in labels. It gives those for the history, and the rows that are DUE."""
        labels = self.join.labels_of(given.values, given.classes, given.given)
        ids, labels = ids[~np.isnan(labels)], labels[~np.isnan(labels)]
        numbers = self._ids.add_labels(
            ids, labels, np.full(ids.size, NO_INSTANT), self.join.n_events
        )
        rows = np.flatnonzero(numbers >= 0)
        rows = rows[numbers[rows].argsort()]
        self._counts["given"] += ids.size
        self._counts["matched"] += rows.size
        self._counts["repeated"] += int(np.count_nonzero(numbers == REPEATED))
        for due in self.join.take(label_steps(numbers[rows], labels[rows]), _ROWS_AT_ONCE):
            yield from self._outcomes(self._arrived(due[:0]), due)
        self._drop_the_rest()

    def _drop_the_rest(self) -> None:
        self._cells.drop_before(self.join.tail)
        self._contexts.drop_before(self.join.tail)

    def _cells_of(self, numbers: Array) -> RawBatch:
        parts, places = self._cells.take(numbers)
        cells = kept_cells.merged([part for _, part in parts])
        return cells if places is None else kept_cells.rows_at(cells, places)

    def _contexts_of(self, numbers: Array) -> list[bytes | None]:
        parts, places = self._contexts.take(numbers)
        contexts = np.concatenate([part for _, part in parts])
        return list((contexts if places is None else contexts[places]).tolist())

    def rows(self, due: Array, first_rows: FirstRows | None) -> Due:
        numbers, labels = due["number"], self.join.as_given(due["label"])
        ahead = self.join.upcoming(numbers, first_rows)
        upcoming = self._cells_of(ahead) if ahead.size else None
        return Due(self._cells_of(numbers), labels, self._contexts_of(numbers), upcoming)

    def counts(self) -> dict[str, int]:
        given, matched, repeated, early, repeated_ids = self._counts.values()
        own = {"repeated": repeated, "early": early, "unknown": given - matched - repeated}
        return (
            self.join.counts() | own | {"repeated_ids": repeated_ids} | self._times.clock.counts()
        )

    def state(self) -> dict[str, Any]:
        join, numbers = self.join, np.arange(self.join.tail, self.join.n_events)
        state: dict[str, Any] = {
            "join": join.state(),
            "ids": self._ids.state(),
            "times": self._times.state(),
        }
        state |= {"counts": self._counts, "rules": self._rules}
        if not numbers.size:
            return state
        rows = {
            "cells": kept_cells.packed(self._cells_of(numbers)),
            "contexts": self._contexts_of(numbers),
        }
        return state | rows

    def restore(self, state: dict[str, Any], plan: Plan) -> None:
        """Raise ValueError if the `state` is unsound."""
        (join := self.join).restore(state["join"])
        n_classes = None if join.is_numeric else len(join.classes.names)
        self._ids.restore(state["ids"], join.n_events, n_classes)
        self._times.restore(state["times"])
        self._counts = {name: int(state["counts"][name]) for name in self._counts}
        self._start_at(join.tail)
        if "cells" in state:
            self._cells.put(int(state["cells"]["n_rows"]), kept_cells.unpacked(state["cells"]))
            self.answer(list(map(bytes, state["contexts"])))
        require(self._cells.end == self._contexts.end == join.n_events, "the waiting rows")
        join.follow_settings()
        if state["rules"] != self._rules:
            self._times = EventTimes(self._settings, self._times.column or self._known_time)
            self._redate(plan)

    def take_over(self, join: dict[str, Any], parts: Iterable[Waiting], plan: Plan) -> None:
        """Begin with a backtest's rows. Raise ValueError if they are unsound."""
        self.join.take_over(join)
        self._start_at(self.join.tail)
        for ids, cells, contexts in parts:
            self._ids.add_rows(ids, self._cells.end + np.arange(ids.size), are_kept=True)
            self._cells.put(ids.size, cells)
            self.answer(contexts)
        require(self._cells.end == self.join.n_events, "the waiting rows")
        self.join.follow_settings()
        self._redate(plan)

    @property
    def _rules(self) -> list[Any]:
        return [self._settings.time, list(self._settings.ttl or ())]
