"""The interface of a combiner."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np

from .._compile.recording import Run
from .._types import Array
from .given import NO_INPUTS, Delay


class NoState(NamedTuple):
    pass


class Combiner(ABC):
    """It runs in the coordinator, and meets the rows in order.

    `answers` is float32 (members, rows, width), and a result is float64 (rows, outputs).
    """

    learns = False  # If so, members answer every row just before they learn it.
    has_settled_vote = False  # Whether `settled` differs from `combine`, and ignores `update`.
    settled_members: list[int] | None = None  # Those that `settled` needs, unless it needs all.
    state: Any = NoState()  # A named tuple of arrays. It is saved, and set again on loading.

    @abstractmethod
    def combine(self, answers: Array) -> Array:
        """This changes nothing."""

    def update(self, answers: Array, labels: Array, weights: Array) -> Array:
        """Combine each row's answers, and then learn from the row unless its label is negative."""
        return self.combine(answers)

    def update_late(self, answers: Array, labels: Array, weights: Array, delay: Delay) -> Array:
        """The same, for a combiner that would learn from the answers that it gave earlier."""
        return self.update(answers, labels, weights)

    def settled(self, answers: Array) -> Array:
        """The combination for rows that no fresh labels have come before. This changes nothing."""
        return self.combine(answers)

    def record(self, answers: Array, is_settled: bool, run: Run) -> tuple[Array, Array]:
        """Give `run` the calls that combine whatever is then in `answers`.

        Returns the arrays that those fill: the vote, and what `update_late` would keep for later.
        """
        combine = self.settled if is_settled else self.combine
        vote = combine(np.ones_like(answers))
        run(lambda: np.copyto(vote, combine(answers)))
        return vote, NO_INPUTS

    def validate_given(self, given: Array, n_waiting: int, n_classes: int) -> None:  # noqa: B027
        """Raise ValueError unless these loaded answers can be those of the waiting rows."""

    def validate(self) -> None:  # noqa: B027
        """Raise ValueError if a loaded `state` is unsound."""
