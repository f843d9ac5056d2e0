"""How many rows of a Parquet file may be decoded at once.

The sizes that a file states are of its encoded pages. A value that a dictionary or a run repeats is
counted there once, and may fill gigabytes when it is decoded.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from ...errors import InputError
from ...support import quoted
from ..rows.limits import MAX_LINE_BYTES

_BATCH_BYTES = 32 * 2**20
_ITEM_BYTES = 8  # Of a decoded number, or of a text besides its characters.
_MEASURED_BYTES = 128 * 2**20  # At most, at once, while a column is measured.


class BatchSizes:
    def __init__(self, source: str, metadata: Any, open_reader: Callable[..., Any]) -> None:
        self._source, self._metadata, self._open = source, metadata, open_reader
        columns = map(metadata.schema.column, range(metadata.num_columns))
        # The columns whose cells have no fixed, small size.
        self._lengths = {
            at: column.length if column.physical_type != "BYTE_ARRAY" else None
            for at, column in enumerate(columns)
            if column.max_repetition_level or column.physical_type.endswith("BYTE_ARRAY")
        }

    def most_rows(self, group: int, wanted: int) -> int:
        """Up to `wanted` rows of a row group. Refuse rows that are over the limit on average."""
        about = self._metadata.row_group(group)
        n_rows = max(about.num_rows, 1)
        n_bytes = about.total_byte_size
        for at, length in self._lengths.items():
            chunk = about.column(at)
            n_bytes += chunk.num_values * (_ITEM_BYTES + max(length or 0, 0))
            if n_bytes > n_rows * MAX_LINE_BYTES:
                raise InputError(
                    f"{self._source}: with the column {quoted(chunk.path_in_schema)}, a row is "
                    f"over {MAX_LINE_BYTES >> 20} MB, which is the limit"
                )
        size = max(1, min(wanted, n_rows, _BATCH_BYTES * n_rows // max(n_bytes, 1)))
        texts = (at for at, length in self._lengths.items() if length is None)
        repeated = [self._measured(group, at, about, size) for at in texts]
        while size > 1 and sum(each(size) for each in repeated if each) > _BATCH_BYTES:
            size //= 2
        return int(wanted if size == n_rows else size)

    def _measured(self, group: int, at: int, about: Any, size: int) -> Callable[[int], int] | None:
        """For a column of texts, the most bytes that so many rows have. None if `size` is safe."""
        chunk = about.column(at)
        is_delta = "DELTA_BYTE_ARRAY" in chunk.encodings
        if not is_delta and not any("DICTIONARY" in each for each in chunk.encodings):
            return None
        n_items = max(1, chunk.num_values // max(about.num_rows, 1))  # Of a row.
        longest = min(chunk.total_uncompressed_size, MAX_LINE_BYTES)
        if longest * n_items * size > _BATCH_BYTES and not is_delta:
            # A column that is read as a dictionary brings all of it with its first row.
            first = next(self._parts(group, at, 1, read_dictionary=[at]), None)
            longest = 0 if first is None else _longest_in(first.column(0))
        if longest * n_items * size <= _BATCH_BYTES:
            return None
        step = max(1, (_MEASURED_BYTES if is_delta else _BATCH_BYTES) // (longest * n_items))
        ends = np.cumsum([0, *(x.get_total_buffer_size() for x in self._parts(group, at, step))])

        def most_bytes(n_rows: int) -> int:
            n_steps = min(-(-n_rows // step), ends.size - 1)
            return int((ends[n_steps:] - ends[:-n_steps]).max() * min(1, n_rows / step))

        return most_bytes

    def _parts(self, group: int, at: int, n_rows: int, **options: Any) -> Iterator[Any]:
        yield from self._open(**options).iter_batches(n_rows, [group], [at], use_threads=False)


def _longest_in(column: Any) -> int:
    kind = column.type
    if pa.types.is_dictionary(kind):
        return _longest_in(column.dictionary)
    if pa.types.is_struct(kind):
        return max(map(_longest_in, column.flatten()), default=0)
    if pa.types.is_nested(kind) or isinstance(kind, pa.BaseExtensionType):
        return _longest_in(column.values if pa.types.is_nested(kind) else column.storage)
    if pa.types.is_decimal(kind) or not len(column):
        return 0
    texts = column.cast(pa.large_binary())
    ends = np.frombuffer(texts.buffers()[1], np.int64, len(texts) + 1, 8 * texts.offset)
    return int(np.diff(ends).max())
