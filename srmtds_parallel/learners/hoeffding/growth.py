"""VFDT and VFDTc (section 2.1 of the paper): a leaf splits on the best attribute, once the
Hoeffding bound says that it is the best.

Numeric attributes, which only VFDTc uses, are cut at the edges of their intervals.
"""

import math
from typing import NamedTuple

import numpy as np

from ..._compile import inline, kernel, step
from ...support import Array
from ...trees.core import (
    MAX_HEIGHT,
    N_INTERVALS,
    NEVER,
    NODES,
    NONE,
    BinnedBatch,
    Layout,
    Tree,
    storage,
)
from ...trees.core.cuts import hoeffding_bound
from ...trees.core.kinds import DISCRETE, LEAF, NEW
from ...trees.counting.deferred import flush_all
from ...trees.counting.loop import count_rows
from ...trees.counting.splitting import open_branches, promote
from ...trees.counting.workspace import Workspace

STATE = storage.state_dtype(("n_cuts_by_bound", "i8"), ("n_cuts_by_tie", "i8"))

_PRIOR_ROWS = 4.0  # A new leaf knows only the class shares on its side of the split.


class Params(NamedTuple):
    n_min: int
    delta: float
    tau: float
    splits_numbers: bool


@inline
def _impurity(counts: Array) -> float:
    """Rows times entropy in bits."""
    total = terms = 0.0
    for label in range(counts.size):
        total += counts[label]
        terms += counts[label] * math.log2(counts[label]) if counts[label] > 1e-9 else 0.0
    return total * math.log2(total) - terms if total > 1e-9 else 0.0


@step
def _class_counts(tree: Tree, at: int, start: int, stop: int, out: Array) -> float:
    """The rows of each class in a range of bins, and their total."""
    total = 0.0
    for label in range(out.size):
        out[label] = 0
        if tree.statistics_of[at, label] != NONE:
            histogram, weight = tree.statistics[tree.statistics_of[at, label]], 0
            for bin_id in range(start, stop):
                weight += histogram[bin_id]
            # A histogram may have been halved, so only its shares count.
            out[label] = tree.counts[at, label] * weight / max(histogram[0], 1)
        total += out[label]
    return total


@step
def _merit(tree: Tree, layout: Layout, at: int, a: int, work: Workspace) -> tuple[float, int]:
    """An attribute's information gain times the leaf's rows, and its best edge if numeric."""
    start, stop = layout.offsets[a] + 1, layout.offsets[a + 1]
    part, rest = work.by_class[0], work.by_class[1]
    _class_counts(tree, at, start, stop, rest)
    whole = _impurity(rest)
    if layout.nominal[a]:
        for bin_id in range(start, stop):
            _class_counts(tree, at, bin_id, bin_id + 1, part)
            whole -= _impurity(part)
        return whole, NONE
    best, best_edge = 0.0, NONE
    for edge in range(N_INTERVALS - 1):
        _class_counts(tree, at, start, start + edge + 1, part)
        _class_counts(tree, at, start + edge + 1, stop, rest)
        gain = whole - _impurity(part) - _impurity(rest)
        if gain > best and abs(layout.edges[a, edge]) < np.inf:
            best, best_edge = gain, edge
    return best, best_edge


@step
def _cut(tree: Tree, layout: Layout, at: int, a: int, edge: int, work: Workspace) -> None:
    first = storage.split_in_two(tree, at, a, layout.edges[a, edge], np.inf)
    start, border, stop = layout.offsets[a] + 1, layout.offsets[a] + edge + 2, layout.offsets[a + 1]
    n_below = _class_counts(tree, at, start, border, work.by_class[0])
    n_above = _class_counts(tree, at, border, stop, work.by_class[1])
    tree.nodes[at].if_missing = first + (n_above > n_below)
    for label in range(layout.n_classes):
        tree.counts[first, label] = _PRIOR_ROWS * work.by_class[0, label] / max(n_below, 1e-9)
        tree.counts[first + 1, label] = _PRIOR_ROWS * work.by_class[1, label] / max(n_above, 1e-9)


@step
def _check(tree: Tree, layout: Layout, at: int, work: Workspace, params: Params) -> None:
    state, node = tree.state[0], tree.nodes[at]
    n_rows = _class_counts(tree, at, 0, 1, work.by_class[0])
    best, second, attribute, edge = 1e-6 * n_rows, 0.0, NONE, NONE
    for a in range(layout.nominal.size if _impurity(work.by_class[0]) > 1e-6 else 0):
        if layout.nominal[a] or params.splits_numbers:
            gain, its_edge = _merit(tree, layout, at, a, work)
            second = max(second, min(gain, best))
            if gain > best:
                best, attribute, edge = gain, a, its_edge
    bound = hoeffding_bound(layout.n_classes, params.delta, max(n_rows, 1.0))
    is_clear = best - second > bound * n_rows
    if attribute == NONE or not (is_clear or bound < params.tau):
        node.countdown = params.n_min
        return
    if layout.nominal[attribute]:
        node.attribute = attribute
        if not open_branches(tree, layout, at):
            return
    elif storage.has_room(tree, NODES, 2):
        _cut(tree, layout, at, attribute, edge, work)
    else:
        return
    storage.drop_statistics(tree, at)
    state.n_cuts_by_bound += is_clear
    state.n_cuts_by_tie += not is_clear


@kernel
def learn(
    tree: Tree,
    layout: Layout,
    rows: BinnedBatch,
    work: Workspace,
    params: Params,
    outputs: Array,
    row: int,
) -> int:
    """Learn from `row` on. Returns the batch's length, or the row at which room ran out."""
    while not storage.is_short_of_room(tree):
        row = count_rows(tree, layout, rows, work, outputs, row, NEVER)
        if row == rows.labels.size or storage.is_short_of_room(tree):
            break
        at = work.cursor[0].node
        node = tree.nodes[at]
        if node.kind == DISCRETE:
            promote(tree, layout, at, rows.values[node.attribute, row], work)
        elif node.kind == NEW:
            node.kind, node.has_statistics = LEAF, True
            node.countdown = params.n_min if node.level < MAX_HEIGHT else NEVER
        else:
            _check(tree, layout, at, work, params)
    flush_all(tree, layout, rows, work)
    return row
