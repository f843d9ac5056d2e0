"""A frame: a call of a kernel as plain bytes, with its arguments unpacked.

It has the address of a function that takes the frame, a place for the result, and the arguments.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from .loader import DONE, FAILED
from .references import ByReference

_LONG = ir.IntType(64)
RUNNER = ir.FunctionType(_LONG, [cgutils.voidptr_t])
FUNCTION, RESULT, FIRST_ARGUMENT = range(3)


def frame_type(context: Any, unit: Any) -> Any:
    kinds = [kind.target if isinstance(kind, ByReference) else kind for kind in unit.kinds]
    values = map(context.get_value_type, [unit.returned, *kinds])
    return ir.LiteralStructType([RUNNER.as_pointer(), *values])


def add_runner(module: Any, context: Any, unit: Any) -> Any:
    """The function that calls a unit with a frame. It gives DONE, FAILED, or the unit's 0."""
    function = ir.Function(module, RUNNER, "run_frame")
    builder = ir.IRBuilder(function.append_basic_block())
    frame = builder.bitcast(function.args[0], frame_type(context, unit).as_pointer())
    arguments = []
    for at, kind in enumerate(unit.kinds, FIRST_ARGUMENT):
        place = cgutils.gep_inbounds(builder, frame, 0, at)
        is_reference = isinstance(kind, ByReference)
        arguments.append(
            builder.bitcast(place, cgutils.voidptr_t) if is_reference else builder.load(place)
        )
    status, result = unit.call(context, builder, arguments)
    builder.store(result, cgutils.gep_inbounds(builder, frame, 0, RESULT))
    outcome = _LONG(DONE)
    if unit.returned in (types.int64, types.boolean):
        outcome = builder.select(cgutils.is_null(builder, result), _LONG(0), outcome)
    builder.ret(builder.select(status.is_error, _LONG(FAILED), outcome))
    return function


def _run_frame(_: Any, address: Any) -> Any:
    def emit(context: Any, builder: Any, __: Any, arguments: Any) -> Any:
        runner = builder.load(builder.inttoptr(arguments[0], RUNNER.as_pointer().as_pointer()))
        return builder.call(runner, [builder.inttoptr(arguments[0], cgutils.voidptr_t)])

    return types.int64(types.uint64), emit


run_frame = intrinsic(_run_frame)
