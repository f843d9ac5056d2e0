"""How a semi-random tree grows: sections 3 and 4 of the paper.

NEW --(within the framework)--> WAITING --(cut point)--> BINARY
 |                                ^   `---(discrete)---> DISCRETE
 `--> LEAF -------(rescan)--------'
"""

from ..._compile import inline, kernel, step
from ...support import Array
from ...trees.core import DISCRETE, LEAF, NEW, ONE_ROW, WAITING, BinnedBatch, Layout, storage
from ...trees.core.cuts import SortSpace, best_cut, gather, hoeffding_bound, sort_points
from ...trees.core.routing import branch_of
from ...trees.core.storage import MAX_HEIGHT, NEVER, NODES, NONE, Tree, is_short_of_room
from ...trees.counting.deferred import flush_all
from ...trees.counting.framework import draw_attribute
from ...trees.counting.loop import count_rows
from ...trees.counting.splitting import can_cut, cut_node, open_branches, promote
from ...trees.counting.workspace import Workspace
from .state import Params

_FIRST_CHECK = 32  # Rows. Enough to open a discrete node, or to see that an attribute is constant.
_GROWN_PER_SCAN = 8
_ERRORS_TO_GROW = 0.06


@inline
def _minority(tree: Tree, at: int) -> float:
    """About how many of the rows that came to a leaf its majority class gets wrong."""
    total = most = 0.0
    for label in range(tree.counts.shape[1]):
        total += tree.counts[at, label]
        most = max(most, tree.counts[at, label])
    return float((NEVER - tree.nodes[at].countdown) * (1 - most / total)) if total else 0.0


@step
def _wait(
    tree: Tree, layout: Layout, at: int, other_than: int, work: Workspace, params: Params
) -> None:
    """Draw an attribute for a node and start its value list."""
    node = tree.nodes[at]
    attribute = draw_attribute(tree, layout, at, other_than, work)
    attribute = other_than if attribute == NONE else attribute
    if attribute == NONE:
        node.kind, node.countdown = LEAF, NEVER
    else:
        node.kind, node.attribute = WAITING, attribute
        node.countdown = min(params.n_min, params.max_split_rows, _FIRST_CHECK)


@step
def _rescan(tree: Tree, layout: Layout, work: Workspace, params: Params) -> None:
    """Section 4.1: turn the leaves with the most errors into decision nodes."""
    state = tree.state[0]
    state.next_scan = state.n_rows + params.max_scan_period
    # A leaf needs more errors as the stream goes on, so a tree's size grows only like the fourth
    # root of its rows. Majority leaves are small and less accurate, so they are split sooner.
    least_errors = _ERRORS_TO_GROW * state.n_rows**0.75 * (1 if work.naive_bayes else 0.25)
    for _ in range(_GROWN_PER_SCAN):
        worst, most = NONE, least_errors
        for at in range(tree.buffers[NODES].used):
            if tree.nodes[at].kind == LEAF and tree.nodes[at].level < MAX_HEIGHT:
                errors = _minority(tree, at)
                if errors > most:
                    worst, most = at, errors
        if worst == NONE:
            break
        _wait(tree, layout, worst, NONE, work, params)


@step
def _try_cut(
    tree: Tree, layout: Layout, at: int, n: int, work: Workspace, space: SortSpace, params: Params
) -> None:
    """Step 2b: cut a numeric node if the Hoeffding bound allows it or its list is full."""
    state, node = tree.state[0], tree.nodes[at]
    points = space.points[sort_points(space, n)]
    cut, best, second = best_cut(points, n, work.by_class)
    bound = hoeffding_bound(layout.n_classes, params.delta, n)
    is_full = node.n_entries >= params.max_split_rows
    if not (best - second > bound or bound < params.tau or is_full):
        node.countdown = min(params.n_min, params.max_split_rows - node.n_entries)
    elif can_cut(tree, layout, at):
        if best - second > bound:
            state.n_cuts_by_bound += 1
        elif bound < params.tau:
            state.n_cuts_by_tie += 1
        else:
            state.n_cuts_by_full_list += 1
        for label in range(layout.n_classes):
            work.by_class[0, label] = work.by_class[1, label] = 0
        for i in range(n):
            side = int(points[i].value >= cut)
            work.by_class[side, points[i].label] += points[i].weight / ONE_ROW
        cut_node(tree, layout, at, cut, work)
        storage.drop_entries(tree, at)


@step
def _check(
    tree: Tree, layout: Layout, at: int, work: Workspace, space: SortSpace, params: Params
) -> None:
    """Look at a waiting node's list, and split, draw again or wait on."""
    node, points = tree.nodes[at], space.points[0]
    first_cut = min(params.n_min, params.max_split_rows)
    n = gather(tree, at, 0, space.points)
    varied = impure = False
    for i in range(1, n):
        varied |= points[i].value != points[0].value
        impure |= points[i].label != points[0].label
    if not varied:
        storage.drop_entries(tree, at)
        _wait(tree, layout, at, node.attribute, work, params)
    elif node.n_entries < first_cut and not (impure and layout.nominal[node.attribute]):
        node.countdown = first_cut - node.n_entries
    elif not impure:
        storage.drop_entries(tree, at)
        node.countdown = first_cut
    elif not layout.nominal[node.attribute]:
        _try_cut(tree, layout, at, n, work, space, params)
    elif open_branches(tree, layout, at):
        for i in range(n):
            tree.branches[node.branches + branch_of(points[i].value, node.n_branches)] -= 1
        storage.drop_entries(tree, at)


@kernel
def learn(
    tree: Tree,
    layout: Layout,
    rows: BinnedBatch,
    work: Workspace,
    space: SortSpace,
    params: Params,
    outputs: Array,
    row: int,
) -> int:
    """Learn from `row` on. Returns the batch's length, or the row at which room ran out."""
    state = tree.state[0]
    while not is_short_of_room(tree):
        row = count_rows(tree, layout, rows, work, outputs, row, state.next_scan)
        if row == rows.labels.size or is_short_of_room(tree):
            break
        at = work.cursor[0].node
        node = tree.nodes[at]
        if state.n_rows >= state.next_scan:
            _rescan(tree, layout, work, params)
        elif node.kind == DISCRETE:
            promote(tree, layout, at, rows.values[node.attribute, row], work)
        elif node.kind == WAITING:
            _check(tree, layout, at, work, space, params)
        elif node.kind == NEW and node.level < params.height:
            _wait(tree, layout, at, NONE, work, params)
        else:
            node.kind, node.countdown = LEAF, NEVER
    flush_all(tree, layout, rows, work)
    return row
