"""Sorting rows into nodes: step 2a of the paper's SRDT procedure.

Many rows descend together: each node divides its rows among its children in one pass over one
column. That needs a third of the instructions of one descent per row, and no jump that depends on
the data.
"""

import numpy as np

from .._compile import inline, step
from .eights import compare, deal
from .intervals import grade_of, grading
from .layout import Array, Layout, Rows
from .machine import fetch_ahead, prefetch, unlikely
from .storage import BINARY, DISCRETE, NODES, WAITING, Tree
from .workspace import Workspace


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
    grades: Array, values: Array, source: Array, target: Array, cut: float, tie: int, shift: int
) -> int:
    """Put the rows below `cut` at the front of `target` and the rest at its back; count the former.

    `tie` is the cut's grade. A `shift` of 1 wraps the grade of a missing value round to the top.
    Each row is written to both ends, and only one end moves on.
    """
    n_below, last, border = 0, source.size - 1, np.uint16(tie - shift)
    for k in range(source.size % 8):
        row = source[k]
        grade = np.uint16(grades[row] - shift)
        target[np.uint64(n_below)] = target[np.uint64(last - k + n_below)] = row
        n_below += int(grade < border)
        if unlikely(grade == border):
            n_below += values[row] < cut
    for k in range(source.size % 8, source.size, 8):
        below, tied = compare(grades, source, k, shift, border)
        if unlikely(tied != 0):
            for lane in range(8):
                below |= tied & (values[source[k + lane]] < cut) << lane
        n_below = deal(source, k, below, target, n_below)
    return n_below


@step
def _divide_at_category(grades: Array, source: Array, target: Array, grade: int) -> int:
    """Likewise, with one category's rows at the back."""
    n_others, last = 0, source.size - 1
    for k in range(source.size % 8):
        row = source[k]
        target[np.uint64(n_others)] = target[np.uint64(last - k + n_others)] = row
        n_others += grades[row] != grade
    for k in range(source.size % 8, source.size, 8):
        n_others = deal(source, k, ~compare(grades, source, k, 0, grade)[1], target, n_others)
    return n_others


@step
def _divide_by_value(grades: Array, source: Array, target: Array, ends: Array) -> None:
    """Sort rows by branch into `target`. The last of `ends` is for values beyond the table."""
    beyond = np.uint16(ends.size - 1)
    for branch in range(ends.size):
        ends[branch] = 0
    for k in range(source.size):
        ends[min(grades[source[k]], beyond)] += 1
    start = 0
    for branch in range(ends.size):
        ends[branch], start = start, start + ends[branch]
    for k in range(source.size):
        place = min(grades[source[k]], beyond)
        target[ends[place]] = source[k]
        ends[place] += 1


@inline
def _push(work: Workspace, n_pending: int, at: int, side: int, start: int, stop: int) -> int:
    group = work.groups[n_pending]
    group.node, group.side, group.start, group.stop = at, side, start, stop
    return n_pending + (stop > start)


@step
def route(tree: Tree, layout: Layout, rows: Rows, first: int, n: int, work: Workspace) -> None:
    """Leave in `work.reached[:n]` the node at which each row from `first` on ends."""
    for i in range(n):
        work.order[0, i] = i
    if tree.pools[NODES].used > 2 * rows.grades.shape[0]:  # Nearly every column will be read.
        for a in range(rows.grades.shape[0]):
            fetch_ahead(rows.grades[a], 2 * first, 2 * (first + n))
    n_pending = _push(work, 0, 0, 0, 0, n)
    while n_pending:
        n_pending -= 1
        group = work.groups[n_pending]
        at, side, start, stop = group.node, group.side, group.start, group.stop
        node, source = tree.nodes[at], work.order[side, start:stop]
        target = work.order[1 - side, start:stop]
        if node.kind < BINARY:
            for k in range(source.size):
                work.reached[source[k]], work.grouped[np.uint64(start + k)] = at, source[k]
            for k in range(source.size if node.kind == WAITING else 0):  # It will list these.
                prefetch(rows.values[node.attribute], 8 * (first + source[k]))
        elif source.size < 4 + node.n_branches:
            for k in range(source.size):
                work.reached[source[k]] = descend(tree, rows.values, first + source[k], at)
                work.grouped[start + k] = source[k]
        elif node.kind == DISCRETE:
            ends, done = work.order[2, : node.n_branches + 1], 0
            _divide_by_value(rows.grades[node.attribute, first:], source, target, ends)
            for branch in range(ends.size):
                child = tree.branches[node.branches + branch] if branch < node.n_branches else 0
                if child > 0:
                    end = start + ends[branch]
                    n_pending = _push(work, n_pending, child, 1 - side, start + done, end)
                else:
                    for k in range(done, ends[branch]):
                        work.reached[target[k]], work.grouped[start + k] = at, target[k]
                done = ends[branch]
        else:
            grades, values = (
                rows.grades[node.attribute, first:],
                rows.values[node.attribute, first:],
            )
            if layout.nominal[node.attribute]:
                middle = start + _divide_at_category(grades, source, target, int(node.cut) + 1)
            else:
                origin, scale = grading(layout.edges, node.attribute)
                tie, shift = grade_of(node.cut, origin, scale), node.if_missing - node.first
                middle = start + _divide_at_cut(
                    grades, values, source, target, node.cut, tie, shift
                )
            n_pending = _push(work, n_pending, node.first + 1, 1 - side, middle, stop)
            n_pending = _push(work, n_pending, node.first, 1 - side, start, middle)


@inline
def route_ahead(tree: Tree, layout: Layout, rows: Rows, row: int, work: Workspace) -> None:
    """Route the next rows from `row` on, and say in the cursor which they are.

    A node may be split meanwhile, so a learner still calls `descend` from where a row ended.
    """
    # A young tree changes too fast for much routing ahead to last.
    n = min(rows.labels.size - row, work.reached.size, 64 + tree.state[0].n_rows // 16)
    route(tree, layout, rows, row, n, work)
    work.cursor[0].routed_start, work.cursor[0].routed_stop = row, row + n
