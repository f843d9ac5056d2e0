"""How a random decision tree grows.

Thresholds are drawn from value ranges, which are given or else taken from an attribute's first
n_min values. A node splits once a few rows have reached it, so no empty subtree is built.
"""

from typing import NamedTuple

import numpy as np

from ..._compile import kernel, step
from ...support import Array, record
from ...trees.core import BINARY, DISCRETE, LEAF, NEW, BinnedBatch, Layout, uniform
from ...trees.core.storage import BRANCHES, NEVER, NODES, NONE, Tree, has_room, is_short_of_room
from ...trees.counting.deferred import flush_all
from ...trees.counting.framework import draw_attribute
from ...trees.counting.loop import count_rows
from ...trees.counting.splitting import cut_node, open_branches, promote
from ...trees.counting.workspace import Workspace

RANGE = record(low="f8", high="f8", n_seen="i8")

_FEW_ROWS = 8


class Params(NamedTuple):
    height: int
    n_min: int


@step
def _measure(ranges: Array, rows: BinnedBatch, start: int, stop: int, n_wanted: int) -> None:
    """Widen the ranges that have yet to see their first `n_wanted` values."""
    for a in range(ranges.size):
        span, row = ranges[a], start
        while span.n_seen < n_wanted and row < stop:
            value = rows.values[a, row]
            if abs(value) < 1e300 and rows.labels[row] >= 0:
                span.low = value if not span.low <= value else span.low
                span.high = value if not span.high >= value else span.high
                span.n_seen += 1
            row += 1


@step
def _threshold(tree: Tree, ranges: Array, at: int, a: int) -> float:
    """Uniform in what the path to a node leaves of an attribute's range; NaN if it has none."""
    low, high = ranges[a].low, ranges[a].high
    while tree.nodes[at].parent != NONE:
        parent = tree.nodes[tree.nodes[at].parent]
        if parent.kind == BINARY and parent.attribute == a:
            high = min(high, parent.cut) if at == parent.first else high
            low = low if at == parent.first else max(low, parent.cut)
        at = tree.nodes[at].parent
    return float(low + uniform(tree.state[0]) * (high - low)) if low < high else np.nan


@step
def _split(tree: Tree, ranges: Array, layout: Layout, at: int, work: Workspace) -> None:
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
        cut = _threshold(tree, ranges, at, attribute)
        if not np.isnan(cut):
            node.attribute = attribute
            for label in range(layout.n_classes):
                work.by_class[0, label] = work.by_class[1, label] = 0
            cut_node(tree, layout, at, cut, work)


@kernel
def learn(
    tree: Tree,
    ranges: Array,
    layout: Layout,
    rows: BinnedBatch,
    work: Workspace,
    params: Params,
    outputs: Array,
    row: int,
) -> int:
    """Learn from `row` on. Returns the batch's length, or the row at which room ran out."""
    while not is_short_of_room(tree):
        start, row = row, count_rows(tree, layout, rows, work, outputs, row, NEVER)
        _measure(ranges, rows, start, row, params.n_min)
        if row == rows.labels.size or is_short_of_room(tree):
            break
        at = work.cursor[0].node
        node = tree.nodes[at]
        if node.kind == DISCRETE:
            promote(tree, layout, at, rows.values[node.attribute, row], work)
        elif node.kind != NEW:
            _split(tree, ranges, layout, at, work)
        else:
            node.kind, node.countdown = LEAF, _FEW_ROWS if node.level < params.height else NEVER
            for a in range(layout.nominal.size if at == 0 else 0):  # The root waits for the ranges.
                if not layout.nominal[a] and ranges[a].n_seen < params.n_min:
                    node.countdown = max(node.countdown, params.n_min)
    flush_all(tree, layout, rows, work)
    return row
