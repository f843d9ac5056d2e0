"""Telling a target's classes from its *strays*: labels that are so few as to be mistakes."""

import numpy as np

from ...support import Array

_MOST_STRAY_ROWS = 9
_TIMES_FEWER = 10  # Than the second largest class has.


def main_classes(support: Array) -> list[int]:
    """The codes of the classes that are no strays. `support` has the rows of each class."""
    if support.size <= 2:
        return list(range(support.size))
    second = np.sort(support)[-2]
    is_stray = (support <= _MOST_STRAY_ROWS) & (support * _TIMES_FEWER <= second)
    return [code for code in range(support.size) if not is_stray[code]]
