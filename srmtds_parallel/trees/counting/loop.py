"""The loop in which a counting tree spends its time: route a row, then add it to its node."""

import numpy as np

from ..._compile import inline, step
from ...support import Array
from ..core import BINARY, DISCRETE, LEAF, ONE_ROW, WAITING, BinnedBatch, Layout
from ..core.routing import branch_of, descend, route_ahead
from ..core.storage import ENTRIES, NONE, STATISTICS, Tree, add_entry, add_statistics, has_room
from ..simd.hints import fetch_ahead, prefetch, unlikely
from .bayes import add_row, predict_row
from .deferred import defer, flush, flush_all
from .workspace import Workspace

PROMOTION = 3  # A value's third row at a discrete node opens a branch for it.


@step
def _count_plainly(tree: Tree, rows: BinnedBatch, work: Workspace, start: int, stop: int) -> int:
    """Count and list rows for as long as that is all they need. Returns the first that needs more.

    Nearly all rows pass here, so it is kept apart, where its variables fit the registers.
    """
    zero = work.routes.window[0].start
    for k in range(start, stop):
        row, at = np.uint64(k), work.routes.reached[np.uint64(k - zero)]
        prefetch(rows.bits, k * rows.bits.strides[0])
        if unlikely(tree.nodes[at].kind == BINARY):
            at = np.uint32(descend(tree, rows.values, k, at))
        node, label, weight = tree.nodes[at], rows.labels[row], rows.weights[row]
        if label < 0 or node.countdown <= 0:
            return k
        histogram = tree.statistics_of[at, np.uint32(label)]
        if histogram == NONE and node.has_statistics:
            return k
        if unlikely(node.kind != LEAF):
            entries = tree.buffers[ENTRIES]
            has_place = entries.used - entries.free < entries.size
            if not (node.kind == WAITING and tree.state[0].growing and has_place):
                return k
            entry = add_entry(tree, at, label, weight)
            tree.entry_values[entry, 0] = rows.values[node.attribute, row]
        if histogram != NONE:
            defer(work, k - zero + 1, histogram)
        tree.counts[at, np.uint32(label)] += weight / ONE_ROW
        node.countdown -= 1
    return stop


@inline
def _count(
    tree: Tree,
    layout: Layout,
    rows: BinnedBatch,
    work: Workspace,
    row: int,
    at: int,
    pause: int,
    is_deferred: bool,
) -> bool:
    """Add a row to any node, unless the learner must look at the tree or make room first."""
    state, node = tree.state[0], tree.nodes[at]
    label, weight = rows.labels[row], rows.weights[row]
    if state.growing and (node.countdown <= 0 or state.n_rows >= pause):
        return False
    branch = NONE
    if state.growing and node.kind == DISCRETE:
        value = rows.values[node.attribute, row]
        branch = node.branches + branch_of(value, node.n_branches)
        if value >= node.n_branches - 1 or tree.branches[branch] <= 1 - PROMOTION:
            return False
    listing = state.growing and node.kind == WAITING
    lacks_histogram = node.has_statistics and tree.statistics_of[at, label] == NONE
    lacks_entry = listing and not has_room(tree, ENTRIES, 1)
    if lacks_entry or (lacks_histogram and not has_room(tree, STATISTICS, 1)):
        return False

    if branch != NONE:
        tree.branches[branch] -= 1
    if listing:
        tree.entry_values[add_entry(tree, at, label, weight), 0] = rows.values[node.attribute, row]
    if lacks_histogram:
        add_statistics(tree, at, label)
    if node.has_statistics and is_deferred:
        defer(work, row - work.routes.window[0].start + 1, tree.statistics_of[at, label])
    elif node.has_statistics:
        add_row(tree.statistics[tree.statistics_of[at, label]], layout, rows.bins[row], weight)
    tree.counts[at, label] += weight / ONE_ROW
    node.countdown -= 1
    state.n_rows += 1
    return True


@step
def count_rows(
    tree: Tree,
    layout: Layout,
    rows: BinnedBatch,
    work: Workspace,
    outputs: Array,
    row: int,
    pause: int,
) -> int:
    """Learn from `row` on, predicting each row first unless `outputs` is empty.

    Returns the first row not learned. Short of the batch's end, the tree needs room, or it has
    learned `pause` rows in all, or the learner must look at `work.cursor.node`. Only that node's
    histograms are then up to date.
    """
    state, cursor, window = tree.state[0], work.cursor[0], work.routes.window[0]
    defers = outputs.shape[0] == 0 and rows.labels.size > 1
    while row < rows.labels.size:
        if row >= window.stop:
            flush_all(tree, layout, rows, work)
            route_ahead(tree, layout, rows, row, work.routes)
            if tree.entries.size < window.stop - row:  # Free entries are met in no order.
                fetch_ahead(tree.entries, 0, tree.entries.size * tree.entries.itemsize)
        cursor.has_deferred |= defers
        reached = work.routes.reached[row - window.start :]
        if defers and tree.nodes[reached[0]].kind != DISCRETE:
            stop = window.stop
            if state.growing:
                stop = min(stop, row + pause - state.n_rows)
            start, row = row, _count_plainly(tree, rows, work, row, stop)
            state.n_rows += row - start
            if row > start:
                continue
        at = descend(tree, rows.values, row, reached[0])
        if outputs.shape[0] and row >= cursor.n_predicted:
            predict_row(tree, layout, rows, row, at, work, outputs)
            cursor.n_predicted = row + 1
        if rows.labels[row] >= 0 and not _count(tree, layout, rows, work, row, at, pause, defers):
            flush(tree, layout, rows, work, at)
            cursor.node = at
            break
        row += 1
    return row
