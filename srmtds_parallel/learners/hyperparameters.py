"""The settings that shape a model. Each learner's description names those that it uses."""

import functools
from dataclasses import dataclass

from ..support import values
from ..support.declarations import LEARNER, setting

USED_BY_ALL = ("trees", "seed", "max_memory", "class_weight")
LEAST_MEMORY_FOR_FITS = 2**20
SQUARED_LOSS, ABSOLUTE_LOSS, POISSON_LOSS = "squared", "absolute", "poisson"
OF_REGRESSION = ("loss", "quantiles", "horizon")  # Any of them makes that the task.

_learner = functools.partial(setting, LEARNER)


@dataclass(frozen=True)
class Hyperparameters:
    """A learner's settings. None is a default that depends on the data or another setting."""

    trees: int = _learner(None, values.whole(1, 10_000), "number of trees")
    seed: int = _learner(0, values.whole(0), "seed of every random choice")
    leaf: str = _learner("bayes", values.choice("bayes", "majority"), "how leaves predict")
    height: int | None = _learner(
        None,
        values.whole(1, 40),
        "most levels of a boosted tree; for srmtds and rdt, the paper's h0 (from the data)",
    )
    n_min: int = _learner(
        300, values.whole(2, 1_000_000), "rows between two attempts to cut a node"
    )
    delta: float = _learner(
        1e-7, values.number(0, 1, ends=""), "error probability of the Hoeffding bound"
    )
    tau: float = _learner(0.05, values.number(0, 10), "a bound under this breaks a tie")
    max_split_rows: int | None = _learner(
        None, values.whole(2, 1_000_000), "rows after which a node must be cut (n-min)"
    )
    max_scan_period: int = _learner(
        1000, values.whole(1), "rows between two rescans for leaves to grow"
    )
    max_memory: int = _learner(
        64 * 2**20, values.SIZE, "cap on each tree, on the sample of rows, and on a history"
    )
    drift: bool = _learner(True, values.EITHER, "adaptive trees restart when errors jump")
    ranges: tuple[str, ...] = _learner(
        (), values.RANGES, "rdt's value ranges (from the first rows)"
    )
    class_weight: str | None = _learner(
        None, values.choice("balanced"), "let every class weigh the same"
    )
    effort: float = _learner(
        1.0, values.number(0.1, 100), "time spent on boosting, relative to the usual"
    )
    learning_rate: float | None = _learner(
        None, values.number(0.001, 1), "the step of batch boosting (from the data)"
    )
    l2: float | None = _learner(
        None, values.number(0.001, 1e6), "penalty on the batch boosters' leaves (2 to 12)"
    )
    vote: str | None = _learner(
        None,
        values.choice("live", "settled"),
        "answer from trees that follow the latest labels, or from boosting on all rows "
        "(settled; live once predictions get labels and that does better)",
    )
    loss: str = _learner(
        SQUARED_LOSS,
        values.choice(SQUARED_LOSS, ABSOLUTE_LOSS, POISSON_LOSS),
        "what a regressor minimises: for the mean, the median, or the mean of counts",
    )
    quantiles: tuple[float, ...] = _learner(
        (), values.QUANTILES, "for regression: also predict these quantiles, such as 0.05,0.5,0.95"
    )
    horizon: str | None = _learner(
        None, values.HORIZON, "forecast the target so far ahead, for each --entity, such as 7d"
    )
