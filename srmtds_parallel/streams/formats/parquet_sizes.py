"""How many rows of a Parquet file may be decoded at once.

The sizes that a file states are of its encoded pages. A value that a dictionary or a run repeats is
counted there once, and may fill gigabytes when it is decoded.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa

from ...errors import InputError
from ...support import quoted
from ..rows.limits import MAX_LINE_BYTES

_BATCH_BYTES = 32 * 2**20
_ITEM_BYTES = 8  # Of a decoded number, or of a text besides its characters.
_PROBED_ROWS = 16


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
        n_bytes = worst = about.total_byte_size
        for at, length in self._lengths.items():
            chunk = about.column(at)
            n_bytes += chunk.num_values * (_ITEM_BYTES + max(length or 0, 0))
            if n_bytes > n_rows * MAX_LINE_BYTES:
                raise InputError(
                    f"{self._source}: with the column {quoted(chunk.path_in_schema)}, a row is "
                    f"over {MAX_LINE_BYTES >> 20} MB, which is the limit"
                )
            if length is None:
                worst += chunk.num_values * self._longest(group, at, chunk, min(wanted, n_rows))
        return int(max(1, min(wanted, _BATCH_BYTES * n_rows // max(n_bytes, worst, 1))))

    def _longest(self, group: int, at: int, chunk: Any, n_rows: int) -> int:
        """About the length of the longest text that the pages of a column may repeat."""
        is_delta = "DELTA_BYTE_ARRAY" in chunk.encodings
        is_repeated = is_delta or any("DICTIONARY" in each for each in chunk.encodings)
        if not is_repeated or chunk.total_uncompressed_size * n_rows <= _BATCH_BYTES:
            return 0
        # A column that is read as a dictionary brings all of it with its first row.
        reader = self._open(read_dictionary=None if is_delta else [at])
        size = _PROBED_ROWS if is_delta else 1
        first = next(reader.iter_batches(size, [group], [at], use_threads=False), None)
        return 0 if first is None else _longest_in(first.column(0))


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
