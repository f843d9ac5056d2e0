"""A chain's arrays: grown on demand, cut to a budget, and carried over to a new layout."""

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
    Chain,
    Forest,
    Store,
)
from ...trees.core.layout import Layout
from ...trees.core.random import first_state
from ...trees.simd.softmax import ABSENT, n_lanes
from .budget import LEAST_PLACES, LEAST_ROWS, LEAST_TREES, LEAST_WIDTH, Budget


def resized(array: Array, shape: tuple[int, ...], fill: Any = 0) -> Array:
    """The same values in the same places, cut off or filled up."""
    if array.shape == shape:
        return array
    new = np.zeros(shape, array.dtype)
    if fill:
        new[...] = fill
    common = tuple(slice(min(pair)) for pair in zip(array.shape, shape, strict=True))
    new[common] = array[common]
    return new


def new_chain(seed: int, number: int, layout: Layout, width: int) -> Chain:
    """With the least room that a chain can work in."""
    state = np.zeros(1, STATE)
    state["random"], state["memory_limit"], state["next_round"] = first_state(seed, number), -1, 1
    state["tree_scale"] = state["linear_scale"] = state["usual_importance"] = 1
    none = np.zeros((0, 0), np.float32)
    chain = Chain(
        state=state,
        classes=np.zeros(0, CLASS),
        log_prior=np.zeros(0, np.float32),
        attributes=np.zeros(0, ATTRIBUTE),
        edges=np.zeros((0, 0)),
        bins=np.zeros((0, 0), BIN),
        slopes=none,
        next_slopes=none,
        forest=Forest(np.zeros(LEAST_TREES, TREE), np.zeros(LEAST_PLACES, SPLIT), none),
        store=Store(np.zeros((0, 0, TILE), np.uint8), np.zeros(LEAST_ROWS, ROW), none, none),
        importance=np.zeros(0),
        target=np.zeros(0, TARGET),
    )
    return in_layout(chain, layout, width)


def in_layout(chain: Chain, layout: Layout, width: int) -> Chain:
    """With the layout's classes and attributes. The stored rows lack the new attributes."""
    d, lanes, n_old = layout.n_attributes, n_lanes(layout.n_classes), chain.attributes.size
    log_prior = resized(chain.log_prior, (lanes,), ABSENT)
    log_prior[chain.classes.size : layout.n_classes] = -math.log1p(chain.classes["weight"].sum())
    attributes, edges = resized(chain.attributes, (d,)), resized(chain.edges, (d, width), np.nan)
    bins = resized(chain.bins, (d, width))
    attributes["n_bins"][n_old:], attributes["share_of_gain"][n_old:] = 1, 1 / max(d, 1)
    edges[n_old:, 1], bins["anchor"][n_old:, 1] = -np.inf, np.nan
    bins["n_rows"][n_old:, 0] = chain.state["n_stored"][0]

    def with_bias_last(slopes: Array) -> Array:
        return np.vstack([resized(slopes[:-1], (d, lanes)), resized(slopes[-1:], (1, lanes))])

    trees, splits, values = chain.forest
    return chain._replace(
        classes=resized(chain.classes, (layout.n_classes,)),
        log_prior=log_prior,
        attributes=attributes,
        edges=edges,
        bins=bins,
        slopes=with_bias_last(chain.slopes),
        next_slopes=with_bias_last(chain.next_slopes),
        forest=Forest(trees, splits, resized(values, (splits.size, lanes))),
        store=resized_store(chain.store, chain.store.rows.size, d, lanes),
    )


def resized_store(store: Store, n_rows: int, d: int, lanes: int) -> Store:
    return Store(
        resized(store.tiles, (n_rows // TILE, d, TILE)),
        resized(store.rows, (n_rows,)),
        resized(store.tree_scores, (n_rows, lanes)),
        resized(store.linear_scores, (n_rows, lanes)),
    )


def with_rows(chain: Chain, n_rows: int) -> Chain:
    """With room for so many, which must hold those that are stored."""
    sizes = (n_rows, chain.attributes.size, chain.log_prior.size)
    return chain._replace(store=resized_store(chain.store, *sizes))


def with_trees(chain: Chain, n_trees: int, n_places: int) -> Chain:
    """With room for so many trees and leaves. The oldest trees that do not fit are dropped."""
    trees = chain.forest.trees[: chain.state["n_trees"][0]][-n_trees:]
    end = int(trees["first"][-1] + trees["n_leaves"][-1]) if trees.size else 0
    trees = trees[end - trees["first"] <= n_places]
    start = int(trees["first"][0]) if trees.size else end
    trees["first"] -= start
    chain.state["n_trees"] = trees.size
    forest = Forest(
        resized(trees, (n_trees,)),
        resized(chain.forest.splits[start:end], (n_places,)),
        resized(chain.forest.values[start:end], (n_places, chain.log_prior.size)),
    )
    return chain._replace(forest=forest)


def with_room_for_a_tree(chain: Chain, limits: Budget) -> Chain:
    n_trees, n_places = chain.forest.trees.size, chain.forest.splits.size
    if chain.state["n_trees"][0] == n_trees:
        return with_trees(chain, min(2 * n_trees + 1, limits.max_trees), n_places)
    if n_places >= limits.n_places:  # Its trees are larger than the budget now allows.
        chain = with_trees(chain, n_trees, limits.n_places - int(limits.plan["max_leaves"][0]))
    return with_trees(chain, n_trees, min(2 * n_places + 1, limits.n_places))


def within(chain: Chain, limits: Budget) -> Chain:
    """With no more room than the budget allows. The store must have been thinned to fit."""
    chain = with_rows(chain, min(chain.store.rows.size, limits.max_rows))
    n_trees, n_places = chain.forest.trees.size, chain.forest.splits.size
    return with_trees(chain, min(n_trees, limits.max_trees), min(n_places, limits.n_places))


def without_rows(chain: Chain, nominal: Array) -> Chain:
    """Only what answers need. The bins' anchors go too: each is a value from some row."""
    chain.state["n_stored"] = 0
    trees = chain.forest.trees[: chain.state["n_trees"][0]]
    chain = with_trees(with_rows(chain, 0), trees.size, int(trees["n_leaves"].sum()))
    most_bins = int(chain.attributes["n_bins"][~nominal].max(initial=0))
    edges = chain.edges[:, : max(LEAST_WIDTH, 1 << most_bins.bit_length())].copy()
    return chain._replace(edges=edges, bins=resized(chain.bins, (chain.attributes.size, 0)))
