"""A regressor's columns in the tables of `predict` and --predictions."""

from collections.abc import Iterable

import numpy as np

from ...streams.columns import Column, from_numpy
from ...streams.output.tables import open_table
from ...support import Array


class NumberColumns:
    def __init__(self, has_interval: bool) -> None:
        self.names = ["prediction", "lower", "upper"] if has_interval else ["prediction"]

    def columns(self, predictions: Array, is_good: Array) -> list[Column]:
        return [from_numpy(each.copy(), is_good & ~np.isnan(each)) for each in predictions.T]

    def explained(self, predictions: Array) -> Array:
        """The number, and not a bound."""
        return np.zeros(len(predictions), np.int64)


def write_tested_numbers(path: str, has_interval: bool, parts: Iterable[Array]) -> None:
    """Each of the `parts` has the targets as its first column, and then the predictions."""
    own = NumberColumns(has_interval)
    with open_table(path, ["label", *own.names]) as table:
        for numbers in parts:
            table.write(own.columns(numbers, np.ones(len(numbers), np.bool_)))
