"""How much a tree's splits tell of the class, attribute by attribute."""

import numpy as np

from ..._types import Array
from .layout import Layout
from .storage import BINARY, Tree


def _x_log_x(x: Array) -> Array:
    result: Array = x * np.log(np.maximum(x, 1e-300))
    return result


def impurity(counts: Array) -> Array:
    """Rows times entropy, over the last axis."""
    result: Array = _x_log_x(counts.sum(axis=-1)) - _x_log_x(counts).sum(axis=-1)
    return result


def subtree_counts(tree: Tree) -> Array:
    """Each node's class counts, with the rows that have gone on to its children."""
    nodes = tree.nodes[: tree.n_nodes]
    totals = np.where((nodes["kind"] == BINARY)[:, None], 0.0, tree.counts[: nodes.size])
    for level in range(tree.height, 1, -1):
        children = np.flatnonzero(nodes["level"] == level)
        below = np.zeros_like(totals)
        np.add.at(below, nodes["parent"][children], totals[children])
        totals = np.maximum(totals, below)
    return totals


def information_in_splits(tree: Tree, layout: Layout) -> Array:
    nodes, totals = tree.nodes[: tree.n_nodes], subtree_counts(tree)
    parents, together = nodes["parent"][1:], np.zeros_like(totals)
    np.add.at(together, parents, totals[1:])
    gains = impurity(together) - np.bincount(parents, impurity(totals[1:]), nodes.size)
    inner = nodes["kind"] >= BINARY
    return np.bincount(nodes["attribute"][inner], gains[inner].clip(0), layout.n_attributes)
