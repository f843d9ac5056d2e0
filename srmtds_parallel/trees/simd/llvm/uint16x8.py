"""Operations on eight uint16 values."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

_BYTE, _WORD, _LONG = ir.IntType(8), ir.IntType(16), ir.IntType(64)
_WORDS, _BYTES = ir.VectorType(_WORD, 8), ir.VectorType(_BYTE, 16)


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


compare, shuffle, transpose_square = map(intrinsic, (_compare, _shuffle_twice, _transpose_square))
