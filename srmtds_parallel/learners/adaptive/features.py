"""Rows as a leaf's softmax model takes them, and where that model's coefficients lie.

A model is a series of *vectors*. Each has a float32 for every class, its *lane*, and is filled up
to a multiple of four lanes:

    FAR | RECENT | COEFFICIENTS | one for each bin (bin 0: the bias) | for each numeric attribute,
                                                                       a slope and a centroid
"""

from typing import NamedTuple

import numpy as np

from ..._compile import kernel
from ...support import Array, Shapes
from ...trees.core import BinnedBatch, Layout
from ...trees.simd.denormals import flushed_number
from ...trees.simd.softmax import n_lanes

FAR = 0  # Added to the distance from a class's centroid: huge until the class has one.
RECENT = 1  # Each class's share of the leaf's last few rows.
COEFFICIENTS = 2  # In the first two lanes only: those of the recent shares and of nearness.
BINS = 3

_LIMIT = 4.0  # Standard deviations, so that an outlier cannot upset a model.
_TILE = 128


def model_shape(layout: Layout) -> tuple[int, int]:
    """The shape of a leaf model: its vectors, and their lanes."""
    n_vectors = BINS + layout.n_bins + 2 * int(np.count_nonzero(~layout.nominal))
    return n_vectors, n_lanes(layout.n_classes) if layout.n_classes else 0


class Scaling(NamedTuple):
    """What a layout implies for features. A numeric attribute with two values is only a flag."""

    scaled: Array  # int64 (m,): the attributes that get a slope
    slopes: Array  # uint32 (m,): where in a model
    centres: Array  # float64 (m,)
    factors: Array  # float64 (m,)
    off_bins: Array  # int64 (d,): a flag's "off" bin, which has no coefficient; otherwise -1

    @staticmethod
    def of(layout: Layout) -> "Scaling":
        edges, numeric = layout.edges, ~layout.nominal
        is_finite = np.abs(edges) < 1e150
        n_edges = is_finite.sum(axis=1)
        scaled = np.flatnonzero(numeric & (n_edges > 3))
        # The edges are deciles. Those of a normal variable lie 0.66 deviations from the mean.
        edges, is_finite = np.where(is_finite, edges, 0)[scaled], is_finite[scaled]
        centres = edges.sum(axis=1) / n_edges[scaled]
        spreads = np.abs(edges - centres[:, None]) * is_finite
        factors = 0.66 * n_edges[scaled] / np.maximum(spreads.sum(axis=1), 1e-300)
        vectors = BINS + layout.n_bins + 2 * (np.cumsum(numeric)[scaled] - 1)
        slopes = (vectors * n_lanes(layout.n_classes)).astype(np.uint32)
        is_flag = numeric & (np.count_nonzero(~np.isnan(layout.edges), axis=1) <= 3)
        off_bins = np.where(is_flag, layout.offsets[:-1].astype(np.int64) + 2, -1)
        return Scaling(scaled, slopes, centres, factors, off_bins)


class Features(NamedTuple):
    rows: BinnedBatch  # The bins that have coefficients are moved to the front of each row's.
    slopes: Array  # As in `Scaling`.
    n_bins: Array  # uint16 (n,): how many those are
    scores: Array  # float32 (n, m): standardised values; 0 if missing
    norms: Array  # float32 (n,): the squared length of all of a row's features


def feature_shapes(scaling: Scaling, n: int) -> Shapes:
    return {
        "slopes": (scaling.slopes.shape, np.uint32),
        "n_bins": ((n,), np.uint16),
        "scores": ((n, scaling.scaled.size), np.float32),
        "norms": ((n,), np.float32),
    }


def new_tile(scaling: Scaling, n_rows: int) -> Array:
    return np.empty((scaling.scaled.size, min(n_rows, _TILE)), np.float32)


@kernel
def fill_features(scaling: Scaling, features: Features, start: int, stop: int, tile: Array) -> None:
    """Standardise the rows of a tile that has just been binned, once for all trees."""
    values, bins, has_flags = features.rows.values, features.rows.bins, False
    for a in range(bins.shape[1]):
        has_flags |= scaling.off_bins[a] >= 0
    for row in range(start, stop):
        own, n_bins = bins[np.uint64(row)], 0 if has_flags else bins.shape[1]
        for a in range(own.size if has_flags else 0):
            own[np.uint64(n_bins)] = bin_id = own[a]
            n_bins += bin_id != scaling.off_bins[a]
        features.n_bins[np.uint64(row)], features.norms[np.uint64(row)] = n_bins, n_bins + 1
    for first in range(start, stop, _TILE):
        n, norms, scores = min(_TILE, stop - first), features.norms[first:], features.scores[first:]
        for j in range(tile.shape[0]):
            column, own = values[scaling.scaled[j]][first:], tile[j]
            centre, factor = scaling.centres[j], scaling.factors[j]
            for i in range(n):
                score = (column[i] - centre) * factor
                clipped = flushed_number(min(max(score, -_LIMIT), _LIMIT), 2.0**30)
                score = clipped if score == score else 0.0
                own[i] = score
                norms[i] += np.float32(score * score)
        for i in range(n):
            for j in range(tile.shape[0]):
                scores[i, j] = tile[j, i]
