"""How an adaptive tree learns a row, splits a leaf and restarts."""

import math

import numpy as np

from ..._compile import inline, kernel, step
from ..._types import Array
from ...trees.core.cuts import best_category, best_cut, gather, sort_points
from ...trees.core.layout import ONE_ROW, Layout
from ...trees.core.random import uniform, uniform_at
from ...trees.core.routing import WINDOW, descend, route, route_ahead
from ...trees.core.storage import (
    ENTRIES,
    LEAF,
    MAX_HEIGHT,
    NEW,
    NODES,
    NONE,
    STATISTICS,
    WAITING,
    Tree,
    add_entry,
    add_statistics,
    drop_entries,
    has_room,
    split_in_two,
)
from ...trees.simd.float32x4 import WIDTH
from ...trees.simd.hints import fetch_ahead
from .features import Features
from .softmax import backward, forward, is_wrong, start_model
from .state import AdaptiveWorkspace

_LONG_RUN = 20_000  # Rows.
# Rare errors come in clusters by chance, more often than their variance suggests.
_LEAST_VARIANCE = 0.06
_HEAVY = 16  # A row is heavy if it weighs more than so many mean rows.


@inline
def _candidate(tree: Tree, at: int, k: int) -> int:
    """The `k`th attribute that a waiting leaf may split on."""
    node = tree.nodes[at]
    if node.last_attribute < tree.entry_values.shape[1]:
        return int(min(k, node.last_attribute))
    return int(uniform_at(node.candidate_seed + k) * (node.last_attribute + 1))


@step
def _try_split(tree: Tree, layout: Layout, at: int, work: AdaptiveWorkspace) -> bool:
    """Split a leaf by the best of its candidates, if any helps. False if there is no room."""
    if not (has_room(tree, NODES, 2) and has_room(tree, STATISTICS, 1)):
        return False
    node = tree.nodes[at]
    best_gain, attribute, cut, n_above, n_known = 1e-9, NONE, 0.0, 0, 0
    for k in range(tree.entry_values.shape[1]):
        candidate, n = _candidate(tree, at, k), gather(tree, at, k, work.space.points)
        points = work.space.points[sort_points(work.space, n)]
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
    node.kind, node.errors = LEAF, node.errors / 2
    if attribute == NONE:
        return True

    is_nominal = layout.nominal[attribute]
    first = split_in_two(tree, at, attribute, cut, cut if is_nominal else np.inf)
    node.if_missing = first + (not is_nominal and 2 * n_above > n_known)
    # Both children start with the parent's model, so a split changes no answer.
    model, copy = tree.statistics_of[at, 0], add_statistics(tree, first + 1, 0)
    tree.statistics_of[at, 0], tree.statistics_of[first, 0] = NONE, model
    for i in range(tree.statistics.shape[1]):
        tree.statistics[copy, i] = tree.statistics[model, i]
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
    for buffer in range(tree.buffers.size):
        tree.buffers[buffer].used = tree.buffers[buffer].free = 0
    tree.buffers[NODES].used = 1
    root.kind, root.entries, tree.statistics_of[0, 0] = NEW, NONE, NONE
    root.first = root.if_missing = root.n_entries = root.errors = 0
    for label in range(tree.counts.shape[1]):
        tree.counts[0, label] = 0
    state.free_entry, state.growing, state.age = NONE, 1, 0
    state.n_restarts += 1


@inline
def _has_drifted(tree: Tree, wrong: bool, weight: float) -> bool:
    """Take in one outcome, and say whether recent error stands far above the long-run error.

    The step on a heavy row causes a run of errors, so such rows widen what counts as chance.
    """
    state = tree.state[0]
    state.age += 1
    recent_rate, long_rate = 2 / state.drift_window, 1 / _LONG_RUN
    if state.age < _LONG_RUN:
        recent_rate, long_rate = max(recent_rate, 1 / state.age), 1 / state.age
    state.recent_error += (wrong + 1e-9 - state.recent_error) * recent_rate
    state.long_error += (wrong + 1e-9 - state.long_error) * long_rate
    state.heaviness += (max(weight - _HEAVY, 0.0) ** 2 + 1e-30 - state.heaviness) * long_rate
    rise = state.recent_error - state.long_error
    variance = max(state.long_error * (1 - state.long_error) + 0.01, _LEAST_VARIANCE)
    variance *= 1 + state.heaviness
    is_far = rise * abs(rise) * state.drift_window > state.drift_threshold**2 * variance
    return bool(is_far and state.drift_threshold > 0 and state.age > 2 * state.drift_window)


@inline
def _answer(
    tree: Tree, features: Features, row: int, at: int, work: AdaptiveWorkspace, out: Array
) -> None:
    if tree.statistics_of[at, 0] != NONE:
        size = tree.statistics.shape[1] // (work.outputs.shape[1] // WIDTH)
        forward(tree.statistics[tree.statistics_of[at, 0]], size, features, row, work.outputs)
        for label in range(out.size):
            out[label] = work.outputs[0, label]
        return
    total = 0.0
    for label in range(out.size):
        total += tree.counts[at, label] + 1e-9
    for label in range(out.size):
        out[label] = (tree.counts[at, label] + 1e-9) / total


@step
def _start_or_split(tree: Tree, layout: Layout, at: int, work: AdaptiveWorkspace) -> bool:
    """Start a new root, or split a leaf whose list is full. False if there is no room."""
    node = tree.nodes[at]
    if node.kind == WAITING:
        return _try_split(tree, layout, at, work)
    if node.has_statistics:
        if not has_room(tree, STATISTICS, 1):
            return False
        start_model(tree.statistics[add_statistics(tree, at, 0)], layout.n_classes, work)
    node.kind = LEAF
    return True


@inline
def _collect(
    tree: Tree, layout: Layout, features: Features, row: int, at: int, wrong: bool
) -> None:
    """Add the row to a waiting leaf's list, or start a list once the leaf has erred enough.

    A heavy row's error counts by its weight, and a list that it starts begins with it: the list
    may be full before another row of so rare a class comes.
    """
    state, node, rows = tree.state[0], tree.nodes[at], features.rows
    weight = rows.weights[row] / ONE_ROW
    is_heavy_error = wrong and weight > _HEAVY
    node.errors += weight if is_heavy_error else wrong
    if node.kind != WAITING:
        has_erred_enough = node.errors > state.split_threshold * state.age
        if not (has_erred_enough and node.level < MAX_HEIGHT and layout.nominal.size):
            return
        node.kind, node.last_attribute = WAITING, layout.nominal.size - 1
        node.candidate_seed = math.floor(uniform(state) * 2.0**50)
        if not is_heavy_error:
            return
    entry = add_entry(tree, at, rows.labels[row], rows.weights[row])
    for k in range(tree.entry_values.shape[1]):
        tree.entry_values[entry, k] = rows.values[_candidate(tree, at, k), row]


@kernel
def learn(
    tree: Tree,
    layout: Layout,
    features: Features,
    work: AdaptiveWorkspace,
    answers: Array,
    row: int,
) -> int:
    """Answer and learn from `row` on. Returns early for want of room, or just after a restart."""
    state, rows, routes = tree.state[0], features.rows, work.routes
    window, longest = routes.window[0], work.space.points.shape[1]
    size = tree.statistics.shape[1] // (work.outputs.shape[1] // WIDTH)
    while row < rows.labels.size:
        if row >= window.stop:
            route_ahead(tree, layout, rows, row, routes)
            n_bytes = tree.buffers[STATISTICS].used * tree.statistics.strides[0]
            if n_bytes < 256 * (window.stop - row):  # Nearly all coefficients will be touched.
                fetch_ahead(tree.statistics, 0, n_bytes)
        at = descend(tree, rows.values, row, routes.reached[np.uint64(row - window.start)])
        node, label = tree.nodes[at], rows.labels[row]
        if label >= 0 and node.kind != LEAF:
            if node.kind == NEW or node.n_entries >= longest:
                if not _start_or_split(tree, layout, at, work):
                    break
                continue
            if not has_room(tree, ENTRIES, 1):
                break
        may_start_a_list = rows.weights[row] > _HEAVY * ONE_ROW and label >= 0 and state.growing
        if may_start_a_list and not has_room(tree, ENTRIES, 1):
            break
        _answer(tree, features, row, at, work, answers[row])
        row += 1
        if label < 0:
            continue
        tree.counts[at, label] += rows.weights[row - 1] / ONE_ROW
        state.n_rows += 1
        if node.has_statistics:
            wrong = is_wrong(work.outputs, label)
            backward(
                tree.statistics[tree.statistics_of[at, 0]],
                size,
                features,
                row - 1,
                work,
                state.learning_rate,
            )
            if state.growing:
                _collect(tree, layout, features, row - 1, at, wrong)
        else:
            wrong = answers[row - 1, label] < 0.5
        if _has_drifted(tree, wrong, rows.weights[row - 1] / ONE_ROW):
            _restart(tree)
            break
    return row


@kernel
def predict(
    tree: Tree, layout: Layout, features: Features, work: AdaptiveWorkspace, answers: Array
) -> None:
    n = answers.shape[0]
    for start in range(0, n, WINDOW):
        stop = min(start + WINDOW, n)
        route(tree, layout, features.rows, start, stop - start, work.routes)
        for row in range(start, stop):
            _answer(tree, features, row, work.routes.reached[row - start], work, answers[row])
