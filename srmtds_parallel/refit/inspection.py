"""Reading a fit from Python: its boosters' sizes, and the nodes of a tree."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from ..streams.rows import EncodedBatch
from ..support import Array
from .fit import Fit
from .frozen import Merged
from .keys import NONE
from .kinds import KINDS


def _height(trees: Array, splits: Array) -> int:
    """The levels of the highest tree."""
    if not trees.size or trees["is_symmetric"][0]:
        return int(trees["n_splits"].max(initial=0))
    levels = np.ones((trees.size, trees["n_leaves"].max()), np.int64)
    for leaf in range(1, levels.shape[1]):
        own = np.flatnonzero(trees["n_leaves"] > leaf)
        parents = splits["parent"][trees["first_split"][own] + leaf]
        levels[own, leaf] = levels[own, parents] = levels[own, parents] + 1
    return int(levels.max())


def describe_boosters(fit: Fit) -> list[dict[str, Any]]:
    """Their entries under `trees` in a report."""
    described = []
    for at, (kind, _, _, linear) in enumerate(fit.boosters.tolist()):
        trees, (_, splits, values) = fit.forest.trees[fit.trees_of(at)], fit.forest
        n_leaves = int(trees["n_leaves"].sum())
        n_bytes = (
            trees.nbytes + trees["n_splits"].sum() * splits.itemsize + n_leaves * values[:1].nbytes
        )
        n_bytes += 0 if linear == NONE else fit.slopes[linear].nbytes + fit.effects[linear].nbytes
        described.append(
            {
                "kind": f"{KINDS[kind].name} batch booster",
                "nodes": 2 * n_leaves - trees.size,
                "height": _height(trees, splits),
                "model_bytes": int(n_bytes),
                "cuts": {"bound": 0, "tie": 0, "full_list": 0},
                "restarts": 0,
                "at_memory_cap": False,
                "leaves": n_leaves,
                "majority_leaves": 0,
            }
        )
    return described


class Node(NamedTuple):
    """A node keeps inside the rows whose bin of `column` is from `low` to `high`."""

    parent: int | None
    is_inside: bool  # Of its parent's split.
    rows: Array
    column: int = NONE  # For a leaf.
    low: int = 0
    high: int = 0


def first_tree(fit: Fit, booster: int, rows: EncodedBatch) -> list[Node]:
    """A booster's first tree, depth first, with the rows that reach each node.

    A split that parts none of those is left out, as many in a symmetric tree are.
    """
    trees, nodes = fit.forest.trees[fit.trees_of(booster)], list[Node]()
    first, _, n_splits, _, is_symmetric = trees[0].item() if trees.size else (0, 0, 1, 1, True)
    splits, bins = (
        fit.forest.splits[first : first + n_splits],
        Merged.of(fit).bins(rows.values, rows.tokens),
    )

    def children(at: int) -> Iterator[int]:
        after = at + 1 if at + 1 < n_splits else 0
        yield from (
            (after, after) if is_symmetric else splits[at][["next_outside", "next_inside"]].item()
        )

    pending = [(int(n_splits > 1), Node(None, True, np.arange(rows.labels.size)))]
    while pending:
        at, node = pending.pop()
        if at:
            column, low, span = splits[at].item()[:3]
            is_inside = bins[column, node.rows] - np.uint8(low) <= span
            if node.rows.size and is_inside.all() == is_inside.any():
                pending.append(([*children(at)][bool(is_inside.all())], node))
                continue
            node = node._replace(column=column, low=low, high=low + span)
            for child, side in zip(children(at), (False, True), strict=True):
                pending.append((child, Node(len(nodes), side, node.rows[is_inside == side])))
        nodes.append(node)
    return nodes
