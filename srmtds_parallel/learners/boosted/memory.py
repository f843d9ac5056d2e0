"""A chain's arrays: planned to fit the cap, grown on demand, and carried over to a new layout."""

import math
from typing import Any, NamedTuple

import numpy as np

from ..._types import Array
from ...trees.boosting.chain import (
    ABSENT,
    ATTRIBUTE,
    BIN,
    CLASS,
    MIN_LEAVES,
    N_BYTE_VALUES,
    PLAN,
    ROW,
    SPLIT,
    STATE,
    TILE,
    TREE,
    Chain,
    Forest,
    Store,
    n_lanes,
)
from ...trees.core.layout import Layout
from ...trees.core.random import first_state
from .recipes import Recipe

LEAST_WIDTH, _LEAST_ROWS, _LEAST_TREES = 16, 2 * TILE, 16
_FIRST_TREE_SIZE = 16
_LIFETIME = 4  # A tree is dropped after so many times 1 / fade rounds, with 2% of its weight left.
_SPARE_TREES = 1.125  # With room for more trees than are kept, they seldom have to be moved.


class Budget(NamedTuple):
    plan: Array  # PLAN (1,)
    width: int  # Of the arrays of bins.
    n_places: int  # For the leaves of all trees.
    is_capped: bool  # Whether the cap leaves room for fewer rows than the recipe asks for.


def budget(recipe: Recipe, effort: float, layout: Layout, cap: int) -> Budget:
    """Past the least of each, bins get up to a quarter of the cap and trees a third of the rest."""
    d, lanes = layout.n_attributes, n_lanes(layout.n_classes)
    row_bytes, leaf_bytes = d + ROW.itemsize + 8 * lanes, SPLIT.itemsize + 4 * lanes
    bin_bytes = d * (8 + BIN.itemsize)

    def forest_bytes(n_trees: int, n_leaves: int) -> int:
        return n_trees * TREE.itemsize + int(_SPARE_TREES * n_trees) * n_leaves * leaf_bytes

    spare = cap - STATE.itemsize - layout.n_classes * CLASS.itemsize - d * ATTRIBUTE.itemsize
    spare -= 4 * lanes * (2 * d + 3) + LEAST_WIDTH * bin_bytes + _LEAST_ROWS * row_bytes
    spare = max(0, spare - forest_bytes(_LEAST_TREES, MIN_LEAVES))
    width = N_BYTE_VALUES
    while (width - LEAST_WIDTH) * bin_bytes > spare / 4:
        width //= 2
    spare -= (width - LEAST_WIDTH) * bin_bytes

    fade = recipe.fade / math.sqrt(effort)
    n_trees, n_leaves = max(_LEAST_TREES, int(_LIFETIME / fade)), recipe.max_leaves
    spare += forest_bytes(_LEAST_TREES, MIN_LEAVES)
    while forest_bytes(n_trees, n_leaves) > max(spare / 3, forest_bytes(_LEAST_TREES, MIN_LEAVES)):
        if n_leaves > MIN_LEAVES and (8 * n_leaves > n_trees or n_trees == _LEAST_TREES):
            n_leaves = max(MIN_LEAVES, n_leaves * 7 // 8)
        else:
            n_trees = max(_LEAST_TREES, n_trees * 7 // 8)
    spare -= forest_bytes(n_trees, n_leaves)

    n_wanted = recipe.max_rows if recipe.forgetting else int(recipe.max_rows * effort)
    n_rows = max(_LEAST_ROWS, min(n_wanted, _LEAST_ROWS + spare // row_bytes) // TILE * TILE)
    plan = np.zeros(1, PLAN)
    for name in set(Recipe._fields) & set(PLAN.names or ()):
        plan[name] = getattr(recipe, name)
    plan["max_rows"], plan["max_trees"], plan["max_leaves"] = n_rows, n_trees, n_leaves
    plan["fade"] = max(fade, _LIFETIME / n_trees)
    plan["gap_scale"] /= effort
    plan["max_gap"] = max(1, min(recipe.max_gap / math.sqrt(effort), n_rows // 8))
    plan["max_draw"] = max(_LEAST_ROWS, recipe.max_draw * math.sqrt(effort))
    plan["n_held"] = min(recipe.n_held, n_rows / 10)
    return Budget(plan, width, int(_SPARE_TREES * n_trees) * n_leaves, n_rows + TILE < n_wanted)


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


def new_chain(seed: int, number: int, recipe: Recipe, layout: Layout, limits: Budget) -> Chain:
    """With the least room that a chain can work in."""
    state = np.zeros(1, STATE)
    state["random"], state["memory_limit"], state["next_round"] = first_state(seed, number), -1, 1
    state["tree_size"] = _FIRST_TREE_SIZE if recipe.is_settled else recipe.max_leaves
    state["tree_scale"] = state["linear_scale"] = 1
    none, n_places = np.zeros((0, 0), np.float32), int(_SPARE_TREES * _LEAST_TREES) * MIN_LEAVES
    chain = Chain(
        state=state,
        classes=np.zeros(0, CLASS),
        log_prior=np.zeros(0, np.float32),
        attributes=np.zeros(0, ATTRIBUTE),
        edges=np.zeros((0, 0)),
        bins=np.zeros((0, 0), BIN),
        slopes=none,
        next_slopes=none,
        forest=Forest(np.zeros(_LEAST_TREES, TREE), np.zeros(n_places, SPLIT), none),
        store=Store(np.zeros((0, 0, TILE), np.uint8), np.zeros(_LEAST_ROWS, ROW), none, none),
    )
    return in_layout(chain, layout, limits.width)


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
    return Chain(
        state=chain.state,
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
