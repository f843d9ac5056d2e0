"""Growing one tree on the subsample, best split first, from histograms of the rows' sketches.

A cell of a histogram has the sum for all rows that its split keeps inside. A node's larger child
gets its histogram by subtraction.
"""

import numpy as np

from ..._compile import inline, step
from ...support import Array
from ..core import uniform
from ..simd.float32x4 import WIDTH, load, splat, store
from .booster import MAX_CELLS, TILE, Booster, Growing, Workspace

L2_PENALTY, LEAST_HESSIAN = np.float32(1.0), np.float32(0.5)
_LEAST_GAIN = np.float32(1e-4)
_CELL_BITS = np.int32(MAX_CELLS - 1)


@step
def _fill_histogram(work: Workspace, leaf: int, n_candidates: int, histogram: Array) -> None:
    """Fill a leaf's histogram and its totals."""
    subsample, growing, whole = work.subsample, work.growing, splat(0.0)
    for at in range(histogram.size):
        histogram[at] = 0
    for place in range(growing.leaves[leaf].start, growing.leaves[leaf].stop):
        i = growing.order[0, np.uint64(place)]
        sketch, cells = load(subsample.sketches, WIDTH * i), subsample.cells[i]
        whole += sketch
        for k in range(subsample.n_cells[i]):
            store(histogram, cells[k], load(histogram, cells[k]) + sketch)
    store(growing.totals, WIDTH * leaf, whole)
    for number in range(n_candidates):
        candidate = growing.candidates[number]
        start, stop = WIDTH * np.int64(candidate.start), WIDTH * np.int64(candidate.stop)
        if candidate.usual >= 0:
            rest = whole
            for at in range(start, stop, WIDTH):
                rest = rest - load(histogram, at)
            store(histogram, WIDTH * candidate.usual, rest)
        if not candidate.is_nominal:
            inside = splat(0.0)
            for at in range(start, stop, WIDTH):
                inside += load(histogram, at)
                store(histogram, at, inside)


@step
def _find_split(growing: Growing, leaf: int, histogram: Array, tie_breaker: int) -> None:
    """The loop vectorises as a maximum of integers: a gain's high bits, and then its cell."""
    h, x, y, z = growing.totals[leaf]
    unsplit = (x * x + y * y + z * z) / (h + L2_PENALTY)
    best, flips = np.int32(0), np.int32(tie_breaker)
    for cell in range(histogram.size // WIDTH if h >= 2 * LEAST_HESSIAN else 0):
        h_in, x_in = histogram[WIDTH * cell], histogram[WIDTH * cell + 1]
        y_in, z_in = histogram[WIDTH * cell + 2], histogram[WIDTH * cell + 3]
        h_out, x_out, y_out, z_out = h - h_in, x - x_in, y - y_in, z - z_in
        inside = (x_in * x_in + y_in * y_in + z_in * z_in) * (h_out + L2_PENALTY)
        outside = (x_out * x_out + y_out * y_out + z_out * z_out) * (h_in + L2_PENALTY)
        gain = (inside + outside) / ((h_in + L2_PENALTY) * (h_out + L2_PENALTY)) - unsplit
        is_allowed = (h_in >= LEAST_HESSIAN) & (h_out >= LEAST_HESSIAN) & (gain > _LEAST_GAIN)
        key = np.float32(gain).view(np.int32) & ~_CELL_BITS | (np.int32(cell) ^ flips)
        best = max(best, np.int32(key if is_allowed else 0))
    growing.leaves[leaf].gain = np.int32(best & ~_CELL_BITS).view(np.float32)
    growing.leaves[leaf].cell = (best ^ flips) & _CELL_BITS


@inline
def _partition(tiles: Array, work: Workspace, split: np.void, start: int, stop: int) -> int:
    """Put the rows inside the split first, each side still in order. Returns where they end."""
    order, outside, rows = work.growing.order[0], work.growing.order[1], work.subsample.rows
    n_inside, n_outside = np.uint64(start), np.uint64(0)
    a, low, span = split["attribute"], split["low"], split["span"]
    for place in range(start, stop):
        i = order[np.uint64(place)]
        b = tiles[rows[i] // np.uint32(TILE), a, rows[i] % np.uint32(TILE)]
        is_outside = np.uint64(np.uint8(b - low) > span)
        order[n_inside] = outside[n_outside] = i
        n_inside, n_outside = n_inside + np.uint64(1) - is_outside, n_outside + is_outside
    for place in range(n_outside):
        order[n_inside + np.uint64(place)] = outside[place]
    return int(n_inside)


@step
def grow_tree(
    booster: Booster, work: Workspace, n_drawn: int, n_candidates: int, splits: Array
) -> int:
    """Fill up to all of `splits`, and `gains` by attribute. Returns the number of leaves."""
    growing, leaves = work.growing, work.growing.leaves
    size = WIDTH * np.int64(growing.candidates[n_candidates - 1].stop) if n_candidates else 0
    tie_breaker = int(uniform(booster.state[0]) * MAX_CELLS)
    for a in range(growing.gains.size):
        growing.gains[a] = 0
    for i in range(n_drawn):
        growing.order[0, i] = i
    leaves[0].start, leaves[0].stop, leaves[0].histogram, leaves[0].split = 0, n_drawn, 0, 0
    _fill_histogram(work, 0, n_candidates, growing.histograms[:size])
    _find_split(growing, 0, growing.histograms[:size], tie_breaker)
    for new in range(1, splits.size):
        old, most = 0, np.float32(0)
        for leaf in range(new):
            if leaves[leaf].gain > most:
                old, most = leaf, leaves[leaf].gain
        if most == 0:
            return new
        cell, split = growing.cells[leaves[old].cell], splits[new]
        candidate = growing.candidates[cell.candidate]
        split.attribute, split.low, split.span = candidate.attribute, cell.low, cell.span
        split.parent, split.next_inside, split.next_outside = old, 0, 0
        growing.gains[split.attribute] += most
        if leaves[old].split == old:
            splits[old].next_outside = new
        else:
            splits[leaves[old].split].next_inside = new

        start, stop = leaves[old].start, leaves[old].stop
        middle = _partition(booster.sample.tiles, work, split, start, stop)
        is_inside_smaller = middle - start < stop - middle
        if not candidate.is_nominal and booster.bins[split.attribute, 0].n_rows < 0.5:
            top = split.low + split.span  # No value was missing, so those go with most rows.
            split.low = 1 if is_inside_smaller and top else 0
            split.span = top - split.low
        leaves[old].stop, leaves[new].start, leaves[new].stop = middle, middle, stop
        leaves[old].split = leaves[new].split = new
        if new == splits.size - 1:
            break

        small, large = (old, new) if is_inside_smaller else (new, old)
        leaves[large].histogram, whole = leaves[old].histogram, load(growing.totals, WIDTH * old)
        leaves[small].histogram = new
        of_small = growing.histograms[size * new :][:size]
        of_large = growing.histograms[size * leaves[large].histogram :][:size]
        _fill_histogram(work, small, n_candidates, of_small)
        store(growing.totals, WIDTH * large, whole - load(growing.totals, WIDTH * small))
        for at in range(size):
            of_large[at] -= of_small[at]
        _find_split(growing, small, of_small, tie_breaker)
        _find_split(growing, large, of_large, tie_breaker)
    return int(splits.size)
