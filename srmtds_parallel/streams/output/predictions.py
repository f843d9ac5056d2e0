"""The tables that `predict` and --predictions write."""

import contextlib
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from ..._extensions import format_of
from ..._types import Array
from ..columns.arrays import Column, from_numpy, from_texts, is_text
from ..rows.block import Block
from ..rows.schema import Schema
from ..values import as_text
from .reasons import Reasons, reason_names
from .tables import TableWriter, open_table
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


class Predicted(NamedTuple):
    votes: Array  # float64 (rows, outputs)
    classes: Array  # int64 (rows,): the predicted ones
    reasons: Reasons | None


def open_with_kept(
    output: Output, kept: list[str], own: list[str]
) -> contextlib.AbstractContextManager[TableWriter]:
    own = [*own, *reason_names(output.n_reasons)]
    names = kept if format_of(output.path) == "csv" else _apart_from(own, kept)
    if output.sink:
        return contextlib.nullcontext(JsonWriter(output.sink, [*names, *own], is_array=False))
    return open_table(output.path, [*names, *own], output.raw)


def kept_columns(block: Block, output: Output) -> list[Column]:
    columns = block.kept.values()
    return list(map(_as_written, columns) if format_of(output.path) == "csv" else columns)


def reason_columns(block: Block, predicted: Predicted, output: Output) -> list[Column]:
    reasons = predicted.reasons
    return reasons.columns(output.n_reasons, block.good_rows()) if reasons else []


class PredictionWriter:
    def __init__(self, table: TableWriter, output: Output, labels: Column) -> None:
        self._table, self._output, self._labels = table, output, labels
        self._is_csv = format_of(output.path) == "csv"

    def write(self, block: Block, predicted: Predicted) -> None:
        """A bad row gets nulls."""
        good = block.good_rows()
        codes = from_numpy(predicted.classes.astype(np.int32), good)
        columns = kept_columns(block, self._output)
        if self._is_csv:
            columns.append(pa.DictionaryArray.from_arrays(codes, self._labels))
        else:
            columns.append(self._labels.take(codes))
        for shares in predicted.votes.T if self._output.proba else []:
            columns.append(from_numpy(shares.copy(), good))
        self._table.write(columns + reason_columns(block, predicted, self._output))


@contextlib.contextmanager
def open_predictions(output: Output, schema: Schema, kept: list[str]) -> Iterator[PredictionWriter]:
    labels, is_csv = schema.labels, format_of(output.path) == "csv"
    texts = class_texts(schema)
    own = ["prediction", *(f"p_{text}" for text in texts if output.proba)]
    with open_with_kept(output, kept, own) as table:
        yield PredictionWriter(
            table, output, from_texts(texts) if is_csv else _typed(labels, texts)
        )


def write_tested_rows(
    path: str, schema: Schema, classes: list[str], parts: Iterable[tuple[Array, Array]]
) -> None:
    """`parts` has probabilities and labels. `classes` ends with any that training never had."""
    texts, unknown = class_texts(schema), classes[len(schema.labels) :]
    names = ["label", "prediction", *(f"p_{text}" for text in texts)]
    labels = _typed(schema.labels + unknown, texts + unknown)
    labels = from_texts(texts + unknown) if format_of(path) == "csv" else labels
    with open_table(path, names) as table:
        for votes, true in parts:
            shares = np.zeros((len(texts), true.size))
            shares[: votes.shape[1]] = votes.T
            is_answered = np.full(true.size, votes.size > 0)  # Not before the first label.
            predicted = from_numpy(shares.argmax(axis=0).astype(np.int32), is_answered)
            chosen = [labels.take(codes) for codes in (from_numpy(true.copy()), predicted)]
            table.write([*chosen, *(from_numpy(each, is_answered) for each in shares)])


def class_texts(schema: Schema) -> list[str]:
    pairs = zip(schema.classes.names, schema.labels, strict=True)
    return [label if isinstance(label, str) else name for name, label in pairs]


def _apart_from(own: list[str], kept: list[str]) -> list[str]:
    """Only CSV can have one name twice."""
    names: list[str] = []
    for name in kept:
        while name in own or name in names:
            name += "_input"
        names.append(name)
    return names


def _typed(labels: list[Any], texts: list[str]) -> Column:
    """Labels of mixed types are text."""
    kinds = set(map(type, labels))
    if kinds == {bool}:
        return from_numpy(np.array(labels, np.int8)).cast(pa.bool_())
    if kinds <= {int, float} and (numbers := np.array(labels)).tolist() == labels:
        return from_texts(texts) if numbers.dtype == object else from_numpy(numbers)
    return from_texts(texts)


def _as_written(column: Column) -> Column:
    """For CSV: text loses its outer spaces, and a whole float keeps its `.0`."""
    if not is_text(column) and not pa.types.is_floating(column.type):
        return column
    return from_texts([None if x is None else as_text(x).strip() for x in column.to_pylist()])
