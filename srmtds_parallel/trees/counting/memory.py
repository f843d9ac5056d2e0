"""A counting tree at its cap: the release of memory in section 4.1 of the paper."""

import numpy as np

from ...support import Array
from ..core import BINARY, ENTRIES, NEVER, NODES, NONE, STATISTICS, WAITING, Tree, memory
from ..core.memory import compact, enlarge, place_bytes


def make_room(tree: Tree, cap: int) -> Tree:
    """Give a tree what it has asked for, or else stop its growth."""
    if larger := enlarge(tree, cap):
        return larger
    if tree.state["growing"][0]:
        return release(tree, cap)
    # Growth had stopped, so this is a leaf that has met a new class. Others lose statistics.
    _release_statistics(tree, max(place_bytes(tree, STATISTICS), cap // 32))
    return compact(tree)


def release(tree: Tree, limit: int) -> Tree:
    """Stop growth, and give up as little as brings the tree within `limit` bytes.

    Spare places go first. Then come the paper's three steps: the statistics of
    leaves, least used first; the lists of waiting nodes; and the deepest nodes.
    """
    tree.state["growing"] = 0
    tree = compact(tree)
    for give_up in (_release_statistics, _release_lists, _release_deepest_nodes):
        if tree.n_bytes > limit:
            give_up(tree, tree.n_bytes - limit)
            tree = compact(tree)
    return tree


def without_lists(tree: Tree) -> Tree:
    """Waiting nodes predict as leaves do, so this changes no prediction."""
    _make_leaves(tree, np.flatnonzero(tree.nodes["kind"][: tree.n_nodes] == WAITING))
    return compact(tree)


def _first_to_cover(order: Array, sizes: Array, excess: int) -> Array:
    """The shortest start of `order` whose `sizes` add up to `excess`, or all of it."""
    return order[: np.searchsorted(np.cumsum(sizes[order]), excess) + 1]


def _release_statistics(tree: Tree, excess: int) -> None:
    sizes = (tree.statistics_of != NONE).sum(axis=1) * place_bytes(tree, STATISTICS)
    chosen = _first_to_cover(np.argsort(tree.counts.sum(axis=1), kind="stable"), sizes, excess)
    tree.statistics_of[chosen] = NONE
    tree.nodes["has_statistics"][chosen] = False


def _release_lists(tree: Tree, excess: int) -> None:
    waiting = np.flatnonzero(tree.nodes["kind"] == WAITING)
    sizes = tree.nodes["n_entries"].astype(np.int64) * place_bytes(tree, ENTRIES)
    _make_leaves(tree, _first_to_cover(waiting, sizes, excess))


def _release_deepest_nodes(tree: Tree, excess: int) -> None:
    nodes, parents = tree.nodes, tree.nodes["parent"]
    sizes = np.bincount(parents[1:], minlength=nodes.size) * place_bytes(tree, NODES)
    sizes += nodes["n_branches"] * tree.branches.itemsize
    inner = np.flatnonzero(nodes["kind"] >= BINARY)
    order = inner[np.argsort(-nodes["level"][inner].astype(np.int64), kind="stable")]
    chosen = _first_to_cover(order, sizes, excess)
    _make_leaves(tree, chosen)
    for at in chosen:  # Deepest first. A node's own counts stop where its children's begin.
        np.maximum(tree.counts[at], tree.counts[parents == at].sum(axis=0), out=tree.counts[at])


def _make_leaves(tree: Tree, chosen: Array) -> None:
    memory.make_leaves(tree, chosen)
    tree.nodes["countdown"][chosen] = NEVER
