"""Digests of what machine code depends on, which name its files in the cache.

numba reads a function's bytecode, and freezes into the code the value of every global that it
names. So a function's digest covers those values, wherever they are defined, and the digests of
the steps that it calls.
"""

import hashlib
import opcode
import types
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np


def digest_of(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


def digest_of_function(function: Callable[..., Any]) -> str:
    code, scope = function.__code__, function.__globals__
    names = list(dict.fromkeys(name for each in _with_inner(code) for name in each.co_names))
    values = [(name, scope[name]) for name in dict.fromkeys(_globals_in(code)) if name in scope]
    values += [cell.cell_contents for cell in function.__closure__ or ()]
    read = (code, function.__defaults__, *values)
    return digest_of(_described(read, names), function.__annotations__.get("return"))


def _with_inner(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _with_inner(constant)


def _globals_in(code: types.CodeType) -> Iterator[str]:
    """The globals that the code loads, apart from attributes. `dis` would slow every start."""
    load_global = opcode.opmap["LOAD_GLOBAL"]
    for each in _with_inner(code):
        assert len(each.co_names) < 128, "a place among the names must fit one instruction"
        instructions = zip(each.co_code[::2], each.co_code[1::2], strict=True)
        yield from (each.co_names[at >> 1] for what, at in instructions if what == load_global)


def _described(value: Any, names: list[str], depth: int = 0) -> object:
    """A form whose `repr` is the same in every process. Of a module, only `names` can be read."""
    if value is None or isinstance(value, int | float | str | np.generic):
        return value
    if isinstance(value, tuple):
        return getattr(value, "_fields", ()), [_described(each, names, depth) for each in value]
    if isinstance(value, np.ndarray):
        return value.dtype.descr, value.shape, value.tobytes()
    if isinstance(value, types.CodeType):
        return value.co_code, value.co_names, value.co_argcount, _described(value.co_consts, names)
    if isinstance(value, types.ModuleType | type) and depth < 2:
        found = ((name, vars(value)[name]) for name in names if name in vars(value))
        is_library = value.__name__ in ("numpy", "math")  # The cache's folder has their versions.
        return value.__name__, is_library or _described(tuple(found), names, depth + 1)
    return getattr(value, "digest", None) or getattr(value, "__name__", type(value).__name__)
