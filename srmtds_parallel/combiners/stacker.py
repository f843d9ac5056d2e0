"""The stacker: a vote whose weights are learned from the predictions as they were given.

Its *inputs* are log probabilities: the mean of each group of members, and the weighted vote of the
members in no group. A *blend* is the softmax of the inputs' weighted sum. Its weights take online
Newton steps on the log loss (Hazan, Agarwal and Kale, 2007), within bounds. The live prediction is
the mean of two blends, one with a short memory and one with a long one.
"""

import math
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from .._compile import Call, inline, kernel, run_all, step
from ..support import Array, require, shared, within
from ..trees.core import ONE_ROW, BinnedBatch
from ..trees.simd.denormals import LOW_FLOOR
from ..trees.simd.float32x4 import WIDTH, first, load, splat, store, total
from ..trees.simd.records import flat
from ..trees.simd.softmax import ABSENT, n_lanes, softmax, take_logarithms
from .base import (
    Combination,
    Combiner,
    Delay,
    PredictionOptions,
    RowUpdate,
    Updated,
    joined_inputs,
    no_inputs,
)
from .vote import WeightedVote

_FLOOR = 1e-3  # Added to each probability, so that no member can rule a class out.
_SETTLED_FLOOR = 1e-9
_ROWS_PER_STEP, _SWEEPS = 16, 4
# Rows over which each blend sums its curvature. The more, the smaller its steps.
_MEMORIES = (600.0, 20_000.0)
_N_BLENDS = len(_MEMORIES)
_RIDGE = 120.0
# A weight under 0 cancels an error that inputs share. It takes many rows to learn that safely.
_LEAST_WEIGHTS = (0.0, -0.5)
_LARGEST_WEIGHT = 4.0
# Of each other input at first, beside that of the first. Late labels are slow to correct this.
_FIRST_SHARE = 0.25
_TILE = 2048  # Outputs whose logarithms are taken together.


class StackerState(NamedTuple):
    proportions: Array  # float64 (voters,): see `WeightedVote`
    weights: Array  # float64 (blends, inputs)
    gradient: Array  # float64 (blends, inputs): summed since the last step
    curvature: Array  # float64 (blends, inputs, inputs): the gradients' outer products, faded
    n_rows: Array  # int64 (1,)


class Stacker(Combiner):
    """The first of the `groups` also gives the settled prediction."""

    learns = True
    state: StackerState

    def __init__(self, n_members: int, groups: list[list[int]], vote_rate: float) -> None:
        self._groups, self.settled_members = groups, groups[0]
        self._voters = sorted(set(range(n_members)).difference(*groups))
        self._vote = WeightedVote(self._voters or [0], vote_rate)
        self.n_inputs = m = len(groups) + bool(self._voters)
        self.state = StackerState(
            proportions=self._vote.proportions,
            weights=np.tile(
                np.append(1, np.full(m - 1, _FIRST_SHARE)) / (1 + (m - 1) * _FIRST_SHARE),
                (_N_BLENDS, 1),
            ),
            gradient=np.zeros((_N_BLENDS, m)),
            curvature=np.zeros((_N_BLENDS, m, m)),
            n_rows=np.zeros(1, np.int64),
        )

    def combining(self, outputs: Array, options: PredictionOptions) -> Combination:
        _, n, n_classes = outputs.shape
        if options.is_settled:
            return self._settled(outputs)
        labels, weights = np.full(n, -1, np.int32), np.zeros(n, np.uint16)
        calls, inputs = self._making_inputs(outputs, labels, weights)
        stacking, vote = self._stacking(
            inputs, no_inputs(0), labels, weights, n_classes, np.zeros(0)
        )
        return Combination([*calls, stacking], vote, inputs)

    def _settled(self, outputs: Array) -> Combination:
        """The geometric mean of the settled members, each of which has calibrated itself."""
        _, n, n_classes = outputs.shape
        logarithms, vote = np.empty((n, 1, n_classes), np.float32), np.empty((n, n_classes))
        calls: list[Call] = [
            _putting_mean_logarithm(outputs, self._groups[0], _SETTLED_FLOOR, logarithms, 0),
            partial(_normalised_powers, logarithms.reshape(n, n_classes), vote),
        ]
        return Combination(calls, vote, no_inputs(n))

    def update(
        self,
        outputs: Array,
        rows: BinnedBatch,
        votes: Sequence[PredictionOptions],
        delay: Delay | None,
        rivals: Array | None = None,
    ) -> Updated:
        labels, weights = rows.labels, rows.weights
        calls, inputs = self._making_inputs(outputs, labels, weights)
        run_all(calls)
        if delay is None:
            asked = no_inputs(0)
            given = inputs if labels.min(initial=0) >= 0 else inputs[labels >= 0]
        else:
            asked = inputs.compress(delay.is_asked, axis=0)
            given = joined_inputs([delay.earlier, asked]).take(delay.places, axis=0)
            self.fill_in(given, outputs.shape[2])
        gains = np.zeros(len(given) if len(votes) > 1 else 0)
        stacking, vote = self._stacking(inputs, given, labels, weights, outputs.shape[2], gains)
        stacking()
        if rivals is not None:
            _weigh_rivals(given, labels[labels >= 0], rivals, gains)
        found = [self._settled(outputs).run() if each.is_settled else vote for each in votes]
        return Updated(found, asked, gains)

    def fill_in(self, given: Array, n_outputs: int) -> None:
        of_classes = given[:, :, :n_outputs]
        if not of_classes.all():
            of_classes[of_classes == 0] = math.log(_FLOOR)

    def updating_one(
        self, outputs: Array, row: BinnedBatch, given: Array | None, rival: Array | None
    ) -> RowUpdate:
        calls, inputs = self._making_inputs(outputs, row.labels, row.weights)
        given, gains = inputs if given is None else given, np.zeros(0 if rival is None else 1)
        stacking, _ = self._stacking(inputs, given, *row[1:3], outputs.shape[2], gains)
        weighing = (
            [] if rival is None else [partial(_weigh_rivals, given, row.labels, rival, gains)]
        )
        return RowUpdate([*calls, stacking, *weighing], given, gains)

    def _making_inputs(
        self, outputs: Array, labels: Array, weights: Array
    ) -> tuple[list[Call], Array]:
        """The calls, and the inputs (rows, inputs, lanes) that they fill. The voters learn too."""
        _, n, n_classes = outputs.shape
        inputs = np.zeros((n, self.n_inputs, n_lanes(n_classes)), np.float32)
        groups = enumerate(self._groups)
        calls = [_putting_mean_logarithm(outputs, each, _FLOOR, inputs, at) for at, each in groups]
        if self._voters:
            self._vote.state = self._vote.state._replace(proportions=self.state.proportions)
            voting, vote = self._vote.updating(outputs, labels, weights)
            calls += [voting, _putting_mean_logarithm(vote[None], [0], _FLOOR, inputs, len(calls))]
        return calls, inputs

    def _stacking(
        self,
        inputs: Array,
        given: Array,
        labels: Array,
        weights: Array,
        n_classes: int,
        gains: Array,
    ) -> tuple[Call, Array]:
        vote, lanes = np.empty((len(inputs), n_classes)), np.zeros((2, inputs.shape[2]), np.float32)
        lanes[1, n_classes:], slopes = ABSENT, np.empty(inputs.shape[1])
        rows = inputs, given, labels, weights
        return partial(stack, self.state, *rows, lanes, slopes, vote, gains), vote

    def validate(self) -> None:
        state, pooled = self.state, (_N_BLENDS, self.n_inputs)
        shapes = [(max(len(self._voters), 1),), pooled, pooled, (*pooled, self.n_inputs), (1,)]
        require([array.shape for array in state] == shapes, "the stacker")
        require(within(state.proportions, 1e-12, 2) and state.n_rows[0] >= 0, "the stacker")
        require(within(state.weights, min(_LEAST_WEIGHTS), _LARGEST_WEIGHT), "the stacker")
        require([within(sums, -1e15, 1e15) for sums in state[2:4]], "the stacker")
        require(state.curvature.diagonal(axis1=1, axis2=2) >= 0, "the stacker")

    def validate_inputs(self, inputs: Array, n_classes: int) -> None:
        n, m, lanes = inputs.shape
        fits = not n or (m - self.n_inputs in (0, 1) and lanes <= n_lanes(n_classes))
        require(fits and within(inputs, -30, 1), "the pending predictions")


def _putting_mean_logarithm(
    outputs: Array, members: list[int], floor: float, inputs: Array, at: int
) -> Call:
    def put(rows: range) -> Call:
        n_at_once = min(len(rows), 1 + _TILE // max(outputs.shape[2], 1))
        tile = np.empty((len(members), max(n_at_once, 1), outputs.shape[2]), np.float32)
        own, numbers = inputs[rows.start : rows.stop], np.array(members)
        return partial(_put_mean_of_logarithms, outputs, numbers, rows.start, floor, tile, own, at)

    return shared(put, len(inputs), 4 * len(members) * inputs[:, 0].size)


@kernel
def _put_mean_of_logarithms(
    outputs: Array, members: Array, start: int, floor: float, tile: Array, inputs: Array, at: int
) -> None:
    """Put the members' mean log probabilities into `inputs`, for the rows from `start` on."""
    n_members, n_at_once, n_classes = tile.shape
    for done in range(0, inputs.shape[0], n_at_once):
        n = min(n_at_once, inputs.shape[0] - done)
        for k in range(n_members):
            given = flat(outputs[members[k], start + done :], n * n_classes)
            own = flat(tile[k], n * n_classes)
            for i in range(own.size):
                own[i] = given[i]
            take_logarithms(own, floor)
        for row in range(n):
            for label in range(n_classes):
                whole = np.float32(0)
                for k in range(n_members):
                    whole += tile[k, row, label]
                # The offset keeps it from 0, which marks a class that was not known.
                inputs[done + row, at, label] = whole / np.float32(n_members) + np.float32(1e-20)


@kernel
def _normalised_powers(logarithms: Array, vote: Array) -> None:
    for row in range(vote.shape[0]):
        whole = 0.0
        for label in range(vote.shape[1]):
            vote[row, label] = math.exp(logarithms[row, label])
            whole += vote[row, label]
        for label in range(vote.shape[1]):
            vote[row, label] /= whole


@kernel
def _weigh_rivals(given: Array, labels: Array, rivals: Array, gains: Array) -> None:
    """Let each of the `gains` be over the row's rival, if it has one, and not the first input."""
    for row in range(gains.size):
        has_rival, label = False, labels[row]
        for other in range(rivals.shape[1]):
            has_rival |= rivals[row, other] != 0
        if has_rival:
            gains[row] += given[row, 0, label] - math.log(rivals[row, label] + _FLOOR)


@inline
def _blend(weights: Array, inputs: Array, lanes: Array) -> None:
    """Leave one row's probabilities in `lanes[0]`. `lanes[1]` rules out lanes without a class."""
    width = lanes.shape[1]
    for lane in range(0, width, WIDTH):
        score = load(lanes, width + lane)
        for m in range(weights.size):
            score += splat(weights[m]) * load(inputs, m * width + lane)
        store(lanes, lane, score)
    softmax(lanes, 0, width)


@step
def _take_step(state: StackerState, blend: int, change: Array) -> None:
    """Solve for the Newton step one weight at a time, which lets each stop at its bounds."""
    weights = state.weights[blend]
    gradient = state.gradient[blend]
    curvature = state.curvature[blend]
    m, least, kept = weights.size, _LEAST_WEIGHTS[blend], 1 - _ROWS_PER_STEP / _MEMORIES[blend]
    for i in range(m):
        change[i] = 0
    for _ in range(_SWEEPS):
        for i in range(m):
            left = gradient[i] - _RIDGE * change[i]
            for j in range(m):
                left -= curvature[i, j] * change[j]
            moved = weights[i] + change[i] + left / (curvature[i, i] + _RIDGE)
            change[i] = min(max(moved, least), _LARGEST_WEIGHT) - weights[i]
    for i in range(m):
        weights[i], gradient[i] = min(max(weights[i] + change[i], least), _LARGEST_WEIGHT), 0
        for j in range(m):
            curvature[i, j] = curvature[i, j] * kept + LOW_FLOOR


@kernel
def stack(
    state: StackerState,
    inputs: Array,
    given: Array,
    labels: Array,
    weights: Array,
    lanes: Array,
    slopes: Array,
    vote: Array,
    gains: Array,
) -> None:
    """Predict each row from its `inputs`. With a label, it then learns the next of `given`.

    Unless `gains` is empty, it gets the log loss that the blends save on the first input's.
    """
    n_learned, width = 0, lanes.shape[1]
    for row in range(labels.size):
        for label in range(vote.shape[1]):
            vote[row, label] = 0
        for blend in range(_N_BLENDS):
            _blend(state.weights[blend], inputs[row], lanes)
            whole = 0.0
            for label in range(vote.shape[1]):
                whole += lanes[0, label]
            for label in range(vote.shape[1]):
                vote[row, label] += lanes[0, label] / (_N_BLENDS * whole)
        if labels[row] < 0:
            continue
        then, weight = given[n_learned], weights[row] / ONE_ROW
        n_learned += 1
        state.n_rows[0] += 1
        likelihood = 0.0
        for blend in range(_N_BLENDS):
            gradient, curvature = state.gradient[blend], state.curvature[blend]
            _blend(state.weights[blend], then, lanes)
            likelihood += lanes[0, labels[row]] / _N_BLENDS
            for i in range(slopes.size):
                mean = splat(0.0)
                for lane in range(0, width, WIDTH):
                    mean += load(lanes, lane) * load(then, i * width + lane)
                slopes[i] = weight * (then[i, labels[row]] - first(total(mean)))
                gradient[i] += slopes[i]
            for i in range(slopes.size):
                for j in range(slopes.size):
                    curvature[i, j] += slopes[i] * slopes[j]
            if state.n_rows[0] % _ROWS_PER_STEP == 0:
                _take_step(state, blend, slopes)
        if gains.size:
            gains[n_learned - 1] = math.log(likelihood + _FLOOR) - then[0, labels[row]]
