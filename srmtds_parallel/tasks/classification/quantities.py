"""Telling a target of counts, ages or whole prices from one of class codes, by its first rows.

Rows with nearly the same quantity are about as alike as rows with the very same one. Rows of
classes 17 and 18 are no more alike than any others.
"""

import math
import re
from collections.abc import Iterator, Mapping

import numpy as np

from ...streams.columns import Column
from ...streams.columns.categories import read_categories
from ...streams.columns.kinds import kind_of_type
from ...streams.columns.name_hints import in_words, names_a_thing
from ...streams.columns.numbers import FEW_VALUES, MOST_EXACT, read_numbers
from ...streams.columns.raw import IGNORED
from ...streams.values import FEW_CLASSES, Notation
from ...support import Array

_CLASS_NAME = re.compile(
    r"(.*[ _.-])?(class(es)?|labels?|category|cat|type|kind|group|cluster|segment|status|state"
    r"|species|intent|topic|genre|subject|letter|digit|zone|region)"
)
_QUANTITY_NAME = re.compile(
    r"(.*[ _.-])?(age|count|cnt|price|cost|amount|total|quantity|qty|sales|revenue|salary|income"
    r"|demand|duration|delay|days|hours|minutes|seconds|years|units|visits|views|clicks)"
    r"|(n|num|number[ _.-]of|total)[ _.-].*"
)
_MOST_COLUMNS, _COMMONEST = 100, 4  # That are looked at; and categories of each.
_STANDARD_ERRORS = 4.0


def is_quantity(name: str, target: Array, others: Mapping[str, Column], notation: Notation) -> bool:
    """`target` has a whole number or NaN for each row of the `others`."""
    numbers = target[np.isfinite(target)]
    values, counts = np.unique(numbers, return_counts=True)
    if names_a_thing(name) or _CLASS_NAME.fullmatch(in_words(name)) or values.size <= FEW_VALUES:
        return False
    if _QUANTITY_NAME.fullmatch(in_words(name)):
        return True
    is_row_number = np.ptp(np.diff(numbers)) == 0
    if values.size <= FEW_CLASSES or is_row_number or np.abs(values).max() > MOST_EXACT:
        return False
    if values[0] in (0, 1) and values[-1] <= 1000 and _is_flat(numbers):  # As codes are dealt.
        return False
    same, near, error = _likeness(target, others, notation)
    if max(same, near) > _STANDARD_ERRORS * error:
        return near > same / 2
    return 2 * values.size > numbers.size or (
        _is_smooth(values, counts) and _has_thin_tails(numbers)
    )


def _is_flat(numbers: Array) -> bool:
    low, high = numbers.min(), numbers.max() + 1
    quarters = np.histogram(numbers, 4, (low, high))[0]
    return bool(np.abs(quarters / numbers.size - 0.25).max() < 0.08)


def _has_thin_tails(numbers: Array) -> bool:
    """Classes may be evenly common, or sorted by size, but are seldom rare at both ends."""
    tenths = np.histogram(numbers, 10)[0] / numbers.size
    return bool(max(tenths[0], tenths[-1]) < 0.04)


def _is_smooth(values: Array, counts: Array) -> bool:
    """Whether most values have their neighbour, about as often as chance lets that vary."""
    has_next = np.diff(values) == 1
    next_counts = np.where(has_next, counts[1:], 0)
    chi_squares = (counts[:-1] - next_counts) ** 2 / (counts[:-1] + next_counts)
    return bool(chi_squares.mean() < 2.5)


def _likeness(
    target: Array, others: Mapping[str, Column], notation: Notation
) -> tuple[float, float, float]:
    """The other columns' correlations between rows of one value, and of neighbouring values.

    They are summed over the columns. The third number is the standard error of the latter sum.
    """
    rows = np.flatnonzero(np.isfinite(target))
    _, groups, sizes = np.unique(target[rows], return_inverse=True, return_counts=True)
    weights, repeats = np.minimum(sizes[:-1], sizes[1:]), sizes > 1
    same = near = 0.0
    n_columns = 0
    for scores in _standardised(others, notation, target.size, rows):
        sums, squares = np.bincount(groups, scores), np.bincount(groups, scores**2)
        pairs = (sums**2 - squares)[repeats] / (sizes[repeats] - 1)
        # Where few values repeat, these pairs say little.
        same += float(pairs.sum()) / max(sizes[repeats].sum(), rows.size / 2)
        near += float(np.average((sums / sizes)[:-1] * (sums / sizes)[1:], weights=weights))
        n_columns += 1
    variance = (weights**2 / (sizes[:-1] * sizes[1:])).sum() / weights.sum() ** 2
    return same, near, math.sqrt(2 * max(n_columns, 1) * variance)


def _standardised(
    others: Mapping[str, Column], notation: Notation, n_rows: int, rows: Array
) -> Iterator[Array]:
    """Each column's ranks, or whether it has each of its commonest categories."""
    usable = (x for x in others.values() if len(x) == n_rows and kind_of_type(x) != IGNORED)
    for _, column in zip(range(_MOST_COLUMNS), usable, strict=False):
        numbers, bad = read_numbers(column, notation)
        if bad is None:
            own = np.nan_to_num(numbers[rows], nan=-np.inf)
            found = [np.searchsorted(np.sort(own), own)]
        else:
            codes = read_categories(column, notation)[0][rows] + 1
            counts = np.bincount(codes)
            found = [codes == at for at in np.argsort(-counts)[:_COMMONEST] if counts[at] >= 10]
        yield from ((each - each.mean()) / each.std() for each in found if each.std())
