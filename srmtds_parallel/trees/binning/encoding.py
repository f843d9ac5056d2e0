"""Finding each value's bin."""

import numpy as np

from ..._compile import kernel
from ..._types import Array
from ..core.layout import BIN, N_INTERVALS, Layout, Rows
from ..core.routing import quantise, quantiser
from ..simd.uint16x8 import transpose


class Encoder:
    """Keeps its scratch array between batches."""

    def __init__(self) -> None:
        self._scratch = np.empty(0, BIN)

    def rows(
        self, layout: Layout, values: Array, labels: Array, weights: Array, span: slice
    ) -> Rows:
        """A span of a batch as members take it. `values` is contiguous, and is not copied."""
        rows = Rows.unbinned(values[: layout.n_attributes, span], labels[span], weights[span])
        if self._scratch.size < rows.bins.size:
            self._scratch = np.empty(rows.bins.size, BIN)
        by_attribute = self._scratch[: rows.bins.size].reshape(rows.quantised.shape)
        encode(layout, values, span.start or 0, rows.quantised, by_attribute, rows.bins)
        return rows


@kernel
def encode(
    layout: Layout, values: Array, first: int, quantised: Array, by_attribute: Array, bins: Array
) -> None:
    """Fill `quantised` and `bins` from row `first` on. `by_attribute` is scratch, (d, n)."""
    n, d = bins.shape
    for a in range(d):
        column, missing = values[a][first:], layout.offsets[a]
        own_quantised, own_bins = quantised[a], by_attribute[a]
        if layout.nominal[a]:
            width = np.int32(layout.offsets[a + 1] - missing)
            for i in range(n):
                place = np.int32(column[i] + 1 if column[i] == column[i] else 0.0)
                own_quantised[i], own_bins[i] = place, missing + (place if place < width else 0)
        else:
            origin, scale = quantiser(layout.edges, a)
            for i in range(n):
                value = column[i]
                offset = 1.0 if value == value else 0.0  # A float, so that the loop vectorises.
                for edge in range(N_INTERVALS - 1):
                    offset = edge + 2.0 if value >= layout.edges[a, edge] else offset
                own_bins[i] = np.int32(offset + missing)
                own_quantised[i] = quantise(value, origin, scale)
    transpose(by_attribute, bins)
