"""Boosted chains and adaptive trees, under one stacker."""

from typing import TYPE_CHECKING

from ..boosted import BoostedRegression
from ..description import Description

if TYPE_CHECKING:
    from .learner import HybridLearner
    from .regression import HybridRegressor


class Hybrid(Description):
    name, default_members = "hybrid", 13
    uses = ("effort", "vote", "n_min", "drift")
    restarts_on_drift = True
    reads_events = True

    def learner(self) -> "type[HybridLearner]":
        from .learner import HybridLearner

        return HybridLearner


class HybridRegression(BoostedRegression):
    name, default_members = Hybrid.name, 3

    def learner(self) -> "type[HybridRegressor]":
        from .regression import HybridRegressor

        return HybridRegressor
