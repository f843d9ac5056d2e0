"""The semi-random decision trees of Hu, Li, Wu and Wu (2007)."""

from collections.abc import Collection, Iterator

from ..description import Description
from ..hyperparameters import Hyperparameters


class Srmtds(Description):
    name, default_members = "srmtds", 5
    reference = ".learner:SrmtdsLearner"
    uses = ("leaf", "height", "n_min", "delta", "tau", "max_split_rows", "max_scan_period")
    is_from_paper = True
    advice = (
        "This is the paper's learner, and the fastest. For the lowest error, for labels that come\n"
        "late, or for probabilities that you can rely on, use --learner hybrid.",
    )

    def settings_warnings(self, given: Hyperparameters, changed: Collection[str]) -> Iterator[str]:
        for name in ("delta", "tau"):
            if name in changed and (given.max_split_rows or 0) <= given.n_min:
                yield (
                    f"--{name} has no effect while every node is cut at its first check; "
                    "raise --max-split-rows"
                )
