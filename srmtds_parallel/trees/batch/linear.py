"""A batch booster's linear part: a slope for each number, and an effect for each key.

It is a ridge regression, fitted by coordinate descent between the trees. So a key's effect is what
the trees and the other columns leave unexplained. The keys of a column share one penalty, which
follows the size of their effects (MacKay, 1992). Keys that tell nothing then have no effect.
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
from .booster import SOFTMAX, SQUARED, Rows, Workspace
from .losses import sum_of, take_derivatives

GROUP = record(start="i8", stop="i8", penalty="f8")  # The keys of one column.
FIRST_PENALTY = 10.0
_SLOPE_PENALTY, _LEAST_PENALTY, _MOST_PENALTY = 10.0, 1e-2, 1e4
_LARGEST_STEP = 1.0  # For classes.


class Linear(NamedTuple):
    centres: (
        Array  # float32 (numbers, 256): each bin's standardised value. They are the first columns.
    )
    slopes: Array  # float32 (numbers + 1, lanes), with the bias last
    groups: Array  # GROUP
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
    limit = splat_like(zeros, 1e30 if config.loss == SQUARED else _LARGEST_STEP)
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


@kernel
def sweep(configs: Array, rows: Rows, linear: Linear, dispersion: float, work: Workspace) -> None:
    """Take a step on each slope and effect. A `dispersion` of 0 is taken from the squared errors."""
    config, line, n_numbers = configs[0], linear.line, linear.centres.shape[0]
    take_derivatives(config, rows, work)
    if not dispersion:
        squares = 1e-12
        for i in range(config.n_training):
            squares += work.sizes[i] / max(rows.weights[i], 1e-12)
        dispersion = squares / config.n_training
    for a in range(n_numbers + 1 if n_numbers else 0):
        for i in range(line.size):
            line[i] = linear.centres[a, rows.bins[a, i]] if a < n_numbers else 1
        penalty = 1.0 if config.loss == SQUARED or a == n_numbers else _SLOPE_PENALTY
        _step(config, rows, work, linear.all_rows, line, penalty, linear.slopes[a])
    for g in range(linear.groups.size):
        group, squares, freedom = linear.groups[g], 1e-30, 0.0
        for key in range(group.start, group.stop):
            start, stop, effects = linear.starts[key], linear.starts[key + 1], linear.effects[key]
            entries, amounts = linear.rows[start:stop], linear.amounts[start:stop]
            freedom += _step(config, rows, work, entries, amounts, group.penalty, effects)
            for lane in range(effects.size):
                squares += effects[lane] * effects[lane]
        group.penalty = min(max(dispersion * freedom / squares, _LEAST_PENALTY), _MOST_PENALTY)
