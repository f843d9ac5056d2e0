"""Hashes that depend on a row's number, never on the batch that it came in."""

from typing import Any

import numpy as np

from ...support import Array


def scramble(bits: Any) -> Array:
    """Scramble uint64 values one to one (the finaliser of SplitMix64)."""
    own: Any = np.uint64(bits)  # Within a kernel, one value comes as an int64.
    bits = (own ^ (own >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    mixed: Array = bits ^ (bits >> np.uint64(31))
    return mixed


def row_hashes(seed: int, start: int, n: int) -> Array:
    """A different uint64 for each of `n` rows from `start`."""
    return hashes_of_rows(seed, np.arange(start, start + n))


def hashes_of_rows(seed: int, numbers: Array) -> Array:
    rows = (numbers + 1).astype(np.uint64)
    offset = scramble(np.array([seed + 1], np.uint64))
    return scramble(rows * np.uint64(0x9E3779B97F4A7C15) + offset)
