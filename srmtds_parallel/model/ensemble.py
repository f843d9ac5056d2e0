"""The ensemble: the part of a model that stays with the coordinator, and drives the members."""

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from .._helpers import cpu_time
from .._layer import Backend, Policy, Pool
from .._types import Array
from .._values import format_size
from ..encoders import encoder
from ..encoders.class_boost import ClassBoost
from ..encoders.encoder import FeatureEncoder, Position
from ..encoders.features import AS_IT_IS, Columns, are_nominal
from ..errors import InputError, RunError
from ..learners.base import Learner, n_bytes
from ..notices import Notices
from ..settings import Settings
from ..streams.rows.batch import Batch
from ..streams.rows.schema import Schema
from ..trees.binning.binner import Binner, blank_layout
from ..trees.binning.summary import StreamSummary
from ..trees.binning.weights import WeightScaler
from ..trees.core.layout import Layout
from . import members
from .file import codec
from .reference import LEAST_SAMPLED, Reference
from .state import ModelState
from .stored_settings import ONLY_PREDICTS
from .tasks import Answers, Asked, OnAnswers, TaskBuilder, Training
from .voting import Use, Wanted, new_voting

_JOB = f"{members.__name__}:{members.MemberJob.__name__}"


def _go_on() -> None:
    pass


class Ensemble:
    """A method returns when its work is done and its answers are delivered, unless `pipelined`."""

    def __init__(
        self,
        settings: Settings,
        schema: Schema,
        backend: Backend,
        notices: Notices,
        start: ModelState | None = None,
        seconds: Sequence[float] = (),
    ) -> None:
        """`seconds` are those of `snapshot`, if the times are to carry on too."""
        self.settings, self.schema, self._notices = settings, schema, notices
        self.encoder = FeatureEncoder(settings, start.encoder if start else None)
        self._binner = Binner(start.layout, start.summary) if start else Binner()
        balanced = settings.class_weight == "balanced"
        self._scaler = WeightScaler(balanced, start.weight_totals if start else None)
        self.combiner = settings.description.learner()(settings, self.layout).new_combiner()
        boost = ClassBoost(start.boosts if start else None)
        self.voting = new_voting(self.combiner, boost)
        self._tasks = TaskBuilder(settings, self._binner, self.encoder, self.voting, backend)
        self._warned_of: set[str] = set()
        self.is_export = bool(start and start.is_export)
        self._reference, self._reference_at = start.reference if start else None, -1
        self.is_whole, self._is_pipelined, self._checked_sizes = True, False, (0, 0)
        # The CPU time of learning work that is done once for all members, then that of each.
        self._tasks.shared_seconds, *own_seconds = [*seconds, *[0.0] * (settings.trees + 1)]
        states = None
        if start is not None:
            self.combiner.state, layout = start.combiner, codec.encode(start.layout)
            pairs = zip(start.members, own_seconds, strict=False)
            states = [members.encode_snapshot(member, layout, taken) for member, taken in pairs]
        policy = Policy(settings.max_restarts, settings.worker_timeout)
        spec = members.job_spec(settings)
        self._pool = Pool(backend, _JOB, spec, settings.trees, states, policy, notices.warn)

    @property
    def learner(self) -> Learner[Any]:
        return self._tasks.learner

    @property
    def shared_seconds(self) -> float:
        return self._tasks.shared_seconds

    @property
    def n_rows(self) -> int:
        return self._binner.summary.n_rows

    @property
    def layout(self) -> Layout:
        return self._binner.layout

    @property
    def summary(self) -> StreamSummary:
        return self._binner.summary

    @property
    def seconds_waited(self) -> float:
        """For other processes. Without those, the wait for the members is their training."""
        return self._pool.seconds_waited if self._pool.backend.can_lose_workers else 0.0

    @contextlib.contextmanager
    def pipelined(self) -> Iterator[None]:
        """Let `learn` and `predict` return while workers are busy. Leaving this waits for them.

        Answers are then delivered in order, during later calls.
        """
        was_pipelined, self._is_pipelined = self._is_pipelined, True
        try:
            yield
        finally:
            self._is_pipelined = was_pipelined
        self.wait()

    def wait(self) -> None:
        self._pool.drain()

    def poll(self) -> None:
        """Deliver the answers that are ready, and notice a worker's death."""
        self._pool.poll()

    def snapshot(self) -> tuple[ModelState, list[float]]:
        """The model after all rows learned so far, and the CPU seconds that it has taken.

        It shares arrays with the ensemble, and so is valid until more rows are learned.
        """
        self._require_whole()
        states = self._pool.snapshot()
        copies = [codec.decode(s["member"], self.learner.new(n)) for n, s in enumerate(states)]
        seconds = [self.shared_seconds, *(state["train_seconds"] for state in states)]
        return self.state_with(copies), seconds

    def state_with(self, own_members: list[Any]) -> ModelState:
        """For a caller that has the members at hand."""
        return ModelState(
            settings=self.settings,
            schema=self._learned_schema(),
            encoder=self.encoder.state(),
            layout=self.layout,
            summary=self.summary,
            weight_totals=self._scaler.totals.with_classes(self.layout.n_classes),
            combiner=self.combiner.state,
            boosts=self.voting.boost.boosts,
            members=own_members,
            is_export=self.is_export,
            reference=self._reference if self.is_export else None,
        )

    def _learned_schema(self) -> Schema:
        """The schema runs ahead of the members, by the rows that have yet to be learned."""
        return self.schema.limited_to(self.n_categories_learned(), self.layout.n_classes)

    def n_categories_learned(self) -> list[int]:
        """For each attribute that learned rows have had."""
        n_categories = [0] * self.encoder.n_attributes
        counts = self.summary.attributes["n_categories"].tolist()
        for (at, part), n in zip(self.encoder.features, counts, strict=True):
            n_categories[at] += n if part == AS_IT_IS else 0
        return n_categories

    def forget_unlearned(self) -> None:
        """Remove the classes, attributes and categories of rows that will now not be learned."""
        self.schema = self._learned_schema()
        self.encoder.forget_unlearned()

    def describe_members(self) -> list[dict[str, Any]]:
        replies = zip(self._pool.assignments, self._pool.ask(members.DESCRIBE), strict=True)
        return [
            {"tree": number, "worker": worker} | description
            for worker, (numbers, descriptions) in enumerate(replies)
            for number, description in zip(numbers, descriptions, strict=True)
        ]

    def describe_workers(self) -> list[dict[str, Any]]:
        return self._pool.health()

    def wanted(self, is_live: bool = False) -> Wanted:
        return Wanted.of(self.settings, is_live)

    def warn_of_vote(
        self, wanted: Wanted | None = None, follows_on: bool = True, is_frozen: bool = True
    ) -> None:
        """See `Use`. Each warning is given once."""
        use = Use(self.settings.vote is not None, follows_on, is_frozen)
        for warning in self.voting.warnings(wanted or self.wanted(), use):
            if warning not in self._warned_of:
                self._warned_of.add(warning)
                self._notices.warn(warning)

    def votes(
        self,
        batch: Batch,
        member: int | None = None,
        pause: Callable[[], None] = _go_on,
        wanted: Wanted | None = None,
    ) -> Array:
        """The vote for at least one row, or one member's own answers."""
        parts: list[Array] = []

        def keep(answers: Answers) -> None:
            parts.append(answers.vote if member is None else answers.members[member].copy())

        self.predict(batch, keep, pause, wanted)
        self.wait()
        return np.concatenate(parts)

    def scores_of(self, batch: Batch) -> Columns:
        return self.encoder.scores(self.schema, batch, self._position)

    def features_of(self, batch: Batch) -> Array:
        """The rows as members take them: (features, rows)."""
        encoded = self.encoder.encode(self.schema, batch, self._position, awaits=False)
        return (encoded or batch).values[: len(self.encoder.features)]

    def votes_on_features(
        self, values: Array, pause: Callable[[], None] = _go_on, vote: str | None = None
    ) -> Array:
        """For at least one row. Only the members that the `vote` needs are asked."""
        self._require_whole()
        parts: list[Array] = []
        batch = Batch(np.ascontiguousarray(values), np.zeros(values.shape[1], np.int32))
        wanted = Wanted(vote or self.wanted().vote)
        needed = self.combiner.settled_members if wanted.vote == "settled" else None
        for span in self._tasks.spans(batch, self.schema, len(values), answered=True):
            pause()
            task = self._tasks.predicting(
                batch, span, lambda a: parts.append(a.vote), wanted, needed
            )
            self._pool.submit(*task)
        self.wait()
        return np.concatenate(parts)

    def reference(self) -> Reference | None:
        """None if the model has sampled too few of its rows, as one from version 0.1 has."""
        if not self.is_export and self._reference_at != self.n_rows:
            self._reference = None
            if self.summary.rows.n_kept >= max(1, min(self.n_rows, LEAST_SAMPLED)):
                vote = functools.partial(self.votes_on_features, vote="settled")
                self._reference = Reference.of(
                    self.schema, self.encoder.features, self.summary, vote
                )
            self._reference_at = self.n_rows
        return self._reference

    def predict(
        self,
        batch: Batch,
        deliver: OnAnswers,
        pause: Callable[[], None] = _go_on,
        wanted: Wanted | None = None,
        awaits: bool = False,
    ) -> None:
        """`pause` is called between spans of the batch, and may raise.

        If the rows `await` their labels, their scores are kept until those come.
        """
        self._require_whole()
        batch = batch._replace(values=np.ascontiguousarray(batch.values))
        for span in self._tasks.spans(batch, self.schema, len(self.encoder.features), True):
            if span.start:
                pause()
            part = batch.part(span.start, span.stop)
            encoded = self.encoder.encode(self.schema, part, self._position, awaits)
            rows = (encoded, slice(None)) if encoded else (batch, span)
            self._pool.submit(*self._tasks.predicting(*rows, deliver, wanted or self.wanted()))
        if not self._is_pipelined:
            self.wait()

    def check(self, batch: Batch) -> None:
        """Refuse, with nothing changed, a batch that `learn` would refuse after some rows."""
        n_categories = self._check_can_learn() + self.encoder.n_categories_of_watch(self.schema)
        if not self._binner.surely_has_room(n_categories):
            values, features = self.encoder.tried(self.schema, batch, self._position)
            self._binner.check_room(values, batch.labels, are_nominal(features, self.schema))

    def check_schema(self) -> None:
        """For a new ensemble: refuse a schema unless any rows in it are sure to find room."""
        n_categories = self._check_can_learn() + self.encoder.n_categories_of_watch(self.schema)
        if not self._binner.surely_has_room(n_categories):
            raise InputError("there are too many columns beside their categories; --ignore some")

    def learn(
        self,
        batch: Batch,
        deliver: OnAnswers | None = None,
        ask: Batch | None = None,
        pause: Callable[[], None] = _go_on,
    ) -> None:
        """With `deliver`, each row is predicted first; or in its place the same row of `ask`.

        `pause` is called between spans of the batch. If it raises, the earlier spans stay learned.
        """
        self._require_whole()
        n_features = len(self._check_can_learn())
        if not self.encoder.is_plain(self.schema):
            encoder.warm_up()
        self._scaler.warm_up(batch.weights)
        started, answered = cpu_time(), bool(deliver) or self.combiner.learns
        weights, given = np.empty(batch.labels.size, np.uint16), batch.weights
        asked, batch = Asked.of(ask or batch), batch.to_learn(weights)
        ask = ask and ask._replace(values=np.ascontiguousarray(ask.values))
        training = Training(batch, ask, asked, deliver)
        for span in self._tasks.spans(batch, self.schema, n_features, answered, 2 if ask else 1):
            if span.start:
                pause()
            self.is_whole = False
            own = None if given is None else given[span]
            self._scaler.scale(own, batch.labels[span], self.n_rows, weights[span])
            submissions = self._tasks.training(*self._in_features(training, span), self.schema)
            self._tasks.shared_seconds += cpu_time() - started
            for submission in submissions:
                self._pool.submit(*submission)
            self.is_whole, started = True, cpu_time()
        if not self._is_pipelined:
            self.wait()

    def _require_whole(self) -> None:
        if not self.is_whole:
            raise RunError(
                "an earlier call failed halfway through some rows, so this model cannot be used. "
                "Load the last saved one"
            )

    def _check_can_learn(self) -> list[int | None]:
        """Returns the encoder's `n_categories_to_come`."""
        if self.is_export:
            raise InputError(f"this model {ONLY_PREDICTS}")
        n_classes, cap = len(self.schema.classes.names), self.settings.max_memory
        n_categories = self.encoder.n_categories_to_come(self.schema)
        if (sizes := (n_classes, len(n_categories))) != self._checked_sizes:
            layout = blank_layout([n is not None for n in n_categories], n_classes)
            if (least := n_bytes(self._tasks.learner_for(layout).new(0))) > cap:
                raise InputError(
                    f"--max-memory {format_size(cap)} cannot hold even a root; "
                    f"the minimum for this data is {least} bytes"
                )
            self._checked_sizes = sizes
        return n_categories

    @property
    def _position(self) -> Position:
        return Position(self.n_rows, self.layout.n_classes)

    def _in_features(self, training: Training, span: slice) -> tuple[Training, slice]:
        """The same rows as members take them, after the encoder has learned them."""
        batch, ask, asked, deliver = training
        encoded = self.encoder.learn(self.schema, batch, ask, span, self._position)
        features = self.encoder.features
        if len(features) > self.summary.attributes.size:
            self._binner.add_attributes(are_nominal(features, self.schema))
        if encoded:
            training = Training(*encoded, asked.part(span), deliver)
            return training, slice(0, training.asked.labels.size)
        if len(features) < len(batch.values):  # The others have yet to have a value.
            ask = ask and ask._replace(values=ask.values[: len(features)])
            batch = batch._replace(values=batch.values[: len(features)])
            training = training._replace(batch=batch, ask=ask)
        return training, span
