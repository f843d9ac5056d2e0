"""A regressor's columns in the tables of `predict` and --predictions."""

import numpy as np

from ...evaluation.tested_rows import Tested
from ...settings import Settings
from ...streams.columns import Column, from_numpy
from ...support import Array
from .quantiles import name_of


def band_columns(settings: Settings) -> tuple[int, ...]:
    """Of the bounds whose coverage is measured: an interval's, or else the outer quantiles."""
    if settings.band_level is None:
        return ()
    return (1, 2) if settings.interval else (1, len(settings.quantiles))


class NumberColumns:
    def __init__(self, settings: Settings) -> None:
        bounds = ["lower", "upper"] if settings.interval else []
        self.names = ["prediction", *bounds, *map(name_of, settings.quantiles)]

    def columns(self, predictions: Array, is_good: Array) -> list[Column]:
        return [from_numpy(each.copy(), is_good & ~np.isnan(each)) for each in predictions.T]

    def explained(self, predictions: Array) -> Array:
        """The number, and not a bound."""
        return np.zeros(len(predictions), np.int64)


def write_tested_numbers(path: str, settings: Settings, tested: Tested) -> None:
    own = NumberColumns(settings)

    def columns(votes: Array, targets: Array) -> list[Column]:
        return own.columns(np.column_stack([targets, votes]), np.ones(targets.size, np.bool_))

    tested.write(path, ["label", *own.names], True, columns)
