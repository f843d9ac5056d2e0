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
    k0: float = 0
    k1: float = 0
    k2: float = 0
    k3: float = 0
    k4: float = 0
    k5: float = 0
    k6: float = 0
    k7: float = 0
    k8: float = 0
    k9: float = 0
    k10: float = 0
    k11: float = 0
    k12: float = 0
    k13: float = 0
    k14: float = 0
    k15: float = 0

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

K = dict(
    is_regression=True,
    k0=0.1,
    k1=4,
    k2=5,
    k3=20,
    k4=0.2,
    k5=0.1,
    k6=1,
    k7=10,
    k8=0.05,
    k15=0.6,
    k9=10,
    k10=0.1,
    k11=400,
    k12=100,
    k13=4,
    k14=0.1,
)
LONG_REGRESSION = LONG._replace(linear_rate=0.5, young_rows=30, max_rate=0.3, **K)
RECENT_REGRESSION = RECENT._replace(
    max_rows=8192, max_leaves=32, rate=0.25, fade=0.015, forgetting=1 / 5000, ridge=2, **K
)
LAGGED_REGRESSION = RECENT_REGRESSION._replace(kind="lagged", has_lags=True)
RECIPES = [
    LONG,
    RECENT,
    SHALLOW,
    LONG_REGRESSION,
    RECENT_REGRESSION,
    LAGGED_REGRESSION,
]  # Files hold places in this list.


def stacker_groups(members: Sequence[int], n_kinds: int) -> list[list[int]]:
    """The member numbers of chains whose kinds take turns. The long chains come first."""
    return [list(members[kind::n_kinds]) for kind in range(min(n_kinds, len(members)))]
