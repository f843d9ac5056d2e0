"""What a learning curve shows. A *total* sums up the outcomes of some rows."""

import math
from typing import Protocol

import numpy as np

from .._types import Array


class Measure(Protocol):
    name: str

    def extended(self, total: float, outcomes: Array) -> float:
        """It must not depend on where the outcomes were split."""

    def joined(self, first: float, second: float) -> float: ...

    def figure(self, total: float, n_rows: int) -> float: ...


class Accuracy:
    name = "accuracy"

    def extended(self, total: float, outcomes: Array) -> float:
        return total + int(np.count_nonzero(outcomes))

    def joined(self, first: float, second: float) -> float:
        return first + second

    def figure(self, total: float, n_rows: int) -> float:
        return total / n_rows


class Rmse:
    """Its total is the root of the sum of squares, which cannot overflow."""

    name = "rmse"

    def extended(self, total: float, outcomes: Array) -> float:
        return float(np.hypot.reduce(outcomes[~np.isnan(outcomes)], initial=total))

    def joined(self, first: float, second: float) -> float:
        return math.hypot(first, second)

    def figure(self, total: float, n_rows: int) -> float:
        return total / math.sqrt(n_rows)
