"""Alarms of a test-then-train run: the error has risen, or some columns have moved."""

import collections
from collections.abc import Callable
from typing import Any

import numpy as np

from ...model.file import codec
from ...streams.rows import DATETIME, TEXT, EncodedBatch, Schema
from ...support import Array, listing, require, share
from ..measures import Measure
from .columns import ColumnWatch
from .errors import ErrorWatch, watch_errors
from .moves import in_words, move_of

Alarm = dict[str, Any]
ERROR, COLUMNS = "error", "columns"
_MOST_ALARMS = 1000  # Of each kind. The latest are kept.
_MOST_MOVES = 3  # Columns of one alarm whose moves are put in words.


def describe(alarm: Alarm, measure: Measure) -> str:
    if alarm["kind"] == COLUMNS:
        told = list(map(in_words, alarm.get("moves") or ()))  # Older alarms have none.
        others = alarm["columns"][len(told) :]
        return "; ".join(told + ([f"{listing(others)} moved"] if others else []))
    return measure.describe_rise(alarm["before"], alarm["after"])


class Alarms:
    """Rows and errors each come in order, but the errors may lag behind."""

    def __init__(self, measure: Measure, n_rows: int, on_alarm: Callable[[Alarm], None]) -> None:
        """`n_rows` have been tested already."""
        self._measure, self._on_alarm = measure, on_alarm
        self._errors, self._columns = ErrorWatch.new(n_rows), ColumnWatch.new(n_rows)
        self._raised: dict[str, list[Alarm]] = {ERROR: [], COLUMNS: []}

    def take_rows(self, schema: Schema, batch: EncodedBatch) -> None:
        """Times always move on, and are not watched. A text is watched by its length."""
        values, kinds = batch.values, [attribute.event_kind for attribute in schema.attributes]
        if DATETIME in kinds or TEXT in kinds:
            values = values.copy()
            values[[kind == DATETIME for kind in kinds]] = np.nan
            for at in (at for at, kind in enumerate(kinds) if kind == TEXT):
                n_tokens = batch.tokens_of(at).counts
                values[at] = np.where(n_tokens > 0, n_tokens, np.nan)
        are_nominal = [attribute.categories is not None for attribute in schema.attributes]
        watch = self._columns = self._columns.with_columns(are_nominal)
        values, moves = np.ascontiguousarray(values), collections.defaultdict(list)
        for found in share(lambda part: watch.moves(part, values), len(values), values.size):
            for each in found:
                moves[each.row].append(each)
        watch.n_rows[0] += batch.labels.size
        for row, moved in sorted(moves.items()):
            moved.sort(key=lambda each: (-each.score, each.column))
            names = [schema.attributes[each.column].name for each in moved]
            told = [move_of(schema.attributes[x.column], x) for x in moved[:_MOST_MOVES]]
            self._raise(COLUMNS, row, moved[0].score, columns=names, moves=told)

    def restart_columns(self) -> None:
        self._columns = ColumnWatch.new(int(self._columns.n_rows[0]))

    def take_errors(self, errors: Array) -> None:
        """Take in each row's error: 0 or 1, or its size; NaN if the row had no prediction."""
        means, row = np.zeros(2), 0
        while row < errors.size:
            row = watch_errors(self._errors, self._measure.has_sizes, errors, row, means)
            if means.any():
                before, after = means.tolist()
                now = int(self._errors.n_rows[0])
                self._raise(ERROR, now, after - before, before=before, after=after)
                means[:] = 0

    def _raise(self, kind: str, row: int, size: float, **details: Any) -> None:
        none: Alarm = {"columns": [], "moves": [], "before": None, "after": None}
        self._raised[kind].append({"row": row, "kind": kind, "size": size} | none | details)
        del self._raised[kind][:-_MOST_ALARMS]
        self._on_alarm(self._raised[kind][-1])

    def raised(self) -> list[Alarm]:
        return sorted(self._raised[COLUMNS] + self._raised[ERROR], key=lambda alarm: alarm["row"])

    def state(self) -> dict[str, Any]:
        watches = {"errors": codec.encode(self._errors), "columns": codec.encode(self._columns)}
        return watches | {"raised": self.raised()}

    def restore(self, state: dict[str, Any], n_attributes: int) -> None:
        """Raise ValueError if a checkpoint's `state` is unsound."""
        self._errors = codec.decode(state["errors"], self._errors)
        self._columns = codec.decode(state["columns"], self._columns)
        self._errors.validate()
        self._columns.validate(n_attributes)
        for alarm in state["raised"]:
            numbers = [alarm["row"], alarm["size"], alarm["before"] or 0, alarm["after"] or 0]
            require(
                np.isfinite(numbers).all() and describe(alarm, self._measure) != "", "the alarms"
            )
            self._raised[alarm["kind"]].append(alarm)
