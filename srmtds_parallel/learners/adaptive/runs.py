"""Runs: rows whose leaves are known in advance, since none of them can cause a split.

The leaf models learn a whole run first, and the tree takes note of its errors afterwards. Only each
leaf's own rows must then stay in order. A row has to wait for the one before it at every stage of
the softmax, so rows are taken in *rounds*: first each leaf's first, then each leaf's second. The
rows of a round go through each stage together, and the processor overlaps them.
"""

import numpy as np

from ..._compile import inline, step
from ...support import Array
from ...trees.core import ENTRIES, ONE_ROW, WAITING, WINDOW, Tree, descend
from ...trees.simd.float32x4 import WIDTH
from ...trees.simd.hints import CACHE_LINE, fetch_ahead, prefetch
from ...trees.simd.records import copy_record
from .features import BINS, Features
from .softmax import backward, is_wrong, normalise, sum_terms
from .state import HEAVY, N_ACTIVATIONS, Workspace, candidate

# Bytes. Such a model has left the fast caches by the next round, so its rows are taken together.
_LARGE_MODEL = 2**16
_LONGEST_RUN = 1024  # Rows. They are taken out of order, and so must stay in the fast caches.


@inline
def _slot(place: int) -> np.uint64:
    """A model's slot in `work.tallies`. Two models that share one only make a run shorter."""
    return np.uint64(place & (WINDOW - 1))


@step
def plan_run(tree: Tree, features: Features, work: Workspace, first: int) -> int:
    """List the rows from `first` on in `work.turns[0]`, and return their number.

    The first row's leaf must have a model, and room for the row. A later row joins the run unless
    its leaf's list, or all the room for lists, may be full by then.
    """
    state, rows, window = tree.state[0], features.rows, work.routes.window[0]
    entries, longest = tree.buffers[ENTRIES], work.space.points.shape[1]
    room = entries.size - entries.used + entries.free
    bar = np.float32(state.split_threshold * state.age * 0.999 - 1 if state.growing else np.inf)
    reached = work.routes.reached[first - window.start :]
    n = 0
    stop = min(window.stop - first, _LONGEST_RUN)
    while n < stop:
        row, at = np.uint64(first + n), reached[np.uint64(n)]
        if tree.nodes[at].kind > WAITING:
            reached[np.uint64(n)] = at = np.uint32(descend(tree, rows.values, first + n, at))
        node, place = tree.nodes[at], tree.statistics_of[at, 0]
        n_earlier = work.tallies[_slot(place)]
        if rows.labels[row] >= 0:
            may_wait = (node.kind == WAITING) | (node.errors + np.float32(n_earlier) > bar)
            room -= may_wait
            may_be_full = may_wait & ((room < 0) | (node.n_entries + n_earlier >= longest))
            if may_be_full | (rows.weights[row] > HEAVY * ONE_ROW):
                if n:
                    break
                stop = 1
            work.tallies[_slot(place)] = n_earlier + 1
        turn = work.turns[0, np.uint64(n)]
        turn.row, turn.place, turn.round = n, place, n_earlier
        n += 1
    return n


@inline
def _fetch_rows(array: Array, start: int, stop: int) -> None:
    fetch_ahead(array, start * array.strides[0], stop * array.strides[0] + CACHE_LINE)


@inline
def _fetch_listed(tree: Tree, features: Features, row: int, at: int) -> None:
    """The values that a waiting leaf will list, while its model is still at work."""
    values = features.rows.values
    for k in range(tree.entry_values.shape[1] if tree.nodes[at].kind == WAITING else 0):
        prefetch(values, 8 * (candidate(tree, at, k) * values.shape[1] + row))


@step
def _touch_vectors(model: Array, lanes: int, features: Features, row: int) -> float:
    """Read those of a large model's that a row needs, each in order, as memory is fastest so."""
    total = np.float32(0)
    for i in range(features.n_bins[row]):
        vector = model[lanes * (BINS + features.rows.bins[row, i]) :]
        for lane in range(0, lanes, CACHE_LINE // 4):
            total += vector[np.uint64(lane)]
    return float(total)


@step
def _sort_turns(work: Workspace, n: int, by_model: bool) -> None:
    """A stable sort from `work.turns[0]` into `work.turns[1]`. It clears the tallies."""
    turns, tallies, n_keys = work.turns[0], work.tallies, 0
    for k in range(n):
        tallies[_slot(turns[k].place)] = 0
    for k in range(n):
        turns[k].round = _slot(turns[k].place) if by_model else turns[k].round
        tallies[turns[k].round] += 1
        n_keys = max(n_keys, turns[k].round + 1)
    start = 0
    for key in range(n_keys):
        tallies[key], start = start, start + tallies[key]
    for k in range(n):
        copy_record(work.turns[1, tallies[turns[k].round]], turns[k])
        tallies[turns[k].round] += 1
    for key in range(n_keys):
        tallies[key] = 0


@inline
def _take_turns(
    tree: Tree,
    features: Features,
    work: Workspace,
    first: int,
    n: int,
    most: int,
    outputs: Array,
    lanes: int,
) -> None:
    """Update up to `most` leaf models of a round at once."""
    turns, activations, size, start = work.turns[1], work.activations, N_ACTIVATIONS * lanes, 0
    labels, rate = features.rows.labels, tree.state[0].learning_rate
    reached = work.routes.reached[first - work.routes.window[0].start :]
    while start < n:
        group, n_together = turns[np.uint64(start) :], 0
        while n_together < min(most, n - start):
            turn = group[np.uint64(n_together)]
            if turn.round != group[0].round:
                break
            model = tree.statistics[turn.place]
            if most == 1:
                _touch_vectors(model, lanes, features, first + turn.row)
            sum_terms(model, lanes, features, first + turn.row, activations, n_together * size)
            n_together += 1
        for k in range(n_together):
            normalise(tree.statistics[group[k].place], lanes, activations, k * size)
        for k in range(n_together):
            row = first + group[k].row
            label, output = labels[np.uint64(row)], outputs[np.uint64(row)]
            for lane in range(min(output.size, lanes)):
                output[lane] = activations[np.uint64(k * size + lane)]
            if label >= 0:
                _fetch_listed(tree, features, row, reached[group[k].row])
                work.is_wrong[group[k].row] = is_wrong(activations, k * size, lanes, label)
                model = tree.statistics[group[k].place]
                backward(model, lanes, features, row, work, k * size, rate)
        start += n_together


@step
def _take_narrow_turns(
    tree: Tree, features: Features, work: Workspace, first: int, n: int, most: int, outputs: Array
) -> None:
    """`_take_turns` with a constant number of lanes, so that the compiler drops their loops."""
    _take_turns(tree, features, work, first, n, most, outputs, WIDTH)


@step
def _take_wide_turns(
    tree: Tree, features: Features, work: Workspace, first: int, n: int, most: int, outputs: Array
) -> None:
    _take_turns(tree, features, work, first, n, most, outputs, work.n_lanes)


@inline
def take_run(
    tree: Tree, features: Features, work: Workspace, first: int, n: int, outputs: Array
) -> None:
    """Predict the rows that `plan_run` has listed, and let the models learn those with a label."""
    is_large = tree.statistics.strides[0] > _LARGE_MODEL
    most = 1 if is_large else work.activations.size // (N_ACTIVATIONS * work.n_lanes)
    if n > 1:
        _fetch_rows(features.rows.bins, first, first + n)
        _fetch_rows(features.scores, first, first + n)
        _fetch_rows(features.n_bins, first, first + n)
        _fetch_rows(features.norms, first, first + n)
        _fetch_rows(outputs, first, first + min(n, _LONGEST_RUN // work.n_lanes * 16))
    _sort_turns(work, n, is_large)
    if work.n_lanes == WIDTH:
        _take_narrow_turns(tree, features, work, first, n, most, outputs)
    else:
        _take_wide_turns(tree, features, work, first, n, most, outputs)
