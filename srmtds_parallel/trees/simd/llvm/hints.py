"""Hints to the processor."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic


def _prefetch(_: Any, array: Any, byte: Any) -> Any:
    """Start loading the cache line at a byte offset into an array. Any offset is harmless."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        address = builder.gep(builder.bitcast(data, cgutils.voidptr_t), [arguments[1]])
        word = ir.IntType(32)
        shape = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, word, word, word])
        function = cgutils.get_or_insert_function(builder.module, shape, "llvm.prefetch.p0")
        builder.call(function, [address, word(0), word(2), word(1)])  # Read; keep in L2; data.
        return context.get_dummy_value()

    return types.none(array, types.int64), emit


def _unlikely(_: Any, condition: Any) -> Any:
    """The condition, with a hint to keep its branch out of the way."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        bit = ir.IntType(1)
        shape = ir.FunctionType(bit, [bit, bit])
        function = cgutils.get_or_insert_function(builder.module, shape, "llvm.expect.i1")
        return builder.call(function, [arguments[0], bit(0)])

    return types.boolean(types.boolean), emit


prefetch, unlikely = intrinsic(_prefetch), intrinsic(_unlikely)
