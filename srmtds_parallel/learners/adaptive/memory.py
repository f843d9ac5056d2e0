"""An adaptive tree's arrays: fitted to the cap, and carried over to a new layout."""

import numpy as np

from ..._types import Array
from ...trees.core import memory
from ...trees.core.layout import N_INTERVALS, Layout, LayoutChange
from ...trees.core.memory import fit_before_widening, widened
from ...trees.core.storage import BINARY, NEW, NONE, STATISTICS, WAITING, Tree
from ...trees.simd.float32x4 import WIDTH
from ...trees.simd.softmax import ABSENT
from .features import BINS, FAR, group_size, n_class_groups
from .softmax import UNSEEN, move_coefficients
from .state import n_candidates


def make_room(tree: Tree, cap: int) -> Tree:
    """At the cap a tree stops splitting until its next restart. Its leaves go on learning."""
    if larger := memory.enlarge(tree, cap):
        return larger
    tree = release(tree, cap)
    if tree.nodes["kind"][0] == NEW and tree.n_bytes + memory.place_bytes(tree, STATISTICS) > cap:
        tree.nodes["has_statistics"] = False
    return tree


def release(tree: Tree, limit: int) -> Tree:
    """Stop growth and drop the lists; then merge the deepest pairs of leaves.

    Of each pair, the model that has had more rows is kept.
    """
    tree.state["growing"] = 0
    memory.make_leaves(tree, np.flatnonzero(tree.nodes["kind"][: tree.n_nodes] == WAITING))
    tree = memory.compact(tree)
    while tree.n_bytes > limit and tree.n_nodes > 1:
        nodes, n_merged = (
            tree.nodes,
            1 + (tree.n_bytes - limit) * tree.n_nodes // (2 * tree.n_bytes),
        )
        parents = np.flatnonzero((nodes["kind"] == BINARY) & (nodes["level"] == tree.height - 1))
        parents = parents[:n_merged]
        first, n_rows = nodes["first"][parents].astype(np.int64), tree.counts.sum(axis=1)
        tree.statistics_of[parents] = tree.statistics_of[
            first + (n_rows[first + 1] > n_rows[first])
        ]
        tree.counts[parents] = tree.counts[first] + tree.counts[first + 1]
        memory.make_leaves(tree, parents)
        tree = memory.compact(tree)
    if tree.n_bytes > limit:
        tree.statistics_of[:], tree.nodes["has_statistics"] = NONE, False
        tree = memory.compact(tree)
    return tree


def relayout(tree: Tree, change: LayoutChange, cap: int) -> Tree:
    old, new = change.old, change.new
    n_columns = n_candidates(new.nominal.size)
    widths = {"statistics": n_class_groups(new) * group_size(new), "entry_values": n_columns}
    tree = fit_before_widening(tree, widths | {"counts": new.n_classes}, cap, release)
    vectors = tree.statistics.reshape(
        len(tree.statistics), n_class_groups(old), group_size(old) // WIDTH, WIDTH
    )
    if widths["statistics"] != tree.statistics.shape[1] or new.n_classes > old.n_classes:
        vectors = _with_new_bins_and_classes(vectors, old, new)
    if change.moved.size:
        firsts = BINS // WIDTH + 1 + new.offsets[change.moved].astype(np.int64)
        groups = vectors[: tree.buffers["used"][STATISTICS]].reshape(-1, *vectors.shape[2:])
        move_coefficients(
            groups, firsts, change.overlaps, np.empty((2 * N_INTERVALS, N_INTERVALS), "f4")
        )
    if n_columns > tree.entry_values.shape[1]:  # The lists are of other candidates now.
        tree.entry_values[:] = np.nan
    return tree._replace(
        counts=widened(tree.counts, new.n_classes, 0),
        statistics=vectors.reshape(len(vectors), widths["statistics"]),
        entry_values=widened(tree.entry_values, n_columns, np.nan),
    )


def _with_new_bins_and_classes(vectors: Array, old: Layout, new: Layout) -> Array:
    head = BINS // WIDTH
    n_slope_vectors = vectors.shape[2] - head - old.n_bins
    places = np.r_[:head, head + old.bins_in(new), head + new.n_bins + np.arange(n_slope_vectors)]
    wider = np.zeros(
        (len(vectors), n_class_groups(new), group_size(new) // WIDTH, WIDTH), np.float32
    )
    wider[:, : vectors.shape[1], places] = vectors
    for label in range(old.n_classes, WIDTH * n_class_groups(new)):
        lane = wider[:, label // WIDTH, :, label % WIDTH]
        lane[:, head:] = 0
        lane[:, FAR // WIDTH], lane[:, head] = UNSEEN, 0 if label < new.n_classes else ABSENT
    return wider
