"""Attribute importance: how much each attribute tells of the class, in splits and in leaves."""

import numpy as np

from ..trees.features import CELLS, n_sheets
from ..trees.lanes import WIDTH
from ..trees.layout import UNIT, Array, Layout
from ..trees.storage import BINARY, NONE, Tree


def _x_log_x(x: Array) -> Array:
    result: Array = x * np.log(np.maximum(x, 1e-300))
    return result


def _impurity(counts: Array) -> Array:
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


def _in_splits(tree: Tree, layout: Layout) -> Array:
    nodes, totals = tree.nodes[: tree.n_nodes], subtree_counts(tree)
    parents, together = nodes["parent"][1:], np.zeros_like(totals)
    np.add.at(together, parents, totals[1:])
    gains = _impurity(together) - np.bincount(parents, _impurity(totals[1:]), nodes.size)
    inner = nodes["kind"] >= BINARY
    return np.bincount(nodes["attribute"][inner], gains[inner].clip(0), layout.nominal.size)


def _in_bayes_leaves(tree: Tree, layout: Layout) -> Array:
    """Mutual information, less what chance gives a table of that size."""
    starts, found = layout.offsets[:-1].astype(np.int64), np.zeros(layout.nominal.size)
    for blocks, n_rows in zip(tree.block_of[: tree.n_nodes], tree.counts, strict=False):
        present = np.flatnonzero(blocks != NONE)
        if present.size > 1:
            table = tree.blocks[blocks[present]].T.astype(float)
            table *= np.minimum(n_rows[present], 1e9) / np.maximum(table[0], UNIT)
            table[starts] = 0
            gain = _impurity(np.add.reduceat(table, starts)) - np.add.reduceat(
                _impurity(table), starts
            )
            n_values = np.add.reduceat(table.any(axis=1), starts, dtype=np.int64)
            found += (gain - (n_values - 1).clip(0) * (present.size - 1) / 2).clip(0)
    return found


def _in_softmax_leaves(tree: Tree, layout: Layout) -> Array:
    """How far each attribute moves the scores of the classes that a leaf has. For small moves, the
    information is half the variance of the score."""
    found, starts, head = (
        np.zeros(layout.nominal.size),
        layout.offsets[:-1].astype(int),
        CELLS // WIDTH,
    )
    for (block,), counts in zip(tree.block_of[: tree.n_nodes], tree.counts, strict=False):
        if block != NONE and counts.any():
            rows = np.hstack(list(tree.blocks[block].reshape(n_sheets(layout), -1, WIDTH)))
            squares = rows[head:, : layout.n_classes] ** 2 @ (counts * (1 - counts / counts.sum()))
            cells = squares[: layout.n_cells]
            n_used = np.add.reduceat(cells > 0, starts, dtype=np.int64).clip(1)
            moves = np.add.reduceat(cells, starts) / n_used
            moves[~layout.nominal] += squares[layout.n_cells :: 2]
            found += moves / max(2, moves.sum() / max(float(_impurity(counts)), 1e-9))
    return found


def importance(trees: list[Tree], layout: Layout) -> Array:
    """Shares that sum to one, in the layout's order; all zero if nothing has been learned."""
    total = np.zeros(layout.nominal.size)
    for tree in trees if total.size else []:
        in_leaves = _in_bayes_leaves if tree.blocks.dtype.kind == "u" else _in_softmax_leaves
        total += _in_splits(tree, layout) + in_leaves(tree, layout)
    return total / (total.sum() or 1)
