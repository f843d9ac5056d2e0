"""The vote: a weighted mean of the trees' class probabilities, summed in tree order."""

from .._compile import kernel
from .layout import UNIT, Array

_SHARED = (
    0.002  # So much of all weight is shared out again after each row, so a tree can come back.
)
_SOFTENING = 0.01  # Keeps one lucky guess at an unlikely class from taking all the weight.


@kernel
def combine(
    answers: Array, weights: Array, labels: Array, units: Array, rate: float, vote: Array
) -> None:
    """Fill `vote`, (n, classes), from `answers`, (trees, n, classes).

    With a `rate`, each row that has a label then moves weight to the trees that gave that label
    more probability than the vote did: a multiplicative step on the vote's log loss.
    """
    n_trees, n, n_classes = answers.shape
    for row in range(n):
        total = 0.0
        for label in range(n_classes):
            share = 0.0
            for tree in range(n_trees):
                share += weights[tree] * answers[tree, row, label]
            vote[row, label] = share
            total += share
        for label in range(n_classes):
            vote[row, label] /= total
        if rate > 0 and labels[row] >= 0:
            right, kept = answers[:, row, labels[row]], (1 - _SHARED) / total
            step = min(rate * units[row] / UNIT, 0.5)
            gain = step * kept / (vote[row, labels[row]] + _SOFTENING)
            base, floor = kept * (1 - step) + gain * _SOFTENING, _SHARED / n_trees
            for tree in range(n_trees):
                weights[tree] = weights[tree] * (base + gain * right[tree]) + floor
