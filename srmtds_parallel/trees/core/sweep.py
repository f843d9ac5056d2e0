"""Routing many rows through a small tree: every split is tried on 256 rows at once.

Each row has a lane, which holds the *mark* of its node. A split's outcomes have adjacent marks, so
clipping a quantised value to a range and adding a number gives the new mark. That is work for every
split, where `routing.route` has work for every level, but it takes five wide instructions and reads
each column in order.

A row that ties with a cut stays at that node, and `descend` takes it on from there.
"""

from typing import NamedTuple

import numpy as np

from ..._compile import VECTOR_BYTES, inline, step
from ...support import Array
from ..simd import uint16x256
from ..simd.hints import CACHE_LINE, prefetch, unlikely
from ..simd.uint16x256 import WIDTH
from .kinds import BINARY, DISCRETE, LEAF
from .layout import BinnedBatch, Layout
from .quantising import quantise, quantiser
from .storage import NODES, Tree

_MOST_NODES = 40 * VECTOR_BYTES  # With more, dividing the rows among the nodes is faster.
_MOST_MARKS = 4 * _MOST_NODES
_LINES = 2 * WIDTH // CACHE_LINE  # Of one column in a tile.
_TILES_AHEAD = 2
_LARGEST = 2**16 - 1

# A row with the `mark` gets `clip(value - shift, low, high) + offset`. The first split that reads a
# column also fetches it for a later tile.
_FIELDS = ("mark", "attribute", "shift", "low", "high", "offset", "is_first")
_SPLIT = np.dtype([(name, "u2") for name in _FIELDS])


class SweepSpace(NamedTuple):
    splits: Array  # _SPLIT (_MOST_NODES,)
    mark_of: Array  # uint16 (_MOST_NODES,): by node
    node_of: Array  # uint16 (_MOST_MARKS,): by mark
    marks: Array  # uint16 (rows,)


def new_sweep_space(n_rows: int) -> SweepSpace:
    sizes = _MOST_NODES, _MOST_MARKS, n_rows
    return SweepSpace(np.empty(_MOST_NODES, _SPLIT), *(np.empty(n, np.uint16) for n in sizes))


@inline
def _give_mark(space: SweepSpace, mark: int, at: int, is_child: bool) -> None:
    space.node_of[mark] = at
    if is_child:
        space.mark_of[at] = mark


@step
def _list_splits(tree: Tree, layout: Layout, space: SweepSpace) -> int:
    """List the splits, parents first. Returns their number, or -1 if they need too many marks."""
    is_read, n_splits, n_marks = space.marks, 0, 1
    for a in range(layout.nominal.size):
        is_read[a] = False
    _give_mark(space, 0, 0, True)
    for at in range(tree.buffers[NODES].used):
        node, split = tree.nodes[at], space.splits[n_splits]
        if node.kind < BINARY:
            continue
        n_outcomes = node.n_branches + 1 if node.kind == DISCRETE else 3
        if n_marks + n_outcomes > _MOST_MARKS:
            return -1
        split.mark, split.attribute, split.offset = space.mark_of[at], node.attribute, n_marks
        split.is_first, is_read[node.attribute] = not is_read[node.attribute], True
        if node.kind == DISCRETE:
            split.shift, split.low, split.high = 0, 0, node.n_branches
            for branch in range(n_outcomes):
                child = tree.branches[node.branches + branch] if branch < node.n_branches else 0
                _give_mark(space, n_marks + branch, child if child > 0 else at, child > 0)
        elif layout.nominal[node.attribute]:  # The category becomes 0, and all others wrap round.
            split.shift, split.low, split.high = int(node.cut) + 1, 0, 1
            _give_mark(space, n_marks, node.first + 1, True)
            _give_mark(space, n_marks + 1, node.first, True)
        else:  # A shift of 1 wraps a missing value's 0 round to the top.
            origin, scale = quantiser(layout.edges, node.attribute)
            split.shift = node.if_missing != node.first
            tie = quantise(node.cut, origin, scale) - split.shift
            split.low, split.high = max(tie - 1, 0), min(tie + 1, _LARGEST)
            split.offset = n_marks + 1 - tie
            _give_mark(space, n_marks, node.first, True)
            _give_mark(space, n_marks + 1, at, False)
            _give_mark(space, n_marks + 2, node.first + 1, True)
        n_splits, n_marks = n_splits + 1, n_marks + n_outcomes
    return n_splits


@step
def sweep(
    tree: Tree, layout: Layout, rows: BinnedBatch, first: int, space: SweepSpace, reached: Array
) -> bool:
    """Fill `reached` for the rows from `first` on. False if `route` should do it after all."""
    n, quantised, marks = reached.size, rows.quantised, space.marks
    if n < max(WIDTH, layout.nominal.size) or tree.buffers[NODES].used > min(_MOST_NODES, 2 * n):
        return False
    n_splits = _list_splits(tree, layout, space)
    if n_splits < 0:
        return False
    for tile in range(0, n, WIDTH):
        start, lanes = min(tile, n - WIDTH), uint16x256.zeros()  # The last two tiles overlap.
        for k in range(n_splits):
            split = space.splits[k]
            at = split.attribute * quantised.shape[1] + first + start
            if unlikely(split.is_first != 0):
                for line in range(_LINES):
                    prefetch(quantised, 2 * (at + _TILES_AHEAD * WIDTH) + line * CACHE_LINE)
            values = uint16x256.load(quantised, at)
            new = uint16x256.clipped(values, split.shift, split.low, split.high, split.offset)
            lanes = uint16x256.replace(lanes, split.mark, new)
        uint16x256.store(marks, start, lanes)
    n_unsettled = n_tied = 0
    for i in range(n):
        reached[i] = at = space.node_of[marks[i]]
        marks[np.uint64(n_unsettled)] = i
        n_unsettled += tree.nodes[at].kind != LEAF
    for k in range(n_unsettled):  # These rows' own values will be compared or listed.
        node = tree.nodes[reached[marks[k]]]
        prefetch(rows.values, 8 * (node.attribute * rows.values.shape[1] + first + marks[k]))
        n_tied += node.kind == BINARY
    return n_tied < n // 8
