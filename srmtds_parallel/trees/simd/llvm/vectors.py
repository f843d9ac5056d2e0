"""A vector as a numba type, and what vectors of all kinds share.

LLVM cuts a vector into as many registers as the processor needs. Arrays are addressed by places in
their data, whatever their shape.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, register_model

_INDEX = ir.IntType(32)


class Vector(types.Type):  # type: ignore[misc]
    def __init__(self, item: Any, width: int) -> None:
        self.item, self.width = item, width
        super().__init__(f"Vector({item}, {width})")

    @property
    def code(self) -> Any:
        """LLVM's type."""
        floats = {types.float32: ir.FloatType(), types.float64: ir.DoubleType()}
        return ir.VectorType(floats.get(self.item) or ir.IntType(self.item.bitwidth), self.width)


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: Vector) -> None:
        super().__init__(manager, kind, kind.code)


def shuffle(builder: Any, vector: Any, order: list[int]) -> Any:
    places = ir.Constant(ir.VectorType(_INDEX, len(order)), order)
    return builder.shuffle_vector(vector, vector, places)


def spread(builder: Any, scalar: Any, width: int) -> Any:
    empty = ir.Constant(ir.VectorType(scalar.type, width), None)
    return shuffle(builder, builder.insert_element(empty, scalar, _INDEX(0)), [0] * width)


def _address(context: Any, builder: Any, kind: Any, place: Any, vector: Vector) -> Any:
    array, at = place
    data = context.make_array(kind)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [at]), vector.code.as_pointer())


def loading(vector: Vector) -> Callable[..., Any]:
    """The array and the place are the last two arguments."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _address(context, builder, signature.args[-2], arguments[-2:], vector)
        return builder.load(address, align=vector.item.bitwidth // 8)

    return emit


def zeros_of(vector: Vector) -> Any:
    return intrinsic(lambda _: (vector(), lambda *_: ir.Constant(vector.code, None)))


def load_of(vector: Vector) -> Any:
    return intrinsic(lambda _, array, at: (vector(array, types.int64), loading(vector)))


def _load_like(_: Any, like: Any, array: Any, at: Any) -> Any:
    return like(like, array, types.int64), loading(like)


def _splat_like(_: Any, like: Any, number: Any) -> Any:
    return like(like, like.item), lambda _, builder, __, a: spread(builder, a[1], like.width)


def _store(_: Any, array: Any, at: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _address(context, builder, array, arguments[:2], vector)
        builder.store(arguments[2], address, align=vector.item.bitwidth // 8)
        return context.get_dummy_value()

    return types.none(array, types.int64, vector), emit


load_like, splat_like, store = map(intrinsic, (_load_like, _splat_like, _store))
