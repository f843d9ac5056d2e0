"""An adaptive tree's arrays: made, fitted to the cap, and carried over to a new layout."""

import numpy as np

from . import memory
from .adaptive import TEMPER, TEMPERS, n_candidates
from .features import CELLS, FAR, n_sheets, sheet_size
from .lanes import WIDTH
from .layout import N_INTERVALS, Array, Change, Layout
from .relayout import fit_before_widening, widened
from .softmax import ABSENT, UNSEEN, move_weights
from .storage import BINARY, BLOCKS, NEVER, NEW, NONE, WAITING, Tree, new_tree


def plant(seed: int, number: int, layout: Layout, drift: bool) -> Tree:
    tree = new_tree(seed, number, layout, has_statistics=True)
    for name, value in zip(TEMPER, TEMPERS[number % len(TEMPERS)], strict=True):
        tree.state[name] = value
    tree.state["alarm"] *= drift
    tree.state["next_scan"] = NEVER
    return tree._replace(
        block_of=np.full((1, 1), NONE, np.int32),
        blocks=np.zeros((0, n_sheets(layout) * sheet_size(layout)), np.float32),
        entry_values=np.zeros((0, n_candidates(layout.nominal.size))),
    )


def make_room(tree: Tree, cap: int) -> Tree:
    """At the cap a tree stops splitting until its next restart. Its leaves go on learning."""
    if larger := memory.enlarge(tree, cap):
        return larger
    tree = release(tree, cap)
    if tree.nodes["kind"][0] == NEW and tree.n_bytes + memory.place_bytes(tree, BLOCKS) > cap:
        tree.nodes["has_statistics"] = False
    return tree


def release(tree: Tree, limit: int) -> Tree:
    """Stop growth and drop the lists; then merge the deepest leaves, keeping the busier's model."""
    tree.state["growing"] = 0
    memory.make_leaves(tree, np.flatnonzero(tree.nodes["kind"][: tree.n_nodes] == WAITING))
    tree = memory.compact(tree)
    while tree.n_bytes > limit and tree.n_nodes > 1:
        nodes, n_merged = (
            tree.nodes,
            1 + (tree.n_bytes - limit) * tree.n_nodes // (2 * tree.n_bytes),
        )
        parents = np.flatnonzero((nodes["kind"] == BINARY) & (nodes["level"] == tree.height - 1))
        parents = parents[:n_merged]
        first, n_rows = nodes["first"][parents].astype(np.int64), tree.counts.sum(axis=1)
        tree.block_of[parents] = tree.block_of[first + (n_rows[first + 1] > n_rows[first])]
        tree.counts[parents] = tree.counts[first] + tree.counts[first + 1]
        memory.make_leaves(tree, parents)
        tree = memory.compact(tree)
    if tree.n_bytes > limit:
        tree.block_of[:], tree.nodes["has_statistics"] = NONE, False
        tree = memory.compact(tree)
    return tree


def relayout(tree: Tree, old: Layout, change: Change, cap: int) -> Tree:
    new = change.layout
    n_columns = n_candidates(new.nominal.size)
    widths = {"blocks": n_sheets(new) * sheet_size(new), "entry_values": n_columns}
    tree = fit_before_widening(tree, widths | {"counts": new.n_classes}, cap, release)
    rows = tree.blocks.reshape(len(tree.blocks), n_sheets(old), sheet_size(old) // WIDTH, WIDTH)
    if widths["blocks"] != tree.blocks.shape[1] or new.n_classes > old.n_classes:
        rows = _with_new_cells_and_classes(rows, old, new)
    if change.moved.size:
        firsts = CELLS // WIDTH + 1 + new.offsets[change.moved].astype(np.int64)
        sheets = rows[: tree.pools["used"][BLOCKS]].reshape(-1, *rows.shape[2:])
        move_weights(
            sheets, firsts, change.overlaps, np.empty((2 * N_INTERVALS, N_INTERVALS), "f4")
        )
    if n_columns > tree.entry_values.shape[1]:  # The lists are of other candidates now.
        tree.entry_values[:] = np.nan
    return tree._replace(
        counts=widened(tree.counts, new.n_classes, 0),
        blocks=rows.reshape(len(rows), widths["blocks"]),
        entry_values=widened(tree.entry_values, n_columns, np.nan),
    )


def _with_new_cells_and_classes(rows: Array, old: Layout, new: Layout) -> Array:
    head = CELLS // WIDTH
    n_slope_rows = rows.shape[2] - head - old.n_cells
    places = np.r_[:head, head + old.cells_in(new), head + new.n_cells + np.arange(n_slope_rows)]
    wider = np.zeros((len(rows), n_sheets(new), sheet_size(new) // WIDTH, WIDTH), np.float32)
    wider[:, : rows.shape[1], places] = rows
    for label in range(old.n_classes, WIDTH * n_sheets(new)):
        lane = wider[:, label // WIDTH, :, label % WIDTH]
        lane[:, head:] = 0
        lane[:, FAR // WIDTH], lane[:, head] = UNSEEN, 0 if label < new.n_classes else ABSENT
    return wider
