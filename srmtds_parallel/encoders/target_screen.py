"""Screening the targets of regression, so that one wild value is not learned.

A target is *wild* if it lies several ranges beyond the recent targets. The range leaves out the few
most extreme, so a wild one cannot widen it. A second in a row on the same side is taken for a new
level, and is learned. A wild row gets a weight of 0, and the previous target in place of its own.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from .._checks import require, within
from .._compile import inline, kernel
from .._types import Array
from ..streams.rows.limits import MAX_TARGET

_N_EXTREMES = 5
_FIRST_ROWS = 4  # So few have no range to be judged by. They only give a median to answer with.
_RANGES, _FEW_ROWS = 6.0, 30.0  # The margin is twice as many ranges after so few rows.
_GENERATION_ROWS = 10_000  # The extremes are those of this generation and the last.
_MEAN_ROWS = 5000
_LARGEST_DEVIATIONS = 6.0

_TOTALS = np.dtype(
    [
        ("n_rows", "i8"),
        ("n_wild", "i8"),
        ("last_wild", "f8"),
        ("last_side", "i8"),  # Of the previous target: 1 or -1 if it was out of range, or else 0.
        ("previous", "f8"),
        ("mean", "f8"),
        ("deviation", "f8"),  # The mean absolute one.
    ]
)


class TargetScreen(NamedTuple):
    totals: Array  # _TOTALS (1,), and empty in classification
    # float64 (generations, sides, _N_EXTREMES): the largest targets, and the largest negated ones
    extremes: Array

    @staticmethod
    def empty(n: int = 0) -> "TargetScreen":
        return TargetScreen(np.zeros(n, _TOTALS), np.full((2 * n, 2, _N_EXTREMES), -np.inf))

    @property
    def n_wild(self) -> int:
        return int(self.totals["n_wild"].sum())

    @property
    def only_value(self) -> float | None:
        """If all targets so far have been equal."""
        high, low = self.extremes[:, :, 0].max(axis=0) * [1, -1]
        return float(high) if high == low and not self.totals["deviation"][0] else None

    def warning(self, n_before: int = 0) -> str | None:
        """Of the wild targets after the first so many."""
        if (n := self.n_wild - n_before) <= 0:
            return None
        what = "a target that lay" if n == 1 else f"{n:,} targets that lay"
        which = ":" if n == 1 else ", most lately"
        return f"did not learn {what} far from all others{which} {self.totals['last_wild'][0]:g}"

    def validate(self) -> None:
        totals, extremes = self
        require(totals.size <= 1 and extremes.shape == (2 * totals.size, 2, _N_EXTREMES), "targets")
        require([within(totals[name], 0, 2**62) for name in ("n_rows", "n_wild")], "targets")
        for name in ("last_wild", "previous", "mean", "deviation"):
            require(within(totals[name], -2 * MAX_TARGET, 2 * MAX_TARGET), "targets")
        require(within(extremes[extremes != -np.inf], -MAX_TARGET, MAX_TARGET), "targets")

    def screen(self, targets: Array, weights: Array) -> Array:
        """Change the wild rows in place. Returns the targets in deviations from the recent mean."""
        standardised = np.empty(targets.size)
        _screen(self, targets, weights, standardised)
        return standardised


@inline
def _insert(largest: Array, value: float) -> None:
    for at in range(_N_EXTREMES):
        if value > largest[at]:
            largest[at], value = value, largest[at]


@inline
def _side_out_of_range(extremes: Array, n_rows: int, value: float) -> int:
    rank = min(1 + n_rows // 200, _N_EXTREMES - 1)
    high = max(extremes[0, 0, rank], extremes[1, 0, rank])
    low = -max(extremes[0, 1, rank], extremes[1, 1, rank])
    width = high - low if high > low else abs(high)
    margin = _RANGES * (1 + _FEW_ROWS / n_rows) * width
    return int(value > high + margin) - int(value < low - margin) if margin > 0 else 0


@inline
def _first_median(extremes: Array, n_rows: int) -> float:
    """Of an even number, the middle one that is nearer to 0."""
    upper, lower = extremes[0, 0, (n_rows - 1) // 2], extremes[0, 0, n_rows // 2]
    return float(upper if abs(upper) < abs(lower) else lower)


@inline
def _standardise(totals: Any, value: float) -> float:
    """And then follow the value."""
    distance, rate = value - totals.mean, 1 / min(totals.n_rows - _FIRST_ROWS + 1, _MEAN_ROWS)
    totals.deviation += rate * (abs(distance) - totals.deviation)
    totals.mean += rate * distance
    standardised = distance / totals.deviation * math.sqrt(2 / math.pi) if totals.deviation else 0.0
    return float(min(max(standardised, -_LARGEST_DEVIATIONS), _LARGEST_DEVIATIONS))


@kernel
def _screen(screen: TargetScreen, targets: Array, weights: Array, standardised: Array) -> None:
    totals, extremes = screen.totals[0], screen.extremes
    for row in range(targets.size):
        value, is_first = targets[row], totals.n_rows < _FIRST_ROWS
        side = 0 if is_first else _side_out_of_range(extremes, totals.n_rows, value)
        is_wild = side != 0 and side != totals.last_side
        totals.n_rows, totals.last_side = totals.n_rows + 1, side
        _insert(extremes[0, 0], value)
        _insert(extremes[0, 1], -value)
        standardised[row] = 0
        if is_first:
            totals.mean = totals.previous = _first_median(extremes, totals.n_rows)
        elif is_wild:
            totals.n_wild, totals.last_wild = totals.n_wild + 1, value
        else:
            totals.previous, standardised[row] = value, _standardise(totals, value)
        if is_first or is_wild:
            targets[row], weights[row] = totals.previous, 0
        for at in range(2 * _N_EXTREMES if totals.n_rows % _GENERATION_ROWS == 0 else 0):
            end, rank = divmod(at, _N_EXTREMES)
            extremes[1, end, rank], extremes[0, end, rank] = extremes[0, end, rank], -np.inf
