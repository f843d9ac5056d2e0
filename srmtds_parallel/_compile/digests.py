"""Digests of what machine code depends on, which name its files in the cache.

numba reads a function's bytecode, and freezes into the code the value of every global that it
names. So a function's digest covers those values, wherever they are defined, and the digests of
the steps that it calls.
"""

import hashlib
import types
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np


def digest_of(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


def digest_of_function(function: Callable[..., Any]) -> str:
    names = list(dict.fromkeys(_names_in(function.__code__)))
    scope = function.__globals__
    values = [(name, scope[name]) for name in names if name in scope]
    values += [cell.cell_contents for cell in function.__closure__ or ()]
    read = (function.__code__, function.__defaults__, *values)
    return digest_of(_described(read, names), function.__annotations__.get("return"))


def _names_in(code: types.CodeType) -> Iterator[str]:
    """The names of the globals and attributes that the code uses."""
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _names_in(constant)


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
