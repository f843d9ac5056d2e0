"""Adaptive trees: softmax leaves, splits where they err, and a restart when errors jump."""

from ..description import Description


class Adaptive(Description):
    name, default_members = "adaptive", 10
    reference = ".learner:AdaptiveLearner"
    uses = ("n_min", "drift")
    restarts_on_drift = True
