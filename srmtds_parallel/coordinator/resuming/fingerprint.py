"""A running fingerprint of the rows read, by which `--resume` knows the same input again.

It depends neither on where batches end nor on the order of columns.
"""

import zlib

import numpy as np

from ..._compile import kernel
from ...streams.rows import ParsedBatch, are_numbers, recode
from ...streams.rows.hashing import row_hashes, scramble
from ...support import Array, key


def _hashes(names: list[str]) -> Array:
    return np.array([zlib.crc32(name.encode()) + 1 for name in names], np.uint64)


def advance(fingerprint: int, parsed: ParsedBatch, position: int, is_weighted: bool) -> int:
    """The fingerprint after a batch that starts at row `position`.

    Unless the run `is_weighted` by a column, a weight of 1 is the same as none.
    """
    values = parsed.values.copy() if any(parsed.categories) else np.ascontiguousarray(parsed.values)
    for row, names in zip(values, parsed.categories, strict=True):
        if names:
            row[:] = recode(row, _hashes(names))
    sums = row_hashes(0, position, len(parsed))
    if are_numbers(parsed.labels):
        sums = (sums + np.uint64(1)) ^ scramble(parsed.labels.view(np.uint64))
    else:
        sums += _hashes([*parsed.classes, ""])[parsed.labels]
    if parsed.weights is not None:
        counts = is_weighted | (parsed.weights != 1)
        sums += np.where(counts, scramble(parsed.weights.view(np.uint64)), np.uint64(0))
    keys = scramble(_hashes([key(name) for name in parsed.names])) | np.uint64(1)
    _add_columns(values, values.view(np.uint64), keys, parsed.absent, sums)
    return (fingerprint + int(scramble(sums).sum())) % 2**64


@kernel
def _add_columns(values: Array, bits: Array, keys: Array, absent: float, sums: Array) -> None:
    """Add to each row's sum a hash of its `values`, (d, n). `bits` views them as uint64."""
    for a in range(keys.size):
        for row in range(sums.size):
            mixed = (bits[a, row] ^ (bits[a, row] >> np.uint64(31)) ^ keys[a]) * keys[a]
            present = (values[a, row] == values[a, row]) & (values[a, row] != absent)
            sums[row] += mixed ^ (mixed >> np.uint64(29)) if present else np.uint64(0)
