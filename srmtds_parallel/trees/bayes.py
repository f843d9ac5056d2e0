"""Leaves that count: the majority class and Naive Bayes answers of section 3.2.

A *block* holds the counts of one class at one node, cell by cell. Cell 0 has their total, which
every attribute's cells add up to exactly.
"""

import numpy as np

from .._compile import inline, kernel, step
from .layout import N_INTERVALS, UNIT, Array, Layout, Rows
from .routing import route
from .storage import NONE, Tree
from .workspace import WINDOW, Workspace

FULL = 2**16 - 1
SMOOTHING = UNIT / 4  # Each class gets this much more, spread like the leaf's rows of any class.
_STRIDE = 2.0**256
_SAFE_FACTORS = 24  # So many more ratios keep a product within the range of float64.


@step
def add_scaled(source: Array, target: Array, start: int, stop: int, units: int) -> bool:
    """Add `units` to `target[start:stop]`, spread like `source`; false if that has nothing there.

    Rounding the running sum keeps the total exact.
    """
    total = 0
    for cell in range(start, stop):
        total += source[np.uint64(cell)]
    if total == 0:
        return False
    scale, running, given = units / total, 0, 0
    for cell in range(start, stop):
        running += source[np.uint64(cell)]
        due = int(running * scale + 0.5)
        target[np.uint64(cell)] += due - given
        given = due
    return True


@step
def halve(block: Array, offsets: Array) -> None:
    """Make room in a full block. Its shares, which are all that Naive Bayes uses, stay the same."""
    for a in range(offsets.size - 1):
        odd = 0
        for cell in range(offsets[a], offsets[a + 1]):
            count = block[cell] + odd
            block[cell], odd = count >> 1, count & 1
    block[0] >>= 1


@kernel
def move_intervals(blocks: Array, firsts: Array, overlaps: Array, shares: Array) -> None:
    """Share out the counts of the ten cells from each of `firsts` as the intervals overlap."""
    for m in range(firsts.size):
        for old in range(N_INTERVALS):
            total = 0.0
            for new in range(N_INTERVALS):
                total += overlaps[m, old, new]
            for new in range(N_INTERVALS):
                shares[old, new] = overlaps[m, old, new] / total
        for block in range(blocks.shape[0]):
            counts, moved = blocks[block, firsts[m] :], shares[N_INTERVALS]
            for new in range(N_INTERVALS):
                moved[new] = 0
            for old in range(N_INTERVALS):
                for new in range(N_INTERVALS):
                    moved[new] += counts[old] * shares[old, new]
            running, given = 0.0, 0
            for new in range(N_INTERVALS):
                running += moved[new]
                counts[new] = int(running + 0.5) - given
                given = int(running + 0.5)


@inline
def _weigh_cell(tree: Tree, at: int, cell: int, missing: int, ratios: Array) -> None:
    """Fill `ratios` with P(cell | class) / P(cell) at a node. `missing` is the attribute's own."""
    n_hits = n_known = 0
    for label in range(ratios.size):
        if tree.block_of[at, label] != NONE:
            counts = tree.blocks[np.uint32(tree.block_of[at, label])]
            n_hits += counts[np.uint32(cell)]
            n_known += counts[0] - counts[np.uint32(missing)]
    rarity = n_known / n_hits if n_hits and cell != missing else 0.0
    for label in range(ratios.size):
        ratios[label] = 1.0  # A missing value, or one that is new here, is no evidence.
        if tree.block_of[at, label] != NONE and rarity:
            counts = tree.blocks[np.uint32(tree.block_of[at, label])]
            known = np.int32(counts[0] - counts[np.uint32(missing)])
            ratios[label] = (counts[np.uint32(cell)] * rarity + SMOOTHING) / (known + SMOOTHING)


@step
def _multiply(tree: Tree, at: int, cells: Array, work: Workspace, out: Array) -> None:
    """Naive Bayes from `work.ratios` of a row's cells.

    Each product is kept as a float and a count of factors of 2^256, so it cannot underflow.
    """
    scores, powers, top = work.by_class[0], work.by_class[1], -np.inf
    for label in range(out.size):
        score, power = tree.counts[at, label], 0.0
        if tree.block_of[at, label] != NONE:
            for start in range(0, cells.size, _SAFE_FACTORS):
                for a in range(start, min(start + _SAFE_FACTORS, cells.size)):
                    score *= work.ratios[cells[np.uint64(a)], label]
                while score > _STRIDE:
                    score, power = score / _STRIDE, power + 1
                while 0 < score < 1 / _STRIDE:
                    score, power = score * _STRIDE, power - 1
        scores[label], powers[label] = score, power
        top = max(top, power) if score > 0 else top
    for label in range(out.size):
        if powers[label] < top:
            scores[label] *= _STRIDE ** max(powers[label] - top, -3.0)
    _normalise(scores, out)


@inline
def _normalise(scores: Array, out: Array) -> None:
    total = 0.0
    for label in range(out.size):
        total += scores[label]
    for label in range(out.size):
        out[label] = scores[label] / total if total > 0 else 1 / out.size


@step
def answer(tree: Tree, layout: Layout, cells: Array, at: int, work: Workspace, out: Array) -> None:
    """Write to `out` the class probabilities of a row that ends at node `at`."""
    if work.rules[0].bayes and tree.nodes[at].has_statistics:
        for a in range(cells.size):
            _weigh_cell(tree, at, cells[a], layout.offsets[a], work.ratios[cells[a]])
        _multiply(tree, at, cells, work, out)
    else:
        _normalise(tree.counts[at], out)


@kernel
def predict(tree: Tree, layout: Layout, rows: Rows, work: Workspace, answers: Array) -> None:
    """Fill `answers`, (n, classes). The tree is only read."""
    d, is_bayes = layout.nominal.size, work.rules[0].bayes != 0
    for first in range(0, answers.shape[0], WINDOW):
        n, start = min(WINDOW, answers.shape[0] - first), 0
        route(tree, layout, rows, first, n, work)
        while start < n:
            at, stop = work.reached[work.grouped[start]], start + 1
            while stop < n and work.reached[work.grouped[stop]] == at:
                stop += 1
            # For a leaf with many rows, weighing each cell once is less work for the same result.
            is_tabled = is_bayes and tree.nodes[at].has_statistics != 0
            is_tabled &= (stop - start) * d > layout.offsets[d]
            for a in range(d if is_tabled else 0):
                for cell in range(layout.offsets[a], layout.offsets[a + 1]):
                    _weigh_cell(tree, at, cell, layout.offsets[a], work.ratios[cell])
            for k in range(start, stop):
                row = first + work.grouped[k]
                if is_tabled:
                    _multiply(tree, at, rows.cells[row], work, answers[row])
                else:
                    answer(tree, layout, rows.cells[row], at, work, answers[row])
            start = stop
