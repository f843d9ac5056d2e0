"""Eight uint16 values in one register, for loops that the compiler does not vectorise.

One store for eight rows matters: routing and binning are bound by their stores. Arrays are
addressed by places in their data, whatever their shape.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from ..._compile import inline
from ..._types import Array

_BYTE, _WORD, _LONG = ir.IntType(8), ir.IntType(16), ir.IntType(64)
_WORDS, _BYTES = ir.VectorType(_WORD, 8), ir.VectorType(_BYTE, 16)

# For each set of eight bits: how many are set, and the bytes of their words before the others'.
_BITS = np.arange(256)[:, None] >> np.arange(8) & 1
_COUNTS = _BITS.sum(axis=1).astype(np.uint8)
_ORDERS = (2 * np.argsort(-_BITS, kind="stable")[..., None] + [0, 1]).astype(np.uint8)


def _data(context: Any, builder: Any, signature: Any, arguments: Any, at: int) -> Any:
    return context.make_array(signature.args[at])(context, builder, arguments[at]).data


def _pointer(builder: Any, data: Any, place: Any, kind: Any = _WORDS) -> Any:
    return builder.bitcast(builder.gep(data, [place]), kind.as_pointer())


def _vector(builder: Any, items: list[Any]) -> Any:
    vector = ir.Constant(ir.VectorType(items[0].type, len(items)), None)
    for lane, item in enumerate(items):
        vector = builder.insert_element(vector, item, _LONG(lane))
    return vector


def _compare(_: Any, column: Any, rows: Any, at: Any, shift: Any, border: Any) -> Any:
    """Bit masks of the `rows[at : at + 8]` whose value less `shift` is below and at `border`."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        values, places = (_data(context, builder, signature, arguments, i) for i in (0, 1))
        found = []
        for lane in range(8):
            row = builder.load(builder.gep(places, [builder.add(arguments[2], _LONG(lane))]))
            found.append(builder.load(builder.gep(values, [builder.zext(row, _LONG)])))
        less, edge = (_vector(builder, [word] * 8) for word in arguments[3:])
        moved = builder.sub(_vector(builder, found), less)
        tests = (builder.icmp_unsigned(sign, moved, edge) for sign in ("<", "=="))
        masks = [builder.zext(builder.bitcast(test, _BYTE), _LONG) for test in tests]
        return context.make_tuple(builder, signature.return_type, masks)

    pair = types.UniTuple(types.int64, 2)
    return pair(column, rows, types.int64, types.uint16, types.uint16), emit


def _shuffle_twice(
    _: Any, source: Any, at: Any, order: Any, target: Any, front: Any, back: Any
) -> Any:
    """Write the bytes of `source[at : at + 8]` in `order` to two places of `target`."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        words, places, out = (_data(context, builder, signature, arguments, i) for i in (0, 2, 3))
        old = builder.load(_pointer(builder, words, arguments[1], _BYTES), align=2)
        picks = builder.load(_pointer(builder, places, _LONG(0), _BYTES), align=1)
        # LLVM makes this pattern one byte shuffle, if the mask stops it from splitting the load.
        picks = builder.and_(picks, ir.Constant(_BYTES, [15] * 16))
        lanes = (builder.extract_element(picks, _LONG(lane)) for lane in range(16))
        new = _vector(builder, [builder.extract_element(old, lane) for lane in lanes])
        for place in arguments[4:]:
            builder.store(new, _pointer(builder, out, place, _BYTES), align=2)
        return context.get_dummy_value()

    return types.none(source, types.int64, order, target, types.int64, types.int64), emit


def _transpose_square(
    _: Any, source: Any, at: Any, step: Any, target: Any, to: Any, stride: Any
) -> Any:
    """Transpose the 8 by 8 square at `at`, whose lines are `step` apart, into that at `to`."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def places(first: int) -> list[Any]:
            data = _data(context, builder, signature, arguments, first)
            start, apart = arguments[first + 1 : first + 3]
            offsets = (builder.add(start, builder.mul(apart, _LONG(i))) for i in range(8))
            return [_pointer(builder, data, offset) for offset in offsets]

        lines = [builder.load(place, align=2) for place in places(0)]
        zips = [[half + i // 2 + i % 2 * 8 for i in range(8)] for half in (0, 4)]
        masks = [ir.Constant(ir.VectorType(ir.IntType(32), 8), order) for order in zips]
        for _ in range(3):  # Three perfect shuffles transpose it.
            lines = [
                builder.shuffle_vector(lines[i], lines[i + 4], m) for i in range(4) for m in masks
            ]
        for line, place in zip(lines, places(3), strict=True):
            builder.store(line, place, align=2)
        return context.get_dummy_value()

    long = types.int64
    return types.none(source, long, long, target, long, long), emit


compare, _shuffle, transpose_square = map(intrinsic, (_compare, _shuffle_twice, _transpose_square))


@inline
def partition(source: Array, at: int, firsts: int, target: Array, n_first: int) -> int:
    """Of `source[at : at + 8]`, put those in the bits of `firsts` after the `n_first` at the front
    of `target`, and the others before those at its back. Returns the new `n_first`.

    All eight are written to both ends, so a multiple of eight must be left to partition.
    """
    back = target.size - 8 - (at - n_first)
    _shuffle(source, at, _ORDERS[np.uint8(firsts)], target, n_first, back)
    return n_first + int(_COUNTS[np.uint8(firsts)])


@inline
def transpose(source: Array, target: Array) -> None:
    """Between contiguous arrays of (d, n) and (n, d)."""
    d, n = source.shape
    if min(d, n) < 8:
        for i in range(n):
            for a in range(d):
                target[i, a] = source[a, i]
        return
    for start in range(0, n, 32):  # A cache line of each line of the source.
        for band in range(0, d, 8):
            for square in range(start, min(start + 32, n), 8):
                a, i = min(band, d - 8), min(square, n - 8)  # The last squares overlap.
                transpose_square(source, a * n + i, n, target, i * d + a, d)
