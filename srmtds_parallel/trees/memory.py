"""A tree's bytes: growing its arrays within MaxMemorySize, and the release of section 4.1.

Every array counts in full, spare places included, so the figure is exact and repeatable.
"""

from typing import Any

import numpy as np

from .layout import Array
from .storage import (
    BINARY,
    BLOCKS,
    BRANCHES,
    ENTRIES,
    LEAF,
    NEVER,
    NODES,
    NONE,
    POOL_ARRAYS,
    WAITING,
    Tree,
)

_LEAST_STEP = 16 * 1024  # Bytes. Smaller steps would mean many trips out of the kernel.


def place_bytes(tree: Tree, pool: int) -> int:
    """The bytes of one place in a pool."""
    arrays = (getattr(tree, name) for name in POOL_ARRAYS[pool])
    return sum(array.itemsize * (array.shape[1] if array.ndim > 1 else 1) for array in arrays)


def resize(tree: Tree, pool: int, size: int) -> Tree:
    changed = {}
    for name in POOL_ARRAYS[pool]:
        old = getattr(tree, name)
        changed[name] = new = np.zeros((size, *old.shape[1:]), old.dtype)
        # As bytes: numpy copies records field by field, ten times slower.
        new[: len(old)].view(np.uint8)[...] = old[:size].view(np.uint8)
    tree.pools["size"][pool] = size
    return tree._replace(**changed)


def enlarge(tree: Tree, cap: int) -> Tree | None:
    """The tree with what it has asked for, unless that would pass `cap`."""
    pool = int(tree.pools["wanted"].argmax())
    size, _, _, wanted = tree.pools[pool].item()
    tree.pools["wanted"] = 0
    each = place_bytes(tree, pool)
    affordable = (cap - tree.n_bytes) // each
    if wanted - size > affordable:
        return None
    ample = max(size // 4, _LEAST_STEP // each)
    # Half of what is left at most, so that one pool's spare places do not starve the others.
    return resize(tree, pool, max(wanted, size + min(ample, affordable // 2)))


def make_room(tree: Tree, cap: int) -> Tree:
    """Give a counting tree what it has asked for, or else stop its growth."""
    if larger := enlarge(tree, cap):
        return larger
    if tree.state["growing"][0]:
        return release(tree, cap)
    # Growth had stopped, so this is a leaf that has met a new class. Others make way for it.
    _release_statistics(tree, max(place_bytes(tree, BLOCKS), cap // 32))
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


def _first_to_cover(order: Array, sizes: Array, excess: int) -> Array:
    """The shortest start of `order` whose `sizes` add up to `excess`, or all of it."""
    return order[: np.searchsorted(np.cumsum(sizes[order]), excess) + 1]


def _release_statistics(tree: Tree, excess: int) -> None:
    sizes = (tree.block_of != NONE).sum(axis=1) * place_bytes(tree, BLOCKS)
    chosen = _first_to_cover(np.argsort(tree.counts.sum(axis=1), kind="stable"), sizes, excess)
    tree.block_of[chosen] = NONE
    tree.nodes["has_statistics"][chosen] = False


def _release_lists(tree: Tree, excess: int) -> None:
    waiting = np.flatnonzero(tree.nodes["kind"] == WAITING)
    sizes = tree.nodes["n_entries"].astype(np.int64) * place_bytes(tree, ENTRIES)
    make_leaves(tree, _first_to_cover(waiting, sizes, excess))


def _release_deepest_nodes(tree: Tree, excess: int) -> None:
    nodes, parents = tree.nodes, tree.nodes["parent"]
    sizes = np.bincount(parents[1:], minlength=nodes.size) * place_bytes(tree, NODES)
    sizes += nodes["n_branches"] * tree.branches.itemsize
    inner = np.flatnonzero(nodes["kind"] >= BINARY)
    order = inner[np.argsort(-nodes["level"][inner].astype(np.int64), kind="stable")]
    chosen = _first_to_cover(order, sizes, excess)
    make_leaves(tree, chosen)
    for at in chosen:  # Deepest first. A node's own counts stop where its children's begin.
        np.maximum(tree.counts[at], tree.counts[parents == at].sum(axis=0), out=tree.counts[at])


def make_leaves(tree: Tree, chosen: Array) -> None:
    fields: dict[str, Any] = {"kind": LEAF, "countdown": NEVER, "entries": NONE, "n_entries": 0}
    fields |= {"first": chosen, "if_missing": chosen, "branches": 0, "n_branches": 0}
    for name, value in fields.items():
        tree.nodes[name][chosen] = value


def _renumbered(indexes: Array, stays: Array) -> Array:
    """`indexes` as they are once all but `stays` have gone. NONE stays NONE."""
    return np.append(np.cumsum(stays) - 1, NONE)[indexes].astype(indexes.dtype)


def _listed(tree: Tree, heads: Array) -> Array:
    """Which entries are on the lists that start at `heads`."""
    listed = np.zeros(tree.entries.size, np.bool_)
    while (heads := heads[heads != NONE]).size:
        listed[heads] = True
        heads = tree.entries["next"][heads]
    return listed


def compact(tree: Tree) -> Tree:
    """A copy without spare places, and without what is no longer attached to the root."""
    nodes = tree.nodes[: tree.n_nodes]
    alive = np.append(True, nodes["kind"][nodes["parent"][1:]] >= BINARY)
    nodes, counts, block_of = (a[: alive.size][alive] for a in (nodes, tree.counts, tree.block_of))
    for name in ("first", "if_missing", "parent"):
        nodes[name] = _renumbered(nodes[name], alive)

    widths = nodes["n_branches"].astype(np.int64)
    starts = np.cumsum(widths) - widths
    branches = tree.branches[
        np.repeat(nodes["branches"] - starts, widths) + np.arange(widths.sum())
    ]
    branches[branches > 0] = _renumbered(branches[branches > 0], alive)
    nodes["branches"] = starts

    in_use = np.zeros(len(tree.blocks), np.bool_)
    in_use[block_of[block_of != NONE]] = True
    listed = _listed(tree, nodes["entries"])
    entries = tree.entries[listed]
    entries["next"] = _renumbered(entries["next"], listed)
    nodes["entries"] = _renumbered(nodes["entries"], listed)
    tree.state["free_entry"] = NONE

    n_blocks = int(in_use.sum())
    sizes = {NODES: nodes.size, BRANCHES: branches.size, BLOCKS: n_blocks, ENTRIES: entries.size}
    for pool, size in sizes.items():
        tree.pools[pool] = (size, size, 0, 0)
    return tree._replace(
        nodes=nodes,
        counts=counts,
        block_of=_renumbered(block_of, in_use),
        branches=branches,
        blocks=tree.blocks[in_use],
        free_blocks=np.zeros(n_blocks, np.int32),
        entries=entries,
        entry_values=tree.entry_values[listed],
    )
