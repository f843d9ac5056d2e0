"""Rows as a leaf's softmax model takes them, and where that model's coefficients lie.

Classes are handled in *groups* of four, one in each lane of a register. A leaf's model has the
same vectors for each group, each of four float32:

    FAR | RECENT | COEFFICIENTS | one for each bin (bin 0: the bias) | for each numeric attribute,
                                                                       a slope and a centroid
"""

from typing import NamedTuple

import numpy as np

from ..._compile import kernel
from ..._types import Array
from ...trees.core.layout import Layout, Rows
from ...trees.simd.float32x4 import WIDTH

FAR = 0 * WIDTH  # Added to the distance from a class's centroid: huge until the class has one.
RECENT = 1 * WIDTH  # Each class's share of the leaf's last few rows.
COEFFICIENTS = 2 * WIDTH  # In the first group only: those of the recent shares and of nearness.
BINS = 3 * WIDTH

_LIMIT = 4.0  # Standard deviations, so that a wild value cannot upset a model.


def n_class_groups(layout: Layout) -> int:
    return -(-layout.n_classes // WIDTH)


def group_size(layout: Layout) -> int:
    return BINS + WIDTH * (layout.n_bins + 2 * int(np.count_nonzero(~layout.nominal)))


class Scaling(NamedTuple):
    """What a layout implies for features. A numeric attribute with two values is only a flag."""

    scaled: Array  # int64 (m,): the attributes that get a slope
    slopes: Array  # uint32 (m,): where in a class group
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
        slopes = BINS + WIDTH * (layout.n_bins + 2 * (np.cumsum(numeric)[scaled] - 1))
        is_flag = numeric & (np.count_nonzero(~np.isnan(layout.edges), axis=1) <= 3)
        off_bins = np.where(is_flag, layout.offsets[:-1].astype(np.int64) + 2, -1)
        return Scaling(scaled, slopes.astype(np.uint32), centres, factors, off_bins)


class Features(NamedTuple):
    rows: Rows
    slopes: Array  # As in `Scaling`.
    places: Array  # uint32 (n, d + 1): where in a class group the bias and the row's bins are
    n_places: Array  # uint32 (n,)
    scores: Array  # float32 (n, m): standardised values; 0 if missing
    norms: Array  # float32 (n,): the squared length of all of a row's features


def empty_features(scaling: Scaling, rows: Rows) -> Features:
    n, d = rows.bins.shape
    places, scores = np.empty((n, d + 1), np.uint32), np.empty((n, scaling.scaled.size), np.float32)
    return Features(rows, scaling.slopes, places, np.empty(n, np.uint32), scores, np.empty(n, "f4"))


@kernel
def fill_features(scaling: Scaling, features: Features) -> None:
    """Fill `features` from its rows."""
    values, bins = features.rows.values, features.rows.bins
    for row in range(bins.shape[0]):
        features.places[row, 0], n_places = BINS, 1
        for a in range(bins.shape[1]):
            features.places[row, np.uint64(n_places)] = BINS + WIDTH * bins[row, a]
            n_places += bins[row, a] != scaling.off_bins[a]
        features.n_places[row] = features.norms[row] = n_places
    for j in range(scaling.scaled.size):
        column, centre, factor = values[scaling.scaled[j]], scaling.centres[j], scaling.factors[j]
        for row in range(bins.shape[0]):
            score = (column[row] - centre) * factor
            # The offset flushes tiny scores to zero: their squares would be slow denormals.
            score = min(max(score, -_LIMIT), _LIMIT) + 2.0**30 - 2.0**30 if score == score else 0.0
            features.scores[row, j] = score
            features.norms[row] += np.float32(score * score)
