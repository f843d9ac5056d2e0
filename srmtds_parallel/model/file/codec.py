"""State as msgpack can hold it, with every field under its name.

    a named tuple        {name: value, ...}
    a plain tuple        [value, ...], of named tuples like the one that holds it
    an array             {"shape": [...], "type": "<f8", "data": [bytes, ...]}
    an array of records  {"shape": [...], "fields": {name: {"type": ..., "data": ...}, ...}}

The reader brings an example of what it expects. That example, never the file, decides the types,
and supplies the fields that the file lacks.
"""

import math
from collections.abc import Mapping
from typing import Any, TypeVar, cast

import numpy as np

from ...support import Array
from .parts import refuse_unknown, split

State = TypeVar("State")

_TYPES = {np.dtype(code).str for code in "?bBhHiIqQfd"}


def encode(state: Any, copies: bool = True) -> Any:
    """A whole number, an array, or a named tuple of these. Unless it `copies`, it shares memory."""
    if isinstance(state, int):
        return state
    if type(state) is tuple:
        return [encode(each, copies) for each in state]
    if not isinstance(state, np.ndarray):
        return {name: encode(value, copies) for name, value in state._asdict().items()}
    if state.dtype.names:
        return encode_records({name: state[name] for name in state.dtype.names}, copies)
    return {"shape": list(state.shape)} | _encode_numbers(state, copies)


def encode_records(fields: Mapping[str, Array], copies: bool = True) -> dict[str, Any]:
    shape = list(next(iter(fields.values())).shape)
    encoded = {name: _encode_numbers(array, copies) for name, array in fields.items()}
    return {"shape": shape, "fields": encoded}


def _encode_numbers(array: Array, copies: bool) -> dict[str, Any]:
    data = array.tobytes() if copies else np.ascontiguousarray(array).reshape(-1).view("u1").data
    return {"type": array.dtype.str, "data": split(data)}


def decode(encoded: Any, like: State) -> State:
    """Shapes and values are as the file has them, and are yet to be validated."""
    if isinstance(like, int):
        return cast(State, int(encoded))
    if isinstance(like, np.ndarray):
        return cast(State, _decode_array(encoded, like))
    examples = cast(Any, like)._asdict()
    refuse_unknown(encoded.keys(), examples, "field")
    found = {
        name: tuple(decode(each, like) for each in value)
        if type(examples[name]) is tuple
        else decode(value, examples[name])
        for name, value in encoded.items()
    }
    return type(like)(**examples | found)


def _decode_array(encoded: Any, like: Array) -> Array:
    shape = tuple(encoded["shape"])
    if len(shape) != like.ndim or min(shape) < 0:
        raise ValueError("an array has the wrong shape")
    if not like.dtype.names:
        return _decode_numbers(encoded, shape, like.dtype).astype(like.dtype)
    refuse_unknown(encoded["fields"].keys(), like.dtype.names, "field")
    fields = encoded["fields"].items()
    found = {name: _decode_numbers(value, shape, like.dtype[name]) for name, value in fields}
    if not found:  # Then nothing in the file would bound the array's size.
        raise ValueError("an array has no fields")
    records = np.zeros(shape, like.dtype)
    for name in like.dtype.names:
        records[name] = found.get(name, like[name].flat[0] if like.size else 0)
    return records


def _decode_numbers(encoded: Any, shape: tuple[int, ...], wanted: np.dtype[Any]) -> Array:
    """A field may have been widened since the file was written."""
    if encoded["type"] not in _TYPES or not np.can_cast(encoded["type"], wanted):
        raise ValueError("an array has the wrong type")
    numbers = np.frombuffer(b"".join(encoded["data"]), encoded["type"])
    if numbers.size != math.prod(shape):
        raise ValueError("an array has the wrong size")
    return numbers.reshape(shape)
