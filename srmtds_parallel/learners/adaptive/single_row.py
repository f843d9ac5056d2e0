"""One row through all adaptive trees."""

import numpy as np

from ..._compile import kernel
from ..._types import Array
from ...trees.core.layout import Layout, Rows
from ...trees.core.storage import is_short_of_room
from ..single_row import (
    CONTEXT,
    FIRST_TREE,
    NEEDS_REVIEW,
    NEEDS_ROOM,
    SCRATCH,
    begin_row,
    end_row,
    entry_reader,
    read_context,
    start_at_root,
)
from .features import Scaling, empty_features, fill_features
from .growth import learn_rows
from .state import new_adaptive_tree, new_workspace

_SCALING = Scaling.of(Layout.empty())
_NO_ROWS = Rows.unbinned(np.zeros((0, 1)), np.zeros(1, np.int32), np.zeros(1, np.uint16))
_read_tree = entry_reader(new_adaptive_tree(0, 0, Layout.empty(), True))
_read_scratch = entry_reader(
    (new_workspace(Layout.empty(), 1), _SCALING, empty_features(_SCALING, _NO_ROWS))
)


@kernel
def take_row(table: Array, label: int) -> int:
    context = read_context(table[CONTEXT])
    work, scaling, features = _read_scratch(table[SCRATCH])
    first = begin_row(context, label)
    if first == NEEDS_REVIEW:
        return first
    fill_features(scaling, features)
    for number in range(first, context.proportions.size):
        start_at_root(work.routes)
        tree = _read_tree(table[FIRST_TREE + number])
        learn_rows(tree, context.layout, features, work, context.answers[number], 0)
        if is_short_of_room(tree):
            context.stalled[0] = number
            return NEEDS_ROOM
    return end_row(context, label)
