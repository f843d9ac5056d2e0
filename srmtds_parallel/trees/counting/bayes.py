"""Leaves that count: the majority class and Naive Bayes predictions of section 3.2.

A node's statistics are one histogram for each class, over the bins of all attributes. Bin 0 has the
total, which every attribute's bins add up to exactly.
"""

import numpy as np

from ..._compile import inline, kernel, reading_kernel, step
from ...support import Array
from ..core import N_INTERVALS, NONE, ONE_ROW, BinnedBatch, Layout, Tree
from ..core.routing import WINDOW, route
from ..simd.hints import fetch_ahead, unlikely
from .workspace import Workspace

FULL = 2**16 - 1
SMOOTHING = ONE_ROW / 4  # A prior of a quarter row, spread like the leaf's rows of all classes.
_STRIDE = 2.0**256  # More than any eight ratios can move a product.


@step
def add_scaled(source: Array, target: Array, start: int, stop: int, weight: int) -> bool:
    """Add `weight` to `target[start:stop]`, spread like `source`; false if that has nothing there.

    Rounding the running sum keeps the total exact.
    """
    total = 0
    for bin_id in range(start, stop):
        total += source[np.uint64(bin_id)]
    if total == 0:
        return False
    scale, running, given = weight / total, 0, 0
    for bin_id in range(start, stop):
        running += source[np.uint64(bin_id)]
        due = int(running * scale + 0.5)
        target[np.uint64(bin_id)] += due - given
        given = due
    return True


@step
def halve(histogram: Array, offsets: Array) -> None:
    """Make room in a full histogram. Naive Bayes uses only its shares, which stay the same."""
    for a in range(offsets.size - 1):
        odd = 0
        for bin_id in range(offsets[a], offsets[a + 1]):
            count = histogram[bin_id] + odd
            histogram[bin_id], odd = count >> 1, count & 1
    histogram[0] >>= 1


@inline
def add_row(histogram: Array, layout: Layout, bins: Array, weight: int) -> None:
    if unlikely(histogram[0] + weight > FULL):
        halve(histogram, layout.offsets)
    histogram[0] += weight
    for a in range(bins.size):
        histogram[bins[a]] += weight


@kernel
def move_intervals(histograms: Array, firsts: Array, overlaps: Array, shares: Array) -> None:
    """Share out the counts of the ten bins from each of `firsts` as the intervals overlap."""
    for m in range(firsts.size):
        for old in range(N_INTERVALS):
            total = 0.0
            for new in range(N_INTERVALS):
                total += overlaps[m, old, new]
            for new in range(N_INTERVALS):
                shares[old, new] = overlaps[m, old, new] / total
        for h in range(histograms.shape[0]):
            counts, moved = histograms[h, firsts[m] :], shares[N_INTERVALS]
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
    """P(bin | class) / P(bin). A missing value, or one that is new here, is no evidence."""
    return (hits * rarity + SMOOTHING) * share if rarity > 0 else 1.0


@step
def _fill_ratio(tree: Tree, at: int, bin_id: int, missing: int, ratios: Array) -> None:
    """Fill one column of `ratios` for a node. `missing` is that bin of the same attribute."""
    n_hits = n_known = 0
    for label in range(ratios.shape[0]):
        if tree.statistics_of[at, label] != NONE:
            counts = tree.statistics[np.uint32(tree.statistics_of[at, label])]
            n_hits += counts[np.uint32(bin_id)]
            n_known += counts[0] - counts[np.uint32(missing)]
    rarity = n_known / n_hits if n_hits and bin_id != missing else 0.0
    for label in range(ratios.shape[0]):
        if tree.statistics_of[at, label] != NONE:
            counts = tree.statistics[np.uint32(tree.statistics_of[at, label])]
            share = 1 / (np.int32(counts[0] - counts[np.uint32(missing)]) + SMOOTHING)
            ratios[label, np.uint32(bin_id)] = _ratio(counts[np.uint32(bin_id)], rarity, share)


@step
def _fill_all_ratios(tree: Tree, layout: Layout, at: int, work: Workspace) -> None:
    """Fill the ratios of every bin, in vector loops that suppose that no value was missing here."""
    rarities = work.by_bin
    for bin_id in range(rarities.size):
        rarities[bin_id] = 0
    for label in range(layout.n_classes):
        if tree.statistics_of[at, label] != NONE:
            counts = tree.statistics[tree.statistics_of[at, label]]
            for bin_id in range(rarities.size):
                rarities[bin_id] += counts[bin_id]
    n_known = rarities[0]
    for bin_id in range(rarities.size):
        rarities[bin_id] = n_known / rarities[bin_id] if rarities[bin_id] > 0 else 0.0
    for label in range(layout.n_classes):
        if tree.statistics_of[at, label] != NONE:
            counts, ratios = tree.statistics[tree.statistics_of[at, label]], work.ratios[label]
            share = 1 / (counts[0] + SMOOTHING)
            for bin_id in range(rarities.size):
                ratios[bin_id] = _ratio(counts[bin_id], rarities[bin_id], share)


@step
def _mend_gaps(tree: Tree, layout: Layout, at: int, work: Workspace) -> None:
    """After `_fill_all_ratios`, fill in again the attributes that had missing values here."""
    rarities = work.by_bin
    for a in range(layout.offsets.size - 1):
        missing, stop, n_known = layout.offsets[a], layout.offsets[a + 1], 0
        if rarities[missing] == 0:
            continue
        for bin_id in range(missing, stop):
            rarities[bin_id] = 0
        for label in range(layout.n_classes):
            if tree.statistics_of[at, label] != NONE:
                counts = tree.statistics[np.uint32(tree.statistics_of[at, label])]
                n_known += counts[0] - counts[missing]
                for bin_id in range(missing + 1, stop):
                    rarities[np.uint32(bin_id)] += counts[np.uint32(bin_id)]
        for bin_id in range(missing, stop):
            rarities[bin_id] = n_known / rarities[bin_id] if rarities[bin_id] > 0 else 0.0
        for label in range(layout.n_classes):
            if tree.statistics_of[at, label] != NONE:
                counts = tree.statistics[np.uint32(tree.statistics_of[at, label])]
                share = 1 / (np.int32(counts[0] - counts[missing]) + SMOOTHING)
                for bin_id in range(missing, stop):
                    work.ratios[label, bin_id] = _ratio(counts[bin_id], rarities[bin_id], share)


@inline
def _fill_row_ratios(
    tree: Tree, layout: Layout, bins: Array, at: int, work: Workspace, whole: bool
) -> None:
    """Fill the ratios of a row's bins; after `_fill_all_ratios`, only for attributes with gaps."""
    for a in range(bins.size):
        if not whole or work.by_bin[layout.offsets[a]] > 0:
            _fill_ratio(tree, at, bins[a], layout.offsets[a], work.ratios)


@inline
def _multiply(tree: Tree, at: int, bins: Array, work: Workspace, out: Array) -> None:
    """Naive Bayes from `work.ratios` of a row's bins.

    Each product is kept as a float and a count of factors of 2^256, so it cannot underflow.
    """
    scores, powers, top = work.by_class[0], work.by_class[1], -np.inf
    for label in range(out.size):
        score, power, ratios = tree.counts[at, label], 0.0, work.ratios[label]
        if tree.statistics_of[at, label] != NONE:
            for a in range(bins.size % 8):
                score *= ratios[bins[a]]
            for start in range(bins.size % 8, bins.size, 8):
                product = 1.0
                for a in range(8):
                    product *= ratios[bins[np.uint64(start + a)]]
                score *= product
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
def _predict_group(
    tree: Tree, layout: Layout, bins: Array, group: Array, at: int, work: Workspace, outputs: Array
) -> None:
    """Predict the rows in `group`, which all end at node `at`."""
    if not (work.naive_bayes and tree.nodes[at].has_statistics):
        for k in range(group.size):
            _normalise(tree.counts[at], outputs[group[k]])
        return
    # Either way gives the same result. The first is less work unless categories are many.
    whole, has_gaps = 16 * group.size * bins.shape[1] > work.by_bin.size, False
    if whole:
        _fill_all_ratios(tree, layout, at, work)
        for a in range(bins.shape[1]):
            has_gaps |= work.by_bin[layout.offsets[a]] > 0
    if has_gaps and 4 * group.size * bins.shape[1] > work.by_bin.size:
        _mend_gaps(tree, layout, at, work)
        has_gaps = False
    for k in range(group.size):
        if has_gaps or not whole:
            _fill_row_ratios(tree, layout, bins[group[k]], at, work, whole)
        _multiply(tree, at, bins[group[k]], work, outputs[group[k]])


@inline
def predict_row(
    tree: Tree,
    layout: Layout,
    rows: BinnedBatch,
    row: int,
    at: int,
    work: Workspace,
    outputs: Array,
) -> None:
    """Write the class probabilities of one row, which ends at node `at`."""
    work.routes.grouped[0] = 0
    _predict_group(tree, layout, rows.bins[row:], work.routes.grouped[:1], at, work, outputs[row:])


@reading_kernel
def predict(tree: Tree, layout: Layout, rows: BinnedBatch, work: Workspace, outputs: Array) -> None:
    """Fill `outputs`, (n, classes). The tree is only read."""
    reached, grouped = work.routes.reached, work.routes.grouped
    for first in range(0, outputs.shape[0], WINDOW):
        n, start = min(WINDOW, outputs.shape[0] - first), 0
        route(tree, layout, rows, first, n, work.routes)
        fetch_ahead(rows.bins, first * rows.bins.strides[0], (first + n) * rows.bins.strides[0])
        while start < n:
            at, stop = reached[grouped[start]], start + 1
            while stop < n and reached[grouped[stop]] == at:
                stop += 1
            group = grouped[start:stop]
            _predict_group(tree, layout, rows.bins[first:], group, at, work, outputs[first:])
            start = stop
