"""A kernel's entry: the LLVM code that checks and unpacks its arguments, and then calls it.

It is a Python function in the C API's "fast call" form. numba's own wrapper would need numba's
dispatcher to check the types, and takes as long to compile as a small kernel does. Given `...`
after the arguments, it returns their frame and calls nothing.
"""

import itertools
from typing import Any

import numpy as np
from llvmlite import ir
from numba import from_dtype, types
from numba.core import cgutils

from .frames import FIRST_ARGUMENT, FUNCTION, RESULT, add_runner, frame_type
from .loader import CONSTANTS, ENTRY, FAILED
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
        self._require(builder.icmp_signed(">=", n_given, _LONG(len(signature))))
        last = builder.load(builder.gep(given, [builder.sub(n_given, _LONG(1))]))
        wants_frame = builder.icmp_unsigned("==", last, self._constant(...))
        self._require_equal(builder.sub(n_given, builder.zext(wants_frame, _LONG)), len(signature))
        runner = add_runner(builder.module, self._context, unit)
        frame = cgutils.alloca_once(builder, shape := frame_type(self._context, unit))
        builder.store(runner, self._field(frame, FUNCTION))
        for at, kind in enumerate(signature):
            item = builder.load(builder.gep(given, [_LONG(at)]))
            self._unpack(item, kind, self._field(frame, FIRST_ARGUMENT + at))
        with builder.if_then(cgutils.is_not_null(builder, self._call("PyErr_Occurred", _OBJECT))):
            builder.ret(_OBJECT(None))  # An integer was too large.
        start, size = builder.bitcast(frame, _OBJECT), _LONG(self._context.get_abi_sizeof(shape))
        with builder.if_then(wants_frame):
            builder.ret(self._call("PyBytes_FromStringAndSize", _OBJECT, start, size))

        thread = self._call("PyEval_SaveThread", _OBJECT)
        outcome = builder.call(runner, [start])
        self._call("PyEval_RestoreThread", ir.VoidType(), thread)
        # Only a bounds check raises anything.
        with builder.if_then(builder.icmp_signed("==", outcome, _LONG(FAILED))):
            text = f"an index is out of bounds in {unit.step.__qualname__}"
            message = self._context.insert_const_string(builder.module, text)
            self._call("PyErr_SetString", ir.VoidType(), self._constant(IndexError), message)
            builder.ret(_OBJECT(None))
        builder.ret(self._pack(builder.load(self._field(frame, RESULT)), unit.returned))

    def _field(self, address: Any, at: int) -> Any:
        return cgutils.gep_inbounds(self._builder, address, 0, at)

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

    def _unpack(self, item: Any, kind: Kind, place: Any) -> None:
        builder, wanted = self._builder, numba_type(kind)
        expected = self._item(self._function.args[0], next(self._places))
        own_class = builder.load(self._after_header(item, -8, _OBJECT))  # The header ends with it.
        if isinstance(kind, ArrayKind):
            is_array = self._call("PyType_IsSubtype", _INT, own_class, self._array_class)
            self._require_equal(is_array, 1)
            self._unpack_array(self._after_header(item, 0, _ARRAY), kind, expected, place)
            return
        self._require(builder.icmp_unsigned("==", own_class, expected))
        if isinstance(kind, TupleKind):
            self._require_equal(self._call("PyTuple_Size", _LONG, item), len(kind.items))
            for at, own in enumerate(kind.items):
                self._unpack(self._item(item, at), own, self._field(place, at))
            return
        if isinstance(wanted, types.Float):
            number, read_as = self._call("PyFloat_AsDouble", _DOUBLE, item), types.float64
        elif isinstance(wanted, types.Boolean):
            number, read_as = self._call("PyObject_IsTrue", _INT, item), types.int32
        else:
            name = "PyLong_AsLongLong" if wanted.signed else "PyLong_AsUnsignedLongLongMask"
            number, read_as = self._call(name, _LONG, item), types.int64
        builder.store(self._context.cast(builder, number, read_as, wanted), place)

    def _unpack_array(self, fields: Any, kind: ArrayKind, dtype: Any, place: Any) -> None:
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
        array = context.make_array(wanted)(context, builder, ref=place)
        data = builder.bitcast(field(_DATA), array.data.type)
        layout = {"shape": sizes(_SHAPE), "strides": sizes(_STRIDES)}
        itemsize = _LONG(kind.dtype.itemsize)
        context.populate_array(array, data=data, itemsize=itemsize, meminfo=None, **layout)

    def _pack(self, value: Any, kind: Any) -> Any:
        if kind == types.none:
            return self._new_reference(None)
        if kind == types.boolean:
            return self._call("PyBool_FromLong", _OBJECT, self._builder.zext(value, _LONG))
        name = {types.int64: "PyLong_FromLongLong", types.float64: "PyFloat_FromDouble"}[kind]
        return self._call(name, _OBJECT, value)
