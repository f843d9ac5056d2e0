"""Giving a counting node children that predict well from their first row.

No rows are kept to be handed down. A child instead inherits its share of each class's counts,
spread over the bins as in its parent. So a split starts out predicting as the parent did, and the
child's own rows take it from there.
"""

import numpy as np

from ..._compile import step
from ...support import Array
from ..binning.intervals import interval_of
from ..core import BRANCHES, DISCRETE, NEVER, NODES, NONE, STATISTICS, Tree, storage
from ..core.layout import NUMERIC_WIDTH, ONE_ROW, Layout
from ..core.routing import branch_of
from .bayes import add_scaled
from .workspace import Workspace

_PRIOR_ROWS = 4.0  # A child gets so many rows more, of classes spread like its parent's.
_MOST_INHERITED = 2000 * ONE_ROW


@step
def _inherit(tree: Tree, layout: Layout, child: int, low: int, high: int, shares: Array) -> None:
    """Give a child `shares` of its parent's statistics, class by class.

    Its values of the parent's attribute lie in that attribute's bins from `low` up to `high`.
    """
    at = tree.nodes[child].parent
    attribute, total = tree.nodes[at].attribute, 0.0
    for label in range(layout.n_classes):
        total += tree.counts[at, label]
    for label in range(layout.n_classes):
        share = shares[label] + _PRIOR_ROWS / max(total, _PRIOR_ROWS)
        tree.counts[child, label] = share * tree.counts[at, label]
        if tree.statistics_of[at, label] == NONE:
            continue
        source = tree.statistics[tree.statistics_of[at, label]]
        weight = int(min(source[0] * shares[label], _MOST_INHERITED))
        if weight < ONE_ROW:
            continue
        target = tree.statistics[storage.add_statistics(tree, child, label)]
        target[0] = weight
        for a in range(layout.nominal.size):
            start, stop = layout.offsets[a], layout.offsets[a + 1]
            if a != attribute:
                add_scaled(source, target, start, stop, weight)
            elif not add_scaled(source, target, start + low, start + high, weight):
                target[start] = weight


@step
def _share_by_intervals(
    tree: Tree, layout: Layout, at: int, label: int, shared: int, side: int, default: float
) -> float:
    """The share of a class on one side of a cut, for a class that the value list says little of."""
    if tree.statistics_of[at, label] == NONE:
        return default
    start = layout.offsets[tree.nodes[at].attribute]
    counts = tree.statistics[tree.statistics_of[at, label], start:]
    own, total = default * (counts[shared] + 1), 1.0
    for bin_id in range(1, NUMERIC_WIDTH):
        own += counts[bin_id] * (bin_id > shared if side else bin_id < shared)
        total += counts[bin_id]
    return float(own / total)


@step
def can_cut(tree: Tree, layout: Layout, at: int) -> bool:
    """Whether there is room for two children of `at`."""
    n_statistics = 2 * storage.count_statistics(tree, at)
    return storage.has_room(tree, NODES, 2) and storage.has_room(tree, STATISTICS, n_statistics)


@step
def cut_node(tree: Tree, layout: Layout, at: int, cut: float, work: Workspace) -> None:
    """Split a node at `cut`. `work.by_class[:2]` has each class's rows seen below and above it."""
    node, sides = tree.nodes[at], work.by_class
    first = storage.split_in_two(tree, at, node.attribute, cut, np.inf)
    n_below = n_above = 0.0
    for label in range(layout.n_classes):
        n_below += sides[0, label]
        n_above += sides[1, label]
    node.if_missing = first + (n_above > n_below)
    shared = 1 + interval_of(layout.edges, node.attribute, cut)  # Both sides have values in it.
    for side in range(2):
        overall = (n_above if side else n_below) / max(n_below + n_above, 1e-9)
        for label in range(layout.n_classes):
            expected = _share_by_intervals(tree, layout, at, label, shared, side, overall)
            n_listed = sides[0, label] + sides[1, label]
            sides[2, label] = (sides[side, label] + expected) / (n_listed + 1)
        low, high = (shared, NUMERIC_WIDTH) if side else (1, shared + 1)
        _inherit(tree, layout, first + side, low, high, sides[2])
    storage.drop_statistics(tree, at)


@step
def open_branches(tree: Tree, layout: Layout, at: int) -> bool:
    """Make a node discrete, or widen its table for categories that came later; false if no room."""
    node = tree.nodes[at]
    width = int(layout.offsets[node.attribute + 1] - layout.offsets[node.attribute])
    width = max(width, 2 * node.n_branches)
    if not storage.has_room(tree, BRANCHES, width):
        return False
    start = storage.take(tree, BRANCHES, width)
    for i in range(width):
        tree.branches[start + i] = tree.branches[node.branches + i] if i < node.n_branches else 0
    node.kind, node.branches, node.n_branches, node.countdown = DISCRETE, start, width, NEVER
    return True


@step
def promote(tree: Tree, layout: Layout, at: int, value: float, work: Workspace) -> None:
    """Give `value` its own branch at a discrete node, or take the next step towards that."""
    node = tree.nodes[at]
    if value >= node.n_branches - 1:
        open_branches(tree, layout, at)
        return
    n_statistics = storage.count_statistics(tree, at)
    if not (storage.has_room(tree, NODES, 1) and storage.has_room(tree, STATISTICS, n_statistics)):
        return
    branch, child = branch_of(value, node.n_branches), storage.add_node(tree, at)
    tree.branches[node.branches + branch] = child
    bin_id = layout.offsets[node.attribute] + branch
    if bin_id >= layout.offsets[node.attribute + 1]:  # The category has no bin of its own yet.
        branch, bin_id = 0, layout.offsets[node.attribute]
    for label in range(layout.n_classes):
        histogram, share = tree.statistics_of[at, label], 0.0
        if histogram != NONE:
            share = tree.statistics[histogram, bin_id] / max(tree.statistics[histogram, 0], 1)
        work.by_class[2, label] = share
    _inherit(tree, layout, child, branch, branch + 1, work.by_class[2])
