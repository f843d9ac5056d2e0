"""Chains: calls that are repeated for every row, and that run as one.

Checking and unpacking a kernel's arguments costs many times its work on one row. A chain does that
once, and keeps each call's *frame*. One compiled loop then runs the frames in turn.
"""

from collections.abc import Sequence
from functools import partial
from typing import cast

import numpy as np

from ..support import Array
from . import Call, intrinsics, kernel
from .kernels import Kernel
from .links import as_compiled
from .loader import DONE, FAILED, Code

[_run_frame] = intrinsics(f"{__package__}.frames", "run_frame")


class Chain:
    """A kernel that returns 0 or False *stops* the chain. Other calls are made from Python.

    The calls' arrays must stay the same objects, and their numbers are fixed.
    """

    def __init__(self, calls: Sequence[Call]) -> None:
        self._calls = list(map(as_compiled, calls))
        self._frames = list(map(_frame_of, self._calls))
        self._addresses = np.array(list(map(_address_of, self._frames)), np.uint64)
        self._next = np.full(1, self._addresses.size)
        # Then no signal handler can run between two of the calls.
        self.is_compiled = bool(self._addresses.all())
        self._code: Code = _stay
        if self._addresses.any():
            self._code = cast(Kernel, _run).code_for((self._addresses, self._next, 0))

    @property
    def position(self) -> int:
        """The place of the call at which it last stopped; or else its length."""
        return int(self._next[0])

    def replace(self, at: int, calls: Sequence[Call]) -> None:
        """Give the calls from this place on other arguments."""
        for place, call in enumerate(map(as_compiled, calls), at):
            frame = _frame_of(call)
            self._addresses[place] = _address_of(frame)
            self._calls[place], self._frames[place] = call, frame

    def run(self, start: int = 0) -> bool:
        """Returns False if it has stopped."""
        while True:
            outcome = self._code(self._addresses, self._next, start)
            if outcome == FAILED:
                raise IndexError(f"an index is out of bounds in {self._calls[self.position]}")
            if self.is_compiled or outcome != DONE or self.position == len(self._calls):
                return outcome == DONE  # type: ignore[no-any-return]
            result = (call := self._calls[self.position])()
            if _is_of_a_kernel(call) and result == 0:
                return False
            start = self.position + 1


def _stay(_: Array, position: Array, start: int) -> int:
    """`_run` for calls of which none has a frame."""
    position[0] = start
    return DONE


def _is_of_a_kernel(call: Call) -> bool:
    return isinstance(call, partial) and isinstance(call.func, Kernel)


def _frame_of(call: Call) -> Array | None:
    if isinstance(call, partial) and isinstance(call.func, Kernel):
        frame = call.func.frame_for(call.args)
        return None if frame is None else np.frombuffer(bytearray(frame), np.uint64)
    return None


def _address_of(frame: Array | None) -> int:
    return 0 if frame is None else int(frame.__array_interface__["data"][0])


@kernel
def _run(addresses: Array, position: Array, start: int) -> int:
    """Run frames up to the end, a stop, or a call that has none."""
    position[0] = start
    while position[0] < addresses.size and addresses[position[0]]:
        outcome = _run_frame(addresses[position[0]])
        if outcome != DONE:
            return int(outcome)
        position[0] += 1
    return DONE
