"""Deferred counting: rows are added to their histograms one histogram at a time.

In the order of the stream, each row meets a histogram that has left the fast caches. So a row only
joins a linked list, or chain, for its histogram, and the chains are counted later. The result is
the same if a node is flushed before its histograms are read, and all are before a kernel returns.

The `i`th routed row is link `i + 1`. The heads of the chains are links beyond those of the rows.
"""

import numpy as np

from ..._compile import inline, step
from ..core.layout import Layout, Rows
from ..core.routing import WINDOW
from ..core.storage import NONE, Tree
from ..simd.hints import CACHE_LINE, fetch_ahead, prefetch, unlikely
from .bayes import add_row
from .workspace import Workspace

_AHEAD = 6  # Rows that are prefetched while one is counted.
_HEADS = WINDOW + 1


@step
def defer(work: Workspace, start: int, stop: int) -> None:
    """Chain the links that have a target. Histograms that are WINDOW apart share a chain."""
    n_chains = work.cursor[0].n_chains
    for k in range(start, stop):
        histogram = work.targets[np.uint64(k)]
        if histogram != NONE:
            chain = np.uint64(histogram & (WINDOW - 1))
            last, work.chains[0, chain] = work.chains[0, chain], k
            if unlikely(last == 0):
                last, work.chains[1, n_chains] = _HEADS + np.int64(chain), chain
                n_chains += 1
            work.links[np.uint64(last)] = k
    work.cursor[0].n_chains = n_chains


@step
def _count_chains(
    tree: Tree, layout: Layout, rows: Rows, work: Workspace, first: int, stop: int
) -> None:
    """Join the chains listed in `work.chains[1, first:stop]` behind link 0, and count them."""
    links, last = work.links, np.uint16(0)
    for k in range(first, stop):
        chain = work.chains[1, k]
        if work.chains[0, chain]:
            links[last] = links[_HEADS + chain]
            last, work.chains[0, chain] = work.chains[0, chain], 0
    links[last] = 0
    start, width = work.routes.window[0].start - 1, rows.bins.strides[0]
    size = tree.statistics.strides[0]
    link = ahead = links[0]
    lead, fetched = 0, NONE
    while link:
        if ahead:
            prefetch(rows.bins, (start + ahead) * width)
            prefetch(rows.bins, (start + ahead + 1) * width - 1)
            if (
                work.targets[ahead] != fetched and size < CACHE_LINE * width
            ):  # A row touches most lines.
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
def flush(tree: Tree, layout: Layout, rows: Rows, work: Workspace, at: int) -> None:
    """Bring one node's histograms up to date."""
    spare = work.cursor[0].n_chains
    for label in range(layout.n_classes if spare else 0):
        histogram = tree.statistics_of[at, label]
        if histogram != NONE and work.chains[0, histogram & (WINDOW - 1)]:
            work.chains[1, spare] = histogram & (WINDOW - 1)
            _count_chains(tree, layout, rows, work, spare, spare + 1)


@inline
def flush_all(tree: Tree, layout: Layout, rows: Rows, work: Workspace) -> None:
    _count_chains(tree, layout, rows, work, 0, work.cursor[0].n_chains)
    work.cursor[0].n_chains = 0
