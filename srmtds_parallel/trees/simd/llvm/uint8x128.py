"""Operations on 128 bytes."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, register_model

from ..uint8x128 import WIDTH

_BYTE, _WORD = ir.IntType(8), ir.IntType(32)
_BYTES = ir.VectorType(_BYTE, WIDTH)


class _BytesType(types.Type):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__("ByteLanes")


class _BytesModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _BYTES)


register_model(_BytesType)(_BytesModel)
_LANES = _BytesType()


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    return builder.bitcast(builder.gep(data, [arguments[1]]), _BYTES.as_pointer())


def _spread(builder: Any, byte: Any) -> Any:
    vector = builder.insert_element(ir.Constant(_BYTES, None), byte, _WORD(0))
    return builder.shuffle_vector(vector, vector, ir.Constant(ir.VectorType(_WORD, WIDTH), None))


def _zeros(_: Any) -> Any:
    return _LANES(), lambda *_: ir.Constant(_BYTES, None)


def _load(_: Any, array: Any, at: Any) -> Any:
    return _LANES(array, types.int64), lambda *a: a[1].load(_address(*a), align=1)


def _store(_: Any, array: Any, at: Any, lanes: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        builder.store(arguments[2], _address(context, builder, signature, arguments), align=1)
        return context.get_dummy_value()

    return types.none(array, types.int64, _LANES), emit


def _replace_outside(
    _: Any, lanes: Any, old: Any, new: Any, values: Any, low: Any, span: Any
) -> Any:
    """`lanes` with `new` for `old`, wherever `values` is not from `low` to `low + span`."""

    def emit(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        lanes, values = arguments[0], arguments[3]
        old, new, low, span = (_spread(builder, arguments[at]) for at in (1, 2, 4, 5))
        is_outside = builder.icmp_unsigned(">", builder.sub(values, low), span)
        is_old = builder.icmp_unsigned("==", lanes, old)
        return builder.select(builder.and_(is_outside, is_old), new, lanes)

    byte = types.uint8
    return _LANES(_LANES, byte, byte, _LANES, byte, byte), emit


zeros, load, store, replace_outside = map(intrinsic, (_zeros, _load, _store, _replace_outside))
