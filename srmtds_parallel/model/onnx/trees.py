"""Bins and trees in a graph."""

from typing import NamedTuple

import numpy as np

from ...support import Array
from ...trees.boosting.booster import N_BYTE_VALUES
from .graph import DOUBLE, INT64, ML, Graph


class Tree(NamedTuple):
    splits: Array  # SPLIT, of which the first is no split
    values: Array  # (leaves, lanes)
    is_symmetric: bool = False


def binned(graph: Graph, values: str, edges: Array) -> str:
    """The bins of some columns, by the binary search of `put_bins`. `edges` is (columns, 256)."""
    firsts = np.arange(len(edges), dtype=np.int64) * N_BYTE_VALUES
    table, places = graph("Identity", edges.ravel()), graph("Identity", firsts[None])
    for step in (np.int64(1 << bit) for bit in range(7, -1, -1)):
        has_passed = graph(
            "GreaterOrEqual", values, graph("Gather", table, graph("Add", places, step))
        )
        places = graph("Add", places, graph("Mul", graph.cast(has_passed, INT64), step))
    return graph("Sub", places, firsts)


def _children(tree: Tree) -> tuple[Array, Array, Array]:
    """Each inner node's split, and the nodes inside and outside it. The leaves' nodes follow."""
    splits, n_inner = tree.splits, len(tree.values) - 1
    if tree.is_symmetric:  # Level i has a node for each leaf that the first i splits can give.
        levels = np.arange(splits.size - 1).repeat(1 << np.arange(splits.size - 1))
        inside = np.arange(n_inner) + (1 << levels)
        return levels + 1, inside, inside + (1 << levels)
    numbers, own = np.arange(1, splits.size), splits[1:]
    inside, outside, parents = (
        own[x].astype(np.int64) for x in ("next_inside", "next_outside", "parent")
    )
    return (
        numbers,
        np.where(inside, inside - 1, n_inner + parents),
        np.where(outside, outside - 1, n_inner + numbers),
    )


def summed(graph: Graph, bins: str, trees: list[Tree]) -> str:
    """The sum of the values of each row's leaves: float (rows, lanes).

    A split asks whether a bin lies in a range. ONNX has only one bound, so the trees get a column
    of (bin - low) mod 256 for each attribute and lower bound that they use.
    """
    columns: dict[tuple[int, int], int] = {}
    parts, leaves = [], []
    for number, tree in enumerate(trees):
        at, inside, outside = _children(tree)
        keys = zip(
            tree.splits["attribute"][1:].tolist(), tree.splits["low"][1:].tolist(), strict=True
        )
        own = np.array([0, *(columns.setdefault(key, len(columns)) for key in keys)])
        nodes = np.zeros((7, at.size + len(tree.values)), np.int64)
        nodes[0], nodes[1] = number, np.arange(nodes.shape[1])
        nodes[2:, : at.size] = own[at], tree.splits["span"][at], inside, outside, np.ones(at.size)
        leaf, lane = np.nonzero(tree.values)
        parts.append(nodes)
        leaves.append((np.full(leaf.size, number), at.size + leaf, lane, tree.values[leaf, lane]))
    attributes, lows = np.array(list(columns) or [(0, 0)], np.int64).T
    shifted = graph("Add", graph.columns(bins, attributes), N_BYTE_VALUES - lows)
    tree_ids, node_ids, features, spans, true_ids, false_ids, is_inner = np.hstack(parts).tolist()
    of_trees, of_nodes, lanes, weights = (
        np.concatenate(x).tolist() for x in zip(*leaves, strict=True)
    )
    return graph(
        "TreeEnsembleRegressor",
        graph.cast(graph("Mod", shifted, np.int64(N_BYTE_VALUES)), DOUBLE),  # So are its sums then.
        domain=ML,
        n_targets=trees[0].values.shape[1],
        nodes_treeids=tree_ids,
        nodes_nodeids=node_ids,
        nodes_featureids=features,
        nodes_values=list(map(float, spans)),
        nodes_modes=["BRANCH_LEQ" if each else "LEAF" for each in is_inner],
        nodes_truenodeids=true_ids,
        nodes_falsenodeids=false_ids,
        target_treeids=of_trees,
        target_nodeids=of_nodes,
        target_ids=lanes,
        target_weights=weights,
    )
