"""A counting tree as its learner handles it: created, trained on a batch, validated and ranked."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..._checks import require, within
from ..._types import Array
from ..core.importance import impurity, information_in_splits
from ..core.layout import ONE_ROW, Layout
from ..core.storage import NEVER, NONE, WAITING, Tree, new_tree, node_dtype
from ..core.validation import check_tree, owned_statistics
from .memory import make_room
from .workspace import Workspace

NODE = node_dtype(("countdown", "i8"))  # Rows to learn before the learner looks at the node again.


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
    """With a `longest_list` of 0, no node may be waiting."""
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


def information(tree: Tree, layout: Layout) -> Array:
    """What each attribute tells of the class in splits and in histograms.

    The latter is the mutual information, less what chance gives a table of that size.
    """
    starts, found = layout.offsets[:-1].astype(np.int64), np.zeros(layout.n_attributes)
    for places, n_rows in zip(tree.statistics_of[: tree.n_nodes], tree.counts, strict=False):
        present = np.flatnonzero(places != NONE)
        if present.size > 1:
            table = tree.statistics[places[present]].T.astype(float)
            table *= np.minimum(n_rows[present], 1e9) / np.maximum(table[0], ONE_ROW)
            table[starts] = 0
            within_bins = np.add.reduceat(impurity(table), starts)
            gain = impurity(np.add.reduceat(table, starts)) - within_bins
            n_values = np.add.reduceat(table.any(axis=1), starts, dtype=np.int64)
            found += (gain - (n_values - 1).clip(0) * (present.size - 1) / 2).clip(0)
    found += information_in_splits(tree, layout)
    return found
