"""The kinds of chain. They differ in how long they remember, and in the size of their trees."""

from collections.abc import Sequence
from typing import NamedTuple


class Recipe(NamedTuple):
    """At an effort of 1, and with enough memory. See `chain.PLAN`."""

    kind: str
    max_rows: int
    max_leaves: int
    max_draw: int
    max_gap: int
    gap_scale: float
    rate: float
    fade: float
    max_rate: float = 0
    forgetting: float = 0
    n_held: float = 0
    linear_rate: float = 0
    ridge: float = 0
    sparsity: float = 0
    young_rows: float = 0  # For each attribute.
    is_regression: bool = False
    has_lags: bool = False

    @property
    def is_settled(self) -> bool:
        """Whether it remembers the whole stream and calibrates itself, and so can be frozen."""
        return self.n_held > 0

    @property
    def first_tree_size(self) -> int:
        return 16 if self.is_settled else self.max_leaves


LONG = Recipe(
    kind="long",
    max_rows=131_072,
    max_leaves=255,
    max_draw=32_768,
    max_gap=4000,
    gap_scale=2,
    rate=0.2,
    fade=0.01,
    max_rate=0.5,
    n_held=2000,
    linear_rate=0.25,
    ridge=2,
    sparsity=8,
    young_rows=100,
)
RECENT = Recipe(
    kind="recent",
    max_rows=4096,
    max_leaves=48,
    max_draw=2048,
    max_gap=200,
    gap_scale=2,
    rate=0.4,
    fade=0.05,
    forgetting=1 / 2200,
    linear_rate=0.5,
    ridge=10,
)
SHALLOW = Recipe(
    kind="shallow",
    max_rows=16_384,
    max_leaves=6,
    max_draw=4096,
    max_gap=500,
    gap_scale=3,
    rate=0.15,
    fade=0.02,
    forgetting=1 / 30_000,
)
LONG_REGRESSION = Recipe(
    kind="long",
    is_regression=True,
    max_rows=131_072,
    max_leaves=80,
    max_draw=16_384,
    max_gap=4000,
    gap_scale=3,
    rate=0.25,
    fade=0.018,
    max_rate=0.4,
    n_held=2000,
    linear_rate=0.5,
    ridge=2,
    young_rows=30,
)
RECENT_REGRESSION = Recipe(
    kind="recent",
    is_regression=True,
    max_rows=4096,
    max_leaves=12,
    max_draw=1024,
    max_gap=400,
    gap_scale=4,
    rate=0.4,
    fade=0.04,
    forgetting=1 / 2500,
    linear_rate=1,
    ridge=2,
)
LAGGED_REGRESSION = Recipe(
    kind="lagged",
    is_regression=True,
    has_lags=True,
    max_rows=8192,
    max_leaves=16,
    max_draw=2048,
    max_gap=250,
    gap_scale=2.5,
    rate=0.35,
    fade=0.025,
    forgetting=1 / 5000,
    linear_rate=0.5,
    ridge=2,
)

# Files hold places in this list.
RECIPES = [LONG, RECENT, SHALLOW, LONG_REGRESSION, RECENT_REGRESSION, LAGGED_REGRESSION]


def stacker_groups(members: Sequence[int], n_kinds: int) -> list[list[int]]:
    """The member numbers of chains whose kinds take turns. The long chains come first."""
    return [list(members[kind::n_kinds]) for kind in range(min(n_kinds, len(members)))]
