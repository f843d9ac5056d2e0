"""The task of classification, and its replies in the service."""

from collections.abc import Iterator
from typing import Any

from ...model.pipeline import Pipeline
from ...notices import Notices
from ...settings import Settings
from ...streams.output.predictions import Output
from ...streams.rows import Schema
from ...streams.values import as_text
from ...support import Array, quoted
from ..base import Task
from .evaluator import ClassEvaluator
from .objective import ClassObjective
from .presenter import ClassPresenter
from .tables import ClassColumns, class_texts
from .target import ClassTarget


class ClassReplies:
    def __init__(self, schema: Schema, positive: str | None) -> None:
        self._labels = [as_text(x) if isinstance(x, bytes) else x for x in schema.labels]
        self._keys = class_texts(schema)
        self._positive = None if positive is None else schema.classes.find_loosely(positive)

    def of(self, predictions: list[list[float]]) -> dict[str, Any]:
        labels, keys = self._labels, self._keys
        return {
            "predictions": [labels[own.index(max(own))] if own else None for own in predictions],
            "probabilities": [dict(zip(keys, own)) for own in predictions],  # noqa: B905
        }

    def explained(self, predictions: Array) -> tuple[Array, list[Any]]:
        """The positive class if there is one, or else the predicted one."""
        codes = predictions.argmax(axis=1)
        codes[:] = codes if self._positive is None else self._positive
        return codes, [self._labels[code] for code in codes]


def _minds_order(model: Pipeline) -> bool:
    """Batch boosters that have every row are as good whatever the order."""
    settings, refitting = model.settings, model.refitting
    is_batch = refitting and refitting.refitter.sample.is_whole and not model.schema.header.time
    return not is_batch or settings.prequential or settings.vote == "live" or bool(settings.split)


class Classification(Task):
    target = ClassTarget()
    objective = ClassObjective()
    evaluator = ClassEvaluator
    presenter = ClassPresenter()

    def columns(self, model: Pipeline, output: Output, notices: Notices) -> ClassColumns:
        return ClassColumns(model, output, notices)

    def replies(self, schema: Schema, settings: Settings) -> ClassReplies:
        return ClassReplies(schema, settings.positive)

    def training_warnings(self, model: Pipeline, n_rows: int, n_changes: int) -> Iterator[str]:
        classes, target = model.schema.classes.names, quoted(model.schema.target)
        if len(classes) == 1:
            only = quoted(classes[0])
            yield f"every training row has the same class, {only}, in the target {target}"
        elif _minds_order(model) and n_changes < 2 * len(classes) and n_rows >= 10 * len(classes):
            yield "the rows are sorted by class, which hurts a stream learner; use --shuffle"


TASK = Classification()
