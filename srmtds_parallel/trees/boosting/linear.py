"""A booster's linear model: a multinomial logistic regression on the numeric attributes.

The trees start from its scores, and so need not build a slope out of steps. It takes one gradient
step every few iterations, on the subsample, and comes into force every few steps.
"""

import math
from typing import Any

import numpy as np

from ..._compile import inline, step
from ...support import Array
from ..core import uniform
from ..simd.denormals import flushed, flushed_number
from ..simd.float32x4 import WIDTH, first, larger, load, one_at, splat, store, total
from ..simd.softmax import softmax
from .booster import TILE, Booster, TileScores, Workspace
from .sampling import hessian_share

_TAIL = 0.01  # Values are clipped at half as far again as the quantiles that leave this out.
_HUGE = 1e150
_SMALL_TREE = 32  # Leaves.
LARGEST_SLOPE = 30.0


@inline
def standardised(attribute: Any, value: float) -> float:
    clipped = min(max(value, attribute.low), attribute.high)
    scaled = flushed_number((clipped - attribute.centre) * attribute.factor, 2.0**30)
    return float(scaled if value == value else 0.0)


@step
def rescale(attribute: Any, bins: Array) -> None:
    """Centre and scale an attribute by its bins."""
    n_bins, whole = attribute.n_bins, 1e-30
    for b in range(1, n_bins + 1):
        whole += bins[b].n_rows
    below, low, high = 0.0, bins[1].anchor, bins[1].anchor
    for b in range(1, n_bins + 1):
        low = bins[b].anchor if below <= _TAIL * whole else low
        high = bins[b].anchor if below <= (1 - _TAIL) * whole else high
        below += bins[b].n_rows
    if low == high:
        low, high = bins[1].anchor, bins[n_bins].anchor
    low, high = min(max(low, -_HUGE), _HUGE), min(max(high, -_HUGE), _HUGE)
    width = high - low
    if not width > 1 / _HUGE:
        attribute.factor = 0
        return
    attribute.low, attribute.high = low - width / 2, high + width / 2
    mean, square = 0.0, 0.0
    for b in range(1, n_bins + 1):
        x = (min(max(bins[b].anchor, attribute.low), attribute.high) - low) / width
        mean, square = mean + x * bins[b].n_rows / whole, square + x * x * bins[b].n_rows / whole
    attribute.centre = low + mean * width
    attribute.factor = 1 / (width * math.sqrt(max(square - mean * mean, 0.01)))


@step
def standardise_bins(booster: Booster, out: Array) -> None:
    for a in range(booster.attributes.size):
        attribute = booster.attributes[a]
        out[a, 0] = 0
        for b in range(1, attribute.n_bins + 1 if attribute.factor else 0):
            out[a, b] = standardised(attribute, booster.bins[a, b].anchor)


@inline
def _add_term(slopes: Array, a: int, features: Array, n: int, scores: Array, at: int) -> None:
    """Add `features` times attribute `a`'s slopes to `n` rows of scores, from row `at`."""
    lanes = slopes.shape[1]
    for lane in range(0, lanes, WIDTH):
        slope = load(slopes, a * lanes + lane)
        for row in range(n):
            place = (at + row) * lanes + lane
            store(scores, place, load(scores, place) + splat(features[row]) * slope)


@inline
def _start_at_bias(slopes: Array, n: int, scores: Array, at: int) -> None:
    lanes = slopes.shape[1]
    for lane in range(0, lanes, WIDTH):
        for row in range(at, at + n):
            store(scores, row * lanes + lane, load(slopes, slopes.size - lanes + lane))


@step
def score_linearly(
    attributes: Array, slopes: Array, values: Array, start: int, n: int, scores: TileScores
) -> None:
    """Fill the `linear` scores of `n` new rows."""
    _start_at_bias(slopes, n, scores.linear, 0)
    for a in range(attributes.size):
        if attributes[a].factor:
            for i in range(n):
                scores.features[i] = standardised(attributes[a], values[a, np.uint64(start + i)])
            _add_term(slopes, a, scores.features, n, scores.linear, 0)


@step
def bring_into_force(booster: Booster, nominal: Array, work: Workspace) -> None:
    """Adopt `next_slopes`, and score the sampled rows again."""
    slopes = booster.slopes
    scores = booster.sample.linear_scores
    n_sampled = booster.state[0].n_sampled
    for a in range(nominal.size):
        if not nominal[a]:
            rescale(booster.attributes[a], booster.bins[a])
    standardise_bins(booster, work.standardised)
    for at in range(0, slopes.size, WIDTH):
        store(slopes, at, load(booster.next_slopes, at))
    for start in range(0, n_sampled, TILE):
        tile, n = booster.sample.tiles[start // TILE], min(TILE, n_sampled - start)
        _start_at_bias(slopes, n, scores, start)
        for a in range(nominal.size):
            if booster.attributes[a].factor:
                for i in range(n):
                    work.new.features[i] = work.standardised[a, tile[a, i]]
                _add_term(slopes, a, work.new.features, n, scores, start)


@inline
def _dot(features: Array, attributes: Array, slopes: Array, lane: int) -> Any:
    score = splat(0.0)
    for k in range(attributes.size):
        score += splat(features[k]) * load(slopes, attributes[k] * slopes.shape[1] + lane)
    return score


@inline
def _find_direction(gradients: Array, hessians: Array, moments: Array, d: int, ridge: Any) -> None:
    """Overwrite `hessians` with a Newton step that takes the features to be uncorrelated.

    They are centred where the Hessian has its weight. For a rare class that is far from their
    mean, and without it the slopes and the bias would hold each other back.
    """
    lanes = gradients.shape[1]
    for lane in range(0, lanes, WIDTH):
        of_bias, whole = load(gradients, d * lanes + lane), load(hessians, d * lanes + lane)
        bias = of_bias / whole
        for at in range(lane, d * lanes, lanes):
            centre = load(moments, at) / whole
            spread = larger(load(hessians, at) - centre * load(moments, at), ridge)
            direction = flushed((load(gradients, at) - centre * of_bias) / spread, 1.0)
            store(hessians, at, direction)
            bias = bias - centre * direction
        store(hessians, d * lanes + lane, flushed(bias, 1.0))


@inline
def _penalise_chance(booster: Booster, config: Any, work: Workspace, stride: float) -> None:
    """Add a ridge that is large on slopes within a few standard errors of 0, and small on others.

    It grows as the validation rows scale the model down, so a model that fits them is left alone.
    """
    slopes, share = booster.next_slopes, hessian_share(booster.classes.size)
    gradients, hessians, penalties = work.sums[0], work.sums[1], work.sums[3]
    strength = config.sparsity * max(0.0, 1 - booster.state[0].linear_scale) / share
    for at in range(0, slopes.size, WIDTH):
        slope, hessian = load(slopes, at), load(hessians, at)
        z_squared = splat(stride / share**2) * slope * slope * hessian
        is_bias = at >= slopes.size - slopes.shape[1]
        penalty = splat(0.0 if is_bias else strength) * hessian / (z_squared + splat(0.25))
        store(gradients, at, load(gradients, at) - penalty * slope)
        store(hessians, at, hessian + penalty)
        store(penalties, at, penalty)


@step
def take_step(booster: Booster, config: Any, work: Workspace, n_drawn: int) -> None:
    """Move `next_slopes` along the gradient, scaled by the Hessian's diagonal.

    The length comes from the curvature along that direction, so that correlated attributes cannot
    make it overshoot.
    """
    slopes, subsample = booster.next_slopes, work.subsample
    shares = work.linear_hessians  # Each row's Hessian takes the place of its probabilities.
    d, lanes, gradients, hessians = slopes.shape[0] - 1, slopes.shape[1], work.sums[0], work.sums[1]
    moments, penalties = work.sums[2], work.sums[3]
    n = min(n_drawn, work.linear_rows.shape[0])
    ridge = splat(config.ridge * n / n_drawn)
    stride = n_drawn / n
    offset = uniform(booster.state[0])
    standardise_bins(booster, work.standardised)
    m = 0
    for a in range(d + 1):
        work.linear_attributes[m] = a
        m += a == d or booster.attributes[a].factor != 0
    attributes = work.linear_attributes[:m]
    for at in range(0, slopes.size, WIDTH):
        penalty = ridge if at < d * lanes else splat(0.0)
        store(gradients, at, splat(0.0) - penalty * load(slopes, at))
        store(hessians, at, ridge)
        store(moments, at, splat(0.0))
    for i in range(n):
        row = subsample.rows[min(int((i + offset) * stride), n_drawn - 1)]
        tile, features = booster.sample.tiles[row // np.uint32(TILE)], work.linear_rows[i]
        for k in range(m - 1):
            a = attributes[k]
            features[k] = work.standardised[a, tile[a, row % np.uint32(TILE)]]
        features[m - 1] = 1
        for lane in range(0, lanes, WIDTH):
            score = load(booster.log_prior, lane) + _dot(features, attributes, slopes, lane)
            store(shares, i * lanes + lane, score)
    for i in range(n):  # In a loop of its own, the processor overlaps many rows.
        softmax(shares, i * lanes, lanes)
    for i in range(n):
        drawn, features = min(int((i + offset) * stride), n_drawn - 1), work.linear_rows[i]
        weight = splat(subsample.weights[drawn])
        label = booster.sample.rows[subsample.rows[drawn]].label
        for lane in range(0, lanes, WIDTH):
            p = flushed(load(shares, i * lanes + lane), 1.0)
            gradient, hessian = weight * (one_at(label - lane) - p), weight * p * (splat(1.0) - p)
            store(work.linear_hessians, i * lanes + lane, hessian)
            for k in range(m):
                x, at = splat(features[k]), attributes[k] * lanes + lane
                store(gradients, at, load(gradients, at) + x * gradient)
                store(hessians, at, load(hessians, at) + x * x * hessian)
                store(moments, at, load(moments, at) + x * hessian)
    directions, rise, curvature = hessians, splat(0.0), splat(1e-20)
    _penalise_chance(booster, config, work, stride)
    _find_direction(gradients, hessians, moments, d, ridge)
    for at in range(0, slopes.size, WIDTH):
        direction = load(directions, at)
        rise += direction * load(gradients, at)
        curvature += (ridge + load(penalties, at)) * direction * direction
    for i in range(n):
        for lane in range(0, lanes, WIDTH):
            change = _dot(work.linear_rows[i], attributes, directions, lane)
            curvature += load(work.linear_hessians, i * lanes + lane) * change * change
    length = config.linear_rate * min(first(total(rise)) / first(total(curvature)), 1.0)
    if config.n_validation:  # Large trees fit the old model's errors, so a new one upsets them.
        length *= min(1.0, _SMALL_TREE / booster.state[0].tree_size) ** 2
    for a in range(d + 1):
        for lane in range(lanes):
            moved = slopes[a, lane] + min(max(length * directions[a, lane], -0.5), 0.5)
            slopes[a, lane] = min(max(moved, -LARGEST_SLOPE), LARGEST_SLOPE)
