"""Row weights as whole units, scaled so that the mean row so far weighs one."""

from .._compile import kernel
from .chance import uniform_at
from .layout import MAX_UNITS, UNIT, Array


@kernel
def weigh(
    weights: Array, labels: Array, totals: Array, position: int, balanced: bool, units: Array
) -> None:
    """Fill `units` for rows from `position` on.

    `totals` has the number of weighed rows, their weight, and then each class's weight. With
    `balanced`, every class weighs as much as each other has so far.
    """
    n_classes = 0
    for label in range(2, totals.size):
        n_classes += totals[label] > 0
    for row in range(labels.size):
        weight, own = min(weights[row], 1e200), 2 + labels[row]
        n_classes += totals[own] == 0
        totals[0] += 1
        totals[1] += weight
        totals[own] += weight
        share = weight / totals[own] / n_classes if balanced else weight / totals[1]
        # Rounding at random keeps even the lightest rows' total right.
        units[row] = int(min(UNIT * share * totals[0] + uniform_at(position + row), MAX_UNITS))
