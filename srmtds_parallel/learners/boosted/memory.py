"""A booster's arrays: grown on demand, cut to a budget, and carried over to a new layout."""

import math
from typing import Any

import numpy as np

from ...support import Array
from ...trees.boosting.booster import (
    ATTRIBUTE,
    BIN,
    CLASS,
    ROW,
    SPLIT,
    STATE,
    TARGET,
    TILE,
    TREE,
    Booster,
    Forest,
    Sample,
)
from ...trees.core import Layout, first_state
from ...trees.simd.softmax import ABSENT, n_lanes
from .budget import LEAST_PLACES, LEAST_ROWS, LEAST_TREES, LEAST_WIDTH, Budget


def resized(array: Array, shape: tuple[int, ...], fill: Any = 0) -> Array:
    """A copy in another shape, with the same values in the same places, cut off or filled up."""
    if array.shape == shape:
        return array
    new = np.zeros(shape, array.dtype)
    if fill:
        new[...] = fill
    common = tuple(slice(min(pair)) for pair in zip(array.shape, shape, strict=True))
    new[common] = array[common]
    return new


def new_booster(seed: int, number: int, layout: Layout, width: int) -> Booster:
    """A booster with the least room that it can work in."""
    state = np.zeros(1, STATE)
    state["random"] = first_state(seed, number)
    state["memory_limit"] = -1
    state["next_iteration"] = 1
    state["tree_scale"] = state["linear_scale"] = state["usual_difficulty"] = 1
    none = np.zeros((0, 0), np.float32)
    booster = Booster(
        state=state,
        classes=np.zeros(0, CLASS),
        log_prior=np.zeros(0, np.float32),
        attributes=np.zeros(0, ATTRIBUTE),
        edges=np.zeros((0, 0)),
        bins=np.zeros((0, 0), BIN),
        slopes=none,
        next_slopes=none,
        forest=Forest(np.zeros(LEAST_TREES, TREE), np.zeros(LEAST_PLACES, SPLIT), none),
        sample=Sample(np.zeros((0, 0, TILE), np.uint8), np.zeros(LEAST_ROWS, ROW), none, none),
        importance=np.zeros(0),
        target=np.zeros(0, TARGET),
    )
    return in_layout(booster, layout, width)


def in_layout(booster: Booster, layout: Layout, width: int) -> Booster:
    """The booster with the layout's classes and attributes. Sampled rows lack the new ones."""
    d, lanes, n_old = layout.n_attributes, n_lanes(layout.n_classes), booster.attributes.size
    log_prior = resized(booster.log_prior, (lanes,), ABSENT)
    weight = booster.classes["weight"].sum()
    log_prior[booster.classes.size : layout.n_classes] = -math.log1p(weight)
    attributes = resized(booster.attributes, (d,))
    edges = resized(booster.edges, (d, width), np.nan)
    bins = resized(booster.bins, (d, width))
    attributes["n_bins"][n_old:], attributes["share_of_gain"][n_old:] = 1, 1 / max(d, 1)
    edges[n_old:, 1], bins["anchor"][n_old:, 1] = -np.inf, np.nan
    bins["n_rows"][n_old:, 0] = booster.state["n_sampled"][0]

    def with_bias_last(slopes: Array) -> Array:
        return np.vstack([resized(slopes[:-1], (d, lanes)), resized(slopes[-1:], (1, lanes))])

    trees, splits, values = booster.forest
    return booster._replace(
        classes=resized(booster.classes, (layout.n_classes,)),
        log_prior=log_prior,
        attributes=attributes,
        edges=edges,
        bins=bins,
        slopes=with_bias_last(booster.slopes),
        next_slopes=with_bias_last(booster.next_slopes),
        forest=Forest(trees, splits, resized(values, (splits.size, lanes))),
        sample=resized_sample(booster.sample, booster.sample.rows.size, d, lanes),
    )


def resized_sample(sample: Sample, n_rows: int, d: int, lanes: int) -> Sample:
    return Sample(
        resized(sample.tiles, (n_rows // TILE, d, TILE)),
        resized(sample.rows, (n_rows,)),
        resized(sample.tree_scores, (n_rows, lanes)),
        resized(sample.linear_scores, (n_rows, lanes)),
    )


def with_rows(booster: Booster, n_rows: int) -> Booster:
    """The booster with room for `n_rows`, which must be enough for its sample."""
    sizes = (n_rows, booster.attributes.size, booster.log_prior.size)
    return booster._replace(sample=resized_sample(booster.sample, *sizes))


def with_trees(booster: Booster, n_trees: int, n_places: int) -> Booster:
    """The booster with room for so many trees and leaves. The oldest that do not fit go."""
    trees = booster.forest.trees[: booster.state["n_trees"][0]][-n_trees:]
    end = int(trees["first"][-1] + trees["n_leaves"][-1]) if trees.size else 0
    trees = trees[end - trees["first"] <= n_places]
    start = int(trees["first"][0]) if trees.size else end
    trees["first"] -= start
    booster.state["n_trees"] = trees.size
    forest = Forest(
        resized(trees, (n_trees,)),
        resized(booster.forest.splits[start:end], (n_places,)),
        resized(booster.forest.values[start:end], (n_places, booster.log_prior.size)),
    )
    return booster._replace(forest=forest)


def with_room_for_a_tree(booster: Booster, limits: Budget) -> Booster:
    n_trees, n_places = booster.forest.trees.size, booster.forest.splits.size
    if booster.state["n_trees"][0] == n_trees:
        return with_trees(booster, min(2 * n_trees + 1, limits.max_trees), n_places)
    if n_places >= limits.n_places:  # Its trees are larger than the budget now allows.
        n_leaves = int(limits.config["max_leaves"][0])
        booster = with_trees(booster, n_trees, limits.n_places - n_leaves)
    return with_trees(booster, n_trees, min(2 * n_places + 1, limits.n_places))


def within(booster: Booster, limits: Budget) -> Booster:
    """The booster cut down to its budget. The sample must have been thinned to fit."""
    booster = with_rows(booster, min(booster.sample.rows.size, limits.max_rows))
    n_trees, n_places = booster.forest.trees.size, booster.forest.splits.size
    return with_trees(booster, min(n_trees, limits.max_trees), min(n_places, limits.n_places))


def without_rows(booster: Booster, nominal: Array) -> Booster:
    """The booster with only what predictions need. Anchors are rows' values, so they go."""
    booster.state["n_sampled"] = 0
    trees = booster.forest.trees[: booster.state["n_trees"][0]]
    booster = with_trees(with_rows(booster, 0), trees.size, int(trees["n_leaves"].sum()))
    most_bins = int(booster.attributes["n_bins"][~nominal].max(initial=0))
    edges = booster.edges[:, : max(LEAST_WIDTH, 1 << most_bins.bit_length())].copy()
    return booster._replace(edges=edges, bins=resized(booster.bins, (booster.attributes.size, 0)))
