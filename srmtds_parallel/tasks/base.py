"""The interface of a task: all that depends on what is predicted.

Its loss and its combiner come with its learners, which `registry` lists.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Any, Protocol

from ..evaluation.evaluator import Evaluator
from ..model.objective import Objective
from ..model.pipeline import Pipeline
from ..notices import Notices
from ..registry import TASKS
from ..settings import Settings
from ..streams.columns.targets import Target
from ..streams.output.predictions import Output, PredictionColumns
from ..streams.rows import Schema
from ..support import Array
from .presenter import Presenter


class Replies(Protocol):
    """A task's part of the service's reply to `/predict`, for one schema."""

    def of(self, predictions: list[list[float]]) -> dict[str, Any]:
        """The reply's `predictions` and what goes with them. Earlier ones may be narrower."""

    def explained(self, predictions: Array) -> tuple[Array, list[Any]]:
        """The column that each row's explanation is about, and that column's class."""


class Task(ABC):
    target: Target  # Reads the labels.
    objective: Objective  # Says what a prediction means.
    evaluator: type[Evaluator]  # Measures predictions against labels.
    presenter: Presenter  # Shows those measures.

    @abstractmethod
    def columns(self, model: Pipeline, output: Output, notices: Notices) -> PredictionColumns:
        """The columns of the table that `predict` writes."""

    @abstractmethod
    def replies(self, schema: Schema, settings: Settings) -> Replies: ...

    def training_warnings(self, model: Pipeline, n_rows: int, n_changes: int) -> Iterable[str]:
        """Warnings after `n_rows`, of which `n_changes` had another class than the row before."""
        return ()


def task_of(settings: Settings) -> Task:
    task: Task = settings.task_description.task
    return task


def task_in(report: dict[str, Any]) -> Task:
    task: Task = TASKS[report["settings"]["task"]].task
    return task
