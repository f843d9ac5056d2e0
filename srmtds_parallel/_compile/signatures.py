"""The types of a kernel's arguments, described without numba."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np


class ArrayKind(NamedTuple):
    dtype: np.dtype[Any]
    n_dimensions: int
    order: str  # "C" or "F" if it is contiguous, and otherwise "A".
    is_writeable: bool


class TupleKind(NamedTuple):
    own_class: type
    items: tuple["Kind", ...]


Kind = ArrayKind | TupleKind | type  # A number's is its class.
Signature = tuple[Kind, ...]


_dtypes: dict[np.dtype[Any], np.dtype[Any]] = {}


def usual_dtype(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """The equal dtype that kernels have met first. They compare any other one field by field."""
    return _dtypes.setdefault(dtype, dtype)


def signature_of(arguments: tuple[Any, ...]) -> Signature:
    return tuple(map(_kind_of, arguments))


def _kind_of(value: Any) -> Kind:
    if isinstance(value, np.ndarray):
        flags = value.flags
        order = "C" if flags.c_contiguous else "F" if flags.f_contiguous else "A"
        return ArrayKind(usual_dtype(value.dtype), value.ndim, order, flags.writeable)
    if isinstance(value, tuple):
        return TupleKind(type(value), signature_of(value))
    if isinstance(value, int | float | np.integer | np.floating | np.bool_):
        return type(value)
    raise TypeError(f"a kernel takes arrays, numbers and tuples, not {type(value).__name__}")


def as_writeable(kind: Kind) -> Kind:
    if isinstance(kind, TupleKind):
        return kind._replace(items=tuple(map(as_writeable, kind.items)))
    return kind._replace(is_writeable=True) if isinstance(kind, ArrayKind) else kind


def expected_objects(signature: Signature) -> Iterator[object]:
    """What an entry compares its arguments with, in its order: each one's dtype, or its class."""
    for kind in signature:
        if isinstance(kind, ArrayKind):
            yield kind.dtype
        elif isinstance(kind, TupleKind):
            yield kind.own_class
            yield from expected_objects(kind.items)
        else:
            yield kind


def describe(signature: Signature) -> list[object]:
    """All that the code depends on, described in the same way in every process."""
    return [
        (kind.own_class.__name__, getattr(kind.own_class, "_fields", ()), describe(kind.items))
        if isinstance(kind, TupleKind)
        else (kind.dtype.descr, *kind[1:])
        if isinstance(kind, ArrayKind)
        else kind.__name__
        for kind in signature
    ]
