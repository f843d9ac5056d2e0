"""Parquet."""

import base64
import contextlib
import dataclasses
import functools
import json
import os
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import pyarrow as pa

# `pyarrow.parquet` would import its file systems and, given the chance, pandas.
from pyarrow._parquet import ParquetReader

from ...errors import InputError, explain
from ...support import share
from .. import s3
from ..columns import IGNORED, NOMINAL, RawBatch, unique_names
from ..columns.arrays import is_bytes, to_text, whole
from ..columns.kinds import kind_of_type
from ..columns.objects import Values, cells_of_values, opened
from ..rows.limits import check_width
from .context import ParseJob, ReadContext
from .parquet_sizes import BatchSizes
from .text import display_name, is_live

_CELLS_PER_JOB = 1_600_000
_SMALL_BYTES = 2**20  # Such a file is read in one call, not one for each column.
_SMALL_OBJECT = 2**24  # In S3, where each call is a request.


class _Frame(NamedTuple):
    """What the writer has recorded beside Parquet's own types."""

    types: dict[str, str]  # pandas' names for them, in the frame's order.
    index_columns: list[str]
    categorical: frozenset[str]  # Parquet itself keeps that only of text.


def read_parquet(path: str, context: ReadContext) -> Iterator[ParseJob]:
    name = display_name(path)
    if is_live(path):
        raise InputError(f"{name}: Parquet must be a file, since its index is at the end")
    try:
        with s3.open_object(path) if s3.is_s3(path) else pa.OSFile(os.fsencode(path)) as file:
            is_small = file.size() < (
                _SMALL_BYTES if isinstance(file, pa.OSFile) else _SMALL_OBJECT
            )
            yield from _jobs(name, pa.BufferReader(file.read()) if is_small else file, context)
            if s3.is_s3(path):
                s3.check_unchanged(path, file)
    except (OSError, pa.ArrowException, UnicodeError) as error:
        if isinstance(error, OSError) and s3.is_failure(error):
            raise s3.failure(path, error) from None
        raise _unreadable(name, error) from None


def _unreadable(source: str, error: Exception) -> InputError:
    cause = explain(error) if isinstance(error, OSError) and error.errno else str(error).strip()
    return InputError(f"{source} cannot be read as Parquet: {cause}")


def _open(file: Any, metadata: Any = None, **more: Any) -> Any:
    """INT96 times are read in microseconds, since nanoseconds end in the year 2262."""
    reader, buffer_size = ParquetReader(), 0 if isinstance(file, pa.BufferReader) else 2**16
    is_remote = not isinstance(file, pa.BufferReader | pa.OSFile)  # Then it joins small reads.
    options = {
        "buffer_size": buffer_size,
        "pre_buffer": is_remote,
        "page_checksum_verification": True,
    }
    reader.open(file, metadata=metadata, coerce_int96_timestamp_unit="us", **options, **more)
    return reader


def _batches(readers: list[Any], group: int, most_rows: int) -> Iterator[Any]:
    """Even parts of a row group. Each reader decodes some of the columns, on a helper thread."""
    about, n_parts = readers[0].metadata.row_group(group), len(readers)
    n_batches = max(1, -(-about.num_rows // most_rows))
    size, width = max(1, -(-about.num_rows // n_batches)), about.num_columns
    if n_parts == 1:
        yield from readers[0].iter_batches(size, [group], use_threads=False)
        return
    columns = [[*range(width * k // n_parts, width * (k + 1) // n_parts)] for k in range(n_parts)]
    pairs = zip(readers, columns, strict=True)
    streams = [reader.iter_batches(size, [group], own, use_threads=False) for reader, own in pairs]

    def decode(parts: range) -> list[Any]:
        return [next(streams[at], None) for at in parts]

    while True:
        parts = [batch for found in share(decode, n_parts, size * width) for batch in found]
        if all(batch is None for batch in parts):
            return
        if any(batch is None for batch in parts):
            raise pa.ArrowInvalid("its columns differ in length")
        arrays = [column for batch in parts for column in batch.columns]
        schema = pa.schema([field for batch in parts for field in batch.schema])
        yield pa.RecordBatch.from_arrays(arrays, schema=schema)


def _jobs(source: str, file: Any, context: ReadContext) -> Iterator[ParseJob]:
    reader = _open(file)
    metadata, start = reader.metadata, 0
    width, n_rows, frame = metadata.num_columns, metadata.num_rows, _frame(metadata.metadata or {})
    check_width(source, width)
    size = max(1000, min(40_000, _CELLS_PER_JOB // max(width, 1)))
    sizes = BatchSizes(source, metadata, functools.partial(_open, file, metadata))
    is_small = isinstance(file, pa.BufferReader) and 0 < n_rows <= size
    if is_small and all(
        sizes.most_rows(at, n_rows) >= n_rows for at in range(metadata.num_row_groups)
    ):
        context.share_read = 1
        yield functools.partial(_all_cells, source, reader, frame, context)
        return
    is_flat = len(reader.schema_arrow) == width  # No column is stored as several.
    n_parts = min(context.n_threads, width) if is_flat and n_rows > size else 1
    readers = [reader, *(_open(file, metadata) for _ in range(n_parts - 1))]
    # One row group at a time: a reader holds on to the buffers of all that it is given.
    for group in range(reader.num_row_groups):
        for batch in _batches(readers, group, sizes.most_rows(group, size)):
            context.share_read = start / max(n_rows, 1)
            yield functools.partial(_cells, source, batch, start, frame, context)
            start += batch.num_rows


def _all_cells(
    source: str, reader: Any, frame: _Frame, context: ReadContext, _: object
) -> RawBatch:
    """Read a small file whole. Decoding is most of the work, so the job's thread does it."""
    try:
        table = reader.read_all(use_threads=False)
    except OSError as error:
        raise _unreadable(source, error) from None
    if len(batches := table.to_batches()) != 1:
        batches = [pa.RecordBatch.from_arrays(list(map(whole, table.columns)), table.column_names)]
    return _cells(source, batches[0], 0, frame, context, None)


def _frame(metadata: dict[bytes, bytes]) -> _Frame:
    # The parts of one table differ only in the rows that their index covers.
    of_pandas = metadata.get(b"pandas", b"")
    frame = _pandas_frame(re.sub(rb'"start": ?\d+, ?"stop": ?\d+,', b"", of_pandas))
    return frame or _Frame({}, [], _dictionaries(metadata.get(b"ARROW:schema", b"")))


@functools.lru_cache(maxsize=1)
def _pandas_frame(encoded: bytes) -> _Frame | None:
    with contextlib.suppress(ValueError, LookupError, TypeError, AttributeError, RecursionError):
        pandas = json.loads(encoded)
        index = [name for name in pandas["index_columns"] if isinstance(name, str)]
        types = {str(c.get("field_name", c["name"])): c["pandas_type"] for c in pandas["columns"]}
        return _Frame(types, index, frozenset(n for n in types if types[n] == "categorical"))
    return None


@functools.lru_cache(maxsize=1)
def _dictionaries(encoded: bytes) -> frozenset[str]:
    with contextlib.suppress(ValueError, OSError, pa.ArrowException):
        schema = pa.ipc.read_schema(pa.py_buffer(base64.b64decode(encoded)))
        return frozenset(field.name for field in schema if pa.types.is_dictionary(field.type))
    return frozenset()


def _cells(
    source: str, batch: Any, start: int, frame: _Frame, context: ReadContext, _: object
) -> RawBatch:
    def locate(row: int) -> str:
        return f"{source}, row {start + row + 1}"

    schema, columns, n_rows = batch.schema, batch.columns, batch.num_rows
    # Looking at each column's type takes longer than reading a small file does.
    last: tuple[_Frame, Any, RawBatch] | None = context.previous.get("parquet")
    if last and last[0] == frame and schema.equals(last[1]):
        return dataclasses.replace(last[2], columns=columns, n_rows=n_rows, locate=locate)
    values = {}
    names = unique_names(source, schema.names, context.notices)
    for name, column in zip(names, map(whole, columns), strict=True):
        if is_bytes(column) and kind_of_type(column) != IGNORED:
            column = to_text(column)
        if not name.startswith("__index_level_"):  # pandas stores its index as a last column.
            values[name] = Values(column)
    cells = cells_of_values(opened(values, context.nesting), n_rows, locate)
    check_width(source, len(cells.names))
    cells.declared = dict.fromkeys(frame.categorical & {*cells.names}, NOMINAL) | cells.declared
    cells.frame_types, cells.not_targets = frame.types, frame.index_columns
    is_plain = list(map(id, cells.columns)) == list(map(id, columns))
    if is_plain and not any(map(is_bytes, columns)):
        cells.form = schema
        context.previous["parquet"] = frame, schema, dataclasses.replace(cells, columns=[])
    return cells
