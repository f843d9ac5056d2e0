"""Noticing that a column's values have moved.

One row in four is sampled, and 500 rows make a *step*. A column's first step sets its bins. After
each later one, the histograms of the last 1, 2, 4 and 8 steps are compared with that of the steps
before. An alarm needs a move that is large, that chance cannot explain, and that is well beyond
the column's usual change from one step to the next. The column then starts afresh.

A counter's later values all lie past its last edge, and so it never seems to move.
"""

import math
from typing import NamedTuple

import numpy as np

from ..._compile import inline, kernel, step
from ...support import Array, record, require, within
from ...trees.core.random import uniform_at
from ...trees.simd.hints import prefetch
from ..distances import LEAST_SCORE

_STRIDE, _N_SAMPLED, _N_STEPS, _N_EDGES = 4, 125, 8, 8
_STEP_ROWS = _STRIDE * _N_SAMPLED
_N_BINS = 2 * _N_EDGES + 2  # Under, on and over each edge, so that ties are apart; and missing.
_LEAST_G = 70.0  # Chance gives a G statistic of this size less than once in 30 million tests.
_MANY_CATEGORIES = 100
_TIMES_USUAL, _USUAL_RATE = 4.0, 0.05

_COLUMN = record(
    is_nominal="i8",
    n_steps="i8",  # Since its bins were set; -1 before that.
    n_changes="i8",  # From one step to the next,
    usual_change="f8",  # their moving mean,
    last_change="f8",  # and the latest two.
    change_before="f8",
)


class Moved(NamedTuple):
    """What a column was like at its alarm."""

    row: int  # In the stream.
    column: int
    score: float
    edges: Array
    before: Array  # The histogram of the steps before the move,
    after: Array  # and of those since.
    values: Array  # Those of the last step.


class ColumnWatch(NamedTuple):
    n_rows: Array  # int64 (1,)
    columns: Array  # _COLUMN (d,)
    sampled: Array  # float64 (d, _N_SAMPLED): in this step
    edges: Array  # float64 (d, _N_EDGES)
    totals: Array  # float64 (d, _N_STEPS + 1, _N_BINS): a ring of running counts, step by step

    @staticmethod
    def new(n_rows: int, d: int = 0) -> "ColumnWatch":
        columns, totals = np.zeros(d, _COLUMN), np.zeros((d, _N_STEPS + 1, _N_BINS))
        columns["n_steps"] = -1
        sampled, edges = np.full((d, _N_SAMPLED), np.nan), np.zeros((d, _N_EDGES))
        return ColumnWatch(np.full(1, n_rows), columns, sampled, edges, totals)

    def with_columns(self, are_nominal: list[bool]) -> "ColumnWatch":
        if len(are_nominal) <= self.columns.size:
            return self
        added = ColumnWatch.new(0, len(are_nominal) - self.columns.size)
        added.columns["is_nominal"] = are_nominal[self.columns.size :]
        pairs = zip(self[1:], added[1:], strict=True)
        return ColumnWatch(self.n_rows, *(np.concatenate(pair) for pair in pairs))

    def moves(self, columns: range, values: Array) -> list[Moved]:
        """Take in some columns of a batch. The caller counts the rows, once all have had them."""
        own, found, row = slice(columns.start, columns.stop), list[Moved](), 0
        part = ColumnWatch(self.n_rows.copy(), *(array[own] for array in self[1:]))
        scores, taken = np.zeros((len(columns), 2)), np.empty(_N_SAMPLED, np.uint64)
        while row < values.shape[1]:
            row = _watch_columns(part, values[own], row, scores, taken)
            for at in np.flatnonzero(scores[:, 0]).tolist():
                n_steps, n_recent = int(part.columns["n_steps"][at]), int(scores[at, 1])
                before, last = part.totals[
                    at, np.array([n_steps - n_recent, n_steps]) % (_N_STEPS + 1)
                ]
                seen = part.edges[at].copy(), before, last - before, part.sampled[at].copy()
                found.append(Moved(int(part.n_rows[0]), columns[at], float(scores[at, 0]), *seen))
                _restart(part, at)
            scores[:] = 0
        return found

    def validate(self, n_attributes: int) -> None:
        like = ColumnWatch.new(0, min(self.columns.size, n_attributes))
        require([each.shape for each in self] == [each.shape for each in like], "the alarms")
        require(within(self.n_rows, 0, 2**61) and within(self.totals, 0, 2**61), "the alarms")
        require(within(self.columns["n_steps"], -1, 2**61), "the alarms")


@step
def _start_afresh(watch: ColumnWatch, a: int) -> None:
    """Restart a column's histogram, with edges over the step's values, which it sorts in place."""
    values, n = watch.sampled[a], 0
    for row in range(_N_SAMPLED):
        value, at = values[row], n
        if value == value:
            while at and values[at - 1] > value:
                values[at], at = values[at - 1], at - 1
            values[at], n = value, n + 1
    for edge in range(_N_EDGES):
        watch.edges[a, edge] = values[edge * max(n - 1, 0) // (_N_EDGES - 1)]
    for bin_id in range(_N_BINS):
        watch.totals[a, 0, bin_id] = 0
    watch.columns[a].n_steps = 0 if n else -1


@kernel
def _restart(watch: ColumnWatch, a: int) -> None:
    _start_afresh(watch, a)


@inline
def _bin_of_number(value: float, edges: Array) -> int:
    bin_id = 0
    for edge in range(_N_EDGES):
        bin_id += int(value > edges[edge]) + int(value >= edges[edge])
    return bin_id if value == value else _N_BINS - 1


@inline
def _bin_of_category(code: float, last_code: float) -> int:
    """Later categories share a bin. If many, they may come to be read as missing."""
    if 0 <= code <= last_code:
        return int(np.uint64(code) % np.uint64(_N_BINS - 2))
    return _N_BINS - 2 if code == code or last_code >= _MANY_CATEGORIES else _N_BINS - 1


@inline
def _count_step(watch: ColumnWatch, a: int) -> None:
    column, values, edges = watch.columns[a], watch.sampled[a], watch.edges[a]
    old = watch.totals[a, column.n_steps % (_N_STEPS + 1)]
    column.n_steps += 1
    new = watch.totals[a, column.n_steps % (_N_STEPS + 1)]
    for bin_id in range(_N_BINS):
        new[bin_id] = old[bin_id]
    for row in range(_N_SAMPLED):
        if column.is_nominal:
            new[np.uint64(_bin_of_category(values[row], edges[_N_EDGES - 1]))] += 1
        else:
            new[np.uint64(_bin_of_number(values[row], edges))] += 1


@step
def _distance(
    first: Array, middle: Array, last: Array, is_from_start: bool, n: int, m: int
) -> float:
    """The distance, less chance's part, between the `n` rows up to `middle` and the `m` after.

    It is four times the squared Hellinger distance: about the PSI, and without its logarithms.
    """
    overlap, n_bins = 0.0, 0
    for at in range(_N_BINS):
        old, new = middle[at] - (0.0 if is_from_start else first[at]), last[at] - middle[at]
        overlap += math.sqrt(old * new)
        n_bins += old + new > 0
    return 8 * (1 - overlap / math.sqrt(n * m)) - (n_bins - 1) * (1 / n + 1 / m)


@step
def _significant_psi(middle: Array, last: Array, n: int, m: int) -> float:
    """The PSI, or 0 if chance can explain it. `distances.between_histograms` is its numpy twin."""
    g = psi = 0.0
    n_bins = 0
    for at in range(_N_BINS):
        old, new, pooled = middle[at], last[at] - middle[at], last[at] / (n + m)
        if pooled > 0:
            g += 2 * old * math.log(old / (n * pooled)) if old else 0.0
            g += 2 * new * math.log(new / (m * pooled)) if new else 0.0
            before, now = max(old, 0.5) / n, max(new, 0.5) / m
            psi, n_bins = psi + (now - before) * math.log(now / before), n_bins + 1
    return psi - (n_bins - 1) * (1 / n + 1 / m) if g > _LEAST_G else 0.0


@step
def _move_of(watch: ColumnWatch, a: int, scores: Array) -> bool:
    """Whether the latest steps call for an alarm. `scores` then has their score and number."""
    column, totals, size = watch.columns[a], watch.totals[a], _N_STEPS + 1
    n_steps, score, n_recent = column.n_steps, 0.0, 1
    last, least = totals[n_steps % size], LEAST_SCORE + _TIMES_USUAL * max(column.usual_change, 0)
    while n_recent <= _N_STEPS and n_steps - n_recent >= max(n_recent, 2):
        middle = totals[(n_steps - n_recent) % size]
        n, m = (n_steps - n_recent) * _N_SAMPLED, n_recent * _N_SAMPLED
        if _distance(middle, middle, last, True, n, m) > least:
            psi = _significant_psi(middle, last, n, m)
            if psi > score:
                score, scores[a, 1] = psi, n_recent
        n_recent *= 2
    if n_steps >= 2 and score < LEAST_SCORE:
        first, middle = totals[(n_steps - 2) % size], totals[(n_steps - 1) % size]
        change = _distance(first, middle, last, False, _N_SAMPLED, _N_SAMPLED)
        column.n_changes += 1
        rate = max(_USUAL_RATE, 1 / column.n_changes)
        # A lone jump shows in two steps at most, and is not usual.
        lasting = min(change, column.change_before) if column.n_changes > 2 else change
        column.usual_change += rate * (lasting - column.usual_change)
        column.last_change, column.change_before = change, column.last_change
    scores[a, 0] = score if score >= LEAST_SCORE else 0.0
    return score >= LEAST_SCORE


@step
def _end_step(watch: ColumnWatch, scores: Array) -> bool:
    has_alarm = False
    for a in range(scores.shape[0]):
        if watch.columns[a].n_steps >= 0:
            _count_step(watch, a)
            has_alarm |= _move_of(watch, a, scores)
        else:
            _start_afresh(watch, a)
    return has_alarm


@kernel
def _watch_columns(watch: ColumnWatch, values: Array, row: int, scores: Array, taken: Array) -> int:
    """Take in rows from `row` on, and return where it stopped.

    That is early after an alarm, and the caller then restarts the columns that have a score.
    """
    while row < values.shape[1]:
        now = watch.n_rows[0]
        n = min(values.shape[1] - row, _STEP_ROWS - now % _STEP_ROWS)
        n_taken = first = 0
        for group in range(now // _STRIDE, (now + n + _STRIDE - 1) // _STRIDE):
            # Any row of each four, since a fixed one might fall in step with a cycle.
            offset = group * _STRIDE + int(uniform_at(group) * _STRIDE) - now
            if 0 <= offset < n:
                taken[n_taken], first = row + offset, first if n_taken else group % _N_SAMPLED
                n_taken += 1
        for a in range(values.shape[0]):
            column, sampled = values[a], watch.sampled[a, first:]
            for k in range(n_taken):
                prefetch(column, 8 * (row + n + _STRIDE * k))
                sampled[k] = column[taken[k]]
        row, watch.n_rows[0] = row + n, now + n
        if (now + n) % _STEP_ROWS == 0 and _end_step(watch, scores):
            break
    return row
