"""One row through all SRMTDS trees."""

from typing import NamedTuple

from ..._compile import kernel
from ...support import Array
from ...trees.core import Layout, SortSpace, new_sort_space
from ...trees.counting.tree import new_counting_tree
from ...trees.counting.workspace import Workspace, new_workspace
from ...trees.simd.records import entry_reader
from .. import single_row
from ..single_row import CONTEXT, FIRST_TREE, NEEDS_REVIEW, NEEDS_ROOM, PREDICT, SCRATCH
from .growth import learn
from .state import STATE, Params


class Scratch(NamedTuple):
    work: Workspace
    space: SortSpace
    params: Params


_read_tree = entry_reader(new_counting_tree(0, 0, STATE, Layout.empty(), True))
_WORK, _PARAMS = new_workspace(Layout.empty(), True), Params(1, 1, 1.0, 1.0, 1, 1)
_read_scratch = entry_reader(Scratch(_WORK, new_sort_space(1), _PARAMS))


@kernel
def take_row(table: Array, label: int) -> int:
    context = single_row.read_context(table[CONTEXT])
    scratch = _read_scratch(table[SCRATCH])
    work, space, params = scratch.work, scratch.space, scratch.params
    first = single_row.begin_row(context, label)
    if first == NEEDS_REVIEW:
        return first
    for number in range(first, context.proportions.size):
        single_row.start_at_root(work.routes)
        work.cursor[0].n_predicted = 0
        tree = _read_tree(table[FIRST_TREE + number])
        outputs = context.outputs[number, : int(label == PREDICT)]
        if learn(tree, context.layout, context.rows, work, space, params, outputs, 0) == 0:
            context.stalled[0] = number
            return NEEDS_ROOM
    return single_row.end_row(context, label)
