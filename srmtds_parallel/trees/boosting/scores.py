"""A booster's prior, and its calibration on validation rows, which also sizes its trees."""

import math
from typing import Any

import numpy as np

from ..._compile import inline, step
from ...support import Array
from ..simd.float32x4 import WIDTH, first, load, splat, store, total
from ..simd.softmax import softmax
from .booster import LEAST_TREE_SIZE, Booster, Workspace

MOST_VALIDATION = 0.1  # Of any class's rows.
_PRIOR_ROWS = 0.5  # Added to each class.
_SCALE_PRIOR = 10.0  # The curvature of a penalty that draws each scale to 1.
_LARGEST_SCALE_STEP, LARGEST_SCALE = 0.1, 3.0
_SIZE_RATE = 0.2
_TARGET_SCALE = 1.02  # Trees grow while the validation rows scale them by more than this.
# The first few validation rows may cut the trees down by chance, so small ones grow back faster.
_SMALL_TREE, _UNDERFIT_SCALE, _RECOVERY_RATE = 16.0, 1.06, 0.8


@inline
def calibrated(
    scales: Any, prior: Array, tree_scores: Array, linear_scores: Array, row: int, out: Array
) -> None:
    """A row's probabilities, from a log `prior` and its scores times the two `scales`."""
    lanes = prior.size
    for lane in range(0, lanes, WIDTH):
        of_trees = splat(scales.tree_scale) * load(tree_scores, row * lanes + lane)
        of_linear = splat(scales.linear_scale) * load(linear_scores, row * lanes + lane)
        store(out, lane, load(prior, lane) + of_linear + of_trees)
    softmax(out, 0, lanes)


@step
def update_prior(booster: Booster, config: Any, validation_shares: Array) -> None:
    """Update the prior, and each class's share of validation rows, larger for a rare one."""
    classes, whole = booster.classes, 0.0
    for label in range(classes.size):
        whole += classes[label].weight + _PRIOR_ROWS
    for label in range(classes.size):
        booster.log_prior[label] = math.log((classes[label].weight + _PRIOR_ROWS) / whole)
        raw, sampled = classes[label].raw_weight, classes[label].weight
        classes[label].shift = math.log((raw + 1e-9) / (sampled + 1e-9)) if raw else 0.0
        of_class = 1 / (classes.size * classes[label].n_rows + 1)
        share = config.n_validation * (1 / booster.state[0].n_rows + of_class) / 2
        validation_shares[label] = min(MOST_VALIDATION, share)


@step
def tune(booster: Booster, config: Any, work: Workspace) -> None:
    """Take a Newton step for the two scales on the validation rows, and resize the trees by them.

    A scale under 1 says that the trees are too sure of themselves, so the next ones are smaller.
    """
    state, rows, shares = booster.state[0], booster.sample.rows, work.lanes[0]
    tree_scores = booster.sample.tree_scores
    linear_scores = booster.sample.linear_scores
    lanes = shares.size
    n_validation, weights, for_trees, for_linear = 0, 1e-30, 0.0, 0.0
    of_trees, of_linear, of_both = 0.0, 0.0, 0.0
    for row in range(state.n_sampled):
        if not work.is_validation[row]:
            continue
        label = rows[row].label
        calibrated(state, booster.log_prior, tree_scores, linear_scores, row, shares)
        x, y, xx, yy, xy = splat(0.0), splat(0.0), splat(0.0), splat(0.0), splat(0.0)
        for lane in range(0, lanes, WIDTH):  # Moments of the scores, less those of the true class.
            p = load(shares, lane)
            trees = load(tree_scores, row * lanes + lane) - splat(tree_scores[row, label])
            linear = load(linear_scores, row * lanes + lane) - splat(linear_scores[row, label])
            x, y = x + p * trees, y + p * linear
            xx, yy, xy = xx + p * trees * trees, yy + p * linear * linear, xy + p * trees * linear
        weight = np.float64(rows[row].weight) / work.validation_shares[label]
        mean_x, mean_y = first(total(x)), first(total(y))
        n_validation, weights = n_validation + 1, weights + weight
        for_trees, for_linear = for_trees - weight * mean_x, for_linear - weight * mean_y
        of_trees += weight * max(first(total(xx)) - mean_x * mean_x, 0.0)
        of_linear += weight * max(first(total(yy)) - mean_y * mean_y, 0.0)
        of_both += weight * (first(total(xy)) - mean_x * mean_y)
    unit = n_validation / weights
    for_trees = unit * for_trees + _SCALE_PRIOR * (1 - state.tree_scale)
    for_linear = unit * for_linear + _SCALE_PRIOR * (1 - state.linear_scale)
    of_trees, of_linear = unit * of_trees + _SCALE_PRIOR, unit * of_linear + _SCALE_PRIOR
    of_both *= unit
    determinant = max(of_trees * of_linear - of_both * of_both, _SCALE_PRIOR**2)
    change = (for_trees * of_linear - for_linear * of_both) / determinant
    state.tree_scale = moved_scale(state.tree_scale, change)
    change = (for_linear * of_trees - for_trees * of_both) / determinant
    state.linear_scale = moved_scale(state.linear_scale, change)
    growth = 1 + _SIZE_RATE * (state.tree_scale - _TARGET_SCALE)
    if state.tree_size < _SMALL_TREE:
        growth += _RECOVERY_RATE * max(state.tree_scale - _UNDERFIT_SCALE, 0.0)
    largest_size = config.max_leaves * config.max_rate / config.learning_rate
    state.tree_size = min(max(state.tree_size * growth, LEAST_TREE_SIZE), largest_size)


@inline
def moved_scale(scale: float, change: float) -> float:
    change = min(max(change, -_LARGEST_SCALE_STEP), _LARGEST_SCALE_STEP)
    return min(max(scale + change, 0.0), LARGEST_SCALE)
