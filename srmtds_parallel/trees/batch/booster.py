"""A batch booster's configuration, its rows and its scratch arrays."""

from typing import NamedTuple

import numpy as np

from ...support import Array, record
from ..boosting.booster import MAX_LEAVES, N_BYTE_VALUES, SPLIT, TILE
from ..simd.float32x4 import WIDTH

SQUARED, LOGISTIC, SOFTMAX, POISSON, PINBALL = range(5)  # Files hold these numbers.
MAX_CELLS = 128  # Of one candidate.
_SPARE_CELLS = 3  # For missing values, and for the parts of cells at both ends.
_PADDED_LEAVES = MAX_LEAVES + 1

CONFIG = record(
    loss="i8",
    quantile="f4",  # Of the pinball loss. At 0.5 that is the absolute error.
    n_classes="i8",
    n_training="i8",  # The rows after these are for validation.
    is_symmetric="i8",  # Then all leaves of a level share one split.
    n_levels="i8",
    max_leaves="i8",
    n_cells="i8",
    learning_rate="f4",
    penalty="f4",  # On the leaves' squared values.
    least_gain="f4",
    selectivity="f4",  # A leaf splits if it gains at least this part of the level's best gain.
    drawn_share="f4",  # Of the rows, for choosing a tree's splits.
)
STATE = record(random="u8", gain_by_chance="f8")

COLUMN = record(n_bins="i4", is_nominal="i4", has_missing="i4")  # Bin 0 is for missing values.
# Its cells lie from `start` on in the histograms. `first` is the bin with which they begin.
CANDIDATE = record(column="i8", n_cells="i8", start="i8", first="i8")

# A tree has `n_splits` entries in the splits, of which the first is no split. In a symmetric tree,
# entry i adds 2^(i - 1) to the leaf of every row that lies outside it. For other trees, see SPLIT.
TREE = record(first_split="u4", first_leaf="u4", n_splits="u2", n_leaves="u2", is_symmetric="u4")


class Forest(NamedTuple):
    trees: Array  # TREE
    splits: Array  # SPLIT
    values: Array  # float32 (leaves of all trees, lanes)

    @staticmethod
    def with_room(n_trees: int, lanes: int) -> "Forest":
        n_places = n_trees * MAX_LEAVES
        values = np.zeros((n_places, lanes), np.float32)
        return Forest(np.zeros(n_trees, TREE), np.zeros(n_places, SPLIT), values)

    def without_room(self) -> "Forest":
        n_splits, n_leaves = (int(self.trees[name].sum()) for name in ("n_splits", "n_leaves"))
        return Forest(
            self.trees.copy(), self.splits[:n_splits].copy(), self.values[:n_leaves].copy()
        )

    @staticmethod
    def joined(parts: "list[Forest]") -> "Forest":
        """At least one part is needed, and none may have room to spare."""
        trees, splits, values = map(np.concatenate, zip(*parts, strict=True))
        for first, count in (("first_split", "n_splits"), ("first_leaf", "n_leaves")):
            trees[first] = np.cumsum(trees[count], dtype=np.uint32) - trees[count]
        return Forest(trees, splits.astype(SPLIT), values)


class Rows(NamedTuple):
    columns: Array  # COLUMN (d,)
    bins: Array  # uint8 (d, n filled up to whole tiles)
    targets: Array  # float32 (n, lanes): a standardised number, or the classes' probabilities
    weights: Array  # float32 (n,)
    scores: Array  # float32 (n, lanes)


class Workspace(NamedTuple):
    """A *sketch* is a row's Hessian, and its gradient or three signed sums of its gradients."""

    derivatives: Array  # float32 (n, 2, lanes): Hessians, and gradients with their sign turned
    sizes: Array  # float32 (n,): of the rows' gradients
    chances: Array  # float32 (2 * n,): uniform numbers, of which each tree takes a stretch
    signs: Array  # float32 (3, lanes): what each class's gradient adds to a sketch
    drawn: Array  # uint32 (n + 1,): the rows that a tree's splits are chosen on
    sketches: Array  # float32 (n, 2 or 4): of those
    drawn_leaves: Array  # uint16 (n,): each one's leaf, times a sketch's width
    leaf_of: Array  # uint8 (n filled up to whole tiles,)
    merits: Array  # float64 (d,): how much each column has gained lately
    ends: Array  # float64 (d,): the running sum of the columns' chances to be candidates
    is_taken: Array  # bool (d,)
    candidates: Array  # CANDIDATE
    cell_of: Array  # uint32 (candidates, 256): the place of each bin's cell
    histograms: Array  # float32, flat: by candidate, cell, leaf and place in the sketch
    totals: Array  # float32, flat: the sum of each leaf's sketches
    gains: Array  # float32 (3, leaves): of the best split, of the present one, and of none
    choices: Array  # int32 (leaves,): the candidate and the cell of the best split
    last_splits: Array  # uint8 (leaves,): the last split on the way to each leaf
    sums: Array  # float32 (leaves, 2, lanes): of `derivatives`

    @staticmethod
    def new(rows: Rows, n_candidates: int, n_cells: int, chances: Array) -> "Workspace":
        (n, lanes), d = rows.scores.shape, rows.columns.size
        width = 2 if lanes == 1 else WIDTH

        def floats(*shape: int) -> Array:
            return np.empty(shape, np.float32)

        return Workspace(
            derivatives=floats(n, 2, lanes),
            sizes=floats(n),
            chances=chances,
            signs=floats(WIDTH - 1, lanes),
            drawn=np.empty(n + 1, np.uint32),
            sketches=floats(n, width),
            drawn_leaves=np.empty(n, np.uint16),
            leaf_of=np.empty(rows.bins.shape[1], np.uint8),
            merits=np.ones(d),
            ends=np.empty(d),
            is_taken=np.zeros(d, np.bool_),
            candidates=np.empty(n_candidates, CANDIDATE),
            cell_of=np.empty((n_candidates, N_BYTE_VALUES), np.uint32),
            histograms=floats(n_candidates * (2 * n_cells + _SPARE_CELLS) * _PADDED_LEAVES * width),
            totals=floats(_PADDED_LEAVES * width),
            gains=floats(3, _PADDED_LEAVES),
            choices=np.empty(_PADDED_LEAVES, np.int32),
            last_splits=np.empty(_PADDED_LEAVES, np.uint8),
            sums=floats(MAX_LEAVES, 2, lanes),
        )


def in_whole_tiles(n_rows: int) -> int:
    return -(-n_rows // TILE) * TILE
