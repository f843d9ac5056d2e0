"""The stacker for regression, behind the interface of a combiner."""

import numpy as np

from ..._checks import require
from ..._compile.recording import Run, run_now
from ..._types import Array
from ..base import Combiner
from ..given import Delay
from .intervals import LARGEST_NUMBER, RecentErrors
from .pools import stack
from .state import StackerState

_LIVE, _LIVE_VOLATILITY = -2, -1  # Places in a record.
_ENOUGH_ROWS, _STALE, _LEANING = 100, 2.0, 1.5  # The last two are ratios of errors.


def as_numbers(answers: Array) -> Array:
    """A regressor's answer is a float64, which travels as two float32."""
    numbers: Array = np.ascontiguousarray(answers).view(np.float64)[..., 0]
    return numbers


def _put_vote(
    records: Array,
    is_settled: bool,
    errors: RecentErrors,
    level: float | None,
    ages: Array,
    vote: Array,
) -> None:
    vote[:, 0] = answered = records[:, 0 if is_settled else _LIVE]
    if level is not None:
        volatility = np.ones(len(records)) if is_settled else records[:, _LIVE_VOLATILITY]
        vote[:, 1:] = errors.bounds(level, answered, volatility, ages)


class NumberStacker(Combiner):
    """The first of the `groups` also gives the settled answer. The second follows recent rows
    without being told the latest targets."""

    learns = has_settled_vote = True
    state: StackerState

    def __init__(self, groups: list[list[int]]) -> None:
        self._groups, self.settled_members = groups, groups[0]
        self.state = StackerState.new(len(groups))
        self._width = self.state.penalties.size + 2  # Of a record.

    def combine(self, answers: Array) -> Array:
        return self.record(answers, False, run_now)[0]

    def record(
        self, answers: Array, is_settled: bool, run: Run, level: float | None = None
    ) -> tuple[Array, Array]:
        """With a `level`, the vote has the bounds too."""
        n, width = answers.shape[1], self._width
        means, records = np.empty((len(self._groups), n)), np.empty((n, width))
        rows = np.full(n, np.nan), np.zeros(n, np.uint16), np.zeros(n, np.bool_)
        run(self._put_means, as_numbers(answers), means)
        run(stack, self.state, means, *rows, np.empty((0, width)), 0, records, np.empty(width))
        vote, errors = np.empty((n, 1 if level is None else 3)), self.errors(is_settled)
        run(_put_vote, records, is_settled, errors, level, np.zeros(n, np.int64), vote)
        return vote, records[:, :, None].view(np.float32)

    def _put_means(self, numbers: Array, means: Array) -> None:
        for at, group in enumerate(self._groups):
            is_alone = len(group) == 1
            means[at] = numbers[group[0]] if is_alone else sum(numbers[group] / len(group))

    def errors(self, is_settled: bool) -> RecentErrors:
        return self.state.settled_errors if is_settled else self.state.live_errors

    def answer(
        self,
        answers: Array,
        targets: Array,
        weights: Array,
        delay: Delay | None = None,
        is_settled: bool = False,
        level: float | None = None,
    ) -> Array:
        """Answer each row, and then learn from it unless its target is NaN.

        The result is (rows, 1), or with a `level` (rows, 3): the answer, and its interval's bounds.
        """
        state, means = self.state, np.empty((len(self._groups), targets.size))
        self._put_means(as_numbers(answers), means)
        is_learned, width = ~np.isnan(targets), self._width
        is_asked = is_learned if delay is None else delay.is_asked
        n_learned, n_asked = int(is_learned.sum()), int(is_asked.sum())
        n_old = 0 if delay is None else min(n_learned, len(delay.given))
        queue, records = np.empty((n_old + n_asked, width)), np.empty((targets.size, width))
        if delay is not None:
            queue[:n_old] = as_numbers(delay.given.take(n_old, (width, 2)))
        stack(state, means, targets, weights, is_asked, queue, n_old, records, np.empty(width))
        if delay is not None:
            delay.given.put(queue[n_learned:, :, None].copy().view(np.float32))

        given, truths = queue[:n_learned], targets[is_learned]
        counts = (weights[is_learned] > 0) & ~np.isnan(given[:, 0])
        n_new = np.zeros(targets.size, np.int64)
        n_new[is_learned] = counts
        given, truths, n_before = given[counts], truths[counts], np.cumsum(n_new) - n_new
        live = state.live_errors.extended(given[:, _LIVE], truths, given[:, _LIVE_VOLATILITY])
        settled = state.settled_errors.extended(given[:, 0], truths)
        if truths.size:
            self.state = state._replace(live_errors=live.latest(), settled_errors=settled.latest())

        vote, ages = np.empty((targets.size, 1 if level is None else 3)), n_before - truths.size
        _put_vote(records, is_settled, settled if is_settled else live, level, ages, vote)
        return vote

    @property
    def is_settled_stale(self) -> bool:
        """Whether the second group has lately been far better than the first."""
        sizes, n_rows = self.state.groups["error_size"], self.state.totals["n_rows"][0]
        return bool(n_rows > _ENOUGH_ROWS and sizes[0] > _STALE * sizes[:2].min())

    @property
    def needs_fresh_targets(self) -> bool:
        """Whether the live answer owes much to the latest targets."""
        totals, without = self.state.totals[0], self.state.groups["error_size"][:2].min()
        return bool(totals["n_rows"] > _ENOUGH_ROWS and without > _LEANING * totals["live_size"])

    def validate(self) -> None:
        self.state.validate(len(self._groups))

    def validate_given(self, given: Array, n_waiting: int, n_classes: int) -> None:
        n, width, lanes = given.shape
        fits = not n or (width, lanes) == (self._width, 2)
        require(n == n_waiting and fits, "the answers that were given")
        require(not n or ~(np.abs(as_numbers(given)) > LARGEST_NUMBER), "the given answers")
