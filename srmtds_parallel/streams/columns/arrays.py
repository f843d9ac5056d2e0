"""Arrow columns to numpy and back.

Nothing here converts through `to_numpy` or from Python objects. Arrow imports pandas for those,
which takes longer than most runs.
"""

import contextlib
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from ...support import Array
from ..values import as_text

Column = Any  # A pyarrow.Array.

_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
_PLAINER_TYPES = {
    pa.string_view().id: pa.large_string(),
    pa.binary_view().id: pa.large_binary(),
    pa.float16().id: pa.float64(),
}

_TEXTS = pa.string(), pa.large_string(), pa.string_view()
_BYTES = pa.binary(), pa.large_binary(), pa.binary_view()


def compute() -> Any:
    """Arrow's compute functions, which take a while to import."""
    import pyarrow.compute

    return pyarrow.compute


def value_type(column: Column) -> Any:
    kind = column.type
    return kind.value_type if pa.types.is_dictionary(kind) else kind


def is_text(column: Column) -> bool:
    return bool(value_type(column) in _TEXTS)


def is_flat_list(column: Column) -> bool:
    is_list = pa.types.is_list(column.type) or pa.types.is_large_list(column.type)
    return bool(is_list and not pa.types.is_nested(column.type.value_type))


def is_bytes(column: Column) -> bool:
    return bool(value_type(column) in _BYTES)


def _bits(buffer: Any, column: Column) -> Array:
    count = column.offset + len(column)
    bits = np.unpackbits(np.frombuffer(buffer, np.uint8), count=count, bitorder="little")
    return bits[column.offset :].view(np.bool_)


def has_value(column: Column) -> Array:
    if column.null_count in (0, len(column)):
        return np.full(len(column), column.null_count == 0)
    return _bits(column.buffers()[0], column)


def truths(column: Column) -> Array:
    """A boolean column, with null as false."""
    if column.null_count == len(column):
        return np.zeros(len(column), np.bool_)
    result: Array = _bits(column.buffers()[1], column) & has_value(column)
    return result


def view(column: Column, dtype: Any, if_null: float = 0) -> Array:
    """A column of fixed-width numbers."""
    if column.null_count == len(column):
        return np.full(len(column), if_null, dtype)
    offset = column.offset * np.dtype(dtype).itemsize
    data = np.frombuffer(column.buffers()[1], dtype, len(column), offset)
    return np.where(has_value(column), data, if_null) if column.null_count else data


def from_numpy(array: Array, valid: Array | None = None) -> Column:
    bits = None if valid is None else pa.py_buffer(np.packbits(valid, bitorder="little"))
    kind = pa.from_numpy_dtype(array.dtype)
    return pa.Array.from_buffers(kind, array.size, [bits, pa.py_buffer(array)])


def from_texts(texts: Sequence[str | None]) -> Column:
    encoded = [(text or "").encode() for text in texts]
    valid = np.packbits(np.array([text is not None for text in texts], np.bool_), bitorder="little")
    ends = np.cumsum([0, *map(len, encoded)], dtype=np.int32)
    buffers = [pa.py_buffer(valid), pa.py_buffer(ends), pa.py_buffer(b"".join(encoded))]
    return pa.Array.from_buffers(pa.string(), len(texts), buffers)


def seconds_of(durations: Column) -> Array:
    """To the microsecond, so that a duration is one number in any unit."""
    per_second = _PER_SECOND[durations.type.unit]
    whole_seconds, ticks = np.divmod(view(durations, np.int64), per_second)
    return np.where(has_value(durations), np.round(whole_seconds + ticks / per_second, 6), np.nan)


def to_objects(column: Column) -> list[Any]:
    """Dates that Python cannot hold, such as those after the year 9999, come as text."""
    try:
        return list(column.to_pylist())
    except (OverflowError, ValueError):
        return list(column.cast(pa.string()).to_pylist())


def to_text(column: Column) -> Column:
    """Any column as plain strings. A duration is its seconds."""
    if pa.types.is_duration(column.type):
        column = from_numpy(seconds_of(column), has_value(column))
    try:
        return column.cast(pa.string())
    except pa.ArrowException:
        return from_texts([None if x is None else as_text(x) for x in column.to_pylist()])


def concatenated(columns: list[Column]) -> Column:
    """Columns of one type. Categories come apart if their codes are too narrow for all of them."""
    if len(columns) == 1:
        return columns[0]
    with contextlib.suppress(pa.ArrowException):
        return pa.concat_arrays(columns)
    return pa.concat_arrays([column.dictionary_decode() for column in columns])


def whole(column: Any) -> Column:
    """A column in one piece, and in a type that all of Arrow's functions take."""
    if isinstance(column, pa.ChunkedArray):
        column = concatenated(column.chunks) if column.num_chunks else pa.nulls(0, column.type)
    storage = getattr(column, "storage", column)
    if storage.type == pa.binary(16):
        return _uuid_texts(storage)
    plainer = _PLAINER_TYPES.get(column.type.id)
    return column if plainer is None else column.cast(plainer)


def _uuid_texts(column: Column) -> Column:
    if column.null_count == len(column):
        return pa.nulls(len(column), pa.string())
    data = memoryview(column.buffers()[1])[16 * column.offset :][: 16 * len(column)]
    digits = np.frombuffer(data.hex().encode(), np.uint8).reshape(-1, 32)
    cells = pa.py_buffer(np.insert(digits, [8, 12, 16, 20], ord("-"), axis=1).tobytes())
    texts = pa.Array.from_buffers(pa.binary(36), len(column), [None, cells]).cast(pa.string())
    return texts.take(from_numpy(np.arange(len(column)), has_value(column)))
