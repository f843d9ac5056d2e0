"""Sorting rows into nodes: step 2a of the paper's SRDT procedure.

Many rows descend together: each node divides its rows among its children in one pass over one
column. That needs a third of the instructions of one descent per row, and no jump that depends on
the data.
"""

from typing import NamedTuple

import numpy as np

from ..._compile import inline, kernel, step
from ...support import Array, record
from ..simd.hints import fetch_ahead, prefetch, unlikely
from ..simd.uint16x8 import compare, partition
from .kinds import BINARY, DISCRETE, WAITING
from .layout import BinnedBatch, Layout
from .quantising import quantise, quantiser
from .storage import NODES, Tree
from .sweep import SweepSpace, new_sweep_space, sweep

WINDOW = 8192  # Rows routed together.

_SPAN = record(start="i8", stop="i8")
_GROUP = record(node="i4", side="i4", start="i4", stop="i4")


class Routes(NamedTuple):
    """Where some rows of a batch end in one tree."""

    window: Array  # _SPAN (1,): those rows
    reached: Array  # uint32 (WINDOW,): the node at which each ends
    grouped: Array  # uint16 (WINDOW,): the rows, mostly with those of one node together
    order: Array  # uint16 (3, WINDOW): rows grouped by node, twice over; and where groups end
    groups: Array  # _GROUP (WINDOW + 1,): a stack of the parts of `order` that still descend
    sweep_space: SweepSpace

    def forget(self) -> None:
        """Forget the routes, for a new batch or tree, or once nodes have been renumbered."""
        self.window[0] = 0


def new_routes() -> Routes:
    return Routes(
        window=np.zeros(1, _SPAN),
        reached=np.empty(WINDOW, np.uint32),
        grouped=np.empty(WINDOW, np.uint16),
        order=np.empty((3, WINDOW), np.uint16),
        groups=np.empty(WINDOW + 1, _GROUP),
        sweep_space=new_sweep_space(WINDOW),
    )


@kernel
def start_at_root(routes: Routes) -> None:
    """Mark a lone row as routed to the root, so that no tree routes it ahead."""
    routes.window[0].start = routes.reached[0] = 0
    routes.window[0].stop = 1


@inline
def branch_of(value: float, n_branches: int) -> int:
    """A category's place in a discrete node's table. Place 0 is for missing values."""
    return int(value) + 1 if 0 <= value < n_branches - 1 else 0


@inline
def descend(tree: Tree, values: Array, row: int, at: int) -> int:
    """The node at which one row ends, starting from node `at`."""
    while tree.nodes[at].kind >= BINARY:
        node = tree.nodes[at]
        value = values[node.attribute, row]
        if node.kind == BINARY:
            second = (value >= node.cut) & (value <= node.top)
            at = node.first + np.int64(second) if value == value else node.if_missing
        else:
            child = tree.branches[node.branches + branch_of(value, node.n_branches)]
            if child <= 0 or value >= node.n_branches - 1:
                break
            at = child
    return at


@step
def _divide_at_cut(
    quantised: Array, values: Array, source: Array, target: Array, cut: float, tie: int, shift: int
) -> int:
    """Put the rows below `cut` at the front of `target` and the rest at its back; count the former.

    `tie` is the quantised cut. A `shift` of 1 wraps a missing value's 0 round to the top.
    Each row is written to both ends, and only one end moves on.
    """
    n_below, last, border = 0, source.size - 1, np.uint16(tie - shift)
    for k in range(source.size % 8):
        row = source[k]
        shifted = np.uint16(quantised[row] - shift)
        target[np.uint64(n_below)] = target[np.uint64(last - k + n_below)] = row
        n_below += int(shifted < border)
        if unlikely(shifted == border):
            n_below += values[row] < cut
    for k in range(source.size % 8, source.size, 8):
        below, tied = compare(quantised, source, k, shift, border)
        if unlikely(tied != 0):
            for lane in range(8):
                below |= tied & (values[source[k + lane]] < cut) << lane
        n_below = partition(source, k, below, target, n_below)
    return n_below


@step
def _divide_at_category(quantised: Array, source: Array, target: Array, category: int) -> int:
    """Divide rows so that those of one quantised category are at the back."""
    n_others, last = 0, source.size - 1
    for k in range(source.size % 8):
        row = source[k]
        target[np.uint64(n_others)] = target[np.uint64(last - k + n_others)] = row
        n_others += quantised[row] != category
    for k in range(source.size % 8, source.size, 8):
        others = ~compare(quantised, source, k, 0, category)[1]
        n_others = partition(source, k, others, target, n_others)
    return n_others


@step
def _divide_by_value(quantised: Array, source: Array, target: Array, ends: Array) -> None:
    """Sort rows by branch into `target`. The last of `ends` is for values beyond the table."""
    beyond = np.uint16(ends.size - 1)
    for branch in range(ends.size):
        ends[branch] = 0
    for k in range(source.size):
        ends[min(quantised[source[k]], beyond)] += 1
    start = 0
    for branch in range(ends.size):
        ends[branch], start = start, start + ends[branch]
    for k in range(source.size):
        place = min(quantised[source[k]], beyond)
        target[ends[place]] = source[k]
        ends[place] += 1


@inline
def _push(routes: Routes, n_pending: int, at: int, side: int, start: int, stop: int) -> int:
    group = routes.groups[n_pending]
    group.node, group.side, group.start, group.stop = at, side, start, stop
    return n_pending + (stop > start)


@step
def route(
    tree: Tree, layout: Layout, rows: BinnedBatch, first: int, n: int, routes: Routes
) -> None:
    """Leave in `routes.reached[:n]` the node at which each row from `first` on ends."""
    for i in range(n):
        routes.order[0, i] = i
    if tree.buffers[NODES].used > 2 * rows.quantised.shape[0]:  # Nearly every column will be read.
        for a in range(rows.quantised.shape[0]):
            fetch_ahead(rows.quantised[a], 2 * first, 2 * (first + n))
    n_pending = _push(routes, 0, 0, 0, 0, n)
    while n_pending:
        n_pending -= 1
        group = routes.groups[n_pending]
        at, side, start, stop = group.node, group.side, group.start, group.stop
        node, source = tree.nodes[at], routes.order[side, start:stop]
        target = routes.order[1 - side, start:stop]
        if node.kind < BINARY:
            for k in range(source.size):
                routes.reached[source[k]], routes.grouped[np.uint64(start + k)] = at, source[k]
            for k in range(source.size if node.kind == WAITING else 0):  # It may list these.
                prefetch(rows.values[node.attribute], 8 * (first + source[k]))
        elif source.size < 4 + node.n_branches:
            for k in range(source.size):
                routes.reached[source[k]] = descend(tree, rows.values, first + source[k], at)
                routes.grouped[start + k] = source[k]
        elif node.kind == DISCRETE:
            ends, done = routes.order[2, : node.n_branches + 1], 0
            _divide_by_value(rows.quantised[node.attribute, first:], source, target, ends)
            for branch in range(ends.size):
                child = tree.branches[node.branches + branch] if branch < node.n_branches else 0
                if child > 0:
                    end = start + ends[branch]
                    n_pending = _push(routes, n_pending, child, 1 - side, start + done, end)
                else:
                    for k in range(done, ends[branch]):
                        routes.reached[target[k]], routes.grouped[start + k] = at, target[k]
                done = ends[branch]
        else:
            quantised = rows.quantised[node.attribute, first:]
            values = rows.values[node.attribute, first:]
            if layout.nominal[node.attribute]:
                middle = start + _divide_at_category(quantised, source, target, int(node.cut) + 1)
            else:
                origin, scale = quantiser(layout.edges, node.attribute)
                tie, shift = quantise(node.cut, origin, scale), node.if_missing - node.first
                n_first = _divide_at_cut(quantised, values, source, target, node.cut, tie, shift)
                middle = start + n_first
            n_pending = _push(routes, n_pending, node.first + 1, 1 - side, middle, stop)
            n_pending = _push(routes, n_pending, node.first, 1 - side, start, middle)


@step
def route_ahead(tree: Tree, layout: Layout, rows: BinnedBatch, row: int, routes: Routes) -> None:
    """Route the next rows from `row` on, and make them the window.

    Some may stop short of a leaf, and a node may be split meanwhile. So a learner still calls
    `descend` from where a row ended.
    """
    # A young tree changes too fast for much routing ahead to last.
    n = min(routes.reached.size, 64 + tree.state[0].n_rows // 16)
    n = min(rows.labels.size - row, n - (row + n) % 32)  # The next window starts a cache line.
    if not sweep(tree, layout, rows, row, routes.sweep_space, routes.reached[:n]):
        route(tree, layout, rows, row, n, routes)
    routes.window[0].start, routes.window[0].stop = row, row + n
