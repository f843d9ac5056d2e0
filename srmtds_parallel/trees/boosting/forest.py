"""A booster's trees: scoring rows with them, and making way for a new one."""

from typing import Any

import numpy as np

from ..._compile import inline, step
from ...support import Array
from ..simd import uint8x128
from ..simd.float32x4 import WIDTH, Lanes, load, splat, store
from ..simd.hints import fetch_ahead
from .booster import TILE, TREES_AT_ONCE, Booster, Forest, TileScores

_WALKED_ROWS = 3  # Up to so many are faster one by one than as a tile.
# A walk has its next split in the lowest byte, then its tree, and then where that tree starts.
_BYTE, _FIRST = np.uint64(255), np.uint64(16)


@inline
def _after_split(leaves: Any, splits: Array, first: int, leaf: int, tile: Array) -> Any:
    split = splits[np.uint64(first + leaf)]
    bins = uint8x128.load(tile, split.attribute * TILE)
    return uint8x128.replace_outside(leaves, split.parent, leaf, bins, split.low, split.span)


@inline
def route_tile(splits: Array, first: int, n_leaves: int, tile: Array, out: Array, at: int) -> None:
    """Write the leaf of each row of a tile into `out`, from place `at`."""
    leaves = uint8x128.zeros()
    for leaf in range(1, n_leaves):
        leaves = _after_split(leaves, splits, first, leaf, tile)
    uint8x128.store(out, at, leaves)


@inline
def _route_in_pair(forest: Forest, t: int, tile: Array, out: Array, at: int) -> None:
    """Route a tile through trees `t` and `t + 1`. A split waits only for those of its own tree."""
    splits, one, other = forest.splits, forest.trees[t], forest.trees[t + 1]
    of_one, of_other = uint8x128.zeros(), uint8x128.zeros()
    n_common = min(one.n_leaves, other.n_leaves)
    for leaf in range(1, n_common):
        of_one = _after_split(of_one, splits, one.first, leaf, tile)
        of_other = _after_split(of_other, splits, other.first, leaf, tile)
    for leaf in range(n_common, one.n_leaves):
        of_one = _after_split(of_one, splits, one.first, leaf, tile)
    for leaf in range(n_common, other.n_leaves):
        of_other = _after_split(of_other, splits, other.first, leaf, tile)
    uint8x128.store(out, at, of_one)
    uint8x128.store(out, at + TILE, of_other)


@step
def _score_row(forest: Forest, n_trees: int, row: int, scores: TileScores) -> None:
    """Walk many trees a level at a time, so that none waits for memory or mispredicts a branch."""
    tile, leaf_of, walks, lanes = scores.bins, scores.leaf_of, scores.walks, scores.trees.shape[1]
    for start in range(0, n_trees, walks.size):
        trees, n_walking = forest.trees[start : min(start + walks.size, n_trees)], np.uint64(0)
        for t in range(trees.size):
            walks[n_walking], leaf_of[t] = (
                (np.uint64(trees[t].first) << _FIRST) + np.uint64(256 * t + 1),
                0,
            )
            n_walking += np.uint64(trees[t].n_leaves > 1)
        while n_walking:
            n_before, n_walking = n_walking, np.uint64(0)
            for k in range(n_before):
                walk = walks[k]
                at, tree = walk & _BYTE, np.uint8(walk >> np.uint64(8))
                split = forest.splits[(walk >> _FIRST) + at]
                is_outside = np.uint8(tile[split.attribute, row] - split.low) > split.span
                mask = np.uint8(-np.int64(is_outside))
                leaf_of[tree] = max(leaf_of[tree], np.uint8(at & mask))  # A later split is deeper.
                following = split.next_inside ^ ((split.next_inside ^ split.next_outside) & mask)
                walks[n_walking] = walk - at + following
                n_walking += np.uint64(following != 0)
        for lane in range(0, lanes, WIDTH):
            score = load(scores.trees, row * lanes + lane)
            for t in range(trees.size):
                value = load(forest.values, (np.int64(trees[t].first) + leaf_of[t]) * lanes + lane)
                score += splat(trees[t].weight) * value
            store(scores.trees, row * lanes + lane, score)


@inline
def _fetch_values(forest: Forest, t: int) -> None:
    tree, n_bytes = forest.trees[t], 4 * forest.values.shape[1]
    fetch_ahead(forest.values, tree.first * n_bytes, (tree.first + tree.n_leaves) * n_bytes)


@inline
def _values_and_weight(forest: Forest, t: int, lane: int) -> tuple[Array, Lanes]:
    """The values start at the lane's for leaf 0."""
    tree = forest.trees[t]
    return forest.values[tree.first, lane:], splat(tree.weight)


@inline
def _add_one_tree(forest: Forest, t: int, n: int, leaf_of: Array, at: int, scores: Array) -> None:
    lanes = scores.shape[1]
    for lane in range(0, lanes, WIDTH):
        values, weight = _values_and_weight(forest, t, lane)
        for row in range(n):
            value = load(values, leaf_of[np.uint64(at + row)] * lanes)
            store(scores, row * lanes + lane, load(scores, row * lanes + lane) + weight * value)


@inline
def _add_four_trees(
    forest: Forest, t: int, n: int, leaf_of: Array, scores: Array, lanes: int
) -> None:
    for lane in range(0, lanes, WIDTH):
        a, of_a = _values_and_weight(forest, t, lane)
        b, of_b = _values_and_weight(forest, t + 1, lane)
        c, of_c = _values_and_weight(forest, t + 2, lane)
        d, of_d = _values_and_weight(forest, t + 3, lane)
        for row in range(n):
            score = load(scores, row * lanes + lane) + of_a * load(a, leaf_of[row] * lanes)
            score += of_b * load(b, leaf_of[np.uint64(TILE + row)] * lanes)
            score += of_c * load(c, leaf_of[np.uint64(2 * TILE + row)] * lanes)
            score += of_d * load(d, leaf_of[np.uint64(3 * TILE + row)] * lanes)
            store(scores, row * lanes + lane, score)


@step
def score_with_trees(forest: Forest, n_trees: int, n: int, scratch: TileScores) -> None:
    """Fill the `trees` scores of the first `n` rows, from their `bins`."""
    tile, leaf_of, scores = scratch.bins, scratch.leaf_of, scratch.trees
    lanes = scores.shape[1]
    for at in range(0, n * lanes, WIDTH):
        store(scores, at, splat(0.0))
    if n <= _WALKED_ROWS:
        for row in range(n):
            _score_row(forest, n_trees, row, scratch)
        return
    for t in range(0, n_trees, TREES_AT_ONCE):
        n_at_once = min(TREES_AT_ONCE, n_trees - t)
        for k in range(0, n_at_once - 1, 2):
            _fetch_values(forest, t + k)
            _fetch_values(forest, t + k + 1)
            _route_in_pair(forest, t + k, tile, leaf_of, k * TILE)
        if n_at_once & 1:
            last = forest.trees[t + n_at_once - 1]
            route_tile(
                forest.splits, last.first, last.n_leaves, tile, leaf_of, (n_at_once - 1) * TILE
            )
        if n_at_once < TREES_AT_ONCE:
            for k in range(n_at_once):
                _add_one_tree(forest, t + k, n, leaf_of, k * TILE, scores)
        elif lanes == WIDTH:  # With a constant, the compiler shifts where it would multiply.
            _add_four_trees(forest, t, n, leaf_of, scores, WIDTH)
        else:
            _add_four_trees(forest, t, n, leaf_of, scores, lanes)


@inline
def end_of_trees(booster: Booster) -> int:
    """The first place after the newest tree."""
    if booster.state[0].n_trees == 0:
        return 0
    newest = booster.forest.trees[booster.state[0].n_trees - 1]
    return int(newest.first + newest.n_leaves)


@step
def make_way(booster: Booster, max_trees: int, n_leaves: int) -> bool:
    """Drop the oldest trees, so that one more fits. False if the arrays must grow first.

    The stored scores keep what little those trees still added, and it fades away there.
    """
    state, forest = booster.state[0], booster.forest
    trees, splits, values = forest.trees, forest.splits, forest.values
    n_dropped = max(0, state.n_trees + 1 - max_trees)
    state.n_trees -= n_dropped
    for t in range(state.n_trees):
        trees[t] = trees[t + n_dropped]
    if state.n_trees and end_of_trees(booster) + n_leaves > splits.size:
        shift = np.int64(trees[0].first)
        for at in range(end_of_trees(booster) - shift):
            splits[at] = splits[at + shift]
            for lane in range(values.shape[1]):
                values[at, lane] = values[at + shift, lane]
        for t in range(state.n_trees):
            trees[t].first -= shift
    return bool(state.n_trees < trees.size and end_of_trees(booster) + n_leaves <= splits.size)
