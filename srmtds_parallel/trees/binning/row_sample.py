"""A uniform sample of the learned rows, which explanations and `drift` compare new rows with."""

from typing import NamedTuple

import numpy as np

from ..._compile import inline
from ...support import Array, record
from ..core.random import uniform_at

N_ROWS = 1024
_FIRST_DRAW = 2**61  # Apart from the draws of the attributes' own samples.

_COUNTS = record(
    n_offered="i8",  # Fewer than were learned, if version 0.1 began the model.
    n_of_first_class="i8",  # Among those.
    n_kept="i8",
    n_to_pass="i8",  # Rows before the next one that is kept.
)


class RowSample(NamedTuple):
    counts: Array  # _COUNTS (1,)
    numbers: Array  # int64 (N_ROWS,): each kept row's place in the stream
    labels: Array  # int32 (N_ROWS,)
    values: Array  # float64 (d, N_ROWS). An exported model has no room for any.

    @staticmethod
    def empty() -> "RowSample":
        numbers, labels = np.zeros(N_ROWS, np.int64), np.zeros(N_ROWS, np.int32)
        return RowSample(np.zeros(1, _COUNTS), numbers, labels, np.empty((0, N_ROWS)))

    @property
    def n_kept(self) -> int:
        return int(self.counts["n_kept"][0])

    def in_order(self) -> "RowSample":
        """The kept rows alone, the earliest first."""
        order = self.numbers[: self.n_kept].argsort()
        return RowSample(
            self.counts, self.numbers[order], self.labels[order], self.values[:, order]
        )

    def with_attributes(self, n_attributes: int) -> "RowSample":
        """The sample with more attributes, which the kept rows lack."""
        added = np.full((n_attributes - len(self.values), N_ROWS), np.nan)
        return self._replace(values=np.vstack([self.values, added]))

    def without_rows(self) -> "RowSample":
        counts = self.counts.copy()
        counts["n_kept"] = 0
        return RowSample.empty()._replace(counts=counts)


@inline
def offer_rows(
    sample: RowSample, values: Array, labels: Array, zero: int, start: int, stop: int
) -> None:
    """A reservoir that jumps to the next row it keeps. `zero` is the place of the batch's first."""
    counts, n_of_first_class = sample.counts[0], 0
    for row in range(start, stop):
        n_of_first_class += labels[np.uint64(row)] == 0
    row = start + counts.n_to_pass
    while row < stop:
        draw, slot, jump = _FIRST_DRAW + 2 * (zero + row), counts.n_kept, 1
        if slot < N_ROWS:
            counts.n_kept += 1
        else:
            slot = int(uniform_at(draw) * N_ROWS)
        if counts.n_kept == N_ROWS:
            chance = N_ROWS / (max(counts.n_offered + row - start, N_ROWS) + 2)
            jump += int(np.log(1 - uniform_at(draw + 1)) / np.log(1 - chance))
        sample.numbers[slot], sample.labels[slot] = zero + row, labels[row]
        for a in range(sample.values.shape[0]):
            sample.values[a, slot] = values[a, row] if a < values.shape[0] else np.nan
        row += jump
    counts.n_to_pass = row - stop
    counts.n_offered += stop - start
    counts.n_of_first_class += n_of_first_class
