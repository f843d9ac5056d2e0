"""Scoring binned rows with the trees of batch boosters."""

from typing import Any

import numpy as np

from ..._compile import inline, step
from ...support import Array
from ..boosting.booster import TILE, TREES_AT_ONCE
from ..boosting.forest import walk
from ..simd import uint8x128
from ..simd.float32x4 import WIDTH, four_zeros, load_like, one_zero, store
from .booster import Forest

_WALKED_ROWS = 3  # Up to so many are faster one by one than as a tile.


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
def _leaf_of_row(tree: Any, splits: Array, tile: Array, row: int) -> int:
    if not tree.is_symmetric and tree.n_splits > 1:
        return walk(splits, 0, tile, row)
    leaf = 0
    for at in range(1, tree.n_splits):
        split = splits[np.uint64(at)]
        leaf += (np.uint8(tile[split.attribute, row] - split.low) > split.span) << (at - 1)
    return leaf


@inline
def _find_leaves(forest: Forest, t: int, tile: Array, n: int, leaf_of: Array, at: int) -> None:
    tree = forest.trees[t]
    splits = forest.splits[tree.first_split :]
    if n > _WALKED_ROWS:
        uint8x128.store(leaf_of, at, route(tree, splits, 1, uint8x128.zeros(), tile, 0))
        return
    for row in range(n):
        leaf_of[np.uint64(at + row)] = _leaf_of_row(tree, splits, tile, row)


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
        for k in range(TREES_AT_ONCE):
            _find_leaves(forest, t + k, tile, n, leaf_of, k * TILE)
        if lanes == 1:
            _add_four_trees(one_zero(), 1, 1, forest, t, leaf_of, n, scores)
        else:
            _add_four_trees(four_zeros(), WIDTH, lanes, forest, t, leaf_of, n, scores)
    for t in range(n_grouped, forest.trees.size):
        _find_leaves(forest, t, tile, n, leaf_of, 0)
        add_values(
            one_zero(), 1, lanes, forest.values[forest.trees[t].first_leaf :], leaf_of, n, scores
        )
