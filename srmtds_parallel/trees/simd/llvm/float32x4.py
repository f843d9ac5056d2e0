"""Operations on four float32 values."""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, overload, register_model

from ..float32x4 import WIDTH

_FLOAT, _WORD = ir.FloatType(), ir.IntType(32)
_FLOATS, _WORDS = ir.VectorType(_FLOAT, WIDTH), ir.VectorType(_WORD, WIDTH)


class _LanesType(types.Type):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__("Lanes")


class _LanesModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _FLOATS)


register_model(_LanesType)(_LanesModel)
_LANES = _LanesType()


def _shuffle(builder: Any, vector: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(vector, vector, ir.Constant(_WORDS, order))


def _spread(builder: Any, scalar: Any) -> Any:
    empty = ir.Constant(ir.VectorType(scalar.type, WIDTH), None)
    return _shuffle(builder, builder.insert_element(empty, scalar, _WORD(0)), [0] * WIDTH)


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    return builder.bitcast(builder.gep(data, [arguments[1]]), _FLOATS.as_pointer())


def _load(_: Any, array: Any, at: Any) -> Any:
    """The four values from place `at` of a float32 array's data."""
    return _LANES(array, types.int64), lambda *a: a[1].load(_address(*a), align=4)


def _store(_: Any, array: Any, at: Any, lanes: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        builder.store(arguments[2], _address(context, builder, signature, arguments), align=4)
        return context.get_dummy_value()

    return types.none(array, types.int64, _LANES), emit


def _splat(_: Any, number: Any) -> Any:
    return _LANES(types.float32), lambda _, builder, __, a: _spread(builder, a[0])


def _one_at(_: Any, lane: Any) -> Any:
    """1 in one lane and 0 in the others; all 0 if there is no such lane."""

    def emit(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        places = ir.Constant(_WORDS, list(range(WIDTH)))
        return builder.uitofp(
            builder.icmp_signed("==", _spread(builder, arguments[0]), places), _FLOATS
        )

    return _LANES(types.int32), emit


def _first(_: Any, lanes: Any) -> Any:
    return types.float32(_LANES), lambda _, builder, __, a: builder.extract_element(a[0], _WORD(0))


def _power_of_two(_: Any, lanes: Any) -> Any:
    """For whole numbers from -126 to 127."""

    def emit(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        biased = builder.add(
            builder.fptosi(arguments[0], _WORDS), ir.Constant(_WORDS, [127] * WIDTH)
        )
        return builder.bitcast(builder.shl(biased, ir.Constant(_WORDS, [23] * WIDTH)), _FLOATS)

    return _LANES(_LANES), emit


def _each(combine: Callable[[Any, Any, Any], Any]) -> Any:
    """An operation on two sets of lanes, lane by lane."""

    def operation(_: Any, a: Any, b: Any) -> Any:
        return _LANES(_LANES, _LANES), lambda _, builder, __, pair: combine(builder, *pair)

    return intrinsic(operation)


def _across(combine: Callable[[Any, Any, Any], Any]) -> Any:
    """An operation over the four lanes, with its result in each."""

    def emit(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        pairs = combine(builder, arguments[0], _shuffle(builder, arguments[0], [1, 0, 3, 2]))
        return combine(builder, pairs, _shuffle(builder, pairs, [2, 3, 0, 1]))

    def operation(_: Any, lanes: Any) -> Any:
        return _LANES(_LANES), emit

    return intrinsic(operation)


def _pick(comparison: str) -> Callable[[Any, Any, Any], Any]:
    return lambda builder, a, b: builder.select(builder.fcmp_ordered(comparison, a, b), a, b)


def _overload(symbols: list[Any], instruction: str) -> None:
    operation = _each(getattr(ir.IRBuilder, instruction))
    for symbol in symbols:
        overload(symbol, jit_options={"forceinline": True})(
            lambda a, b: (lambda a, b: operation(a, b)) if a == b == _LANES else None
        )


_overload([operator.add, operator.iadd], "fadd")
_overload([operator.sub], "fsub")
_overload([operator.mul], "fmul")
_overload([operator.truediv], "fdiv")

load, store, splat, one_at, first = map(intrinsic, (_load, _store, _splat, _one_at, _first))
power_of_two = intrinsic(_power_of_two)
larger, smaller = _each(_pick(">")), _each(_pick("<"))
largest, smallest, total = _across(_pick(">")), _across(_pick("<")), _across(ir.IRBuilder.fadd)
