"""Boosted chains of semi-random trees, under a stacker."""

from typing import TYPE_CHECKING

from ..description import Description

if TYPE_CHECKING:
    from .learner import BoostedLearner


class Boosted(Description):
    name, default_members = "boosted", 3
    uses = ("effort", "vote")
    most_categories = 255  # A bin is a byte, and one is for missing values.

    def learner(self) -> "type[BoostedLearner]":
        from .learner import BoostedLearner

        return BoostedLearner
