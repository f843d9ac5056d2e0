"""The stacker for regression: a weighted mean whose weights are learned from the given answers.

Its *inputs* are the answer of each group of members; the same plus that group's last residual, and
plus the mean of its recent residuals; and the previous target. The weights are not negative and sum
to one, so no answer lies outside its inputs. Each of two *pools*, with a short memory and a long
one, keeps the weights with the least squared error. The live answer is the mean of the two.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from .._checks import require, within
from .._compile import inline, kernel, step
from .._types import Array
from ..trees.core.layout import ONE_ROW
from .base import Combiner
from .given import Delay
from .intervals import RecentErrors

_INPUTS_PER_GROUP = 3
_MEMORIES = (100.0, 3000.0)  # Rows.
_N_POOLS = len(_MEMORIES)
_RESIDUAL_ROWS, _UNIT_ROWS, _VOLATILITY_ROWS, _SIZE_ROWS = 16.0, 200.0, 32.0, 1000.0
_OF_UNIT = 0.2  # Added to the volatility, which a calm spell would otherwise bring near 0.
_ROWS_PER_STEP, _EXCHANGES = 4, 3
_PRIOR_ROWS = 2.0  # So many rows' worth of evidence favours the mean of the groups.
_LARGEST_ERROR = 50.0  # In units. A row with larger ones is scaled down.
_LARGE_ERROR = 10.0  # In units. The weights then take a step at once.
_LARGEST_RISE = 10.0  # One row counts for at most so many units in the next unit.
_LARGEST_NUMBER = 1e303
# A row's *record* is its inputs, and then these. The first input is the settled answer.
_LIVE, _LIVE_VOLATILITY, _N_AFTER_INPUTS = -2, -1, 2

_TOTALS = np.dtype(
    [
        ("n_rows", "i8"),
        ("previous", "f8"),
        ("least", "f8"),  # Of the targets. If none was negative, no answer is; and the reverse.
        ("most", "f8"),
        ("unit", "f8"),  # The usual size of the inputs' errors.
        ("volatility", "f8"),  # The size of the live answer's latest errors.
        ("live_size", "f8"),  # The same over more rows,
        ("settled_size", "f8"),  # and for the settled answer.
    ]
)


class NumberStackerState(NamedTuple):
    totals: Array  # _TOTALS (1,)
    residuals: Array  # float64 (groups, 2): the last, and a moving mean
    weights: Array  # float64 (pools, inputs)
    products: Array  # float64 (pools, inputs, inputs): of the inputs' errors in units, faded
    live_errors: RecentErrors
    settled_errors: RecentErrors


def as_numbers(answers: Array) -> Array:
    """A regressor's answer is a float64, which travels as two float32."""
    numbers: Array = np.ascontiguousarray(answers).view(np.float64)[..., 0]
    return numbers


class NumberStacker(Combiner):
    """The first of the `groups` also gives the settled answer."""

    learns = has_settled_vote = True
    state: NumberStackerState

    def __init__(self, groups: list[list[int]]) -> None:
        self._groups = groups
        self._n_inputs = m = _INPUTS_PER_GROUP * len(groups) + 1
        weights = np.tile((np.arange(m) < len(groups)) / len(groups), (_N_POOLS, 1))
        sums = np.zeros((len(groups), 2)), weights, np.zeros((_N_POOLS, m, m))
        errors = RecentErrors.empty(), RecentErrors.empty()
        self.state = NumberStackerState(np.zeros(1, _TOTALS), *sums, *errors)

    def combine(self, answers: Array) -> Array:
        n = answers.shape[1]
        return self.answer(answers, np.full(n, np.nan), np.zeros(n, np.uint16))

    def answer(
        self,
        answers: Array,
        targets: Array,
        weights: Array,
        delay: Delay | None = None,
        is_settled: bool = False,
        level: float | None = None,
    ) -> Array:
        """Answer each row, and then learn from it unless its target is NaN.

        The result is (rows, 1), or with a `level` (rows, 3): the answer, and its interval's bounds.
        """
        state, numbers = self.state, as_numbers(answers)
        means = np.array([sum(numbers[group] / len(group)) for group in self._groups])
        is_learned, width = ~np.isnan(targets), self._n_inputs + _N_AFTER_INPUTS
        is_asked = is_learned if delay is None else delay.is_asked
        n_learned, n_asked = int(is_learned.sum()), int(is_asked.sum())
        n_old = 0 if delay is None else min(n_learned, len(delay.given))
        queue, records = np.empty((n_old + n_asked, width)), np.empty((targets.size, width))
        if delay is not None:
            queue[:n_old] = as_numbers(delay.given.take(n_old, (width, 2)))
        _stack(state, means, targets, weights, is_asked, queue, n_old, records, np.empty(width))
        if delay is not None:
            delay.given.put(queue[n_learned:, :, None].copy().view(np.float32))

        given, truths = queue[:n_learned], targets[is_learned]
        counts = (weights[is_learned] > 0) & ~np.isnan(given[:, 0])
        n_new = np.zeros(targets.size, np.int64)
        n_new[is_learned] = counts
        given, truths, n_before = given[counts], truths[counts], np.cumsum(n_new) - n_new
        live = state.live_errors.extended(given[:, _LIVE], truths, given[:, _LIVE_VOLATILITY])
        settled = state.settled_errors.extended(given[:, 0], truths)
        if truths.size:
            self.state = state._replace(live_errors=live.latest(), settled_errors=settled.latest())

        answered = records[:, 0 if is_settled else _LIVE]
        if level is None:
            return answered[:, None].copy()
        errors = settled if is_settled else live
        volatility = np.ones(targets.size) if is_settled else records[:, _LIVE_VOLATILITY]
        bounds = errors.bounds(level, answered, volatility, n_before - truths.size)
        return np.column_stack([answered, bounds])

    def validate(self) -> None:
        state, pooled = self.state, (_N_POOLS, self._n_inputs)
        shapes = [(1,), (len(self._groups), 2), pooled, (*pooled, self._n_inputs)]
        require([array.shape for array in state[:4]] == shapes, "the stacker")
        numbers = [*state.totals[0].item(), *state.residuals.flat]
        require(within(np.array(numbers), -_LARGEST_NUMBER, _LARGEST_NUMBER), "the stacker")
        require([state.totals[name] >= 0 for name in ("n_rows", "unit")], "the stacker")
        require(within(state.weights, 0, 1.001) and within(state.products, -1e15, 1e15), "weights")
        state.live_errors.validate()
        state.settled_errors.validate()

    def validate_given(self, given: Array, n_waiting: int, n_classes: int) -> None:
        n, width, lanes = given.shape
        fits = not n or (width, lanes) == (self._n_inputs + _N_AFTER_INPUTS, 2)
        require(n == n_waiting and fits, "the answers that were given")
        require(not n or ~(np.abs(as_numbers(given)) > _LARGEST_NUMBER), "the given answers")


@inline
def _with_known_sign(totals: Any, value: float) -> float:
    if totals.n_rows and (totals.least >= 0 > value or totals.most <= 0 < value):
        return 0.0
    return value


@inline
def _fill_record(state: NumberStackerState, means: Array, row: int, record: Array) -> None:
    totals, n_groups, m = state.totals[0], means.shape[0], state.weights.shape[1]
    for group in range(n_groups):
        record[group] = means[group, row]
        for kind in range(2):
            corrected = means[group, row] + state.residuals[group, kind]
            record[(kind + 1) * n_groups + group] = _with_known_sign(totals, corrected)
    record[m - 1] = totals.previous
    difference = 0.0  # From the first input, so that equal inputs give exactly their value.
    for i in range(1, m):
        for pool in range(_N_POOLS):
            difference += state.weights[pool, i] * (record[i] - record[0])
    record[m] = _with_known_sign(totals, record[0] + difference / _N_POOLS)
    record[m + 1] = totals.volatility + _OF_UNIT * totals.unit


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
            products[i, j] = products[i, j] * kept + 1e-30


@step
def _learn(
    state: NumberStackerState, record: Array, target: float, weight: float, errors: Array
) -> None:
    totals, n_groups, m = state.totals[0], state.residuals.shape[0], state.weights.shape[1]
    totals.n_rows += 1
    n, size = totals.n_rows, 0.0
    for group in range(n_groups):
        residual, own = target - record[group], state.residuals[group]
        own[0], own[1] = residual, own[1] + (residual - own[1]) / _RESIDUAL_ROWS
        size += abs(residual) / n_groups
    totals.volatility += (abs(target - record[m]) - totals.volatility) / min(n, _VOLATILITY_ROWS)
    size = min(size, _LARGEST_RISE * totals.unit) if totals.unit else size
    totals.unit += (size - totals.unit) / min(n, _UNIT_ROWS)
    totals.settled_size += (abs(target - record[0]) - totals.settled_size) / min(n, _SIZE_ROWS)
    totals.live_size += (abs(target - record[m]) - totals.live_size) / min(n, _SIZE_ROWS)
    unit = max(totals.unit, 1e-305)
    is_due = n % _ROWS_PER_STEP == 0
    is_urgent = abs(target - record[m]) > _LARGE_ERROR * unit
    for i in range(m):
        unit = max(unit, abs(record[i] - target) / _LARGEST_ERROR)
    for i in range(m):
        errors[i] = (record[i] - target) / unit * math.sqrt(weight) + 1e9 - 1e9  # No denormals.
    for pool in range(_N_POOLS):
        products = state.products[pool]
        for i in range(m):
            for j in range(m):
                products[i, j] += errors[i] * errors[j]
    for pool in range(_N_POOLS if is_due or is_urgent else 0):
        kept = 1 - _ROWS_PER_STEP / min(_MEMORIES[pool], 20 + n / 2) if is_due else 1.0
        _take_step(state.weights[pool], state.products[pool], n_groups, kept, errors)


@kernel
def _stack(
    state: NumberStackerState,
    means: Array,
    targets: Array,
    weights: Array,
    is_asked: Array,
    queue: Array,
    n_queued: int,
    records: Array,
    scratch: Array,
) -> None:
    """An asked row's record joins the `queue`, and a row with a target learns from the oldest."""
    totals, n_learned = state.totals[0], 0
    for row in range(targets.size):
        _fill_record(state, means, row, records[row])
        for i in range(records.shape[1] if is_asked[row] else 0):
            queue[n_queued, i] = records[row, i]
        n_queued += is_asked[row]
        target = targets[row]
        if target != target:
            continue
        given, n_learned = queue[n_learned], n_learned + 1
        if weights[row] and given[0] == given[0]:
            _learn(state, given, target, weights[row] / ONE_ROW, scratch)
        totals.previous = target
        totals.least, totals.most = min(totals.least, target), max(totals.most, target)
