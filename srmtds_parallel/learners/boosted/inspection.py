"""Reading a booster from Python: its height and its newest tree."""

import numpy as np

from ...support import Array
from ...trees.boosting.booster import Booster
from ...trees.core import BINARY, LEAF, Layout
from ...trees.core.storage import NODES, Tree, new_tree, node_dtype, state_dtype


def height(booster: Booster) -> int:
    """The levels of the highest tree."""
    trees = booster.forest.trees[: booster.state["n_trees"][0]]
    levels = np.ones((trees.size, trees["n_leaves"].max(initial=0)), np.int64)
    for leaf in range(1, levels.shape[1]):
        own = np.flatnonzero(trees["n_leaves"] > leaf)
        parents = booster.forest.splits["parent"][trees["first"][own] + leaf]
        levels[own, leaf] = levels[own, parents] = levels[own, parents] + 1
    return int(levels.max(initial=0))


def _sampled_bins(booster: Booster, a: int) -> Array:
    return booster.sample.tiles[:, a].reshape(-1)[: booster.state["n_sampled"][0]]


def newest_tree(booster: Booster, layout: Layout, terms: Array) -> Tree:
    """The newest tree as a `Tree`, whose counts are weighted sums of the sampled rows' `terms`."""
    first, n_leaves, _ = booster.forest.trees[booster.state["n_trees"][0] - 1].item()
    nodes, places = np.zeros(2 * n_leaves - 1, node_dtype()), [0]
    nodes["kind"], nodes["level"], nodes["parent"] = LEAF, 1, -1
    rows = booster.sample.rows[: booster.state["n_sampled"][0]]
    reached = np.zeros(rows.size, np.int64)
    for split in booster.forest.splits[first + 1 : first + n_leaves]:
        a, low, span, parent = split.item()[:4]
        at, children = places[parent], 2 * len(places) - 1
        inside, outside = children + int(layout.nominal[a]), children + int(not layout.nominal[a])
        node = nodes[at]
        node["kind"], node["attribute"], node["first"] = BINARY, a, children
        edge = booster.edges[a].take(low + span + 1, mode="clip")
        node["cut"] = low - 1 if layout.nominal[a] else edge
        node["cut"] = np.inf if np.isnan(node["cut"]) else node["cut"]
        node["if_missing"] = outside if low else inside
        nodes["parent"][[inside, outside]] = at
        nodes["level"][[inside, outside]] = node["level"] + 1
        sides = np.where(_sampled_bins(booster, a) - np.uint8(low) > span, outside, inside)
        reached = np.where(reached == at, sides, reached)
        places[parent] = inside
        places.append(outside)
    weights = rows["weight"].astype(np.float64)
    counts = np.column_stack([np.bincount(reached, weights * t, nodes.size) for t in terms.T])
    blank = {"statistics": np.zeros((0, 0)), "statistics_per_node": 0, "n_listed_attributes": 0}
    tree = new_tree(0, 0, state_dtype(), node_dtype(), terms.shape[1], **blank)  # type: ignore[arg-type]
    tree.buffers["used"][NODES] = nodes.size
    return tree._replace(nodes=nodes, counts=counts)
