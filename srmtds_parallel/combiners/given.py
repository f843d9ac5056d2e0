"""The answers that were given for rows whose labels have yet to come."""

import collections
from typing import NamedTuple

import numpy as np

from .._types import Array

NO_INPUTS = np.zeros((0, 0, 0), np.float32)


class GivenAnswers:
    """A queue of float32 arrays (rows, inputs, lanes), in whatever form the combiner needs them.

    Later rows may have more lanes, since classes can appear meanwhile.
    """

    def __init__(self, waiting: Array | None = None) -> None:
        self._parts = collections.deque([waiting] if waiting is not None and waiting.size else [])

    def __len__(self) -> int:
        return sum(map(len, self._parts))

    def put(self, answers: Array) -> None:
        if len(answers):
            self._parts.append(answers)

    def take(self, n: int, shape: tuple[int, ...]) -> Array:
        """The `n` that have waited longest, each filled up to `shape` with zeros."""
        taken, at = np.zeros((n, *shape), np.float32), 0
        while at < n:
            oldest = self._parts.popleft()
            if len(oldest) > n - at:
                self._parts.appendleft(oldest[n - at :])
            part = oldest[: n - at]
            taken[at : at + len(part), :, : part.shape[2]] = part
            at += len(part)
        return taken

    def all(self) -> Array:
        """They go on waiting."""
        if not self._parts:
            return NO_INPUTS
        waiting = self.take(len(self), self._parts[-1].shape[1:])
        self.put(waiting)
        return waiting


class Delay(NamedTuple):
    """For rows whose labels come late. Each labelled row was asked about earlier, in this order."""

    given: GivenAnswers
    is_asked: Array  # bool (rows,): the rows whose answers are being given now
