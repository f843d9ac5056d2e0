"""Boosted chains of semi-random trees, under a stacker."""

from typing import TYPE_CHECKING

from ..description import Description

if TYPE_CHECKING:
    from .learner import BoostedLearner


class Boosted(Description):
    name, default_members = "boosted", 3
    uses = ("effort", "vote")
    reads_events = True

    def learner(self) -> "type[BoostedLearner]":
        from .learner import BoostedLearner

        return BoostedLearner
