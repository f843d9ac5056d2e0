"""The stacker's inputs for a row, their weighted mean, and which of them it leaves out."""

from typing import Any

from ..._compile import inline, kernel
from ...support import Array
from .state import N_BLENDS, NumberStackerState

_RESIDUAL_ROWS = 16.0
# A group has *caught up* with a change if it was so many units off for so many rows, until now.
_OFF_UNITS, _OFF_ROWS = 8.0, 4
# After a large change, even a tiny weight on a stale input would spoil the prediction. So an input
# is left out for some rows when its error is so many times the live prediction's.
_GROSS, _PENALTY, _MOST_PENALTY = 30.0, 4, 20
_LEAST_WEIGHT = 1e-6  # It decides only when the inputs that have weight are left out.
_OF_SLOW_VOLATILITY = 0.2  # Without it, a calm spell would bring the intervals near 0.


@inline
def _with_known_sign(totals: Any, value: float) -> float:
    if totals.n_rows and (totals.least >= 0 > value or totals.most <= 0 < value):
        return 0.0
    return value


@inline
def fill_record(state: NumberStackerState, means: Array, row: int, record: Array) -> None:
    """`means` is (groups, rows)."""
    totals, n_groups, m = state.totals[0], state.groups.size, state.penalties.size
    for group in range(n_groups):
        own, prediction = state.groups[group], means[group, row]
        record[group] = prediction
        record[n_groups + group] = _with_known_sign(totals, prediction + own.last_residual)
        record[2 * n_groups + group] = _with_known_sign(totals, prediction + own.mean_residual)
    record[m - 1] = totals.previous
    base, whole, difference = m - 1, 1e-300, 0.0  # From a base, equal inputs give their own value.
    for i in range(m):
        base = base if state.penalties[i] else min(base, i)
    for i in range(m):
        weight = _LEAST_WEIGHT
        for blend in range(N_BLENDS):
            weight += state.weights[blend, i]
        weight = 0.0 if state.penalties[i] else weight
        whole, difference = whole + weight, difference + weight * (record[i] - record[base])
    record[m] = _with_known_sign(totals, record[base] + difference / whole)
    record[m + 1] = totals.volatility + _OF_SLOW_VOLATILITY * totals.slow_volatility


@kernel
def fill_along_trail(
    state: NumberStackerState, means: Array, places: Array, records: Array
) -> None:
    """Fill each row's record as of its place on the trail. This overwrites the `state`."""
    totals, trail = state.totals[0], state.trail
    for row in range(places.size):
        then = trail.totals[places[row]]
        totals.previous, totals.volatility = then.previous, then.volatility
        totals.slow_volatility = then.slow_volatility
        for group in range(state.groups.size):
            own, earlier = state.groups[group], trail.groups[places[row], group]
            own.last_residual, own.mean_residual = earlier.last_residual, earlier.mean_residual
        for i in range(state.penalties.size):
            state.penalties[i] = trail.penalties[places[row], i]
        fill_record(state, means, row, records[row])


@inline
def follow_residuals(state: NumberStackerState, record: Array, target: float) -> bool:
    """Update each group's residuals, and return whether a group has caught up."""
    has_caught_up, far = False, _OFF_UNITS * state.totals[0].unit
    for group in range(state.groups.size):
        own, residual = state.groups[group], target - record[group]
        own.mean_residual += (residual - own.mean_residual) / _RESIDUAL_ROWS
        if own.n_off >= _OFF_ROWS and abs(residual) < abs(own.last_residual) / _OFF_UNITS:
            has_caught_up, own.mean_residual, own.n_off = True, residual, -1
        is_off = abs(residual) > far and (residual > 0) == (own.last_residual > 0)
        own.last_residual, own.n_off = residual, own.n_off + 1 if is_off else 0
    return has_caught_up


@inline
def penalise(state: NumberStackerState, record: Array, target: float) -> None:
    penalties, least = state.penalties, _MOST_PENALTY
    gross = _GROSS * max(abs(record[penalties.size] - target), state.totals[0].usual)
    for i in range(penalties.size):
        change = _PENALTY if abs(record[i] - target) > gross else -1
        penalties[i] = min(max(int(penalties[i]) + change, 0), _MOST_PENALTY)
        least = min(least, int(penalties[i]))
    for i in range(penalties.size):
        penalties[i] -= least
