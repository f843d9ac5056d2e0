"""Fitting a tree to the sampled rows' residuals: the subsample that it is grown on, and its leaves.

During an iteration, a row's lanes in `probabilities` are its basis and then its residual.
"""

import math
from typing import Any

import numpy as np

from ..._compile import inline, step
from ..boosting import iterations, pace
from ..boosting.booster import MIN_LEAVES, Booster, Workspace
from ..boosting.sampling import choose_rows
from ..boosting.scores import MOST_VALIDATION, moved_scale
from ..simd.float32x4 import WIDTH, Lanes, first, load, one_at, splat, store, total
from ..simd.hints import unlikely
from .scaling import LARGEST_VALUE, LINEAR, ONE, PREVIOUS, TARGET, clipped

_EASY_IMPORTANCE = 1.0  # Of a row without an error. An error of one RMSE adds 1.
_HESSIAN = 0.1  # Of a row. The grower's limits are in Hessians, so a leaf needs five rows.
_LARGEST_GRADIENT = 10.0  # In RMSEs, when splits are chosen.
# So many rows' worth of evidence says that a leaf's constant is 0, that its slopes are, and that
# the trees' scale is 1.
_LEAF_PRIOR, _SLOPE_PRIOR, _SCALE_PRIOR = 5.0, 20.0, 10.0
_SIZE_RATE, _LEAST_AGREEMENT = 0.05, 0.6  # The second is in standard errors.
_SCORE_FLOOR = 1e-15  # See `denormals`.
_LEAST_ERROR = 1e-6  # float32 cannot tell less.


@inline
def _residual(basis: Lanes, coefficients: Lanes) -> Lanes:
    """A row's residual, in every lane."""
    return total(basis * (one_at(TARGET) - one_at(LINEAR) - coefficients))


@step
def weigh_rows(booster: Booster, config: Any, work: Workspace) -> tuple[float, float, float]:
    """Fill `probabilities`, `sampling_weights` and `is_validation`.

    Returns the training rows' weight, their mean difficulty, and their RMSE.
    """
    state, rows = booster.state[0], booster.sample.rows
    coefficients, bases = booster.sample.tree_scores, booster.sample.linear_scores
    held_share = np.float32(min(MOST_VALIDATION, config.n_validation / state.n_rows))
    weights, sizes, squares, of_basis = 1e-30, 0.0, 0.0, splat(1.0) - one_at(TARGET)
    for row in range(state.n_sampled):
        basis = load(bases, WIDTH * row)
        residual = _residual(basis, load(coefficients, WIDTH * row))
        store(work.probabilities, WIDTH * row, of_basis * basis + one_at(TARGET) * residual)
        work.is_validation[row] = is_held = rows[row].sampling_key < held_share
        if unlikely(is_held):
            continue
        size, weight = abs(first(residual)), float(rows[row].weight)
        work.sampling_weights[row] = size
        weights = weights + weight
        sizes = sizes + weight * size
        squares = squares + weight * size**2
    error = math.sqrt(squares / weights) + _LEAST_ERROR
    floor, factor = np.float32(_EASY_IMPORTANCE), np.float32(1 / error)
    for row in range(state.n_sampled):
        is_held = work.is_validation[row]
        raised = floor + factor * work.sampling_weights[row]
        work.sampling_weights[row] = np.float32(0) if is_held else raised
    return weights, _EASY_IMPORTANCE + sizes / weights / error, error


@step
def draw_subsample(
    booster: Booster, config: Any, work: Workspace, weights: float, mean: float
) -> int:
    """Fill the subsample's rows and their weights, in which an independent row weighs 1."""
    subsample, n = work.subsample, choose_rows(booster, config, work, weights, mean)
    weighted, squared = 1e-30, 1e-30
    for i in range(n):
        weight = booster.sample.rows[subsample.rows[i]].weight / subsample.weights[i]
        subsample.weights[i] = weight
        spread = float(weight) * (work.probabilities[subsample.rows[i], TARGET] ** 2 + 1e-12)
        weighted, squared = weighted + spread, squared + spread * weight
    for i in range(n):
        subsample.weights[i] *= weighted / squared
    return n


@step
def fill_sketches(work: Workspace, n_drawn: int, error: float) -> None:
    """A row's Hessian and its gradient. The other two lanes are for classes."""
    subsample = work.subsample
    for i in range(n_drawn):
        lanes, weight = work.probabilities[subsample.rows[i]], subsample.weights[i] * _HESSIAN
        gradient = weight * clipped(lanes[TARGET] / error, _LARGEST_GRADIENT)
        subsample.sketches[i, 0], subsample.sketches[i, 1] = weight, gradient
        subsample.sketches[i, 2] = subsample.sketches[i, 3] = 0


@inline
def _solve_leaf(config: Any, sums: Any, unit: float, rate: float, out: Any) -> None:
    """A ridge regression of the residual on the basis, centred within the leaf."""
    plain, by_linear, by_previous = sums[0], sums[1], sums[2]
    n = float(plain[ONE]) + 1e-20
    x, y, mean = plain[LINEAR] / n, plain[PREVIOUS] / n, plain[TARGET] / n
    xx = max(by_linear[LINEAR] - n * x * x, 0.0) + _SLOPE_PRIOR * unit + 1e-3 * by_linear[LINEAR]
    spread = max(by_previous[PREVIOUS] - n * y * y, 0.0)
    yy = spread + _SLOPE_PRIOR * unit + 1e-3 * by_previous[PREVIOUS]
    xy = (by_linear[PREVIOUS] - n * x * y) * config.has_lags
    for_x = by_linear[TARGET] - n * x * mean
    for_y = (by_previous[TARGET] - n * y * mean) * config.has_lags
    determinant = max(xx * yy - xy * xy, 1e-4 * xx * yy)
    of_x = clipped((for_x * yy - for_y * xy) / determinant, 2.0)
    of_y = clipped((for_y * xx - for_x * xy) / determinant, 2.0)
    constant = mean * n / (n + _LEAF_PRIOR * unit) - of_x * x - of_y * y
    out[ONE], out[TARGET] = clipped(rate * constant, LARGEST_VALUE), 0
    out[LINEAR], out[PREVIOUS] = rate * of_x, rate * of_y


@step
def fit_leaves(booster: Booster, config: Any, work: Workspace) -> None:
    """Fit the next tree's leaves to all sampled training rows, and add it to their scores."""
    state = booster.state[0]
    rows = booster.sample.rows
    scores = booster.sample.tree_scores
    sums = work.sums
    tree, values, leaf_of = booster.forest.trees[state.n_trees], booster.forest.values, work.leaf_of
    plain, by_linear, by_previous = sums[0], sums[1], sums[2]
    for at in range(0, tree.n_leaves * WIDTH, WIDTH):
        store(plain, at, splat(0.0))
        store(by_linear, at, splat(0.0))
        store(by_previous, at, splat(0.0))
    weighted, squared = 1e-30, 1e-30
    for row in range(state.n_sampled):
        weight = np.float32(0) if work.is_validation[row] else rows[row].weight
        own, at = work.probabilities[row], WIDTH * leaf_of[row]
        lanes = splat(weight) * load(own, 0)
        store(plain, at, load(plain, at) + lanes)
        store(by_linear, at, load(by_linear, at) + splat(own[LINEAR]) * lanes)
        store(by_previous, at, load(by_previous, at) + splat(own[PREVIOUS]) * lanes)
        weighted, squared = weighted + float(weight), squared + float(weight) ** 2
    start, rate = int(np.int64(tree.first)), iterations.learning_rate(state.tree_size, config)
    for leaf in range(tree.n_leaves):
        _solve_leaf(config, sums[:, leaf], squared / weighted, rate, values[start + leaf])
    kept = splat(1 - pace.tree_decay(state, config))
    floors = splat(_SCORE_FLOOR) * (splat(1.0) - one_at(TARGET))
    for row in range(state.n_sampled):
        value = load(values, WIDTH * (start + leaf_of[row]))
        store(scores, WIDTH * row, kept * load(scores, WIDTH * row) + value + floors)


@step
def tune(booster: Booster, work: Workspace) -> None:
    """Scale the trees' part of a prediction to fit the validation rows."""
    state, rows = booster.state[0], booster.sample.rows
    coefficients, bases = booster.sample.tree_scores, booster.sample.linear_scores
    n_validation, weights, product, of_trees, errors = 0, 1e-30, 0.0, 0.0, 0.0
    for row in range(state.n_sampled):
        if work.is_validation[row]:
            basis, weight = load(bases, WIDTH * row), float(rows[row].weight)
            trees = float(first(total(basis * load(coefficients, WIDTH * row))))
            left = bases[row, TARGET] - bases[row, LINEAR] - state.tree_scale * trees
            n_validation = n_validation + 1
            weights = weights + weight
            errors = errors + weight * left * left
            product, of_trees = product + weight * trees * left, of_trees + weight * trees * trees
    prior = _SCALE_PRIOR * (errors + 1e-12 * weights) / max(n_validation, 1)
    change = (product + prior * (1 - state.tree_scale)) / (of_trees + prior)
    state.tree_scale = moved_scale(state.tree_scale, change)


@step
def resize_trees(booster: Booster, config: Any, work: Workspace) -> None:
    """Allow more leaves if the later splits of the next tree fit the validation rows, else fewer.

    `fit_leaves` has left each leaf's sums in the workspace.
    """
    state, rows = booster.state[0], booster.sample.rows
    tree, fine, coarse = booster.forest.trees[state.n_trees], work.sums[0], work.sums[1]
    n_coarse, ancestors = (tree.n_leaves + 1) // 2, work.growing.leaves
    for leaf in range(tree.n_leaves):
        parent = booster.forest.splits[tree.first + leaf].parent
        ancestors[leaf].split = leaf if leaf < n_coarse else ancestors[parent].split
        at = WIDTH * ancestors[leaf].split
        earlier = splat(0.0) if leaf < n_coarse else load(coarse, at)
        store(coarse, at, load(fine, WIDTH * leaf) + earlier)
    agreement, squares = 0.0, 1e-30
    for row in range(state.n_sampled):
        if work.is_validation[row]:
            own, around = fine[work.leaf_of[row]], coarse[ancestors[work.leaf_of[row]].split]
            mean = around[TARGET] / (around[ONE] + 1e-20)
            detail = (own[TARGET] - own[ONE] * mean) / (own[ONE] + _LEAF_PRIOR)
            term = float(rows[row].weight * detail * work.probabilities[row, TARGET])
            agreement, squares = agreement + term, squares + term * term
    z_score = clipped(agreement / math.sqrt(squares), 3.0)
    growth = math.exp(_SIZE_RATE * (z_score - _LEAST_AGREEMENT))
    size = min(state.tree_size * growth, config.max_leaves * config.max_rate / config.learning_rate)
    if growth < 1 or tree.n_leaves >= iterations.most_leaves(state, config):
        state.tree_size = max(size, float(MIN_LEAVES))
