"""Reading the target as numbers."""

import functools
from typing import Any

import numpy as np

from ...errors import InputError
from ...learners.hyperparameters import POISSON_LOSS
from ...notices import Notices
from ...settings import Settings
from ...streams.columns.arrays import Column, has_value
from ...streams.columns.numbers import read_numbers
from ...streams.columns.targets import Labels, Target
from ...streams.columns.times import holds_times
from ...streams.rows import Schema
from ...streams.rows.limits import MAX_FORECAST, MAX_TARGET
from ...streams.values import Notation, as_text
from ...support import Array, quoted


class NumberTarget(Target):
    """Adding 0.0 to a label turns -0 into 0."""

    is_numeric = True

    def __init__(self, is_count: bool = False, most: float = MAX_TARGET) -> None:
        self.least, self.most = 0.0 if is_count else -most, most
        self.expected = f"a finite number (within {most:g} of 0)"
        self.expected += " that is not negative, under the Poisson loss" * is_count

    def under(self, settings: Settings) -> Target:
        return _limited(
            settings.loss == POISSON_LOSS, MAX_FORECAST if settings.horizon else MAX_TARGET
        )

    def read(self, column: Column, notation: Notation, mixed: list[Any] | None = None) -> Labels:
        numbers, are_words = read_numbers(column, notation, with_truths=True)
        if holds_times(column):  # Their ticks would depend on the type's unit.
            are_words = has_value(column)
        bad = (numbers < self.least) | (numbers > self.most)
        bad |= False if are_words is None else are_words
        if not bad.any():
            return Labels(numbers + 0.0)
        first = quoted(as_text(column[int(bad.argmax())].as_py()).strip())
        return Labels(np.where(bad, np.nan, numbers + 0.0), bad=bad, first_bad=first)

    def read_known(self, labels: list[Any], schema: Schema, notation: Notation) -> Array | None:
        are_plain = all(type(x) in (int, float) and self.least <= x <= self.most for x in labels)
        is_sure = are_plain and not notation.missing and schema.has_numeric_target
        return np.array(labels, np.float64) + 0.0 if is_sure else None

    def check(
        self, name: str, column: Column, notation: Notation, hint: str, notices: Notices
    ) -> None:
        numbers, _, _, bad, first_bad = NumberTarget().read(column, notation)
        if bad is not None and np.count_nonzero(bad) > np.count_nonzero(~np.isnan(numbers)):
            remedy = "Name another with --target, or use --task classification"
            if any(map(str.isdigit, first_bad)):
                remedy = "Write them with one unit or currency at most, or name another --target"
            raise InputError(
                f"the target {quoted(name)} has values such as {first_bad}, and regression "
                f"needs numbers. {remedy}"
            )


@functools.cache
def _limited(is_count: bool, most: float) -> NumberTarget:
    return NumberTarget(is_count, most)
