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


class NumberStackerState(NamedTuple):
    totals: Array  # _TOTALS (1,)
    groups: Array  # _GROUP (groups,)
    penalties: Array  # uint8 (inputs,): the rows for which each is left out; 0 for at least one
    weights: Array  # float64 (blends, inputs)
    products: Array  # float64 (blends, inputs, inputs): of the inputs' errors in units, faded
    live_errors: RecentErrors
    settled_errors: RecentErrors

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
        )

    def validate(self, n_groups: int) -> None:
        shapes = [[array.shape for array in each[:5]] for each in (self, self.new(n_groups))]
        require(shapes[0] == shapes[1], "the stacker")
        numbers = np.array([*self.totals[0].item(), *np.ravel(self.groups.tolist())])
        require(within(numbers, -LARGEST_NUMBER, LARGEST_NUMBER), "the stacker")
        sizes = [self.totals[name] for name in ("usual", "volatility", "slow_volatility", "unit")]
        require(np.min(sizes) >= 0 and within(self.totals["n_rows"], 0, 2**62), "the stacker")
        require(within(self.weights, 0, 1.001) and within(self.products, -1e15, 1e15), "a pool")
        self.live_errors.validate()
        self.settled_errors.validate()
