"""Reading a column as the target of regression, and telling whether it is one."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ..._names import quoted
from ..._types import Array
from ..rows.block import NO_LABEL
from ..rows.limits import MAX_TARGET
from ..values import Notation, as_text
from .arrays import Column, has_value
from .categories import read_categories
from .numbers import read_numbers

NO_NUMBER = f"must be a finite number (within {MAX_TARGET:g} of 0), but here is {{}}"


class ContinuousTargetError(Exception):
    """The plan must be made again, for regression. The message is the target's name."""


class Targets(NamedTuple):
    numbers: Array  # float64; NaN where the cell is missing or bad
    bad: Array  # bool
    first_bad: str  # That cell, in quotes; empty if there is none.

    @property
    def labels(self) -> Array:
        return np.where(np.isnan(self.numbers), NO_LABEL, 0).astype(np.int32)


def read_targets(column: Column, notation: Notation) -> Targets:
    numbers, are_words = read_numbers(column, notation, with_truths=True)
    if pa.types.is_temporal(column.type):  # Their ticks would depend on the type's unit.
        are_words = has_value(column)
    bad = (np.abs(numbers) > MAX_TARGET) | (False if are_words is None else are_words)
    first = quoted(as_text(column[int(bad.argmax())].as_py()).strip()) if bad.any() else ""
    return Targets(np.where(bad, np.nan, numbers + 0.0), bad, first)  # The sum turns -0 into 0.


class TargetSample(NamedTuple):
    """What a target's first cells are like."""

    n_values: int
    n_distinct: int
    is_numeric: bool  # Mostly.
    has_words: bool
    has_fractions: bool

    @staticmethod
    def of(column: Column, notation: Notation) -> "TargetSample":
        codes, _ = read_categories(column, notation)
        codes = codes[codes != NO_LABEL]
        numbers, bad = read_numbers(column, notation)
        numbers = numbers[np.isfinite(numbers)]
        return TargetSample(
            n_values=codes.size,
            n_distinct=int(np.count_nonzero(np.bincount(codes))),
            is_numeric=2 * numbers.size > codes.size,
            has_words=bad is not None,
            has_fractions=bool((numbers % 1 != 0).any()),
        )

    @property
    def is_continuous(self) -> bool:
        has_many = self.n_distinct > min(20, max(4, self.n_values / 2))
        return self.is_numeric and self.has_fractions and has_many

    @property
    def is_nearly_unique(self) -> bool:
        return self.n_values >= 20 and 10 * self.n_distinct >= 9 * self.n_values
