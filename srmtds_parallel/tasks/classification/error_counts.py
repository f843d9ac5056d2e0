"""Counting the errors of each member and of the vote."""

import math
from typing import NamedTuple

import numpy as np

from ..._compile import inline, kernel
from ...support import Array, record, require, share, within
from ...trees.core import NONE
from ...trees.simd.records import flat

_LEAST_PROBABILITY = float(np.finfo(np.float64).eps)

_TOTALS = record(
    n_rows="i8",  # That had a prediction.
    n_unanswered="i8",
    n_errors="i8",
    n_repeats="i8",  # Rows with the same label as the row before.
    n_majority="i8",  # Rows with the label most common before them.
    previous="i8",
    majority="i8",
    log_loss="f8",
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
        [totals] = self.totals
        return float(totals["log_loss"] / totals["n_rows"]) if totals["n_rows"] else None

    def count_unanswered(self, labels: Array) -> None:
        self.totals["n_unanswered"] += labels.size
        self.totals["previous"] = labels[-1] if labels.size else self.totals["previous"]

    def set_unanswered_apart(self) -> None:
        """Checkpoints before format 4 count each row without a prediction as the worst error."""
        [totals], n_answered = self.totals, int(self.confusion.sum())
        if (n := int(totals["n_rows"]) - n_answered) > 0:
            for name in ("n_repeats", "n_majority"):
                totals[name] = round(totals[name] * n_answered / totals["n_rows"])
            totals["log_loss"] = max(0, totals["log_loss"] + n * math.log(_LEAST_PROBABILITY))
            totals["n_rows"], totals["n_unanswered"] = n_answered, n
            totals["n_errors"] -= n
            self.member_errors[:] = np.maximum(self.member_errors - n, 0)
            self.support[:] = self.confusion.sum(axis=1)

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


def count_errors(counts: ErrorCounts, outputs: Array, vote: Array, labels: Array) -> Array:
    """Add the rows that have a label. Returns for each row whether the vote got it right.

    `outputs` is (members, n, classes), and a member's highest one counts as its prediction. `vote`
    is (n, classes).
    """

    predicted, losses = np.empty(labels.size, np.int32), np.empty(labels.size)

    def judge(rows: range) -> Array:
        own, member_errors = slice(rows.start, rows.stop), np.zeros(len(outputs), np.int64)
        _count_members(outputs, rows.start, labels[own], member_errors)
        _judge_vote(vote[own], labels[own], predicted[own], losses[own])
        return member_errors

    counts.member_errors[:] += sum(share(judge, labels.size, outputs.size + 8 * labels.size))
    _count_vote(counts, labels, predicted, losses)
    hits: Array = (predicted == labels) & (labels >= 0)
    return hits


@inline
def _n_wrong(outputs: Array, labels: Array, n_classes: int) -> int:
    values, n_wrong = flat(outputs, outputs.size), 0
    for row in range(labels.size):
        label = np.uint32(labels[row])
        if label >= n_classes:  # Or negative.
            n_wrong += labels[row] >= 0
            continue
        own, n_ahead = values[np.uint64(row * n_classes + label)], np.int32(0)
        for other in range(n_classes):
            value = values[np.uint64(row * n_classes + other)]
            n_ahead += (value > own) | ((value == own) & (other < label))
        n_wrong += int((n_ahead > 0) | (not own > -1))
    return n_wrong


@kernel
def _count_members(outputs: Array, start: int, labels: Array, member_errors: Array) -> None:
    for member in range(outputs.shape[0]):
        if outputs.shape[2] == 2:  # With a constant, the compiler drops the loop over classes.
            member_errors[member] += _n_wrong(outputs[member, start:], labels, 2)
        else:
            member_errors[member] += _n_wrong(outputs[member, start:], labels, outputs.shape[2])


@kernel
def _judge_vote(vote: Array, labels: Array, predicted: Array, losses: Array) -> None:
    for row in range(labels.size):
        probability = vote[row, labels[row]] if 0 <= labels[row] < vote.shape[1] else 0.0
        losses[row] = -math.log(max(probability, _LEAST_PROBABILITY))
        predicted[row] = _most_likely(vote[row])


@kernel
def _count_vote(counts: ErrorCounts, labels: Array, predicted: Array, losses: Array) -> None:
    totals, support = counts.totals[0], counts.support
    previous, majority, log_loss = totals.previous, totals.majority, totals.log_loss
    n_rows = n_errors = n_repeats = n_majority = 0
    most = support[majority] if majority != NONE else 0
    for row in range(labels.size):
        label = labels[row]
        if label < 0:
            continue
        counts.confusion[np.uint32(label), np.uint32(max(predicted[row], 0))] += 1
        log_loss += losses[row]
        n_rows, n_errors = n_rows + 1, n_errors + (predicted[row] != label)
        n_repeats, n_majority = n_repeats + (label == previous), n_majority + (label == majority)
        support[np.uint32(label)] = n = support[np.uint32(label)] + 1
        previous, majority, most = label, label if n > most else majority, max(n, most)
    totals.previous, totals.majority, totals.log_loss = previous, majority, log_loss
    totals.n_rows, totals.n_errors = totals.n_rows + n_rows, totals.n_errors + n_errors
    totals.n_repeats += n_repeats
    totals.n_majority += n_majority
