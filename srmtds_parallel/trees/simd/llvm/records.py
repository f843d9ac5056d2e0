"""Operations on whole records and arrays."""

from typing import Any

from numba import types
from numba.core import cgutils
from numba.extending import intrinsic


def _clear(_: Any, record: Any) -> Any:
    """Set every field of a record to zero, a learner's own too."""

    def emit(context: Any, builder: Any, __: Any, arguments: Any) -> Any:
        cgutils.memset(builder, arguments[0], context.get_constant(types.intp, record.size), 0)
        return context.get_dummy_value()

    return types.none(record), emit


clear = intrinsic(_clear)


def _copy(_: Any, target: Any, source: Any) -> Any:
    """Copy a record whole. Assigning one would copy it byte by byte."""

    def emit(context: Any, builder: Any, __: Any, arguments: Any) -> Any:
        cgutils.raw_memmove(builder, *arguments, cgutils.intp_t(1), source.size)
        return context.get_dummy_value()

    return (types.none(target, source), emit) if target == source else None


copy_record = intrinsic(_copy)


def _copy_values(_: Any, target: Any, source: Any) -> Any:
    """Copy all of one contiguous array to the start of another. They may overlap."""

    def emit(context: Any, builder: Any, __: Any, arguments: Any) -> Any:
        to, of = (context.make_array(source)(context, builder, each) for each in arguments)
        cgutils.raw_memmove(builder, to.data, of.data, of.nitems, of.itemsize)
        return context.get_dummy_value()

    return (types.none(target, source), emit) if target == source and source.is_c_contig else None


copy_values = intrinsic(_copy_values)


def _flat(_: Any, array: Any, size: Any) -> Any:
    """The first `size` values of a contiguous array, in one line. `reshape` would call numba."""
    line = array.copy(ndim=1)

    def emit(context: Any, builder: Any, __: Any, arguments: Any) -> Any:
        whole = context.make_array(array)(context, builder, arguments[0])
        view, step = context.make_array(line)(context, builder), whole.itemsize
        shape = {"shape": [arguments[1]], "strides": [step]}
        context.populate_array(view, data=whole.data, itemsize=step, meminfo=None, **shape)
        return view._getvalue()

    return (line(array, types.int64), emit) if array.layout == "C" else None


flat = intrinsic(_flat)
