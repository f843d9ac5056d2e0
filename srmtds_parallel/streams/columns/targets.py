"""The target column: how a task reads it, and what its first cells are like."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ...notices import Notices
from ...settings import Settings
from ...support import Array
from ..rows import NO_LABEL, Schema
from ..values import Label, Notation
from .arrays import Column
from .categories import read_categories
from .numbers import read_numbers


class Labels(NamedTuple):
    """Some cells of the target, once they are read."""

    values: Array  # int32 places in `classes`, or float64 numbers; see `parsed.is_labelled`
    classes: Sequence[str] = ()
    given: Mapping[str, Label] = {}  # Each class as it came, type and all.
    bad: Array | None = None  # bool: the cells that cannot be labels, if there are any
    first_bad: str = ""  # That cell, in quotes.


class OtherTaskError(Exception):
    """The target suits another task, for which the plan must be made again."""

    def __init__(self, task: str, reason: str) -> None:
        super().__init__(reason)
        self.task = task


class Target(ABC):
    """The part of a task that reads labels."""

    is_numeric: bool  # Whether labels are numbers. Otherwise they are classes.
    default_name = "target"  # For labels that come apart from a table.
    expected = "a label"  # Completes "the target must be".

    def under(self, settings: Settings) -> "Target":
        """The target under settings that may rule out some labels."""
        return self

    @abstractmethod
    def read(self, column: Column, notation: Notation, mixed: list[Any] | None = None) -> Labels:
        """`mixed` has the Python values behind a column that had to become text."""

    def read_known(self, labels: list[Any], schema: Schema, notation: Notation) -> Array | None:
        """A quicker way for a few Python values. None if any is new or doubtful."""
        return None

    def check(
        self, name: str, column: Column, notation: Notation, hint: str, notices: Notices
    ) -> None:
        """Refuse, or warn of, a new model's first labels. `hint` names a likelier column."""

    def check_task(
        self, name: str, column: Column, notation: Notation, others: Mapping[str, Column]
    ) -> None:
        """Raise `OtherTaskError` if the user has left the task open and this one is wrong."""


def target_of(settings: Settings) -> Target:
    target: Target = settings.task_description.task.target
    return target.under(settings)


class TargetSample(NamedTuple):
    """What a target's first cells are like."""

    n_values: int
    n_distinct: int
    is_numeric: bool  # Mostly.
    has_words: bool
    has_fractions: bool

    @staticmethod
    def of(column: Column, notation: Notation) -> "TargetSample":
        codes, _ = read_categories(column, notation)
        codes = codes[codes != NO_LABEL]
        numbers, bad = read_numbers(column, notation)
        numbers = numbers[np.isfinite(numbers)]
        return TargetSample(
            n_values=codes.size,
            n_distinct=int(np.count_nonzero(np.bincount(codes))),
            is_numeric=2 * numbers.size > codes.size,
            has_words=bad is not None,
            has_fractions=bool((numbers % 1 != 0).any()),
        )

    @property
    def is_continuous(self) -> bool:
        has_many = self.n_distinct > min(20, max(4, self.n_values / 2))
        return self.is_numeric and self.has_fractions and has_many

    @property
    def is_nearly_unique(self) -> bool:
        return self.n_values >= 20 and 10 * self.n_distinct >= 9 * self.n_values
