"""One row through all adaptive trees."""

from typing import NamedTuple

import numpy as np

from ..._compile import kernel
from ..._types import Array
from ...trees.core.layout import Layout, Rows
from ...trees.core.storage import is_short_of_room
from ...trees.simd.records import entry_reader
from ..single_row import (
    CONTEXT,
    FIRST_TREE,
    NEEDS_REVIEW,
    NEEDS_ROOM,
    SCRATCH,
    begin_row,
    end_row,
    read_context,
    start_at_root,
)
from .features import Features, Scaling, empty_features, fill_features
from .growth import learn
from .state import AdaptiveWorkspace, new_adaptive_tree, new_workspace


class Scratch(NamedTuple):
    work: AdaptiveWorkspace
    scaling: Scaling
    features: Features


_SCALING = Scaling.of(Layout.empty())
_NO_ROWS = Rows.unbinned(np.zeros((0, 1)), np.zeros(1, np.int32), np.zeros(1, np.uint16))
_read_tree = entry_reader(new_adaptive_tree(0, 0, Layout.empty(), True))
_read_scratch = entry_reader(
    Scratch(new_workspace(Layout.empty(), 1), _SCALING, empty_features(_SCALING, _NO_ROWS))
)


@kernel
def take_row(table: Array, label: int) -> int:
    context = read_context(table[CONTEXT])
    scratch = _read_scratch(table[SCRATCH])
    work, scaling, features = scratch.work, scratch.scaling, scratch.features
    first = begin_row(context, label)
    if first == NEEDS_REVIEW:
        return first
    fill_features(scaling, features)
    for number in range(first, context.proportions.size):
        start_at_root(work.routes)
        tree = _read_tree(table[FIRST_TREE + number])
        learn(tree, context.layout, features, work, context.answers[number], 0)
        if is_short_of_room(tree):
            context.stalled[0] = number
            return NEEDS_ROOM
    return end_row(context, label)
