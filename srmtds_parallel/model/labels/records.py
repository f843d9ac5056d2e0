"""Arrays of records that may be larger than memory."""

import mmap
import os
import tempfile
from typing import Any

import numpy as np

from ...streams.rows.spool import writing_temporarily
from ...support import Array

MOST_RESIDENT_BYTES = 64 * 2**20  # On disk, nearly every search costs a page fault.


def new_records(n: int, dtype: np.dtype[Any], may_use_disk: bool) -> Array:
    """An array of zeros. A large one is in a nameless file, which a forked process would share."""
    n_bytes = n * dtype.itemsize
    if n_bytes <= MOST_RESIDENT_BYTES or not may_use_disk:
        return np.zeros(n, dtype)
    with writing_temporarily("the label join's tables"), tempfile.TemporaryFile() as file:
        file.truncate(n_bytes)
        if hasattr(os, "posix_fallocate"):  # Or a full disk would kill the process later.
            os.posix_fallocate(file.fileno(), 0, n_bytes)
        return np.ndarray(n, dtype, mmap.mmap(file.fileno(), n_bytes))


def is_on_disk(records: Array) -> bool:
    return isinstance(records.base, mmap.mmap)


def let_go(records: Array) -> None:
    """Hand the pages that were used back to the system, which keeps them in the file."""
    if isinstance(mapping := records.base, mmap.mmap) and hasattr(mapping, "madvise"):
        mapping.madvise(mmap.MADV_DONTNEED)
