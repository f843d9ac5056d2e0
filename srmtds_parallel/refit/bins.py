"""The bins of a table's columns. Bin 0 is for missing values, and bin b starts at `edges[b]`."""

import numpy as np

from .._compile import kernel, step
from ..support import Array
from ..trees.boosting.booster import N_BYTE_VALUES

_N_BINS = N_BYTE_VALUES - 1
_MOST_VALUES = 50_000  # That the edges are chosen from.
_MOST_COMMON = 60  # Values with a bin of their own.
_BY_WIDTH = 0.2  # This part of the bins goes to where values lie far apart.
_LARGEST = np.finfo(np.float64).max / 4


def _cuts(values: Array, counts: Array) -> Array:
    """The values after which a bin ends."""
    if values.size <= _N_BINS:
        return np.arange(values.size - 1)
    common = np.flatnonzero(counts * _N_BINS >= counts.sum())
    common = common[np.argsort(-counts[common], kind="stable")[:_MOST_COMMON]]
    shares = counts / counts.sum()
    shares[common] = 0
    gaps = np.sqrt(np.diff(values, prepend=values[0])) * np.sqrt(shares)
    ends = np.cumsum((1 - _BY_WIDTH) * shares / shares.sum() + _BY_WIDTH * gaps / (gaps.sum() or 1))
    n_others = _N_BINS - 2 * common.size
    others = np.searchsorted(ends, ends[-1] * np.arange(1, n_others) / n_others)
    cuts: Array = np.unique(np.concatenate([common - 1, common, others]).clip(0, values.size - 2))
    return cuts


def edges_of(column: Array) -> Array:
    """Edges midway between values, (256,). Those that are not used are NaN."""
    present = column[~np.isnan(column)]
    present = present[:: 1 + present.size // _MOST_VALUES].clip(-_LARGEST, _LARGEST)
    values, counts = np.unique(present, return_counts=True)
    lower = values[cuts := _cuts(values, counts)]
    middles = np.maximum(lower / 2 + values[cuts + 1] / 2, np.nextafter(lower, np.inf))
    return _as_edges(middles)


def edges_of_codes(n_categories: int) -> Array:
    """A category's bin is its code plus one. Unknown ones share one more."""
    return _as_edges(np.arange(n_categories) + 0.5)


def _as_edges(inner: Array) -> Array:
    edges = np.full(N_BYTE_VALUES, np.nan)
    edges[:2], edges[2 : 2 + inner.size] = -np.inf, inner
    return edges


@step
def put_bins(edges: Array, values: Array, n: int, out: Array) -> None:
    """Bin the first `n` values. The search goes step by step over all rows, so none waits."""
    for row in range(n):
        out[row] = 0
    for bit in range(7, -1, -1):
        if edges[1 << bit] == edges[1 << bit]:
            for row in range(n):
                out[row] += (values[row] >= edges[np.uint64(out[row] + (1 << bit))]) << bit


@kernel
def bin_columns(edges: Array, values: Array, out: Array) -> None:
    """Fill the start of each line of `out` with the bins of a line of `values`."""
    for line in range(values.shape[0]):
        put_bins(edges[line], values[line], values.shape[1], out[line])
