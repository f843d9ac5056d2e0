"""The kinds of chain. They differ in how long they remember, and in the size of their trees."""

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
    draw_share: float = 0.5
    n_cells: int = 64
    forgetting: float = 0
    n_held: float = 0
    target: float = 1
    linear_rate: float = 0
    linear_period: int = 2
    ridge: float = 10

    @property
    def is_settled(self) -> bool:
        """Whether it remembers the whole stream and calibrates itself, and so can be frozen."""
        return self.n_held > 0

    @property
    def first_tree_size(self) -> int:
        return 16 if self.is_settled else self.max_leaves


LONG = Recipe(
    "long",
    131_072,
    255,
    16_384,
    2000,
    1,
    0.2,
    0.01,
    max_rate=0.5,
    n_held=2000,
    target=1.02,
    linear_rate=0.3,
)
RECENT = Recipe("recent", 4096, 32, 2048, 100, 1, 0.3, 0.03, forgetting=1 / 2200)
SHALLOW = Recipe("shallow", 32_768, 6, 8192, 2000, 1, 0.1, 0.01)

# Each half has a long chain, so that two workers have even shares. Files hold places in this list.
RECIPES = [LONG, RECENT, LONG, SHALLOW]


def recipe_of(number: int) -> Recipe:
    return RECIPES[number % len(RECIPES)]
