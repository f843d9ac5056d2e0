"""Marks: the numbers of rows at which fits fall due. They depend on no batch's end."""

import numpy as np

from ..support import Array

FIRST_REVIEW, _LONGEST_GAP = 1024, 2**14
REVIEW_DIGITS = 4
_FIRST_CUT = 32
_LONGEST_RUNNING_GAP = 2**20


def rounded_down(n_rows: Array, n_digits: int) -> Array:
    """The numbers with only their first binary digits, so 2^(digits - 1) fall in each doubling."""
    dropped = (np.frexp(n_rows)[1] - n_digits).clip(0)
    rounded: Array = n_rows >> dropped << dropped
    return rounded


def is_round(n_rows: int, n_digits: int) -> bool:
    return n_rows % (1 << max(n_rows.bit_length() - n_digits, 0)) == 0


def next_review(n_rows: int) -> int:
    """At a *review* the sample may be thinned, and the running fit may change."""
    gap = min(1 << max(n_rows.bit_length() - REVIEW_DIGITS, 0), _LONGEST_GAP)
    return max((n_rows // gap + 1) * gap, FIRST_REVIEW)


def next_cut(n_rows: int) -> int:
    """A span of rows ends at each review, and before the first at each doubling."""
    return min(next_review(n_rows), max(1 << n_rows.bit_length(), _FIRST_CUT))


def is_review(n_rows: int) -> bool:
    return n_rows > 0 and next_review(n_rows - 1) == n_rows


def first_running(n_rows: int) -> int:
    """The mark of the first running fit of a sample that begins after so many rows."""
    return max(FIRST_REVIEW, 1 << n_rows.bit_length())


def next_running(mark: int) -> int:
    """These are so far apart that the running fits cost a small part of what the members do."""
    return min(4 * mark, mark + _LONGEST_RUNNING_GAP)
