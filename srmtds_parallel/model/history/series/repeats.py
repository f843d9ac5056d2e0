"""Finding the rows that a forecast has learned already, as when a whole grown table comes again.

The rows of one series and step are a repeat if that step has just so many, with the same mean.
With just so many and another mean they *differ*: they may be more rows of it, or a correction.
"""

import numpy as np

from ....streams.rows import NO_INSTANT
from ....support import Array
from ..events import Events
from .grid import FRACTION_BITS, Grid
from .rings import MOVED_ON, Rings, Shape, find_slots

_ROUNDING = 1e-5  # Of a mean that is kept in float32.


def steps_of(grid: Grid, times: Array) -> Array:
    """A row without a time comes before all others."""
    is_timed = times != NO_INSTANT
    steps = grid.positions(np.where(is_timed, times, 0)) >> FRACTION_BITS
    return np.where(is_timed, steps, NO_INSTANT)


def compared(
    shape: Shape, rings: Rings, steps: Array, events: Events, labels: Array
) -> tuple[Array, Array]:
    """Whether each row is a repeat, and the places of those that differ.

    Rows of steps that their series has moved on from are repeats too, since they can teach nothing.
    """
    rows = np.flatnonzero((steps != NO_INSTANT) & ~np.isnan(labels))
    places, found = np.empty(rows.size, np.int64), np.zeros(steps.size, np.bool_)
    find_slots(shape, rings.own, steps[rows], events.cells[rows], places)
    found[rows] = places == MOVED_ON
    rows, places = rows[places >= 0], places[places >= 0]
    slots = steps[rows] % shape.n_slots
    _, groups, counts = np.unique(places * shape.n_slots + slots, False, True, True)
    means, sizes = (
        (np.bincount(groups, x) / counts)[groups] for x in (labels[rows], abs(labels[rows]))
    )
    own_means, own_counts = (rings.own.numbers[places, slots + x] for x in (0, shape.n_slots))
    are_as_many = own_counts == counts[groups]
    found[rows] = are_as_many & (np.abs(means - own_means) <= _ROUNDING * sizes)
    return found, rows[are_as_many & ~found[rows]]
