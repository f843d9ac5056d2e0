"""Adaptive trees: softmax leaves, splits where they err, and a restart when errors jump."""

from typing import TYPE_CHECKING

from ..description import Description

if TYPE_CHECKING:
    from .learner import AdaptiveLearner


class Adaptive(Description):
    name, default_members = "adaptive", 10
    uses = ("n_min", "drift")
    restarts_on_drift = True

    def learner(self) -> "type[AdaptiveLearner]":
        from .learner import AdaptiveLearner

        return AdaptiveLearner
