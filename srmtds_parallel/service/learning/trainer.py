"""The trainer: the worker's model, which learns the log's batches and fits between them."""

import itertools
import time
from typing import NamedTuple

import numpy as np

from ...combiners.base import SETTLED, PredictionOptions
from ...model import state
from ...model.contexts import learn_with_contexts
from ...model.ensemble import Predicted
from ...model.history.tracker import Tracker
from ...model.pipeline import Pipeline
from ...notices import Notices
from ...refit.fit import Fit
from ...refit.fitting import Steps
from ...refit.refitter import Refitter
from ...settings import Settings
from ...streams.rows import EncodedBatch, Schema, is_labelled
from ...support import Array
from ...support.layer import InlineBackend
from ..requests.ingest import TrainingBatch


class Learned(NamedTuple):
    outcomes: list[tuple[Array, EncodedBatch]]  # The predictions that rows were given, and those.
    unseen: list[tuple[EncodedBatch, Schema]]  # The rows that had not been predicted before.
    warning: str | None = None


class Trainer:
    def __init__(
        self,
        settings: Settings,
        start: state.ModelState | None,
        notices: Notices,
        tracker: Tracker | None,
    ) -> None:
        self._settings, self._notices, self._tracker = settings, notices, tracker
        self._begin(start.schema if start else Schema(), start)

    def _begin(self, schema: Schema, start: state.ModelState | None = None) -> None:
        self.pipeline = Pipeline(self._settings, schema, InlineBackend(), self._notices, start)
        self.pipeline.tracker = self._tracker
        self.pipeline.catch_up()
        self._fitting: Steps[tuple[int, Fit]] | None = None
        if self._refitter:
            self._refitter.postpones = True

    @property
    def n_rows(self) -> int:
        return self.pipeline.n_rows

    @property
    def _refitter(self) -> Refitter | None:
        return self.pipeline.refitting.refitter if self.pipeline.refitting else None

    def fit_at_once(self, options: PredictionOptions) -> None:
        """Make this vote's fits. They are otherwise left to `go_on_fitting`."""
        if refitter := self._refitter:
            refitter.postpones = False
            self.pipeline.fits(options)
            refitter.postpones, self._fitting = True, None

    @property
    def awaits_fit(self) -> bool:
        """Whether it answers with an earlier fit than the one that is due."""
        refitter = self._refitter
        return bool(refitter and self.pipeline.options().is_settled and refitter.has_postponed)

    def go_on_fitting(self, seconds: float) -> bool:
        """Work on the fit that it awaits. Returns whether it now has a new one."""
        assert self._refitter is not None
        self._fitting = self._fitting or self._refitter.postponed_fitting()
        end = time.monotonic() + seconds
        try:
            while time.monotonic() < end:
                next(self._fitting)
        except StopIteration as finished:
            self._refitter.take_final(*finished.value)
            self._fitting = None
        return self._fitting is None

    def as_file(self) -> state.ModelState:
        self.fit_at_once(SETTLED)
        choice = self.pipeline.ensemble.voting.choice.for_a_file() if self._refitter else None
        return self.pipeline.state()._replace(choice=choice)

    def learn(self, batches: list[TrainingBatch]) -> Learned:
        """A row that was never predicted is predicted now, just before it is learned."""
        learned, n_outliers = Learned([], []), self.pipeline.encoder.outliers.n_outliers
        starts = [at for at, each in enumerate(batches) if at == 0 or each.again]
        for start, stop in itertools.pairwise([*starts, len(batches)]):
            run, last = batches[start:stop], batches[stop - 1]
            if run[0].again:
                self._begin(last.schema)
            self.pipeline.schema, self.pipeline.first_rows = last.schema, last.first_rows
            if run[0].again:  # These rows have been scored already.
                self._learn([run[0].again], Learned([], []))
            self._learn([(each.batch, each.contexts) for each in run], learned)
        return learned._replace(warning=self.pipeline.encoder.outlier_warning(n_outliers))

    def _learn(
        self, parts: list[tuple[EncodedBatch, list[bytes | None]]], learned: Learned
    ) -> None:
        pipeline, schema = self.pipeline, self.pipeline.schema
        batch = EncodedBatch.joined([each for each, _ in parts], len(schema.attributes))

        def keep(predicted: Predicted) -> None:
            asked, labels = np.flatnonzero(is_labelled(predicted.labels)), predicted.labels
            rows = predicted.rows or EncodedBatch(np.empty((0, labels.size)), labels)
            learned.outcomes.append((predicted.predictions[asked], rows.take(asked)))

        def test_and_learn(part: EncodedBatch) -> None:
            learned.unseen.append((part, schema))
            pipeline.observe(part, keep, were_asked=False)

        contexts = [context for _, each in parts for context in each]
        learn_with_contexts(pipeline, batch, contexts, test_and_learn, learned.outcomes)
