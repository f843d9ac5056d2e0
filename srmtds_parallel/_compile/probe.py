"""A small kernel that uses each thing that the driver does, and whose result is known."""

from typing import NamedTuple

import numpy as np

from ..support import Array
from . import inline, kernel, step


class _Arguments(NamedTuple):
    factor: int
    records: Array
    table: Array


@inline
def _scaled(arguments: _Arguments, value: float) -> float:
    return arguments.factor * value


@step
def _sum_and_size(arguments: _Arguments) -> tuple[float, int]:
    return _scaled(arguments, arguments.records[1].x + arguments.table[1, 2]), arguments.table.size


@kernel
def _probe(arguments: _Arguments, out: Array) -> int:
    out[0], size = _sum_and_size(arguments)
    return size


def run() -> None:
    """Raise an exception unless the kernel can be compiled and loaded, and is right."""
    records, out = np.array([(0, 1.0), (0, 0.5)], [("pad", "u1"), ("x", "f8")]), np.zeros(1)
    size = _probe(_Arguments(3, records, np.arange(6.0).reshape(2, 3)), out)
    if (size, out[0]) != (6, 16.5):
        raise ArithmeticError("a test kernel gave a wrong result")
