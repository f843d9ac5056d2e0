"""Events as a history takes them: a time, and a number for each of the recipe's columns.

An identifier or a category is a hash of its text, so it means the same in every batch and route.
"""

import dataclasses
import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from ...notices import Notices
from ...streams.columns import IGNORED, NOMINAL, NUMERIC, Plan, RawBatch, from_texts
from ...streams.columns.converting import Tolerance, convert
from ...streams.columns.instants import SECONDS
from ...streams.columns.numbers import MOST_EXACT
from ...streams.columns.single_cells import hash_of, instant_of
from ...streams.columns.texts import may_be_rounded, read_identifiers
from ...streams.rows import EVENT_TIME, NO_INSTANT, ParsedBatch, TimeColumn, recode
from ...streams.values import Notation, meaning, name_of
from ...support import LONGEST_CACHED, Array, require
from .recipe import Tracked

_AS_WRITTEN = Notation(())


class Events(NamedTuple):
    times: Array  # int64 (n,): instants
    cells: Array  # float64 (n, columns); NaN is missing

    @staticmethod
    def none(n_columns: int) -> "Events":
        return Events(np.zeros(0, np.int64), np.zeros((0, n_columns)))

    @staticmethod
    def of(parsed: ParsedBatch, columns: Sequence[Tracked]) -> "Events":
        """A row that could not be read belongs to no entity."""
        cells = np.full((len(parsed), len(columns)), np.nan)
        places = {name: at for at, name in enumerate(parsed.names)}
        for out, column in zip(cells.T, columns, strict=True):
            if (at := places.get(column.name)) is not None:
                names, values = parsed.categories[at], parsed.values[at]
                out[:] = values if names is None else recode(values, _hashes_of(names))
        cells[np.isinf(cells)] = np.nan
        times = parsed.stamps.get(EVENT_TIME, np.full(len(parsed), NO_INSTANT))
        if parsed.bad is not None:
            cells[parsed.bad], times = np.nan, np.where(parsed.bad, NO_INSTANT, times)
        return Events(np.array(times), cells)

    @staticmethod
    def joined(parts: "Sequence[Events]") -> "Events":
        return Events(*map(np.concatenate, zip(*parts, strict=True)))

    def take(self, rows: slice | Array) -> "Events":
        return Events(self.times[rows], self.cells[rows])

    def validate(self, n_columns: int) -> None:
        require(self.cells.shape == (self.times.size, n_columns), "the history's events")


def _hashes_of(categories: list[str]) -> Array:
    return read_identifiers(from_texts(list(map(meaning, categories))), _AS_WRITTEN)


@functools.lru_cache(maxsize=2**12)
def _hash_of_category(name: str) -> float:
    return float(_hashes_of([name])[0])


class _Recipe(Protocol):
    @property
    def time(self) -> TimeColumn: ...

    @property
    def columns(self) -> tuple[Tracked, ...]: ...


class EventReader:
    """Reads a caller's rows by the recipe's kinds, since a model may have yet to learn its own."""

    def __init__(self, recipe: _Recipe, like: Plan) -> None:
        """`like` says how values are written."""
        self._recipe, columns = recipe, recipe.columns
        self._plan = Plan([recipe.time.name], "", like.notation, like.target_reader)
        self._plan.kinds = {column.name: column.kind for column in columns}
        self._plan.kinds[recipe.time.name] = IGNORED  # It is read as a stamp alone.
        self._plan.conventions = {column.name: column.convention for column in columns}
        self._plan.time, self._plan.reads_stamps, self._plan.is_closed = recipe.time, True, True

    def of_cells(self, cells: RawBatch) -> Events:
        """A cell that cannot be read counts as missing."""
        parsed = convert(self._plan.matched(cells), self._plan, Notices(), Tolerance.ANY)
        return Events.of(dataclasses.replace(parsed, bad=None), self._recipe.columns)

    def of_row(self, row: dict[Any, Any]) -> Events | None:
        """A quicker way for one row. None unless it has every column, with a plain value."""
        try:
            time = self._time(row[self._recipe.time.name])
            cells = [self._cell(column, row[column.name]) for column in self._recipe.columns]
        except KeyError:
            return None
        if time is None or None in cells or self._plan.notation.missing is not None:
            return None
        return Events(np.array([time]), np.array([cells], np.float64))

    def _time(self, cell: Any) -> int | None:
        if self._recipe.time.unit != SECONDS:
            return None if self._recipe.time.unit else instant_of(cell, self._recipe.time.clock)
        return round(cell * 1e6) if type(cell) in (int, float) and abs(cell) < 2**32 else None

    def _cell(self, column: Tracked, cell: Any) -> float | None:
        if cell is None:
            return math.nan
        if column.kind == NUMERIC:
            return cell if type(cell) in (int, float) and abs(cell) <= MOST_EXACT else None
        if column.kind != NOMINAL:
            found = hash_of(cell, self._plan.notation, is_text=False)
            return found and found[0]
        if type(cell) not in (str, int) or len(text := str(cell)) > LONGEST_CACHED:
            return None
        name = name_of(cell, self._plan.notation)
        return None if may_be_rounded(text) else _hash_of_category(name) if name else math.nan
