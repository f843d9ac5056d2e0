"""Predicting with an adaptive tree, which is only read."""

import numpy as np

from ..._compile import inline, reading_kernel, step
from ...support import Array
from ...trees.core import BINARY, NONE, Layout, Tree
from ...trees.core.routing import descend, route_ahead
from ...trees.simd.float32x4 import WIDTH
from .features import Features
from .softmax import normalise, sum_terms
from .state import N_ACTIVATIONS, Workspace


@step
def predict_by_counts(tree: Tree, at: int, out: Array) -> None:
    """Predict the class frequencies, for a lone root that has no leaf model."""
    total = 0.0
    for label in range(out.size):
        total += tree.counts[at, label] + 1e-9
    for label in range(out.size):
        out[label] = (tree.counts[at, label] + 1e-9) / total


@inline
def _predict_window(
    tree: Tree, features: Features, work: Workspace, outputs: Array, lanes: int
) -> None:
    """Several rows go through each stage together, so that the processor overlaps them."""
    window, reached, size = work.routes.window[0], work.routes.reached, N_ACTIVATIONS * lanes
    activations, n_at_once = work.activations, work.activations.size // size
    for first in range(window.start, window.stop, n_at_once):
        n, places = min(n_at_once, window.stop - first), reached[first - window.start :]
        for k in range(n):
            at = descend(tree, features.rows.values, first + k, places[k])
            places[k] = tree.statistics_of[at, 0]
            sum_terms(tree.statistics[places[k]], lanes, features, first + k, activations, k * size)
        for k in range(n):
            normalise(tree.statistics[places[k]], lanes, activations, k * size)
        for k in range(n):
            for label in range(outputs.shape[1]):
                outputs[np.uint64(first + k), label] = activations[np.uint64(k * size + label)]


@reading_kernel
def predict(
    tree: Tree, layout: Layout, features: Features, work: Workspace, outputs: Array
) -> None:
    """Fill `outputs`, (rows, classes)."""
    window = work.routes.window[0]
    window.stop = 0
    while window.stop < outputs.shape[0]:
        if tree.nodes[0].kind < BINARY and tree.statistics_of[0, 0] == NONE:
            predict_by_counts(tree, 0, outputs[window.stop])
            window.stop += 1
            continue
        route_ahead(tree, layout, features.rows, window.stop, work.routes)
        if work.n_lanes == WIDTH:  # With a constant, the compiler drops the loops over lanes.
            _predict_window(tree, features, work, outputs, WIDTH)
        else:
            _predict_window(tree, features, work, outputs, work.n_lanes)
