"""Short decimals, such as -12.5, taken out of delimited lines before Arrow sees those.

They are most of the bytes of a table of measurements, and Arrow takes several times as long over
them. Their digits and their power of ten are both exact in a float64, so one division gives the
nearest float64, as Arrow does (Clinger, 1990). Every other cell is left to Arrow.
"""

from typing import NamedTuple

import numpy as np

from ..._compile import inline, kernel, step
from ...support import Array
from .text import count_lines

_MOST_DIGITS = 15
_POWERS = 10.0 ** np.arange(_MOST_DIGITS + 1)
_NEWLINE, _MINUS, _ZERO = b"\n-0"


class Sifted(NamedTuple):
    """Each cell that is left ends with the delimiter, so that no line is empty."""

    numbers: Array  # float64 (numeric columns, rows)
    others: Array  # uint8: the lines, with only their other columns
    odd: Array  # uint8: a line for each other cell of a numeric column...
    places: Array  # int64: ...and its place among the `numbers`


def sifted(data: bytes, is_numeric: Array, delimiter: str, point: str) -> Sifted | None:
    """`data` has whole lines and no quotes. None unless each has a cell for every column."""
    n_rows, n_numeric = count_lines(data), int(is_numeric.sum())
    texts = np.empty((2, len(data) + n_rows * n_numeric), np.uint8)
    numbers, counts = np.empty((n_numeric, n_rows)), np.zeros(3, np.int64)
    found = Sifted(numbers, texts[0], texts[1], np.empty(numbers.size, np.int64))
    marks = ord(delimiter), ord(point)
    if not _sift(np.frombuffer(data, np.uint8), is_numeric, *marks, found, counts):
        return None
    return Sifted(numbers, *(own[:n] for own, n in zip(found[1:], counts, strict=True)))


@inline
def _with_digits(data: Array, at: int, number: int) -> tuple[int, int]:
    """The `number` followed by the digits from `at` on, and where those end."""
    while _ZERO <= data[np.uint64(at)] <= _ZERO + 9:
        number, at = 10 * number + (data[np.uint64(at)] - _ZERO), at + 1
    return number, at


@inline
def _decimal(data: Array, start: int, point: int) -> tuple[float, int]:
    """The short decimal at `start`, or NaN; and where it ends."""
    is_negative = data[np.uint64(start)] == _MINUS
    digits, at = _with_digits(data, start + is_negative, 0)
    n_whole, n_decimals = at - start - is_negative, 0
    if data[np.uint64(at)] == point:
        digits, end = _with_digits(data, at + 1, digits)
        n_decimals, at = end - at - 1, end
    if not 0 < n_whole <= _MOST_DIGITS - n_decimals:
        return np.nan, at
    return (1 - 2 * is_negative) * (digits / _POWERS[np.uint64(n_decimals)]), at


@step
def _copy_cell(data: Array, at: int, delimiter: int, text: Array, n: int) -> tuple[int, int]:
    """Returns where the cell ends, and how much of the `text` is filled after it."""
    while data[np.uint64(at)] != delimiter and data[np.uint64(at)] != _NEWLINE:
        text[np.uint64(n)], n, at = data[np.uint64(at)], n + 1, at + 1
    text[n] = delimiter
    return at, n + 1


@kernel
def _sift(
    data: Array, is_numeric: Array, delimiter: int, point: int, out: Sifted, counts: Array
) -> bool:
    """`counts` gets how much is filled of each array of `out` after the first."""
    n_rows, start, n_others, n_odd_bytes, n_odd = out.numbers.shape[1], 0, 0, 0, 0
    for row in range(n_rows):
        line = 0
        for column in range(is_numeric.size):
            end = delimiter if column + 1 < is_numeric.size else _NEWLINE
            if is_numeric[column]:
                number, at = _decimal(data, start, point)
                out.numbers[np.uint64(line), np.uint64(row)] = number
                if number != number or data[np.uint64(at)] != end:
                    at, n_odd_bytes = _copy_cell(data, start, delimiter, out.odd, n_odd_bytes)
                    out.odd[n_odd_bytes], n_odd_bytes = _NEWLINE, n_odd_bytes + 1
                    out.places[n_odd], n_odd = line * n_rows + row, n_odd + 1
                line += 1
            else:
                at, n_others = _copy_cell(data, start, delimiter, out.others, n_others)
            if data[np.uint64(at)] != end:
                return False
            start = at + 1
        out.others[n_others], n_others = _NEWLINE, n_others + 1
    counts[0], counts[1], counts[2] = n_others, n_odd_bytes, n_odd
    return True
