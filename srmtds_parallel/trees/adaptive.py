"""The adaptive tree: leaves that learn, splits where they err, and a restart when errors jump.

Trees differ in temper, so that for any stream some learn at the right pace and the vote finds them.
"""

import math

import numpy as np

from .._compile import inline, kernel, step
from .chance import uniform, uniform_at
from .cuts import best_category, best_cut, gather, sort_points
from .features import Features
from .lanes import WIDTH
from .layout import UNIT, Array, Layout
from .machine import fetch_ahead
from .routing import descend, route, route_ahead
from .softmax import backward, forward, is_wrong, start_block
from .storage import (
    BLOCKS,
    ENTRIES,
    LEAF,
    MAX_HEIGHT,
    NEW,
    NODES,
    NONE,
    WAITING,
    Tree,
    add_block,
    add_entry,
    drop_entries,
    has_room,
    split_in_two,
)
from .workspace import WINDOW, Workspace

# Tree i has temper i modulo 10.
#   step:     the size of a gradient step
#   patience: a leaf splits once its errors pass this share of all the rows since the last restart
#   window:   the rows over which recent error is measured
#   alarm:    the standard errors by which that must pass the long-run error; 0 never restarts
TEMPER = ("step", "patience", "window", "alarm")
TEMPERS = [
    (1.0, 0.003, 150, 4),
    (0.3, 0.003, 1000, 5),
    (3.0, 0.003, 150, 4),
    (1.0, 0.03, 150, 8),
    (0.15, 0.0005, 150, 0),
    (3.0, 0.01, 300, 4),
    (0.3, 0.001, 1000, 8),
    (0.1, 1.0, 1000, 4),
    (3.0, 0.003, 150, 8),
    (0.5, 0.001, 150, 0),
]
_LONG_RUN = 20_000  # Rows.


def n_candidates(n_attributes: int) -> int:
    return min(n_attributes, int(1.5 * math.sqrt(n_attributes)) + 1)


@inline
def _candidate(tree: Tree, at: int, k: int) -> int:
    """A waiting leaf keeps only a random number, in `cut`, and the last attribute it could draw."""
    node = tree.nodes[at]
    if node.attribute < tree.entry_values.shape[1]:
        return int(min(k, node.attribute))
    return int(uniform_at(int(node.cut) + k) * (node.attribute + 1))


@step
def _try_split(tree: Tree, layout: Layout, at: int, work: Workspace) -> bool:
    """Split a leaf by the best of its candidates, if any helps. False if there is no room."""
    if not (has_room(tree, NODES, 2) and has_room(tree, BLOCKS, 1)):
        return False
    node = tree.nodes[at]
    best_gain, attribute, cut, n_above, n_known = 1e-9, NONE, 0.0, 0, 0
    for k in range(tree.entry_values.shape[1]):
        candidate, n = _candidate(tree, at, k), gather(tree, at, k, work.points)
        points = work.points[sort_points(work.points, n)]
        if layout.nominal[candidate]:
            value, gain = best_category(points, n, work.by_class)
        else:
            value, gain, _ = best_cut(points, n, work.by_class)
        if gain * n > best_gain and value == value:
            best_gain, attribute, cut, n_above, n_known = gain * n, candidate, value, 0, n
            for i in range(n):
                is_second = (
                    points[i].value == cut if layout.nominal[candidate] else points[i].value >= cut
                )
                n_above += is_second
    drop_entries(tree, at)
    node.kind, node.cut, node.errors = LEAF, 0.0, node.errors / 2
    if attribute == NONE:
        return True

    is_nominal = layout.nominal[attribute]
    first = split_in_two(tree, at, attribute, cut, cut if is_nominal else np.inf)
    node.if_missing = first + (not is_nominal and 2 * n_above > n_known)
    # Both children start with the parent's model, so a split changes no answer.
    block, copy = tree.block_of[at, 0], add_block(tree, first + 1, 0)
    tree.block_of[at, 0], tree.block_of[first, 0] = NONE, block
    for i in range(tree.blocks.shape[1]):
        tree.blocks[copy, i] = tree.blocks[block, i]
    for side in range(2):
        tree.nodes[first + side].kind = LEAF
        share = (n_above if side else n_known - n_above) / n_known
        for label in range(layout.n_classes):
            tree.counts[first + side, label] = share * tree.counts[at, label]
    return True


@step
def _restart(tree: Tree) -> None:
    """Back to a lone root. The arrays stay, for the new tree to grow into."""
    state, root = tree.state[0], tree.nodes[0]
    for pool in range(tree.pools.size):
        tree.pools[pool].used = tree.pools[pool].free = 0
    tree.pools[NODES].used = 1
    root.kind, root.entries, tree.block_of[0, 0] = NEW, NONE, NONE
    root.first = root.if_missing = root.n_entries = root.errors = 0
    for label in range(tree.counts.shape[1]):
        tree.counts[0, label] = 0
    state.free_entry, state.growing, state.age = NONE, 1, 0
    state.n_restarts += 1


@inline
def _has_drifted(tree: Tree, wrong: bool) -> bool:
    """Take in one outcome, and say whether recent error stands far above the long-run error."""
    state = tree.state[0]
    state.age += 1
    recent_rate, long_rate = 2 / state.window, 1 / _LONG_RUN
    if state.age < _LONG_RUN:
        recent_rate, long_rate = max(recent_rate, 1 / state.age), 1 / state.age
    state.recent_error += (wrong + 1e-9 - state.recent_error) * recent_rate
    state.long_error += (wrong + 1e-9 - state.long_error) * long_rate
    rise, variance = (
        state.recent_error - state.long_error,
        state.long_error * (1 - state.long_error),
    )
    is_far = rise * abs(rise) * state.window > state.alarm**2 * (variance + 0.01)
    return bool(is_far and state.alarm > 0 and state.age > 2 * state.window)


@inline
def _answer(tree: Tree, features: Features, row: int, at: int, work: Workspace, out: Array) -> None:
    if tree.block_of[at, 0] != NONE:
        size = tree.blocks.shape[1] // (work.sheets.shape[1] // WIDTH)
        forward(tree.blocks[tree.block_of[at, 0]], size, features, row, work.sheets)
        for label in range(out.size):
            out[label] = work.sheets[0, label]
        return
    total = 0.0
    for label in range(out.size):
        total += tree.counts[at, label] + 1e-9
    for label in range(out.size):
        out[label] = (tree.counts[at, label] + 1e-9) / total


@step
def _see_to(tree: Tree, layout: Layout, at: int, work: Workspace) -> bool:
    """Start a new root, or split a leaf whose list is full. False if there is no room."""
    node = tree.nodes[at]
    if node.kind == WAITING:
        return _try_split(tree, layout, at, work)
    if node.has_statistics:
        if not has_room(tree, BLOCKS, 1):
            return False
        start_block(tree.blocks[add_block(tree, at, 0)], layout.n_classes, work)
    node.kind = LEAF
    return True


@inline
def _note(tree: Tree, layout: Layout, features: Features, row: int, at: int, wrong: bool) -> None:
    """List the row if its leaf is waiting, or else start a list if the leaf has erred enough."""
    state, node, rows = tree.state[0], tree.nodes[at], features.rows
    node.errors += wrong
    if node.kind == WAITING:
        entry = add_entry(tree, at, rows.labels[row], rows.units[row])
        for k in range(tree.entry_values.shape[1]):
            tree.entry_values[entry, k] = rows.values[_candidate(tree, at, k), row]
    elif (
        node.errors > state.patience * state.age and node.level < MAX_HEIGHT and layout.nominal.size
    ):
        node.kind, node.attribute = WAITING, layout.nominal.size - 1
        node.cut = math.floor(uniform(state) * 2.0**50)


@inline
def learn_rows(
    tree: Tree, layout: Layout, features: Features, work: Workspace, answers: Array, row: int
) -> int:
    """Answer and learn from `row` on. Returns early for want of room, or just after a restart."""
    state, cursor, rows = tree.state[0], work.cursor[0], features.rows
    size, longest = tree.blocks.shape[1] // (work.sheets.shape[1] // WIDTH), work.points.shape[1]
    while row < rows.labels.size:
        if row >= cursor.routed_stop:
            route_ahead(tree, layout, rows, row, work)
            n_bytes = tree.pools[BLOCKS].used * tree.blocks.strides[0]
            if n_bytes < 256 * (cursor.routed_stop - row):  # Nearly all weights will be touched.
                fetch_ahead(tree.blocks, 0, n_bytes)
        at = descend(tree, rows.values, row, work.reached[np.uint64(row - cursor.routed_start)])
        node, label = tree.nodes[at], rows.labels[row]
        if label >= 0 and node.kind != LEAF:
            if node.kind == NEW or node.n_entries >= longest:
                if not _see_to(tree, layout, at, work):
                    break
                continue
            if not has_room(tree, ENTRIES, 1):
                break
        _answer(tree, features, row, at, work, answers[row])
        row += 1
        if label < 0:
            continue
        tree.counts[at, label] += rows.units[row - 1] / UNIT
        state.n_rows += 1
        if node.has_statistics:
            wrong = is_wrong(work.sheets, label)
            backward(tree.blocks[tree.block_of[at, 0]], size, features, row - 1, work, state.step)
            if state.growing:
                _note(tree, layout, features, row - 1, at, wrong)
        else:
            wrong = answers[row - 1, label] < 0.5
        if _has_drifted(tree, wrong):
            _restart(tree)
            cursor.restarted = True
            break
    return row


@kernel
def learn(
    tree: Tree, layout: Layout, features: Features, work: Workspace, answers: Array, row: int
) -> int:
    return learn_rows(tree, layout, features, work, answers, row)


@kernel
def predict(
    tree: Tree, layout: Layout, features: Features, work: Workspace, answers: Array
) -> None:
    n = answers.shape[0]
    for start in range(0, n, WINDOW):
        stop = min(start + WINDOW, n)
        route(tree, layout, features.rows, start, stop - start, work)
        for row in range(start, stop):
            _answer(tree, features, row, work.reached[row - start], work, answers[row])
