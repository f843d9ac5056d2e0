"""Counting the errors of each member and of the vote."""

import math
from typing import NamedTuple

import numpy as np

from .._checks import require, within
from .._compile import inline, kernel
from .._types import Array
from ..trees.core.storage import NONE

_LEAST_PROBABILITY = float(np.finfo(np.float64).eps)

_TOTALS = np.dtype(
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


class ErrorCounts(NamedTuple):
    totals: Array  # _TOTALS (1,)
    member_errors: Array  # int64 (members,)
    support: Array  # int64 (classes,): rows of each class
    confusion: Array  # int64 (true class, predicted class)

    @staticmethod
    def empty(n_members: int) -> "ErrorCounts":
        totals, member_errors = np.zeros(1, _TOTALS), np.zeros(n_members, np.int64)
        totals["previous"] = totals["majority"] = NONE
        return ErrorCounts(totals, member_errors, np.zeros(0, np.int64), np.zeros((0, 0), np.int64))

    def log_loss(self) -> float | None:
        """The mean over the rows that had a prediction. The total charges the others the most."""
        totals, n_answered = self.totals[0], int(self.confusion.sum())
        unanswered = -math.log(_LEAST_PROBABILITY) * (int(totals["n_rows"]) - n_answered)
        return max(0.0, float(totals["log_loss"]) - unanswered) / n_answered if n_answered else None

    def validate(self, n_members: int, n_classes: int) -> None:
        n = self.support.size
        require([array.shape for array in self] == [(1,), (n_members,), (n,), (n, n)], "the errors")
        require(n <= n_classes and within(self.totals["majority"], NONE, n - 1), "the errors")


@inline
def _most_likely(probabilities: Array) -> int:
    """The first of the most likely classes; NONE before any class is known."""
    best, most = NONE, np.float32(-1)
    for label in range(probabilities.size):
        higher = probabilities[label] > most
        best, most = label if higher else best, probabilities[label] if higher else most
    return best


@kernel
def count_errors(
    counts: ErrorCounts, answers: Array, vote: Array, labels: Array, hits: Array
) -> None:
    """Add the rows that have a label, and mark in `hits` those that the vote got right.

    `answers` is (members, n, classes), and a member's highest one counts as its prediction. `vote`
    is (n, classes).
    """
    totals = counts.totals[0]
    for member in range(answers.shape[0]):
        n_errors = 0
        for row in range(labels.size):
            n_errors += (_most_likely(answers[member, row]) != labels[row]) & (labels[row] >= 0)
        counts.member_errors[member] += n_errors
    for row in range(labels.size):
        label, predicted = labels[row], _most_likely(vote[row])
        if label < 0:
            continue
        hits[row] = predicted == label
        if predicted != NONE:
            counts.confusion[label, predicted] += 1
        probability = vote[row, label] if label < vote.shape[1] else 0.0
        totals.log_loss -= math.log(max(probability, _LEAST_PROBABILITY))
        totals.n_errors += predicted != label
        totals.n_repeats += label == totals.previous
        totals.n_majority += label == totals.majority
        counts.support[label] += 1
        if totals.majority == NONE or counts.support[label] > counts.support[totals.majority]:
            totals.majority = label
        totals.previous = label
        totals.n_rows += 1
