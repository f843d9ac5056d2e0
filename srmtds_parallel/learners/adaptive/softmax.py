"""Leaves that learn: a softmax model, trained by one normalised gradient step for each row.

A class's score is linear in the row's bins and standardised values. Two more terms adapt within a
few rows: the class's share of the leaf's latest rows, and the nearness of the row to the class's
moving centroid. The leaf learns one coefficient for each of the two.
"""

import numpy as np

from ..._compile import inline, step
from ...support import Array
from ...trees.core import ONE_ROW
from ...trees.simd import float32x4
from ...trees.simd.denormals import FLOOR, flushed
from ...trees.simd.float32x4 import (
    WIDTH,
    Lanes,
    first,
    joined,
    load,
    load_like,
    splat,
    splat_like,
    store,
    total,
)
from ...trees.simd.softmax import ABSENT
from .features import BINS, COEFFICIENTS, FAR, RECENT, Features
from .state import Workspace

UNSEEN, SEEN = 1e15, 1e-6  # The values of FAR.
# A row's vectors in the `activations`. The first has its scores, and then its probabilities.
_NEARNESS, _CHANGE = 1, 2

_RECENT_RATE, _CENTROID_RATE = 0.6, 0.15
_SURE = 0.98  # A row whose class is already so likely is not worth a step.
_LARGEST_COEFFICIENT = 50.0
_LARGEST_STEP = 12.0  # Heavy rows would otherwise overshoot.


@step
def start_model(model: Array, n_classes: int, work: Workspace) -> None:
    """Turn zeros into a model that gives every class the same probability."""
    lanes = work.n_lanes
    for lane in range(lanes):
        model[FAR * lanes + lane] = UNSEEN
        model[BINS * lanes + lane] = 0.0 if lane < n_classes else ABSENT
    model[COEFFICIENTS * lanes + 1] = work.rates.nearness_start


@inline
def _sum_some_terms(
    zeros: Lanes, model: Array, lanes: int, lane: int, features: Features, row: int
) -> tuple[Lanes, Lanes]:
    """Sum a row's terms for as many classes as `zeros` has lanes, from `lane` on."""
    bins, scores = features.rows.bins[np.uint64(row)], features.scores[np.uint64(row)]
    by_bins, by_slopes = load_like(zeros, model, BINS * lanes + lane), zeros
    distance = load_like(zeros, model, FAR * lanes + lane)
    n_bins = features.n_bins[np.uint64(row)]
    for j in range(scores.size):  # Each sum waits for its last term, so the three share a loop.
        if j < n_bins:
            by_bins += load_like(zeros, model, BINS * lanes + lane + bins[j] * lanes)
        score, slope = splat_like(zeros, scores[j]), features.slopes[j] + lane
        gap = score - load_like(zeros, model, slope + lanes)
        by_slopes += score * load_like(zeros, model, slope)
        distance += gap * gap
    for i in range(scores.size, n_bins):
        by_bins += load_like(zeros, model, BINS * lanes + lane + bins[np.uint64(i)] * lanes)
    trust = splat_like(zeros, model[np.uint64(COEFFICIENTS * lanes)])
    return by_bins + by_slopes + trust * load_like(zeros, model, RECENT * lanes + lane), distance


@inline
def _put(activations: Array, at: int, lanes: int, sums: tuple[Lanes, Lanes]) -> None:
    store(activations, at, sums[0])
    store(activations, at + _NEARNESS * lanes, sums[1])


@inline
def sum_terms(
    model: Array, lanes: int, features: Features, row: int, activations: Array, at: int
) -> None:
    """Leave the linear scores and the distances in `activations`, from place `at`."""
    for lane in range(0, lanes & -16, 16):
        sixteen = _sum_some_terms(float32x4.sixteen_zeros(), model, lanes, lane, features, row)
        _put(activations, at + lane, lanes, sixteen)
    if lanes & 8:
        eight = _sum_some_terms(float32x4.eight_zeros(), model, lanes, lanes & -16, features, row)
        _put(activations, at + (lanes & -16), lanes, eight)
    if lanes & 4:
        four = _sum_some_terms(float32x4.four_zeros(), model, lanes, lanes & -8, features, row)
        _put(activations, at + (lanes & -8), lanes, four)


@inline
def normalise(model: Array, lanes: int, activations: Array, at: int) -> None:
    """Turn the scores and distances of `sum_terms` into probabilities and nearnesses."""
    nearest, top, whole = splat(UNSEEN), splat(ABSENT), splat(0.0)
    nearness = at + _NEARNESS * lanes
    for lane in range(0, lanes, WIDTH):
        nearest = float32x4.smaller(nearest, load(activations, nearness + lane))
    nearest, trust = float32x4.smallest(nearest), splat(model[np.uint64(COEFFICIENTS * lanes + 1)])
    for lane in range(0, lanes, WIDTH):
        near = nearest / load(activations, nearness + lane)
        score = load(activations, at + lane) + trust * near
        store(activations, nearness + lane, flushed(near, 1.0))
        store(activations, at + lane, score)
        top = float32x4.larger(top, score)
    top = float32x4.largest(top)
    for lane in range(0, lanes, WIDTH):
        share = float32x4.exp(load(activations, at + lane) - top)
        store(activations, at + lane, share)
        whole += share
    whole = total(whole)
    for lane in range(0, lanes, WIDTH):
        store(activations, at + lane, load(activations, at + lane) / whole)


@inline
def is_wrong(activations: Array, at: int, lanes: int, label: int) -> bool:
    top = splat(0.0)
    for lane in range(0, lanes, WIDTH):
        top = float32x4.larger(top, load(activations, at + lane))
    return bool(activations[np.uint64(at + label)] < first(float32x4.largest(top)))


@inline
def _change_bins(
    change: Lanes, model: Array, lanes: int, lane: int, features: Features, row: int
) -> None:
    bins, bias = features.rows.bins[np.uint64(row)], BINS * lanes + lane
    store(model, bias, load_like(change, model, bias) + change)
    for i in range(features.n_bins[np.uint64(row)]):
        at = bias + bins[i] * lanes
        store(model, at, load_like(change, model, at) + change)


@inline
def _add_change(
    change: Lanes, model: Array, lanes: int, lane: int, features: Features, row: int
) -> None:
    scores = features.scores[np.uint64(row)]
    _change_bins(change, model, lanes, lane, features, row)
    for j in range(scores.size):
        at = features.slopes[j] + lane
        store(model, at, load_like(change, model, at) + change * splat_like(change, scores[j]))


@inline
def _move_centroid(
    pull: Lanes, model: Array, lanes: int, features: Features, row: int, label: int
) -> None:
    scores, start = features.scores[np.uint64(row)], lanes + (label & -WIDTH)
    for j in range(scores.size):
        at = start + features.slopes[j]
        centroid = load(model, at)
        store(model, at, centroid + pull * (splat(scores[j]) + splat(FLOOR) - centroid))


@inline
def _move_both(change: Lanes, pull: Lanes, model: Array, features: Features, row: int) -> None:
    """With four lanes, an attribute's slope and centroid fit one vector."""
    scores, rates = features.scores[np.uint64(row)], joined(change, pull)
    floors, is_centroid = joined(splat(0.0), splat(FLOOR)), joined(splat(0.0), splat(1.0))
    for j in range(scores.size):
        both, score = load_like(rates, model, features.slopes[j]), splat_like(rates, scores[j])
        store(model, features.slopes[j], both + rates * (score + floors - is_centroid * both))


@inline
def backward(
    model: Array,
    lanes: int,
    features: Features,
    row: int,
    work: Workspace,
    at: int,
    learning_rate: float,
) -> None:
    """Learn the row whose activations start at place `at`."""
    activations, rates, label = work.activations, work.rates, features.rows.labels[np.uint64(row)]
    weight = features.rows.weights[np.uint64(row)] / ONE_ROW
    rate = min(learning_rate * weight, _LARGEST_STEP)
    # Trees with a small learning rate also update the two COEFFICIENTS slowly.
    weight = min(weight * min(learning_rate, 1.0), _LARGEST_STEP)
    is_worth_a_step = activations[np.uint64(at + label)] < _SURE
    stride = splat(rate / features.norms[np.uint64(row)])
    for_recent, for_nearness, changes = splat(0.0), splat(0.0), at + _CHANGE * lanes
    for lane in range(0, lanes, WIDTH):
        truth, recent = float32x4.one_at(label - lane), load(model, RECENT * lanes + lane)
        error = truth - load(activations, at + lane)
        for_recent += error * recent
        for_nearness += error * load(activations, at + _NEARNESS * lanes + lane)
        recent += splat(_RECENT_RATE) * (truth - recent)
        store(model, RECENT * lanes + lane, flushed(recent, 1.0))
        store(activations, changes + lane, error * stride)
    of_recent, of_nearness = np.uint64(COEFFICIENTS * lanes), np.uint64(COEFFICIENTS * lanes + 1)
    coefficient = model[of_recent] + rates.recent * weight * first(total(for_recent))
    model[of_recent] = min(max(coefficient, -_LARGEST_COEFFICIENT), _LARGEST_COEFFICIENT)
    coefficient = model[of_nearness] + rates.nearness * weight * first(total(for_nearness))
    model[of_nearness] = min(max(coefficient, 0.0), _LARGEST_COEFFICIENT)
    is_unseen = model[np.uint64(label)] > 1  # See FAR.
    if is_unseen:
        model[np.uint64(label)] = SEEN
    pull = float32x4.one_at(label & 3) * splat(1.0 if is_unseen else _CENTROID_RATE)
    if is_worth_a_step and lanes == WIDTH:
        _change_bins(load(activations, changes), model, lanes, 0, features, row)
        _move_both(load(activations, changes), pull, model, features, row)
        return
    _move_centroid(pull, model, lanes, features, row, label)
    if is_worth_a_step:
        for lane in range(0, lanes & -16, 16):
            sixteen = load_like(float32x4.sixteen_zeros(), activations, changes + lane)
            _add_change(sixteen, model, lanes, lane, features, row)
        if lanes & 8:
            eight = load_like(float32x4.eight_zeros(), activations, changes + (lanes & -16))
            _add_change(eight, model, lanes, lanes & -16, features, row)
        if lanes & 4:
            four = load(activations, changes + (lanes & -8))
            _add_change(four, model, lanes, lanes & -8, features, row)
