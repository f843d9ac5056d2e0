"""The interface of a scorer. Each task has one."""

from abc import ABC, abstractmethod
from typing import Any

from .._types import Array
from ..model.tasks import Answers
from ..streams.rows.batch import Batch
from ..streams.rows.block import Block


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

    @abstractmethod
    def for_plots(self) -> dict[str, Any]:
        """What a page draws besides the report: a `sample` of rows, or the classes' `curves`."""

    @abstractmethod
    def errors_of(self, answers: Answers, outcomes: Array) -> Array:
        """The size of each asked row's error, for alarms; NaN if it had no prediction."""

    def warn_of_labels(self) -> None:  # noqa: B027
        pass

    def check_positive(self, then: str = "") -> None:  # noqa: B027
        pass
