"""The work done once for all trees: keeping the layout up to date, and finding each value's cell.

The layout is reviewed at rows that the stream alone decides, so batch ends never show in a result.
A review takes in its own row and comes into force just before that row is learned.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from .._compile import inline, kernel
from ..errors import InputError
from .chance import uniform_at
from .eights import transpose
from .intervals import grade_of, grading, refit
from .layout import CELL, MAX_CELLS, N_INTERVALS, NUMERIC_WIDTH, Array, Change, Layout, Rows
from .storage import NEVER

SAMPLE_SIZE = 512
_HORIZON = 2**20  # The sample favours the last so many rows, and so follows a range that moves.
_LONGEST_GAP = 2**16  # Rows between two reviews of an attribute's intervals.
_RESERVED_CELLS = 500 * NUMERIC_WIDTH  # For columns that may yet appear.

COLUMN = np.dtype(
    [
        ("born", "i8"),  # The first row with a value.
        ("n_sampled", "i8"),
        ("next_sample", "i8"),
        ("next_review", "i8"),
        ("n_categories", "i8"),
        ("nominal", "i8"),
    ]
)
CLOCK = np.dtype([("n_rows", "i8"), ("next_review", "i8")])


class Watch(NamedTuple):
    """What has been seen of `d` attributes."""

    clock: Array  # CLOCK (1,)
    columns: Array  # COLUMN (d,)
    sample: Array  # float64 (d, SAMPLE_SIZE), NaN where unfilled


class Binner:
    """Follows a stream and says where and how its layout changes."""

    def __init__(self) -> None:
        self.layout, self._scratch = Layout.empty(), np.empty(0, CELL)
        self.watch = Watch(np.zeros(1, CLOCK), np.zeros(0, COLUMN), np.empty((0, SAMPLE_SIZE)))

    def add_attributes(self, nominal: list[bool]) -> None:
        """Make room for the attributes of `nominal` that are new."""
        clock, columns, sample = self.watch
        if len(nominal) > columns.size:
            added = np.zeros(len(nominal) - columns.size, COLUMN)
            added["born"] = added["next_review"] = NEVER
            added["nominal"] = nominal[columns.size :]
            unfilled = np.full((added.size, SAMPLE_SIZE), np.nan)
            self.watch = Watch(clock, np.append(columns, added), np.vstack([sample, unfilled]))

    def watched(self) -> Watch:
        """The watch, less any attributes that have yet to have a value."""
        clock, columns, sample = self.watch
        d = np.count_nonzero(columns["born"] < NEVER)
        return Watch(clock, columns[:d], sample[:d])

    def reviews(self, values: Array, labels: Array, first: int = 0) -> Iterator[tuple[int, Change]]:
        """Yield each row from `first` on at which the layout changes. The caller sets `layout`."""
        row = first - 1
        while (row := observe(self.watch, self.layout, values, labels, row + 1)) < labels.size:
            if change := self._review(max(self.layout.n_classes, int(labels[row]) + 1)):
                yield row, change

    def empty_rows(self, values: Array, labels: Array, units: Array) -> Rows:
        d, n = self.layout.nominal.size, labels.size
        grades, cells = np.empty((d, n), np.uint16), np.empty((n, d), CELL)
        return Rows(values[:d], grades, cells, labels, units)

    def rows(self, values: Array, labels: Array, units: Array, span: slice = slice(None)) -> Rows:
        """Some rows as trees take them, in the layout now in force. Their values stay a view."""
        rows = self.empty_rows(values[:, span], labels[span], units[span])
        if self._scratch.size < rows.cells.size:
            self._scratch = np.empty(rows.cells.size, CELL)
        bins = self._scratch[: rows.cells.size].reshape(rows.grades.shape)
        encode(self.layout, values, span.start or 0, rows.grades, bins, rows.cells)
        return rows

    def _review(self, n_classes: int) -> Change | None:
        clock, columns, sample = self.watch
        old, now = self.layout, int(clock["n_rows"][0]) - 1
        columns = columns[: np.count_nonzero(columns["born"] <= now)]
        nominal = columns["nominal"] != 0
        offsets = _offsets(old, nominal, columns["n_categories"])
        edges = np.full((columns.size, N_INTERVALS - 1), np.nan)
        edges[: old.nominal.size] = old.edges

        due = np.flatnonzero(~nominal & ((columns["next_review"] <= now) | np.isnan(edges[:, 0])))
        proposed, better = edges[due], np.zeros(due.size, np.bool_)
        overlaps = np.zeros((due.size, N_INTERVALS, N_INTERVALS))
        n_sampled = columns["n_sampled"][due]
        ordered = np.sort(sample[due, : n_sampled.max(initial=0)])
        refit(ordered, n_sampled, edges[due], proposed, overlaps, better)
        edges[due[better]] = proposed[better]
        columns["next_review"][due] = _next_review(now, columns["born"][due])
        clock["next_review"] = columns["next_review"].min(initial=NEVER)

        if n_classes == old.n_classes and offsets[-1] == old.n_cells and not better.any():
            return None
        moved = better & (due < old.nominal.size)
        layout, ranges = (
            Layout(nominal, offsets, edges, n_classes),
            np.full((nominal.size, 2), np.nan),
        )
        return Change(layout, due[moved], overlaps[moved], ranges)


def _next_review(now: int, born: Array) -> Array:
    """Reviews thin out as an attribute ages, on a grid that makes many fall on one row."""
    age = now + 1 - born
    gap = np.clip(np.where(age < 512, age // 2, age), 2, _LONGEST_GAP)
    gap = 1 << (np.frexp(gap)[1].astype(np.int64) - 1)
    rows: Array = (now // gap + 1) * gap
    return rows


def _offsets(old: Layout, nominal: Array, n_categories: Array) -> Array:
    """Cells for every attribute, with room ahead so that new categories seldom need more."""
    widths = np.where(nominal, 4, NUMERIC_WIDTH)
    widths[: old.nominal.size] = np.diff(old.offsets)
    wanted = np.where(n_categories >= widths, n_categories * 3 // 2 + 2, widths)
    # Cells that are not to be had leave the latest categories counted as missing.
    spare = MAX_CELLS - 1 - int(widths.sum())
    if spare < 0:
        raise InputError("the input has too many columns beside its categories; --ignore some")
    spare = max(0, spare - _RESERVED_CELLS)
    widths += np.diff(np.minimum(np.cumsum(wanted - widths), spare), prepend=0)
    return np.cumsum([1, *widths.tolist()]).astype(np.uint32)


@inline
def _soon(row: int) -> int:
    """`row`, rounded up by under 2%, so that a run of new columns or categories shares a review."""
    grid = 1
    while grid * 128 <= row and grid < 1024:
        grid *= 2
    return (row + grid - 1) // grid * grid


@kernel
def observe(watch: Watch, layout: Layout, values: Array, labels: Array, start: int) -> int:
    """Take in rows from `start` up to the next review. Returns its row, or else the row count."""
    clock, n = watch.clock[0], labels.size
    zero = clock.n_rows - start  # The place in the stream of this batch's first row.
    review = clock.next_review - zero
    for row in range(start, min(review, n)):
        if labels[row] >= layout.n_classes:
            review = row
            break
    for a in range(values.shape[0]):
        column = watch.columns[a]
        if a >= layout.nominal.size:
            limit = -np.inf
        elif column.nominal:
            limit = max(layout.offsets[a + 1] - layout.offsets[a] - 1.0, column.n_categories)
        else:
            continue
        for row in range(start, min(review, n)):
            if values[a, np.uint64(row)] >= limit:
                review = min(review, _soon(zero + row) - zero)
                break
    stop = min(review + 1, n)
    for a in range(values.shape[0]):
        _observe_column(watch, a, values[a], zero, start, stop)
    clock.n_rows, clock.next_review = zero + stop, zero + review
    return int(min(review, n))


@inline
def _observe_column(watch: Watch, a: int, values: Array, zero: int, start: int, stop: int) -> None:
    column = watch.columns[a]
    while column.born == NEVER and start < stop:
        if np.isnan(values[start]):
            start += 1
        else:
            column.born = zero + start
    if column.nominal:
        n_categories = float(column.n_categories)
        for row in range(start, stop):
            if values[np.uint64(row)] >= n_categories:
                n_categories = values[np.uint64(row)] + 1
        column.n_categories = int(n_categories)
        return
    row = max(start, column.next_sample - zero)
    while row < stop:
        if np.isnan(values[row]):
            row += 1
        elif column.n_sampled < SAMPLE_SIZE:
            watch.sample[a, column.n_sampled] = values[row]
            column.n_sampled += 1
            row += 1
        else:  # A reservoir that jumps to the next row it takes.
            now = zero + row
            watch.sample[a, int(uniform_at(2 * now) * SAMPLE_SIZE)] = values[row]
            mean_jump = min(now - column.born, _HORIZON) / SAMPLE_SIZE
            row += 1 + int(uniform_at(2 * now + 1) * (2 * mean_jump - 1))
    column.next_sample = zero + row


@kernel
def encode(
    layout: Layout, values: Array, first: int, grades: Array, bins: Array, cells: Array
) -> None:
    """Fill `grades` and `cells` from row `first` on. `bins` is scratch for cells by column."""
    n, d = cells.shape
    for a in range(d):
        column, graded, binned, missing = values[a][first:], grades[a], bins[a], layout.offsets[a]
        if layout.nominal[a]:
            width = np.int32(layout.offsets[a + 1] - missing)
            for i in range(n):
                grade = np.int32(column[i] + 1 if column[i] == column[i] else 0.0)
                graded[i], binned[i] = grade, missing + (grade if grade < width else 0)
        else:
            origin, scale = grading(layout.edges, a)
            for i in range(n):
                value = column[i]
                cell = 1.0 if value == value else 0.0  # As a float, it stays in the value's lane.
                for edge in range(N_INTERVALS - 1):
                    cell = edge + 2.0 if value >= layout.edges[a, edge] else cell
                binned[i] = np.int32(cell + missing)
                graded[i] = grade_of(value, origin, scale)
    transpose(bins, cells)
