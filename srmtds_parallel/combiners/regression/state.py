"""What the stacker for regression has learned."""

from typing import NamedTuple

import numpy as np

from ...support import Array, record, require, within
from .intervals import LARGEST_NUMBER, RecentErrors

INPUTS_PER_GROUP, N_BLENDS = 3, 2

_TOTALS = record(
    n_rows="i8",
    previous="f8",
    least="f8",  # Of the targets. If none was negative, no prediction is; and the reverse.
    most="f8",
    # Moving means of the size of the live prediction's errors:
    usual="f8",  # a geometric one, of the last few;
    volatility="f8",  # one of the last few dozen, which scales the intervals,
    slow_volatility="f8",  # together with this slower one;
    unit="f8",  # one in which the very largest count for less;
    live_size="f8",  # and the slowest.
)
_GROUP = record(
    last_residual="f8",
    mean_residual="f8",
    error_size="f8",  # Of its errors, over as many rows as `live_size`.
    n_off="i8",  # The latest rows that it was far off on, all to one side.
)


class Trail(NamedTuple):
    """Three of the state's fields, with a line for the moment after each of a run's last labels.

    With labels N rows late, a run predicts each row from the target N + 1 rows before it. The trail
    gives the N + 1 rows after the run the targets that they would have had in it.
    """

    totals: Array
    groups: Array
    penalties: Array

    @staticmethod
    def empty() -> "Trail":
        return Trail(np.zeros(0, _TOTALS), np.zeros((0, 0), _GROUP), np.zeros((0, 0), np.uint8))

    def with_moment(self, state: "NumberStackerState") -> "Trail":
        now = Trail(state.totals.copy(), state.groups[None].copy(), state.penalties[None].copy())
        return Trail(*map(np.concatenate, zip(self, now, strict=True))) if self.totals.size else now


class NumberStackerState(NamedTuple):
    totals: Array  # _TOTALS (1,)
    groups: Array  # _GROUP (groups,)
    penalties: Array  # uint8 (inputs,): the rows for which each is left out; 0 for at least one
    weights: Array  # float64 (blends, inputs)
    products: Array  # float64 (blends, inputs, inputs): of the inputs' errors in units, faded
    live_errors: RecentErrors
    settled_errors: RecentErrors
    trail: Trail

    @staticmethod
    def new(n_groups: int) -> "NumberStackerState":
        m = INPUTS_PER_GROUP * n_groups + 1
        return NumberStackerState(
            totals=np.zeros(1, _TOTALS),
            groups=np.zeros(n_groups, _GROUP),
            penalties=np.zeros(m, np.uint8),
            weights=np.tile((np.arange(m) < n_groups) / n_groups, (N_BLENDS, 1)),
            products=np.zeros((N_BLENDS, m, m)),
            live_errors=RecentErrors.empty(),
            settled_errors=RecentErrors.empty(),
            trail=Trail.empty(),
        )

    def validate(self, n_groups: int) -> None:
        shapes = [[array.shape for array in each[:5]] for each in (self, self.new(n_groups))]
        require(shapes[0] == shapes[1], "the stacker")
        numbers = np.array([*self.totals[0].item(), *np.ravel(self.groups.tolist())])
        require(within(numbers, -LARGEST_NUMBER, LARGEST_NUMBER), "the stacker")
        sizes = [self.totals[name] for name in ("usual", "volatility", "slow_volatility", "unit")]
        require(np.min(sizes) >= 0 and within(self.totals["n_rows"], 0, 2**62), "the stacker")
        require(within(self.weights, 0, 1.001) and within(self.products, -1e15, 1e15), "a pool")
        if n := self.trail.totals.size:
            totals, groups, penalties = self.trail
            require(groups.shape == (n, n_groups), "the stacker")
            require(penalties.shape == (n, self.penalties.size), "the stacker")
            for records in (totals, groups):
                require(
                    within(np.array(records.tolist()), -LARGEST_NUMBER, LARGEST_NUMBER), "trail"
                )
        self.live_errors.validate()
        self.settled_errors.validate()
