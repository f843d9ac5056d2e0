"""Arrays as msgpack can hold them. The reader, never the data, says what type an array has."""

from typing import Any, TypeVar

import numpy as np

from ..trees.layout import Array

Arrays = TypeVar("Arrays", bound=tuple[Any, ...])


def encode_array(array: Array) -> list[Any]:
    return [array.shape, np.ascontiguousarray(array).reshape(-1).view(np.uint8).data]


def decode_array(encoded: Any, like: Array) -> Array:
    shape, data = encoded
    if len(shape) != like.ndim or min(shape) < 0:
        raise ValueError("an array has the wrong shape")
    return np.frombuffer(bytearray(memoryview(data)), like.dtype).reshape(shape)


def encode(arrays: Any) -> dict[str, Any]:
    """A named tuple of arrays and whole numbers."""
    items = arrays._asdict().items()
    return {name: item if isinstance(item, int) else encode_array(item) for name, item in items}


def decode(encoded: Any, like: Arrays) -> Arrays:
    """A named tuple with the fields and types of `like`."""
    fields: list[Any] = [
        int(encoded[name]) if isinstance(item, int) else decode_array(encoded[name], item)
        for name, item in like._asdict().items()  # type: ignore[attr-defined]
    ]
    return type(like)(*fields)
