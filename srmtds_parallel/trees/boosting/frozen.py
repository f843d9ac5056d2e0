"""A frozen booster: the arrays that its predictions need, and the kernel that reads them."""

from typing import Any, NamedTuple

import numpy as np

from ..._compile import inline, reading_kernel
from ...support import Array
from .bins import bin_rows
from .booster import TILE, Booster, Forest, TileScores
from .forest import score_with_trees
from .linear import score_linearly
from .scores import calibrated


class FrozenBooster(NamedTuple):
    """A row is binned by the `edges`, and its bins lead it to one leaf of each tree.

        tree score   = the sum over trees of (weight * the leaf's values)
        linear score = the sum over attributes of (standardised value * slopes), plus the bias

    Classes have the softmax of `log_prior + tree_scale * tree score + linear_scale * linear score`.
    For a number, see `trees.regression`. `booster` describes the fields of the records.
    """

    nominal: Array  # bool (d,): then a value's bin is its code plus one
    attributes: Array  # ATTRIBUTE (d,): each one's number of bins, and how it is standardised
    edges: Array  # float64 (d, a power of two): each numeric bin's least value; NaN if unused
    forest: Forest  # With no more `trees` than are in use.
    slopes: Array  # float32 (d + 1, lanes), with the bias last
    log_prior: Array  # float32 (lanes,)
    tree_scale: float
    linear_scale: float
    target: Array  # TARGET: (1,) for a number, and otherwise empty

    @staticmethod
    def of(booster: Booster, nominal: Array) -> "FrozenBooster":
        state, (trees, splits, values) = booster.state[0], booster.forest
        log_prior = booster.log_prior.copy()
        log_prior[: booster.classes.size] += booster.classes["shift"]
        if (n_lacking := log_prior.size - values.shape[1]) > 0:  # An export has no unused lanes.
            values = np.pad(values, ((0, 0), (0, n_lacking)))
        forest = Forest(trees[: state["n_trees"]], splits, values)
        scales = float(state["tree_scale"]), float(state["linear_scale"])
        bins = nominal, booster.attributes, booster.edges
        return FrozenBooster(*bins, forest, booster.slopes, log_prior, *scales, booster.target)


@inline
def score_tile(
    booster: Any,
    n_trees: int,
    nominal: Array,
    values: Array,
    start: int,
    n: int,
    scores: TileScores,
) -> None:
    """Bin and score `n` rows from `start` on, with a booster that is frozen or not."""
    bin_rows(booster.attributes, booster.edges, nominal, values, start, n, scores.bins)
    score_with_trees(booster.forest, n_trees, n, scores)
    score_linearly(booster.attributes, booster.slopes, values, start, n, scores)


@reading_kernel
def predict(
    frozen: FrozenBooster, values: Array, scores: TileScores, shares: Array, outputs: Array
) -> None:
    """Fill `outputs`, (rows, classes), from `values`, (d, rows). `shares` is (lanes,) scratch."""
    for start in range(0, outputs.shape[0], TILE):
        n = min(TILE, outputs.shape[0] - start)
        score_tile(frozen, frozen.forest.trees.size, frozen.nominal, values, start, n, scores)
        for i in range(n):
            calibrated(frozen, frozen.log_prior, scores.trees, scores.linear, i, shares)
            for label in range(outputs.shape[1]):
                outputs[np.uint64(start + i), label] = shares[label]
