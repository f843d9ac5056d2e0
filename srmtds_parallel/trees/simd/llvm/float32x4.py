"""Operations on vectors of float32."""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, lower_builtin, type_callable

from ..float32x4 import WIDTH
from .vectors import Vector, load_of, shuffle, spread, zeros_of

_LANES = Vector(types.float32, WIDTH)
_FLOATS, _WORDS = _LANES.code, Vector(types.int32, WIDTH).code


def _splat(_: Any, number: Any) -> Any:
    return _LANES(types.float32), lambda _, builder, __, a: spread(builder, a[0], WIDTH)


def _one_at(_: Any, lane: Any) -> Any:
    """1 in one lane and 0 in the others; all 0 if there is no such lane."""

    def emit(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        places = ir.Constant(_WORDS, list(range(WIDTH)))
        is_it = builder.icmp_signed("==", spread(builder, arguments[0], WIDTH), places)
        return builder.uitofp(is_it, _FLOATS)

    return _LANES(types.int32), emit


def _lane(_: Any, lanes: Any, at: Any) -> Any:
    return lanes.item(lanes, types.int64), lambda _, builder, __, a: builder.extract_element(*a)


def _widened(_: Any, lanes: Any) -> Any:
    """The lanes as float64."""
    wide = Vector(types.float64, WIDTH)
    return wide(_LANES), lambda _, builder, __, a: builder.fpext(a[0], wide.code)


def _joined(_: Any, low: Any, high: Any) -> Any:
    """Two vectors as one of eight lanes."""
    places = ir.Constant(Vector(types.int32, 2 * WIDTH).code, list(range(2 * WIDTH)))
    signature = Vector(types.float32, 2 * WIDTH)(_LANES, _LANES)
    return signature, lambda _, builder, __, pair: builder.shuffle_vector(*pair, places)


def _power_of_two(_: Any, lanes: Any) -> Any:
    """2^x for whole numbers from -126 to 127."""

    def emit(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        bias = ir.Constant(_WORDS, [127] * WIDTH)
        biased = builder.add(builder.fptosi(arguments[0], _WORDS), bias)
        return builder.bitcast(builder.shl(biased, ir.Constant(_WORDS, [23] * WIDTH)), _FLOATS)

    return _LANES(_LANES), emit


def _each(combine: Callable[[Any, Any, Any], Any]) -> Any:
    """An operation on two vectors of one width, lane by lane."""

    def operation(_: Any, a: Any, b: Any) -> Any:
        return a(a, a), lambda _, builder, __, pair: combine(builder, *pair)

    return intrinsic(operation)


def _across(combine: Callable[[Any, Any, Any], Any]) -> Any:
    """An operation over the four lanes, with its result in each."""

    def emit(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        pairs = combine(builder, arguments[0], shuffle(builder, arguments[0], [1, 0, 3, 2]))
        return combine(builder, pairs, shuffle(builder, pairs, [2, 3, 0, 1]))

    def operation(_: Any, lanes: Any) -> Any:
        return _LANES(_LANES), emit

    return intrinsic(operation)


def _pick(comparison: str) -> Callable[[Any, Any, Any], Any]:
    return lambda builder, a, b: builder.select(builder.fcmp_ordered(comparison, a, b), a, b)


def _define_operator(symbol: Any, instruction: str) -> None:
    """Define an operator for vectors of any one width."""
    type_callable(symbol)(lambda _: lambda a, b: a if isinstance(a, Vector) and a == b else None)
    lower_builtin(symbol, Vector, Vector)(
        lambda _, builder, __, pair: getattr(builder, instruction)(*pair)
    )


_define_operator(operator.add, "fadd")
_define_operator(operator.iadd, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")
_define_operator(operator.truediv, "fdiv")

load = load_of(_LANES)
one_zero, two_zeros, four_zeros, eight_zeros, sixteen_zeros = (
    zeros_of(Vector(types.float32, n)) for n in (1, 2, 4, 8, 16)
)
splat, one_at, power_of_two = map(intrinsic, (_splat, _one_at, _power_of_two))
lane_of, widened, joined = map(intrinsic, (_lane, _widened, _joined))
larger, smaller = _each(_pick(">")), _each(_pick("<"))
largest, smallest, total = _across(_pick(">")), _across(_pick("<")), _across(ir.IRBuilder.fadd)
