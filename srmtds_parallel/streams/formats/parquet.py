"""Parquet."""

import functools
from collections.abc import Iterator
from typing import Any

import pyarrow as pa

# `pyarrow.parquet` would import its file systems and, given the chance, pandas.
from pyarrow._parquet import ParquetReader

from ...errors import InputError
from ..columns.cells import Cells
from ..columns.typed import typed_cells
from ..rows.limits import check_width
from .context import ParseJob, ReadContext
from .text import display_name, is_live

_CELLS_PER_JOB = 400_000


def read_parquet(path: str, context: ReadContext) -> Iterator[ParseJob]:
    if is_live(path):
        raise InputError(
            f"{display_name(path)}: Parquet must be a file, since its index is at the end"
        )
    try:
        with pa.OSFile(path) as file:
            yield from _jobs(path, file, context)
    except (OSError, pa.ArrowException) as error:
        raise InputError(f"{path} cannot be read as Parquet: {str(error).strip()}") from None


def _jobs(path: str, file: Any, context: ReadContext) -> Iterator[ParseJob]:
    reader = ParquetReader()
    reader.open(file, buffer_size=2**16, pre_buffer=False, page_checksum_verification=True)
    width, n_rows, start = len(reader.schema_arrow), reader.metadata.num_rows, 0
    check_width(path, width)
    size = max(1000, min(16_000, _CELLS_PER_JOB // max(width, 1)))
    # One row group at a time: the reader holds on to the buffers of all that it is given.
    for group in range(reader.num_row_groups):
        for batch in reader.iter_batches(size, [group], use_threads=False):
            context.share_read = start / max(n_rows, 1)
            yield functools.partial(_cells, path, batch, start)
            start += batch.num_rows


def _cells(path: str, batch: Any, start: int, _: object) -> Cells:
    cells = typed_cells(path, batch.schema.names, batch.columns, start)
    index = (batch.schema.pandas_metadata or {}).get("index_columns", []) if not start else []
    cells.default_target = next((n for n in reversed(cells.names) if n not in index), None)
    return cells
