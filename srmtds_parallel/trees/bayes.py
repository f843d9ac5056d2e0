"""Leaves that count: the majority class and Naive Bayes answers of section 3.2.

A *block* holds the counts of one class at one node, cell by cell. Cell 0 has their total, which
every attribute's cells add up to exactly.
"""

import math

import numpy as np

from .._compile import kernel, step
from .layout import N_INTERVALS, UNIT, Array, Layout, Rows
from .routing import route
from .storage import NONE, Tree
from .workspace import WINDOW, Workspace

FULL = 2**16 - 1
SMOOTHING = UNIT / 4  # Each class gets this much more, spread like the leaf's rows of any class.
_SAFE_FACTORS = 32  # So many likelihood ratios can be multiplied within the range of float64.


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


@step
def _add_evidence(tree: Tree, layout: Layout, cells: Array, at: int, work: Workspace) -> None:
    """Add to each class's score the logarithm of P(row | class) / P(row)."""
    n_classes, d = layout.n_classes, cells.size
    scores, table = work.by_class[0], work.by_attribute
    pooled_hits, pooled_known, factors = table[n_classes, 0], table[n_classes, 1], table[-1, 0]
    for a in range(d):
        pooled_hits[a] = pooled_known[a] = 0
    for label in range(n_classes):
        if tree.block_of[at, label] != NONE:
            block, hits, known = (
                tree.blocks[tree.block_of[at, label]],
                table[label, 0],
                table[label, 1],
            )
            total = block[0]
            for a in range(d):
                hits[a], known[a] = block[cells[a]], np.int32(total - block[layout.offsets[a]])
            for a in range(d):
                pooled_hits[a] += hits[a]
                pooled_known[a] += known[a]
    for a in range(d):  # A missing value, or one that is new here, is no evidence.
        usable = (cells[a] != layout.offsets[a]) & (pooled_hits[a] > 0)
        pooled_known[a] = pooled_known[a] / pooled_hits[a] if usable else 0.0
    for label in range(n_classes):
        if tree.block_of[at, label] != NONE:
            hits, known = table[label, 0], table[label, 1]
            for a in range(d):
                ratio = (hits[a] * pooled_known[a] + SMOOTHING) / (known[a] + SMOOTHING)
                factors[a] = ratio if pooled_known[a] > 0 else 1.0
            for start in range(0, d, _SAFE_FACTORS):
                product = 1.0
                for a in range(start, min(start + _SAFE_FACTORS, d)):
                    product *= factors[np.uint64(a)]
                scores[label] += math.log(product)


@step
def answer(tree: Tree, layout: Layout, cells: Array, at: int, work: Workspace, out: Array) -> None:
    """Write to `out` the class probabilities of a row that ends at node `at`."""
    scores, n_classes = work.by_class[0], layout.n_classes
    if work.rules[0].bayes and tree.nodes[at].has_statistics:
        for label in range(n_classes):
            scores[label] = 0
        _add_evidence(tree, layout, cells, at, work)
        top = -np.inf
        for label in range(n_classes):
            top = max(top, scores[label]) if tree.counts[at, label] > 0 else top
        for label in range(n_classes):
            count = tree.counts[at, label]
            scores[label] = count * math.exp(scores[label] - top) if count > 0 else 0.0
    else:
        for label in range(n_classes):
            scores[label] = tree.counts[at, label]
    total = 0.0
    for label in range(n_classes):
        total += scores[label]
    for label in range(n_classes):
        out[label] = scores[label] / total if total > 0 else 1 / n_classes


@kernel
def predict(tree: Tree, layout: Layout, rows: Rows, work: Workspace, answers: Array) -> None:
    """Fill `answers`, (n, classes). The tree is only read."""
    n = answers.shape[0]
    for start in range(0, n, WINDOW):
        stop = min(start + WINDOW, n)
        route(tree, layout, rows, start, stop - start, work)
        for row in range(start, stop):
            answer(tree, layout, rows.cells[row], work.reached[row - start], work, answers[row])
