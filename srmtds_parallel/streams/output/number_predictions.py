"""The tables that `predict` and --predictions write for regression."""

import contextlib
from collections.abc import Iterable, Iterator

import numpy as np

from ..._types import Array
from ..columns.arrays import Column, from_numpy
from ..rows.block import Block
from .predictions import Output, Predicted, kept_columns, open_with_kept, reason_columns
from .tables import TableWriter, open_table


def _names(has_interval: bool) -> list[str]:
    return ["prediction", "lower", "upper"] if has_interval else ["prediction"]


def _columns(numbers: Array) -> list[Column]:
    return [from_numpy(column.copy(), ~np.isnan(column)) for column in numbers.T]


class NumberWriter:
    def __init__(self, table: TableWriter, output: Output) -> None:
        self._table, self._output = table, output

    def write(self, block: Block, predicted: Predicted) -> None:
        """A bad row gets nulls."""
        votes = np.where(block.good_rows()[:, None], predicted.votes, np.nan)
        reasons = reason_columns(block, predicted, self._output)
        self._table.write([*kept_columns(block, self._output), *_columns(votes), *reasons])


@contextlib.contextmanager
def open_numbers(output: Output, has_interval: bool, kept: list[str]) -> Iterator[NumberWriter]:
    with open_with_kept(output, kept, _names(has_interval)) as table:
        yield NumberWriter(table, output)


def write_tested_numbers(path: str, has_interval: bool, parts: Iterable[Array]) -> None:
    """Each of the `parts` has the targets as its first column, and then the vote."""
    with open_table(path, ["label", *_names(has_interval)]) as table:
        for numbers in parts:
            table.write(_columns(numbers))
