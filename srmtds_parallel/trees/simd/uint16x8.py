"""Eight uint16 values in one register, for loops that the compiler does not vectorise.

One store for eight rows matters: routing and binning are bound by their stores. Arrays are
addressed by places in their data, whatever their shape.
"""

import numpy as np

from ..._compile import inline, intrinsics
from ...support import Array

_CODE = f"{__package__}.llvm.uint16x8"
compare, _shuffle, transpose_square = intrinsics(_CODE, "compare", "shuffle", "transpose_square")

# For each set of eight bits: how many are set, and the bytes of their words before the others'.
_BITS = np.arange(256)[:, None] >> np.arange(8) & 1
_COUNTS = _BITS.sum(axis=1).astype(np.uint8)
_ORDERS = (2 * np.argsort(-_BITS, kind="stable")[..., None] + [0, 1]).astype(np.uint8)


@inline
def partition(source: Array, at: int, firsts: int, target: Array, n_first: int) -> int:
    """Partition `source[at : at + 8]`: those in the bits of `firsts` go after the `n_first` at the
    front of `target`, and the others before those at its back. Returns the new `n_first`.

    All eight are written to both ends, so a multiple of eight must be left to partition.
    """
    back = target.size - 8 - (at - n_first)
    _shuffle(source, at, _ORDERS[np.uint8(firsts)], target, n_first, back)
    return n_first + int(_COUNTS[np.uint8(firsts)])


@inline
def transpose(source: Array, target: Array) -> None:
    """Transpose between contiguous arrays of (d, n or more) and (n, d)."""
    (n, d), stride = target.shape, source.shape[1]
    if min(d, n) < 8:
        for i in range(n):
            for a in range(d):
                target[i, a] = source[a, i]
        return
    for start in range(0, n, 32):  # A cache line of each line of the source.
        for band in range(0, d, 8):
            for square in range(start, min(start + 32, n), 8):
                a, i = min(band, d - 8), min(square, n - 8)  # The last squares overlap.
                transpose_square(source, a * stride + i, stride, target, i * d + a, d)
