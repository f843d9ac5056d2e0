"""A counting tree as its learner handles it: created, trained on a batch, validated and ranked."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ...support import Array, require, within
from ..core import DISCRETE, ONE_ROW, WAITING, Layout
from ..core.importance import Findings, chi_squares, findings_in_splits, impurity
from ..core.storage import NEVER, NONE, Tree, new_tree, node_dtype
from ..core.validation import check_tree, owned_statistics
from .memory import make_room
from .workspace import Workspace

NODE = node_dtype(("countdown", "i8"))  # Rows to learn before the learner looks at the node again.
_LEAST_ROWS_IN_BIN = 3  # For importance. An identifier's bins have fewer, and tell nothing.
_POOLED_PART = 0.2


def new_counting_tree(
    seed: int, number: int, state: np.dtype[Any], layout: Layout, has_histograms: bool
) -> Tree:
    tree = new_tree(
        *(seed, number, state, NODE, layout.n_classes),
        statistics=np.zeros((0, layout.n_bins), np.uint16),
        statistics_per_node=layout.n_classes,
        n_listed_attributes=1,
    )
    tree.nodes["has_statistics"] = has_histograms
    return tree


def learn_batch(
    tree: Tree, learn_from: Callable[[Tree, int], int], n_rows: int, work: Workspace, cap: int
) -> Tree:
    """Call a learner's kernel until it has taken all rows, and make room whenever it stops."""
    work.routes.forget()
    work.cursor[0] = row = 0
    while (row := learn_from(tree, row)) < n_rows:
        tree = make_room(tree, cap)
        if not tree.state["growing"][0]:  # A release has renumbered the nodes.
            work.routes.forget()
    return tree


def check_counting_tree(tree: Tree, like: Tree, layout: Layout, longest_list: int = 0) -> None:
    """Check a counting tree. With a `longest_list` of 0, no node may be waiting."""
    check_tree(tree, like, layout, longest_list)
    nodes = tree.nodes[: tree.n_nodes]
    require(within(nodes["countdown"], -NEVER, NEVER), "a node's row count")
    waiting = nodes[nodes["kind"] == WAITING]
    require(longest_list > 0 or not waiting.size, "a node's kind")
    require(waiting["n_entries"] + waiting["countdown"].clip(0) <= longest_list, "a value list")
    if layout.n_attributes:
        histograms, starts = tree.statistics[owned_statistics(tree)], layout.offsets[:-1]
        sums = np.add.reduceat(histograms, starts.astype(np.int64), axis=1, dtype=np.int64)
        require(sums == histograms[:, :1], "leaf statistics")


def _findings(table: Array, n_rows: Array, layout: Layout) -> Array:
    """`table` is (bins, classes) in rows, and stands for `n_rows` of each class."""
    d, starts = layout.n_attributes, layout.offsets[:-1].astype(np.int64)
    scales = np.minimum(n_rows, 1e9) / np.maximum(table[0], 1)
    table = np.where(table.sum(axis=1, keepdims=True) < _LEAST_ROWS_IN_BIN, 0, table)
    table[starts] = 0
    within_bins = np.add.reduceat(impurity(table * scales), starts)
    gain = impurity(np.add.reduceat(table * scales, starts)) - within_bins
    attributes = np.repeat(np.arange(d), np.diff(layout.offsets))
    return np.vstack([gain, chi_squares(table[1:], attributes, d)])


def information(tree: Tree, layout: Layout) -> Array:
    """What each attribute tells of the class in splits and in histograms, beyond chance.

    A weak attribute is lost in the noise of small leaves, and shows in all of them together.
    """
    found = np.array(findings_in_splits(tree, layout), np.float64)
    pooled, n_counted = np.zeros((layout.n_bins, layout.n_classes)), np.zeros(layout.n_classes)
    kinds = tree.nodes["kind"][: tree.n_nodes]
    for kind, places, n_rows in zip(kinds, tree.statistics_of, tree.counts, strict=False):
        present = np.flatnonzero(places != NONE)
        table = tree.statistics[places[present]].T / ONE_ROW
        if present.size > 1:
            found += _findings(table, n_rows[present], layout)
        if present.size and kind != DISCRETE:  # Its children have inherited its first rows.
            pooled[:, present] += table * n_rows[present].clip(max=1e9) / np.maximum(table[0], 1)
            n_counted[present] += table[0]
    together = _findings(pooled * n_counted / np.maximum(pooled[0], 1), pooled[0], layout)
    trusted: Array = Findings(*found).trusted() + _POOLED_PART * Findings(*together).trusted()
    return trusted
