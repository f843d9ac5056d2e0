"""Screening the targets of regression, so that one wild value is not learned.

A target is *wild* if it lies several ranges beyond the recent targets. The range leaves out the few
most extreme, so a wild one cannot widen it. But a value that keeps coming does, as a new level or a
rare kind of row: from its third time, or its sixth if it is very far out. A wild row gets a weight
of 0, and the previous target in place of its own.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from .._compile import inline, kernel
from ..streams.rows.limits import MAX_TARGET
from ..support import Array, require, within

_N_EXTREMES = 5
_FIRST_ROWS = 4  # So few have no range to be judged by. They only give a median to answer with.
_RANGES, _FEW_ROWS = 6.0, 30.0  # After n rows the margin is 6 * (1 + 30 / n) ranges.
_RARE_RANGES = 1000.0  # Up to here, a value is learned once two like it have come.
_GENERATION_ROWS = 30_000  # The extremes are those of this generation and the last.
_MEAN_ROWS = 5000
_LARGEST_DEVIATIONS = 6.0

_TOTALS = np.dtype(
    [
        ("n_rows", "i8"),
        ("n_wild", "i8"),
        ("last_wild", "f8"),
        ("last_wild_row", "i8"),
        ("previous", "f8"),
        ("mean", "f8"),
        ("deviation", "f8"),  # The mean absolute one.
    ]
)


class TargetScreen(NamedTuple):
    totals: Array  # _TOTALS (1,), and empty until a numeric target has come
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
        found = f"did not learn {what} far from those before{which} {self.totals['last_wild'][0]:g}"
        return found if n == 1 else f"{found}. If that is a code, list it in --missing"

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
def _range(extremes: Array, rank: int) -> tuple[float, float]:
    """Without so many of the most extreme targets at each end."""
    low = -max(extremes[0, 1, rank], extremes[1, 1, rank])
    return low, max(extremes[0, 0, rank], extremes[1, 0, rank])


@inline
def _is_near(extremes: Array, rank: int, n_ranges: float, value: float) -> bool:
    low, high = _range(extremes, rank)
    margin = n_ranges * (high - low if high > low else abs(high))
    return bool(low - margin <= value <= high + margin)


@inline
def _is_wild(extremes: Array, n_rows: int, value: float) -> bool:
    rank, n_ranges = min(1 + n_rows // 200, _N_EXTREMES - 1), _RANGES * (1 + _FEW_ROWS / n_rows)
    while rank > 1 and _range(extremes, rank) == (0.0, 0.0):  # Nearly all targets are 0.
        rank -= 1
    is_rare = _is_near(extremes, 1, n_ranges, value) and _is_near(
        extremes, rank, _RARE_RANGES, value
    )
    return not (is_rare or _is_near(extremes, rank, n_ranges, value))


@inline
def _is_code(totals: Any, extremes: Array, value: float) -> bool:
    """Whether a wild value is like -9999 for "unknown": it repeats exactly, and not in a run."""
    low, high = _range(extremes, 0)
    is_alone = totals.last_wild_row < totals.n_rows and _range(extremes, 1) != (0.0, 0.0)
    return bool(is_alone and (value == low or value == high))  # noqa: SIM109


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
        is_wild = not is_first and _is_wild(extremes, totals.n_rows, value)
        if not (is_wild and _is_code(totals, extremes, value)):
            _insert(extremes[0, 0], value)
            _insert(extremes[0, 1], -value)
        totals.n_rows += 1
        standardised[row] = 0
        if is_first:
            totals.mean = totals.previous = _first_median(extremes, totals.n_rows)
        elif is_wild:
            totals.n_wild, totals.last_wild = totals.n_wild + 1, value
            totals.last_wild_row = totals.n_rows
        else:
            totals.previous, standardised[row] = value, _standardise(totals, value)
        if is_first or is_wild:
            targets[row], weights[row] = totals.previous, 0
        for at in range(2 * _N_EXTREMES if totals.n_rows % _GENERATION_ROWS == 0 else 0):
            end, rank = divmod(at, _N_EXTREMES)
            extremes[1, end, rank], extremes[0, end, rank] = extremes[0, end, rank], -np.inf
