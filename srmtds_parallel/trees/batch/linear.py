"""A batch booster's linear part: a slope for each number, and an effect for each key.

It is a ridge regression, fitted by coordinate descent between the trees. So a key's effect is what
the trees and the other columns leave unexplained. The slopes share one penalty, and so do the keys
of a column. It follows their size (MacKay, 1992). Keys that tell nothing then have no effect.
"""

from typing import Any, NamedTuple

import numpy as np

from ..._compile import inline, kernel, step
from ...support import Array, record
from ..simd.float32x4 import (
    WIDTH,
    four_zeros,
    larger,
    load_like,
    one_zero,
    smaller,
    splat_like,
    store,
)
from .booster import LOGISTIC, POISSON, SOFTMAX, SQUARED, Rows, Workspace
from .losses import sum_of, take_derivatives

GROUP = record(start="i8", stop="i8", penalty="f8")  # The keys of one column.
FIRST_PENALTY = 10.0
_LEAST_PENALTY, _MOST_PENALTY = 1e-2, 1e4
_LARGEST_STEP, _LARGEST_POISSON_STEP = 1.0, 0.25  # The squared error needs no limit.


class Linear(NamedTuple):
    centres: (
        Array  # float32 (numbers, 256): each bin's standardised value. They are the first columns.
    )
    slopes: Array  # float32 (numbers + 1, lanes), with the bias last
    groups: Array  # GROUP, and one more for the slopes
    starts: Array  # int64 (keys + 1,): of each key's entries
    rows: Array  # uint32 (entries,), in rising order for each key
    amounts: Array  # float32 (entries,)
    effects: Array  # float32 (keys, lanes)
    line: Array  # float32 (n,): scratch for one column's values
    all_rows: Array  # uint32 (n,): 0 to n - 1


@inline
def _descend(
    zeros: Any,
    width: int,
    config: Any,
    rows: Rows,
    work: Workspace,
    entries: Array,
    amounts: Array,
    penalty: float,
    weights: Array,
) -> float:
    """One coordinate's Newton step. Returns its degrees of freedom, summed over the classes."""
    lanes, derivatives, n_training, freedom = weights.size, work.derivatives, config.n_training, 0.0
    scores = rows.scores
    largest = _LARGEST_POISSON_STEP if config.loss == POISSON else _LARGEST_STEP
    limit = splat_like(zeros, 1e30 if config.loss == SQUARED else largest)
    damping = splat_like(zeros, 0.5 if config.loss == SOFTMAX else 1.0)
    for lane in range(0, lanes, width):
        gradient, hessian = zeros, zeros
        for k in range(entries.size):
            if entries[k] < n_training:
                x, at = splat_like(zeros, amounts[k]), 2 * lanes * np.int64(entries[k]) + lane
                hessian += x * x * load_like(zeros, derivatives, at)
                gradient += x * load_like(zeros, derivatives, at + lanes)
        ridge, old = splat_like(zeros, penalty), load_like(zeros, weights, lane)
        change = damping * (gradient - ridge * old) / (hessian + ridge)
        change = larger(smaller(change, limit), zeros - limit)
        store(weights, lane, old + change)
        for k in range(entries.size):
            row, moved = np.int64(entries[k]), splat_like(zeros, amounts[k]) * change
            store(scores, lanes * row + lane, load_like(zeros, scores, lanes * row + lane) + moved)
            if row < n_training:
                at = 2 * lanes * row + lane
                left = load_like(zeros, derivatives, at + lanes) - moved * load_like(
                    zeros, derivatives, at
                )
                store(derivatives, at + lanes, left)
        store(work.totals, 0, hessian / (hessian + ridge))
        freedom += sum_of(work.totals, width)
    return freedom


@step
def _step(
    config: Any,
    rows: Rows,
    work: Workspace,
    entries: Array,
    amounts: Array,
    penalty: float,
    weights: Array,
) -> float:
    if weights.size == 1:
        return _descend(one_zero(), 1, config, rows, work, entries, amounts, penalty, weights)
    return _descend(four_zeros(), WIDTH, config, rows, work, entries, amounts, penalty, weights)


@inline
def _penalty(dispersion: float, freedom: float, squares: float) -> float:
    return min(max(dispersion * freedom / (squares + 1e-30), _LEAST_PENALTY), _MOST_PENALTY)


@inline
def _fill_line(config: Any, rows: Rows, linear: Linear, a: int, work: Workspace) -> float:
    """A column's values less their mean, which is returned. By the Hessians' weights, that leaves a
    slope's step independent of the bias, even where a class is rare."""
    line, centres, bins, derivatives = (
        linear.line,
        linear.centres[a],
        rows.bins[a],
        work.derivatives,
    )
    for i in range(line.size):
        line[i] = centres[bins[i]]
    if config.loss != LOGISTIC and config.loss != POISSON:
        return 0.0
    total, whole = 0.0, 1e-30
    for i in range(config.n_training):
        total, whole = total + derivatives[i, 0, 0] * line[i], whole + derivatives[i, 0, 0]
    mean = np.float32(total / whole)
    for i in range(line.size):
        line[i] -= mean
    return float(mean)


@step
def _sweep_slopes(
    config: Any, rows: Rows, linear: Linear, dispersion: float, work: Workspace
) -> None:
    group, slopes, squares, freedom = linear.groups[-1], linear.slopes, 0.0, 0.0
    for a in range(linear.centres.shape[0]):
        mean, before = _fill_line(config, rows, linear, a, work), slopes[a, 0]
        freedom += _step(config, rows, work, linear.all_rows, linear.line, group.penalty, slopes[a])
        slopes[-1, 0] -= mean * (slopes[a, 0] - before)
        for lane in range(slopes.shape[1]):
            squares += slopes[a, lane] * slopes[a, lane]
    group.penalty = _penalty(dispersion, freedom, squares)
    for i in range(linear.line.size):
        linear.line[i] = 1
    _step(config, rows, work, linear.all_rows, linear.line, _LEAST_PENALTY, slopes[-1])


@kernel
def sweep(configs: Array, rows: Rows, linear: Linear, dispersion: float, work: Workspace) -> float:
    """Take a step on each slope and effect. A `dispersion` of 0 is taken from the squared errors.

    Returns the sum of the squared gradients before it.
    """
    config, before, errors = configs[0], 0.0, 1e-12
    take_derivatives(config, rows, work)
    for i in range(config.n_training):
        before += work.sizes[i]
        errors += work.sizes[i] / max(rows.weights[i], 1e-12)
    dispersion = dispersion if dispersion else errors / config.n_training
    if linear.centres.shape[0]:
        _sweep_slopes(config, rows, linear, dispersion, work)
    for g in range(linear.groups.size - 1):
        group, squares, freedom = linear.groups[g], 0.0, 0.0
        for key in range(group.start, group.stop):
            start, stop, effects = linear.starts[key], linear.starts[key + 1], linear.effects[key]
            entries, amounts = linear.rows[start:stop], linear.amounts[start:stop]
            freedom += _step(config, rows, work, entries, amounts, group.penalty, effects)
            for lane in range(effects.size):
                squares += effects[lane] * effects[lane]
        group.penalty = _penalty(dispersion, freedom, squares)
    return before
