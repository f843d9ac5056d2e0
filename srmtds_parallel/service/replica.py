"""A replica: one copy of the model. It predicts rows, and later learns them."""

import itertools
from typing import NamedTuple

from ..model import state
from ..model.contexts import learn_with_contexts
from ..model.ensemble import Predicted
from ..model.explaining import Explainer
from ..model.pipeline import Pipeline
from ..model.predictor import Predictor
from ..notices import Notices
from ..settings import Settings
from ..streams.columns import Plan
from ..streams.rows import EncodedBatch, Schema, is_labelled
from ..support import Array
from ..support.layer import InlineBackend
from .requests.ingest import TrainingBatch
from .requests.reading import Reader


class Learned(NamedTuple):
    outcomes: list[tuple[Array, Array]]  # The predictions that rows were given, and their labels.
    unseen: list[tuple[EncodedBatch, Schema]]  # The rows that had not been predicted before.
    warning: str | None = None


class Replica:
    """A pipeline with its reader and predictor, for one thread at a time."""

    def __init__(
        self, settings: Settings, start: state.ModelState | None, plan: Plan, notices: Notices
    ) -> None:
        schema = start.schema if start else Schema()
        self.pipeline = Pipeline(settings, schema, InlineBackend(), notices, start)
        self.pipeline.catch_up()
        self._settings, self._notices = settings, notices
        self.reader = Reader(schema, plan, settings, self.pipeline.first_rows)
        self._predictor: Predictor | None = None
        self._explainer: Explainer | None = None

    @property
    def n_rows(self) -> int:
        return self.pipeline.n_rows

    @property
    def is_refitted(self) -> bool:
        """Whether a final fit gives its answers."""
        return bool(self.pipeline.refitting and self.pipeline.options().is_settled)

    def twin(self) -> "Replica":
        copy = state.decode(state.encode(self.pipeline.state(), copies=False), "the model")
        start = copy._replace(schema=self.reader.schema)
        return Replica(self._settings, start, self.reader.plan, self._notices)

    def adopt_fits(self, twin: "Replica") -> None:
        """Spare it the work that a twin has done for the same rows."""
        if (own := self.pipeline.refitting) and (other := twin.pipeline.refitting):
            own.refitter.adopt_fits(other.refitter)

    def predictor(self) -> Predictor:
        if self._predictor is None:
            self._predictor = self.pipeline.freeze(self.pipeline.options(), keeps_context=True)
        return self._predictor

    def get_ready(self) -> None:
        """Spare the next request the freezing."""
        self.predictor().get_ready()

    def explainer(self) -> Explainer:
        if self._explainer is None:
            predictor = self.pipeline.freeze(self.predictor().options._replace(level=None))
            self._explainer = Explainer(predictor, self.pipeline.reference(), "the model")
        return self._explainer

    def learn(self, batches: list[TrainingBatch]) -> Learned:
        """A row that was never predicted is predicted now, just before it is learned."""
        self._predictor = self._explainer = None
        learned, n_outliers = Learned([], []), self.pipeline.encoder.outliers.n_outliers
        starts = [at for at, each in enumerate(batches) if at == 0 or each.again]
        for start, stop in itertools.pairwise([*starts, len(batches)]):
            run, last = batches[start:stop], batches[stop - 1]
            if run[0].again:
                self.pipeline = Pipeline(
                    self._settings, last.schema, InlineBackend(), self._notices
                )
            if last.schema is not self.reader.schema:
                self.reader = Reader(last.schema, last.plan, self._settings, last.first_rows)
                self.pipeline.schema, self.pipeline.first_rows = last.schema, last.first_rows
            if run[0].again:  # These rows have been scored already.
                self._learn([run[0].again], Learned([], []))
            self._learn([(each.batch, each.contexts) for each in run], learned)
        return learned._replace(warning=self.pipeline.encoder.outliers.warning(n_outliers))

    def _learn(
        self, parts: list[tuple[EncodedBatch, list[bytes | None]]], learned: Learned
    ) -> None:
        pipeline, schema = self.pipeline, self.reader.schema
        batch = EncodedBatch.joined([each for each, _ in parts], len(schema.attributes))

        def keep(predicted: Predicted) -> None:
            asked = is_labelled(predicted.labels)
            learned.outcomes.append((predicted.predictions[asked], predicted.labels[asked]))

        def test_and_learn(part: EncodedBatch) -> None:
            learned.unseen.append((part, schema))
            pipeline.observe(part, keep, were_asked=False)

        contexts = [context for _, each in parts for context in each]
        learn_with_contexts(pipeline, batch, contexts, test_and_learn, learned.outcomes)
