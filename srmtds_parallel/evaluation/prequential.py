"""Test, then train: every row is predicted before its label is learned."""

import collections
import io
from collections.abc import Callable
from typing import Any

import numpy as np

from ..combiners.given import NO_INPUTS, GivenAnswers
from ..encoders.given_scores import GivenScores, ScoresState
from ..model import file
from ..model.ensemble import Ensemble
from ..model.file import codec
from ..model.tasks import Answers
from ..notices import Notices
from ..streams.rows.batch import Batch
from ..streams.rows.spool import Spool
from .alarms import Alarm, Alarms
from .curve import Curve
from .tasks import measure_of, new_scorer
from .tested_rows import TestedRows


class Prequential:
    """With a delay of N, row i is predicted just before row i - N is learned."""

    def __init__(
        self,
        ensemble: Ensemble,
        notices: Notices,
        state: dict[str, Any] | None = None,
        tested: TestedRows | None = None,
        on_alarm: Callable[[Alarm], None] = lambda alarm: None,
    ) -> None:
        """`state` is that of a checkpoint."""
        self._ensemble, settings = ensemble, ensemble.settings
        self.scorer = new_scorer(ensemble.schema, settings, notices, tested)
        self._waiting: collections.deque[Batch] = collections.deque()
        self._n_waiting = 0
        given, scores = NO_INPUTS, ScoresState.none(0)
        if state:
            with file.blamed_on(str(settings.save)):
                for block in Spool(io.BytesIO(state["waiting"])).blocks():
                    self._wait(ensemble.schema.learn(block, notices))
                self.scorer.restore(state)
                if "given" in state:
                    given = codec.decode(state["given"], given)
                ensemble.combiner.validate_given(given, self._n_waiting, ensemble.layout.n_classes)
                scores = codec.decode(state.get("scores", {}), ScoresState.none(self._n_waiting))
                scores.validate(self._n_waiting, ensemble.schema)
        self.alarms = Alarms(settings.is_regression, self.scorer.n_rows, on_alarm)
        if state and "alarms" in state:
            with file.blamed_on(str(settings.save)):
                self.alarms.restore(state["alarms"], len(ensemble.schema.attributes))
        if settings.label_delay:
            ensemble.voting.given, ensemble.encoder.given = GivenAnswers(given), GivenScores(scores)
        earlier = state and state["curve"]
        self.curve = Curve(measure_of(settings), settings.curve_every, settings.curve, earlier)

    def take(self, batch: Batch) -> None:
        ensemble, delay = self._ensemble, self._ensemble.settings.label_delay
        self.alarms.take_rows(ensemble.schema, batch)
        if not delay:
            ensemble.learn(batch, self._score)
            return
        n_early = min(batch.labels.size, delay - self._n_waiting)
        live = ensemble.wanted(is_live=True)
        early = self._as_unseen(batch.part(0, n_early), None)
        ensemble.predict(early, self._score, wanted=live, awaits=True)
        self._wait(batch)
        if n_due := batch.labels.size - n_early:
            due, asked = self._due(n_due), batch.part(n_early, n_early + n_due)
            ensemble.learn(due, self._score, self._as_unseen(asked, due))

    def _as_unseen(self, asked: Batch, due: Batch | None) -> Batch:
        """Give a category that only waiting rows have the next free code, as the service does.

        Each `due` row is learned after the same row of `asked`. Learners that do not read events
        keep the category's own code, and so the answers of version 0.1.
        """
        ensemble, values = self._ensemble, asked.values
        if not ensemble.settings.description.reads_events or not asked.labels.size:
            return asked
        learned = ensemble.n_categories_learned()
        for at, n_known in enumerate(learned + [0] * (len(values) - len(learned))):
            if ensemble.schema.attributes[at].categories and (values[at] > n_known).any():
                free = np.full(asked.labels.size, float(n_known))
                free[1:] = np.fmax(free[1:], due.values[at, :-1] + 1 if due else 0)
                values = values.copy() if values is asked.values else values
                values[at] = np.minimum(values[at], np.maximum.accumulate(free))
        return asked._replace(values=values)

    def learn_the_rest(self) -> None:
        """At the end of the stream the last labels arrive."""
        if self._n_waiting:
            self._ensemble.learn(self._due(self._n_waiting))

    def _wait(self, batch: Batch) -> None:
        self._waiting.append(batch)
        self._n_waiting += batch.labels.size

    def _due(self, n: int) -> Batch:
        """Take the `n` rows that have waited longest."""
        self._n_waiting -= n
        parts = []
        while n:
            oldest = self._waiting.popleft()
            if oldest.labels.size > n:
                self._waiting.appendleft(oldest.part(n, oldest.labels.size))
            parts.append(oldest.part(0, n))
            n -= parts[-1].labels.size
        return Batch.joined(parts, len(self._ensemble.schema.attributes))

    def _score(self, answers: Answers) -> None:
        outcomes, labels = self.scorer.add(answers), answers.labels
        # A restart belongs to the window of the next row asked about, the first that it affects.
        restarts = [
            (int(np.count_nonzero(labels[: row + 1] >= 0)), tree) for row, tree in answers.restarts
        ]
        self.curve.add(outcomes, restarts)
        self.alarms.take_errors(self.scorer.errors_of(answers, outcomes))

    def state(self) -> dict[str, Any]:
        """For a checkpoint."""
        self._ensemble.wait()
        waiting, schema = io.BytesIO(), self._ensemble.schema
        if self._waiting:
            rows = Batch.joined(list(self._waiting), len(schema.attributes))
            Spool(waiting).write(schema.decode(rows))
        state = self.scorer.state() | {"curve": self.curve.state(), "waiting": waiting.getvalue()}
        state["alarms"] = self.alarms.state()
        if given := self._ensemble.voting.given:
            state["given"] = codec.encode(given.all())
        if scores := self._ensemble.encoder.given:
            state["scores"] = codec.encode(scores.state())
        return state
