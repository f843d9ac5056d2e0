"""Keeping tiny floats from turning denormal, which makes arithmetic on them very slow.

A value that may be tiny is *flushed* to zero. A value that only decays gets a *floor* added.
"""

from ..._compile import inline
from .float32x4 import Lanes, splat

FLOOR = 1e-9  # Its square is still a normal float32.
LOW_FLOOR = 1e-30  # For a value that is not multiplied by another small one.


@inline
def flushed(lanes: Lanes, size: float) -> Lanes:
    """Adding `size` and taking it off again rounds away all that is under 1e-7 of it."""
    return lanes + splat(size) - splat(size)


@inline
def flushed_number(value: float, size: float) -> float:
    """A float64 without all that is under 1e-16 of `size`."""
    return value + size - size
