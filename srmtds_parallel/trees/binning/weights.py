"""Row weights in fixed point, scaled so that the mean row so far weighs ONE_ROW."""

import functools
from typing import NamedTuple

import numpy as np

from ..._compile import inline, kernel
from ...support import Array, record
from ..core.layout import MAX_WEIGHT, ONE_ROW
from ..core.random import uniform_at

_OVERALL = record(n_rows="f8", weight="f8", least_weight="f8")
_MOST_ROWS = MAX_WEIGHT // ONE_ROW  # A weight of more than so many mean rows is an outlier.


class WeightTotals(NamedTuple):
    """The weights given so far. All zero until the first is."""

    overall: Array  # _OVERALL (1,)
    by_class: Array  # float64 (classes,)

    @staticmethod
    def empty() -> "WeightTotals":
        return WeightTotals(np.zeros(1, _OVERALL), np.zeros(0))

    def with_classes(self, n_classes: int) -> "WeightTotals":
        by_class = np.append(self.by_class, np.zeros(n_classes))[:n_classes]
        return WeightTotals(self.overall, by_class)


class WeightScaler:
    """Puts weights in fixed point. With `balanced`, all classes so far weigh the same."""

    def __init__(self, balanced: bool, totals: WeightTotals | None = None) -> None:
        self._balanced, self.totals = balanced, totals or WeightTotals.empty()

    @property
    def is_idle(self) -> bool:
        """Whether a row without a weight gets ONE_ROW, and changes nothing here."""
        return not self._balanced and not self.totals.overall["n_rows"][0]

    def warm_up(self, given: Array | None) -> None:
        """Load the kernel if these weights need it. Most runs have none, and need not wait."""
        if given is not None or self._balanced:
            _load_kernel()

    def scale(self, given: Array | None, labels: Array, position: int, out: Array) -> None:
        """Fill `out` for the rows from `position` on in the stream."""
        overall = self.totals.overall
        if given is None and self.is_idle:
            out[:] = ONE_ROW
            return
        n_unweighted = position - overall["n_rows"][0]  # Those rows each weighed 1.
        overall["n_rows"] += n_unweighted
        overall["weight"] += n_unweighted
        if labels.max() >= self.totals.by_class.size:
            self.totals = self.totals.with_classes(int(labels.max()) + 1)
        weights = np.ones(labels.size) if given is None else given.copy()
        _scale(weights, labels, self.totals, position, self._balanced, out)


@functools.cache
def _load_kernel() -> None:
    WeightScaler(balanced=True).scale(None, np.zeros(1, np.int32), 0, np.empty(1, np.uint16))


@inline
def _discount_first_outliers(weight: float, totals: WeightTotals) -> None:
    """The first two rows have no mean to be judged by, until the third brings its `weight`."""
    overall, by_class = totals.overall[0], totals.by_class
    least = weight if overall.n_rows == 0 else min(weight, overall.least_weight)
    overall.least_weight = least
    if overall.n_rows == 2 and overall.weight > 2 * _MOST_ROWS * least > 0:
        overall.weight = 2 * least
        for label in range(by_class.size):
            by_class[label] = min(by_class[label], least)


@inline
def _counted_weight(weight: float, total: float, n_rows: float) -> float:
    """What a row adds to the totals. An outlier in full would make all later rows weigh nothing."""
    if n_rows == 0 or weight <= _MOST_ROWS * total / n_rows:
        return weight
    return min(n_rows, _MOST_ROWS) * total / n_rows


@kernel
def _scale(
    weights: Array, labels: Array, totals: WeightTotals, position: int, balanced: bool, out: Array
) -> None:
    overall, by_class, n_classes = totals.overall[0], totals.by_class, 0
    for label in range(by_class.size):
        n_classes += by_class[label] > 0
    for row in range(labels.size):
        weight, label = min(weights[row], 1e200), labels[row]
        if overall.n_rows < 3:
            _discount_first_outliers(weight, totals)
        counted = _counted_weight(weight, overall.weight, overall.n_rows)
        n_classes += by_class[label] == 0
        overall.n_rows += 1
        overall.weight += counted
        by_class[label] += counted
        weight = min(weight, overall.weight)
        share = weight / by_class[label] / n_classes if balanced else weight / overall.weight
        # Rounding at random keeps even the lightest rows' total right.
        scaled = ONE_ROW * share * overall.n_rows + uniform_at(position + row)
        out[row] = int(min(scaled, MAX_WEIGHT))
