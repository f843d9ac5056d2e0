"""Deferred counting: rows are added to their histograms one histogram at a time.

In the order of the stream, each row meets a histogram that has left the fast caches. So a row only
joins a linked list, or chain, for its histogram, and the chains are counted later. The result is
the same if a node is flushed before its histograms are read, and all are before a kernel returns.

The `i`th routed row is link `i + 1`. The heads of the chains are links beyond those of the rows.
"""

import numpy as np

from ..._compile import inline, step
from ...support import Array
from ..binning.encoding import PLANE, PLANES_PER_WORD, start_of_plane
from ..core import NONE, STATISTICS, WINDOW, BinnedBatch, Layout, Tree
from ..simd.hints import CACHE_LINE, fetch_ahead, prefetch, unlikely
from ..simd.uint16x32 import add_bits, add_nibble, drop_nibble, load, store, zeros
from .bayes import FULL, add_row, halve
from .workspace import HEADS, Workspace

_AHEAD = 6  # Rows or chains that are prefetched while one is counted.
_FULL_NIBBLE = 15


@inline
def defer(work: Workspace, link: int, histogram: int) -> None:
    """Histograms that are WINDOW apart share a chain."""
    chain = np.uint64(histogram & (WINDOW - 1))
    work.targets[np.uint64(link)] = histogram
    work.links[work.tails[chain]] = work.tails[chain] = link


@step
def _count_bins(tree: Tree, layout: Layout, rows: BinnedBatch, work: Workspace) -> None:
    links, start, width = work.links, work.routes.window[0].start - 1, rows.bins.strides[0]
    size = tree.statistics.strides[0]
    link = ahead = links[0]
    lead, fetched = 0, NONE
    while link:
        if ahead:
            prefetch(rows.bins, (start + ahead) * width)
            prefetch(rows.bins, (start + ahead + 1) * width - 1)
            # A row touches most lines of a small histogram.
            if work.targets[ahead] != fetched and size < CACHE_LINE * width:
                fetched = work.targets[ahead]
                fetch_ahead(tree.statistics, fetched * size, (fetched + 1) * size)
            ahead = links[ahead]
        lead += 1
        if lead > _AHEAD:
            row = np.uint64(start + link)
            histogram = tree.statistics[np.uint32(work.targets[link])]
            add_row(histogram, layout, rows.bins[row], rows.weights[row])
            link = links[link]


@inline
def _add_rows(histogram: Array, rows: BinnedBatch, work: Workspace, first: int, most: int) -> int:
    """Add up to `most` rows from link `first` on, while it is theirs. Returns the next link.

    Their bits are summed in nibbles, which stay in registers, and so the histogram is written once.
    """
    start = work.routes.window[0].start - 1
    n_words = rows.bits.shape[1]
    target = work.targets[first]
    n_planes, link = (histogram.size + PLANE - 1) // PLANE, first
    for word in range(0, n_words, PLANE):
        a, b, c, d, link = zeros(), zeros(), zeros(), zeros(), first
        for _ in range(most):
            bits = load(rows.bits, (start + link) * n_words + word)
            a, b = add_bits(a, bits, 0), add_bits(b, bits, 1)
            c, d = add_bits(c, bits, 2), add_bits(d, bits, 3)
            link = int(np.int64(work.links[np.uint64(link)]))
            if work.targets[np.uint64(link)] != target:
                break
        first_plane = word // PLANE * PLANES_PER_WORD
        for plane in range(first_plane, min(first_plane + PLANES_PER_WORD, n_planes)):
            at = start_of_plane(plane, histogram.size)
            store(histogram, at, add_nibble(load(histogram, at), a, rows.weights[0]))
            a, b, c, d = b, c, d, drop_nibble(a)
    return link


@step
def _count_bits(
    tree: Tree, layout: Layout, rows: BinnedBatch, work: Workspace, n_chains: int
) -> None:
    """Count rows by their bits, which needs all of them to weigh the same."""
    link, weight, size = int(np.int64(work.links[0])), rows.weights[0], tree.statistics.strides[0]
    k = _AHEAD
    while link:
        k += 1
        if k < n_chains:
            ahead = work.chains[k]
            fetch_ahead(tree.statistics, ahead * size, (ahead + 1) * size)
        target = work.targets[link]
        histogram = tree.statistics[np.uint32(target)]
        while work.targets[np.uint64(link)] == target:
            most = _FULL_NIBBLE
            if unlikely(histogram[0] + most * weight > FULL):
                if histogram[0] + weight > FULL:
                    halve(histogram, layout.offsets)
                most = min(most, (FULL - histogram[0]) // weight)
            link = _add_rows(histogram, rows, work, link, most)


@step
def _count_chains(
    tree: Tree, layout: Layout, rows: BinnedBatch, work: Workspace, first: int, stop: int
) -> None:
    """Join the chains from `first` to `stop` behind link 0, and count them."""
    links, last, n_chains = work.links, np.uint16(0), 0
    for chain in range(first, stop):
        work.chains[np.uint64(n_chains)] = chain
        n_chains += work.tails[np.uint64(chain)] < HEADS
    for k in range(n_chains):
        chain = work.chains[k]
        links[last] = links[HEADS + chain]
        last, work.tails[chain] = work.tails[chain], HEADS + chain
    links[last], work.targets[0] = 0, NONE
    if rows.bits.size:
        _count_bits(tree, layout, rows, work, n_chains)
    else:
        _count_bins(tree, layout, rows, work)


@inline
def flush(tree: Tree, layout: Layout, rows: BinnedBatch, work: Workspace, at: int) -> None:
    """Bring one node's histograms up to date."""
    for label in range(layout.n_classes if work.cursor[0].has_deferred else 0):
        chain = tree.statistics_of[at, label] & (WINDOW - 1)
        if work.tails[chain] < HEADS:
            _count_chains(tree, layout, rows, work, chain, chain + 1)


@inline
def flush_all(tree: Tree, layout: Layout, rows: BinnedBatch, work: Workspace) -> None:
    if work.cursor[0].has_deferred:
        _count_chains(tree, layout, rows, work, 0, min(tree.buffers[STATISTICS].used, WINDOW))
    work.cursor[0].has_deferred = False
