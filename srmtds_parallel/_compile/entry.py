"""A kernel's entry: the LLVM code that checks and unpacks its arguments, and then calls it.

It is a Python function in the C API's "fast call" form. numba's own wrapper would need numba's
dispatcher to check the types, and takes as long to compile as a small kernel does.
"""

import itertools
from typing import Any

import numpy as np
from llvmlite import ir
from numba import from_dtype, types
from numba.core import cgutils

from .loader import CONSTANTS, ENTRY
from .signatures import ArrayKind, Kind, Signature, TupleKind

_INT, _LONG, _DOUBLE = ir.IntType(32), ir.IntType(64), ir.DoubleType()
_OBJECT = ir.IntType(8).as_pointer()
_SIZES = _LONG.as_pointer()
# What follows the header in numpy's `PyArrayObject`. It is part of numpy's binary interface.
_ARRAY = ir.LiteralStructType([_OBJECT, _INT, _SIZES, _SIZES, _OBJECT, _OBJECT, _INT])
_DATA, _N_DIMENSIONS, _SHAPE, _STRIDES, _BASE, _DTYPE, _FLAGS = range(7)
_C_ORDER, _F_ORDER, _WRITEABLE = 0x1, 0x2, 0x400
_EQUAL = 2  # For `PyObject_RichCompareBool`.


def numba_type(kind: Kind) -> Any:
    if isinstance(kind, ArrayKind):
        item = from_dtype(kind.dtype)
        return types.Array(item, kind.n_dimensions, kind.order, readonly=not kind.is_writeable)
    if isinstance(kind, TupleKind):
        return types.BaseTuple.from_types(list(map(numba_type, kind.items)), kind.own_class)
    return from_dtype(np.dtype(np.int64 if kind is int else kind))


def add_entry(module: Any, context: Any, unit: Any, signature: Signature) -> None:
    """Add the function by which Python calls the kernel's `unit`."""
    _Entry(module, context).build(unit, signature)


class _Entry:
    def __init__(self, module: Any, context: Any) -> None:
        shape = ir.FunctionType(_OBJECT, [_OBJECT, _OBJECT.as_pointer(), _LONG])
        self._function, self._context = ir.Function(module, shape, ENTRY), context
        self._builder = ir.IRBuilder(self._function.append_basic_block())
        self._misfit = self._function.append_basic_block()
        self._places = itertools.count(len(CONSTANTS))

    def build(self, unit: Any, signature: Signature) -> None:
        builder, (_, given, n_given) = self._builder, self._function.args
        with builder.goto_block(self._misfit):
            builder.ret(self._new_reference(NotImplemented))
        self._array_class = self._constant(np.ndarray)
        self._require(builder.icmp_signed("==", n_given, _LONG(len(signature))))
        objects = [builder.load(builder.gep(given, [_LONG(at)])) for at in range(len(signature))]
        arguments = list(map(self._argument, objects, signature))
        with builder.if_then(cgutils.is_not_null(builder, self._call("PyErr_Occurred", _OBJECT))):
            builder.ret(_OBJECT(None))  # An integer was too large.

        thread = self._call("PyEval_SaveThread", _OBJECT)
        status, result = unit.call(self._context, builder, arguments)
        self._call("PyEval_RestoreThread", ir.VoidType(), thread)
        with builder.if_then(status.is_error):  # Only a bounds check raises anything.
            text = f"an index is out of bounds in {unit.step.__qualname__}"
            message = self._context.insert_const_string(builder.module, text)
            self._call("PyErr_SetString", ir.VoidType(), self._constant(IndexError), message)
            builder.ret(_OBJECT(None))
        builder.ret(self._pack(result, unit.returned))

    def _call(self, name: str, returned: Any, *arguments: Any) -> Any:
        shape = ir.FunctionType(returned, [argument.type for argument in arguments])
        function = cgutils.get_or_insert_function(self._builder.module, shape, name)
        return self._builder.call(function, arguments)

    def _item(self, items: Any, at: int) -> Any:
        return self._call("PyTuple_GetItem", _OBJECT, items, _LONG(at))

    def _constant(self, value: object) -> Any:
        return self._item(self._function.args[0], CONSTANTS.index(value))

    def _new_reference(self, value: object) -> Any:
        constant = self._constant(value)
        self._call("Py_IncRef", ir.VoidType(), constant)
        return constant

    def _require(self, condition: Any) -> None:
        fits = self._function.append_basic_block()
        self._builder.cbranch(condition, fits, self._misfit)
        self._builder.position_at_end(fits)

    def _require_equal(self, found: Any, expected: int) -> None:
        self._require(self._builder.icmp_signed("==", found, found.type(expected)))

    def _after_header(self, item: Any, offset: int, kind: Any) -> Any:
        address = self._builder.gep(item, [_LONG(object.__basicsize__ + offset)])
        return self._builder.bitcast(address, kind.as_pointer())

    def _argument(self, item: Any, kind: Kind) -> Any:
        value = self._unpack(item, kind)
        if not isinstance(numba_type(kind), types.BaseNamedTuple):
            return value
        address = cgutils.alloca_once_value(self._builder, value)
        return self._builder.bitcast(address, _OBJECT)

    def _unpack(self, item: Any, kind: Kind) -> Any:
        builder, wanted = self._builder, numba_type(kind)
        expected = self._item(self._function.args[0], next(self._places))
        own_class = builder.load(self._after_header(item, -8, _OBJECT))  # The header ends with it.
        if isinstance(kind, ArrayKind):
            is_array = self._call("PyType_IsSubtype", _INT, own_class, self._array_class)
            self._require_equal(is_array, 1)
            return self._unpack_array(self._after_header(item, 0, _ARRAY), kind, expected)
        self._require(builder.icmp_unsigned("==", own_class, expected))
        if isinstance(kind, TupleKind):
            self._require_equal(self._call("PyTuple_Size", _LONG, item), len(kind.items))
            items = [self._unpack(self._item(item, at), own) for at, own in enumerate(kind.items)]
            return self._context.make_tuple(builder, wanted, items)
        if isinstance(wanted, types.Float):
            number, read_as = self._call("PyFloat_AsDouble", _DOUBLE, item), types.float64
        elif isinstance(wanted, types.Boolean):
            number, read_as = self._call("PyObject_IsTrue", _INT, item), types.int32
        else:
            name = "PyLong_AsLongLong" if wanted.signed else "PyLong_AsUnsignedLongLongMask"
            number, read_as = self._call(name, _LONG, item), types.int64
        return self._context.cast(builder, number, read_as, wanted)

    def _unpack_array(self, fields: Any, kind: ArrayKind, dtype: Any) -> Any:
        builder, context, wanted = self._builder, self._context, numba_type(kind)

        def field(at: int) -> Any:
            return builder.load(cgutils.gep_inbounds(builder, fields, 0, at))

        def sizes(at: int) -> list[Any]:
            first = field(at)
            return [builder.load(builder.gep(first, [_LONG(i)])) for i in range(kind.n_dimensions)]

        mask = _WRITEABLE | _C_ORDER | (0 if kind.order == "C" else _F_ORDER)
        flags = {"C": _C_ORDER, "F": _F_ORDER, "A": 0}[kind.order]
        flags |= _WRITEABLE if kind.is_writeable else 0
        self._require_equal(field(_N_DIMENSIONS), kind.n_dimensions)
        self._require_equal(builder.and_(field(_FLAGS), _INT(mask)), flags)
        is_alike = self._call("PyObject_RichCompareBool", _INT, field(_DTYPE), dtype, _INT(_EQUAL))
        self._require_equal(is_alike, 1)
        array = context.make_array(wanted)(context, builder)
        data = builder.bitcast(field(_DATA), array.data.type)
        layout = {"shape": sizes(_SHAPE), "strides": sizes(_STRIDES)}
        itemsize = _LONG(kind.dtype.itemsize)
        context.populate_array(array, data=data, itemsize=itemsize, meminfo=None, **layout)
        return array._getvalue()

    def _pack(self, value: Any, kind: Any) -> Any:
        if kind == types.none:
            return self._new_reference(None)
        if kind == types.boolean:
            return self._call("PyBool_FromLong", _OBJECT, self._builder.zext(value, _LONG))
        name = {types.int64: "PyLong_FromLongLong", types.float64: "PyFloat_FromDouble"}[kind]
        return self._call(name, _OBJECT, value)
