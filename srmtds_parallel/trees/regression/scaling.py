"""The centre and scale of a booster's targets, which let it work in float32 on any numbers."""

import math
from typing import Any

from ..._compile import inline, step
from ..boosting.booster import Booster
from ..boosting.forest import end_of_trees

ONE, LINEAR, PREVIOUS, TARGET = range(4)  # The lanes of a row.
N_LAGS = 2  # A booster's first attributes: the previous target, and how far it had moved.
LEAST_SCALE = 1e-300
LARGEST_TARGET = 1e3  # Once it is scaled.
LARGEST_VALUE = 1e4  # Of a leaf or a slope.
_LARGEST_BIAS = 5.0


@inline
def clipped(value: float, limit: float) -> float:
    return min(max(value, -limit), limit)


@inline
def scaled(target: Any, value: float) -> float:
    return clipped((value - target.centre) / target.scale, LARGEST_TARGET)


@inline
def _move_coefficients(lanes: Any, shift: float, factor: float) -> None:
    constant = lanes[ONE] + (lanes[LINEAR] + lanes[PREVIOUS]) * shift
    lanes[ONE] = clipped(factor * constant, LARGEST_VALUE)


@step
def change_scale(booster: Booster, shift: float, scale: float) -> None:
    """Move the centre by `shift` old units, and adopt a new `scale`. No prediction changes."""
    state, target, slopes = booster.state[0], booster.target[0], booster.slopes
    factor = target.scale / scale
    target.centre, target.scale = target.centre + shift * target.scale, scale
    for row in range(state.n_sampled):
        _move_coefficients(booster.sample.tree_scores[row], shift, factor)
        basis = booster.sample.linear_scores[row]
        for lane in range(LINEAR, TARGET + 1):
            basis[lane] = clipped(factor * (basis[lane] - shift), LARGEST_VALUE)
    for leaf in range(end_of_trees(booster)):
        _move_coefficients(booster.forest.values[leaf], shift, factor)
    slopes[-1, LINEAR] -= shift
    for a in range(slopes.shape[0]):
        slopes[a, LINEAR] = clipped(factor * slopes[a, LINEAR], LARGEST_VALUE)
    target.usual_error = min(target.usual_error * factor * factor, LARGEST_VALUE**2)
    state.usual_difficulty = min(max(state.usual_difficulty * factor, 2e-3), 1.0)
    target.alarm = 0


@step
def forget_model(booster: Booster) -> None:
    """Drop the trees and the linear model. The sampled rows stay."""
    booster.state[0].n_trees = 0
    for a in range(booster.slopes.shape[0]):
        booster.slopes[a, LINEAR] = 0
    for row in range(booster.state[0].n_sampled):
        booster.sample.linear_scores[row, LINEAR] = 0
        for lane in range(TARGET):
            booster.sample.tree_scores[row, lane] = 0


@step
def follow_targets(booster: Booster) -> None:
    """Change the scale if the sampled targets are far from a mean of 0 and a deviation of 1."""
    rows, lanes, target = booster.sample.rows, booster.sample.linear_scores, booster.target[0]
    whole, total, squares, largest = 1e-30, 0.0, 0.0, 0.0
    for row in range(booster.state[0].n_sampled):
        weight, value = float(rows[row].weight), float(lanes[row, TARGET])
        whole, total, squares = whole + weight, total + weight * value, squares + weight * value**2
        largest = max(largest, abs(value))
    mean = total / whole
    spread = math.sqrt(max(squares / whole - mean * mean, 0.0))
    spread = max(spread, 4 * largest / LARGEST_TARGET)
    if spread > 0 and (abs(mean) > 0.5 or not 0.7 < spread < 1.4):
        # Under this, a step of the centre's own last digit would overflow the scaled targets.
        least = max(LEAST_SCALE, 1e-16 * abs(target.centre))
        change_scale(booster, mean, min(max(target.scale * max(spread, 1e-3), least), 1e301))
    # Then the model was made for other targets, and trees would have to cancel its bias.
    if abs(booster.slopes[-1, LINEAR]) > _LARGEST_BIAS:
        forget_model(booster)
