"""How an adaptive tree learns a row, splits a leaf and restarts."""

import math

import numpy as np

from ..._compile import inline, kernel, step
from ...support import Array
from ...trees.core import ENTRIES, MAX_HEIGHT, NODES, NONE, STATISTICS, Tree, storage, uniform
from ...trees.core.cuts import best_category, best_cut, gather, sort_points
from ...trees.core.kinds import LEAF, NEW, WAITING
from ...trees.core.layout import ONE_ROW, BinnedBatch, Layout
from ...trees.core.routing import descend, route_ahead
from ...trees.simd.hints import fetch_ahead, unlikely
from .drift import watch_errors
from .features import Features
from .prediction import predict_by_counts
from .runs import plan_run, take_run
from .softmax import start_model
from .state import HEAVY, Workspace, candidate


@step
def _try_split(tree: Tree, layout: Layout, at: int, work: Workspace) -> bool:
    """Split a leaf by the best of its candidates, if any helps. False if there is no room."""
    if not (storage.has_room(tree, NODES, 2) and storage.has_room(tree, STATISTICS, 1)):
        return False
    node = tree.nodes[at]
    best_gain, attribute, cut, n_above, n_known = 1e-9, NONE, 0.0, 0, 0
    for k in range(tree.entry_values.shape[1]):
        drawn, n = candidate(tree, at, k), gather(tree, at, k, work.space.points)
        points = work.space.points[sort_points(work.space, n)]
        if layout.nominal[drawn]:
            value, gain = best_category(points, n, work.by_class)
        else:
            value, gain, _ = best_cut(points, n, work.by_class)
        if gain * n > best_gain and value == value:
            best_gain, attribute, cut, n_above, n_known = gain * n, drawn, value, 0, n
            for i in range(n):
                own = points[i].value
                is_second = own == cut if layout.nominal[drawn] else own >= cut
                n_above += is_second
    storage.drop_entries(tree, at)
    node.kind, node.errors = LEAF, node.errors / 2
    if attribute == NONE:
        return True

    is_nominal = layout.nominal[attribute]
    first = storage.split_in_two(tree, at, attribute, cut, cut if is_nominal else np.inf)
    node.if_missing = first + (not is_nominal and 2 * n_above > n_known)
    # Both children start with the parent's model, so a split changes no prediction.
    model, copy = tree.statistics_of[at, 0], storage.add_statistics(tree, first + 1, 0)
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
    for place in range(tree.buffers[STATISTICS].used):  # They may have learned later rows.
        for i in range(tree.statistics.shape[1]):
            tree.statistics[place, i] = 0
    for buffer in range(tree.buffers.size):
        tree.buffers[buffer].used = tree.buffers[buffer].free = 0
    tree.buffers[NODES].used = 1
    root.kind, root.entries, tree.statistics_of[0, 0] = NEW, NONE, NONE
    root.first = root.if_missing = root.n_entries = root.errors = 0
    for label in range(tree.counts.shape[1]):
        tree.counts[0, label] = 0
    state.free_entry, state.growing, state.age = NONE, 1, 0
    state.n_restarts += 1


@step
def _start_or_split(tree: Tree, layout: Layout, at: int, work: Workspace) -> bool:
    """Start a new root, or split a leaf whose list is full. False if there is no room."""
    node = tree.nodes[at]
    if node.kind == WAITING:
        return _try_split(tree, layout, at, work)
    if node.has_statistics:
        if not storage.has_room(tree, STATISTICS, 1):
            return False
        start_model(tree.statistics[storage.add_statistics(tree, at, 0)], layout.n_classes, work)
    node.kind = LEAF
    return True


@inline
def _list_row(tree: Tree, rows: BinnedBatch, row: int, at: int) -> None:
    entry = storage.add_entry(tree, at, rows.labels[row], rows.weights[row])
    for k in range(tree.entry_values.shape[1]):
        tree.entry_values[entry, k] = rows.values[candidate(tree, at, k), row]


@step
def _note_run(
    tree: Tree, layout: Layout, rows: BinnedBatch, work: Workspace, first: int, n: int
) -> None:
    """Count some rows at their leaves. A leaf that has erred enough starts a list of its rows.

    A heavy row's error counts by its weight, and a list that it starts begins with it: the list
    may be full before another row of so rare a class comes.
    """
    state, reached = tree.state[0], work.routes.reached[first - work.routes.window[0].start :]
    age, threshold = state.age, state.split_threshold
    may_grow = state.growing and tree.nodes[0].has_statistics
    for k in range(n):
        row, at, wrong = np.uint64(first + k), reached[k], work.is_wrong[k]
        if rows.labels[row] < 0:
            continue
        node, weight = tree.nodes[at], rows.weights[row] / ONE_ROW
        tree.counts[at, np.uint32(rows.labels[row])] += weight
        age += 1
        if not may_grow:
            continue
        is_heavy_error = unlikely(weight > HEAVY) and wrong
        node.errors += weight if is_heavy_error else wrong
        is_listed = node.kind == WAITING
        has_erred_enough = not is_listed and node.errors > threshold * (age - 1)
        if unlikely(has_erred_enough) and node.level < MAX_HEIGHT and layout.nominal.size:
            node.kind, node.last_attribute = WAITING, layout.nominal.size - 1
            node.candidate_seed = math.floor(uniform(state) * 2.0**50)
            is_listed = is_heavy_error
        if is_listed:
            _list_row(tree, rows, first + k, at)
    state.n_rows, state.age = state.n_rows + age - state.age, age


@kernel
def learn(
    tree: Tree, layout: Layout, features: Features, work: Workspace, outputs: Array, row: int
) -> int:
    """Predict and learn from `row` on. Returns early for want of room, or just after a restart."""
    state, rows, routes = tree.state[0], features.rows, work.routes
    window, longest = routes.window[0], work.space.points.shape[1]
    while row < rows.labels.size:
        if row >= window.stop:
            route_ahead(tree, layout, rows, row, routes)
            n_bytes = tree.buffers[STATISTICS].used * tree.statistics.strides[0]
            if n_bytes < 256 * (window.stop - row):  # Nearly all coefficients will be touched.
                fetch_ahead(tree.statistics, 0, n_bytes)
        at = descend(tree, rows.values, row, routes.reached[row - window.start])
        node, label, n = tree.nodes[at], rows.labels[row], 1
        if label >= 0 and node.kind != LEAF:
            if node.kind == NEW or node.n_entries >= longest:
                if not _start_or_split(tree, layout, at, work):
                    break
                continue
            if not storage.has_room(tree, ENTRIES, 1):
                break
        may_start_a_list = rows.weights[row] > HEAVY * ONE_ROW and label >= 0 and state.growing
        if may_start_a_list and not storage.has_room(tree, ENTRIES, 1):
            break
        if tree.statistics_of[at, 0] == NONE:  # Only a lone root can lack a model.
            predict_by_counts(tree, at, outputs[row])
            work.is_wrong[0] = label >= 0 and outputs[row, label] < 0.5
        else:
            n = plan_run(tree, features, work, row)
            take_run(tree, features, work, row, n, outputs)
        n_taken, has_drifted = watch_errors(tree, rows, work.is_wrong, row, n)
        _note_run(tree, layout, rows, work, row, n_taken)
        row += n_taken
        if has_drifted:
            _restart(tree)
            break
    return row
