"""Boosters that predict a number."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..._compile import Call, is_compiled
from ...combiners.base import Combiner
from ...combiners.regression.stacker import NumberStacker
from ...support import Array
from ...trees.binning.binner import blank_layout
from ...trees.boosting.booster import TARGET, TILE, Booster, TileScores, Workspace
from ...trees.boosting.scores import MOST_VALIDATION
from ...trees.core import BINARY, BinnedBatch, Layout, Tree
from ...trees.regression import loop, scaling
from ...trees.regression.frozen import predict
from ...trees.regression.scaling import N_LAGS
from ...trees.regression.scratch import NewRows, Scratch, new_scratch
from ..hyperparameters import Hyperparameters
from . import inspection
from .budget import Budget
from .importance import Outcomes, squared_loss
from .learner import BoostedLearner
from .parameters import (
    KINDS,
    LAGGED_REGRESSION,
    LONG_REGRESSION,
    RECENT_REGRESSION,
    Parameters,
    stacker_groups,
)

_LARGEST_FOR_IMPORTANCE = 50.0  # Deviations, so that a squared move is a valid importance.


class BoostedRegressor(BoostedLearner):
    """A booster's own layout has the lags first, and then the ensemble's attributes."""

    kinds: Sequence[Parameters] = (LONG_REGRESSION, RECENT_REGRESSION)
    own_attributes = ("previous target", "last step of the target")
    uses_bins = False
    label_dtype = output_dtype = np.float64

    def __init__(self, hyperparameters: Hyperparameters, layout: Layout) -> None:
        super().__init__(hyperparameters, layout)
        self._booster_layout = blank_layout([False] * N_LAGS + layout.nominal.tolist(), n_classes=1)
        self._scratch: Scratch | None = None
        self._restarts: list[int] = []

    @property
    def n_outputs(self) -> int:
        return 1

    @property
    def _n_used_lanes(self) -> int:
        return scaling.TARGET

    def new(self, number: int) -> Booster:
        return super().new(number)._replace(target=np.zeros(1, TARGET))

    def learn(
        self, member: Booster, rows: BinnedBatch, outputs: Array
    ) -> tuple[Booster, Sequence[int]]:
        self._restarts = []
        return super().learn(member, rows, outputs)[0], self._restarts

    def freeze(self, member: Booster) -> Any:
        """The frozen booster, and whether it is told the latest targets."""
        has_lags = KINDS[int(member.state["kind"][0])].has_lags
        return super().freeze(member), has_lags

    def along_trail(self, frozen: Any, targets: Array, places: Array) -> Any:
        return *frozen, targets.copy(), places

    def predicting(self, frozen: Any, rows: BinnedBatch, outputs: Array) -> Call:
        booster, has_lags, *along = frozen
        trail, places = along or (np.zeros(0), np.zeros(0, np.int64))
        d = booster.nominal.size
        scratch = np.empty((d, TILE)), TileScores.new(d, booster.log_prior.size)
        return functools.partial(
            predict, booster, has_lags, trail, places, rows.values, *scratch, outputs
        )

    def _kernel_for(
        self, booster: Booster, limits: Budget, rows: BinnedBatch, work: Workspace, outputs: Array
    ) -> Callable[[int], int]:
        nominal = self._booster_layout.nominal
        scratch = self._scratch = self._scratch or new_scratch(nominal.size)
        new, numbers = NewRows(rows.values, rows.labels, rows.weights), outputs.reshape(-1)
        own = booster, limits.config, nominal, new, work, scratch, numbers
        return functools.partial(loop.learn, *own)

    def _run(self, booster: Booster, learn_from: Callable[[int], int], row: int) -> int:
        n_changes = booster.target["n_changes"]
        while True:
            n_before = int(n_changes[0])
            row = learn_from(row)
            if n_changes[0] == n_before:
                return row
            self._restarts.append(row - 1)

    def new_combiner(self) -> Combiner:
        return NumberStacker(stacker_groups(range(self.hyperparameters.trees), len(self.kinds)))

    def is_compiled(self) -> bool:
        return is_compiled(loop.learn)

    def trees(self, member: Booster) -> list[Tree]:
        """A node's counts are its sampled rows' weight, and their weighted sum of targets."""
        if not member.state["n_trees"][0]:
            return []
        target, n = member.target[0], member.state["n_sampled"][0]
        scaled = member.sample.linear_scores[:n, scaling.TARGET].astype(np.float64)
        terms = np.column_stack([np.ones(n), target["centre"] + target["scale"] * scaled])
        tree = inspection.newest_tree(member, self._booster_layout, terms)
        nodes = tree.nodes
        attributes = nodes["attribute"].astype(np.int64)
        with np.errstate(over="ignore"):
            nodes["cut"][attributes < N_LAGS] *= target["lag_unit"]
        nodes["cut"][attributes == 0] += target["lag_origin"]
        moved = (attributes - N_LAGS) % self._booster_layout.n_attributes
        nodes["attribute"] = np.where(nodes["kind"] == BINARY, moved, 0)
        return [tree]

    def importance(self, member: Booster) -> Array:
        return super().importance(member)[N_LAGS:]

    def _outputs_for_importance(self, frozen: Any, values: Array) -> Array:
        """The predictions on the scale of the sampled targets."""
        numbers, target = super()._outputs_for_importance(frozen, values[N_LAGS:]), frozen[0].target
        scaled: Array = (numbers - target["centre"]) / target["scale"]
        return scaled.clip(-_LARGEST_FOR_IMPORTANCE, _LARGEST_FOR_IMPORTANCE)

    def _outcomes(self, booster: Booster) -> Outcomes:
        n_rows = max(booster.state["n_rows"][0], 1)
        share = min(MOST_VALIDATION, LONG_REGRESSION.n_validation / n_rows)
        targets = booster.sample.linear_scores[: booster.state["n_sampled"][0], scaling.TARGET]
        shares = np.full(targets.size, share)
        return Outcomes(shares, lambda rows: targets[rows, None], squared_loss)

    def describe(self, member: Booster) -> dict[str, Any]:
        return super().describe(member) | {"restarts": int(member.target["n_changes"][0])}


class HybridRegressor(BoostedRegressor):
    """What follows the last few rows is a third booster, which is told their targets."""

    kinds = (*BoostedRegressor.kinds, LAGGED_REGRESSION)
