"""The vote: the trees' class probabilities, averaged in tree order."""

from .._compile import kernel
from .layout import Array


@kernel
def average(answers: Array, weights: Array, vote: Array) -> None:
    """Fill `vote`, (n, classes), from `answers`, (trees, n, classes)."""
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
