"""The interface of a scorer. Each task has one."""

from abc import ABC, abstractmethod
from typing import Any

from .._types import Array
from ..model.ensemble import Answers
from ..streams.rows.batch import Batch
from ..streams.rows.block import Block

# Every report has all of these under `metrics`. Those of the other task are null.
NO_METRICS: dict[str, Any] = dict.fromkeys(
    [
        *("accuracy", "balanced_accuracy", "macro_f1", "kappa", "log_loss", "majority_accuracy"),
        *("auc", "average_precision", "brier", "calibration_error"),
        *("positive", "classes", "confusion", "per_class"),
        *("rmse", "mae", "r2", "mean_rmse", "previous_value_rmse", "coverage", "interval_width"),
    ]
)


class Scorer(ABC):
    """Scores an ensemble's answers against the labels: those of each member, and of the vote."""

    @property
    @abstractmethod
    def n_rows(self) -> int: ...

    @abstractmethod
    def encode(self, block: Block) -> Batch:
        """Labelled test rows in the schema's codes. The schema learns nothing from them."""

    @abstractmethod
    def add(self, answers: Answers) -> Array:
        """Returns each asked row's outcome, as the task's curve takes it."""

    @abstractmethod
    def errors(self, member: int | None = None) -> dict[str, Any]:
        """The `errors` and `error_rate` of one member or of the vote; null without test rows."""

    @abstractmethod
    def metrics(self) -> dict[str, Any]: ...

    @abstractmethod
    def stream_metrics(self) -> dict[str, Any]:
        """Those that only test-then-train has."""

    @abstractmethod
    def state(self) -> dict[str, Any]:
        """For a checkpoint."""

    @abstractmethod
    def restore(self, state: dict[str, Any]) -> None:
        """Raise ValueError if a checkpoint's `state` is unsound."""

    @abstractmethod
    def write_tested(self, path: str) -> None:
        """For --predictions."""

    def sample(self) -> dict[str, list[float]]:
        """Some tested rows, for a page to plot."""
        return {}

    def warn_of_labels(self) -> None:  # noqa: B027
        pass

    def check_positive(self, then: str = "") -> None:  # noqa: B027
        pass
