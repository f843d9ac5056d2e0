"""Boosted chains of semi-random trees, under a stacker."""

from typing import TYPE_CHECKING

from ..description import Description

if TYPE_CHECKING:
    from .learner import BoostedLearner
    from .regression import BoostedRegressor


class Boosted(Description):
    name, default_members = "boosted", 3
    uses = ("effort", "vote")
    reads_events = True

    def learner(self) -> "type[BoostedLearner]":
        from .learner import BoostedLearner

        return BoostedLearner


class BoostedRegression(Description):
    name, default_members = Boosted.name, 2
    uses = ("effort", "vote")
    reads_events = restarts_on_drift = True

    def learner(self) -> "type[BoostedRegressor]":
        from .regression import BoostedRegressor

        return BoostedRegressor
