"""From a kernel's machine code to a Python function, with LLVM's linker and without numba."""

import ctypes
import importlib
from collections.abc import Callable
from typing import Any, NamedTuple

import llvmlite.binding as llvm
import numpy as np

from .signatures import Signature, expected_objects
from .target import new_machine

Code = Callable[..., Any]
ENTRY = "srmtds_entry"
# An entry's first argument is a tuple of these, and then of the signature's `expected_objects`.
CONSTANTS = (np.ndarray, NotImplemented, None, IndexError, ...)
DONE, FAILED = 1, -1  # See `frames`.

_METH_FASTCALL = 0x80


class ObjectFile(NamedTuple):
    data: bytes
    needs_numba: bool  # It calls one of numba's helpers in C.


class _MethodDefinition(ctypes.Structure):
    """Python's `PyMethodDef`."""

    _fields_ = (
        ("name", ctypes.c_char_p),
        ("address", ctypes.c_void_p),
        ("flags", ctypes.c_int),
        ("doc", ctypes.c_char_p),
    )


_object = ctypes.py_object
_new_function = ctypes.PYFUNCTYPE(_object, ctypes.c_void_p, _object, ctypes.c_void_p)(
    ("PyCFunction_NewEx", ctypes.pythonapi)
)
_keep_for_ever = ctypes.PYFUNCTYPE(None, _object)(("Py_IncRef", ctypes.pythonapi))


def load(files: list[ObjectFile], signature: Signature) -> Code:
    """Link and load code. Each load has its own linker, so an interrupted one can be repeated."""
    if any(file.needs_numba for file in files):
        importlib.import_module("numba.core.registry").cpu_target.target_context.refresh()
    linker = llvm.create_mcjit_compiler(llvm.parse_assembly(""), new_machine())
    for file in files:
        linker.add_object_file(llvm.ObjectFileRef.from_data(file.data))
    linker.finalize_object()
    definition = _MethodDefinition(b"kernel", linker.get_function_address(ENTRY), _METH_FASTCALL)
    _keep_for_ever((linker, definition))  # A thread may be in the code while Python exits.
    constants = (*CONSTANTS, *expected_objects(signature))
    function: Code = _new_function(ctypes.addressof(definition), constants, None)
    return function
