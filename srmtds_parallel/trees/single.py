"""One row through every tree in one call.

Handing a kernel the arrays of ten trees costs thirty times the work on one row. So their addresses
are written once into a *parcel* of bytes, and each call passes only that. Whoever packs a parcel
must keep the arrays alive, and pack again whenever one is replaced.
"""

from typing import Any, NamedTuple

import numba
import numpy as np
from numba.extending import intrinsic

from .._compile import inline, kernel
from . import adaptive, adaptive_memory, srmtds
from .binning import Binner, Watch, encode, observe
from .features import Features, Scaling, describe, empty_features
from .layout import Array, Layout
from .storage import Tree, is_short_of_room, new_tree
from .vote import combine
from .workspace import RULES, Workspace, new_workspace

PLACE_BYTES = 4096  # Place 0 of a parcel has the desk, and the others a tree each.
DONE, NEEDS_REVIEW = -1, -2


class Desk(NamedTuple):
    """Everything but the trees, with room for one row."""

    watch: Watch
    layout: Layout
    work: Workspace
    scaling: Scaling
    features: Features
    bins: Array
    answers: Array  # float32 (trees, 1, classes)
    weights: Array
    vote: Array  # float64 (1, classes)
    vote_rate: float


def new_desk(binner: Binner, work: Workspace, weights: Array, vote_rate: float) -> Desk:
    layout, d = binner.layout, binner.layout.nominal.size
    rows = binner.empty_rows(np.zeros((d, 1)), np.zeros(1, np.int32), np.zeros(1, np.uint16))
    scaling, vote = Scaling.of(layout), np.zeros((1, layout.n_classes))
    features, answers = empty_features(scaling, rows), np.zeros((weights.size, *vote.shape), "f4")
    bins = np.zeros((d, 1), rows.cells.dtype)
    return Desk(
        binner.watch, layout, work, scaling, features, bins, answers, weights, vote, vote_rate
    )


def _address(context: Any, builder: Any, parcel_type: Any, parcel: Any, kind: Any) -> Any:
    data = context.make_array(parcel_type)(context, builder, parcel).data
    return builder.bitcast(data, context.get_value_type(kind).as_pointer())


def _put(_: Any, place: Any, item: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        assert context.get_abi_sizeof(context.get_value_type(item)) <= PLACE_BYTES
        builder.store(arguments[1], _address(context, builder, place, arguments[0], item))
        return context.get_dummy_value()

    return numba.types.none(place, item), emit


def _getter(example: Any) -> Any:
    """Reads back from a place something of the same type as `example`."""
    kind = numba.typeof(example)

    def get(_: Any, place: Any) -> Any:
        return kind(place), lambda c, b, _, a: b.load(_address(c, b, place, a[0], kind))

    return intrinsic(get)


_EMPTY, put = Layout.empty(), intrinsic(_put)
_desk = _getter(new_desk(Binner(), new_workspace(np.zeros(1, RULES), _EMPTY, 1), np.ones(1), 0.0))
_counting_tree = _getter(new_tree(0, 0, _EMPTY, True))
_adaptive_tree = _getter(adaptive_memory.plant(0, 0, _EMPTY, True))


@kernel
def pack(place: Array, item: Desk | Tree) -> None:
    put(place, item)


@inline
def _begin(desk: Desk, label: int) -> bool:
    """Prepare the row on the desk. False, with nothing changed, if the layout is due for review."""
    rows, clock = desk.features.rows, desk.watch.clock[0]
    rows.labels[0] = label
    if label >= 0:
        if clock.n_rows >= clock.next_review:
            return False
        observe(desk.watch, desk.layout, rows.values, rows.labels, 0)
    encode(desk.layout, rows.values, 0, rows.grades, desk.bins, rows.cells)
    return True


@inline
def _rewind(desk: Desk) -> None:
    """The row starts at the root, so that no tree routes it ahead."""
    cursor = desk.work.cursor[0]
    cursor.n_answered = cursor.routed_start = desk.work.reached[0] = 0
    cursor.routed_stop = 1


@kernel
def through_srmtds(parcel: Array, label: int, first: int) -> int:
    """Learn the desk's row or, with a negative label, leave its vote there.

    Returns DONE, NEEDS_REVIEW, or a tree that needs room: call again with that as `first`.
    """
    desk = _desk(parcel[0])
    rows = desk.features.rows
    if first < 0 and not _begin(desk, label):
        return NEEDS_REVIEW
    for number in range(max(first, 0), desk.weights.size):
        _rewind(desk)
        tree, answers = _counting_tree(parcel[1 + number]), desk.answers[number, : int(label < 0)]
        if srmtds.learn(tree, desk.layout, rows, desk.work, answers, 0) == 0:
            return number
    if label < 0:
        combine(desk.answers, desk.weights, rows.labels, rows.units, 0.0, desk.vote)
    return DONE


@kernel
def through_adaptive(parcel: Array, label: int, first: int) -> int:
    """Likewise."""
    desk = _desk(parcel[0])
    if first < 0 and not _begin(desk, label):
        return NEEDS_REVIEW
    describe(desk.scaling, desk.features)
    for number in range(max(first, 0), desk.weights.size):
        _rewind(desk)
        tree = _adaptive_tree(parcel[1 + number])
        adaptive.learn_rows(tree, desk.layout, desk.features, desk.work, desk.answers[number], 0)
        if is_short_of_room(tree):
            return number
    rows = desk.features.rows
    combine(desk.answers, desk.weights, rows.labels, rows.units, desk.vote_rate, desk.vote)
    return DONE
