"""Reading a tree's leaf models from Python: to validate them, and to rank attributes."""

import numpy as np

from ..._checks import require, within
from ..._types import Array
from ...trees.core.importance import impurity
from ...trees.core.layout import Layout
from ...trees.core.storage import NONE, Tree
from ...trees.core.validation import owned_statistics
from ...trees.simd.float32x4 import WIDTH
from .features import BINS, FAR, n_class_groups


def _by_class(models: Array, layout: Layout) -> Array:
    """Models as (models, vectors, classes in whole groups)."""
    vectors = models.reshape(len(models), n_class_groups(layout), -1, WIDTH).swapaxes(1, 2)
    return vectors.reshape(len(models), -1, WIDTH * n_class_groups(layout))


def check_leaf_models(tree: Tree, layout: Layout) -> None:
    if (models := tree.statistics[owned_statistics(tree)]).size:
        vectors = _by_class(models, layout)
        require(within(vectors[:, FAR // WIDTH], 1e-7, 2e15), "a leaf's model")
        require(vectors[:, BINS // WIDTH, layout.n_classes :] < -1e8, "a leaf's model")
        vectors[:, FAR // WIDTH] = vectors[:, BINS // WIDTH, layout.n_classes :] = 0
        require(within(vectors, -1e5, 1e5), "a leaf's model")


def information_in_leaves(tree: Tree, layout: Layout) -> Array:
    """How far each attribute moves the scores of the classes that a leaf has.

    For small moves, the information is half the variance of the score.
    """
    found, starts = np.zeros(layout.n_attributes), layout.offsets[:-1].astype(int)
    for (place,), counts in zip(tree.statistics_of[: tree.n_nodes], tree.counts, strict=False):
        if place != NONE and counts.any():
            [vectors] = _by_class(tree.statistics[[place]], layout)
            variances = counts * (1 - counts / counts.sum())
            squares = vectors[BINS // WIDTH :, : layout.n_classes] ** 2 @ variances
            of_bins = squares[: layout.n_bins]
            n_used = np.add.reduceat(of_bins > 0, starts, dtype=np.int64).clip(1)
            moves = np.add.reduceat(of_bins, starts) / n_used
            moves[~layout.nominal] += squares[layout.n_bins :: 2]
            found += moves / max(2, moves.sum() / max(float(impurity(counts)), 1e-9))
    return found
