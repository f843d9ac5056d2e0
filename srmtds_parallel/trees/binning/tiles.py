"""Finding the bins and quantised values of a *tile*: a few hundred rows, column by column."""

import numpy as np

from ..._compile import step
from ...support import Array
from ..core import N_INTERVALS, Layout
from ..core.quantising import quantise, quantiser
from ..simd.hints import CACHE_LINE, prefetch

_CHUNK = 64  # Values.


@step
def _bin_exactly(layout: Layout, a: int, column: Array, quantised: Array, bins: Array) -> None:
    missing = layout.offsets[a]
    if layout.nominal[a]:
        width = np.int32(layout.offsets[a + 1] - missing)
        for i in range(column.size):
            place = np.int32(column[i] + 1 if column[i] == column[i] else 0.0)
            quantised[i], bins[i] = place, missing + (place if place < width else 0)
        return
    origin, scale = quantiser(layout.edges, a)
    for i in range(column.size):
        value = column[i]
        offset = 1.0 if value == value else 0.0  # A float, so that the loop vectorises.
        for edge in range(N_INTERVALS - 1):
            offset = edge + 2.0 if value >= layout.edges[a, edge] else offset
        bins[i] = np.int32(offset + missing)
        quantised[i] = quantise(value, origin, scale)


@step
def _quantise_column(layout: Layout, a: int, column: Array, quantised: Array, ahead: int) -> None:
    """Meanwhile it fetches as many values from `ahead` bytes further on."""
    origin, scale = quantiser(layout.edges, a)
    for start in range(0, column.size, _CHUNK):
        for byte in range(0, 8 * _CHUNK, CACHE_LINE):
            prefetch(column, ahead + 8 * start + byte)
        own, own_quantised = column[start : start + _CHUNK], quantised[start:]
        for i in range(own.size):
            own_quantised[i] = quantise(own[i], origin, scale)


@step
def _bin_quantised(
    layout: Layout, a: int, quantised: Array, edges: Array, bins: Array
) -> tuple[int, int]:
    """Compare with quantised edges, which takes four times as many values at once.

    A value that ties with one may lie on either side of it. Returns the span that holds those.
    """
    origin, scale = quantiser(layout.edges, a)
    for edge in range(N_INTERVALS - 1):
        value = layout.edges[a, edge]
        edges[edge] = quantise(value if value == value else np.inf, origin, scale)
    missing, none = layout.offsets[a], np.uint16(quantised.size)
    start, stop, place = none, np.uint16(0), np.uint16(0)
    for i in range(quantised.size):
        level, is_tied = quantised[i], False
        bin_id = np.uint16(missing + (level > 0))
        for edge in range(N_INTERVALS - 1):
            bin_id = np.uint16(bin_id + (level > edges[edge]))
            is_tied |= level == edges[edge]
        bins[i] = bin_id
        start = min(start, place if is_tied else none)
        place = np.uint16(place + 1)
        stop = max(stop, place if is_tied else np.uint16(0))
    return int(start), int(stop)


@step
def bin_tile(
    layout: Layout, values: Array, first: int, n: int, quantised: Array, edges: Array, tile: Array
) -> None:
    """Bin `n` rows from `first` on, into `tile`: (attributes, rows). `edges` is scratch."""
    d = tile.shape[0]
    for a in range(d):
        column, levels = values[a][first : first + n], quantised[a][first : first + n]
        start, stop = 0, n
        if n >= _CHUNK and not layout.nominal[a]:
            ahead = values.strides[0] if a + 1 < d else 8 * n - a * values.strides[0]
            _quantise_column(layout, a, column, levels, ahead)
            start, stop = _bin_quantised(layout, a, levels, edges, tile[a])
        if start < stop:
            _bin_exactly(layout, a, column[start:stop], levels[start:], tile[a][start:])
