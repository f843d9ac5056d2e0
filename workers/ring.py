"""The shared-memory ring: a few slots of fixed size, each holding one batch and its answers.

It is a mapped memfd. That has no name, so nothing outlives a kill, and it does not depend on the
size of /dev/shm.
"""

import ctypes
import mmap
import os
from collections.abc import Iterable

import numpy as np

from .job import Array

N_SLOTS = 6
_ALIGNMENT = 64
_MFD_CLOEXEC = 1


class Ring:
    def __init__(self, slot_bytes: int) -> None:
        self._slot_bytes = _aligned(slot_bytes) + 16 * _ALIGNMENT
        self.descriptor = _memfd()
        os.ftruncate(self.descriptor, N_SLOTS * self._slot_bytes)
        self.memory = mmap.mmap(self.descriptor, 0)

    def fits(self, sizes: Iterable[int]) -> bool:
        return sum(map(_aligned, sizes)) <= self._slot_bytes

    def write(self, sequence: int, arrays: Iterable[Array]) -> list[int]:
        """Copy arrays into a batch's slot. Returns their offsets, then that of the free space."""
        offsets = [sequence % N_SLOTS * self._slot_bytes]
        for array in arrays:
            place = np.frombuffer(self.memory, array.dtype, array.size, offsets[-1])
            place.reshape(array.shape)[...] = array
            offsets.append(offsets[-1] + _aligned(array.nbytes))
        return offsets

    def close(self) -> None:
        os.close(self.descriptor)
        del self.memory  # It is unmapped when the last array that views it goes.


def _memfd() -> int:
    # Pythons built for an old glibc, such as conda-forge's, have no `os.memfd_create`.
    libc = ctypes.CDLL(None, use_errno=True)
    descriptor: int = libc.memfd_create(b"srmtds-ring", _MFD_CLOEXEC)
    if descriptor < 0:
        number = ctypes.get_errno()
        raise OSError(number, f"cannot make the workers' shared memory: {os.strerror(number)}")
    return descriptor


def _aligned(n_bytes: int) -> int:
    return -(-n_bytes // _ALIGNMENT) * _ALIGNMENT
