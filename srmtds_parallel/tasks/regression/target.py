"""Reading the target as numbers."""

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
from ...streams.rows.limits import MAX_TARGET
from ...streams.values import Notation, as_text
from ...support import Array, quoted


class NumberTarget(Target):
    """Adding 0.0 to a label turns -0 into 0."""

    is_numeric, expected = True, f"a finite number (within {MAX_TARGET:g} of 0)"

    least = -MAX_TARGET

    def under(self, settings: Settings) -> Target:
        return _COUNTS if settings.loss == POISSON_LOSS else self

    def read(self, column: Column, notation: Notation, mixed: list[Any] | None = None) -> Labels:
        numbers, are_words = read_numbers(column, notation, with_truths=True)
        if holds_times(column):  # Their ticks would depend on the type's unit.
            are_words = has_value(column)
        bad = (numbers < self.least) | (numbers > MAX_TARGET)
        bad |= False if are_words is None else are_words
        if not bad.any():
            return Labels(numbers + 0.0)
        first = quoted(as_text(column[int(bad.argmax())].as_py()).strip())
        return Labels(np.where(bad, np.nan, numbers + 0.0), bad=bad, first_bad=first)

    def read_known(self, labels: list[Any], schema: Schema, notation: Notation) -> Array | None:
        are_plain = all(type(x) in (int, float) and self.least <= x <= MAX_TARGET for x in labels)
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


class _CountTarget(NumberTarget):
    least, expected = 0.0, "a finite number that is not negative, under the Poisson loss"


_COUNTS = _CountTarget()
