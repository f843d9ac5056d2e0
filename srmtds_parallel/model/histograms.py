"""Histograms of a column, with bins that are fitted to a sample of the training rows.

Bin 0 is for missing values. A numeric column's *marks* are the edges of its other bins. A nominal
column's are its common categories; the rare ones share a few bins, and the new ones have one.
"""

import numpy as np

from ..support import Array

# Deciles, and the far ends. A common value has two edges, and so a bin to itself.
_QUANTILES = np.array([0.005, *np.arange(1, 10) / 10, 0.995])
N_MARKS = 2 * _QUANTILES.size
_RARE_GROUPS = 16
MISSING, RARE = 0, N_MARKS + 1
NEW = RARE + _RARE_GROUPS
N_BINS = NEW + 1
_COMMON = 0.01  # A share of the rows.
_LARGEST = 1e300
_ROUNDING = 1e-6  # A constant that went through float32 is the same constant.


def _padded(marks: Array) -> Array:
    return np.append(marks, np.full(N_MARKS - marks.size, np.nan))


def _are_common(counts: Array) -> Array:
    found: Array = counts >= max(2, _COMMON * counts.sum())
    return found


def numeric_marks(sample: Array) -> Array:
    """Edges lie between the sampled values, so that none is a training row's."""
    ordered = np.sort(sample[~np.isnan(sample)]).clip(-_LARGEST, _LARGEST)
    values, counts = np.unique(ordered, return_counts=True)
    if values.size < 2:
        margins = _ROUNDING * np.abs(values) + 1e-30
        return _padded(np.concatenate([values - margins, values + margins]))
    around = np.r_[2 * values[0] - values[1], values, 2 * values[-1] - values[-2]]
    edges = (around[:-1] + around[1:]) / 2  # Edge i is just under value i.
    places = np.searchsorted(values, ordered[(_QUANTILES * ordered.size).astype(np.int64)])
    is_common = _are_common(counts)[places]
    return _padded(np.unique(edges[np.r_[places, places[is_common] + 1]]))


def nominal_marks(sample: Array) -> Array:
    codes, counts = np.unique(sample[~np.isnan(sample)], return_counts=True)
    order = np.argsort(-counts, kind="stable")[:N_MARKS]
    is_common = _are_common(counts)[order] | (codes.size <= N_MARKS)
    return _padded(np.sort(codes[order[is_common]]))


def lone_values(sample: Array, marks: Array) -> Array:
    """Each bin's only value in a numeric column, if that is a common one; or else NaN."""
    values, counts = np.unique(sample[~np.isnan(sample)], return_counts=True)
    bins, found = 1 + np.searchsorted(marks, values, side="right"), np.full(N_BINS, np.nan)
    is_lone = (np.bincount(bins)[bins] == 1) & _are_common(counts)
    found[bins[is_lone]] = values[is_lone]
    return found


def n_rare_bins(n_categories: int) -> int:
    """Several where there are many, so that it shows if rows move between rare categories."""
    return _RARE_GROUPS if n_categories > 2 * N_MARKS else 1


def histogram(values: Array, marks: Array, n_categories: int | None) -> Array:
    """`n_categories` is the number that training had, or None for numbers."""
    is_known, marks = ~np.isnan(values), marks[~np.isnan(marks)]
    known = values[is_known]
    if n_categories is None:
        bins = 1 + np.searchsorted(marks, known, side="right")
    else:
        places = np.searchsorted(marks, known)
        others = np.where(known < n_categories, RARE + known % n_rare_bins(n_categories), NEW)
        is_marked = np.append(marks, np.nan)[places] == known
        bins = np.where(is_marked, 1 + places, others).astype(np.int64)
    counts = np.bincount(bins, minlength=N_BINS)
    counts[MISSING] = values.size - known.size
    return counts
