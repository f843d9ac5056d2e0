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
from .quantiles import name_of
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
    quantiles: list[str]  # Their names.

    def of(self, predictions: list[list[float]]) -> dict[str, Any]:
        """A row that was first answered with other bounds than today's has none."""
        reply: dict[str, Any] = {"predictions": [x[0] for x in predictions], "probabilities": None}
        n_bounds = (first := 2 * self.has_interval) + len(self.quantiles)
        bounds = [own[1:] if len(own) == 1 + n_bounds else [None] * n_bounds for own in predictions]
        if self.has_interval:
            reply["intervals"] = [own[:2] for own in bounds]
        if self.quantiles:
            reply["quantiles"] = [dict(zip(self.quantiles, x[first:], strict=True)) for x in bounds]
        return reply

    def explained(self, predictions: Array) -> tuple[Array, list[Any]]:
        return np.zeros(len(predictions), np.int64), [None] * len(predictions)


class Regression(Task):
    target = NumberTarget()
    objective = NumberObjective()
    evaluator = NumberEvaluator
    presenter = NumberPresenter()

    def columns(self, model: Pipeline, output: Output, notices: Notices) -> NumberColumns:
        return NumberColumns(model.settings)

    def replies(self, schema: Schema, settings: Settings) -> NumberReplies:
        return NumberReplies(settings.interval is not None, [*map(name_of, settings.quantiles)])

    def training_warnings(self, model: Pipeline, n_rows: int, n_changes: int) -> Iterator[str]:
        if (only := model.encoder.outliers.only_value) is not None and not model.settings.horizon:
            target = quoted(model.schema.target)
            yield f"every training row has the same value, {only:g}, in the target {target}"


TASK = Regression()
