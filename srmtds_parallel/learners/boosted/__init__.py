"""Boosters of semi-random trees, under a stacker."""

from ..description import Description
from ..hyperparameters import OF_REGRESSION


class Boosted(Description):
    name, default_members = "boosted", 3
    reference = ".learner:BoostedLearner"
    uses = ("effort", "height", "learning_rate", "l2", "vote")
    reads_events = refits = True


class BoostedRegression(Description):
    name, default_members = Boosted.name, 2
    reference = ".regression:BoostedRegressor"
    uses = (*Boosted.uses, *OF_REGRESSION)
    reads_events = refits = restarts_on_drift = True
