"""The task of regression, with its objective and its replies in the service."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from ...model.objective import Objective
from ...model.pipeline import Pipeline
from ...notices import Notices
from ...settings import Settings
from ...streams.output.predictions import Output
from ...streams.rows import Schema
from ...support import Array, quoted
from ..base import Task
from .evaluator import NumberEvaluator
from .presenter import NumberPresenter
from .tables import NumberColumns
from .target import NumberTarget


class NumberObjective(Objective):
    def describe_node(self, counts: Array, schema: Schema) -> dict[str, Any]:
        """The counts are the rows' weight, and their weighted sum of targets."""
        weight, total = counts.tolist()
        mean = total / weight if weight and math.isfinite(total) else None
        return {"class": None, "share": None, "rows": round(weight), "mean": mean}


class NumberReplies(NamedTuple):
    has_interval: bool

    def of(self, predictions: list[list[float]]) -> dict[str, Any]:
        numbers = [own[0] for own in predictions]
        reply: dict[str, Any] = {"predictions": numbers, "probabilities": None}
        if self.has_interval:
            reply["intervals"] = [own[1:] or [None, None] for own in predictions]
        return reply

    def explained(self, predictions: Array) -> tuple[Array, list[Any]]:
        return np.zeros(len(predictions), np.int64), [None] * len(predictions)


class Regression(Task):
    target = NumberTarget()
    objective = NumberObjective()
    evaluator = NumberEvaluator
    presenter = NumberPresenter()

    def columns(self, model: Pipeline, output: Output, notices: Notices) -> NumberColumns:
        return NumberColumns(model.settings.interval is not None)

    def replies(self, schema: Schema, settings: Settings) -> NumberReplies:
        return NumberReplies(settings.interval is not None)

    def training_warnings(self, model: Pipeline, n_rows: int, n_changes: int) -> Iterator[str]:
        if (only := model.encoder.outliers.only_value) is not None:
            target = quoted(model.schema.target)
            yield f"every training row has the same value, {only:g}, in the target {target}"


TASK = Regression()
