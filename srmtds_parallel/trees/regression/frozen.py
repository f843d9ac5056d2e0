"""Predicting a number with a frozen booster, and the steps that learning shares with that."""

from typing import Any

import numpy as np

from ..._compile import inline, reading_kernel
from ...support import Array
from ..boosting.booster import TILE, TileScores
from ..boosting.frozen import FrozenBooster, score_tile
from ..simd.float32x4 import WIDTH, first, load, total
from .scaling import LARGEST_TARGET, LINEAR, N_LAGS, ONE, PREVIOUS, TARGET, clipped, scaled


@inline
def put_lags(
    target: Any, has_lags: bool, previous: float, before: float, values: Array, i: int
) -> float:
    """Fill the first attributes of row `i`. Returns the scaled previous target, for its basis."""
    values[0, i] = (previous - target.lag_origin) / target.lag_unit if has_lags else np.nan
    values[1, i] = (previous - before) / target.lag_unit if has_lags else np.nan
    return scaled(target, previous) if has_lags else 0.0


@inline
def put_values(given: Array, start: int, n: int, values: Array) -> None:
    """Fill the other attributes of `n` rows."""
    for a in range(N_LAGS, values.shape[0]):
        column, own = given[a - N_LAGS][start:], values[a]
        for i in range(n):
            own[i] = column[i]


@inline
def scaled_prediction(scores: TileScores, i: int, previous: float, tree_scale: float) -> float:
    """Row `i`'s prediction on the booster's scale. Its linear scores become its basis."""
    basis = scores.linear[i]
    basis[ONE], basis[PREVIOUS], basis[TARGET] = 1, previous, 0
    trees = first(total(load(scores.linear, WIDTH * i) * load(scores.trees, WIDTH * i)))
    return clipped(basis[LINEAR] + tree_scale * trees, LARGEST_TARGET)


@inline
def unscaled(target: Any, score: float) -> float:
    """A score in the target's own unit; NaN before the first target."""
    number = min(max(target.centre + target.scale * score, target.low), target.high)
    return float(number if target.scale else np.nan)


@reading_kernel
def predict(
    frozen: FrozenBooster,
    has_lags: bool,
    trail: Array,
    places: Array,
    given: Array,
    values: Array,
    scores: TileScores,
    outputs: Array,
) -> None:
    """Fill `outputs`, (rows, 1), from the `given` attributes. `values` is (d, TILE) scratch.

    If there is a `trail`, each row's latest target is the one at its place there.
    """
    target, previous = frozen.target[0], 0.0
    for i in range(min(TILE, outputs.shape[0])):
        previous = put_lags(target, has_lags, target.previous, target.before_previous, values, i)
    for start in range(0, outputs.shape[0], TILE):
        n = min(TILE, outputs.shape[0] - start)
        for i in range(n if trail.size else 0):
            place = places[start + i]
            put_lags(target, has_lags, trail[place], trail[place - 1], values, i)
        put_values(given, start, n, values)
        score_tile(frozen, frozen.forest.trees.size, frozen.nominal, values, 0, n, scores)
        for i in range(n):
            if trail.size and has_lags:
                previous = scaled(target, trail[places[start + i]])
            score = scaled_prediction(scores, i, previous, frozen.tree_scale)
            outputs[start + i, 0] = unscaled(target, score)
