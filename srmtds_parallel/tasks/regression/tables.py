"""A regressor's columns in the tables of `predict` and --predictions."""

import numpy as np

from ...evaluation.tested_rows import TestedRows
from ...streams.columns import Column, from_numpy
from ...support import Array


class NumberColumns:
    def __init__(self, has_interval: bool) -> None:
        self.names = ["prediction", "lower", "upper"] if has_interval else ["prediction"]

    def columns(self, predictions: Array, is_good: Array) -> list[Column]:
        return [from_numpy(each.copy(), is_good & ~np.isnan(each)) for each in predictions.T]

    def explained(self, predictions: Array) -> Array:
        """The number, and not a bound."""
        return np.zeros(len(predictions), np.int64)


def write_tested_numbers(path: str, has_interval: bool, tested: TestedRows) -> None:
    own = NumberColumns(has_interval)

    def columns(votes: Array, targets: Array) -> list[Column]:
        return own.columns(np.column_stack([targets, votes]), np.ones(targets.size, np.bool_))

    tested.write(path, ["label", *own.names], True, columns)
