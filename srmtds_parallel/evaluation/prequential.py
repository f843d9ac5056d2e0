"""Test, then train: every row is predicted before its label is learned."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..model import file
from ..model.ensemble import Predicted
from ..model.pipeline import Pipeline
from ..streams.rows import EncodedBatch, is_labelled
from .alarms import Alarm, Alarms
from .curve import Curve
from .evaluator import Evaluator


class Prequential:
    """Measures what a pipeline predicts as it goes, with a learning curve and alarms."""

    def __init__(
        self,
        model: Pipeline,
        evaluator: Evaluator,
        state: dict[str, Any] | None = None,
        on_alarm: Callable[[Alarm], None] = lambda alarm: None,
    ) -> None:
        """`state` is that of a checkpoint."""
        self._model, self.evaluator, settings = model, evaluator, model.settings
        if state:
            with file.blamed_on(str(settings.save)):
                combiner = model.ensemble.voting.combiner
                model.pending.restore(state, model.schema, combiner, evaluator.notices)
                evaluator.restore(state)
        self.alarms = Alarms(evaluator.measure, evaluator.n_rows, on_alarm)
        if state and "alarms" in state:
            with file.blamed_on(str(settings.save)):
                self.alarms.restore(state["alarms"], len(model.schema.attributes))
        earlier = state and state["curve"]
        self.curve = Curve(evaluator.measure, settings.curve_every, settings.curve, earlier)

    def take(self, batch: EncodedBatch) -> None:
        self.alarms.take_rows(self._model.schema, batch)
        self._model.observe(batch, self._measure)

    def _measure(self, predicted: Predicted) -> None:
        outcomes, labels = self.evaluator.add(predicted), predicted.labels
        # A restart belongs to the window of the next row asked about, the first that it affects.
        n_labelled = np.cumsum(is_labelled(labels)) if predicted.restarts else labels
        restarts = [(int(n_labelled[row]), tree) for row, tree in predicted.restarts]
        self.curve.add(outcomes, restarts)
        self.alarms.take_errors(self.evaluator.errors_of(predicted, outcomes))

    def state(self) -> dict[str, Any]:
        model = self._model
        model.ensemble.pool.drain()
        own = {"curve": self.curve.state(), "alarms": self.alarms.state()}
        return self.evaluator.state() | own | model.pending.state(model.schema)
