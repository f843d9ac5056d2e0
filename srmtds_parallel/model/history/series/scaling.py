"""Between a forecast's values and the pipeline's scores, in which all series have one size."""

import numpy as np

from ....combiners.base import PredictionOptions
from ....streams.rows import EncodedBatch
from ....support import Array
from ....trees.core.layout import MAX_WEIGHT
from .columns import (
    DEVIATION,
    FIRST_OF_COLUMNS,
    FLOOR,
    OFFSET,
    SCALE,
    WEIGHT,
    WIDENING,
    ZEROS,
)

_LARGEST_SCORE = 30.0  # A larger surprise would draw all of a fit to itself.
_LARGEST_FIRST_SCORE = 5.0  # After nothing but zeros, where the scale is a guess.
_STEADIEST = 8  # The weight of a row without noise, in rows.


def columns_of(batch: EncodedBatch) -> Array:
    """Rows that came before there was a history have none."""
    if batch.history is None:
        return np.full((batch.labels.size, FIRST_OF_COLUMNS), np.nan, np.float32)
    return batch.history


def as_scores(batch: EncodedBatch) -> EncodedBatch:
    """Labelled rows as the pipeline learns them. One without a scale gets no weight."""
    columns = columns_of(batch)
    has_scale = columns[:, SCALE] > 0
    scores = (batch.labels - columns[:, OFFSET]) / np.where(has_scale, columns[:, SCALE], 1)
    largest = np.where(columns[:, ZEROS] == 1, _LARGEST_FIRST_SCORE, _LARGEST_SCORE)
    return batch._replace(labels=np.where(has_scale, scores.clip(-largest, largest), 1))


def weigh(columns: Array, weights: Array) -> None:
    """Make fixed-point weights smaller for noisy series, whose scores say less."""
    factors = _STEADIEST * np.nan_to_num(columns[:, WEIGHT])
    weights[:] = np.ceil(weights * factors).clip(max=MAX_WEIGHT)


def as_values(scores: Array, columns: Array) -> Array:
    """`scores` is (..., rows, n). Where a model has learned nothing, the level stands in."""
    scores = np.where(np.isnan(scores), 1, scores)
    values = columns[:, OFFSET, None] + columns[:, SCALE, None] * scores
    return np.asarray(np.maximum(values, columns[:, FLOOR, None]))


def with_bounds(predictions: Array, columns: Array, options: PredictionOptions) -> Array:
    """The values of some predictions, (rows, n), and of the bounds that follow each."""
    values = as_values(predictions, columns)
    if values.shape[1] == 1:
        return values
    centres, bounds = values[:, :1], values[:, 1:]
    bounds[np.isnan(predictions[:, 1:])] = np.nan
    if (rows := np.flatnonzero(~np.isnan(columns[:, DEVIATION]))).size:
        bounds[rows] = _of_new_series(centres[rows], columns[rows], options)
    if (rows := np.flatnonzero(columns[:, WIDENING] > 1)).size:
        wider = centres[rows] + columns[rows, WIDENING, None] * (bounds[rows] - centres[rows])
        bounds[rows] = np.maximum(wider, columns[rows, FLOOR, None])
    return values


def _of_new_series(means: Array, columns: Array, options: PredictionOptions) -> Array:
    """The quantiles of all series' values: of a lognormal, or if they have signs of a normal."""
    import statistics

    ends = () if options.level is None else (0.5 - options.level / 2, 0.5 + options.level / 2)
    normal = np.array([*map(statistics.NormalDist().inv_cdf, (*ends, *options.quantiles))])
    deviations = columns[:, DEVIATION, None]
    is_positive = (columns[:, FLOOR, None] == 0) & (means > 0)
    variances = np.log1p((deviations / np.where(is_positive, means, np.inf)) ** 2)
    skewed = means * np.exp(np.sqrt(variances) * normal - variances / 2)
    return np.asarray(np.where(is_positive, skewed, means + deviations * normal))
