"""The settings that shape a model. Each learner's description names those that it uses."""

from dataclasses import dataclass

from ..support import values
from ..support.declarations import LEARNER, setting

USED_BY_ALL = ("trees", "seed", "max_memory", "class_weight")


@dataclass(frozen=True)
class Hyperparameters:
    """A learner's settings. None is a default that depends on the data or another setting."""

    trees: int = setting(None, LEARNER, values.whole(1, 10_000), "number of trees")
    seed: int = setting(0, LEARNER, values.whole(0), "seed of every random choice")
    leaf: str = setting("bayes", LEARNER, values.choice("bayes", "majority"), "how leaves predict")
    height: int | None = setting(
        None, LEARNER, values.whole(1, 40), "levels of the random framework, h0 (from the data)"
    )
    n_min: int = setting(
        300, LEARNER, values.whole(2, 1_000_000), "rows between two attempts to cut a node"
    )
    delta: float = setting(
        1e-7, LEARNER, values.number(0, 1, ends=""), "error probability of the Hoeffding bound"
    )
    tau: float = setting(0.05, LEARNER, values.number(0, 10), "a bound under this breaks a tie")
    max_split_rows: int | None = setting(
        None, LEARNER, values.whole(2, 1_000_000), "rows after which a node must be cut (n-min)"
    )
    max_scan_period: int = setting(
        1000, LEARNER, values.whole(1), "rows between two rescans for leaves to grow"
    )
    max_memory: int = setting(64 * 2**20, LEARNER, values.SIZE, "cap on each tree's size")
    drift: bool = setting(True, LEARNER, values.EITHER, "adaptive trees restart when errors jump")
    ranges: tuple[str, ...] = setting(
        (), LEARNER, values.RANGES, "rdt's value ranges (from the first rows)"
    )
    class_weight: str | None = setting(
        None, LEARNER, values.choice("balanced"), "let every class weigh the same"
    )
    effort: float = setting(
        1.0, LEARNER, values.number(0.1, 100), "work of the boosted members, relative to the usual"
    )
    vote: str | None = setting(
        None,
        LEARNER,
        values.choice("live", "settled"),
        "weigh members by the latest labels, or ask those that remember the whole stream "
        "(live in test-then-train, else settled)",
    )
