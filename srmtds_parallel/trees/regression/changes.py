"""Noticing that the stream has changed, from a booster's errors on new rows, and acting on it.

A CUSUM (Page, 1954) rises while the errors are far above the usual ones. If a constant explains
them, the target's level has shifted, and the whole booster moves with it. Otherwise the concept has
changed: the sampled rows lose most of their weight, and the booster keeps what still fits.
"""

from typing import Any

from ..._compile import inline, step
from ..boosting import iterations
from ..boosting.booster import Booster
from ..boosting.candidates import reconsider_attributes
from .scaling import forget_model

_USUAL_ROWS, _LEAST_ERROR = 500.0, 1e-12
_FIRST_ROWS = 100  # Before so many, no error is usual.
_MOST_RATIO, _ALLOWED_RATIO = 25.0, 2.5  # Of one squared error to the usual one.
SUSPICION = 20.0  # While the alarm is over this, no iteration learns from the rows that raised it.
_SHIFT_ALARM, _CHANGE_ALARM = 100.0, 400.0
_LEFT_BY_SHIFT = 0.15  # The most of the run's squared error that a shift may leave unexplained.
# A booster starts afresh if its outputs tell less of the new targets, or its errors rise by more.
_LEAST_SLOPE, _MOST_RISE = 0.3, 100.0


@inline
def _run_error(target: Any) -> float:
    return float((target.tt - 2 * target.at + target.aa) / target.n_run)


@inline
def _is_shift(target: Any) -> bool:
    shift, error = (target.t - target.a) / target.n_run, _run_error(target)
    left = error - shift * shift
    return bool(left < _LEFT_BY_SHIFT * error and left < 4 * target.usual_error + 1e-9 * error)


@inline
def watch(booster: Booster, prediction: float, value: float) -> bool:
    """Take in a new row's scaled prediction and target. Returns whether to `adapt`."""
    target, n_rows = booster.target[0], booster.state[0].n_rows
    usual = max(target.usual_error, _LEAST_ERROR)
    ratio = (value - prediction) ** 2 / usual
    if n_rows < _FIRST_ROWS:
        target.usual_error = usual + (ratio - 1) * usual / (1 + n_rows / 4)
        return False
    if target.alarm == 0 or (value - prediction) ** 2 > 4 * _MOST_RATIO * _run_error(target):
        target.alarm = 0
        target.n_run = target.a = target.t = target.aa = target.at = target.tt = 0
    target.n_run, target.a, target.t = target.n_run + 1, target.a + prediction, target.t + value
    target.aa += prediction * prediction
    target.at += prediction * value
    target.tt += value * value
    ratio = min(ratio, _MOST_RATIO)
    target.alarm = max(target.alarm + ratio - _ALLOWED_RATIO, 0.0)
    target.usual_error = usual + (ratio - 1) * usual / min(_USUAL_ROWS, n_rows / 4)
    has_shifted = target.alarm > _SHIFT_ALARM and _is_shift(target)
    return bool(has_shifted or target.alarm > _CHANGE_ALARM)


@inline
def _slope(target: Any) -> float:
    """The slope of the run's targets on its predictions: near 1 while the booster is of use."""
    n = target.n_run
    return float((target.at - target.a * target.t / n) / (target.aa - target.a**2 / n + 1e-30))


@step
def adapt(booster: Booster) -> None:
    state, target = booster.state[0], booster.target[0]
    n, error, n_sampled = target.n_run, _run_error(target), state.n_sampled
    state.n_sampled, target.alarm = max(n_sampled - int(n), 0), 0
    if _is_shift(target):  # The run's rows are left out, since they have the old centre.
        shift = (target.t - target.a) / n * target.scale
        target.centre, target.lag_origin = target.centre + shift, target.lag_origin + shift
        return
    if _slope(target) < _LEAST_SLOPE or error > _MOST_RISE * target.usual_error:
        state.n_sampled = 0
        forget_model(booster)
        target.centre += target.t / n * target.scale
        error = min(error, target.tt / n - (target.t / n) ** 2)  # It now predicts the run's mean.
    else:
        iterations.scale_weights(booster, min(target.usual_error / error, 1.0) ** 2)
        state.n_sampled = n_sampled
    reconsider_attributes(booster)
    target.usual_error, target.n_changes = max(error, 0.0), target.n_changes + 1
    target.last_change = state.next_iteration = state.n_rows
