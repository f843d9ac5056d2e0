"""The stacker: a vote whose weights are learned from the answers as they were given.

Its *inputs* are the logarithms of some members' probabilities, and of the other members' weighted
vote. The live answer is the softmax of their weighted sum. The weights take online Newton steps on
the log loss (Hazan, Agarwal and Kale, 2007), and stay at or above 0.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .._checks import require, within
from .._compile import inline, kernel, step
from .._types import Array
from ..trees.core.layout import ONE_ROW
from ..trees.simd.float32x4 import WIDTH, first, load, splat, store, total
from ..trees.simd.softmax import ABSENT, n_lanes, softmax
from .base import Combiner
from .given import Delay
from .vote import WeightedVote

_FLOOR = 1e-4  # Added to each probability, so that no member can rule a class out.
_SETTLED_FLOOR = 1e-9
_ROWS_PER_STEP, _SWEEPS = 16, 4
_MEMORY = 2000.0  # Rows over which the curvature is summed. The more, the smaller the steps.
_RIDGE = 20.0
_LARGEST_WEIGHT = 4.0


class StackerState(NamedTuple):
    proportions: Array  # float64 (voters,): see `WeightedVote`
    weights: Array  # float64 (inputs,)
    gradient: Array  # float64 (inputs,): summed since the last step
    curvature: Array  # float64 (inputs, inputs): the faded sum of the gradients' outer products
    n_rows: Array  # int64 (1,)


class Stacker(Combiner):
    """`stacked` members are inputs of their own. `settled` ones give the settled answer."""

    learns = True
    state: StackerState

    def __init__(
        self, n_members: int, stacked: Sequence[int], settled: Sequence[int], vote_rate: float
    ) -> None:
        self._stacked, self._settled = list(stacked), list(settled)
        self._voters = sorted(set(range(n_members)) - set(stacked))
        self._vote = WeightedVote(max(len(self._voters), 1), vote_rate)
        m = len(stacked) + bool(self._voters)
        sums = (np.zeros(m), np.zeros((m, m)), np.zeros(1, np.int64))
        self.state = StackerState(self._vote.proportions, np.full(m, 1 / m), *sums)

    def _inputs(self, answers: Array, labels: Array, weights: Array) -> Array:
        """(rows, inputs, lanes). The voters' vote learns from the labelled rows on the way."""
        _, n, n_classes = answers.shape
        inputs = np.zeros((n, self.state.weights.size, n_lanes(n_classes)), np.float32)
        inputs[:, : len(self._stacked), :n_classes] = answers[self._stacked].swapaxes(0, 1)
        if self._voters:
            self._vote.state = self._vote.state._replace(proportions=self.state.proportions)
            inputs[:, -1, :n_classes] = self._vote.update(answers[self._voters], labels, weights)
        take_logarithms(inputs.reshape(-1), _FLOOR)
        return inputs

    def combine(self, answers: Array) -> Array:
        n = answers.shape[1]
        return self.update(answers, np.full(n, -1, np.int32), np.zeros(n, np.uint16))

    def settled(self, answers: Array) -> Array:
        """The geometric mean of the settled members, each of which has calibrated itself."""
        logarithms = answers[self._settled]
        take_logarithms(logarithms.reshape(-1), _SETTLED_FLOOR)
        vote = np.empty(answers.shape[1:])
        _geometric_mean(logarithms, vote)
        return vote

    def update(self, answers: Array, labels: Array, weights: Array) -> Array:
        inputs = self._inputs(answers, labels, weights)
        return self._stack(inputs, inputs[labels >= 0], labels, weights, answers.shape[2])

    def update_late(self, answers: Array, labels: Array, weights: Array, delay: Delay) -> Array:
        inputs = self._inputs(answers, labels, weights)
        delay.given.put(inputs[delay.is_asked])
        given = delay.given.take(int(np.count_nonzero(labels >= 0)), inputs.shape[1:])
        given[given == 0] = math.log(_FLOOR)  # Of classes that were unknown then.
        return self._stack(inputs, given, labels, weights, answers.shape[2])

    def _stack(
        self, inputs: Array, given: Array, labels: Array, weights: Array, n_classes: int
    ) -> Array:
        vote, lanes = np.empty((len(inputs), n_classes)), np.zeros((2, inputs.shape[2]), np.float32)
        lanes[1, n_classes:] = ABSENT
        stack(self.state, inputs, given, labels, weights, lanes, np.empty(inputs.shape[1]), vote)
        return vote

    def validate(self) -> None:
        state, m = self.state, len(self._stacked) + bool(self._voters)
        shapes = [(max(len(self._voters), 1),), (m,), (m,), (m, m), (1,)]
        require([array.shape for array in state] == shapes, "the stacker")
        require(within(state.proportions, 1e-12, 2) and state.n_rows[0] >= 0, "the stacker")
        require(within(state.weights, 0, _LARGEST_WEIGHT), "the stacker")
        require([within(sums, -1e15, 1e15) for sums in state[2:4]], "the stacker")
        require(state.curvature.diagonal() >= 0, "the stacker")

    def validate_given(self, given: Array, n_waiting: int, n_classes: int) -> None:
        n, m, lanes = given.shape
        fits = not n or (m == self.state.weights.size and lanes <= n_lanes(n_classes))
        require(n == n_waiting and fits and within(given, -30, 1), "the answers that were given")


@kernel
def take_logarithms(values: Array, floor: float) -> None:
    """Of each value plus `floor`, within 1e-6. The compiler vectorises this; it is never 0."""
    f = np.float32
    for at in range(values.size):
        bits = f(values[at] + f(floor)).view(np.int32) - np.int32(0x3F3504F3)  # The root of 1/2.
        mantissa = np.int32((bits & 0x7FFFFF) + 0x3F3504F3).view(np.float32)
        r = (mantissa - f(1)) / (mantissa + f(1))
        series = f(2) + r * r * (f(2 / 3) + r * r * (f(2 / 5) + r * r * f(2 / 7)))
        values[at] = f(np.int32(bits) >> 23) * f(0.6931471806) + r * series + f(1e-20)


@kernel
def _geometric_mean(logarithms: Array, vote: Array) -> None:
    n_members, n, n_classes = logarithms.shape
    for row in range(n):
        whole = 0.0
        for label in range(n_classes):
            mean = 0.0
            for member in range(n_members):
                mean += logarithms[member, row, label]
            vote[row, label] = math.exp(mean / n_members)
            whole += vote[row, label]
        for label in range(n_classes):
            vote[row, label] /= whole


@inline
def _pool(weights: Array, inputs: Array, lanes: Array) -> None:
    """Leave one row's probabilities in `lanes[0]`. `lanes[1]` rules out lanes without a class."""
    width = lanes.shape[1]
    for lane in range(0, width, WIDTH):
        score = load(lanes, width + lane)
        for m in range(weights.size):
            score += splat(weights[m]) * load(inputs, m * width + lane)
        store(lanes, lane, score)
    softmax(lanes, 0, width)


@step
def _take_step(state: StackerState, change: Array) -> None:
    """Solve for the Newton step one weight at a time, which lets each stop at its bounds."""
    weights, m = state.weights, state.weights.size
    for i in range(m):
        change[i] = 0
    for _ in range(_SWEEPS):
        for i in range(m):
            left = state.gradient[i] - _RIDGE * change[i]
            for j in range(m):
                left -= state.curvature[i, j] * change[j]
            moved = weights[i] + change[i] + left / (state.curvature[i, i] + _RIDGE)
            change[i] = min(max(moved, 0.0), _LARGEST_WEIGHT) - weights[i]
    for i in range(m):
        weights[i], state.gradient[i] = min(max(weights[i] + change[i], 0.0), _LARGEST_WEIGHT), 0
        for j in range(m):
            state.curvature[i, j] = state.curvature[i, j] * (1 - _ROWS_PER_STEP / _MEMORY) + 1e-30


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
) -> None:
    """Answer each row from its `inputs`. If it has a label, then learn from the next of `given`."""
    n_learned, width = 0, lanes.shape[1]
    for row in range(labels.size):
        _pool(state.weights, inputs[row], lanes)
        whole = 0.0
        for label in range(vote.shape[1]):
            whole += lanes[0, label]
        for label in range(vote.shape[1]):
            vote[row, label] = lanes[0, label] / whole
        if labels[row] < 0:
            continue
        then, weight = given[n_learned], weights[row] / ONE_ROW
        _pool(state.weights, then, lanes)
        for i in range(slopes.size):
            mean = splat(0.0)
            for lane in range(0, width, WIDTH):
                mean += load(lanes, lane) * load(then, i * width + lane)
            slopes[i] = weight * (then[i, labels[row]] - first(total(mean)))
            state.gradient[i] += slopes[i]
        for i in range(slopes.size):
            for j in range(slopes.size):
                state.curvature[i, j] += slopes[i] * slopes[j]
        n_learned += 1
        state.n_rows[0] += 1
        if state.n_rows[0] % _ROWS_PER_STEP == 0:
            _take_step(state, slopes)
