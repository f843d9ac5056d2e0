"""Leaves that count: the majority class and Naive Bayes answers of section 3.2.

A *block* holds the counts of one class at one node, cell by cell. Cell 0 has their total, which
every attribute's cells add up to exactly.
"""

import numpy as np

from .._compile import inline, kernel, step
from .layout import N_INTERVALS, UNIT, Array, Layout, Rows
from .machine import fetch_ahead, unlikely
from .routing import route
from .storage import NONE, Tree
from .workspace import WINDOW, Workspace

FULL = 2**16 - 1
SMOOTHING = UNIT / 4  # Each class gets this much more, spread like the leaf's rows of any class.
_STRIDE = 2.0**256  # More than any eight ratios can move a product.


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


@inline
def add_row(block: Array, layout: Layout, cells: Array, units: int) -> None:
    if unlikely(block[0] + units > FULL):
        halve(block, layout.offsets)
    block[0] += units
    for a in range(cells.size):
        block[cells[a]] += units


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
def _ratio(hits: float, rarity: float, share: float) -> float:
    """P(cell | class) / P(cell). A missing value, or one that is new here, is no evidence."""
    return (hits * rarity + SMOOTHING) * share if rarity > 0 else 1.0


@step
def _weigh_cell(tree: Tree, at: int, cell: int, missing: int, ratios: Array) -> None:
    """Fill one column of `ratios` for a node. `missing` is the cell's attribute's."""
    n_hits = n_known = 0
    for label in range(ratios.shape[0]):
        if tree.block_of[at, label] != NONE:
            counts = tree.blocks[np.uint32(tree.block_of[at, label])]
            n_hits += counts[np.uint32(cell)]
            n_known += counts[0] - counts[np.uint32(missing)]
    rarity = n_known / n_hits if n_hits and cell != missing else 0.0
    for label in range(ratios.shape[0]):
        if tree.block_of[at, label] != NONE:
            counts = tree.blocks[np.uint32(tree.block_of[at, label])]
            share = 1 / (np.int32(counts[0] - counts[np.uint32(missing)]) + SMOOTHING)
            ratios[label, np.uint32(cell)] = _ratio(counts[np.uint32(cell)], rarity, share)


@step
def _weigh_all_cells(tree: Tree, layout: Layout, at: int, work: Workspace) -> None:
    """The same for every cell, in vector loops that suppose that no value was missing here."""
    rarities = work.by_cell
    for cell in range(rarities.size):
        rarities[cell] = 0
    for label in range(layout.n_classes):
        if tree.block_of[at, label] != NONE:
            counts = tree.blocks[tree.block_of[at, label]]
            for cell in range(rarities.size):
                rarities[cell] += counts[cell]
    n_known = rarities[0]
    for cell in range(rarities.size):
        rarities[cell] = n_known / rarities[cell] if rarities[cell] > 0 else 0.0
    for label in range(layout.n_classes):
        if tree.block_of[at, label] != NONE:
            counts, ratios = tree.blocks[tree.block_of[at, label]], work.ratios[label]
            share = 1 / (counts[0] + SMOOTHING)
            for cell in range(rarities.size):
                ratios[cell] = _ratio(counts[cell], rarities[cell], share)


@inline
def _weigh_row(
    tree: Tree, layout: Layout, cells: Array, at: int, work: Workspace, whole: bool
) -> None:
    """Weigh a row's cells; after `_weigh_all_cells`, only those of attributes with gaps."""
    for a in range(cells.size):
        if not whole or work.by_cell[layout.offsets[a]] > 0:
            _weigh_cell(tree, at, cells[a], layout.offsets[a], work.ratios)


@inline
def _multiply(tree: Tree, at: int, cells: Array, work: Workspace, out: Array) -> None:
    """Naive Bayes from `work.ratios` of a row's cells.

    Each product is kept as a float and a count of factors of 2^256, so it cannot underflow.
    """
    scores, powers, top = work.by_class[0], work.by_class[1], -np.inf
    for label in range(out.size):
        score, power, ratios = tree.counts[at, label], 0.0, work.ratios[label]
        if tree.block_of[at, label] != NONE:
            for a in range(cells.size % 8):
                score *= ratios[cells[a]]
            for start in range(cells.size % 8, cells.size, 8):
                eight = 1.0
                for a in range(8):
                    eight *= ratios[cells[np.uint64(start + a)]]
                score *= eight
                if unlikely(score > _STRIDE):
                    score, power = score / _STRIDE, power + 1
                elif unlikely(score < 1 / _STRIDE):
                    score, power = score * _STRIDE, power - 1
        scores[label], powers[label] = score, power
        top = max(top, power) if score > 0 else top
    for label in range(out.size):
        if unlikely(powers[label] < top):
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
def _answer_group(
    tree: Tree, layout: Layout, cells: Array, group: Array, at: int, work: Workspace, answers: Array
) -> None:
    """Answer the rows in `group`, which all end at node `at`."""
    if not (work.rules[0].bayes and tree.nodes[at].has_statistics):
        for k in range(group.size):
            _normalise(tree.counts[at], answers[group[k]])
        return
    # Either way gives the same result. The first is less work unless categories are many.
    whole, has_gaps = 16 * group.size * cells.shape[1] > work.by_cell.size, False
    if whole:
        _weigh_all_cells(tree, layout, at, work)
        for a in range(cells.shape[1]):
            has_gaps |= work.by_cell[layout.offsets[a]] > 0
    for k in range(group.size):
        if has_gaps or not whole:
            _weigh_row(tree, layout, cells[group[k]], at, work, whole)
        _multiply(tree, at, cells[group[k]], work, answers[group[k]])


@inline
def answer(
    tree: Tree, layout: Layout, rows: Rows, row: int, at: int, work: Workspace, answers: Array
) -> None:
    """Write the class probabilities of one row, which ends at node `at`."""
    work.grouped[0] = 0
    _answer_group(tree, layout, rows.cells[row:], work.grouped[:1], at, work, answers[row:])


@kernel
def predict(tree: Tree, layout: Layout, rows: Rows, work: Workspace, answers: Array) -> None:
    """Fill `answers`, (n, classes). The tree is only read."""
    for first in range(0, answers.shape[0], WINDOW):
        n, start = min(WINDOW, answers.shape[0] - first), 0
        route(tree, layout, rows, first, n, work)
        fetch_ahead(rows.cells, first * rows.cells.strides[0], (first + n) * rows.cells.strides[0])
        while start < n:
            at, stop = work.reached[work.grouped[start]], start + 1
            while stop < n and work.reached[work.grouped[stop]] == at:
                stop += 1
            group = work.grouped[start:stop]
            _answer_group(tree, layout, rows.cells[first:], group, at, work, answers[first:])
            start = stop
