"""Boosters of semi-random trees, under a stacker."""

from ..description import Description


class Boosted(Description):
    name, default_members = "boosted", 3
    reference = ".learner:BoostedLearner"
    uses = ("effort", "vote")
    reads_events = True


class BoostedRegression(Description):
    name, default_members = Boosted.name, 2
    reference = ".regression:BoostedRegressor"
    uses = ("effort", "vote")
    reads_events = restarts_on_drift = True
