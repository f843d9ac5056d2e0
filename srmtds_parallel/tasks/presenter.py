"""The presenter: the part of a task that words and draws its figures in reports."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from ..display import Report, Section, number

Headline = tuple[str, str, str]  # What a main figure is, its value, and a remark.
Show = Callable[[Any], str]


def has_late_labels(report: Report) -> bool:
    return report["use"] == "learning" and report["labels"] is not None


class LiveMeasure(NamedTuple):
    """The figure that the service's page follows. Keys are those of the evaluator's `recent`."""

    name: str
    key: str
    baseline: str
    baseline_key: str
    is_share: bool = False


class Presenter(ABC):
    error_name = "error"  # What a report's `error_rate` is.
    error_axis, error_unit, error_format = "error", 1.0, "%.4g"  # In plots.
    baseline = "always predicting the same"
    curve_baselines: Sequence[tuple[str, str]] = ()  # To draw with a curve: each metric and name.
    live_measure = LiveMeasure("Error", "error", "always the same", "baseline_error")

    def error_text(self, error_rate: float | None) -> str:
        return number(error_rate)

    @abstractmethod
    def describe_target(self, schema: Report) -> str:
        """Such as "3 classes"."""

    def other_figures(self, metrics: Report) -> list[str]:
        """The figures that matter most beside the error, each with its name."""
        return []

    def describe_previous(self, metrics: Report) -> str:
        """How well repeating the previous label does, if that is known."""
        return ""

    def member_errors(self, member: Report) -> dict[str, str]:
        """A member's cells in the table of members, by heading."""
        return {self.error_name: self.error_text(member["error_rate"])}

    def compared_metrics(self, settings: Report) -> dict[str, tuple[str, Show]]:
        """More columns for `compare`: by heading, a metric's name and how to show it."""
        return {}

    @abstractmethod
    def headlines(self, report: Report, vote_remark: str) -> Iterable[Headline]: ...

    def tables(self, report: Report) -> Iterable[str]:
        """The task's tables for the terminal."""
        return ()

    def sections(self, report: Report, plots: Report, of_stream: list[Section]) -> list[Section]:
        """The task's sections of a page, around those `of_stream`. `plots` is from `for_plots`."""
        return of_stream
