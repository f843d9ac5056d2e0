"""Boosters and adaptive trees, under one stacker."""

from collections.abc import Collection, Iterable

from ..boosted import Boosted, BoostedRegression
from ..description import Description
from ..hyperparameters import Hyperparameters


class Hybrid(Description):
    name, default_members = "hybrid", 13
    reference = ".learner:HybridLearner"
    uses = (*Boosted.uses, "n_min", "drift")
    restarts_on_drift = True
    reads_events = refits = True

    def settings_warnings(self, given: Hyperparameters, changed: Collection[str]) -> Iterable[str]:
        if "n_min" in changed and given.vote != "live":  # Only its adaptive trees use it.
            yield "--n-min has no effect on the settled vote of hybrid, only on its live one"


class HybridRegression(BoostedRegression):
    name, default_members = Hybrid.name, 3
    reference = "..boosted.regression:HybridRegressor"
