"""The kinds of booster. They differ in how long they remember, and in the size of their trees."""

from collections.abc import Sequence
from typing import NamedTuple


class Parameters(NamedTuple):
    """Hyperparameters at an effort of 1, with enough memory. `booster.CONFIG` explains them."""

    kind: str
    max_rows: int
    max_leaves: int
    max_subsample: int
    max_gap: int
    gap_scale: float
    learning_rate: float
    tree_decay: float
    max_rate: float = 0
    row_decay: float = 0
    n_validation: float = 0
    linear_rate: float = 0
    ridge: float = 0
    sparsity: float = 0
    warm_up_rows: float = 0  # For each attribute.
    rare_share: float = 0.1
    is_regression: bool = False
    has_lags: bool = False

    @property
    def is_settled(self) -> bool:
        """Whether it remembers the whole stream and calibrates itself, and so can be frozen."""
        return self.n_validation > 0

    @property
    def first_tree_size(self) -> int:
        return 16 if self.is_settled else self.max_leaves


LONG = Parameters(
    kind="long",
    max_rows=131_072,
    max_leaves=255,
    max_subsample=32_768,
    max_gap=4000,
    gap_scale=2,
    learning_rate=0.2,
    tree_decay=0.01,
    max_rate=0.5,
    n_validation=2000,
    linear_rate=0.25,
    ridge=2,
    sparsity=8,
    warm_up_rows=100,
)
RECENT = Parameters(
    kind="recent",
    max_rows=4096,
    max_leaves=48,
    max_subsample=2048,
    max_gap=200,
    gap_scale=2,
    learning_rate=0.4,
    tree_decay=0.05,
    row_decay=1 / 2200,
    linear_rate=0.5,
    ridge=10,
)
SHALLOW = Parameters(
    kind="shallow",
    max_rows=16_384,
    max_leaves=6,
    max_subsample=4096,
    max_gap=500,
    gap_scale=3,
    learning_rate=0.15,
    tree_decay=0.02,
    row_decay=1 / 30_000,
)
LONG_REGRESSION = Parameters(
    kind="long",
    is_regression=True,
    max_rows=131_072,
    max_leaves=80,
    max_subsample=16_384,
    max_gap=4000,
    gap_scale=3,
    learning_rate=0.25,
    tree_decay=0.018,
    max_rate=0.4,
    n_validation=2000,
    linear_rate=0.5,
    ridge=2,
    warm_up_rows=30,
)
RECENT_REGRESSION = Parameters(
    kind="recent",
    is_regression=True,
    max_rows=4096,
    max_leaves=12,
    max_subsample=1024,
    max_gap=400,
    gap_scale=4,
    learning_rate=0.4,
    tree_decay=0.04,
    row_decay=1 / 2500,
    linear_rate=1,
    ridge=2,
)
LAGGED_REGRESSION = Parameters(
    kind="lagged",
    is_regression=True,
    has_lags=True,
    max_rows=8192,
    max_leaves=16,
    max_subsample=2048,
    max_gap=250,
    gap_scale=2.5,
    learning_rate=0.35,
    tree_decay=0.025,
    row_decay=1 / 5000,
    linear_rate=0.5,
    ridge=2,
)

# Files hold places in this list.
KINDS = [LONG, RECENT, SHALLOW, LONG_REGRESSION, RECENT_REGRESSION, LAGGED_REGRESSION]


def stacker_groups(members: Sequence[int], n_kinds: int) -> list[list[int]]:
    """The member numbers of boosters whose kinds take turns. The long boosters come first."""
    return [list(members[kind::n_kinds]) for kind in range(min(n_kinds, len(members)))]
