"""The shared-memory ring: a few slots of fixed size, each holding one batch and its outputs.

It is a mapped memfd. That has no name, so nothing outlives a kill, and it does not depend on the
size of /dev/shm.
"""

import ctypes
import itertools
import mmap
import os
from collections.abc import Iterable

N_SLOTS = 4
ALIGNMENT = 64
_MFD_CLOEXEC = 1


class Ring:
    def __init__(self, slot_bytes: int) -> None:
        self._slot_bytes = _aligned(slot_bytes) + 16 * ALIGNMENT
        self.descriptor = memfd(b"srmtds-ring")
        os.ftruncate(self.descriptor, N_SLOTS * self._slot_bytes)
        self.memory = mmap.mmap(self.descriptor, 0)

    def fits(self, sizes: Iterable[int]) -> bool:
        return sum(map(_aligned, sizes)) <= self._slot_bytes

    def offsets(self, sequence: int, sizes: Iterable[int]) -> list[int]:
        """The offsets of arrays in a batch's slot, and then of the free space."""
        start = sequence % N_SLOTS * self._slot_bytes
        return list(itertools.accumulate(map(_aligned, sizes), initial=start))

    def close(self) -> None:
        os.close(self.descriptor)
        del self.memory  # It is unmapped when the last array that views it goes.


def memfd(name: bytes) -> int:
    # Pythons built for an old glibc, such as conda-forge's, have no `os.memfd_create`.
    libc = ctypes.CDLL(None, use_errno=True)
    descriptor: int = libc.memfd_create(name, _MFD_CLOEXEC)
    if descriptor < 0:
        number = ctypes.get_errno()
        raise OSError(number, f"cannot make the workers' shared memory: {os.strerror(number)}")
    return descriptor


def _aligned(n_bytes: int) -> int:
    return -(-n_bytes // ALIGNMENT) * ALIGNMENT
