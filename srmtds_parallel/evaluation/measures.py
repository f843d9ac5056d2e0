"""What a learning curve shows. A *total* sums up the outcomes of some rows."""

import math
from typing import Protocol

import numpy as np

from ..display import number
from ..support import Array


class Measure(Protocol):
    name: str
    axis: str  # Its name in a plot,
    unit: float  # and what it is multiplied by there.
    has_sizes: bool  # Whether a row's error is a size. Otherwise it is 0 or 1.

    def describe(self, figure: float) -> str: ...

    def describe_rise(self, before: float, after: float) -> str:
        """Words for a rise of the mean error."""

    def extended(self, total: float, outcomes: Array) -> float:
        """The total with more outcomes. It must not depend on where they were split."""

    def joined(self, first: float, second: float) -> float: ...

    def figure(self, total: float, n_rows: int) -> float: ...


class Accuracy:
    name, axis, unit, has_sizes = "accuracy", "accuracy, %", 100.0, False

    def describe(self, figure: float) -> str:
        return f"{figure:.1%} right"

    def describe_rise(self, before: float, after: float) -> str:
        return f"the error rose from {before:.2%} to {after:.2%}"

    def extended(self, total: float, outcomes: Array) -> float:
        return total + int(np.count_nonzero(outcomes == 1))

    def joined(self, first: float, second: float) -> float:
        return first + second

    def figure(self, total: float, n_rows: int) -> float:
        return total / n_rows


class Rmse:
    """The RMSE. Its total is the root of the sum of squares, which cannot overflow."""

    name, axis, unit, has_sizes = "rmse", "RMSE", 1.0, True

    def describe(self, figure: float) -> str:
        return f"RMSE {figure:.4g}"

    def describe_rise(self, before: float, after: float) -> str:
        return f"the typical error rose from {number(before)} to {number(after)}"

    def extended(self, total: float, outcomes: Array) -> float:
        return float(np.hypot.reduce(outcomes[~np.isnan(outcomes)], initial=total))

    def joined(self, first: float, second: float) -> float:
        return math.hypot(first, second)

    def figure(self, total: float, n_rows: int) -> float:
        return total / math.sqrt(n_rows)
