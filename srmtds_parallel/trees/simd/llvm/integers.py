"""Operations on long vectors of small unsigned integers."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from .. import uint8x128, uint16x32, uint16x256
from .vectors import Vector, load_of, spread, zeros_of

_BYTES = Vector(types.uint8, uint8x128.WIDTH)
_COUNTS, _NODES = Vector(types.uint16, uint16x32.WIDTH), Vector(types.uint16, uint16x256.WIDTH)


def _replace_outside(
    _: Any, lanes: Any, old: Any, new: Any, values: Any, low: Any, span: Any
) -> Any:
    """`lanes` with `new` for `old`, wherever `values` is not from `low` to `low + span`."""

    def emit(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        lanes, values = arguments[0], arguments[3]
        old, new, low, span = (spread(builder, arguments[at], _BYTES.width) for at in (1, 2, 4, 5))
        is_outside = builder.icmp_unsigned(">", builder.sub(values, low), span)
        is_old = builder.icmp_unsigned("==", lanes, old)
        return builder.select(builder.and_(is_outside, is_old), new, lanes)

    byte = types.uint8
    return _BYTES(_BYTES, byte, byte, _BYTES, byte, byte), emit


def _add_outside(_: Any, lanes: Any, amount: Any, values: Any, low: Any, span: Any) -> Any:
    """`lanes` plus `amount`, wherever `values` is not from `low` to `low + span`."""

    def emit(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        lanes, values = arguments[0], arguments[2]
        amount, low, span = (spread(builder, arguments[at], _BYTES.width) for at in (1, 3, 4))
        is_outside = builder.icmp_unsigned(">", builder.sub(values, low), span)
        return builder.add(lanes, builder.and_(builder.sext(is_outside, _BYTES.code), amount))

    byte = types.uint8
    return _BYTES(_BYTES, byte, _BYTES, byte, byte), emit


def _clipped(_: Any, values: Any, shift: Any, low: Any, high: Any, offset: Any) -> Any:
    """`values - shift`, clipped to from `low` to `high`, plus `offset`. Both sums wrap round."""

    def emit(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        shift, low, high, offset = (spread(builder, each, _NODES.width) for each in arguments[1:])
        values = builder.sub(arguments[0], shift)
        values = builder.select(builder.icmp_unsigned("<", values, low), low, values)
        values = builder.select(builder.icmp_unsigned(">", values, high), high, values)
        return builder.add(values, offset)

    return _NODES(_NODES, *[types.uint16] * 4), emit


def _replace(_: Any, lanes: Any, old: Any, new: Any) -> Any:
    """`lanes`, with that of `new` for each that is `old`."""

    def emit(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        lanes, old, new = arguments
        is_old = builder.icmp_unsigned("==", lanes, spread(builder, old, _NODES.width))
        return builder.select(is_old, new, lanes)

    return _NODES(_NODES, types.uint16, _NODES), emit


def _all(number: int) -> Any:
    return ir.Constant(_COUNTS.code, [number] * _COUNTS.width)


def _add_bits(_: Any, nibbles: Any, bits: Any, first: Any) -> Any:
    """Add every fourth bit of each lane, from bit `first` on, to the lane's four nibbles."""

    def emit(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        shifted = builder.lshr(arguments[1], spread(builder, arguments[2], _COUNTS.width))
        return builder.add(arguments[0], builder.and_(shifted, _all(0x1111)))

    return _COUNTS(_COUNTS, _COUNTS, types.uint16), emit


def _add_nibble(_: Any, counts: Any, nibbles: Any, weight: Any) -> Any:
    """Add each lane's lowest nibble, times `weight`."""

    def emit(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        lowest, weights = builder.and_(arguments[1], _all(15)), arguments[2]
        weighted = builder.mul(lowest, spread(builder, weights, _COUNTS.width))
        return builder.add(arguments[0], weighted)

    return _COUNTS(_COUNTS, _COUNTS, types.uint16), emit


def _drop_nibble(_: Any, nibbles: Any) -> Any:
    return _COUNTS(_COUNTS), lambda _, builder, __, a: builder.lshr(a[0], _all(4))


zero_bytes, zero_counts, zero_nodes = map(zeros_of, (_BYTES, _COUNTS, _NODES))
load_bytes, load_counts, load_nodes = map(load_of, (_BYTES, _COUNTS, _NODES))
replace_outside, clipped, replace = map(intrinsic, (_replace_outside, _clipped, _replace))
add_bits, add_nibble, drop_nibble = map(intrinsic, (_add_bits, _add_nibble, _drop_nibble))
add_outside = intrinsic(_add_outside)
