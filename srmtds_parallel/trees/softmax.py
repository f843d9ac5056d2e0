"""Leaves that learn: a softmax model, trained by one normalised gradient step for each row.

A class's score is linear in the row's cells and standardised values. Two more terms adapt within a
few rows: the class's share of the leaf's latest rows, and the nearness of the row to the class's
moving centroid. The leaf learns how far to trust each.
"""

import numpy as np

from .._compile import inline, kernel, step
from .features import CELLS, FAR, RECENT, TRUST, Features
from .lanes import (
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
from .layout import N_INTERVALS, UNIT, Array
from .workspace import Workspace

UNSEEN, SEEN = 1e15, 1e-6  # The values of FAR.
ABSENT = -1e9  # The bias of a lane without a class.
_RECENT_RATE, _CENTROID_RATE = 0.6, 0.15
_SETTLED = 0.98  # A row whose class is already so likely is not worth a step.
_MOST_TRUST = 50.0
_LARGEST_STEP = 12.0  # Heavy rows would otherwise overshoot.


@step
def start_block(block: Array, n_classes: int, work: Workspace) -> None:
    """Make a block of zeros a model that knows nothing."""
    n_sheets = (n_classes + WIDTH - 1) // WIDTH
    for label in range(WIDTH * n_sheets):
        lane = label // WIDTH * (block.size // n_sheets) + label % WIDTH
        block[lane + FAR], block[lane + CELLS] = UNSEEN, 0.0 if label < n_classes else ABSENT
    block[TRUST + 1] = work.rules[0].nearness_start


@inline
def forward(block: Array, size: int, features: Features, row: int, sheets: Array) -> None:
    """Leave the probabilities in `sheets[0]` and the nearnesses in `sheets[1]`.

    `size` is that of one sheet, and `sheets` is (2, classes rounded up to whole sheets).
    """
    shares, nearness, places, scores = (
        sheets[0],
        sheets[1],
        features.places[row],
        features.scores[row],
    )
    nearest = splat(UNSEEN)
    for sheet in range(shares.size // WIDTH):
        start = sheet * size
        by_cells, by_slopes, distance = splat(0.0), splat(0.0), load(block, start + FAR)
        for i in range(features.n_places[row]):
            by_cells += load(block, start + places[i])
        for j in range(scores.size):
            score, slope = splat(scores[j]), start + features.slopes[j]
            gap = score - load(block, slope + WIDTH)
            by_slopes += score * load(block, slope)
            distance += gap * gap
        recent = splat(block[TRUST]) * load(block, start + RECENT)
        store(shares, WIDTH * sheet, by_cells + by_slopes + recent)
        store(nearness, WIDTH * sheet, distance)
        nearest = smaller(nearest, distance)
    nearest, top = smallest(nearest), splat(ABSENT)
    for at in range(0, shares.size, WIDTH):
        near = nearest / load(nearness, at)
        score = load(shares, at) + splat(block[TRUST + 1]) * near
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
def is_wrong(sheets: Array, label: int) -> bool:
    top = splat(0.0)
    for at in range(0, sheets.shape[1], WIDTH):
        top = larger(top, load(sheets, at))
    return bool(sheets[0, np.uint64(label)] < first(largest(top)))


@inline
def backward(
    block: Array, size: int, features: Features, row: int, work: Workspace, pace: float
) -> None:
    """Learn the row that `forward` has just answered."""
    shares, nearness, rules = work.sheets[0], work.sheets[1], work.rules[0]
    places, scores, label = features.places[row], features.scores[row], features.rows.labels[row]
    weight = features.rows.units[row] / UNIT
    # A calm tree is as slow to trust as it is to learn.
    rate, weight = min(pace * weight, _LARGEST_STEP), min(weight * min(pace, 1.0), _LARGEST_STEP)
    is_news = shares[np.uint32(label)] < _SETTLED
    stride, for_recent, for_nearness = splat(rate / features.norms[row]), splat(0.0), splat(0.0)
    for sheet in range(shares.size // WIDTH):
        start, truth = sheet * size, one_at(label - WIDTH * sheet)
        error, recent = truth - load(shares, WIDTH * sheet), load(block, start + RECENT)
        for_recent += error * recent
        for_nearness += error * load(nearness, WIDTH * sheet)
        recent += splat(_RECENT_RATE) * (truth - recent)
        store(block, start + RECENT, recent + splat(1.0) - splat(1.0))
        if is_news:
            change = error * stride
            for i in range(features.n_places[row]):
                store(block, start + places[i], load(block, start + places[i]) + change)
            for j in range(scores.size):
                slope = start + features.slopes[j]
                store(block, slope, load(block, slope) + change * splat(scores[j]))
    trust = block[TRUST] + rules.recent_step * weight * first(total(for_recent))
    block[TRUST] = min(max(trust, -_MOST_TRUST), _MOST_TRUST)
    trust = block[TRUST + 1] + rules.nearness_step * weight * first(total(for_nearness))
    block[TRUST + 1] = min(max(trust, 0.0), _MOST_TRUST)

    start, own = label // WIDTH * size, one_at(label % WIDTH)
    far = np.uint64(start + FAR + label % WIDTH)
    pull = own * splat(1.0 if block[far] > 1 else _CENTROID_RATE)
    block[far] = SEEN
    for j in range(scores.size):
        at = start + features.slopes[j] + WIDTH
        centroid = load(block, at)
        store(block, at, centroid + pull * (splat(scores[j] + np.float32(1e-9)) - centroid))


@kernel
def move_weights(sheets: Array, firsts: Array, overlaps: Array, scratch: Array) -> None:
    """Give each new interval the mean weight of the old ones that it overlaps.

    `sheets` is (sheets, rows, 4), and the ten intervals of an attribute start at each of `firsts`.
    """
    for m in range(firsts.size):
        for new in range(N_INTERVALS):
            whole = 0.0
            for old in range(N_INTERVALS):
                whole += overlaps[m, old, new]
            for old in range(N_INTERVALS):
                scratch[new, old] = overlaps[m, old, new] / whole
        for sheet in range(sheets.shape[0]):
            weights = sheets[sheet, firsts[m] :]
            for new in range(N_INTERVALS):
                mean = splat(0.0)
                for old in range(N_INTERVALS):
                    mean += splat(scratch[new, old]) * load(weights, WIDTH * old)
                store(
                    scratch[N_INTERVALS + new], 0, mean + splat(1e-9) - splat(1e-9)
                )  # No denormals.
            for new in range(N_INTERVALS):
                store(weights, WIDTH * new, load(scratch[N_INTERVALS + new], 0))
