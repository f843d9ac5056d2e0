"""Numbers in 16 bits, for routing."""

import numpy as np

from ..._compile import inline
from ...support import Array
from .layout import N_INTERVALS


@inline
def quantiser(edges: Array, attribute: int) -> tuple[float, float]:
    """The origin and scale that put an attribute's usual values in the middle of 16 bits."""
    low = high = edges[attribute, 0]
    for edge in range(1, N_INTERVALS - 1):
        high = edges[attribute, edge] if edges[attribute, edge] > high else high
    span = high - low
    if not span > max(1e-290, 1e-12 * abs(low)):  # One usual value, as in a rare flag.
        span = 1.0
    return (low, 2.0**12 / span) if span < 1e290 and abs(low) < 1e290 else (0.0, 1.0)


@inline
def quantise(value: float, origin: float, scale: float) -> int:
    """A number in 16 bits, or 0 if it is missing. A larger number never gives a smaller result.

    Routing reads these, a quarter of the bytes, and looks at the number itself only on a tie.
    """
    scaled = (value - origin) * scale + 2.0**15
    scaled = 1.0 if scaled < 1.0 else scaled
    scaled = 65535.0 if scaled > 65535.0 else scaled
    return np.int32(scaled if value == value else 0.0)  # type: ignore[return-value]
