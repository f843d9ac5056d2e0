"""Random decision trees (section 2.2 of the paper): attributes and thresholds are both drawn.

Thresholds are drawn from value ranges, which are given or else taken from an attribute's first
n_min values. A node splits once a few rows have reached it, so no empty subtree is built.
"""

import numpy as np

from .._compile import kernel, step
from .backlog import settle_all
from .chance import uniform
from .counting import count_rows
from .framework import draw_attribute
from .layout import Array, Change, Layout, Rows
from .memory import release
from .relayout import relayout as relayout_counts
from .splitting import cut_node, open_branches, promote
from .storage import (
    BINARY,
    BRANCHES,
    DISCRETE,
    LEAF,
    NEVER,
    NEW,
    NODES,
    NONE,
    RANGE,
    Tree,
    has_room,
    is_short_of_room,
)
from .workspace import Workspace

_FEW_ROWS = 8


def relayout(tree: Tree, old: Layout, change: Change, cap: int) -> Tree:
    given = change.ranges[tree.ranges.size :]
    added = np.zeros(len(given), RANGE)
    added["low"], added["high"] = given.T
    added["n_seen"] = np.where(np.isnan(given[:, 0]), 0, NEVER)
    if tree.n_bytes + added.nbytes > cap:
        tree = release(tree, cap - added.nbytes)
    return relayout_counts(tree._replace(ranges=np.append(tree.ranges, added)), old, change, cap)


@step
def _measure(tree: Tree, rows: Rows, start: int, stop: int, n_wanted: int) -> None:
    """Widen the ranges that have yet to see their first `n_wanted` values."""
    for a in range(tree.ranges.size):
        span, row = tree.ranges[a], start
        while span.n_seen < n_wanted and row < stop:
            value = rows.values[a, row]
            if abs(value) < 1e300 and rows.labels[row] >= 0:
                span.low = value if not span.low <= value else span.low
                span.high = value if not span.high >= value else span.high
                span.n_seen += 1
            row += 1


@step
def _threshold(tree: Tree, at: int, a: int) -> float:
    """Uniform in what the path to a node leaves of an attribute's range; NaN if it has none."""
    low, high = tree.ranges[a].low, tree.ranges[a].high
    while tree.nodes[at].parent != NONE:
        parent = tree.nodes[tree.nodes[at].parent]
        if parent.kind == BINARY and parent.attribute == a:
            low, high = (
                (low, min(high, parent.cut)) if at == parent.first else (max(low, parent.cut), high)
            )
        at = tree.nodes[at].parent
    return float(low + uniform(tree.state[0]) * (high - low)) if low < high else np.nan


@step
def _split(tree: Tree, layout: Layout, at: int, work: Workspace) -> None:
    node, widest = tree.nodes[at], 0
    for a in range(layout.nominal.size):
        widest = max(widest, (layout.offsets[a + 1] - layout.offsets[a]) * layout.nominal[a])
    if not (has_room(tree, NODES, 2) and has_room(tree, BRANCHES, widest)):
        return
    attribute, node.countdown = draw_attribute(tree, layout, at, NONE, work), _FEW_ROWS
    if attribute == NONE:
        node.countdown = NEVER
    elif layout.nominal[attribute]:
        node.attribute = attribute
        open_branches(tree, layout, at)
    else:
        cut = _threshold(tree, at, attribute)
        if not np.isnan(cut):
            node.attribute = attribute
            for label in range(layout.n_classes):
                work.by_class[0, label] = work.by_class[1, label] = 0
            cut_node(tree, layout, at, cut, work)


@kernel
def learn(tree: Tree, layout: Layout, rows: Rows, work: Workspace, answers: Array, row: int) -> int:
    """Learn from `row` on. Returns the batch's length, or the row at which room ran out."""
    rules, tree.state[0].next_scan = work.rules[0], NEVER
    while not is_short_of_room(tree):
        start, row = row, count_rows(tree, layout, rows, work, answers, row)
        _measure(tree, rows, start, row, rules.n_min)
        if row == rows.labels.size or is_short_of_room(tree):
            break
        at = work.cursor[0].node
        node = tree.nodes[at]
        if node.kind == DISCRETE:
            promote(tree, layout, at, rows.values[node.attribute, row], work)
        elif node.kind != NEW:
            _split(tree, layout, at, work)
        else:
            node.kind, node.countdown = LEAF, _FEW_ROWS if node.level < rules.height else NEVER
            for a in range(layout.nominal.size if at == 0 else 0):  # The root waits for the ranges.
                if not layout.nominal[a] and tree.ranges[a].n_seen < rules.n_min:
                    node.countdown = max(node.countdown, rules.n_min)
    settle_all(tree, layout, rows, work)
    return row
