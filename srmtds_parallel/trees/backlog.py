"""Rows whose cells have yet to be counted in their blocks.

In the order of the stream, each row meets a block that has left the fast caches. So a row only
joins a chain for its block, and the chains are counted one by one. Nothing changes by that, as
long as a node is settled before its blocks are used, and all are before a kernel returns.

The `i`th routed row is link `i + 1`, and a chain hangs from a link beyond those of the rows.
"""

import numpy as np

from .._compile import inline, step
from .bayes import add_row
from .layout import Layout, Rows
from .machine import CACHE_LINE, fetch_ahead, prefetch, unlikely
from .storage import NONE, Tree
from .workspace import WINDOW, Workspace

_AHEAD = 6  # Rows whose memory is on its way while one is counted.
_HEADS = WINDOW + 1


@step
def put_off(work: Workspace, start: int, stop: int) -> None:
    """Chain those of some links that are `owed` to a block. Blocks a window apart share a chain."""
    n_chains = work.cursor[0].n_chains
    for k in range(start, stop):
        block = work.owed[np.uint64(k)]
        if block != NONE:
            chain = np.uint64(block & (WINDOW - 1))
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
    start, width = work.cursor[0].routed_start - 1, rows.cells.strides[0]
    size = tree.blocks.strides[0]
    link = scout = links[0]
    lead, fetched = 0, NONE
    while link:
        if scout:
            prefetch(rows.cells, (start + scout) * width)
            prefetch(rows.cells, (start + scout + 1) * width - 1)
            if work.owed[scout] != fetched and size < CACHE_LINE * width:  # A row meets most.
                fetched = work.owed[scout]
                fetch_ahead(tree.blocks, fetched * size, (fetched + 1) * size)
            scout = links[scout]
        lead += 1
        if lead > _AHEAD:
            row = np.uint64(start + link)
            block = tree.blocks[np.uint32(work.owed[link])]
            add_row(block, layout, rows.cells[row], rows.units[row])
            link = links[link]


@inline
def settle(tree: Tree, layout: Layout, rows: Rows, work: Workspace, at: int) -> None:
    """Bring one node's blocks up to date."""
    spare = work.cursor[0].n_chains
    for label in range(layout.n_classes if spare else 0):
        block = tree.block_of[at, label]
        if block != NONE and work.chains[0, block & (WINDOW - 1)]:
            work.chains[1, spare] = block & (WINDOW - 1)
            _count_chains(tree, layout, rows, work, spare, spare + 1)


@inline
def settle_all(tree: Tree, layout: Layout, rows: Rows, work: Workspace) -> None:
    _count_chains(tree, layout, rows, work, 0, work.cursor[0].n_chains)
    work.cursor[0].n_chains = 0
