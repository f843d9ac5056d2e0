"""Checks on a loaded tree. Kernels trust every index, so nothing reaches them unchecked."""

import numpy as np

from ...support import Array, require, within
from .kinds import BINARY, DISCRETE, WAITING
from .layout import MAX_BINS, MAX_WEIGHT, Layout
from .storage import BRANCHES, BUFFER_ARRAYS, ENTRIES, MAX_HEIGHT, NEVER, NONE, STATISTICS, Tree


def _is_permutation(indexes: Array, n: int) -> bool:
    return np.array_equal(np.sort(indexes), np.arange(n))


def check_tree(tree: Tree, like: Tree, layout: Layout, longest_list: int) -> None:
    """Check all but the learner's own fields. `like` is a new tree in the same layout."""
    pairs = zip(tree, like, strict=True)
    require([ours.shape[1:] == theirs.shape[1:] for ours, theirs in pairs], "a tree's shapes")
    require(tree.state.shape == (1,) and tree.buffers.shape == like.buffers.shape, "a tree's state")
    require(within(tree.state["n_rows"], 0, NEVER // 2), "a tree's row count")
    for buffer, names in BUFFER_ARRAYS.items():
        size, used, free, wanted = tree.buffers[buffer].item()
        require([len(getattr(tree, name)) == size for name in names], "a tree's shapes")
        require(0 <= free <= used <= size and wanted == 0, "a tree's buffers")
        require(free == 0 or buffer in (STATISTICS, ENTRIES), "a tree's buffers")
    require(tree.n_nodes >= 1 and within(tree.counts[: tree.n_nodes], 0, 1e30), "class counts")
    nodes = tree.nodes[: tree.n_nodes]
    _check_nodes(nodes, layout)
    _check_branches(tree, nodes)
    _, used, free, _ = tree.buffers[STATISTICS].item()
    places = np.append(owned_statistics(tree), tree.free_statistics[:free])
    require(_is_permutation(places, used), "leaf statistics")
    _check_lists(tree, nodes, layout, longest_list)


def owned_statistics(tree: Tree) -> Array:
    """The places in `statistics` that belong to a node."""
    places = tree.statistics_of[: tree.n_nodes]
    owned: Array = places[places != NONE]
    return owned


def _check_nodes(nodes: Array, layout: Layout) -> None:
    places, kinds, parents = np.arange(nodes.size), nodes["kind"], nodes["parent"]
    require(kinds <= DISCRETE, "a node's kind")
    require(nodes["attribute"][kinds >= WAITING] < layout.nominal.size, "a node's attribute")
    require(layout.nominal[nodes["attribute"][kinds == DISCRETE]], "a node's attribute")
    require(parents[0] == NONE and nodes["level"][0] == 1, "the root")
    require((parents[1:] >= 0) & (parents[1:] < places[1:]), "a node's parent")
    require(kinds[parents[1:]] >= BINARY, "a node's parent")
    require(nodes["level"][1:] == nodes["level"][parents[1:]] + 1, "a node's level")
    require(nodes["level"] <= MAX_HEIGHT, "a node's level")
    require((nodes["first"] < nodes.size) & (nodes["if_missing"] < nodes.size), "a node's children")
    binary, first = nodes[kinds == BINARY], nodes["first"][kinds == BINARY].astype(np.int64)
    for child in (first, first + 1, binary["if_missing"]):
        require(parents[child] == places[kinds == BINARY], "a node's children")
    require(np.count_nonzero(kinds[parents[1:]] == BINARY) == 2 * binary.size, "a node's children")
    require(~np.isnan(binary["cut"]), "a cut")
    require(within(binary["cut"][layout.nominal[binary["attribute"]]], 0, MAX_BINS), "a cut")


def _check_branches(tree: Tree, nodes: Array) -> None:
    discrete = np.flatnonzero(nodes["kind"] == DISCRETE)
    require((nodes["n_branches"] > 0) == (nodes["kind"] == DISCRETE), "a node's branches")
    end = n_children = 0
    for at in discrete[np.argsort(nodes["branches"][discrete])]:
        start = int(nodes["branches"][at])
        require(start >= end, "a node's branches")
        end = start + int(nodes["n_branches"][at])
        require(end <= tree.buffers["used"][BRANCHES], "a node's branches")
        table = tree.branches[start:end]
        require(nodes["parent"][table[table > 0]] == at, "a node's branches")
        require(table >= -(2**20), "a node's branches")
        n_children += len(set(table[table > 0].tolist()))
    require(n_children == np.isin(nodes["parent"], discrete).sum(), "a node's branches")


def _check_lists(tree: Tree, nodes: Array, layout: Layout, longest: int) -> None:
    _, used, free, _ = tree.buffers[ENTRIES].item()
    entries = tree.entries[:used]
    require(entries["label"] < layout.n_classes, "a value list")
    require(entries["weight"] <= MAX_WEIGHT, "a value list")
    # With each entry pointed at exactly once, no list can loop or run into another.
    heads = np.append(nodes["entries"], tree.state["free_entry"])
    pointers = np.append(heads, entries["next"])
    require(_is_permutation(pointers[pointers != NONE], used), "a value list")
    following, lengths = entries["next"].tolist(), [0] * heads.size
    for at, entry in enumerate(heads.tolist()):
        while entry != NONE:
            entry, lengths[at] = following[entry], lengths[at] + 1
    require(lengths == np.append(nodes["n_entries"], free), "a value list")
    waiting = nodes["kind"] == WAITING
    require(nodes["n_entries"][~waiting] == 0, "a value list")
    require(nodes["n_entries"] <= longest, "a value list")
