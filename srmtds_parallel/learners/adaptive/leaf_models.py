"""Reading a tree's leaf models from Python: to validate them, and to rank attributes."""

import numpy as np

from ...support import Array, require, within
from ...trees.core import NONE, Layout, Tree
from ...trees.core.importance import impurity, trust
from ...trees.core.validation import owned_statistics
from .features import BINS, FAR, Scaling, model_shape

_TIMES_CHANCE = 1.5  # A move of this size is half trusted.


def _by_class(models: Array, layout: Layout) -> Array:
    return models.reshape(len(models), *model_shape(layout))


def check_leaf_models(tree: Tree, layout: Layout) -> None:
    if (models := tree.statistics[owned_statistics(tree)]).size:
        vectors = _by_class(models, layout)
        require(within(vectors[:, FAR], 1e-7, 2e15), "a leaf's model")
        require(vectors[:, BINS, layout.n_classes :] < -1e8, "a leaf's model")
        vectors[:, FAR] = vectors[:, BINS, layout.n_classes :] = 0
        require(within(vectors, -1e5, 1e5), "a leaf's model")


def information_in_leaves(tree: Tree, layout: Layout) -> Array:
    """How far each attribute moves the scores of the classes that a leaf has, beyond chance.

    For small moves, the information is half the variance of the score. Gradient steps keep even a
    useless coefficient wandering, with a variance of about half the step size.
    """
    found, starts = np.zeros(layout.n_attributes), layout.offsets[:-1].astype(int)
    by_chance, n_numeric = 1e-300, np.count_nonzero(~layout.nominal)
    is_flag = Scaling.of(layout).off_bins >= 0  # Its other bin has no coefficient.
    rate = float(tree.state["learning_rate"][0])
    # Steps at a rate over 1 overshoot, and so wander more.
    wandering = rate * max(rate, 1) / (1 + layout.n_attributes + n_numeric) / 2
    for (place,), counts in zip(tree.statistics_of[: tree.n_nodes], tree.counts, strict=False):
        if place != NONE and counts.any():
            [vectors] = _by_class(tree.statistics[[place]], layout)
            variances = counts * (1 - counts / counts.sum())
            coefficients = vectors[BINS:, : layout.n_classes].astype(np.float64)
            of_bins, slopes = coefficients[: layout.n_bins], coefficients[layout.n_bins :: 2]
            n_used = np.add.reduceat(of_bins.any(axis=1), starts, dtype=np.int64) + is_flag
            # What all of an attribute's bins share is a part of the bias.
            sizes = n_used.clip(1)[:, None]
            means, squares = (
                np.add.reduceat(each, starts) / sizes for each in (of_bins, of_bins**2)
            )
            moves = (squares - means**2).clip(0) @ variances
            moves[~layout.nominal] += slopes**2 @ variances
            scale = 1 / max(2, moves.sum() / max(float(impurity(counts)), 1e-9))
            found += scale * moves
            by_chance += scale * variances.sum() * wandering
    n_terms = np.where(layout.nominal, 1, 2)  # A bin, and perhaps a slope.
    trusted: Array = found * trust(found / (_TIMES_CHANCE * n_terms * by_chance))
    return trusted
