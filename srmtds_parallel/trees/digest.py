"""A checksum of rows that does not depend on where batches end or on the order of columns."""

import numpy as np

from .._compile import kernel
from .layout import Array


@kernel
def add_columns(values: Array, bits: Array, keys: Array, absent: float, sums: Array) -> None:
    """Add to each row's sum a hash of its `values`, (d, n). `bits` views them as uint64."""
    for a in range(keys.size):
        for row in range(sums.size):
            mixed = (bits[a, row] ^ (bits[a, row] >> np.uint64(31)) ^ keys[a]) * keys[a]
            present = (values[a, row] == values[a, row]) & (values[a, row] != absent)
            sums[row] += mixed ^ (mixed >> np.uint64(29)) if present else np.uint64(0)
