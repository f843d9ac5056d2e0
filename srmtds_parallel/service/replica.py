"""A replica: one copy of the model. It predicts rows, and later learns them."""

import itertools
from typing import NamedTuple

import numpy as np

from ..combiners.base import SETTLED, PredictionOptions
from ..model import state
from ..model.contexts import learn_with_contexts
from ..model.ensemble import Predicted
from ..model.explaining import Explainer
from ..model.history.tracker import Tracker
from ..model.pipeline import Pipeline
from ..model.predictor import Predictor
from ..notices import Notices
from ..refit.fit import Fit
from ..refit.fitting import Steps
from ..refit.refitter import Refitter
from ..settings import Settings
from ..streams.columns import Plan
from ..streams.rows import EncodedBatch, Schema, is_labelled
from ..support import Array
from ..support.layer import InlineBackend
from .requests.ingest import TrainingBatch
from .requests.reading import Reader


class Learned(NamedTuple):
    outcomes: list[tuple[Array, EncodedBatch]]  # The predictions that rows were given, and those.
    unseen: list[tuple[EncodedBatch, Schema]]  # The rows that had not been predicted before.
    warning: str | None = None


class Replica:
    """A pipeline with its reader and predictor, for one thread at a time."""

    def __init__(
        self,
        settings: Settings,
        start: state.ModelState | None,
        plan: Plan,
        notices: Notices,
        tracker: Tracker | None,
    ) -> None:
        """All replicas share one `tracker`, which the requests keep up to date."""
        schema = start.schema if start else Schema()
        self._settings, self._notices, self._tracker = settings, notices, tracker
        self._begin(schema, start)
        self.reader = Reader(schema, plan, settings, self.pipeline.first_rows)
        self._predictor: Predictor | None = None
        self._explainer: Explainer | None = None

    def _begin(self, schema: Schema, start: state.ModelState | None = None) -> None:
        self.pipeline = Pipeline(self._settings, schema, InlineBackend(), self._notices, start)
        self.pipeline.tracker = self._tracker
        self.pipeline.catch_up()
        if self._refitter:
            self._refitter.postpones = True

    @property
    def n_rows(self) -> int:
        return self.pipeline.n_rows

    @property
    def _refitter(self) -> Refitter | None:
        return self.pipeline.refitting.refitter if self.pipeline.refitting else None

    def fit_at_once(self, options: PredictionOptions) -> None:
        """Make this vote's fits. They are otherwise left to `fitting`."""
        if refitter := self._refitter:
            refitter.postpones = False
            self.pipeline.fits(options)
            refitter.postpones, self._predictor, self._explainer = True, None, None

    @property
    def awaits_fit(self) -> bool:
        """Whether it answers with an earlier fit than the one that is due."""
        refitter = self._refitter
        return bool(refitter and self.pipeline.options().is_settled and refitter.has_postponed)

    def fitting(self) -> Steps[tuple[int, Fit]]:
        assert self._refitter is not None
        return self._refitter.postponed_fitting()

    def take_fit(self, mark: int, fit: Fit) -> None:
        assert self._refitter is not None
        self._refitter.take_final(mark, fit)
        self._predictor = self._explainer = None

    def as_file(self) -> state.ModelState:
        self.fit_at_once(SETTLED)
        return self.pipeline.state()._replace(choice=None)  # It will stand frozen.

    def twin(self) -> "Replica":
        copy = state.decode(state.encode(self.pipeline.state(), copies=False), "the model")
        start = copy._replace(schema=self.reader.schema)
        return Replica(self._settings, start, self.reader.plan, self._notices, self._tracker)

    def adopt_fits(self, twin: "Replica") -> None:
        """Spare it the work that a twin has done for the same rows."""
        if (own := self._refitter) and (other := twin._refitter):
            own.adopt_fits(other)
            self._predictor = self._explainer = None

    def predictor(self) -> Predictor:
        if self._predictor is None:
            self._predictor = self.pipeline.freeze(self.pipeline.options(), keeps_context=True)
        return self._predictor

    def get_ready(self) -> None:
        """Spare the next request the freezing."""
        self.predictor().get_ready()

    def explainer(self) -> Explainer:
        if self._explainer is None:
            predictor = self.pipeline.freeze(self.predictor().options.without_bounds())
            self._explainer = Explainer(
                predictor, self.pipeline.reference(), "the model", self._tracker
            )
        return self._explainer

    def learn(self, batches: list[TrainingBatch]) -> Learned:
        """A row that was never predicted is predicted now, just before it is learned."""
        self._predictor = self._explainer = None
        learned, n_outliers = Learned([], []), self.pipeline.encoder.outliers.n_outliers
        starts = [at for at, each in enumerate(batches) if at == 0 or each.again]
        for start, stop in itertools.pairwise([*starts, len(batches)]):
            run, last = batches[start:stop], batches[stop - 1]
            if run[0].again:
                self._begin(last.schema)
            if last.schema is not self.reader.schema:
                self.reader = Reader(last.schema, last.plan, self._settings, last.first_rows)
                self.pipeline.schema, self.pipeline.first_rows = last.schema, last.first_rows
            if run[0].again:  # These rows have been scored already.
                self._learn([run[0].again], Learned([], []))
            self._learn([(each.batch, each.contexts) for each in run], learned)
        return learned._replace(warning=self.pipeline.encoder.outlier_warning(n_outliers))

    def _learn(
        self, parts: list[tuple[EncodedBatch, list[bytes | None]]], learned: Learned
    ) -> None:
        pipeline, schema = self.pipeline, self.reader.schema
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
