"""A young model's first rows, which it keeps until they have settled the kinds of its columns.

A file is judged from its first rows before any is learned. Python's rows and the service's may come
one at a time. So after each call the rows so far are judged as a file of them would be, and if that
changes how an earlier cell is read, the model starts afresh and learns them again. Rows that wait
for their labels count too, as they would in a file.
"""

import dataclasses
import datetime
import json
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from ..notices import Notices
from ..settings import Settings
from ..support import Array, quoted, require
from .columns import IGNORED, NOMINAL, Column, Plan, RawBatch
from .columns.arrays import seconds_of, to_objects
from .columns.categories import read_categories
from .columns.converting import Tolerance, convert
from .columns.kept_cells import only_columns
from .columns.kinds import has_any_value
from .columns.numbers import MOST_EXACT
from .columns.objects import cells_of_values, plain_value, values_of
from .columns.samples import ENOUGH_ROWS, Judgement
from .columns.single_cells import PLAIN_YEARS
from .columns.times import holds_times, within_the_calendar
from .rows import NO_LABEL, EncodedBatch, ParsedBatch, Schema
from .rows.limits import MAX_FIRST_BYTES, MAX_TARGET
from .values import Notation

Cells = dict[str, Any]  # A row's values, in JSON's types. A missing one has no key.

_N_ROWS = Settings.infer_rows
_ROWS_BEFORE_NOTICES = 200  # If rows come a few at a time, an earlier judgement may not last.
_GROWTH = 1.25  # Waiting rows are judged again once there are so many times as many.
_NUMBER_BYTES = 8
_PLAIN_TYPES = frozenset([str, float, int, bool])
_SINGLE_TYPES = _PLAIN_TYPES | {type(None), np.float64, np.float32, np.int64, np.int32}


class Review(NamedTuple):
    first_rows: "FirstRows"  # With the new rows, which still lack their outcomes.
    plan: Plan
    is_overturned: bool  # The earlier rows must be learned again.


class _Standing(NamedTuple):
    judgement: Judgement
    until: float  # The number of rows up to which it holds.


class FirstRows(NamedTuple):
    cells: tuple[Cells, ...] = ()
    # Each row's outcome: the code of its class or its number, or NaN if it was not learned...
    labels: tuple[float, ...] = ()
    weights: tuple[float, ...] = ()
    contexts: tuple[bytes | None, ...] = ()  # ...and what it was predicted from, if it was.
    declared: Mapping[str, str] = {}  # By a column's type.
    n_bytes: int = 0
    standing: Mapping[str, _Standing] = {}
    steady: frozenset[str] = frozenset()  # The columns whose judgement no plain number can change.
    said: frozenset[str] = frozenset()  # Notices.
    n_judged_ahead: int = 0  # The kinds are those of so many rows, some of which were waiting.

    @property
    def n_learned(self) -> int:
        return sum(label == label for label in self.labels)

    @property
    def _is_full(self) -> bool:
        n_rows = max(len(self.cells), self.n_judged_ahead)
        return n_rows >= _N_ROWS or self.n_bytes >= MAX_FIRST_BYTES

    def as_data(self) -> "FirstRows":
        """Without the standing judgements, which only save time, and which cannot be pickled."""
        return self._replace(standing={}, steady=frozenset())

    def n_wanted(self, n_due: int, n_waiting: int) -> int:
        """How many of the waiting rows, among which are those due, to give `review` as upcoming."""
        n = min(n_waiting, _N_ROWS - len(self.cells))
        has_grown = len(self.cells) + n >= min(_GROWTH * self.n_judged_ahead, _N_ROWS)
        return n if n_waiting > n_due and has_grown else 0

    def review(
        self, batch: RawBatch, plan: Plan, notices: Notices, upcoming: RawBatch | None = None
    ) -> Review:
        """Judge the rows so far together with a batch that has the plan's names."""
        if upcoming:
            own = only_columns(upcoming, batch.names)
            ahead, plan, was_overturned = self._replace(n_judged_ahead=0).review(own, plan, notices)
            n_rows = _N_ROWS if ahead._is_full else len(ahead.cells)
            judged = self._replace(declared=ahead.declared, said=ahead.said, standing={})
            review = judged._replace(n_judged_ahead=n_rows).review(batch, plan, notices)
            return review._replace(is_overturned=was_overturned or review.is_overturned)
        columns = dict(zip(batch.names, batch.columns, strict=True))
        names = [name for name in batch.names if plan.stated.get(name) != IGNORED]
        n = min(batch.n_rows, _N_ROWS - len(self.cells))
        # No row needs to be kept.
        if n == _N_ROWS > self.n_judged_ahead and batch.n_bytes(n) < MAX_FIRST_BYTES:
            found = {x: plan.judge(x, columns[x][:n], batch.declared.get(x)) for x in names}
            self._announce(found, notices)
            return Review(FirstRows(({},) * n), plan.with_judgements(found), False)
        declared, rows = dict(self.declared), [Cells() for _ in range(n)]
        for name in names:
            column, mixed = columns[name][:n], batch.mixed.get(name)
            is_declared = name in batch.declared and not holds_times(column)
            if is_declared and has_any_value(column) and not self._has_values(name):
                declared.setdefault(name, batch.declared[name])
            if declared.get(name) == IGNORED and name not in plan.stated:
                if name not in plan.kinds:
                    found = {name: plan.judge(name, column, IGNORED)}
                    plan = plan.with_judgements(found)
                    self._announce(found, notices)
                continue
            for row, cell in zip(rows, _plain_cells(column, mixed and mixed[:n]), strict=True):
                if cell is not None:
                    row[name] = cell
        return self._replace(declared=declared)._review(rows, plan, notices)

    def review_row(self, row: Mapping[str, Any], plan: Plan, notices: Notices) -> Review | None:
        """A quicker `review` of one row. None unless it has plain values of known columns."""
        types, n_rows = set(map(type, row.values())), len(self.cells) + 1
        if types <= {float, int} and row.keys() <= self.steady:
            is_due = n_rows in (_ROWS_BEFORE_NOTICES, _N_ROWS)
            n_bytes = self.n_bytes + _NUMBER_BYTES * len(row)
            if not is_due and all(abs(x) <= MOST_EXACT for x in row.values()):
                grown = self._replace(cells=(*self.cells, dict(row)), n_bytes=n_bytes)
                return Review(grown, plan, False)
        if not all(type(x) in _SINGLE_TYPES or _is_a_time(x) for x in row.values()):
            return None
        cells = {name: plain_value(x) for name, x in row.items() if x is not None and x == x}
        for name in cells.keys() - self.standing.keys():
            if IGNORED not in (plan.stated.get(name), self.declared.get(name)):
                return None
            del cells[name]
        return self._review([cells], plan, notices)

    def _has_values(self, name: str) -> bool:
        return any(name in row for row in self.cells)

    def _review(self, rows: list[Cells], plan: Plan, notices: Notices) -> Review:
        n_bytes = self.n_bytes
        for at, row in enumerate(rows):
            if (n_bytes := n_bytes + _n_bytes(row)) >= MAX_FIRST_BYTES:
                rows = rows[: at + 1]
                break
        every, standing = (*self.cells, *rows), dict(self.standing)
        grown = self._replace(cells=every, n_bytes=n_bytes, standing=standing)
        has_crossed = len(self.cells) < _ROWS_BEFORE_NOTICES <= len(every)
        is_due = len(rows) >= ENOUGH_ROWS or has_crossed or grown._is_full
        found = {}
        for name in _names_in(every) if is_due else self._in_doubt(rows, len(every)):
            if len(every) <= self.n_judged_ahead and name in plan.kinds:
                continue
            column = values_of([row.get(name) for row in every]).column
            found[name] = judgement = plan.judge(name, column, self.declared.get(name))
            standing[name] = _Standing(judgement, len(every) + judgement.margin)
        if not found:
            return Review(grown, plan, False)
        judged = plan.with_judgements(found)
        changed = [name for name in found if judged.reading_of(name) != plan.reading_of(name)]
        for name in (name for name in changed if plan.kinds.get(name) == IGNORED):
            notices.warn(f"column {quoted(name)} is used after all, as {judged.kinds.get(name)}")
        # Another notice may not last, but a column never goes without one.
        is_late = is_due or len(every) > _ROWS_BEFORE_NOTICES
        due = {name: each for name, each in found.items() if is_late or each.kind == IGNORED}
        steady = frozenset(name for name, own in standing.items() if own.judgement.is_steady)
        grown = grown._replace(said=self._announce(due, notices), steady=steady)
        return Review(grown, judged, any(map(self._has_values, changed)))

    def _in_doubt(self, rows: list[Cells], n_rows: int) -> list[str]:
        """The columns whose judgement the new rows may change."""
        found = {}
        for row in rows:
            for name, cell in row.items():
                own = self.standing.get(name)
                if own is None or n_rows > own.until or not own.judgement.admits(cell):
                    found[name] = True
        return list(found)

    def _announce(self, found: Mapping[str, Judgement], notices: Notices) -> frozenset[str]:
        """Returns all that has been said by now."""
        said = [
            f"column {quoted(name)} {each.notice}" for name, each in found.items() if each.notice
        ]
        for notice in said:
            if notice not in self.said:
                notices.warn(notice)
        return self.said.union(said)

    def with_outcomes(
        self,
        labels: Sequence[float],
        weights: Sequence[float] = (),
        contexts: Sequence[bytes | None] = (),
    ) -> "FirstRows | None":
        """Take the outcomes of the reviewed batch. None once the kinds are settled."""
        if self._is_full:
            return None
        n = len(self.cells) - len(self.labels)
        return self._replace(
            labels=(*self.labels, *map(float, labels[:n])),
            weights=(*self.weights, *(weights[:n] or [1.0] * n)),
            contexts=(*self.contexts, *(contexts[:n] or [None] * n)),
        )

    def with_outcomes_of(
        self,
        parsed: ParsedBatch,
        is_learned: Array,
        batch: EncodedBatch | None,
        contexts: Sequence[bytes | None] = (),
    ) -> "FirstRows | None":
        """`batch` has those of the reviewed rows that are learned."""
        labels = np.full(len(parsed), np.nan)
        labels[is_learned] = batch.labels if batch else []
        weights = [] if parsed.weights is None else parsed.weights[:_N_ROWS].tolist()
        return self.with_outcomes(labels[:_N_ROWS].tolist(), weights, contexts)

    def again(
        self, plan: Plan, schema: Schema, notices: Notices
    ) -> tuple[ParsedBatch, list[bytes | None]]:
        """The rows that a `schema` has learned, as another plan reads them; and their contexts."""
        learned = [at for at, label in enumerate(self.labels) if label == label]
        rows = [self.cells[at] for at in learned]
        columns = {name: values_of([row.get(name) for row in rows]) for name in _names_in(rows)}
        batch = cells_of_values(columns, len(rows), lambda row: f"row {learned[row] + 1}")
        labels, weights = (np.array(each)[learned] for each in (self.labels, self.weights))
        parsed = dataclasses.replace(
            convert(batch, plan, notices, Tolerance.ANY),
            classes=list(schema.classes.names),
            labels=labels if schema.has_numeric_target else labels.astype(np.int32),
            weights=None if (weights == 1).all() else weights,
            raw_labels=schema.raw_labels,
            header=plan.header,
        )
        return parsed, [self.contexts[at] for at in learned]

    def state(self) -> dict[str, Any]:
        """The cells are JSON, since msgpack's integers end at 64 bits."""
        outcomes = {name: list(getattr(self, name)) for name in ("labels", "weights", "contexts")}
        cells = json.dumps(self.cells, sort_keys=True, separators=(",", ":"))
        own = {"declared": dict(sorted(self.declared.items())), "ahead": self.n_judged_ahead}
        return {"cells": cells} | own | outcomes

    @staticmethod
    def restored(state: Mapping[str, Any], schema: Schema) -> "FirstRows":
        """Raise ValueError or TypeError if the `state` is unsound."""
        cells, what = tuple(map(dict, json.loads(state["cells"]))), "the first rows"
        labels, weights = (tuple(map(float, state[name])) for name in ("labels", "weights"))
        contexts = tuple(each and bytes(each) for each in state["contexts"])
        require(len(cells) == len(labels) == len(weights) == len(contexts) < _N_ROWS, what)
        require(all(_is_plain(cell) for row in cells for cell in row.values()), what)
        require(all(0 <= weight < math.inf for weight in weights), what)
        codes = range(len(schema.classes.names))
        for label in (label for label in labels if label == label):
            require(abs(label) <= MAX_TARGET if schema.has_numeric_target else label in codes, what)
        declared = dict(state["declared"])
        require(set(declared.values()) <= {IGNORED, NOMINAL}, what)
        own = FirstRows(cells, labels, weights, contexts, declared, sum(map(_n_bytes, cells)))
        return own._replace(n_judged_ahead=int(state["ahead"]))


def _names_in(rows: Iterable[Cells]) -> list[str]:
    return list({name: None for row in rows for name in row})


def _n_bytes(row: Cells) -> int:
    return sum(len(cell) if type(cell) is str else _NUMBER_BYTES for cell in row.values())


def _is_plain(cell: Any) -> bool:
    is_list = type(cell) is list and all(type(item) is str for item in cell)
    return is_list or type(cell) in _PLAIN_TYPES


def _is_a_time(cell: Any) -> bool:
    """One that is written alike by itself and in a column, which moves a time that clocks skip."""
    is_a_time = isinstance(cell, datetime.datetime) and not getattr(cell, "nanosecond", 0)
    if not (is_a_time and cell.year in PLAIN_YEARS):
        return False
    moved = cell.astimezone(datetime.UTC).astimezone(cell.tzinfo) if cell.tzinfo else cell
    return bool(moved.utcoffset() == cell.utcoffset())


def _plain_cells(column: Column, mixed: list[Any] | None) -> list[Any]:
    """A column's values in JSON's types, which read as the column does."""
    kind = column.type
    if mixed is None and pa.types.is_dictionary(kind):
        return _plain_cells(column.dictionary_decode(), None)
    if mixed is None and isinstance(kind, pa.BaseExtensionType):
        codes, names = read_categories(column, Notation(()))
        return [None if code == NO_LABEL else names[code] for code in codes.tolist()]
    if mixed is None and pa.types.is_duration(kind):
        mixed = seconds_of(column).tolist()
    if mixed is None and pa.types.is_timestamp(kind):
        column = within_the_calendar(column)
    return list(map(plain_value, to_objects(column) if mixed is None else mixed))
