"""The loop in which a counting tree spends its time: route a row, then add it to its node."""

import numpy as np

from .._compile import inline, step
from .backlog import put_off, settle, settle_all
from .bayes import add_row, answer
from .layout import UNIT, Array, Layout, Rows
from .routing import branch_of, descend, route_ahead
from .storage import (
    BLOCKS,
    DISCRETE,
    ENTRIES,
    LEAF,
    NONE,
    WAITING,
    Tree,
    add_block,
    add_entry,
    has_room,
)
from .workspace import Workspace

PROMOTION = 3  # A value's third row at a discrete node opens a branch for it.


@step
def _count_at_leaves(tree: Tree, rows: Rows, work: Workspace, start: int, stop: int) -> int:
    """Count rows for as long as that is all they need. Returns the first row that needs more.

    Nearly all rows pass here, so it is kept apart, where its variables fit the registers.
    """
    zero = work.cursor[0].routed_start
    for k in range(start, stop):
        row, at = np.uint64(k), work.reached[np.uint64(k - zero)]
        node, label, units = tree.nodes[at], rows.labels[row], rows.units[row]
        if node.kind != LEAF or label < 0 or node.countdown <= 0:
            return k
        work.owed[np.uint64(k - zero + 1)] = block = tree.block_of[at, np.uint32(label)]
        if block == NONE and node.has_statistics:
            return k
        tree.counts[at, np.uint32(label)] += units / UNIT
        node.countdown -= 1
    return stop


@inline
def _count(tree: Tree, layout: Layout, rows: Rows, row: int, at: int) -> bool:
    """Add a row to any node, unless the node must be seen to or room must be made first."""
    state, node = tree.state[0], tree.nodes[at]
    label, units = rows.labels[row], rows.units[row]
    if state.growing and (node.countdown <= 0 or state.n_rows >= state.next_scan):
        return False
    sighted = NONE
    if state.growing and node.kind == DISCRETE:
        value = rows.values[node.attribute, row]
        sighted = node.branches + branch_of(value, node.n_branches)
        if value >= node.n_branches - 1 or tree.branches[sighted] <= 1 - PROMOTION:
            return False
    listing = state.growing and node.kind == WAITING
    lacks_block = node.has_statistics and tree.block_of[at, label] == NONE
    if (listing and not has_room(tree, ENTRIES, 1)) or (
        lacks_block and not has_room(tree, BLOCKS, 1)
    ):
        return False

    if sighted != NONE:
        tree.branches[sighted] -= 1
    if listing:
        tree.entry_values[add_entry(tree, at, label, units), 0] = rows.values[node.attribute, row]
    if lacks_block:
        add_block(tree, at, label)
    if node.has_statistics:
        add_row(tree.blocks[tree.block_of[at, label]], layout, rows.cells[row], units)
    tree.counts[at, label] += units / UNIT
    node.countdown -= 1
    state.n_rows += 1
    return True


@step
def count_rows(
    tree: Tree, layout: Layout, rows: Rows, work: Workspace, answers: Array, row: int
) -> int:
    """Learn from `row` on, answering each row first unless `answers` is empty.

    Returns the first row not learned. Short of the batch's end, the tree needs room, a rescan is
    due, or the learner must see to `work.cursor.node`, whose blocks alone are up to date.
    """
    state, cursor = tree.state[0], work.cursor[0]
    while row < rows.labels.size:
        if row >= cursor.routed_stop:
            settle_all(tree, layout, rows, work)
            route_ahead(tree, layout, rows, row, work)
        reached = work.reached[row - cursor.routed_start :]
        if not answers.shape[0] and tree.nodes[reached[0]].kind == LEAF:
            stop = cursor.routed_stop
            if state.growing:
                stop = min(stop, row + state.next_scan - state.n_rows)
            start, row = row, _count_at_leaves(tree, rows, work, row, stop)
            put_off(work, start - cursor.routed_start + 1, row - cursor.routed_start + 1)
            state.n_rows += row - start
            if row > start:
                continue
        at = descend(tree, rows.values, row, reached[0])
        settle(tree, layout, rows, work, at)
        if answers.shape[0] and row >= cursor.n_answered:
            answer(tree, layout, rows, row, at, work, answers)
            cursor.n_answered = row + 1
        if rows.labels[row] >= 0 and not _count(tree, layout, rows, row, at):
            cursor.node = at
            break
        row += 1
    return row
