"""A running fingerprint of the rows read, by which `--resume` knows the same input again."""

import zlib

import numpy as np

from ..streams.block import Array, Block, recode
from ..streams.hashing import mix, row_hashes
from ..streams.names import key
from ..trees.digest import add_columns


def _hashes(names: list[str]) -> Array:
    return np.array([zlib.crc32(name.encode()) + 1 for name in names], np.uint64)


def advance(fingerprint: int, block: Block, position: int) -> int:
    """The fingerprint after a block that starts at row `position`."""
    values = np.array(block.values, order="C", copy=any(block.categories) or None)
    for row, names in zip(values, block.categories, strict=True):
        if names:
            row[:] = recode(row, _hashes(names))
    sums = row_hashes(0, position, len(block)) + _hashes(block.classes)[block.labels]
    if block.weights is not None:
        sums += mix(block.weights.view(np.uint64))
    keys = mix(_hashes([key(name) for name in block.names])) | np.uint64(1)
    add_columns(values, values.view(np.uint64), keys, block.absent, sums)
    return (fingerprint + int(mix(sums).sum())) % 2**64
