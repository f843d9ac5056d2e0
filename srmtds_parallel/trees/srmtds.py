"""The semi-random decision tree of Hu, Li, Wu and Wu (2007), sections 3 and 4.

NEW --(within the framework)--> WAITING --(cut point)--> BINARY
 |                                ^   `---(discrete)---> DISCRETE
 `--> LEAF -------(rescan)--------'
"""

from .._compile import inline, kernel, step
from .backlog import settle_all
from .counting import count_rows
from .cuts import best_cut, gather, hoeffding_bound, sort_points
from .framework import draw_attribute
from .layout import UNIT, Array, Layout, Rows
from .routing import branch_of
from .splitting import can_cut, cut_node, open_branches, promote
from .storage import (
    DISCRETE,
    LEAF,
    MAX_HEIGHT,
    NEVER,
    NEW,
    NODES,
    NONE,
    WAITING,
    Tree,
    drop_entries,
    is_short_of_room,
)
from .workspace import Workspace

_FIRST_LOOK = 32  # Rows. Enough to open a discrete node, or to see that an attribute is constant.
_GROWN_PER_SCAN = 8
_GROWTH_BAR = 0.06


@inline
def _minority(tree: Tree, at: int) -> float:
    """About how many of the rows that came to a leaf its majority class gets wrong."""
    total = most = 0.0
    for label in range(tree.counts.shape[1]):
        total += tree.counts[at, label]
        most = max(most, tree.counts[at, label])
    return float((NEVER - tree.nodes[at].countdown) * (1 - most / total)) if total else 0.0


@step
def _wait(tree: Tree, layout: Layout, at: int, other_than: int, work: Workspace) -> None:
    """Draw an attribute for a node and start its value list."""
    node, rules = tree.nodes[at], work.rules[0]
    attribute = draw_attribute(tree, layout, at, other_than, work)
    attribute = other_than if attribute == NONE else attribute
    if attribute == NONE:
        node.kind, node.countdown = LEAF, NEVER
    else:
        node.kind, node.attribute = WAITING, attribute
        node.countdown = min(rules.n_min, rules.max_split_rows, _FIRST_LOOK)


@step
def _rescan(tree: Tree, layout: Layout, work: Workspace) -> None:
    """Section 4.1: turn the leaves with the most errors into decision nodes."""
    state, rules = tree.state[0], work.rules[0]
    state.next_scan = state.n_rows + rules.max_scan_period
    # The bar rises with the stream, so a tree's size grows only like the fourth root of its rows.
    # Majority leaves cost little and know little, so they grow sooner.
    bar = _GROWTH_BAR * state.n_rows**0.75 * (1 if rules.bayes else 0.25)
    for _ in range(_GROWN_PER_SCAN):
        worst, most = NONE, bar
        for at in range(tree.pools[NODES].used):
            if tree.nodes[at].kind == LEAF and tree.nodes[at].level < MAX_HEIGHT:
                errors = _minority(tree, at)
                if errors > most:
                    worst, most = at, errors
        if worst == NONE:
            break
        _wait(tree, layout, worst, NONE, work)


@step
def _try_cut(tree: Tree, layout: Layout, at: int, n: int, work: Workspace) -> None:
    """Step 2b: cut a numeric node if the Hoeffding bound allows it or its list is full."""
    state, node, rules = tree.state[0], tree.nodes[at], work.rules[0]
    points = work.points[sort_points(work.points, n)]
    cut, best, second = best_cut(points, n, work.by_class)
    bound = hoeffding_bound(layout.n_classes, rules.delta, n)
    if not (best - second > bound or bound < rules.tau or node.n_entries >= rules.max_split_rows):
        node.countdown = min(rules.n_min, rules.max_split_rows - node.n_entries)
    elif can_cut(tree, layout, at):
        if best - second > bound:
            state.n_cuts_by_bound += 1
        elif bound < rules.tau:
            state.n_cuts_by_tie += 1
        else:
            state.n_cuts_by_full_list += 1
        for label in range(layout.n_classes):
            work.by_class[0, label] = work.by_class[1, label] = 0
        for i in range(n):
            work.by_class[int(points[i].value >= cut), points[i].label] += points[i].units / UNIT
        cut_node(tree, layout, at, cut, work)
        drop_entries(tree, at)


@step
def _check(tree: Tree, layout: Layout, at: int, work: Workspace) -> None:
    """Look at a waiting node's list, and split, draw again or wait on."""
    node, rules, points = tree.nodes[at], work.rules[0], work.points[0]
    first_check = min(rules.n_min, rules.max_split_rows)
    n = gather(tree, at, 0, work.points)
    varied = impure = False
    for i in range(1, n):
        varied |= points[i].value != points[0].value
        impure |= points[i].label != points[0].label
    if not varied:
        drop_entries(tree, at)
        _wait(tree, layout, at, node.attribute, work)
    elif node.n_entries < first_check and not (impure and layout.nominal[node.attribute]):
        node.countdown = first_check - node.n_entries
    elif not impure:
        drop_entries(tree, at)
        node.countdown = first_check
    elif not layout.nominal[node.attribute]:
        _try_cut(tree, layout, at, n, work)
    elif open_branches(tree, layout, at):
        for i in range(n):
            tree.branches[node.branches + branch_of(points[i].value, node.n_branches)] -= 1
        drop_entries(tree, at)


@kernel
def learn(tree: Tree, layout: Layout, rows: Rows, work: Workspace, answers: Array, row: int) -> int:
    """Learn from `row` on. Returns the batch's length, or the row at which room ran out."""
    state = tree.state[0]
    while not is_short_of_room(tree):
        row = count_rows(tree, layout, rows, work, answers, row)
        if row == rows.labels.size or is_short_of_room(tree):
            break
        at = work.cursor[0].node
        node = tree.nodes[at]
        if state.n_rows >= state.next_scan:
            _rescan(tree, layout, work)
        elif node.kind == DISCRETE:
            promote(tree, layout, at, rows.values[node.attribute, row], work)
        elif node.kind == WAITING:
            _check(tree, layout, at, work)
        elif node.kind == NEW and node.level < work.rules[0].height:
            _wait(tree, layout, at, NONE, work)
        else:
            node.kind, node.countdown = LEAF, NEVER
    settle_all(tree, layout, rows, work)
    return row
