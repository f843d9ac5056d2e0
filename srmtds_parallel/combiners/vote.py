"""Votes: means of the members' class probabilities, summed in the members' order."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from .._compile import Call, inline, kernel
from ..support import Array, require, shared, within
from ..trees.core import ONE_ROW, BinnedBatch
from ..trees.simd.float32x4 import WIDTH, lane_of, load, splat, splat_like, widened
from ..trees.simd.hints import prefetch
from ..trees.simd.records import flat
from .base import Combination, Combiner, Delay, PredictionOptions, RowUpdate, Updated, no_inputs

# After each row this part of the vote is shared out evenly, so that a member can come back.
_SHARED = 0.002
_SOFTENING = 0.01  # Keeps one lucky guess at an unlikely class from taking the whole vote.
_MANY_CLASSES, _TILE, _BYTES_AHEAD = 16, 2048, 512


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

    def combining(self, outputs: Array, options: PredictionOptions) -> Combination:
        vote, voters = np.empty(outputs.shape[1:]), (self.members, self.proportions)

        def mean_of(rows: range) -> Call:
            return partial(_mean, outputs, *voters, rows.start, rows.stop, vote)

        return Combination([shared(mean_of, len(vote), outputs.size)], vote, no_inputs(len(vote)))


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

    def updating(self, outputs: Array, labels: Array, weights: Array) -> tuple[Call, Array]:
        """The call that votes on each row and then learns from it, and the array that it fills."""
        vote, starts = np.empty(outputs.shape[1:]), np.empty(self.members.size, np.int64)
        voters, rows = (self.members, self.proportions), (labels, weights)
        call = partial(weighted_mean, outputs, *voters, *rows, self.learning_rate, starts, vote)
        return call, vote

    def update(
        self,
        outputs: Array,
        rows: BinnedBatch,
        votes: Sequence[PredictionOptions],
        delay: Delay | None,
        rivals: Array | None = None,
    ) -> Updated:
        call, vote = self.updating(outputs, rows.labels, rows.weights)
        call()
        return Updated([vote] * len(votes), no_inputs(int(delay.is_asked.sum()) if delay else 0))

    def updating_one(
        self, outputs: Array, row: BinnedBatch, given: Array | None, rival: Array | None
    ) -> RowUpdate:
        call, _ = self.updating(outputs, row.labels, row.weights)
        return RowUpdate([call], no_inputs(1), np.zeros(0))

    def validate(self) -> None:
        is_whole = self.proportions.shape == self._equal_proportions.shape
        require(is_whole and within(self.proportions, 1e-12, 2), "the vote")


@inline
def _sum_members(
    outputs: Array, members: Array, proportions: Array, start: int, stop: int, vote: Array
) -> None:
    """Sum the members' outputs for some adjacent rows, in one long loop for each member."""
    n_values = (stop - start) * vote.shape[1]
    sums = flat(vote[start:], n_values)
    for i in range(n_values):
        sums[i] = 0
    for member in range(members.size):
        own, proportion = flat(outputs[members[member], start:], n_values), proportions[member]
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


@inline
def _sum_few(values: Array, starts: Array, proportions: Array, at: int, shares: Array) -> float:
    """Sum and normalise up to four classes in one register, since the next row waits for this.

    It reads four of each member's `values`, from place `at` after its start.
    """
    sums = widened(splat(0.0))
    for member in range(starts.size):
        prefetch(values, 4 * (starts[member] + at) + _BYTES_AHEAD)  # Other cores have written them.
        sums += splat_like(sums, proportions[member]) * widened(load(values, starts[member] + at))
    total = lane_of(sums, 0)
    for label in range(1, WIDTH):
        total += lane_of(sums, label) if label < shares.size else 0.0
    sums = sums / splat_like(sums, total)
    for label in range(WIDTH):
        if label < shares.size:
            shares[label] = lane_of(sums, label)
    return float(total)


@kernel
def _mean(
    outputs: Array, members: Array, proportions: Array, start: int, stop: int, vote: Array
) -> None:
    n_at_once = 1 + _TILE // max(vote.shape[1], 1)
    for first in range(start, stop, n_at_once):
        _sum_members(outputs, members, proportions, first, min(first + n_at_once, stop), vote)
        for row in range(first, min(first + n_at_once, stop)):
            _normalise(vote[row])


@kernel
def weighted_mean(
    outputs: Array,
    members: Array,
    proportions: Array,
    labels: Array,
    weights: Array,
    rate: float,
    starts: Array,
    vote: Array,
) -> None:
    """Fill `vote`, (n, classes), from `outputs`, (members, n, classes). `starts` is scratch.

    With a `rate`, each row that has a label then raises the proportions of the members that gave
    that label more probability than the vote did: a multiplicative step on the vote's log loss.
    """
    n_members, n, n_classes = members.size, outputs.shape[1], outputs.shape[2]
    values = flat(outputs, outputs.size)
    for member in range(n_members):
        starts[member] = members[member] * n * n_classes
    for row in range(n):
        if 0 < n_classes <= WIDTH and (n - row) * n_classes >= WIDTH:
            total = _sum_few(values, starts, proportions, row * n_classes, vote[row])
        else:
            for label in range(n_classes if n_classes < _MANY_CLASSES else 0):
                mean = 0.0
                for member in range(n_members):
                    at = np.uint64(starts[member] + row * n_classes + label)
                    mean += proportions[member] * values[at]
                vote[row, label] = mean
            if n_classes >= _MANY_CLASSES:
                _sum_members(outputs, members, proportions, row, row + 1, vote)
            total = _normalise(vote[row])
        if rate > 0 and labels[row] >= 0:
            truth, kept = np.uint32(labels[row]), (1 - _SHARED) / total
            step = min(rate * weights[row] / ONE_ROW, 0.5)
            gain = step * kept / (vote[row, truth] + _SOFTENING)
            base, floor = kept * (1 - step) + gain * _SOFTENING, _SHARED / n_members
            for member in range(n_members):
                right = values[np.uint64(starts[member] + row * n_classes + truth)]
                proportions[member] = proportions[member] * (base + gain * right) + floor
