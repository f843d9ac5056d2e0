"""Fitting an adaptive tree's arrays to the cap."""

import numpy as np

from ...trees.core import BINARY, NEW, NONE, STATISTICS, WAITING, Tree, memory


def make_room(tree: Tree, cap: int) -> Tree:
    """Grow the arrays. At the cap a tree stops splitting until a restart, but its leaves learn."""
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
        nodes = tree.nodes
        n_merged = 1 + (tree.n_bytes - limit) * tree.n_nodes // (2 * tree.n_bytes)
        parents = np.flatnonzero((nodes["kind"] == BINARY) & (nodes["level"] == tree.height - 1))
        parents = parents[:n_merged]
        first, n_rows = nodes["first"][parents].astype(np.int64), tree.counts.sum(axis=1)
        larger = first + (n_rows[first + 1] > n_rows[first])
        tree.statistics_of[parents] = tree.statistics_of[larger]
        tree.counts[parents] = tree.counts[first] + tree.counts[first + 1]
        memory.make_leaves(tree, parents)
        tree = memory.compact(tree)
    if tree.n_bytes > limit:
        tree.statistics_of[:], tree.nodes["has_statistics"] = NONE, False
        tree = memory.compact(tree)
    return tree
