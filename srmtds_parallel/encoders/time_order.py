"""Which columns of times are in order, as the events' own is, and which are not, as birthdays are.

Every route must find the same, so it goes by the learned rows alone. A time is *early* if it lies
before a moving mean of those so far, which a little disorder does not cause.
"""

from typing import NamedTuple

import numpy as np

from .._compile import kernel
from ..streams.rows import UNDATED
from ..support import Array, record, require, within

_COLUMN = record(
    n_rows="i8",
    n_early="i8",
    first="f8",
    mean="f8",
    known_in_order="i8",  # After so many rows of the stream; or 0.
    known_out_of_order="i8",  # The same. This holds for good.
    known_past_a_year="i8",  # The same: it has come so far from its first.
)
_LEAST_ROWS, _LEAST_EARLY, _EARLY_SHARE = 50, 8, 0.25
_MEAN_ROWS = 200
_YEAR = 366 * 24 * 60


class TimeOrder(NamedTuple):
    columns: Array  # _COLUMN (attributes up to the last that has had a time,)

    @staticmethod
    def empty() -> "TimeOrder":
        return TimeOrder(np.zeros(0, _COLUMN))

    def with_rows(self, attributes: list[int], values: Array, n_before: int) -> "TimeOrder":
        """After these rows, of which the `attributes` are times."""
        dated = [at for at in attributes if (values[at] > UNDATED / 2).any()]
        n_more = max(max(dated, default=-1) + 1 - self.columns.size, 0)
        columns = np.append(self.columns, np.zeros(n_more, _COLUMN))
        for at in dated:
            _observe(columns[at:], values[at].copy(), n_before)
        return TimeOrder(columns)

    @property
    def out_of_order(self) -> dict[int, int]:
        """Each such attribute, and the row of the stream from which that is known."""
        rows = self.columns["known_out_of_order"]
        return {at: int(rows[at]) - 1 for at in np.flatnonzero(rows).tolist()}

    def _by(self, field: str, n_rows: int) -> Array:
        found: Array = (self.columns[field] > 0) & (self.columns[field] <= n_rows)
        return found

    def in_order(self, n_rows: int) -> dict[int, bool]:
        """Each such attribute, and whether it spans a year, as was known after so many rows."""
        is_in_order = self._by("known_in_order", n_rows) & ~self._by("known_out_of_order", n_rows)
        is_long = self._by("known_past_a_year", n_rows)
        return {at: bool(is_long[at]) for at in np.flatnonzero(is_in_order).tolist()}

    def validate(self, n_attributes: int) -> None:
        is_sound = within(np.array(self.columns.tolist()), -(2**62), 2**62)
        require(is_sound and self.columns.size <= n_attributes, "the order of times")
        require(self.columns["n_rows"] >= 0, "the order of times")


@kernel
def _observe(columns: Array, minutes: Array, n_before: int) -> None:
    column = columns[0]
    for row in range(minutes.size):
        if not minutes[row] > UNDATED / 2 or column.known_out_of_order:
            continue
        column.first = column.first if column.n_rows else minutes[row]
        column.n_early += column.n_rows > 0 and minutes[row] < column.mean - 0.5
        column.n_rows += 1
        column.mean += (minutes[row] - column.mean) / min(column.n_rows, _MEAN_ROWS)
        if not column.known_past_a_year and column.mean > column.first + _YEAR:
            column.known_past_a_year = n_before + row + 1
        if column.n_early >= max(_LEAST_EARLY, _EARLY_SHARE * column.n_rows):
            column.known_out_of_order = n_before + row + 1
        elif (
            not column.known_in_order
            and column.n_rows >= _LEAST_ROWS
            and minutes[row] > column.first
        ):
            column.known_in_order = n_before + row + 1
