"""The kinds of batch booster, and how much work a fit gives them."""

import math
from typing import NamedTuple

from ..learners.hyperparameters import ABSOLUTE_LOSS, POISSON_LOSS, Hyperparameters
from ..trees.batch.booster import PINBALL, POISSON, SQUARED
from ..trees.boosting.booster import MAX_LEAVES, SPLIT
from .sources import Limits


class Kind(NamedTuple):
    """`trees.batch.booster.CONFIG` explains most of these."""

    name: str
    is_symmetric: bool
    n_levels: int
    max_leaves: int
    n_cells: int
    learning_rate: float  # In a trial.
    penalty: float
    cost: float  # Of a tree, beside the other kinds'.
    selectivity: float = 0
    candidates: float = 1.3  # Of a level, over the root of the number of columns.
    has_slopes: bool = False
    has_effects: bool = False


SYMMETRIC = Kind("symmetric", True, 7, 128, 16, 0.2, 2, cost=1)
DEEP = Kind("deep", False, 8, 48, 8, 0.22, 4, cost=1, selectivity=0.1, has_effects=True)
SHALLOW = Kind("shallow", True, 3, 8, 16, 0.3, 2, cost=0.6, has_slopes=True, has_effects=True)
QUICK = Kind("quick", True, 6, 64, 16, 0.2, 2, cost=1, has_slopes=True, has_effects=True)
TOP_UP = Kind("top-up", False, 6, 16, 32, 0.25, 2, cost=1, candidates=4, has_effects=True)
SPREAD = Kind("spread", True, 4, 16, 16, 0.25, 4, cost=1, has_effects=True)
SHAPE = Kind("shape", True, 3, 8, 16, 0.3, 6, cost=1, candidates=2)
KINDS = (SYMMETRIC, DEEP, SHALLOW, QUICK, TOP_UP, SPREAD, SHAPE)  # Files hold places in this list.

N_FOLDS = 5
_LOW_EFFORT = 0.5  # Under this, there is one quick booster.
_N_BOOSTERS, _MOST_BOOSTERS = 4, 64
_TRIAL_TREES, _FINAL_TREES = 200, 250
_VALIDATION_ROWS, _TRIAL_ROWS = 2500, 400_000
_FEW_ROWS, _MOST_GROWTH, _LEVELS_PER_DOUBLING = 10_000, 5.0, 2  # Deep trees grow with more rows.
_N_PAIRS = 48
_LIGHTEST_UNTIL = 2**18
_REGRESSION_PENALTY = 3  # A row has a Hessian of 1 there, and of at most a quarter with classes.


class Budget(NamedTuple):
    seed: int
    effort: float
    n_boosters: int
    max_memory: int  # Of each booster.
    height: int | None
    learning_rate: float | None
    l2: float | None
    loss: int = SQUARED  # For a number.
    quantile: float = 0.5  # Of the pinball loss.
    n_held_out: int = 0  # So many rows, if there are, get predictions that have not learned them.
    only_kind: Kind | None = None

    @staticmethod
    def of(given: Hyperparameters, default_members: int) -> "Budget":
        """`--trees` scales the number of boosters."""
        usual = _N_BOOSTERS if given.effort >= _LOW_EFFORT else 1
        n_boosters = min(math.ceil(usual * given.trees / default_members), _MOST_BOOSTERS)
        own = given.max_memory, given.height, given.learning_rate, given.l2
        loss = {ABSOLUTE_LOSS: PINBALL, POISSON_LOSS: POISSON}.get(given.loss, SQUARED)
        return Budget(given.seed, given.effort, n_boosters, *own, loss)

    def lightened(self) -> "Budget":
        """For a fit that stands in for the final one."""
        return self._replace(effort=self.effort / 4, n_boosters=1, learning_rate=None)

    def for_running(self, mark: int) -> "Budget":
        """On a short stream it is lighter still, since there are fewer rows to share its cost."""
        light = self.lightened()
        return light._replace(effort=light.effort / (4 if mark < _LIGHTEST_UNTIL else 1))

    @property
    def kinds(self) -> tuple[Kind, ...]:
        if self.only_kind:
            return (self.only_kind,)
        return (QUICK,) if self.n_boosters == 1 else (SYMMETRIC, DEEP, SHALLOW)

    def limits(self, lanes: int) -> Limits:
        """Keys get half of a booster's memory. Each has an effect and a statistic by lane."""
        n_pairs = round(_N_PAIRS * math.pow(min(self.effort, 1), 1.5))
        return Limits(n_pairs, self.max_memory // 2 // (12 + 8 * lanes))

    @property
    def n_trial_trees(self) -> int:
        return int(_TRIAL_TREES * self.effort**0.6)

    @property
    def n_final_trees(self) -> int:
        return int(_FINAL_TREES * self.effort)

    def n_trial_folds(self, n_rows: int, n_telling: float) -> int:
        """Enough for the validation, unless many rows make each costly."""
        wanted = math.ceil(_VALIDATION_ROWS * self.effort * N_FOLDS / max(n_telling, 1))
        return min(N_FOLDS, wanted, math.ceil(_TRIAL_ROWS * self.effort / n_rows))

    def n_held_folds(self, n_rows: int) -> int:
        return min(N_FOLDS, math.ceil(N_FOLDS * self.n_held_out / n_rows))

    def trial_rate(self, kind: Kind) -> float:
        return max(kind.learning_rate / self.effort**0.25, self.learning_rate or 0)

    def shaped(self, kind: Kind, n_classes: int, n_rows: int) -> Kind:
        """The kind under the user's settings. A class's Hessians shrink as there are more."""
        penalty = kind.penalty * (3 / max(n_classes, 3) if n_classes else _REGRESSION_PENALTY)
        kind = kind._replace(penalty=penalty if self.l2 is None else self.l2)
        if kind.name == DEEP.name and (growth := min(n_rows / _FEW_ROWS, _MOST_GROWTH)) > 1:
            n_levels = kind.n_levels + int(_LEVELS_PER_DOUBLING * math.log2(growth))
            max_leaves, n_cells = (
                min(int(kind.max_leaves * growth), MAX_LEAVES),
                int(kind.n_cells * growth**0.5),
            )
            kind = kind._replace(
                n_levels=n_levels,
                max_leaves=max_leaves,
                n_cells=n_cells,
                cost=n_levels / kind.n_levels,
            )
        if self.height is None:
            return kind
        if kind.is_symmetric or self.height <= kind.n_levels:
            n_levels = min(kind.n_levels, self.height)
            return kind._replace(n_levels=n_levels, max_leaves=min(kind.max_leaves, 2**n_levels))
        return kind._replace(n_levels=self.height, max_leaves=MAX_LEAVES)

    def most_trees(self, kind: Kind, lanes: int) -> int:
        return self.max_memory // 2 // (kind.max_leaves * (4 * lanes + SPLIT.itemsize))
