"""Tables as Parquet."""

import contextlib
from typing import Any

import pyarrow as pa
import pyarrow.parquet

from ...errors import InputError
from ...support import quoted
from ..columns.arrays import Column, is_text, to_text, value_type

_GROUP_ROWS = 2**16  # Rows wait for a whole row group, since many small ones read slowly.


class ParquetWriter:
    """A column has one type for the whole file, that of its first row group."""

    def __init__(self, file: Any, names: list[str], compression: str | None) -> None:
        self._file, self._names, self._compression = file, names, compression or "snappy"
        self._waiting: list[list[Column]] = []
        self._writer: Any = None

    def write(self, columns: list[Column]) -> None:
        self._waiting.append(columns)
        if sum(len(each[0]) for each in self._waiting) >= _GROUP_ROWS:
            self._write_group()

    def close(self) -> None:
        try:
            self._write_group()
        finally:
            if self._writer is not None:
                self._writer.close()

    def _write_group(self) -> None:
        waiting, self._waiting = self._waiting, []
        parts = [[each[at] for each in waiting] for at in range(len(self._names))]
        if self._writer is None:
            schema = pa.schema(zip(self._names, map(_common_type, parts), strict=True))
            coded = [field.name for field in schema if not pa.types.is_floating(field.type)]
            file, options = pa.PythonFile(self._file, "w"), {"compression": self._compression}
            self._writer = pyarrow.parquet.ParquetWriter(
                file, schema, use_dictionary=coded, **options
            )
        if waiting:
            pairs = zip(self._writer.schema, parts, strict=True)
            columns = [pa.chunked_array([_as(field, x) for x in each]) for field, each in pairs]
            self._writer.write_table(pa.Table.from_arrays(columns, schema=self._writer.schema))


def _common_type(parts: list[Column]) -> Any:
    kinds = {part.type for part in parts if part.type != pa.null()}
    if len(kinds) == 1:
        return kinds.pop()
    with contextlib.suppress(pa.ArrowException):
        if kinds:
            schemas = [pa.schema([("", kind)]) for kind in kinds]
            wider = pa.unify_schemas(schemas, promote_options="permissive")[0].type
            return pa.chunked_array([part.cast(wider) for part in parts]).type  # If all values fit.
    return pa.string()


def _as(field: Any, column: Column) -> Column:
    if column.type == field.type:
        return column
    if field.type == pa.string():
        return to_text(column)
    with contextlib.suppress(pa.ArrowException):
        if not is_text(column) or is_text(pa.nulls(0, field.type)):  # `007` must not turn into 7.
            return column.cast(field.type)
    raise InputError(
        f"column {quoted(field.name)} changes from {field.type} to {value_type(column)}, and a "
        "Parquet column cannot. Write .csv or .jsonl"
    )
