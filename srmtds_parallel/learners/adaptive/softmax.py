"""Leaves that learn: a softmax model, trained by one normalised gradient step for each row.

A class's score is linear in the row's bins and standardised values. Two more terms adapt within a
few rows: the class's share of the leaf's latest rows, and the nearness of the row to the class's
moving centroid. The leaf learns one coefficient for each of the two.
"""

import numpy as np

from ..._compile import inline, kernel, step
from ..._types import Array
from ...trees.core.layout import N_INTERVALS, ONE_ROW
from ...trees.simd.float32x4 import (
    WIDTH,
    exp,
    first,
    larger,
    largest,
    load,
    one_at,
    smaller,
    smallest,
    splat,
    store,
    total,
)
from ...trees.simd.softmax import ABSENT
from .features import BINS, COEFFICIENTS, FAR, RECENT, Features
from .state import AdaptiveWorkspace

UNSEEN, SEEN = 1e15, 1e-6  # The values of FAR.
_RECENT_RATE, _CENTROID_RATE = 0.6, 0.15
_SURE = 0.98  # A row whose class is already so likely is not worth a step.
_LARGEST_COEFFICIENT = 50.0
_LARGEST_STEP = 12.0  # Heavy rows would otherwise overshoot.


@step
def start_model(model: Array, n_classes: int, work: AdaptiveWorkspace) -> None:
    """Turn zeros into a model that gives every class the same probability."""
    n_class_groups = (n_classes + WIDTH - 1) // WIDTH
    for label in range(WIDTH * n_class_groups):
        lane = label // WIDTH * (model.size // n_class_groups) + label % WIDTH
        model[lane + FAR], model[lane + BINS] = UNSEEN, 0.0 if label < n_classes else ABSENT
    model[COEFFICIENTS + 1] = work.rates.nearness_start


@inline
def forward(model: Array, size: int, features: Features, row: int, outputs: Array) -> None:
    """Leave the probabilities in `outputs[0]` and the nearnesses in `outputs[1]`.

    `size` is that of one class group, and `outputs` is (2, classes rounded up to whole groups).
    """
    shares, nearness = outputs[0], outputs[1]
    places, scores = features.places[row], features.scores[row]
    nearest = splat(UNSEEN)
    for group in range(shares.size // WIDTH):
        start = group * size
        by_bins, by_slopes, distance = splat(0.0), splat(0.0), load(model, start + FAR)
        for i in range(features.n_places[row]):
            by_bins += load(model, start + places[i])
        for j in range(scores.size):
            score, slope = splat(scores[j]), start + features.slopes[j]
            gap = score - load(model, slope + WIDTH)
            by_slopes += score * load(model, slope)
            distance += gap * gap
        recent = splat(model[COEFFICIENTS]) * load(model, start + RECENT)
        store(shares, WIDTH * group, by_bins + by_slopes + recent)
        store(nearness, WIDTH * group, distance)
        nearest = smaller(nearest, distance)
    nearest, top = smallest(nearest), splat(ABSENT)
    for at in range(0, shares.size, WIDTH):
        near = nearest / load(nearness, at)
        score = load(shares, at) + splat(model[COEFFICIENTS + 1]) * near
        store(nearness, at, near + splat(1.0) - splat(1.0))  # Flushes what would be denormal.
        store(shares, at, score)
        top = larger(top, score)
    top, whole = largest(top), splat(0.0)
    for at in range(0, shares.size, WIDTH):
        share = exp(load(shares, at) - top)
        store(shares, at, share)
        whole += share
    whole = total(whole)
    for at in range(0, shares.size, WIDTH):
        store(shares, at, load(shares, at) / whole)


@inline
def is_wrong(outputs: Array, label: int) -> bool:
    top = splat(0.0)
    for at in range(0, outputs.shape[1], WIDTH):
        top = larger(top, load(outputs, at))
    return bool(outputs[0, np.uint64(label)] < first(largest(top)))


@inline
def backward(
    model: Array,
    size: int,
    features: Features,
    row: int,
    work: AdaptiveWorkspace,
    learning_rate: float,
) -> None:
    """Learn the row that `forward` has just answered."""
    shares, nearness, rates = work.outputs[0], work.outputs[1], work.rates
    places, scores, label = features.places[row], features.scores[row], features.rows.labels[row]
    weight = features.rows.weights[row] / ONE_ROW
    rate = min(learning_rate * weight, _LARGEST_STEP)
    # Trees with a small learning rate also update the two COEFFICIENTS slowly.
    weight = min(weight * min(learning_rate, 1.0), _LARGEST_STEP)
    is_worth_a_step = shares[np.uint32(label)] < _SURE
    stride, for_recent, for_nearness = splat(rate / features.norms[row]), splat(0.0), splat(0.0)
    for group in range(shares.size // WIDTH):
        start, truth = group * size, one_at(label - WIDTH * group)
        error, recent = truth - load(shares, WIDTH * group), load(model, start + RECENT)
        for_recent += error * recent
        for_nearness += error * load(nearness, WIDTH * group)
        recent += splat(_RECENT_RATE) * (truth - recent)
        store(model, start + RECENT, recent + splat(1.0) - splat(1.0))
        if is_worth_a_step:
            change = error * stride
            for i in range(features.n_places[row]):
                store(model, start + places[i], load(model, start + places[i]) + change)
            for j in range(scores.size):
                slope = start + features.slopes[j]
                store(model, slope, load(model, slope) + change * splat(scores[j]))
    coefficient = model[COEFFICIENTS] + rates.recent * weight * first(total(for_recent))
    model[COEFFICIENTS] = min(max(coefficient, -_LARGEST_COEFFICIENT), _LARGEST_COEFFICIENT)
    coefficient = model[COEFFICIENTS + 1] + rates.nearness * weight * first(total(for_nearness))
    model[COEFFICIENTS + 1] = min(max(coefficient, 0.0), _LARGEST_COEFFICIENT)

    start, own = label // WIDTH * size, one_at(label % WIDTH)
    far = np.uint64(start + FAR + label % WIDTH)
    pull = own * splat(1.0 if model[far] > 1 else _CENTROID_RATE)
    model[far] = SEEN
    for j in range(scores.size):
        at = start + features.slopes[j] + WIDTH
        centroid = load(model, at)
        store(model, at, centroid + pull * (splat(scores[j] + np.float32(1e-9)) - centroid))


@kernel
def move_coefficients(groups: Array, firsts: Array, overlaps: Array, scratch: Array) -> None:
    """Give each new interval the mean coefficient of the old ones that it overlaps.

    `groups` is (groups, vectors, 4), and an attribute's ten intervals start at each of `firsts`.
    """
    for m in range(firsts.size):
        for new in range(N_INTERVALS):
            whole = 0.0
            for old in range(N_INTERVALS):
                whole += overlaps[m, old, new]
            for old in range(N_INTERVALS):
                scratch[new, old] = overlaps[m, old, new] / whole
        for group in range(groups.shape[0]):
            vectors = groups[group, firsts[m] :]
            for new in range(N_INTERVALS):
                mean = splat(0.0)
                for old in range(N_INTERVALS):
                    mean += splat(scratch[new, old]) * load(vectors, WIDTH * old)
                mean = mean + splat(1e-9) - splat(1e-9)  # Flushes what would be denormal.
                store(scratch[N_INTERVALS + new], 0, mean)
            for new in range(N_INTERVALS):
                store(vectors, WIDTH * new, load(scratch[N_INTERVALS + new], 0))
