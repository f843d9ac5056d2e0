"""A replica: one copy of the model. It answers rows, and learns them with those answers."""

import contextlib
import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from .._layer import InlineBackend
from .._types import Array
from ..combiners.given import GivenAnswers
from ..encoders.encoder import FeatureEncoder, Position
from ..encoders.features import Columns
from ..encoders.given_scores import GivenScores, ScoresState
from ..model import state
from ..model.ensemble import Ensemble
from ..model.explaining import Explainer
from ..model.one_row import OneRow
from ..model.tasks import Answers
from ..model.voting import Wanted
from ..notices import Notices
from ..settings import Settings
from ..streams.columns.plan import Plan
from ..streams.rows.batch import Batch
from ..streams.rows.schema import Schema
from .answers import Given, unpacked
from .intake import Lesson
from .reading import Reader


class Outcome(NamedTuple):
    """The votes that some rows were given, beside the truth."""

    vote: Array
    labels: Array
    targets: Array | None


class Learned(NamedTuple):
    outcomes: list[Outcome]
    unseen: list[Batch]  # The rows that had not been predicted before.
    warning: str | None = None


class Replica:
    """For one thread at a time."""

    def __init__(
        self, settings: Settings, start: state.ModelState | None, plan: Plan, notices: Notices
    ) -> None:
        schema, self._backend = start.schema if start else Schema(), InlineBackend()
        self._ensemble = Ensemble(settings, schema, self._backend, notices, start)
        self._settings, self._wanted = settings, Wanted.of(settings, is_live=True)
        self.reader, self._notices = Reader(schema, plan, settings), notices
        untrained = Replica(settings, None, plan, notices) if start else self
        self.blank = untrained._answer_many(Batch(np.empty((0, 1)), np.zeros(1, np.int32)))
        self._one_rows: list[OneRow] = []
        self._explainer: Explainer | None = None

    @property
    def n_rows(self) -> int:
        return self._ensemble.n_rows

    @property
    def is_trained(self) -> bool:
        return self._ensemble.layout.n_classes > 0

    def snapshot(self) -> state.ModelState:
        """Valid until it learns."""
        return self._ensemble.state_with(self._backend.jobs[0].members)

    def twin(self) -> "Replica":
        copy = state.decode(state.encode(self.snapshot(), copies=False), "the model")
        start = copy._replace(schema=self.reader.schema)
        return Replica(self._settings, start, self.reader.plan, self._notices)

    def get_ready(self) -> None:
        """Spare the next request the recording. The stacker's inputs come from the live vote."""
        if self.is_trained and not self._one_rows:
            votes = dict.fromkeys([self._wanted._replace(vote="live"), self._wanted])
            self._one_rows = [OneRow(self._ensemble, self._backend, each) for each in votes]

    def answer(self, batch: Batch) -> Given:
        if not self.is_trained:
            return self.blank.repeated(batch.labels.size)
        if batch.labels.size > 1:
            return self._answer_many(batch)
        self.get_ready()
        for one in self._one_rows:
            scores = one.answer(batch)
        return Given(self._one_rows[-1].vote.copy(), self._one_rows[0].inputs.copy(), scores)

    def _answer_many(self, batch: Batch) -> Given:
        n, parts = batch.labels.size, list[Array]()
        batch = batch._replace(labels=np.zeros(n, np.int32))  # A negative one is not asked about.
        with self._late_labels() as (inputs, scores):
            self._ensemble.predict(
                batch, lambda answers: parts.append(answers.vote), wanted=self._wanted, awaits=True
            )
        kept = inputs.all() if len(inputs) else np.zeros((n, 0, 0), np.float32)
        return Given(np.concatenate(parts), kept, scores.take(n))

    def explainer(self) -> Explainer:
        if self._explainer is None:
            self._explainer = Explainer(self._ensemble, "the model", vote=self._wanted.vote)
        return self._explainer

    @contextlib.contextmanager
    def _late_labels(self) -> Iterator[tuple[GivenAnswers, GivenScores]]:
        voting, encoder = self._ensemble.voting, self._ensemble.encoder
        voting.given, encoder.given = GivenAnswers(), GivenScores(ScoresState.none(0))
        try:
            yield voting.given, encoder.given
        finally:
            voting.given = encoder.given = None

    def learn(self, lessons: list[Lesson]) -> Learned:
        """A row that was never predicted is predicted now, just before it is learned."""
        self._one_rows, self._explainer, last = [], None, lessons[-1]
        if last.schema is not self.reader.schema:
            self.reader = Reader(last.schema, last.plan, self._settings)
            self._ensemble.schema = last.schema
        batch = Batch.joined([lesson.batch for lesson in lessons], len(last.schema.attributes))
        answers = (answer for lesson in lessons for answer in lesson.answers)
        learned, start, n_wild = Learned([], []), 0, self._ensemble.encoder.screen.n_wild
        for is_unseen, run in itertools.groupby(answers, lambda answer: answer is None):
            alike = [answer or b"" for answer in run]
            part, start = batch.part(start, start + len(alike)), start + len(alike)
            if is_unseen:
                learned.unseen.append(part)
                learned.outcomes.extend(self._test_then_train(part))
            else:
                learned.outcomes.extend(self._learn_late(part, alike))
        return learned._replace(warning=self._ensemble.encoder.screen.warning(n_wild))

    def _test_then_train(self, batch: Batch) -> list[Outcome]:
        def keep(answers: Answers) -> None:
            asked = answers.labels >= 0
            targets = None if batch.targets is None else answers.targets[asked]
            outcomes.append(Outcome(answers.vote[asked], answers.labels[asked], targets))

        outcomes: list[Outcome] = []
        self._ensemble.learn(batch, keep)
        return outcomes

    def _learn_late(self, batch: Batch, answers: list[bytes]) -> list[Outcome]:
        outcomes, start = [], 0
        with self._late_labels() as (inputs, scores):
            for given in unpacked(answers, self.blank):
                part, start = batch.part(start, start + len(given.vote)), start + len(given.vote)
                inputs.put(given.inputs)
                scores.put(len(given.vote), self._all_scores(part, given))
                outcomes.append(Outcome(given.vote, part.labels, part.targets))
            self._ensemble.learn(batch)
        return outcomes

    def _all_scores(self, batch: Batch, given: Given) -> Columns:
        """A column that was unknown at the time gets the scores of a model without its tokens."""
        schema, scored = self.reader.schema, {feature.attribute for feature in given.scores}
        if scored.issuperset(schema.event_places):
            return given.scores
        n_classes = 1 if self._settings.is_regression else given.vote.shape[1]
        empty = FeatureEncoder(self._settings).scores(schema, batch, Position(0, n_classes))
        return empty | given.scores
