"""Scoring binned rows with the trees of batch boosters."""

from typing import Any

import numpy as np

from ..._compile import inline, step
from ...support import Array
from ..boosting.booster import MAX_LEAVES, TILE, TREES_AT_ONCE
from ..simd import uint8x128
from ..simd.float32x4 import WIDTH, four_zeros, load_like, one_zero, store
from .booster import Forest


@inline
def route(tree: Any, splits: Array, first: int, leaves: Any, bins: Array, start: int) -> Any:
    """Send the tile at `start` through a tree's `splits`, from number `first` on."""
    stride = bins.shape[1]
    if tree.is_symmetric:
        for at in range(first, tree.n_splits):
            split = splits[np.uint64(at)]
            column = uint8x128.load(bins, split.attribute * stride + start)
            leaves = uint8x128.add_outside(leaves, 1 << (at - 1), column, split.low, split.span)
        return leaves
    for at in range(first, tree.n_splits):
        split = splits[np.uint64(at)]
        column = uint8x128.load(bins, split.attribute * stride + start)
        leaves = uint8x128.replace_outside(leaves, split.parent, at, column, split.low, split.span)
    return leaves


@inline
def _find_leaves(forest: Forest, t: int, tile: Array, leaf_of: Array, at: int) -> None:
    tree = forest.trees[t]
    splits = forest.splits[tree.first_split :]
    uint8x128.store(leaf_of, at, route(tree, splits, 1, uint8x128.zeros(), tile, 0))


@inline
def _after_split(leaves: Any, splits: Array, at: int, tile: Array) -> Any:
    split = splits[np.uint64(at)]
    column = uint8x128.load(tile, split.attribute * TILE)
    return uint8x128.replace_outside(leaves, split.parent, at, column, split.low, split.span)


@inline
def _find_leaves_of_four(forest: Forest, t: int, tile: Array, leaf_of: Array) -> None:
    """A split must wait for the last of its own tree, so four trees take theirs in turn."""
    trees, n_common = forest.trees[t:], MAX_LEAVES
    for k in range(TREES_AT_ONCE):
        n_common = min(n_common, 1 if trees[k].is_symmetric else trees[k].n_splits)
    a = b = c = d = uint8x128.zeros()
    for at in range(1, n_common):
        a = _after_split(a, forest.splits[trees[0].first_split :], at, tile)
        b = _after_split(b, forest.splits[trees[1].first_split :], at, tile)
        c = _after_split(c, forest.splits[trees[2].first_split :], at, tile)
        d = _after_split(d, forest.splits[trees[3].first_split :], at, tile)
    for k in range(TREES_AT_ONCE):
        leaves = a if k == 0 else b if k == 1 else c if k == 2 else d
        leaves = route(trees[k], forest.splits[trees[k].first_split :], n_common, leaves, tile, 0)
        uint8x128.store(leaf_of, k * TILE, leaves)


@inline
def add_values(
    zeros: Any, width: int, lanes: int, values: Array, leaf_of: Array, n: int, scores: Array
) -> None:
    """Add one tree's values to the first `n` scores, `width` lanes at a time."""
    for row in range(n):
        for lane in range(0, lanes, width):
            at, value = row * lanes + lane, load_like(zeros, values, leaf_of[row] * lanes + lane)
            store(scores, at, load_like(zeros, scores, at) + value)


@inline
def _add_four_trees(
    zeros: Any,
    width: int,
    lanes: int,
    forest: Forest,
    t: int,
    leaf_of: Array,
    n: int,
    scores: Array,
) -> None:
    trees, values = forest.trees, forest.values
    for lane in range(0, lanes, width):
        a, b = values[trees[t].first_leaf, lane:], values[trees[t + 1].first_leaf, lane:]
        c, d = values[trees[t + 2].first_leaf, lane:], values[trees[t + 3].first_leaf, lane:]
        for row in range(n):
            score = load_like(zeros, scores, row * lanes + lane)
            score += load_like(zeros, a, leaf_of[row] * lanes)
            score += load_like(zeros, b, leaf_of[np.uint64(TILE + row)] * lanes)
            score += load_like(zeros, c, leaf_of[np.uint64(2 * TILE + row)] * lanes)
            score += load_like(zeros, d, leaf_of[np.uint64(3 * TILE + row)] * lanes)
            store(scores, row * lanes + lane, score)


@step
def add_trees(forest: Forest, tile: Array, n: int, leaf_of: Array, scores: Array) -> None:
    """Add all trees to the scores of a tile's first `n` rows."""
    lanes, n_grouped = scores.shape[1], forest.trees.size & -TREES_AT_ONCE
    for t in range(0, n_grouped, TREES_AT_ONCE):
        _find_leaves_of_four(forest, t, tile, leaf_of)
        if lanes == 1:
            _add_four_trees(one_zero(), 1, 1, forest, t, leaf_of, n, scores)
        else:
            _add_four_trees(four_zeros(), WIDTH, lanes, forest, t, leaf_of, n, scores)
    for t in range(n_grouped, forest.trees.size):
        _find_leaves(forest, t, tile, leaf_of, 0)
        add_values(
            one_zero(), 1, lanes, forest.values[forest.trees[t].first_leaf :], leaf_of, n, scores
        )
