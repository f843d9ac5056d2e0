"""What a generator is given and what it returns."""

from typing import NamedTuple

import numpy as np

from ...support import Array
from ..columns import Column


class RowSpan(NamedTuple):
    """Some rows to be generated."""

    random: np.random.Generator
    rows: Array  # Their numbers in the stream.
    concepts: Array  # The concept of each, counted from 0.
    seed: int  # Of the whole stream, for what must be the same in every span.


WANTED = ""  # The name of a variable that is no column, but says which rows are given.


class Variable(NamedTuple):
    name: str
    data: Array | Column  # Numbers, places in `categories`, or an Arrow column of text.
    categories: tuple[str, ...] = ()


def numbered_variables(data: Array, categories: tuple[str, ...] = ()) -> list[Variable]:
    """Numbers are rounded to six places, which keeps files short."""
    data = data if categories else data.round(6, out=data)
    return [Variable(f"x{i:02}", column, categories) for i, column in enumerate(data, 1)]


def class_variable(labels: Array, n_classes: int) -> Variable:
    return Variable("class", labels, tuple(map(str, range(n_classes))))
