"""A booster's linear model: a ridge regression on the numeric attributes, by conjugate gradients.

It is fitted to the booster's residuals plus a part of the trees' scores, so it takes over the
slopes that trees have built out of steps. Fitted to the residuals alone, the two could drift apart
without limit while their sum stayed right.
"""

import math
from typing import Any

import numpy as np

from ..._compile import inline, step
from ...support import Array
from ..boosting import linear
from ..boosting.booster import TILE, Booster, Workspace
from ..core import uniform
from ..core.layout import DAY_OF_MONTH, MONTH_OF_YEAR
from ..simd.float32x4 import WIDTH, first, load, splat, total
from .scaling import LARGEST_VALUE, LINEAR, TARGET, clipped

_ITERATIONS = 10
_TAKEN_FROM_TREES = 0.3
_RIDGE_PER_FEATURE = 0.1
_NOISY = 0.5  # With a smaller RMSE than this, the ridge shrinks with it.


@inline
def _dot(column: Array, other: Array, n: int) -> float:
    """`n` is a multiple of eight."""
    even, odd = splat(0.0), splat(0.0)
    for at in range(0, n, 2 * WIDTH):
        even += load(column, at) * load(other, at)
        odd += load(column, at + WIDTH) * load(other, at + WIDTH)
    return float(first(total(even + odd)))


@step
def _follow_bins(booster: Booster, nominal: Array, work: Workspace) -> None:
    """Standardise each attribute afresh, with slopes that give the same scores."""
    slopes = booster.slopes
    for a in range(nominal.size):
        attribute = booster.attributes[a]
        # Slopes for these and for the time itself could cancel, until the month or the year ends.
        if nominal[a] or attribute.cycle == MONTH_OF_YEAR or attribute.cycle == DAY_OF_MONTH:
            continue
        centre, factor = attribute.centre, attribute.factor
        linear.rescale(attribute, booster.bins[a])
        slope = slopes[a, LINEAR] * factor / attribute.factor if attribute.factor else 0.0
        moved = slope * clipped((attribute.centre - centre) * attribute.factor, 10.0)
        slopes[a, LINEAR] = clipped(slope, 10.0)
        slopes[-1, LINEAR] = clipped(slopes[-1, LINEAR] + moved, LARGEST_VALUE)
    linear.standardise_bins(booster, work.standardised)


@step
def _gather(booster: Booster, work: Workspace, m: int, n_drawn: int, table: Array) -> int:
    """Fill a column for each of `m` features, and then one of residuals. Returns their length.

    Each row is multiplied by the root of its weight, and rows of zeros fill the columns up.
    """
    subsample, attributes = work.subsample, work.linear_attributes
    n = min(n_drawn, table.size // (m + 2) - 2 * WIDTH)
    length, stride, offset = (n + 7) // 8 * 8, n_drawn / n, uniform(booster.state[0])
    for i in range(n):
        drawn = min(int((i + offset) * stride), n_drawn - 1)
        row, root = subsample.rows[drawn], np.float32(math.sqrt(subsample.weights[drawn]))
        tile, place = booster.sample.tiles[row // np.uint32(TILE)], row % np.uint32(TILE)
        basis = booster.sample.linear_scores[row]
        residual = work.probabilities[row, TARGET]
        of_trees = basis[TARGET] - basis[LINEAR] - residual
        for k in range(m - 1):
            a = attributes[k]
            table[k * length + i] = root * work.standardised[a, tile[a, place]]
        table[(m - 1) * length + i] = root
        table[m * length + i] = root * (residual + _TAKEN_FROM_TREES * of_trees)
    for k in range(m + 1):
        for i in range(n, length):
            table[k * length + i] = 0
    return int(length)


@step
def _solve(table: Array, m: int, n: int, ridge: float, sums: Array) -> None:
    """`sums[0]` has the ridge's own gradient. The step goes into `sums[1]`."""
    left, steps, direction, curved = sums[0, :, 0], sums[1, :, 0], sums[2, :, 0], sums[3, :, 0]
    along, size = table[(m + 1) * n :], 1e-30
    for k in range(m):
        left[k] += _dot(table[k * n :], table[m * n :], n)
        steps[k], direction[k], size = 0, left[k], size + float(left[k]) ** 2
    for _ in range(min(m, _ITERATIONS)):
        for i in range(n):
            along[i] = 0
        for k in range(m):
            column, amount = table[k * n :], direction[k]
            for i in range(n):
                along[i] += amount * column[i]
        curvature = 1e-30
        for k in range(m):
            curved[k] = _dot(table[k * n :], along, n) + ridge * direction[k]
            curvature += float(curved[k]) * direction[k]
        if size < 1e-12 or not curvature > 0.5 * ridge * size:
            return
        length, before, size = size / curvature, size, 1e-30
        for k in range(m):
            steps[k] += length * direction[k]
            left[k] -= length * curved[k]
            size += float(left[k]) ** 2
        for k in range(m):
            direction[k] = left[k] + size / before * direction[k]


@step
def _score_sample(booster: Booster, work: Workspace) -> None:
    n_sampled, slopes, scores = booster.state[0].n_sampled, booster.slopes, work.new.features
    for start in range(0, n_sampled, TILE):
        tile, n = booster.sample.tiles[start // TILE], min(TILE, n_sampled - start)
        for i in range(n):
            scores[i] = slopes[-1, LINEAR]
        for a in range(booster.attributes.size):
            slope, by_bin, bins = slopes[a, LINEAR], work.standardised[a], tile[a]
            for i in range(n if booster.attributes[a].factor else 0):
                scores[i] += slope * by_bin[bins[i]]
        for i in range(n):
            booster.sample.linear_scores[start + i, LINEAR] = scores[i]


@step
def refit(
    booster: Booster,
    config: Any,
    nominal: Array,
    work: Workspace,
    table: Array,
    n_drawn: int,
    error: float,
) -> None:
    """Take a step on the subsample, and score the sampled rows again. `error` is their RMSE."""
    slopes, d, m = booster.slopes, nominal.size, 0
    _follow_bins(booster, nominal, work)
    for a in range(d + 1):
        work.linear_attributes[m] = a
        m += a == d or booster.attributes[a].factor != 0
    n = _gather(booster, work, m, n_drawn, table)
    ridge = (config.ridge + _RIDGE_PER_FEATURE * m) * min(n / n_drawn, 1.0)
    ridge *= min(max(error / _NOISY, 0.02), 1.0)
    for k in range(m):
        work.sums[0, k, 0] = -ridge * slopes[work.linear_attributes[k], LINEAR] if k < m - 1 else 0
    _solve(table, m, n, ridge, work.sums)
    for k in range(m):
        a = work.linear_attributes[k]
        moved = slopes[a, LINEAR] + config.linear_rate * work.sums[1, k, 0]
        slopes[a, LINEAR] = clipped(moved, LARGEST_VALUE)
    _score_sample(booster, work)
