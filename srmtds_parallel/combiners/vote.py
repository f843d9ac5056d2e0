"""Votes: means of the members' class probabilities, summed in the members' order."""

from typing import NamedTuple

import numpy as np

from .._checks import require, within
from .._compile import kernel
from .._types import Array
from ..trees.core.layout import ONE_ROW
from .base import Combiner

# After each row this part of the vote is shared out evenly, so that a member can come back.
_SHARED = 0.002
_SOFTENING = 0.01  # Keeps one lucky guess at an unlikely class from taking the whole vote.
_NO_LABELS, _NO_WEIGHTS = np.empty(0, np.int32), np.empty(0, np.uint16)


class MeanVote(Combiner):
    """Every member has the same share."""

    learning_rate = 0.0

    def __init__(self, n_members: int) -> None:
        self._equal_shares = np.full(n_members, 1 / n_members)

    @property
    def shares(self) -> Array:
        return self._equal_shares

    def combine(self, answers: Array) -> Array:
        vote = np.empty(answers.shape[1:])
        mix(answers, self.shares, _NO_LABELS, _NO_WEIGHTS, 0.0, vote)
        return vote


class VoteState(NamedTuple):
    shares: Array  # float64 (members,)


class WeightedVote(MeanVote):
    """The members that have lately given the true class more probability have larger shares."""

    learns = True
    state: VoteState

    def __init__(self, n_members: int, learning_rate: float) -> None:
        super().__init__(n_members)
        self.learning_rate, self.state = learning_rate, VoteState(self._equal_shares.copy())

    @property
    def shares(self) -> Array:
        return self.state.shares

    def update(self, answers: Array, labels: Array, weights: Array) -> Array:
        vote = np.empty(answers.shape[1:])
        mix(answers, self.shares, labels, weights, self.learning_rate, vote)
        return vote

    def validate(self) -> None:
        is_whole = self.shares.shape == self._equal_shares.shape
        require(is_whole and within(self.shares, 1e-12, 2), "the vote")


@kernel
def mix(
    answers: Array, shares: Array, labels: Array, weights: Array, rate: float, vote: Array
) -> None:
    """Fill `vote`, (n, classes), from `answers`, (members, n, classes).

    With a `rate`, each row that has a label then raises the shares of the members that gave that
    label more probability than the vote did: a multiplicative step on the vote's log loss.
    """
    n_members, n, n_classes = answers.shape
    for row in range(n):
        total = 0.0
        for label in range(n_classes):
            mean = 0.0
            for member in range(n_members):
                mean += shares[member] * answers[member, row, label]
            vote[row, label] = mean
            total += mean
        for label in range(n_classes):
            vote[row, label] /= total
        if rate > 0 and labels[row] >= 0:
            right, kept = answers[:, row, labels[row]], (1 - _SHARED) / total
            step = min(rate * weights[row] / ONE_ROW, 0.5)
            gain = step * kept / (vote[row, labels[row]] + _SOFTENING)
            base, floor = kept * (1 - step) + gain * _SOFTENING, _SHARED / n_members
            for member in range(n_members):
                shares[member] = shares[member] * (base + gain * right[member]) + floor
