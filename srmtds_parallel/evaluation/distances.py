"""How far a column has moved between two sets of rows, on the scale of the PSI.

The population stability index is the sum over bins of (q - p) ln(q / p). It measures the size of
an effect: a normal column that shifts by s deviations has about s squared, however many rows.
"""

import math
from typing import NamedTuple

import numpy as np

from ..encoders.sketches import WIDTH
from ..support import Array

LEAST_SCORE = 0.1  # The customary mark of a moderate shift.
_DEVIATIONS = 4.0  # Of chance, for a move to count.


class Move(NamedTuple):
    score: float  # Less what chance gives on average, and at least 0.
    is_beyond_chance: bool

    @property
    def has_drifted(self) -> bool:
        return self.is_beyond_chance and self.score >= LEAST_SCORE


def contributions(old: Array, new: Array) -> Array:
    """Each bin's part of the PSI. An empty bin counts as half a row, unless both are empty."""
    before, now = (np.maximum(counts, 0.5) / max(counts.sum(), 1) for counts in (old, new))
    return np.where(old + new > 0, (now - before) * np.log(now / before), 0.0)


def between_histograms(old: Array, new: Array) -> Move:
    """Chance is judged by the G test, with Wilson and Hilferty's quantile of chi-square."""
    n, m, freedom = float(old.sum()), float(new.sum()), np.count_nonzero(old + new) - 1
    if not (n and m and freedom):
        return Move(0.0, False)
    counts, expected = np.array([old, new]), np.outer([n, m], (old + new) / (n + m))
    g = 2 * counts[counts > 0] @ np.log(counts[counts > 0] / expected[counts > 0])
    variance = 2 / (9 * freedom)
    least_g = freedom * (1 - variance + _DEVIATIONS * math.sqrt(variance)) ** 3
    score = contributions(old, new).sum() - freedom * (1 / n + 1 / m)
    return Move(max(float(score), 0.0), bool(g > least_g))


def between_sketches(old: Array, new: Array) -> Move:
    """The squared distance between the tokens' shares, over their mean squared length.

    For small moves that is about the PSI, and it is 2 if no token is in both. Identifiers that
    never come twice have no length, and cannot move.
    """
    n, m = float(old.sum()), float(new.sum())
    before, now = (old[0] - old[1]) / n, (new[0] - new[1]) / m
    lengths = max(before @ before - 1 / n, 0) + max(now @ now - 1 / m, 0)
    distance = (before - now) @ (before - now) - 1 / n - 1 / m
    chance = 2 * _DEVIATIONS * (1 / n + 1 / m) * math.sqrt(2 / WIDTH + lengths)
    score = min(2 * max(distance - chance, 0) / (lengths + chance), 2)
    return Move(float(score), bool(distance > chance))
