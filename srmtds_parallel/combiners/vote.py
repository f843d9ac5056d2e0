"""Votes: means of the members' class probabilities, summed in the members' order."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .._checks import require, within
from .._compile import inline, kernel
from .._compile.recording import Run, run_now
from .._helpers import share
from .._types import Array
from ..trees.core.layout import ONE_ROW
from ..trees.simd.hints import prefetch
from ..trees.simd.records import flat
from .base import Combiner
from .given import NO_INPUTS

# After each row this part of the vote is shared out evenly, so that a member can come back.
_SHARED = 0.002
_SOFTENING = 0.01  # Keeps one lucky guess at an unlikely class from taking the whole vote.
_MANY_CLASSES, _TILE, _BYTES_AHEAD = 8, 2048, 512


class MeanVote(Combiner):
    """Every member has the same proportion of the vote."""

    learning_rate = 0.0

    def __init__(self, members: Sequence[int]) -> None:
        """The `members` that take part."""
        self.members = np.array(members, np.uint32)
        self._equal_proportions = np.full(len(members), 1 / len(members))

    @property
    def proportions(self) -> Array:
        return self._equal_proportions

    def combine(self, answers: Array) -> Array:
        vote, proportions = np.empty(answers.shape[1:]), self.proportions
        share(
            lambda rows: _mean(answers, self.members, proportions, rows.start, rows.stop, vote),
            len(vote),
            answers.size,
        )
        return vote

    def record(self, answers: Array, is_settled: bool, run: Run) -> tuple[Array, Array]:
        vote = np.empty(answers.shape[1:])
        run(_mean, answers, self.members, self.proportions, 0, len(vote), vote)
        return vote, NO_INPUTS


class VoteState(NamedTuple):
    proportions: Array  # float64 (members,)


class WeightedVote(MeanVote):
    """Members that have lately given the true class more probability get more of the vote."""

    learns = True
    state: VoteState

    def __init__(self, members: Sequence[int], learning_rate: float) -> None:
        super().__init__(members)
        self.learning_rate, self.state = learning_rate, VoteState(self._equal_proportions.copy())

    @property
    def proportions(self) -> Array:
        return self.state.proportions

    def update(self, answers: Array, labels: Array, weights: Array, run: Run = run_now) -> Array:
        vote = np.empty(answers.shape[1:])
        run(
            weighted_mean,
            answers,
            self.members,
            self.proportions,
            labels,
            weights,
            self.learning_rate,
            vote,
        )
        return vote

    def validate(self) -> None:
        is_whole = self.proportions.shape == self._equal_proportions.shape
        require(is_whole and within(self.proportions, 1e-12, 2), "the vote")


@inline
def _sum_members(
    answers: Array, members: Array, proportions: Array, start: int, stop: int, vote: Array
) -> None:
    """For some adjacent rows, in one long loop for each member."""
    n_values = (stop - start) * vote.shape[1]
    sums = flat(vote[start:], n_values)
    for i in range(n_values):
        sums[i] = 0
    for member in range(members.size):
        own, proportion = flat(answers[members[member], start:], n_values), proportions[member]
        for i in range(n_values):
            sums[i] += proportion * own[i]


@inline
def _normalise(shares: Array) -> float:
    total = 0.0
    for label in range(shares.size):
        total += shares[label]
    for label in range(shares.size):
        shares[label] /= total
    return total


@kernel
def _mean(
    answers: Array, members: Array, proportions: Array, start: int, stop: int, vote: Array
) -> None:
    n_at_once = 1 + _TILE // max(vote.shape[1], 1)
    for first in range(start, stop, n_at_once):
        _sum_members(answers, members, proportions, first, min(first + n_at_once, stop), vote)
        for row in range(first, min(first + n_at_once, stop)):
            _normalise(vote[row])


@kernel
def weighted_mean(
    answers: Array,
    members: Array,
    proportions: Array,
    labels: Array,
    weights: Array,
    rate: float,
    vote: Array,
) -> None:
    """Fill `vote`, (n, classes), from `answers`, (members, n, classes).

    With a `rate`, each row that has a label then raises the proportions of the members that gave
    that label more probability than the vote did: a multiplicative step on the vote's log loss.
    """
    n_members, n, n_classes = members.size, answers.shape[1], answers.shape[2]
    for row in range(n):
        for member in range(n_members if row % 4 == 0 else 0):  # Other cores have written them.
            prefetch(
                answers,
                members[member] * answers.strides[0] + row * answers.strides[1] + _BYTES_AHEAD,
            )
        if n_classes >= _MANY_CLASSES:
            _sum_members(answers, members, proportions, row, row + 1, vote)
        for label in range(n_classes if n_classes < _MANY_CLASSES else 0):
            mean = 0.0
            for member in range(n_members):
                mean += proportions[member] * answers[members[member], row, label]
            vote[row, label] = mean
        total = _normalise(vote[row])
        if rate > 0 and labels[row] >= 0:
            right, kept = answers[:, row, labels[row]], (1 - _SHARED) / total
            step = min(rate * weights[row] / ONE_ROW, 0.5)
            gain = step * kept / (vote[row, labels[row]] + _SOFTENING)
            base, floor = kept * (1 - step) + gain * _SOFTENING, _SHARED / n_members
            for member in range(n_members):
                proportions[member] = (
                    proportions[member] * (base + gain * right[members[member]]) + floor
                )
