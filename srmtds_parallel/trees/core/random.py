"""Random numbers whose whole state is one integer (SplitMix64: Steele, Lea and Flood, 2014)."""

from typing import Any

import numpy as np

from ..._compile import inline

_GAMMA = np.uint64(0x9E3779B97F4A7C15)


def first_state(seed: int, number: int) -> np.uint64:
    """The start of one tree's draws, which depends on nothing but these two numbers."""
    return np.uint64(np.random.SeedSequence([seed, number]).generate_state(1, np.uint64)[0])


@inline
def uniform_at(position: Any) -> float:
    """The number in [0, 1) at a position of the sequence."""
    bits = np.uint64(position) * _GAMMA
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return float((bits ^ (bits >> np.uint64(31))) >> np.uint64(11)) / 2.0**53


@inline
def uniform(state: Any) -> float:
    """A tree's next number in [0, 1)."""
    state.random += np.uint64(1)
    return uniform_at(state.random)
