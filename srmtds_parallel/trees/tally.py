"""Counting the errors of each tree and of the vote."""

import math
from typing import NamedTuple

import numpy as np

from .._compile import inline, kernel
from .layout import Array
from .storage import NONE

_LEAST_PROBABILITY = float(np.finfo(np.float64).eps)

TOTALS = np.dtype(
    [
        ("n_rows", "i8"),
        ("n_errors", "i8"),
        ("n_repeats", "i8"),  # Rows with the same label as the row before.
        ("n_majority", "i8"),  # Rows with the label most common before them.
        ("previous", "i8"),
        ("majority", "i8"),
        ("log_loss", "f8"),
    ]
)


class Tally(NamedTuple):
    totals: Array  # TOTALS (1,)
    tree_errors: Array  # int64 (trees,)
    support: Array  # int64 (classes,): rows of each class
    confusion: Array  # int64 (true class, predicted class)


@inline
def _most_likely(probabilities: Array) -> int:
    """The first of the most likely classes; NONE before any class is known."""
    best, most = NONE, np.float32(-1)
    for label in range(probabilities.size):
        higher = probabilities[label] > most
        best, most = label if higher else best, probabilities[label] if higher else most
    return best


@kernel
def count_errors(tally: Tally, answers: Array, vote: Array, labels: Array, hits: Array) -> None:
    """Add the rows that have a label, and mark in `hits` those that the vote got right.

    `answers` is (trees, n, classes) and `vote` is (n, classes).
    """
    totals = tally.totals[0]
    for tree in range(answers.shape[0]):
        n_errors = 0
        for row in range(labels.size):
            n_errors += (_most_likely(answers[tree, row]) != labels[row]) & (labels[row] >= 0)
        tally.tree_errors[tree] += n_errors
    for row in range(labels.size):
        label, predicted = labels[row], _most_likely(vote[row])
        if label < 0:
            continue
        hits[row] = predicted == label
        if predicted != NONE:
            tally.confusion[label, predicted] += 1
        probability = vote[row, label] if label < vote.shape[1] else 0.0
        totals.log_loss -= math.log(max(probability, _LEAST_PROBABILITY))
        totals.n_errors += predicted != label
        totals.n_repeats += label == totals.previous
        totals.n_majority += label == totals.majority
        tally.support[label] += 1
        if totals.majority == NONE or tally.support[label] > tally.support[totals.majority]:
            totals.majority = label
        totals.previous = label
        totals.n_rows += 1
