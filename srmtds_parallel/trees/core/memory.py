"""A tree's bytes: enlarging its arrays within a cap, and compacting them.

Every array counts in full, spare places included, so the figure is exact and repeatable.
"""

import contextlib
import math
import mmap
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from ...support import Array
from .kinds import BINARY, LEAF
from .storage import BRANCHES, BUFFER_ARRAYS, ENTRIES, NODES, NONE, STATISTICS, Tree

_LEAST_STEP = 16 * 1024  # Bytes. Smaller steps would mean many trips out of the kernel.
_LARGE, _TIMES_SPARE = 4 * 2**20, 4
_PLACES = {key: list(map(Tree._fields.index, names)) for key, names in BUFFER_ARRAYS.items()}


def place_bytes(tree: Tree, buffer: int) -> int:
    """The bytes of one place in a buffer."""
    n_bytes = 0
    for name in BUFFER_ARRAYS[buffer]:
        array = getattr(tree, name)
        n_bytes += array.itemsize * (array.shape[1] if array.ndim > 1 else 1)
    return n_bytes


def with_room(array: Array, shape: tuple[int, ...]) -> Array:
    """A larger array, which is zero but for any memory that it shares with `array`.

    Where hundreds of classes come one by one, getting fresh memory at each step would take longer
    than learning does. So a large array lies in a mapping with pages to spare, which take no memory
    until they are used.
    """
    size, memory = math.prod(shape), array.base
    if size * array.itemsize < _LARGE or size < array.size or sys.platform != "linux":
        return np.zeros(shape, array.dtype)
    is_mapped = isinstance(memory, np.ndarray) and isinstance(memory.base, memoryview)
    if memory is None or not is_mapped or memory.size < size:
        pages = mmap.mmap(-1, _TIMES_SPARE * size * array.itemsize, mmap.MAP_PRIVATE)
        with contextlib.suppress(OSError):
            pages.madvise(mmap.MADV_HUGEPAGE)
        memory = np.frombuffer(pages, array.dtype)
    return memory[:size].reshape(shape)


def resize(tree: Tree, buffer: int, size: int) -> Tree:
    arrays = list(tree)
    for at in _PLACES[buffer]:
        old = arrays[at]
        arrays[at] = new = with_room(old, (size, *old.shape[1:]))
        if new.base is not None and new.base is old.base:
            continue
        if old.dtype.names:  # As bytes: numpy copies records field by field, ten times slower.
            new[: len(old)].view(np.uint8)[...] = old[:size].view(np.uint8)
        else:
            new[: len(old)] = old[:size]
    tree.buffers["size"][buffer] = size
    return Tree(*arrays)


def enlarge(tree: Tree, cap: int) -> Tree | None:
    """The tree with what it has asked for, unless that would pass `cap`."""
    buffers = tree.buffers.tolist()
    wishes = [wanted for *_, wanted in buffers]
    buffer = wishes.index(wanted := max(wishes))
    size = buffers[buffer][0]
    tree.buffers["wanted"] = 0
    each = place_bytes(tree, buffer)
    affordable = (cap - tree.n_bytes) // each
    if wanted - size > affordable:
        return None
    ample = max(size // 4, _LEAST_STEP // each)
    # Half of what is left at most, so that the other buffers can still grow.
    return resize(tree, buffer, max(wanted, size + min(ample, affordable // 2)))


def widened(array: Array, width: int, fill: float) -> Array:
    if width == array.shape[1]:
        return array
    wider = np.full((len(array), width), fill, array.dtype)
    wider[:, : array.shape[1]] = array
    return wider


def fit_before_widening(
    tree: Tree,
    widths: dict[str, int],
    cap: int,
    release: Callable[[Tree, int], Tree],
    reserved: int = 0,
) -> Tree:
    """Release until the tree will be within `cap` once the named arrays have these `widths`.

    `reserved` bytes of the cap belong to arrays outside the tree.
    """
    while True:
        before = tree.n_bytes + reserved
        arrays = [(getattr(tree, name), width) for name, width in widths.items()]
        after = before + sum(len(a) * (width - a.shape[1]) * a.itemsize for a, width in arrays)
        if after <= cap:
            return tree
        # A little at a time near the end, so that the last statistics are not given up needlessly.
        limit = min(max(before * cap // after, before * 3 // 4), before - 1)
        tree = release(tree, limit - reserved)
        if tree.n_bytes + reserved == before:
            return tree


def make_leaves(tree: Tree, chosen: Array) -> None:
    fields: dict[str, Any] = {"kind": LEAF, "entries": NONE, "n_entries": 0}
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
    by_node = nodes, tree.counts, tree.statistics_of
    nodes, counts, statistics_of = (each[: alive.size][alive] for each in by_node)
    for name in ("first", "if_missing", "parent"):
        nodes[name] = _renumbered(nodes[name], alive)

    widths = nodes["n_branches"].astype(np.int64)
    starts = np.cumsum(widths) - widths
    shifts = np.repeat(nodes["branches"] - starts, widths)
    branches = tree.branches[shifts + np.arange(widths.sum())]
    branches[branches > 0] = _renumbered(branches[branches > 0], alive)
    nodes["branches"] = starts

    in_use = np.zeros(len(tree.statistics), np.bool_)
    in_use[statistics_of[statistics_of != NONE]] = True
    listed = _listed(tree, nodes["entries"])
    entries = tree.entries[listed]
    entries["next"] = _renumbered(entries["next"], listed)
    nodes["entries"] = _renumbered(nodes["entries"], listed)
    tree.state["free_entry"] = NONE

    n_statistics = int(in_use.sum())
    sizes = {NODES: nodes.size, BRANCHES: branches.size}
    sizes |= {STATISTICS: n_statistics, ENTRIES: entries.size}
    for buffer, size in sizes.items():
        tree.buffers[buffer] = (size, size, 0, 0)
    return tree._replace(
        nodes=nodes,
        counts=counts,
        statistics_of=_renumbered(statistics_of, in_use),
        branches=branches,
        statistics=tree.statistics[in_use],
        free_statistics=np.zeros(n_statistics, np.int32),
        entries=entries,
        entry_values=tree.entry_values[listed],
    )
