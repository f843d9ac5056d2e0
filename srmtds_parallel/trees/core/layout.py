"""What all members agree on: the bins of each attribute, and the form of a batch.

A *bin* is an interval of a numeric attribute, a category of a nominal one, or "missing". Bins are
numbered through all attributes, so one array is a histogram of them all:

    bin:    0     | 1        2 .. 11    | 12       13    14     15 | ...
            total | missing  intervals  | missing  red   blue   -  |
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ...support import Array

N_INTERVALS = 10  # Section 3.2.
NUMERIC_WIDTH = N_INTERVALS + 1
BIN = np.uint16  # Half the traffic of 32 bits, and room for the widest table that is accepted.
MAX_BINS = 2**16
ONE_ROW = 16  # Weights are in sixteenths of a row, so that counts can be small integers.
MAX_WEIGHT = 256 * ONE_ROW
NO_BINS = np.zeros((0, 0), BIN)


class Layout(NamedTuple):
    """The bins of `d` attributes, and the number of classes."""

    nominal: Array  # bool (d,)
    offsets: Array  # uint32 (d + 1,): each attribute's "missing" bin, then the number of bins
    edges: Array  # float64 (d, 9): where intervals 1 to 9 start; NaN for those not in use
    n_classes: int

    @staticmethod
    def empty() -> "Layout":
        edges = np.empty((0, N_INTERVALS - 1))
        return Layout(np.empty(0, np.bool_), np.ones(1, np.uint32), edges, 0)

    @property
    def n_attributes(self) -> int:
        return self.nominal.size

    @property
    def n_bins(self) -> int:
        return int(self.offsets[-1])

    def bins_in(self, wider: "Layout") -> Array:
        """Where each of this layout's bins lies in a later one."""
        shifts = wider.offsets[: self.nominal.size].astype(np.int64) - self.offsets[:-1]
        bins = np.arange(self.n_bins)
        bins[1:] += np.repeat(shifts, np.diff(self.offsets))
        return bins


NO_CYCLE, DAY_OF_WEEK, MONTH_OF_YEAR, DAY_OF_MONTH = range(4)


class LayoutChange(NamedTuple):
    """A change only ever adds classes, attributes and bins, or moves intervals."""

    old: Layout
    new: Layout
    moved: Array  # int64 (m,): the attributes whose intervals moved
    overlaps: Array  # float64 (m, 10, 10): how many sampled values lie in (old, new) interval
    added_names: Sequence[str] = ()  # Of the attributes that only `new` has.
    added_cycles: Sequence[int] = ()  # The part of a date that each is, or NO_CYCLE.

    @property
    def only_changes_bins(self) -> bool:
        old, new = self.old, self.new
        return (old.n_attributes, old.n_classes) == (new.n_attributes, new.n_classes)


class BinnedBatch(NamedTuple):
    """A batch of `n` rows as members take it. A learner's `encoding` fills the last three."""

    values: Array  # float64 (d, n): numbers and category codes; NaN is missing
    # (n,): int32 class codes or float64 numbers; negative or NaN for a row that is only predicted
    labels: Array
    weights: Array  # uint16 (n,): ONE_ROW for an ordinary row
    quantised: Array = NO_BINS  # uint16 (d, n or more): `quantise`, or a code + 1; 0 if missing
    bins: Array = NO_BINS  # BIN (n, d)
    bits: Array = NO_BINS  # uint16 (n, words), in place of `bins`: see `binning.encoding`

    @staticmethod
    def unlabelled(values: Array, dtype: Any = np.int32) -> "BinnedBatch":
        n, none = values.shape[1], np.nan if np.dtype(dtype).kind == "f" else -1
        return BinnedBatch(values, np.full(n, none, dtype), np.zeros(n, np.uint16))
