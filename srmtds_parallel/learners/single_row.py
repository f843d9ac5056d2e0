"""One row through all members and the vote, in one compiled call.

Handing a kernel the arrays of ten trees costs thirty times the work on one row. So their addresses
are written once into a *pointer table*, and each call passes only that. The table has an entry for
the `RowContext`, one for the learner's scratch arrays, and one for each tree.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .._compile import inline, kernel
from ..combiners.vote import MeanVote, weighted_mean
from ..support import Array
from ..trees.binning.encoding import fill_bins
from ..trees.binning.summary import StreamSummary, observe
from ..trees.core import BIN, N_INTERVALS, NONE, ONE_ROW, BinnedBatch, Layout, Routes, Tree
from ..trees.simd.records import ENTRY_BYTES, entry_reader, store_in_entry

CONTEXT, SCRATCH, FIRST_TREE = 0, 1, 2  # Entries of the table.
DONE, NEEDS_ROOM, NEEDS_REVIEW = -1, -2, -3  # What a kernel returns for a row to learn.
PREDICT = -1  # In place of a label. The kernel then returns the most likely class.


class RowContext(NamedTuple):
    summary: StreamSummary
    layout: Layout
    rows: BinnedBatch  # Just one.
    edges: Array  # Scratch for `fill_bins`.
    tile: Array  # Likewise.
    stalled: Array  # int64 (1,): the tree that needs room before the row can go on, or NONE
    outputs: Array  # float32 (trees, 1, classes)
    members: Array
    proportions: Array
    vote_rate: float
    starts: Array  # Scratch for `weighted_mean`.
    vote: Array  # float64 (1, classes)


def new_context(layout: Layout, summary: StreamSummary, vote: MeanVote) -> RowContext:
    d, shape = layout.n_attributes, (1, layout.n_classes)
    row = BinnedBatch(np.zeros((d, 1)), np.zeros(1, np.int32), np.full(1, ONE_ROW, np.uint16))
    return RowContext(
        summary=summary,
        layout=layout,
        rows=row._replace(quantised=np.zeros((d, 1), np.uint16), bins=np.zeros((1, d), BIN)),
        edges=np.zeros(N_INTERVALS, BIN),
        tile=np.zeros((d, 1), BIN),
        stalled=np.full(1, NONE),
        outputs=np.zeros((vote.proportions.size, *shape), np.float32),
        members=vote.members,
        proportions=vote.proportions,
        vote_rate=vote.learning_rate,
        starts=np.zeros(vote.members.size, np.int64),
        vote=np.zeros(shape),
    )


class SingleRow:
    """Valid until the members learn in any other way.

    Write a row into `context.rows.values`, and call `kernel(table, label)`.
    """

    def __init__(
        self,
        kernel: Callable[[Array, int], int],
        context: RowContext,
        scratch: tuple[Any, ...],
        trees: list[Tree],
        make_room: Callable[[Tree], Tree],
    ) -> None:
        self.kernel, self.context = kernel, context
        self._scratch, self._trees, self._make_room = scratch, trees, make_room  # Kept alive.
        self.table = np.zeros((FIRST_TREE + len(trees), ENTRY_BYTES // 8), np.uint64)
        for entry, item in zip(self.table, [context, scratch, *trees], strict=True):
            _write_entry(entry, item)

    def finish(self) -> None:
        """Make room until all trees have learned the row. Without a stalled tree, do nothing."""
        while (number := int(self.context.stalled[0])) != NONE:
            self._trees[number] = self._make_room(self._trees[number])
            _write_entry(self.table[FIRST_TREE + number], self._trees[number])
            self.kernel(self.table, int(self.context.rows.labels[0]))


@kernel
def _write_entry(entry: Array, item: tuple[Any, ...]) -> None:
    store_in_entry(entry, item)


read_context = entry_reader(new_context(Layout.empty(), StreamSummary.empty(), MeanVote([0])))


@inline
def begin_row(context: RowContext, label: int) -> int:
    """Bin the row, and return the first tree that has yet to see it.

    Returns NEEDS_REVIEW, with nothing changed, if the layout is due for one.
    """
    if context.stalled[0] != NONE:
        return int(context.stalled[0])
    rows, clock = context.rows, context.summary.clock[0]
    rows.labels[0] = label
    if label != PREDICT:
        if clock.n_rows >= clock.next_review:
            return NEEDS_REVIEW
        observe(context.summary, context.layout, rows.values, rows.labels, 0)
    layout = context.layout
    fill_bins(layout, rows.values, 0, 1, rows.quantised, context.edges, context.tile, rows.bins)
    return 0


@inline
def start_at_root(routes: Routes) -> None:
    """Mark the row as routed to the root, so that no tree routes it ahead."""
    routes.window[0].start = routes.reached[0] = 0
    routes.window[0].stop = 1


@inline
def end_row(context: RowContext, label: int) -> int:
    """Take the vote, if it is asked for or learns."""
    context.stalled[0], rows, vote, best = NONE, context.rows, context.vote, 0
    if label == PREDICT or context.vote_rate > 0:
        outputs, members, shares = context.outputs, context.members, context.proportions
        rate, starts = context.vote_rate, context.starts
        weighted_mean(outputs, members, shares, rows.labels, rows.weights, rate, starts, vote)
    for other in range(vote.shape[1]):
        best = other if vote[0, other] > vote[0, best] else best
    return best if label == PREDICT else DONE
