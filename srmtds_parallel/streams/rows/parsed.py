"""A batch: some rows as they were read, with their own dictionaries of categories and classes."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from ...support import Array, key, share
from ..values import Label
from .tokens import Tokens

NO_LABEL = -1

# The kinds of column that logged events have. A batch's value for a time is in minutes since 1970,
# and for the others it is a hash.
DATETIME, TEXT, HASHED = EVENT_KINDS = "datetime", "text", "hashed"
UNDATED = -1440.0 * 2**31  # The midnight of a time of day that has no date. No date is as early.


NO_INSTANT = np.iinfo(np.int64).min  # Which is also numpy's NaT.
# A row's *stamps* are for the label join: the instants of the event and of its label, and a hash
# of its id, which is 0 if it has none.
EVENT_TIME, LABEL_TIME, ID = "time", "label time", "id"


def are_numbers(labels: Array) -> bool:
    """A numeric target's labels are float64. Any other's are int32 codes of classes."""
    return labels.dtype.kind == "f"


def is_labelled(labels: Array) -> Array:
    """A mask of the rows that have a label. The others have NO_LABEL, or among numbers NaN."""
    return labels == labels if are_numbers(labels) else labels >= 0


def no_labels_like(labels: Array) -> Array:
    return np.full_like(labels, np.nan if are_numbers(labels) else NO_LABEL)


class TimeColumn(NamedTuple):
    """A column of instants, and how it is read."""

    name: str
    unit: str = ""  # Of bare numbers, unless their size tells it.
    order: str = ""  # Of dates such as 01/02/2024.
    clock: str = ""  # WALL_CLOCK if offsets are left out, so that hours are those of the place.


WALL_CLOCK = "wall"


class Header(NamedTuple):
    """The columns of a training table, as far as it has been read."""

    target: str = ""
    columns: tuple[str, ...] = ()  # In the table's order.
    left_out: frozenset[str] = frozenset()  # Those that will never be attributes.
    event_kinds: Mapping[str, str] = {}
    date_orders: Mapping[str, str] = {}  # Of the columns with dates such as 01/02/2024, once known.
    conventions: Mapping[str, str] = {}  # Of the columns that have one; see `Notation`.
    stated: Mapping[str, str] = {}  # The kinds that settings have named, which no value overrules.
    hashes_categories: bool = False  # Whether a nominal column is hashed too, once it has many.
    has_numeric_target: bool = False
    time: TimeColumn | None = None  # Of the events.

    def with_date_order(self, order: str | None) -> "Header":
        """A stated order holds for every column of times, whether or not a date has needed it."""
        if order is None:
            return self
        times = (name for name, kind in self.event_kinds.items() if kind == DATETIME)
        return self._replace(date_orders=dict.fromkeys(times, order))


class Fault(NamedTuple):
    """Why a row cannot be read."""

    cause: str
    remedies: tuple[str, ...] = ()  # Besides correcting the row.


@dataclass(frozen=True)
class ParsedBatch:
    names: list[str]
    categories: list[list[str] | None]  # For each column; None unless it is nominal.
    values: Array  # float64 (columns, rows): numbers, or places in `categories`; NaN is missing
    classes: list[str]
    labels: Array  # (rows,): int32 places in `classes`, or float64 numbers; see `is_labelled`
    weights: Array | None = None  # float64 (rows,)
    absent: float = np.nan  # The value of a column that the batch lacks: 0 in sparse input.
    bad: Array | None = None  # bool (rows,): rows that could not be read
    fault: Fault | None = None  # Of the first of them.
    kept: dict[str, Any] = field(default_factory=dict)  # Arrow columns to copy to the output.
    # Arrow columns of the times, identifiers and texts, if the rows may be handed over.
    cells: dict[str, Any] = field(default_factory=dict)
    is_complete: bool = False  # It is known that no value is missing.
    header: Header | None = None
    raw_labels: dict[str, Label] = field(default_factory=dict)  # By class, if they had types.
    tokens: dict[str, Tokens] = field(default_factory=dict)  # Of the text columns.
    stamps: dict[str, Array] = field(default_factory=dict)  # int64 (rows,) each
    history: Array | None = None  # float32 (rows, features): see `Schema.derived`
    # The order that a column's dates were read in, and from which row. A part has none of these.
    date_orders: dict[str, tuple[str, int]] = field(default_factory=dict)

    def __len__(self) -> int:
        return self.labels.size

    def __getitem__(self, rows: slice | Array) -> "ParsedBatch":
        """The rows of a slice, or at some indexes."""
        values = self.values[:, rows] if isinstance(rows, slice) else taken(self.values, rows)
        return dataclasses.replace(
            self,
            values=values,
            labels=self.labels[rows],
            weights=None if self.weights is None else self.weights[rows],
            bad=None if self.bad is None else self.bad[rows],
            kept={name: _rows_of(column, rows) for name, column in self.kept.items()},
            cells={name: _rows_of(column, rows) for name, column in self.cells.items()},
            tokens={name: tokens.take(rows) for name, tokens in self.tokens.items()},
            stamps={name: each[rows] for name, each in self.stamps.items()},
            history=None if self.history is None else self.history[rows],
            date_orders={},
        )

    def good_rows(self) -> Array:
        """A new mask of the rows that could be read."""
        return np.ones(len(self), np.bool_) if self.bad is None else ~self.bad

    def where(self, mask: Array) -> "ParsedBatch":
        return self if mask.all() else self[np.flatnonzero(mask)]

    def split_at_multiples(self, period: int | None, position: int) -> Iterator["ParsedBatch"]:
        """Parts that end wherever the row count, `position` so far, is a multiple of `period`."""
        start = 0
        while start < len(self):
            stop = start + period - (position + start) % period if period else len(self)
            yield self if start == 0 and stop >= len(self) else self[start:stop]
            start = stop


def taken(values: Array, rows: Array) -> Array:
    """`take` keeps each column's values adjacent, which indexing with an array does not."""
    out = np.empty((len(values), len(rows)))

    def take(columns: range) -> None:
        own = slice(columns.start, columns.stop)
        values[own].take(rows, 1, out[own], "wrap")  # The default mode copies twice.

    share(take, len(values), values.size)
    return out


def _rows_of(column: Any, rows: slice | Array) -> Any:
    return column[rows] if isinstance(rows, slice) else column.take(rows)


def joined_histories(parts: Sequence[tuple[int, Array | None]]) -> Array | None:
    """The histories' features of several batches, each given with its number of rows."""
    if not (widths := [own.shape[1] for _, own in parts if own is not None]):
        return None
    blank = np.full((1, widths[0]), np.nan, np.float32)
    return np.concatenate([blank.repeat(n, axis=0) if own is None else own for n, own in parts])


def attribute_order(name: str) -> tuple[str, str]:
    """Sorts attributes that begin on the same row."""
    return key(name), name


# What a live source gives while it has no rows.
IDLE = ParsedBatch([], [], np.empty((0, 0)), [], np.empty(0, np.int32))


def recode(codes: Array, table: list[float] | Array) -> Array:
    """`table[codes]` for float codes. NaN stays NaN."""
    return np.append(table, np.nan)[np.fmin(codes, len(table)).astype(np.intp)]


def first_rows(codes: Array, wanted: list[int], n_codes: int) -> list[tuple[int, int]]:
    """The first row with each of the `wanted` codes that occurs, as sorted (row, code) pairs."""
    first = np.full(n_codes + 1, codes.size)
    np.minimum.at(first, np.fmin(codes, n_codes).astype(np.intp), np.arange(codes.size))
    return sorted((int(first[code]), code) for code in wanted if first[code] < codes.size)
