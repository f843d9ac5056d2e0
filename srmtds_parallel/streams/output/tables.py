"""Writing a table in the format that its file's name asks for."""

import contextlib
from collections.abc import Iterator
from typing import Any, Protocol

from ...errors import InputError
from ...support import compression_of, extension, format_of
from ..columns import Column
from ..columns.objects import values_of
from .files import open_output
from .text_tables import CsvWriter, JsonWriter

_DELIMITERS = {".tsv": "\t", ".tab": "\t", ".psv": "|"}
_UNWRITTEN = (".zip", ".7z", ".tar", ".tgz", ".orc", ".avro", ".feather", ".arrow")


class TableWriter(Protocol):
    def write(self, columns: list[Column]) -> None:
        """Write columns of at least one row."""

    def close(self) -> None: ...


def check_table_name(path: str, also: tuple[str, ...] = ()) -> None:
    """Refuse, before any work, a name that promises a format that is not written."""
    name = format_of(path)
    if name not in ("csv", "parquet", "jsonl", *also) or extension(path) in _UNWRITTEN:
        endings = ", ".join(f".{ending}" for ending in ("csv", "tsv", *also, "parquet", "jsonl"))
        raise InputError(f"cannot write {path}: name a file that ends in {endings} or .json")
    if name == "parquet" and compression_of(path) not in (None, "gzip", "zstd"):
        raise InputError(f"cannot write {path}: Parquet takes .gz or .zst, or neither")


@contextlib.contextmanager
def open_table(
    path: str, names: list[str], raw: bool = False, streams: bool = False
) -> Iterator[TableWriter]:
    """If it `streams`, the rows so far make a whole file whatever ends them. `raw` is for CSV."""
    name, compression = format_of(path), compression_of(path)
    writer: TableWriter
    with open_output(path, None if name == "parquet" else compression, streams) as file:
        if name == "parquet":
            from .parquet_tables import ParquetWriter

            writer = ParquetWriter(file, names, compression)
        elif name == "jsonl":
            writer = JsonWriter(file, names, is_array=extension(path) == ".json")
        else:
            writer = CsvWriter(file, names, _DELIMITERS.get(extension(path), ","), raw)
        with contextlib.closing(writer):
            yield writer


def names_beside(path: str, kept: list[str], own: list[str]) -> list[str]:
    """The kept columns' names, and then ours. Only CSV can have one name twice."""
    names: list[str] = []
    for name in kept:
        while format_of(path) != "csv" and (name in own or name in names):
            name += "_input"
        names.append(name)
    return [*names, *own]


def write_records(path: str, records: list[dict[str, Any]]) -> None:
    """A small table. All records have the same keys."""
    with open_table(path, list(records[0])) as table:
        table.write([values_of([record[name] for record in records]).column for name in records[0]])
