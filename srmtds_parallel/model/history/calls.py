"""A call on a history; and the first calls, which are kept until they have settled its recipe."""

import dataclasses
from typing import Any, NamedTuple

import numpy as np

from ...notices import Notices
from ...settings import NO_TIME, Settings
from ...streams.columns import (
    IGNORED,
    NOMINAL,
    Plan,
    RawBatch,
    instants,
    kept_cells,
    planning,
    timing,
)
from ...streams.columns.name_hints import names_a_time
from ...streams.columns.naming import words_in
from ...streams.columns.targets import Labels
from ...streams.rows import DATETIME, are_numbers
from ...streams.rows.limits import MAX_FIRST_BYTES
from ...support import KnownNames, require, within
from .events import Events
from .overlap import Overlap

Rows = RawBatch | Events  # The latter only once there is a recipe.

_WHAT = "the history's first events"


class Call(NamedTuple):
    """Events, with their labels or not; or the labels of rows that were events earlier."""

    rows: Rows
    labels: Labels | None = None
    are_events: bool = True
    overlap: Overlap | None = None

    @property
    def n_rows(self) -> int:
        return self.rows.n_rows if isinstance(self.rows, RawBatch) else self.rows.times.size

    def part(self, rows: slice) -> "Call":
        """A copy, which shares no memory with a caller's table."""
        labels = self.labels and Labels(self.labels.values[rows].copy(), list(self.labels.classes))
        places, own = np.arange(*rows.indices(self.n_rows)), self.rows
        taken = own.take(places) if isinstance(own, Events) else kept_cells.rows_at(own, places)
        return self._replace(rows=taken, labels=labels)


def without_ignored(call: Call, plan: Plan, settings: Settings) -> Call:
    """A call as a model's file may hold it. The target and ignored columns have no part in it."""
    cells = call.rows
    assert isinstance(cells, RawBatch)
    known = KnownNames(cells.names)
    words = [*words_in(settings.ignore), plan.target, settings.target or ""]
    words += [name for name, kind in plan.stated.items() if kind == IGNORED]
    unwanted = set(map(known.find, words)) - {known.find(settings.time or "")}
    return call._replace(rows=kept_cells.without(cells, unwanted))


@dataclasses.dataclass
class FirstCalls:
    """A few events show whether there may be a time. More show which it is, as a file's would."""

    calls: list[Call] = dataclasses.field(default_factory=list)
    n_wanted: int = instants.LEAST_ROWS  # Events, before they are judged again.
    n_events: int = 0
    n_bytes: int = 0

    def copy(self) -> "FirstCalls":
        return dataclasses.replace(self, calls=list(self.calls))

    def keep(self, call: Call) -> None:
        assert isinstance(call.rows, RawBatch)
        self.calls.append(call)
        if call.are_events:
            self.n_events += call.n_rows
            self.n_bytes += call.rows.n_bytes(call.n_rows)

    def drop_labels_after(self, n_calls: int) -> None:
        later = self.calls[n_calls:]
        self.calls[n_calls:] = [call._replace(labels=None) for call in later if call.are_events]

    @property
    def is_full(self) -> bool:
        return self.n_events >= instants.MOST_ROWS or self.n_bytes >= MAX_FIRST_BYTES

    def cells(self, with_labelled: bool = False) -> RawBatch:
        """The events' cells, and perhaps those of the rows that were given labels later."""
        rows = (call.rows for call in self.calls if call.are_events or with_labelled)
        return kept_cells.merged([each for each in rows if isinstance(each, RawBatch)])

    def judged(self, plan: Plan, settings: Settings, is_last: bool) -> Plan | None:
        """A plan with the events' kinds and any time. None if more events must tell."""
        cells, is_early = self.cells(), self.n_wanted < Settings.infer_rows and not is_last
        if not (is_early and _may_have_a_time(cells, plan, settings)):
            sample = planning.first_cells([cells], cells.n_rows, None)
            own = _kinds(cells, plan, settings)
            if found := timing.with_times(own, sample, settings, is_last or is_early, Notices()):
                return found
        self.n_wanted = min(max(2 * self.n_wanted, Settings.infer_rows), instants.MOST_ROWS)
        return None

    def with_classes(self, names: dict[str, str]) -> "FirstCalls":
        def renamed(labels: Labels) -> Labels:
            return labels._replace(classes=[names.get(name, name) for name in labels.classes])

        calls = [call._replace(labels=call.labels and renamed(call.labels)) for call in self.calls]
        return dataclasses.replace(self, calls=calls)

    def state(self) -> dict[str, Any]:
        calls = [
            [x.n_rows, x.labels and [x.labels.values.tolist(), x.labels.classes], x.are_events]
            for x in self.calls
        ]
        cells = kept_cells.packed(self.cells(with_labelled=True)) if calls else None
        return {"calls": calls, "cells": cells, "n_wanted": self.n_wanted}

    @staticmethod
    def restored(state: dict[str, Any], is_numeric: bool) -> "FirstCalls":
        """Raise ValueError or TypeError if the `state` is unsound."""
        first, start = FirstCalls(n_wanted=int(state["n_wanted"])), 0
        cells = kept_cells.unpacked(state["cells"]) if state["calls"] else None
        for n_rows, given, are_events in state["calls"]:
            assert cells is not None
            require(0 <= n_rows <= cells.n_rows - start and bool(given or are_events), _WHAT)
            rows = kept_cells.rows_at(cells, slice(start, start := start + n_rows))
            first.keep(Call(rows, given and _labels(given, n_rows, is_numeric), bool(are_events)))
        require(first.n_events < first.n_wanted <= instants.MOST_ROWS, _WHAT)
        return first


def _labels(stored: list[Any], n_rows: int, is_numeric: bool) -> Labels:
    values, classes = stored
    own = np.array(values, np.float64 if is_numeric else np.int32)
    require(own.shape == (n_rows,), _WHAT)
    require(are_numbers(own) or within(own, -1, len(classes) - 1), _WHAT)
    return Labels(own, list(map(str, classes)))


def with_kinds_and_time(cells: RawBatch, plan: Plan, settings: Settings) -> Plan:
    """The plan for a forecast's first call, which cannot wait for more rows."""
    sample = planning.first_cells([cells], instants.MOST_ROWS, None)
    found = timing.with_times(_kinds(cells, plan, settings), sample, settings, True, Notices())
    assert found is not None
    return found


def _may_have_a_time(cells: RawBatch, plan: Plan, settings: Settings) -> bool:
    if settings.time is not None or settings.datetime:
        return settings.time != NO_TIME
    return any(
        names_a_time(name) or plan.judge(name, column, cells.declared.get(name)).kind == DATETIME
        for name, column in zip(cells.names, cells.columns, strict=True)
    )


def _kinds(cells: RawBatch, plan: Plan, settings: Settings) -> Plan:
    """A model that has had no label yet knows neither its kinds nor, perhaps, its target."""
    known, stated = KnownNames(cells.names), dict(plan.stated)
    for flag, kind in planning.KIND_SETTINGS.items():
        stated |= {x: kind for x in map(known.find, words_in(getattr(settings, flag))) if x}
    series = filter(None, map(known.find, words_in(settings.series)))
    stated = dict.fromkeys(series, NOMINAL) | stated
    target = plan.target or known.find(settings.target or "") or ""
    stated[target] = IGNORED
    own = dataclasses.replace(
        plan, target=target, kinds=dict(stated), stated=stated, conventions={}
    )
    found = {
        name: own.judge(name, column[: Settings.infer_rows], cells.declared.get(name))
        for name, column in zip(cells.names, cells.columns, strict=True)
        if stated.get(name) != IGNORED
    }
    return dataclasses.replace(own.with_judgements(found), only_predicts=True)
