"""The presenter: the part of a task that words and draws its figures in reports."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from ..display import GOOD, MODERATE, POOR, UNKNOWN, Report, Section, Step, number

Headline = tuple[str, str, str]  # What a main figure is, its value, and a remark.
Show = Callable[[Any], str]
HEADLINES = {
    GOOD: "The model is good",
    MODERATE: "The model is moderately good: it beats guessing, but not by a wide margin",
    POOR: "The model is poor: it does not clearly beat a simple guess",
    UNKNOWN: "The tested rows cannot tell whether the model is good",
}


class Figure(NamedTuple):
    name: str
    value: str
    baseline: str  # Its value, if it has one.
    scale: str  # What the figure is, and which values are good.


class Change(NamedTuple):
    """A figure in the model's own test, and in a later one."""

    name: str
    before: str
    now: str
    gain: float  # Negative if it got worse; 0 if the change is small, or may be chance.


def has_late_labels(report: Report) -> bool:
    return report["use"] == "learning" and report["labels"] is not None


class LiveMeasure(NamedTuple):
    """The figure that the service's page follows, from the evaluator's `sums`."""

    name: str
    key: str
    baseline: str
    baseline_key: str
    is_share: bool = False
    is_root: bool = False  # Of the mean of squares.
    is_loss: bool = True  # Whether lower is better.


class Presenter(ABC):
    error_name = "error"  # What a report's `error_rate` is.
    error_axis, error_unit, error_format = "error", 1.0, "%.4g"  # In plots.
    baseline = "always predicting the same"
    curve_baselines: Sequence[tuple[str, str]] = ()  # To draw with a curve: each metric and name.

    def live_measure(self, settings: Report) -> LiveMeasure:
        return LiveMeasure("Error", "error", "always the same", "baseline_error")

    def baseline_of(self, settings: Report) -> str:
        """That of the `figures`."""
        return self.baseline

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

    @abstractmethod
    def figures(self, metrics: Report, settings: Report) -> list[Figure]:
        """For a page, the most telling first. The metrics may lack those of each class."""

    def findings(self, metrics: Report, settings: Report, has_late_labels: bool) -> Iterable[str]:
        """Sentences on how good the model is, and against what."""
        return ()

    def changes(self, before: Report, now: Report, n_before: int, n_now: int) -> Iterable[Change]:
        """From the metrics of two tests, and their numbers of rows."""
        return ()

    def steps(self, report: Report, model: str) -> Iterable[Step]:
        """What to do with a model that is of use. A command names it as `model`."""
        return ()

    def tables(self, report: Report) -> Iterable[str]:
        """The task's tables for the terminal."""
        return ()

    def sections(self, report: Report, plots: Report, of_stream: list[Section]) -> list[Section]:
        """The task's sections of a page, around those `of_stream`. `plots` is from `for_plots`."""
        return of_stream
