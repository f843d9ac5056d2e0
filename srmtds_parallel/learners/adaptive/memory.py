"""An adaptive tree's arrays: fitted to the cap, and carried over to a new layout."""

import math

import numpy as np

from ..._types import Array
from ...trees.core import memory
from ...trees.core.layout import N_INTERVALS, Layout, LayoutChange
from ...trees.core.memory import fit_before_widening, widened
from ...trees.core.storage import BINARY, NEW, NONE, STATISTICS, WAITING, Tree
from ...trees.simd.softmax import ABSENT, n_lanes
from .features import BINS, FAR, model_shape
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
    widths = {"statistics": math.prod(model_shape(new)), "entry_values": n_columns}
    tree = fit_before_widening(tree, widths | {"counts": new.n_classes}, cap, release)
    models = tree.statistics.reshape(len(tree.statistics), *model_shape(old))
    n_used = int(tree.buffers["used"][STATISTICS])
    if model_shape(new) != model_shape(old):
        models = _widened(models, n_used, old, new)
    if new.n_classes > old.n_classes:
        _start_classes(models[:n_used], old.n_classes, new.n_classes)
    if change.moved.size:
        firsts = BINS + 1 + new.offsets[change.moved].astype(np.int64)
        scratch = np.empty((2 * N_INTERVALS, N_INTERVALS), np.float32)
        move_coefficients(models[:n_used], firsts, change.overlaps, scratch)
    if n_columns > tree.entry_values.shape[1]:  # The lists are of other candidates now.
        tree.entry_values[:] = np.nan
    return tree._replace(
        counts=widened(tree.counts, new.n_classes, 0),
        statistics=models.reshape(len(models), widths["statistics"]),
        entry_values=widened(tree.entry_values, n_columns, np.nan),
    )


def _widened(models: Array, n_used: int, old: Layout, new: Layout) -> Array:
    wider = np.zeros((len(models), *model_shape(new)), np.float32)
    places: slice | Array = slice(None)
    if wider.shape[1] != models.shape[1]:
        slopes = BINS + new.n_bins + np.arange(models.shape[1] - BINS - old.n_bins)
        places = np.concatenate([np.arange(BINS), BINS + old.bins_in(new), slopes])
    wider[:n_used, places, : models.shape[2]] = models[:n_used]
    return wider


def _start_classes(models: Array, n_old: int, n_new: int) -> None:
    """A lane without a class has learned a little too, so those of the last four start afresh."""
    models[:, BINS:, n_old : n_lanes(n_old)] = 0
    models[:, FAR, n_old:], models[:, BINS, n_old:], models[:, BINS, n_new:] = UNSEEN, 0, ABSENT
