"""Operations on a vector of bytes, each of which has operands of its own."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from ..lookups import WIDTH
from .vectors import Vector, load_of, loading, spread, zeros_of

_BYTES, _INDEX = Vector(types.uint8, WIDTH), ir.IntType(32)


def _looked_up(_: Any, earlier: Any, places: Any, table: Any, first: Any) -> Any:
    """`table[places]` for the places within a vector from `first` on; `earlier` for lower ones."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        earlier, places, _, first = arguments
        part, found = loading(_BYTES)(context, builder, signature, arguments), earlier
        within = builder.and_(places, ir.Constant(_BYTES.code, [WIDTH - 1] * WIDTH))
        for lane in map(_INDEX, range(WIDTH)):  # LLVM knows this pattern.
            place = builder.zext(builder.extract_element(within, lane), _INDEX)
            found = builder.insert_element(found, builder.extract_element(part, place), lane)
        least = spread(builder, builder.trunc(first, ir.IntType(8)), WIDTH)
        return builder.select(builder.icmp_unsigned(">=", places, least), found, earlier)

    return _BYTES(_BYTES, _BYTES, table, types.int64), emit


def _is_outside(_: Any, values: Any, low: Any, span: Any) -> Any:
    """All bits wherever `values` is not from `low` to `low + span`."""

    def emit(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        values, low, span = arguments
        return builder.sext(builder.icmp_unsigned(">", builder.sub(values, low), span), _BYTES.code)

    return _BYTES(_BYTES, _BYTES, _BYTES), emit


def _added(_: Any, lanes: Any, mask: Any, amount: Any) -> Any:
    def emit(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        lanes, mask, amount = arguments
        return builder.add(lanes, builder.and_(mask, spread(builder, amount, WIDTH)))

    return _BYTES(_BYTES, _BYTES, types.uint8), emit


def _replaced(_: Any, lanes: Any, mask: Any, old: Any, new: Any) -> Any:
    """`lanes` with `new` for `old`, within the `mask`."""

    def emit(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        lanes, mask, old, new = arguments
        is_masked = builder.icmp_unsigned("!=", mask, ir.Constant(_BYTES.code, None))
        is_due = builder.and_(is_masked, builder.icmp_unsigned("==", lanes, old))
        return builder.select(is_due, spread(builder, new, WIDTH), lanes)

    return _BYTES(_BYTES, _BYTES, _BYTES, types.uint8), emit


zeros, load = zeros_of(_BYTES), load_of(_BYTES)
looked_up, is_outside, added, replaced = map(
    intrinsic, (_looked_up, _is_outside, _added, _replaced)
)
