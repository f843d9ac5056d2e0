"""Carrying a tree over to a new layout: more classes, more cells, or intervals that have moved."""

import numpy as np

from .bayes import move_intervals
from .layout import N_INTERVALS, Array, Change, Layout
from .memory import release
from .storage import BLOCKS, NONE, Tree


def _widened(array: Array, width: int, fill: int) -> Array:
    if width == array.shape[1]:
        return array
    wider = np.full((len(array), width), fill, array.dtype)
    wider[:, : array.shape[1]] = array
    return wider


def _bytes_in(tree: Tree, layout: Layout) -> int:
    """The size that a tree would have in another layout."""
    widths = (
        (tree.counts, layout.n_classes),
        (tree.block_of, layout.n_classes),
        (tree.blocks, layout.n_cells),
    )
    return tree.n_bytes + sum(len(a) * (width - a.shape[1]) * a.itemsize for a, width in widths)


def relayout(tree: Tree, old: Layout, change: Change, cap: int) -> Tree:
    """The tree in `change.layout`. It is never over `cap`, unless a lone root is."""
    new = change.layout
    while (size := _bytes_in(tree, new)) > cap:
        before = tree.n_bytes
        tree = release(tree, min(before * cap // size, before - 1))
        if tree.n_bytes == before:
            break

    blocks = tree.blocks
    if new.n_cells > old.n_cells:
        blocks = np.zeros((len(blocks), new.n_cells), blocks.dtype)
        blocks[:, old.cells_in(new)] = tree.blocks
        # Every row so far was missing the new attributes.
        blocks[:, new.offsets[old.nominal.size : -1]] = blocks[:, :1]
    tree = tree._replace(
        counts=_widened(tree.counts, new.n_classes, 0),
        block_of=_widened(tree.block_of, new.n_classes, NONE),
        blocks=blocks,
    )
    if change.moved.size:
        firsts = new.offsets[change.moved].astype(np.int64) + 1
        scratch = np.empty((N_INTERVALS + 1, N_INTERVALS))
        move_intervals(blocks[: tree.pools["used"][BLOCKS]], firsts, change.overlaps, scratch)
    return tree
