"""Learning the blends' weights: least squares on the simplex, by exchanges between two inputs."""

import math
from typing import Any

import numpy as np

from ..._compile import inline, kernel, step
from ...support import Array
from ...trees.core import ONE_ROW
from ...trees.simd.denormals import LOW_FLOOR, flushed_number
from .inputs import fill_record, follow_residuals, penalise
from .intervals import LEAST_NUMBER
from .state import N_BLENDS, NumberStackerState

_MEMORIES = (100.0, 3000.0)  # Rows. Early in a stream they are at most half of it.
_USUAL_ROWS, _VOLATILITY_ROWS, _UNIT_ROWS, _SIZE_ROWS = 8.0, 32.0, 200.0, 1000.0
_MOST_VOLATILITY = 4.0  # In usual errors.
_ROWS_PER_STEP, _EXCHANGES = 4, 3
_PRIOR_ROWS = 2.0  # So many rows' worth of evidence favours the mean of the groups.
_KEPT_AFTER_CHANGE = 0.005  # Of the products, when a group has caught up.
# In units: an error after which the weights take a step at once, the most that one error counts
# for, and the most by which an input's error exceeds the least of its row.
_URGENT_ERROR, _LARGEST_ERROR, _LARGEST_EXCESS = 10.0, 50.0, 40.0


@inline
def _follow_sizes(totals: Any, groups: Array, error: float) -> None:
    n, usual = totals.n_rows, totals.usual if totals.usual > LEAST_NUMBER else error + LEAST_NUMBER
    if error:
        totals.usual = usual * min(max(error / usual, 0.05), 1e3) ** (1 / _USUAL_ROWS)
    # A mean alone would take hundreds of rows to get over the errors of a large change.
    most = _MOST_VOLATILITY * totals.usual
    fast, slow = min(totals.volatility, most), min(totals.slow_volatility, most)
    totals.volatility = fast + (error - fast) / min(n, _VOLATILITY_ROWS)
    totals.slow_volatility = slow + (error - slow) / min(n, _UNIT_ROWS)
    counted = min(error, _LARGEST_ERROR * max(totals.unit, usual))
    totals.unit += (counted - totals.unit) / min(n, _UNIT_ROWS)
    totals.live_size += (error - totals.live_size) / min(n, _SIZE_ROWS)
    for own in groups:
        own.error_size += (abs(own.last_residual) - own.error_size) / min(n, _SIZE_ROWS)


@inline
def _add_products(
    state: NumberStackerState, record: Array, target: float, weight: float, errors: Array
) -> None:
    m, least = state.penalties.size, np.inf
    for i in range(m):
        least = record[i] - target if abs(record[i] - target) < abs(least) else least
    unit = max(state.totals[0].unit, abs(least) / _LARGEST_ERROR, LEAST_NUMBER)
    for i in range(m):
        excess = min(max((record[i] - target - least) / unit, -_LARGEST_EXCESS), _LARGEST_EXCESS)
        errors[i] = flushed_number((least / unit + excess) * math.sqrt(weight), 1e9)
        for blend in range(N_BLENDS if abs(excess) == _LARGEST_EXCESS else 0):
            state.products[blend, i, i] += weight * excess**2  # Clipped errors must not cancel.
    for blend in range(N_BLENDS):
        products = state.products[blend]
        for i in range(m):
            for j in range(m):
                products[i, j] += errors[i] * errors[j]


@step
def _take_step(weights: Array, products: Array, n_groups: int, kept: float, slopes: Array) -> None:
    """Move weight from the input with the steepest slope to that with the least, a few times."""
    m = weights.size
    for _ in range(_EXCHANGES):
        giver, taker = -1, 0
        for i in range(m):
            slopes[i] = _PRIOR_ROWS * (weights[i] - (1 / n_groups if i < n_groups else 0.0))
            for j in range(m):
                slopes[i] += products[i, j] * weights[j]
            taker = i if slopes[i] < slopes[taker] else taker
            giver = i if weights[i] > 0 and (giver < 0 or slopes[i] > slopes[giver]) else giver
        if giver < 0 or giver == taker:
            break
        apart = products[giver, giver] + products[taker, taker] - 2 * products[giver, taker]
        best = (slopes[giver] - slopes[taker]) / (abs(apart) + 2 * _PRIOR_ROWS)
        amount = min(best, weights[giver])
        weights[giver] -= amount
        weights[taker] += amount
    for i in range(m):
        for j in range(m):
            products[i, j] = products[i, j] * kept + LOW_FLOOR


@step
def _learn(
    state: NumberStackerState, record: Array, target: float, weight: float, scratch: Array
) -> None:
    totals, error = state.totals[0], abs(target - record[state.penalties.size])
    totals.n_rows += 1
    has_caught_up = follow_residuals(state, record, target)
    is_due, is_urgent = totals.n_rows % _ROWS_PER_STEP == 0, error > _URGENT_ERROR * totals.unit
    penalise(state, record, target)
    _follow_sizes(totals, state.groups, error)
    _add_products(state, record, target, weight, scratch)
    for blend in range(N_BLENDS if is_due or is_urgent or has_caught_up else 0):
        memory = min(_MEMORIES[blend], 20 + totals.n_rows / 2)
        kept = 1 - _ROWS_PER_STEP / memory if is_due else 1.0
        kept = _KEPT_AFTER_CHANGE if has_caught_up else kept
        _take_step(state.weights[blend], state.products[blend], state.groups.size, kept, scratch)


@kernel
def stack(
    state: NumberStackerState,
    means: Array,
    targets: Array,
    weights: Array,
    is_asked: Array,
    queue: Array,
    n_queued: int,
    places: Array,
    records: Array,
    scratch: Array,
) -> None:
    """An asked row's record joins the `queue`. A row with a target learns from the next place."""
    totals, n_learned = state.totals[0], 0
    for row in range(targets.size):
        fill_record(state, means, row, records[row])
        for i in range(records.shape[1] if is_asked[row] else 0):
            queue[n_queued, i] = records[row, i]
        n_queued += is_asked[row]
        target = targets[row]
        if target != target:
            continue
        given, n_learned = queue[places[n_learned]], n_learned + 1
        if weights[row] and given[0] == given[0]:
            _learn(state, given, target, weights[row] / ONE_ROW, scratch)
        totals.previous = target
        totals.least, totals.most = min(totals.least, target), max(totals.most, target)
