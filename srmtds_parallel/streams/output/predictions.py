"""The table that `predict` writes: kept columns, the task's own, and reasons."""

import contextlib
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple, Protocol

import pyarrow as pa

from ...support import Array, format_of
from ..columns import Column, from_texts, is_text
from ..values import as_text
from .reasons import Reasons, reason_names
from .tables import TableWriter, names_beside, open_table
from .text_tables import JsonWriter


class Output(NamedTuple):
    path: str = "-"
    proba: bool = False
    keep: tuple[str, ...] = ()
    tree: int | None = None
    raw: bool = False
    threshold: float | None = None
    n_reasons: int = 0
    sink: Any = None  # What takes the lines, if the path is a topic.
    streams: bool = False  # The input may never end, so a file gets each answer at once.


class PredictionColumns(Protocol):
    """A task's own columns in the table."""

    names: list[str]

    def columns(self, predictions: Array, is_good: Array) -> list[Column]:
        """A row that is not good gets nulls."""

    def explained(self, predictions: Array) -> Array:
        """The column of each row's prediction that --explain is about."""


def names_of(own: PredictionColumns, n_reasons: int) -> list[str]:
    return [*own.names, *reason_names(n_reasons)]


def columns_of(
    own: PredictionColumns, predictions: Array, reasons: Reasons | None, is_good: Array
) -> list[Column]:
    return [*own.columns(predictions, is_good), *(reasons.columns(is_good) if reasons else ())]


class PredictionWriter:
    def __init__(self, table: TableWriter, path: str) -> None:
        self._table, self._is_csv = table, format_of(path) == "csv"

    def write(self, kept: Iterable[Column], own: list[Column]) -> None:
        self._table.write([*(map(_as_written, kept) if self._is_csv else kept), *own])


@contextlib.contextmanager
def open_predictions(output: Output, kept: list[str], own: list[str]) -> Iterator[PredictionWriter]:
    names = names_beside(output.path, kept, own)
    if output.sink:
        yield PredictionWriter(JsonWriter(output.sink, names, is_array=False), output.path)
    else:
        with open_table(output.path, names, output.raw, output.streams) as table:
            yield PredictionWriter(table, output.path)


def _as_written(column: Column) -> Column:
    """A column as CSV has it: text loses its outer spaces, and a whole float keeps its `.0`."""
    if not is_text(column) and not pa.types.is_floating(column.type):
        return column
    return from_texts([None if x is None else as_text(x).strip() for x in column.to_pylist()])
