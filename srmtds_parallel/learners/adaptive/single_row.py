"""One row through all adaptive trees."""

from typing import NamedTuple

import numpy as np

from ..._compile import kernel
from ...support import Array
from ...trees.core import BinnedBatch, Layout
from ...trees.core.storage import NONE, is_short_of_room
from ...trees.simd.records import entry_reader
from .. import single_row
from ..single_row import CONTEXT, FIRST_TREE, NEEDS_REVIEW, NEEDS_ROOM, SCRATCH
from .features import Features, Scaling, feature_shapes, fill_features, new_tile
from .growth import learn
from .state import Workspace, new_adaptive_tree, new_workspace


class Scratch(NamedTuple):
    work: Workspace
    scaling: Scaling
    features: Features
    tile: Array


def new_scratch(work: Workspace, scaling: Scaling, rows: BinnedBatch) -> Scratch:
    _, *own = (np.empty(*shape) for shape in feature_shapes(scaling, 1).values())
    return Scratch(work, scaling, Features(rows, scaling.slopes, *own), new_tile(scaling, 1))


_EMPTY = Layout.empty()
_read_tree = entry_reader(new_adaptive_tree(0, 0, _EMPTY, True))
_ONE_ROW = BinnedBatch.unlabelled(np.zeros((0, 1)))
_read_scratch = entry_reader(new_scratch(new_workspace(_EMPTY, 1), Scaling.of(_EMPTY), _ONE_ROW))


@kernel
def take_row(table: Array, label: int) -> int:
    context = single_row.read_context(table[CONTEXT])
    scratch = _read_scratch(table[SCRATCH])
    work, scaling, features = scratch.work, scratch.scaling, scratch.features
    first = single_row.begin_row(context, label)
    if first == NEEDS_REVIEW:
        return first
    if context.stalled[0] == NONE:
        fill_features(scaling, features, 0, 1, scratch.tile)
    for number in range(first, context.proportions.size):
        single_row.start_at_root(work.routes)
        tree = _read_tree(table[FIRST_TREE + number])
        learn(tree, context.layout, features, work, context.outputs[number], 0)
        if is_short_of_room(tree):
            context.stalled[0] = number
            return NEEDS_ROOM
    return single_row.end_row(context, label)
