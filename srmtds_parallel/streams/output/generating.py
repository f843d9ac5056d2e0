"""Writing a generator's rows to a file that reads back as the same rows."""

import contextlib
import itertools
from collections.abc import Iterator

import pyarrow as pa

from ...errors import InputError
from ...notices import Notices
from ...settings import Settings
from ...support import compression_of, format_of
from .. import generators
from ..columns import Column, RawBatch, compute, from_texts
from ..folders import GENERATOR_PREFIX
from ..formats.context import ReadContext
from .files import open_output
from .tables import TableWriter, check_table_name, open_table
from .text_tables import CsvWriter


@contextlib.contextmanager
def _open_arff(path: str, first: RawBatch) -> Iterator[TableWriter]:
    lines = ["@relation generated"]
    for name, column in zip(first.names, first.columns, strict=True):
        kind = "string" if column.type == pa.string() else "numeric"
        if pa.types.is_dictionary(column.type):
            kind = "{" + ",".join(column.dictionary.to_pylist()) + "}"
        lines.append(f"@attribute {name} {kind}")
    with open_output(path, compression_of(path)) as file:
        file.write("\n".join([*lines, "@data\n"]).encode())
        yield CsvWriter(file, [], ",", raw=True)


def _in_quotes(column: Column) -> Column:
    """The column's text in quotes, as ARFF needs for blanks. Generated text has no quotes."""
    if column.type != pa.string():
        return column
    quote, nothing = from_texts(["'", ""])
    return compute().binary_join_element_wise(quote, column, quote, nothing)


def generate(spec: str, path: str) -> None:
    if not spec.startswith(GENERATOR_PREFIX):
        raise InputError(f"{spec!r} is not a generator such as gen:waveform40,rows=100000")
    check_table_name(path, also=("arff",))
    jobs = generators.read_generator(spec, ReadContext(Settings(), Notices()))
    parts = (job(None) for job in jobs)
    first, is_arff = next(parts), format_of(path) == "arff"
    with _open_arff(path, first) if is_arff else open_table(path, first.names, raw=True) as table:
        for cells in itertools.chain([first], parts):
            table.write(list(map(_in_quotes, cells.columns)) if is_arff else cells.columns)
