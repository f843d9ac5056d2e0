"""The outlier filter, which keeps a regressor from learning one absurd target.

An outlier lies several ranges beyond the recent targets. The range leaves out the few most extreme,
so an outlier cannot widen it. But a value that keeps coming does, as a new level or a rare kind of
row: from its third time, or its thirtieth if it is very far out. An outlier's row gets a weight of
0, and the previous target in place of its own, unless a fit has predicted its value.
"""

import math
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .._compile import Call, inline, kernel
from ..streams.rows import EncodedBatch
from ..streams.rows.limits import MAX_TARGET
from ..support import Array, record, require, within

_N_EXTREMES = 5
_FIRST_ROWS = 4  # So few have no range to be judged by. They only give a median to predict.
_RANGES, _FEW_ROWS = 6.0, 30.0  # After n rows the margin is 6 * (1 + 30 / n) ranges.
_RARE_RANGES = 1000.0  # Up to here, a value is learned once two like it have come.
_IGNORED_FAR = 24  # So many that lie further out in a generation leave no trace.
_EXPLAINED = 0.5  # Of the way from the previous target to an outlier.
_GENERATION_ROWS = 30_000  # The extremes are those of this generation and the last.
_MEAN_ROWS = 5000
_LARGEST_DEVIATIONS = 6.0

_TOTALS = record(
    n_rows="i8",
    n_outliers="i8",
    last_outlier="f8",
    last_outlier_row="i8",
    n_far="i8",
    previous="f8",
    mean="f8",
    deviation="f8",  # The mean absolute one.
)


def outlier_warning(n: int, last: float, is_forecast: bool) -> str | None:
    """A forecast's `last` is a score, which would tell the user nothing."""
    if n <= 0:
        return None
    what = "a target that lay" if n == 1 else f"{n:,} targets that lay"
    if is_forecast:
        return f"did not learn {what} far from its series' level. List any code in --missing"
    found = f"did not learn {what} far from the others{':' if n == 1 else ', most lately'} {last:g}"
    return found if n == 1 else f"{found}. If that is a code, list it in --missing"


class OutlierFilter(NamedTuple):
    totals: Array  # _TOTALS (1,), and empty until a numeric target has come
    # float64 (generations, sides, _N_EXTREMES): the largest targets, and the largest negated ones
    extremes: Array

    @staticmethod
    def empty(n: int = 0) -> "OutlierFilter":
        return OutlierFilter(np.zeros(n, _TOTALS), np.full((2 * n, 2, _N_EXTREMES), -np.inf))

    @property
    def n_outliers(self) -> int:
        return int(self.totals["n_outliers"].sum())

    @property
    def only_value(self) -> float | None:
        """The targets' one value, if all so far have been equal."""
        high, low = self.extremes[:, :, 0].max(axis=0) * [1, -1]
        return float(high) if high == low and not self.totals["deviation"][0] else None

    def warning(self, n_before: int = 0, is_forecast: bool = False) -> str | None:
        """A warning of the outliers after the first `n_before`, if there are any."""
        return outlier_warning(
            self.n_outliers - n_before, self.totals["last_outlier"].sum(), is_forecast
        )

    def validate(self) -> None:
        totals, extremes = self
        require(totals.size <= 1 and extremes.shape == (2 * totals.size, 2, _N_EXTREMES), "targets")
        require([within(totals[name], 0, 2**62) for name in ("n_rows", "n_outliers")], "targets")
        for name in ("last_outlier", "previous", "mean", "deviation"):
            require(within(totals[name], -2 * MAX_TARGET, 2 * MAX_TARGET), "targets")
        require(within(extremes[extremes != -np.inf], -MAX_TARGET, MAX_TARGET), "targets")

    def apply(self, targets: Array, weights: Array) -> Array:
        """Change the outliers in place. Returns the targets in deviations from the recent mean."""
        call, standardised = self.applying(targets, weights)
        call()
        return standardised

    def applying(self, targets: Array, weights: Array) -> tuple[Call, Array]:
        standardised = np.empty(targets.size)
        return partial(_filter, self, targets, weights, standardised), standardised

    def taking_back(
        self, filtered: EncodedBatch, unfiltered: EncodedBatch, predictions: Array
    ) -> Call:
        """The call that restores the outliers which were predicted from their columns."""
        assert filtered.weights is not None
        assert unfiltered.weights is not None
        rows = filtered.labels, filtered.weights, unfiltered.labels, unfiltered.weights
        return partial(_take_back, self.totals, *rows, predictions)


@inline
def _insert(largest: Array, value: float) -> None:
    for at in range(_N_EXTREMES):
        if value > largest[at]:
            largest[at], value = value, largest[at]


@inline
def _range(extremes: Array, rank: int) -> tuple[float, float]:
    """The targets' range, without the `rank` most extreme at each end."""
    low = -max(extremes[0, 1, rank], extremes[1, 1, rank])
    return low, max(extremes[0, 0, rank], extremes[1, 0, rank])


@inline
def _is_near(extremes: Array, rank: int, n_ranges: float, value: float) -> bool:
    low, high = _range(extremes, rank)
    margin = n_ranges * (high - low if high > low else abs(high))
    return bool(low - margin <= value <= high + margin)


@inline
def _is_outlier(extremes: Array, n_rows: int, value: float) -> bool:
    rank, n_ranges = min(1 + n_rows // 200, _N_EXTREMES - 1), _RANGES * (1 + _FEW_ROWS / n_rows)
    while rank > 1 and _range(extremes, rank) == (0.0, 0.0):  # Nearly all targets are 0.
        rank -= 1
    has_come_twice = _is_near(extremes, 1, n_ranges, value)
    is_rare = has_come_twice and _is_near(extremes, rank, _RARE_RANGES, value)
    return not (is_rare or _is_near(extremes, rank, n_ranges, value))


@inline
def _is_far(extremes: Array, n_rows: int, value: float) -> bool:
    """After targets that were all equal, nothing is."""
    rank = min(1 + n_rows // 200, _N_EXTREMES - 1)
    low, high = _range(extremes, rank)
    return bool(high > low and not _is_near(extremes, rank, _RARE_RANGES, value))


@inline
def _is_code(totals: Any, extremes: Array, value: float) -> bool:
    """Whether an outlier is like -9999 for "unknown": it repeats exactly, and not in a run."""
    low, high = _range(extremes, 0)
    is_alone = totals.last_outlier_row < totals.n_rows and _range(extremes, 1) != (0.0, 0.0)
    return bool(is_alone and (value == low or value == high))  # noqa: SIM109


@inline
def _first_median(extremes: Array, n_rows: int) -> float:
    """The median of the first targets; of two middle ones, that nearer to 0."""
    upper, lower = extremes[0, 0, (n_rows - 1) // 2], extremes[0, 0, n_rows // 2]
    return float(upper if abs(upper) < abs(lower) else lower)


@inline
def _standardise(totals: Any, value: float) -> float:
    """The value in deviations from the running mean, which then takes it in."""
    distance, rate = value - totals.mean, 1 / min(totals.n_rows - _FIRST_ROWS + 1, _MEAN_ROWS)
    totals.deviation += rate * (abs(distance) - totals.deviation)
    totals.mean += rate * distance
    standardised = distance / totals.deviation * math.sqrt(2 / math.pi) if totals.deviation else 0.0
    return float(min(max(standardised, -_LARGEST_DEVIATIONS), _LARGEST_DEVIATIONS))


@kernel
def _filter(outliers: OutlierFilter, targets: Array, weights: Array, standardised: Array) -> None:
    totals, extremes = outliers.totals[0], outliers.extremes
    for row in range(targets.size):
        value, is_first = targets[row], totals.n_rows < _FIRST_ROWS
        is_outlier = not is_first and _is_outlier(extremes, totals.n_rows, value)
        is_far = is_outlier and _is_far(extremes, totals.n_rows, value)
        totals.n_far += is_far
        is_ignored = is_far and totals.n_far <= _IGNORED_FAR
        if not (is_ignored or (is_outlier and _is_code(totals, extremes, value))):
            _insert(extremes[0, 0], value)
            _insert(extremes[0, 1], -value)
        totals.n_rows += 1
        standardised[row] = 0
        if is_first:
            totals.mean = totals.previous = _first_median(extremes, totals.n_rows)
        elif is_outlier:
            totals.n_outliers, totals.last_outlier = totals.n_outliers + 1, value
            totals.last_outlier_row = totals.n_rows
        else:
            totals.previous, standardised[row] = value, _standardise(totals, value)
        if is_first or is_outlier:
            targets[row], weights[row] = totals.previous, 0
        for at in range(2 * _N_EXTREMES if totals.n_rows % _GENERATION_ROWS == 0 else 0):
            totals.n_far = 0
            end, rank = divmod(at, _N_EXTREMES)
            extremes[1, end, rank], extremes[0, end, rank] = extremes[0, end, rank], -np.inf


@kernel
def _take_back(
    totals: Array,
    targets: Array,
    weights: Array,
    raw_targets: Array,
    raw_weights: Array,
    predictions: Array,
) -> None:
    for row in range(targets.size):
        target = raw_targets[row]
        if abs(target - predictions[row, 0]) < _EXPLAINED * abs(target - targets[row]):
            targets[row], weights[row] = target, raw_weights[row]
            totals[0].n_outliers -= 1
