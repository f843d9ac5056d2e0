"""The interface of a combiner."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._compile import Call, run_all
from ..support import Array
from ..trees.core import BinnedBatch


class PredictionOptions(NamedTuple):
    """The *live* vote follows the latest labels. The *settled* one weighs all rows learned."""

    is_settled: bool = False
    level: float | None = None  # Of the intervals, which follow the prediction as two more columns.
    member: int | None = None  # Whose own outputs are wanted, in place of the vote.
    quantiles: tuple[float, ...] = ()  # They rise, and each has a column after the others.
    is_median: bool = False  # Whether a number is to be the median, and not the mean.

    @property
    def n_bounds(self) -> int:
        """The columns that follow a number."""
        return (0 if self.level is None else 2) + len(self.quantiles)

    def without_bounds(self) -> "PredictionOptions":
        return self._replace(level=None, quantiles=())


LIVE, SETTLED = PredictionOptions(is_settled=False), PredictionOptions(is_settled=True)


class Combination(NamedTuple):
    """The calls that combine whatever is then in the members' outputs, and the arrays they fill."""

    calls: list[Call]
    predictions: Array  # float64 (rows, columns)
    inputs: Array  # float32 (rows, m, lanes): what the combiner learns from when the labels come

    def run(self) -> Array:
        run_all(self.calls)
        return self.predictions


class Delay(NamedTuple):
    """Late labels: each labelled row was predicted earlier, or is among the rows asked now."""

    earlier: Array  # The inputs of those that were.
    is_asked: Array  # bool (rows,): those that are predicted now, and get their labels later
    places: Array  # int64: of each labelled row, among the `earlier` and then the asked ones


class Updated(NamedTuple):
    predictions: list[Array]  # Of each vote that was wanted.
    inputs: Array  # With a delay, those of the asked rows.
    # If both votes were wanted, for each labelled row: how much better the live one had done.
    gains: Array = np.zeros(0)


class HeldOut(NamedTuple):
    """A regressor's predictions for rows that it had not learned, and the range of its targets."""

    predictions: Array
    targets: Array
    low: float
    high: float
    sizes: Array | None = None  # That were expected of their errors, if the fit has spreads.
    quantiles: tuple[float, ...] = ()  # Of the spreads after the first.


class Usage(NamedTuple):
    """How predictions are about to be used."""

    is_chosen: bool  # The user named the vote.
    follows_on: bool  # The rows may come after those learned, and are not from among them.
    n_ahead: float  # So many rows are predicted, and none is learned meanwhile.
    held_out: HeldOut | None = None  # If the settled vote's bounds come from these.


class RowUpdate(NamedTuple):
    """The calls that learn one labelled row, and what they fill."""

    calls: list[Call]
    inputs: Array  # Those that it was learned with.
    gains: Array  # (1,) if it had a rival, and otherwise empty


class NoState(NamedTuple):
    pass


def no_inputs(n_rows: int) -> Array:
    """Empty inputs, for a combiner that keeps nothing of a prediction."""
    return np.zeros((n_rows, 0, 0), np.float32)


def joined_inputs(parts: Sequence[Array]) -> Array:
    """Later rows may have more lanes, since classes can appear. Others are filled up with zeros."""
    shape = [max(sizes) for sizes in zip(*(part.shape[1:] for part in parts), strict=True)]
    joined, at = np.zeros((sum(map(len, parts)), *shape), np.float32), 0
    for part in parts:
        joined[at : at + len(part), : part.shape[1], : part.shape[2]] = part
        at += len(part)
    return joined


def with_answers(inputs: Array, answers: Array) -> Array:
    """The inputs with one more, which keeps the settled vote's answers as one member's outputs."""
    own, numbers = np.zeros((len(inputs), 1, inputs.shape[2]), np.float32), answers.view(np.float32)
    own[:, 0, : numbers.shape[1]] = numbers
    return np.concatenate([inputs, own], axis=1)


def answers_in(inputs: Array, n_inputs: int, like: Array) -> Array:
    """The answers that `with_answers` has kept, or zeros, as wide as `like` and of its type."""
    answers = np.zeros((len(inputs), like.shape[1]), like.dtype)
    if inputs.shape[1] > n_inputs:
        numbers = answers.view(np.float32)[:, : inputs.shape[2]]
        numbers[:] = inputs[:, n_inputs, : numbers.shape[1]]
    return answers


class Combiner(ABC):
    """Makes predictions of the members' `outputs`, which are (members, rows, outputs of one).

    It runs in the coordinator, and meets the rows in order.
    """

    learns = False  # If so, members predict every row just before they learn it.
    # The members of the settled vote, if that differs from the live one. It ignores `update`.
    settled_members: list[int] | None = None
    n_inputs = 0  # That it keeps of a prediction.
    state: Any = NoState()  # A named tuple of arrays. It is saved, and set again on loading.

    @abstractmethod
    def combining(self, outputs: Array, options: PredictionOptions) -> Combination:
        """The calls must not change the combiner, since threads may share it."""

    @property
    def trail(self) -> Array:
        """The targets that the next rows take as the latest, one each. See `regression.state`."""
        return np.zeros(0)

    def set_trailing(self, is_on: bool) -> None:
        """While it is on, the labels that are learned make a new `trail`. Others end it."""

    def along_trail(self, outputs: Array, options: PredictionOptions, places: Array) -> Combination:
        """As `combining`, for rows whose places on the trail are then in `places`."""
        return self.combining(outputs, options)

    def with_sizes(self, sizes: Array) -> "Combiner":
        """The combiner for rows whose errors are expected to be so many times the usual.

        It reads the `sizes` when its calls are run. After an `update`, its state is the true one.
        """
        return self

    def with_bounds(
        self, found: Combination, options: PredictionOptions, held_out: HeldOut, spreads: Array
    ) -> Combination:
        """A fit's predictions, followed by their bounds if it gives any."""
        return found

    def update(
        self,
        outputs: Array,
        rows: BinnedBatch,
        votes: Sequence[PredictionOptions],
        delay: Delay | None,
        rivals: Array | None = None,
    ) -> Updated:
        """Predict each row with each of the `votes`, and then learn from it if it has a label.

        A labelled row's line of `rivals`, unless it is all 0, is the settled answer that it got.
        """
        n_asked = int(delay.is_asked.sum()) if delay else 0
        return Updated([self.combining(outputs, each).run() for each in votes], no_inputs(n_asked))

    def fill_in(self, given: Array, n_outputs: int) -> None:
        """Complete earlier rows' inputs, which have zeros for classes that were unknown then."""

    def updating_one(
        self, outputs: Array, row: BinnedBatch, given: Array | None, rival: Array | None
    ) -> RowUpdate | None:
        """As `update`, for a chain; None if it has no such way. `end_of_rows` must follow in time.

        `given` has the inputs of the row's prediction, if it had one.
        """
        return None if self.learns else RowUpdate([], no_inputs(1), np.zeros(0))

    def end_of_rows(self, inputs: Array, labels: Array, weights: Array) -> None:
        """Do what `updating_one` has left for these rows. Only bounds and medians depend on it."""

    def warnings(self, options: PredictionOptions, usage: Usage) -> Iterable[str]:
        """Warnings about the predictions that the combiner would give now."""
        return ()

    def validate_inputs(self, inputs: Array, n_classes: int) -> None:
        """Raise ValueError unless it could have kept these inputs, which were loaded."""

    def validate(self) -> None:
        """Raise ValueError if a loaded `state` is unsound."""
