"""Boosters and adaptive trees, under one stacker."""

from ..boosted import BoostedRegression
from ..description import Description


class Hybrid(Description):
    name, default_members = "hybrid", 13
    reference = ".learner:HybridLearner"
    uses = ("effort", "vote", "n_min", "drift")
    restarts_on_drift = True
    reads_events = True


class HybridRegression(BoostedRegression):
    name, default_members = Hybrid.name, 3
    reference = "..boosted.regression:HybridRegressor"
