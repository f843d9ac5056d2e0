"""Rows' bins and quantised values, as members take them.

A row's bins are given either as a list or as *bits*, one for every bin of the layout. Bits can be
added to a histogram 32 bins at a time. Those 32 bins are a *plane*, and 32 words hold 16 planes:
bit p of word w stands for bin w of plane p. The last plane ends with the last bin, and so may
overlap the one before.
"""

from collections.abc import Mapping
from functools import partial

import numpy as np

from ..._compile import VECTOR_BYTES, Call, inline, kernel
from ...support import Array, Shapes
from ..core import BIN, N_INTERVALS, Layout
from ..simd import uint16x32
from ..simd.uint16x8 import transpose
from .tiles import bin_tile

PLANE, PLANES_PER_WORD = uint16x32.WIDTH, 16
_TILE = 512  # Rows that are binned together, and then turned row by row while still in the cache.
_MOST_BINS_EACH = 16  # For each attribute. With more, nearly all of the bits are 0.


def suits_bits(layout: Layout) -> bool:
    is_dense = 2 * PLANE <= layout.n_bins <= _MOST_BINS_EACH * layout.n_attributes
    return is_dense and VECTOR_BYTES >= 32


def binned_shapes(layout: Layout, n_rows: int, as_bits: bool = False) -> Shapes:
    """The shapes of the arrays of a `BinnedBatch` that binning fills."""
    d, n_words = layout.n_attributes, PLANE * -(-layout.n_bins // (PLANE * PLANES_PER_WORD))
    name, width = ("bits", n_words) if as_bits else ("bins", d)
    # Each column starts a cache line, and an odd number of lines keeps them in different sets.
    padded = n_rows if n_rows < _TILE else (-(-n_rows // 32) | 1) * 32
    return {"quantised": ((d, padded), np.uint16), name: ((n_rows, width), BIN)}


def binning(layout: Layout, values: Array, out: Mapping[str, Array], span: range) -> Call:
    """The call that fills the arrays of `binned_shapes` for some rows."""
    tile = np.empty((layout.n_attributes, min(len(span), _TILE)), BIN)
    edges = np.empty(N_INTERVALS, BIN)
    common = (layout, values, span.start, span.stop, out["quantised"], edges, tile)
    if "bits" in out:
        words = np.empty((out["bits"].shape[1], tile.shape[1]), BIN)
        return partial(_fill_bits, *common, words, out["bits"])
    return partial(fill_bins, *common, out["bins"])


@kernel
def fill_bins(
    layout: Layout,
    values: Array,
    start: int,
    stop: int,
    quantised: Array,
    edges: Array,
    tile: Array,
    bins: Array,
) -> None:
    for first in range(start, stop, _TILE):
        n = min(_TILE, stop - first)
        bin_tile(layout, values, first, n, quantised, edges, tile)
        transpose(tile, bins[first : first + n])


@inline
def start_of_plane(plane: int, n_bins: int) -> int:
    return min(plane * PLANE, n_bins - PLANE)


@kernel
def _fill_bits(
    layout: Layout,
    values: Array,
    start: int,
    stop: int,
    quantised: Array,
    edges: Array,
    tile: Array,
    words: Array,
    bits: Array,
) -> None:
    for first in range(start, stop, _TILE):
        n = min(_TILE, stop - first)
        bin_tile(layout, values, first, n, quantised, edges, tile)
        for word in range(words.shape[0]):
            for i in range(n):
                words[word, i] = word == 0  # Bin 0 has every row.
        for a in range(tile.shape[0]):
            for bin_id in range(layout.offsets[a], layout.offsets[a + 1]):
                plane = bin_id // PLANE
                lane = bin_id - start_of_plane(plane, int(layout.offsets[tile.shape[0]]))
                own_bins, own_words = tile[a], words[plane // PLANES_PER_WORD * PLANE + lane]
                wanted, bit = np.uint16(bin_id), np.uint16(1 << plane % PLANES_PER_WORD)
                for i in range(n):
                    own_words[i] |= bit if own_bins[i] == wanted else np.uint16(0)
        transpose(words, bits[first : first + n])
