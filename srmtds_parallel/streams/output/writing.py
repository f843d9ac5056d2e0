"""Writing a generator's rows to a file that reads back as the same rows."""

import contextlib
import lzma
import os
import sys
from collections.abc import Iterator
from typing import Any

import pyarrow as pa
import pyarrow.csv

from ...errors import InputError
from ...notices import Notices
from ...settings import Settings
from .. import generators
from ..formats import format_of
from ..formats.context import ReadContext
from ..formats.text import COMPRESSIONS


@contextlib.contextmanager
def open_output(path: str) -> Iterator[Any]:
    """A binary file, compressed as its extension says; `-` is standard output."""
    if path == "-":
        yield sys.stdout.buffer
        return
    compression = COMPRESSIONS.get(os.path.splitext(path)[1].lower())
    with contextlib.ExitStack() as stack:
        try:
            file: Any = stack.enter_context(open(path, "wb"))
        except OSError as error:
            raise InputError(f"cannot write {path}: {error.strerror}") from None
        if compression == "xz":
            file = stack.enter_context(lzma.LZMAFile(file, "w"))
        elif compression:
            file = stack.enter_context(pa.CompressedOutputStream(file, compression))
        yield file


def _tables(spec: str) -> Iterator[Any]:
    for job in generators.read_generator(spec, ReadContext(Settings(), Notices())):
        cells = job(None)
        yield pa.Table.from_arrays(cells.columns, cells.names)


def _write_csv(tables: Iterator[Any], file: Any, header: bool = True) -> None:
    options = pyarrow.csv.WriteOptions(include_header=False, quoting_style="none")
    for table in tables:
        if header:
            file.write(",".join(table.column_names).encode() + b"\n")
            header = False
        text = pa.BufferOutputStream()
        pyarrow.csv.write_csv(table, text, options)
        file.write(text.getvalue())


def _write_arff(tables: Iterator[Any], file: Any) -> None:
    first = next(tables)
    file.write(b"@relation generated\n")
    for name, column in zip(first.column_names, first.columns, strict=True):
        kind = "numeric"
        if pa.types.is_dictionary(column.type):
            kind = "{" + ",".join(column.chunk(0).dictionary.to_pylist()) + "}"
        file.write(f"@attribute {name} {kind}\n".encode())
    file.write(b"@data\n")
    _write_csv(iter([first]), file, header=False)
    _write_csv(tables, file, header=False)


def _write_parquet(tables: Iterator[Any], file: Any) -> None:
    import pyarrow.parquet

    first = next(tables)
    nominal = [field.name for field in first.schema if pa.types.is_dictionary(field.type)]
    with pyarrow.parquet.ParquetWriter(file, first.schema, use_dictionary=nominal) as writer:
        writer.write_table(first)
        for table in tables:
            writer.write_table(table)


def generate(spec: str, path: str) -> None:
    if not spec.startswith(generators.PREFIX):
        raise InputError(f"{spec!r} is not a generator such as gen:waveform40,rows=100000")
    generators.parse(spec)
    writers = {"csv": _write_csv, "arff": _write_arff, "parquet": _write_parquet}
    if format_of(path) not in writers:
        raise InputError(f"generate writes .csv, .arff or .parquet, not {path}")
    with open_output(path) as file:
        writers[format_of(path)](_tables(spec), file)
