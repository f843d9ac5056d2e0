"""Checks on a loaded booster: every shape and index that its kernels trust."""

import numpy as np

from ...support import Array, require, within
from ...trees.boosting.booster import (
    LEAST_TREE_SIZE,
    MAX_LEAVES,
    N_BYTE_VALUES,
    TARGET,
    TILE,
    Booster,
    Forest,
)
from ...trees.boosting.linear import LARGEST_SLOPE
from ...trees.boosting.scores import LARGEST_SCALE
from ...trees.core import NEVER, Layout
from ...trees.regression.scaling import LARGEST_VALUE, LEAST_SCALE
from ...trees.simd.softmax import ABSENT, n_lanes
from .budget import LEAST_ROWS, LEAST_WIDTH

_LARGEST_SCORE = 1e8


def check_booster(booster: Booster, layout: Layout, n_targets: int) -> None:
    """`n_targets` is 1 for regression, and otherwise 0."""
    d, n_classes, lanes = layout.n_attributes, layout.n_classes, n_lanes(layout.n_classes)
    shapes = [
        x.shape for x in (booster.state, booster.classes, booster.log_prior, booster.attributes)
    ]
    require(shapes == [(1,), (n_classes,), (lanes,), (d,)], "a booster")
    require(booster.target.shape == (n_targets,), "a booster's task")
    _check_state(booster.state[0])
    _check_target(booster.target, int(booster.state["n_rows"][0]))
    limits = (LARGEST_VALUE,) * 3 if n_targets else (LARGEST_SLOPE, 100, 10)
    largest_slope, largest_value, largest_importance = limits
    counts = ("n_rows", "weight", "raw_weight", "n_before", "n_new")
    require([within(booster.classes[name], 0, 1e30) for name in counts], "the classes")
    require(within(booster.classes["shift"], -200, 200), "the classes")
    require(within(booster.log_prior[:n_classes], -100, 0), "the prior")
    require(booster.log_prior[n_classes:] == np.float32(ABSENT), "the prior")
    for slopes in (booster.slopes, booster.next_slopes):
        is_sound = slopes.shape == (d + 1, lanes) and within(slopes, -largest_slope, largest_slope)
        require(is_sound, "a linear model")
    _check_attributes(booster, layout)
    _check_forest(booster.forest, int(booster.state["n_trees"][0]), d)
    n_lanes_kept = booster.forest.values.shape[1]  # An export leaves out those that are not used.
    is_trimmed = n_lanes_kept < lanes and not booster.sample.rows.size
    require(n_lanes_kept == lanes or is_trimmed, "a booster's trees")
    require(within(booster.forest.values, -largest_value, largest_value), "a booster's trees")
    _check_sample(booster, d, lanes)
    n_importances = 0 if booster.sample.rows.size else d
    require(booster.importance.size == n_importances, "importance")
    require(within(booster.importance, 0, largest_importance), "importance")


def _check_state(state: np.void) -> None:
    rows = [0, *(int(state[x]) for x in ("last_iteration", "n_rows", "next_iteration")), NEVER]
    require(rows == sorted(rows) and rows[2] < rows[3], "a booster's row counts")
    for name in ("n_iterations", "n_early_iterations"):
        require(0 <= state[name] <= state["n_rows"], "a booster's row counts")
    require(0 <= state["n_sampled"] <= state["n_rows"], "a booster's row counts")
    require(LEAST_TREE_SIZE <= state["tree_size"] <= 10 * MAX_LEAVES, "a booster's tree size")
    scales = [state[name] for name in ("tree_scale", "linear_scale")]
    require(within(np.array(scales), 0, LARGEST_SCALE), "a booster's calibration")
    require(1e-3 <= state["usual_difficulty"] <= 2, "a booster's pace")


def _check_target(target: Array, n_rows: int) -> None:
    require([within(target[x], -1e303, 1e303) for x in TARGET.names or ()], "a booster's target")
    is_begun = (target["scale"] >= LEAST_SCALE) & (target["lag_unit"] >= LEAST_SCALE)
    require(is_begun | ((target["scale"] == 0) & (n_rows == 0)), "a booster's target")
    require([within(target[name], 0, n_rows) for name in ("n_changes", "last_change")], "changes")
    require((target["usual_error"] >= 0) & (target["n_run"] >= (target["alarm"] > 0)), "changes")


def _check_attributes(booster: Booster, layout: Layout) -> None:
    attributes, (d, width) = booster.attributes, booster.edges.shape
    is_power_of_two = width & (width - 1) == 0
    require(d == attributes.size and LEAST_WIDTH <= width <= N_BYTE_VALUES, "a booster's bins")
    require(is_power_of_two and within(attributes["n_bins"], 1, N_BYTE_VALUES - 1), "the bins")
    require(attributes["n_bins"][~layout.nominal] < width, "a booster's bins")
    is_unused = np.arange(1, width) > attributes["n_bins"][:, None]
    require((np.isnan(booster.edges[:, 1:]) == is_unused)[~layout.nominal], "a booster's bins")
    require(within(attributes["share_of_gain"], 0, 2), "a booster's attributes")
    require(attributes["factor"][layout.nominal] == 0, "a linear model")
    for name in ("low", "high", "centre", "factor"):
        require(within(attributes[name], -1e152, 1e152), "a linear model")
    for end in ("low", "high"):
        farthest = (attributes[end] - attributes["centre"]) * attributes["factor"]
        require(within(farthest, -100, 100), "a linear model")
    require(booster.bins.shape == (d, width if booster.sample.rows.size else 0), "a booster's bins")
    require([within(booster.bins[x], 0, 1e12) for x in ("n_rows", "n_others")], "a booster's bins")
    if booster.bins.size:  # Only an attribute's first bin can be waiting for a value.
        is_used = ~is_unused & (attributes["n_bins"] > 1)[:, None] & ~layout.nominal[:, None]
        values = [booster.bins[name][:, 1:][is_used] for name in ("anchor", "latest")]
        require(~np.isnan(values), "a booster's bins")


def _check_forest(forest: Forest, n_trees: int, d: int) -> None:
    trees, splits, values = forest
    require(0 <= n_trees <= trees.size and len(values) == splits.size, "a booster's trees")
    require(within(trees["weight"], 0, 1), "a booster's trees")
    firsts, n_leaves = (trees[name][:n_trees].astype(np.int64) for name in ("first", "n_leaves"))
    require(within(n_leaves, 1, MAX_LEAVES) and within(firsts + n_leaves, 0, splits.size), "a tree")
    require(firsts[1:] == (firsts + n_leaves)[:-1], "a booster's trees")
    if n_trees:
        own = splits[firsts[0] : firsts[-1] + n_leaves[-1]]
        numbers = firsts[0] + np.arange(own.size) - firsts.repeat(n_leaves)
        _check_splits(own[numbers > 0], numbers[numbers > 0], n_leaves.repeat(n_leaves - 1), d)


def _check_splits(splits: Array, numbers: Array, n_leaves: Array, d: int) -> None:
    require((splits["attribute"] < d) & (splits["parent"] < numbers), "a split")
    for following in (splits["next_inside"], splits["next_outside"]):
        require((following == 0) | ((following > numbers) & (following < n_leaves)), "a split")


def _check_sample(booster: Booster, d: int, lanes: int) -> None:
    (tiles, rows, *scores), n = booster.sample, int(booster.state["n_sampled"][0])
    require(tiles.shape == (rows.size // TILE, d, TILE) and rows.size % TILE == 0, "stored rows")
    require(n < rows.size >= LEAST_ROWS or n == rows.size == 0, "stored rows")
    for each in scores:
        is_sound = each.shape == (rows.size, lanes) and within(np.abs(each), 0, _LARGEST_SCORE)
        require(is_sound, "stored rows")
    require(rows["label"][:n] < booster.classes.size, "stored rows")
    require(within(rows["weight"], 0, 1e20) and within(rows["sampling_key"], 0, 1), "stored rows")
    bins = tiles.swapaxes(0, 1).reshape(d, rows.size)[:, :n]
    require(bins.max(axis=1, initial=0) <= booster.attributes["n_bins"], "stored rows")
