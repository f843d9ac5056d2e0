"""The interface of an evaluator. Each task has one."""

from abc import ABC, abstractmethod
from typing import Any

from ..model.ensemble import Predicted
from ..notices import Notices
from ..settings import Settings
from ..streams.rows import EncodedBatch, ParsedBatch, Schema
from ..support import Array
from .baselines import LEAST_ROWS, Shortfall
from .measures import Measure
from .metrics import Sums
from .tested_rows import Tested


class Evaluator(ABC):
    """Measures predictions against the labels: those of each member, and of the vote."""

    measure: Measure  # Of the learning curve and the alarms.

    def __init__(self, schema: Schema, settings: Settings, notices: Notices) -> None:
        self.schema, self.settings, self.notices = schema, settings, notices

    @property
    @abstractmethod
    def n_rows(self) -> int: ...

    @property
    def n_unanswered(self) -> int:
        """Those of the rows that came before the first label, and so are in no figure."""
        return 0

    def encode(self, parsed: ParsedBatch) -> EncodedBatch:
        """Labelled test rows in the schema's codes. The schema learns nothing from them."""
        return self.schema.encode(parsed, self.notices)

    @abstractmethod
    def add(self, predicted: Predicted) -> Array:
        """Count predictions, and return each predicted row's outcome as the `measure` takes it."""

    @abstractmethod
    def errors(self, member: int | None = None) -> dict[str, Any]:
        """The `errors` and `error_rate` of one member or of the vote; null without test rows."""

    @abstractmethod
    def metrics(self) -> dict[str, Any]: ...

    def stream_metrics(self) -> dict[str, Any]:
        """The metrics that only test-then-train has."""
        return {}

    @abstractmethod
    def state(self) -> dict[str, Any]: ...

    @abstractmethod
    def restore(self, state: dict[str, Any]) -> None:
        """Raise ValueError if a checkpoint's `state` is unsound."""

    @abstractmethod
    def write_tested(self, path: str, tested: Tested) -> None:
        """Write the tested rows, for --predictions."""

    def for_plots(self) -> dict[str, Any]:
        """What a page draws besides the report: a `sample` of rows, or the classes' `curves`."""
        return {}

    @abstractmethod
    def errors_of(self, predicted: Predicted, outcomes: Array) -> Array:
        """The size of each asked row's error, for alarms; NaN if it had no prediction."""

    def recent(self, labels: Array, errors: Array) -> dict[str, float]:
        """The service's figures for the last few rows, beside the best constant prediction."""
        return {}

    def shortfall(self, metrics: dict[str, Any], repeats: float | None) -> Shortfall | None:
        """A warning if the model does not beat its baselines."""
        return None

    def grade(self, metrics: dict[str, Any], shortfall: Shortfall | None) -> str | None:
        """Whether the model is "good", "moderate" or "poor"; None if the rows cannot tell."""
        return None

    def judge(
        self, metrics: dict[str, Any], repeats: float | None = None
    ) -> tuple[str | None, Shortfall | None]:
        """The grade and the shortfall, if enough rows were tested."""
        if self.n_rows - self.n_unanswered < LEAST_ROWS:
            return None, None
        shortfall = self.shortfall(metrics, repeats)
        return self.grade(metrics, shortfall), shortfall

    def sums(self) -> Sums:
        return Sums()

    def sums_since(self, earlier: Sums, predicted: Predicted, labels: Array, errors: Array) -> Sums:
        """Of the `predicted` rows, added since `sums` gave `earlier`, which have these `errors`.

        `labels` are those of some rows before them, and then their own.
        """
        return Sums(*(a - b for a, b in zip(self.sums(), earlier, strict=True)))

    def warn_of_labels(self) -> None:
        """Warn about the test rows' labels, once all have been encoded."""

    def check_positive(self, then: str = "") -> None:
        """Refuse a --positive that no row has had. `then` ends the message."""
