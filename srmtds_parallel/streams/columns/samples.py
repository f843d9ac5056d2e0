"""A sample of a column, and how long a judgement of it is sure to stand."""

import functools
import math
import re
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ...support import Array
from ..rows import NO_LABEL
from ..values import Notation, is_placeholder
from . import times
from .arrays import Column
from .categories import read_categories
from .numbers import MOST_EXACT, PLAIN_NUMBER, read_numbers
from .raw import IGNORED

ENOUGH_ROWS = 20  # Fewer say nothing about whether values repeat.
NEARLY_ALL, MOST = 0.9, 0.8  # Shares of the values.
MAY_BE_A_TIME = re.compile(r"(?i)\d\D+\d|\d\s?[ap]\.?m")


def _anything(cell: Any) -> bool:
    return True


def is_plain_number(cell: Any) -> bool:
    if type(cell) is str:
        return bool(PLAIN_NUMBER.fullmatch(cell))
    return type(cell) in (int, float) and abs(cell) <= MOST_EXACT


def is_whole_number(cell: Any) -> bool:
    return is_plain_number(cell) and float(cell).is_integer()


class Judgement(NamedTuple):
    """It stands for `margin` more values, if it `admits` each. That spares judging at every row."""

    kind: str | None  # None while the column has no value.
    notice: str = ""  # Words that follow "column X".
    convention: str = ""  # See `Notation`.
    date_order: str | None = None
    margin: float = 0
    admits: Callable[[Any], bool] = _anything

    @property
    def is_steady(self) -> bool:
        """Whether it stands for any number of plain numbers."""
        return self.margin == math.inf and self.admits is is_plain_number


def left_out(cause: str, remedy: str) -> Judgement:
    return Judgement(IGNORED, f"{cause}, and is left out ({remedy})")


class Sample:
    """Each comparison that the kind depends on goes through `is_over`, which narrows `margin`.

    A step that depends on anything else about the values sets the margin to 0.
    """

    def __init__(self, name: str, column: Column, notation: Notation, reads_events: bool) -> None:
        self.name, self.column, self.notation = name, column, notation
        self.reads_events = reads_events
        self.margin = math.inf

    def is_over(self, count: float, limit: float) -> bool:
        """Compare two numbers whose difference one more value changes by at most 1."""
        self.margin = min(self.margin, max(0, math.ceil(abs(count - limit)) - 1))
        return count > limit

    def reaches(self, count: int, limit: float) -> bool:
        return not self.is_over(round(limit, 6), count)

    def is_long(self, n_values: int) -> bool:
        return self.reaches(n_values, ENOUGH_ROWS)

    def for_now(self, found: Judgement) -> Judgement:
        """A judgement that the next value may overturn."""
        self.margin = 0
        return found

    @functools.cached_property
    def read(self) -> tuple[Array, Array | None]:
        return read_numbers(self.column, self.notation)

    @functools.cached_property
    def numbers(self) -> Array:
        numbers: Array = self.read[0][~np.isnan(self.read[0])]
        return numbers

    @functools.cached_property
    def codes(self) -> tuple[Array, list[str]]:
        return read_categories(self.column, self.notation)

    def counted(self, rows: Array | slice) -> dict[str, int]:
        codes, names = self.codes[0][rows], self.codes[1]
        counts = np.bincount(codes[codes != NO_LABEL], minlength=len(names))
        return {names[code]: count for code, count in enumerate(counts.tolist()) if count}

    @functools.cached_property
    def counts(self) -> dict[str, int]:
        """How often each value occurs."""
        return self.counted(slice(None))

    @functools.cached_property
    def words(self) -> dict[str, int]:
        """The same for the values that are neither plain numbers nor placeholders."""
        counts = {} if self.read[1] is None else self.counted(self.read[1])
        return {text: n for text, n in counts.items() if not is_placeholder(text, self.notation)}

    def count(self, pattern: re.Pattern[str]) -> int:
        return sum(n for text, n in self.counts.items() if pattern.fullmatch(text))

    @functools.cached_property
    def n_times(self) -> int:
        return times.count_times(self.column, self.notation)
