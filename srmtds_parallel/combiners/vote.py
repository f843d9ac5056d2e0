"""Votes: means of the members' class probabilities, summed in the members' order."""

from typing import NamedTuple

import numpy as np

from .._checks import require, within
from .._compile import kernel
from .._compile.recording import Run, run_now
from .._types import Array
from ..trees.core.layout import ONE_ROW
from .base import Combiner
from .given import NO_INPUTS

# After each row this part of the vote is shared out evenly, so that a member can come back.
_SHARED = 0.002
_SOFTENING = 0.01  # Keeps one lucky guess at an unlikely class from taking the whole vote.
_NO_LABELS, _NO_WEIGHTS = np.empty(0, np.int32), np.empty(0, np.uint16)


class MeanVote(Combiner):
    """Every member has the same proportion of the vote."""

    learning_rate = 0.0

    def __init__(self, n_members: int) -> None:
        self._equal_proportions = np.full(n_members, 1 / n_members)

    @property
    def proportions(self) -> Array:
        return self._equal_proportions

    def combine(self, answers: Array) -> Array:
        return self.record(answers, False, run_now)[0]

    def record(self, answers: Array, is_settled: bool, run: Run) -> tuple[Array, Array]:
        vote = np.empty(answers.shape[1:])
        run(weighted_mean, answers, self.proportions, _NO_LABELS, _NO_WEIGHTS, 0.0, vote)
        return vote, NO_INPUTS


class VoteState(NamedTuple):
    proportions: Array  # float64 (members,)


class WeightedVote(MeanVote):
    """Members that have lately given the true class more probability get more of the vote."""

    learns = True
    state: VoteState

    def __init__(self, n_members: int, learning_rate: float) -> None:
        super().__init__(n_members)
        self.learning_rate, self.state = learning_rate, VoteState(self._equal_proportions.copy())

    @property
    def proportions(self) -> Array:
        return self.state.proportions

    def update(self, answers: Array, labels: Array, weights: Array, run: Run = run_now) -> Array:
        vote = np.empty(answers.shape[1:])
        run(weighted_mean, answers, self.proportions, labels, weights, self.learning_rate, vote)
        return vote

    def validate(self) -> None:
        is_whole = self.proportions.shape == self._equal_proportions.shape
        require(is_whole and within(self.proportions, 1e-12, 2), "the vote")


@kernel
def weighted_mean(
    answers: Array, proportions: Array, labels: Array, weights: Array, rate: float, vote: Array
) -> None:
    """Fill `vote`, (n, classes), from `answers`, (members, n, classes).

    With a `rate`, each row that has a label then raises the proportions of the members that gave
    that label more probability than the vote did: a multiplicative step on the vote's log loss.
    """
    n_members, n, n_classes = answers.shape
    for row in range(n):
        total = 0.0
        for label in range(n_classes):
            mean = 0.0
            for member in range(n_members):
                mean += proportions[member] * answers[member, row, label]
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
                proportions[member] = proportions[member] * (base + gain * right[member]) + floor
