"""Carrying a tree over to a new layout: more classes, more cells, or intervals that have moved."""

from collections.abc import Callable

import numpy as np

from .bayes import move_intervals
from .layout import N_INTERVALS, Array, Change, Layout
from .memory import release
from .storage import BLOCKS, NONE, Tree


def widened(array: Array, width: int, fill: float) -> Array:
    if width == array.shape[1]:
        return array
    wider = np.full((len(array), width), fill, array.dtype)
    wider[:, : array.shape[1]] = array
    return wider


def fit_before_widening(
    tree: Tree, widths: dict[str, int], cap: int, release: Callable[[Tree, int], Tree]
) -> Tree:
    """Release until the tree will be within `cap` once the named arrays have these `widths`."""
    while True:
        before, arrays = tree.n_bytes, [(getattr(tree, name), n) for name, n in widths.items()]
        after = before + sum(len(a) * (width - a.shape[1]) * a.itemsize for a, width in arrays)
        if after <= cap:
            return tree
        # A little at a time near the end, so that the last block is not given up needlessly.
        tree = release(tree, min(max(before * cap // after, before * 3 // 4), before - 1))
        if tree.n_bytes == before:
            return tree


def relayout(tree: Tree, old: Layout, change: Change, cap: int) -> Tree:
    """A counting tree in `change.layout`. It is never over `cap`, unless a lone root is."""
    new = change.layout
    widths = {"counts": new.n_classes, "block_of": new.n_classes, "blocks": new.n_cells}
    tree = fit_before_widening(tree, widths, cap, release)
    blocks = tree.blocks
    if new.n_cells > old.n_cells:
        blocks = np.zeros((len(blocks), new.n_cells), blocks.dtype)
        blocks[:, old.cells_in(new)] = tree.blocks
        # Every row so far was missing the new attributes.
        blocks[:, new.offsets[old.nominal.size : -1]] = blocks[:, :1]
    tree = tree._replace(
        counts=widened(tree.counts, new.n_classes, 0),
        block_of=widened(tree.block_of, new.n_classes, NONE),
        blocks=blocks,
    )
    if change.moved.size:
        firsts = new.offsets[change.moved].astype(np.int64) + 1
        scratch = np.empty((N_INTERVALS + 1, N_INTERVALS))
        move_intervals(blocks[: tree.pools["used"][BLOCKS]], firsts, change.overlaps, scratch)
    return tree
