"""What all trees agree on: where each attribute's values are counted, and the form of a batch.

A *cell* is one value of one attribute: an interval of a numeric attribute, a category of a nominal
one, or "missing". Cells are numbered through all attributes, so one array holds a class's counts:

    cell:   0     | 1        2 .. 11    | 12       13    14     15 | ...
            total | missing  intervals  | missing  red   blue   -  |
"""

from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt

Array = npt.NDArray[Any]

N_INTERVALS = 10  # Section 3.2.
NUMERIC_WIDTH = N_INTERVALS + 1
CELL = np.uint16  # Half the traffic of 32 bits, and room for the widest table that is accepted.
MAX_CELLS = 2**16
UNIT = 16  # Weights are counted in sixteenths of a row, so that counts can be small integers.
MAX_UNITS = 256 * UNIT


class Layout(NamedTuple):
    """The cells of `d` attributes, and the number of classes."""

    nominal: Array  # bool (d,)
    offsets: Array  # uint32 (d + 1,): each attribute's "missing" cell, then the number of cells
    edges: Array  # float64 (d, 9): where intervals 1 to 9 start; NaN for those not in use
    n_classes: int

    @staticmethod
    def empty() -> "Layout":
        edges = np.empty((0, N_INTERVALS - 1))
        return Layout(np.empty(0, np.bool_), np.ones(1, np.uint32), edges, 0)

    @property
    def n_cells(self) -> int:
        return int(self.offsets[-1])

    def cells_in(self, wider: "Layout") -> Array:
        """Where each of this layout's cells lies in a later one."""
        shifts = wider.offsets[: self.nominal.size].astype(np.int64) - self.offsets[:-1]
        cells = np.arange(self.n_cells)
        cells[1:] += np.repeat(shifts, np.diff(self.offsets))
        return cells


class Change(NamedTuple):
    """A new layout. It only ever adds classes, attributes and cells, or moves intervals."""

    layout: Layout
    moved: Array  # int64 (m,): the attributes whose intervals moved
    overlaps: Array  # float64 (m, 10, 10): how many sampled values lie in (old, new) interval
    ranges: Array  # float64 (d, 2): the least and greatest values, where the user gave them, or NaN


class Rows(NamedTuple):
    """A batch of `n` rows as trees take it."""

    values: Array  # float64 (d, n): numbers and category codes; NaN is missing
    grades: Array  # uint16 (d, n): see `intervals.grade_of`; a code + 1 if nominal; 0 if missing
    cells: Array  # CELL (n, d)
    labels: Array  # int32 (n,): class codes; negative for a row that is only to be predicted
    units: Array  # uint16 (n,): weights
