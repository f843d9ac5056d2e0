"""What has been seen of each attribute: its first row, and its categories or a sample."""

from typing import NamedTuple

import numpy as np

from ..._compile import inline, kernel, step
from ...support import Array, record
from ..core import NEVER, Layout
from ..core.random import uniform_at
from .row_sample import RowSample, offer_rows

SAMPLE_SIZE = 512
HORIZON = 2**20  # The sample favours the last so many rows, and so follows a range that moves.

_MANY_LATE = 256  # From so many late attributes on, reviews are spaced by their number.
_WIDEST_GRID = 1024

_ATTRIBUTE = record(
    first_row="i8",  # NEVER until it has had a value.
    n_sampled="i8",
    next_sample="i8",
    next_review="i8",
    n_categories="i8",
    nominal="i8",
)
_CLOCK = record(n_rows="i8", next_review="i8")


class StreamSummary(NamedTuple):
    clock: Array  # _CLOCK (1,)
    attributes: Array  # _ATTRIBUTE (d,)
    sample: Array  # float64 (d, SAMPLE_SIZE), NaN where unfilled
    rows: RowSample

    @staticmethod
    def empty() -> "StreamSummary":
        samples = np.empty((0, SAMPLE_SIZE)), RowSample.empty()
        return StreamSummary(np.zeros(1, _CLOCK), np.zeros(0, _ATTRIBUTE), *samples)

    @property
    def n_rows(self) -> int:
        return int(self.clock["n_rows"][0])

    def with_attributes(self, nominal: list[bool]) -> "StreamSummary":
        """The summary with room for the attributes of `nominal` that are new."""
        if len(nominal) <= self.attributes.size:
            return self
        added = np.zeros(len(nominal) - self.attributes.size, _ATTRIBUTE)
        added["first_row"] = added["next_review"] = NEVER
        added["nominal"] = nominal[self.attributes.size :]
        sample = np.vstack([self.sample, np.full((added.size, SAMPLE_SIZE), np.nan)])
        rows = self.rows.with_attributes(len(nominal))
        return StreamSummary(self.clock, np.append(self.attributes, added), sample, rows)

    def without_sample(self) -> "StreamSummary":
        """The summary with one zero in place of each attribute's sampled values, and no rows."""
        attributes = self.attributes.copy()
        attributes["n_sampled"] = attributes["n_sampled"].clip(max=1)
        sample = np.where(attributes["n_sampled"] > 0, 0, np.nan)[:, None]
        return StreamSummary(self.clock, attributes, sample, self.rows.without_rows())


@kernel
def least_gap(attributes: Array) -> int:
    """The fewest rows between reviews, a power of two.

    A review may copy every tree. Where columns keep appearing, as in sparse text, a review for each
    would take far longer than learning does.
    """
    n_late = 0
    for a in range(attributes.size):
        n_late += attributes[a].first_row > 0
    gap = 1
    while n_late >= _MANY_LATE and 2 * gap <= min(n_late, _WIDEST_GRID):
        gap *= 2
    return gap


@inline
def _rounded_up(row: int, grid: int) -> int:
    """`row`, rounded up so that a run of new columns or categories shares a review.

    That is by under 2%, or to a multiple of `grid`.
    """
    while grid * 128 <= row and grid < _WIDEST_GRID:
        grid *= 2
    return (row + grid - 1) // grid * grid


@step
def _reaches(values: Array, start: int, stop: int, limit: float) -> bool:
    """Most batches bring nothing new, and a loop that never leaves early is vectorised."""
    n_reaching = 0
    for row in range(start, stop):
        n_reaching += values[np.uint64(row)] >= limit
    return n_reaching > 0


@step
def _next_review(
    summary: StreamSummary, layout: Layout, values: Array, labels: Array, start: int
) -> int:
    """The row of the next review, which those from `start` on may bring forward."""
    clock, n = summary.clock[0], labels.size
    zero = clock.n_rows - start  # The place in the stream of this batch's first row.
    review, gap = clock.next_review - zero, least_gap(summary.attributes[: layout.nominal.size])
    for row in range(start, min(review, n)):
        if labels[row] >= layout.n_classes:
            review = row
            break
    for a in range(values.shape[0]):
        attribute = summary.attributes[a]
        if a >= layout.nominal.size:
            limit = -np.inf
        elif attribute.nominal:
            limit = max(layout.offsets[a + 1] - layout.offsets[a] - 1.0, attribute.n_categories)
        else:
            continue
        if not _reaches(values[a], start, min(review, n), limit):
            continue
        for row in range(start, min(review, n)):
            if values[a, np.uint64(row)] >= limit:
                review = min(review, _rounded_up(zero + row, gap) - zero)
                break
    return int(review)


@kernel
def is_before_review(summary: StreamSummary, layout: Layout, values: Array, labels: Array) -> bool:
    return bool(_next_review(summary, layout, values, labels, 0) >= labels.size)


@kernel
def observe(
    summary: StreamSummary, layout: Layout, values: Array, labels: Array, start: int
) -> int:
    """Take in rows from `start` up to the next review. Returns its row, or else the row count."""
    clock, n = summary.clock[0], labels.size
    zero, review = clock.n_rows - start, _next_review(summary, layout, values, labels, start)
    stop = min(review + 1, n)
    for a in range(values.shape[0]):
        _observe_attribute(summary, a, values[a], zero, start, stop)
    offer_rows(summary.rows, values, labels, zero, start, stop)
    clock.n_rows, clock.next_review = zero + stop, zero + review
    return int(min(review, n))


@inline
def _observe_attribute(
    summary: StreamSummary, a: int, values: Array, zero: int, start: int, stop: int
) -> None:
    attribute = summary.attributes[a]
    while attribute.first_row == NEVER and start < stop:
        if np.isnan(values[start]):
            start += 1
        else:
            attribute.first_row = zero + start
    if attribute.nominal:
        n_categories = float(attribute.n_categories)
        for row in range(start, stop if _reaches(values, start, stop, n_categories) else start):
            if values[np.uint64(row)] >= n_categories:
                n_categories = values[np.uint64(row)] + 1
        attribute.n_categories = int(n_categories)
        return
    row = max(start, attribute.next_sample - zero)
    while row < stop:
        if np.isnan(values[row]):
            row += 1
        elif attribute.n_sampled < SAMPLE_SIZE:
            summary.sample[a, attribute.n_sampled] = values[row]
            attribute.n_sampled += 1
            row += 1
        else:  # A reservoir that jumps to the next row it takes.
            now = zero + row
            summary.sample[a, int(uniform_at(2 * now) * SAMPLE_SIZE)] = values[row]
            mean_jump = min(now - attribute.first_row, HORIZON) / SAMPLE_SIZE
            row += 1 + int(uniform_at(2 * now + 1) * (2 * mean_jump - 1))
    attribute.next_sample = zero + row
