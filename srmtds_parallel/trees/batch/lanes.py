"""Scoring one row with many trees at once: each byte of a vector follows a tree of its own.

A walk from the root would wait for memory and mispredict a branch in every tree. Here a group of
trees takes its splits in step, as a tile of rows does through one tree.
"""

from typing import Any, NamedTuple

import numpy as np

from ..._compile import inline, step
from ...support import Array, record
from ..boosting.booster import N_BYTE_VALUES
from ..simd import lookups
from ..simd.float32x4 import WIDTH, four_zeros, load_like, one_zero, store
from .booster import Forest

_GROUP = record(first_tree="i8", first_step="i8", n_steps="i8", is_symmetric="i8")
_COLUMN, _LOW, _SPAN, _PARENT = range(4)


class Lanes(NamedTuple):
    """A forest's splits, by groups of adjacent trees of one kind."""

    columns: Array  # int64: those that are split on. The steps have places in this.
    groups: Array  # _GROUP
    steps: Array  # uint8 (steps, 4, trees of a group): the fields of each one's next split
    first_leaves: Array  # uint32 (trees,)

    @staticmethod
    def of(forest: Forest) -> "Lanes | None":
        """None if the trees split on more columns than a byte can name."""
        trees, splits, _ = forest
        levels = np.arange(1, trees["n_splits"].max(initial=1))
        is_split = levels < trees["n_splits"][:, None]
        own = splits[(trees["first_split"][:, None] + levels)[is_split]]
        columns = np.flatnonzero(np.bincount(own["attribute"]))
        if columns.size > N_BYTE_VALUES:
            return None
        fields = np.zeros((4, trees.size + lookups.WIDTH, levels.size), np.uint8)
        fields[_SPAN] = N_BYTE_VALUES - 1  # No bin lies outside a split that a tree lacks.
        places = columns.searchsorted(own["attribute"])
        for field, values in zip(
            fields, (places, own["low"], own["span"], own["parent"]), strict=True
        ):
            field[: trees.size][is_split] = values
        groups, steps, first, n_steps = [], [np.zeros((0, 4, lookups.WIDTH), np.uint8)], 0, 0
        while (kinds := trees["is_symmetric"][first : first + lookups.WIDTH]).size:
            n_trees = int(np.append(kinds != kinds[0], True).argmax())
            n = int(trees["n_splits"][first : first + n_trees].max()) - 1
            groups.append((first, n_steps, n, kinds[0]))
            steps.append(fields[:, first : first + lookups.WIDTH, :n].transpose(2, 0, 1))
            first, n_steps = first + n_trees, n_steps + n
        joined = np.ascontiguousarray(np.concatenate(steps))
        return Lanes(columns, np.array(groups, _GROUP), joined, trees["first_leaf"].copy())

    def new_scratch(self) -> Array:
        """For the bins of its columns, and then each tree's leaf."""
        return np.zeros(N_BYTE_VALUES + self.first_leaves.size + lookups.WIDTH, np.uint8)


@inline
def _is_outside(steps: Array, at: int, bins: Array, n_columns: int) -> Any:
    start = 4 * lookups.WIDTH * at
    places = lookups.load(steps, start + _COLUMN * lookups.WIDTH)
    found = lookups.looked_up(places, places, bins, 0)
    for first in range(lookups.WIDTH, n_columns, lookups.WIDTH):
        found = lookups.looked_up(found, places, bins, first)
    low = lookups.load(steps, start + _LOW * lookups.WIDTH)
    return lookups.is_outside(found, low, lookups.load(steps, start + _SPAN * lookups.WIDTH))


@inline
def _add_leaves(
    zeros: Any, lanes: Lanes, values: Array, leaves: Array, lane: int, scores: Array
) -> None:
    score, width = load_like(zeros, scores, lane), values.shape[1]
    for t in range(lanes.first_leaves.size):
        score += load_like(
            zeros, values, (np.int64(lanes.first_leaves[t]) + leaves[t]) * width + lane
        )
    store(scores, lane, score)


@step
def add_trees_to_row(
    lanes: Lanes, values: Array, tile: Array, scratch: Array, scores: Array
) -> None:
    """Add the trees' `values` for a tile's first row, in the order in which `add_trees` does."""
    steps, n_columns, leaf_of = lanes.steps, lanes.columns.size, scratch[N_BYTE_VALUES:]
    for at in range(n_columns):
        scratch[at] = tile[lanes.columns[at], 0]
    for number in range(lanes.groups.size):
        group, leaves = lanes.groups[number], lookups.zeros()
        for level in range(group.n_steps):
            at = group.first_step + level
            is_outside = _is_outside(steps, at, scratch, n_columns)
            if group.is_symmetric:
                leaves = lookups.added(leaves, is_outside, 1 << level)
            else:
                parents = lookups.load(steps, (4 * at + _PARENT) * lookups.WIDTH)
                leaves = lookups.replaced(leaves, is_outside, parents, level + 1)
        store(leaf_of, group.first_tree, leaves)
    if values.shape[1] == 1:
        _add_leaves(one_zero(), lanes, values, leaf_of, 0, scores)
    for lane in range(0, values.shape[1] & -WIDTH, WIDTH):
        _add_leaves(four_zeros(), lanes, values, leaf_of, lane, scores)
