"""Growing one tree level by level, from histograms of the drawn rows' sketches.

Each level has new candidates, so a leaf that finds no split may find one at a later level.
"""

import math
from typing import Any

import numpy as np

from ..._compile import inline, step
from ...support import Array
from ..boosting.booster import TILE
from ..simd import uint8x128
from ..simd.float32x4 import WIDTH, four_zeros, load, load_like, store, two_zeros
from .booster import MAX_CELLS, SOFTMAX, Rows, Workspace
from .candidates import choose_candidates, set_bins, weigh_columns
from .forest import route
from .losses import sum_of

_LEAST_HESSIAN = np.float32(1e-3)
_BEST, _PRESENT, _UNSPLIT = range(3)


@inline
def _add_sketches(zeros: Any, width: int, bins: Array, work: Workspace, n_drawn: int) -> None:
    """Two candidates share a pass over the rows."""
    drawn, leaves, sketches, leaf_of = work.drawn, work.drawn_leaves, work.sketches, work.leaf_of
    for k in range(n_drawn):
        leaves[k] = width * leaf_of[drawn[k]]
    for c in range(0, work.candidates.size, 2):
        one, cell_of = bins[work.candidates[c].column], work.cell_of[c]
        sums = work.histograms[work.candidates[c].start :]
        if c + 1 == work.candidates.size:
            for k in range(n_drawn):
                at = np.int64(leaves[k]) + np.int64(cell_of[one[drawn[k]]])
                store(sums, at, load_like(zeros, sums, at) + load_like(zeros, sketches, width * k))
            return
        other, other_cell_of = bins[work.candidates[c + 1].column], work.cell_of[c + 1]
        other_sums = work.histograms[work.candidates[c + 1].start :]
        for k in range(n_drawn):
            row, leaf, sketch = drawn[k], np.int64(leaves[k]), load_like(zeros, sketches, width * k)
            at = leaf + np.int64(cell_of[one[row]])
            other_at = leaf + np.int64(other_cell_of[other[row]])
            store(sums, at, load_like(zeros, sums, at) + sketch)
            store(other_sums, other_at, load_like(zeros, other_sums, other_at) + sketch)


@step
def _fill_histograms(
    config: Any, rows: Rows, work: Workspace, n_drawn: int, size: int, stride: int
) -> None:
    """A cell of numbers also gets the sums of those before it."""
    histograms = work.histograms
    for at in range(size):
        histograms[at] = 0
    if config.loss == SOFTMAX:
        _add_sketches(four_zeros(), WIDTH, rows.bins, work, n_drawn)
    else:
        _add_sketches(two_zeros(), 2, rows.bins, work, n_drawn)
    for at in range(stride):
        work.totals[at] = 0
    for cell in range(work.candidates[0].n_cells):
        for at in range(0, stride, WIDTH):
            store(work.totals, at, load(work.totals, at) + load(histograms, cell * stride + at))
    for c in range(work.candidates.size):
        candidate = work.candidates[c]
        if not rows.columns[candidate.column].is_nominal:
            for at in range(
                candidate.start, candidate.start + (candidate.n_cells - 1) * stride, WIDTH
            ):
                store(histograms, at + stride, load(histograms, at + stride) + load(histograms, at))


@inline
def _gains_of_cell(width: int, penalty: float, cell: Array, work: Workspace, n_leaves: int) -> None:
    totals, gains, unsplit = work.totals, work.gains[_PRESENT], work.gains[_UNSPLIT]
    for leaf in range(n_leaves):
        inside, outside = np.float32(0), np.float32(0)
        h_in = cell[width * leaf]
        h_out = totals[width * leaf] - h_in
        for at in range(1, width):
            g_in = cell[width * leaf + at]
            g_out = totals[width * leaf + at] - g_in
            inside, outside = inside + g_in * g_in, outside + g_out * g_out
        of_in, of_out = h_in + np.float32(penalty), h_out + np.float32(penalty)
        gain = (inside * of_out + outside * of_in) / (of_in * of_out) - unsplit[leaf]
        gains[leaf] = (
            gain if (h_in >= _LEAST_HESSIAN) & (h_out >= _LEAST_HESSIAN) else np.float32(0)
        )


@inline
def _search(width: int, config: Any, work: Workspace, n_leaves: int) -> None:
    best, gains, choices = work.gains[_BEST], work.gains[_PRESENT], work.choices
    for leaf in range(n_leaves):
        squares = np.float32(0)
        for at in range(1, width):
            squares += work.totals[width * leaf + at] * work.totals[width * leaf + at]
        work.gains[_UNSPLIT, leaf] = squares / (work.totals[width * leaf] + config.penalty)
        best[leaf], choices[leaf] = config.least_gain, -1
    for c in range(work.candidates.size):
        for cell in range(work.candidates[c].n_cells - 1):
            sums = work.histograms[work.candidates[c].start + cell * width * n_leaves :]
            _gains_of_cell(width, config.penalty, sums, work, n_leaves)
            choice = np.int32(c * MAX_CELLS + cell)
            if config.is_symmetric:
                gains[0] = sum_of(gains, n_leaves)
            for leaf in range(1 if config.is_symmetric else n_leaves):
                is_better = gains[leaf] > best[leaf]
                choices[leaf] = choice if is_better else choices[leaf]
                best[leaf] = gains[leaf] if is_better else best[leaf]


@step
def _find_splits(config: Any, work: Workspace, n_leaves: int) -> None:
    """Fill `choices` and the best gains for each leaf, or in place 0 for a symmetric level."""
    if config.loss == SOFTMAX:
        _search(WIDTH, config, work, n_leaves)
    else:
        _search(2, config, work, n_leaves)


@inline
def _link(splits: Array, work: Workspace, old: int, new: int) -> None:
    """Let the last split on the way to leaf `old` lead to the one that makes leaf `new`."""
    if work.last_splits[old] == old:
        splits[old].next_outside = new
    else:
        splits[work.last_splits[old]].next_inside = new
    work.last_splits[old] = work.last_splits[new] = new


@step
def _split_level(
    config: Any, state: Any, columns: Array, tree: Any, splits: Array, work: Workspace, stride: int
) -> None:
    n_chosen, best = 1 if config.is_symmetric else np.int64(tree.n_leaves), work.gains[_BEST]
    least = np.float32(0)
    for leaf in range(n_chosen):
        least = max(least, config.selectivity * best[leaf])
    for leaf in range(n_chosen):
        if work.choices[leaf] < 0 or best[leaf] < least or tree.n_leaves >= config.max_leaves:
            continue
        split, (c, cell) = splits[tree.n_splits], divmod(work.choices[leaf], MAX_CELLS)
        set_bins(split, state, columns, work, c, cell, stride)
        split.parent, split.next_inside, split.next_outside = leaf, 0, 0
        work.merits[split.attribute] += math.sqrt(best[leaf] / state.gain_by_chance)
        if not config.is_symmetric:
            _link(splits, work, leaf, int(np.int64(tree.n_splits)))
        tree.n_leaves += tree.n_leaves if config.is_symmetric else 1
        tree.n_splits += 1


@step
def grow_tree(
    config: Any, state: Any, rows: Rows, tree: Any, splits: Array, work: Workspace, n_drawn: int
) -> None:
    """Fill `splits` from their start, and put the leaf of every row into `leaf_of`."""
    tree.n_splits, tree.n_leaves, tree.is_symmetric = 1, 1, config.is_symmetric
    blank, work.last_splits[0] = splits[0], 0
    blank.attribute = blank.low = blank.span = blank.parent = 0
    blank.next_inside = blank.next_outside = 0
    for i in range(work.leaf_of.size):
        work.leaf_of[i] = 0
    if not rows.columns.size:
        return
    weigh_columns(work)
    for _ in range(config.n_levels):
        n_leaves, n_before = int(np.int64(tree.n_leaves)), int(np.int64(tree.n_splits))
        n_padded = (n_leaves + 7) & -8 if n_leaves > 4 else (n_leaves + 1) & -2  # Whole vectors.
        stride = n_padded * work.sketches.shape[1]
        size = choose_candidates(config.n_cells, state, rows.columns, work, stride)
        _fill_histograms(config, rows, work, n_drawn, size, stride)
        _find_splits(config, work, n_padded)
        _split_level(config, state, rows.columns, tree, splits, work, stride)
        for start in range(0, work.leaf_of.size, TILE):
            leaves = uint8x128.load(work.leaf_of, start)
            uint8x128.store(
                work.leaf_of, start, route(tree, splits, n_before, leaves, rows.bins, start)
            )
        if tree.n_leaves >= config.max_leaves:
            return
