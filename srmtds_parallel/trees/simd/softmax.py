"""Turning scores into probabilities. Scores have a *lane* for each class, in groups of four."""

import numpy as np

from ..._compile import inline, step
from ...support import Array
from .float32x4 import ROUNDER, WIDTH, exp, larger, largest, load, splat, store, total

ABSENT = -1e9  # The score of a lane without a class.


def n_lanes(n_classes: int) -> int:
    return max(1, -(-n_classes // WIDTH)) * WIDTH


@step
def exp_in_place(values: Array) -> None:
    """Replace x by e^x within 1e-4, clipped to x from -25 to 25, in a loop that vectorises."""
    f = np.float32
    for at in range(values.size):
        power = min(max(values[at], f(-25)), f(25)) * f(1.4426950409)
        whole = (power + f(ROUNDER)) - f(ROUNDER)
        r = (power - whole) * f(0.6931471806)
        series = f(1) + r * (f(1) + r * (f(1 / 2) + r * (f(1 / 6) + r * f(1 / 24))))
        values[at] = series * np.int32((np.int32(whole) + 127) << 23).view(np.float32)


@step
def take_logarithms(values: Array, floor: float) -> None:
    """Replace each value by log(value + floor), within 1e-6, in a loop that vectorises."""
    f = np.float32
    for at in range(values.size):
        bits = f(values[at] + f(floor)).view(np.int32) - np.int32(0x3F3504F3)  # The root of 1/2.
        mantissa = np.int32((bits & 0x7FFFFF) + 0x3F3504F3).view(np.float32)
        r = (mantissa - f(1)) / (mantissa + f(1))
        series = f(2) + r * r * (f(2 / 3) + r * r * (f(2 / 5) + r * r * f(2 / 7)))
        values[at] = f(np.int32(bits) >> 23) * f(0.6931471806) + r * series


@inline
def softmax(out: Array, at: int, lanes: int) -> None:
    """Turn the scores from place `at` of `out` into probabilities."""
    if lanes == WIDTH:
        scores = load(out, at)
        shares = exp(scores - largest(scores))
        store(out, at, shares / total(shares))
        return
    top, whole = splat(ABSENT), splat(0.0)
    for lane in range(0, lanes, WIDTH):
        top = larger(top, load(out, at + lane))
    top = largest(top)
    for lane in range(0, lanes, WIDTH):
        shares = exp(load(out, at + lane) - top)
        store(out, at + lane, shares)
        whole += shares
    whole = splat(1.0) / total(whole)
    for lane in range(0, lanes, WIDTH):
        store(out, at + lane, load(out, at + lane) * whole)
