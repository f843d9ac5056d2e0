"""The ensemble: the part of a model that stays with the coordinator, and drives the members."""

import contextlib
import functools
import math
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._layer import Backend, Policy, Pool, Task
from .._types import Array
from .._values import format_size
from ..encoders import encoder
from ..encoders.class_boost import ClassBoost
from ..encoders.encoder import FeatureEncoder, Position
from ..encoders.features import AS_IT_IS, are_nominal
from ..errors import InputError, RunError
from ..learners.base import Learner, n_bytes
from ..notices import Notices
from ..settings import Settings
from ..streams.rows.batch import Batch
from ..streams.rows.block import NO_LABEL
from ..streams.rows.schema import Schema
from ..trees.binning.binner import Binner, blank_layout
from ..trees.binning.encoding import Encoder
from ..trees.binning.summary import StreamSummary
from ..trees.binning.weights import WeightScaler
from ..trees.core.layout import NO_TARGETS, Layout, Rows
from . import members
from .file import codec
from .state import ModelState
from .stored_settings import ONLY_PREDICTS
from .voting import Use, new_voting

_JOB = f"{members.__name__}:{members.MemberJob.__name__}"


class Answers(NamedTuple):
    """For `n` rows. `members` is valid only during the call that delivers it."""

    members: Array  # float32 (members, n, the learner's answer width)
    vote: Array  # float64 (n, classes); in regression the prediction, and perhaps two bounds
    labels: Array  # int32 (n,): the true classes; negative for rows that were not asked about
    restarts: list[tuple[int, int]]  # The row after which a member started again, and that member.
    targets: Array  # float64 (n,): the true ones, in regression


OnAnswers = Callable[[Answers], object]
_Submission = tuple[Task, Any]  # A task, and what to call when it is done.


class _Training(NamedTuple):
    """One call of `learn`."""

    batch: Batch  # With weights in fixed point.
    ask: Batch | None
    asked_labels: Array  # NO_LABEL for a row that has been asked about on its own.
    asked_targets: Array  # As they came, unscreened. Empty in classification.
    deliver: OnAnswers | None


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
        self._bin_encoder, balanced = Encoder(), settings.class_weight == "balanced"
        self._scaler = WeightScaler(balanced, start.weight_totals if start else None)
        self.learner = self._learner_for(self._binner.layout)
        self.combiner = self.learner.new_combiner()
        boost = ClassBoost(start.boosts if start else None)
        self.voting = new_voting(self.combiner, boost, settings.interval)
        self._warned_of: set[str] = set()
        self.is_export = bool(start and start.is_export)
        self.is_whole, self._is_pipelined, self._checked_sizes = True, False, (0, 0)
        # The CPU time of learning work that is done once for all members, then that of each.
        self.shared_seconds, *own_seconds = [*seconds, *[0.0] * (settings.trees + 1)]
        states = None
        if start is not None:
            self.combiner.state, layout = start.combiner, codec.encode(start.layout)
            pairs = zip(start.members, own_seconds, strict=False)
            states = [members.encode_snapshot(member, layout, taken) for member, taken in pairs]
        policy = Policy(settings.max_restarts, settings.worker_timeout)
        spec = members.job_spec(settings)
        self._pool = Pool(backend, _JOB, spec, settings.trees, states, policy, notices.warn)

    def _learner_for(self, layout: Layout) -> Learner[Any]:
        return self.settings.description.learner()(self.settings, layout)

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
        states, layout = self._pool.snapshot(), self.layout
        model = ModelState(
            settings=self.settings,
            schema=self._learned_schema(),
            encoder=self.encoder.state(),
            layout=layout,
            summary=self.summary,
            weight_totals=self._scaler.totals.with_classes(layout.n_classes),
            combiner=self.combiner.state,
            boosts=self.voting.boost.boosts,
            members=[codec.decode(s["member"], self.learner.new(n)) for n, s in enumerate(states)],
            is_export=self.is_export,
        )
        return model, [self.shared_seconds, *(state["train_seconds"] for state in states)]

    def _learned_schema(self) -> Schema:
        """The schema runs ahead of the members, by the rows that have yet to be learned."""
        n_categories = [0] * self.encoder.n_attributes
        counts = self.summary.attributes["n_categories"].tolist()
        for (at, part), n in zip(self.encoder.features, counts, strict=True):
            n_categories[at] += n if part == AS_IT_IS else 0
        return self.schema.limited_to(n_categories, self.layout.n_classes)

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

    def warn_of_vote(
        self, is_live: bool = False, follows_on: bool = True, is_frozen: bool = True
    ) -> None:
        """See `Use`. Each warning is given once."""
        use = Use(self.settings.vote is not None, follows_on, is_frozen)
        for warning in self.voting.warnings(self.settings.vote_in_force(is_live), use):
            if warning not in self._warned_of:
                self._warned_of.add(warning)
                self._notices.warn(warning)

    def votes(
        self,
        batch: Batch,
        member: int | None = None,
        pause: Callable[[], None] = _go_on,
        is_live: bool = False,
    ) -> Array:
        """The vote for at least one row, or one member's own answers."""
        parts: list[Array] = []

        def keep(answers: Answers) -> None:
            parts.append(answers.vote if member is None else answers.members[member].copy())

        self.predict(batch, keep, pause, is_live)
        self.wait()
        return np.concatenate(parts)

    def predict(
        self,
        batch: Batch,
        deliver: OnAnswers,
        pause: Callable[[], None] = _go_on,
        is_live: bool = False,
    ) -> None:
        """`pause` is called between spans of the batch, and may raise.

        `is_live` says that fresh labels keep coming. It picks the vote, unless a setting does.
        """
        self._require_whole()
        batch = batch._replace(values=np.ascontiguousarray(batch.values))
        for span in self._spans(batch, len(self.encoder.features), answered=True):
            if span.start:
                pause()
            part = batch.part(span.start, span.stop)
            encoded = self.encoder.encode(self.schema, part, self._position, awaits=is_live)
            rows = (encoded, slice(None)) if encoded else (batch, span)
            self._pool.submit(*self._predict_task(*rows, deliver, is_live))
        if not self._is_pipelined:
            self.wait()

    def check(self, batch: Batch) -> None:
        """Refuse, with nothing changed, a batch that `learn` would refuse after some rows."""
        n_categories = self._check_can_learn() + self.encoder.n_categories_of_watch(self.schema)
        if not self._binner.surely_has_room(n_categories):
            values, features = self.encoder.tried(self.schema, batch, self._position)
            self._binner.check_room(values, batch.labels, are_nominal(features, self.schema))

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
        started, answered = time.thread_time(), bool(deliver) or self.combiner.learns
        weights, given = np.empty(batch.labels.size, np.uint16), batch.weights
        asked_targets, batch = _targets_of(ask or batch), batch.to_learn(weights)
        ask = ask and ask._replace(values=np.ascontiguousarray(ask.values))
        training = _Training(batch, ask, (ask or batch).labels.copy(), asked_targets, deliver)
        for span in self._spans(batch, n_features, answered, copies=1 if ask is None else 2):
            if span.start:
                pause()
            self.is_whole = False
            own = None if given is None else given[span]
            self._scaler.scale(own, batch.labels[span], self.n_rows, weights[span])
            submissions = self._training_tasks(*self._in_features(training, span))
            self.shared_seconds += time.thread_time() - started
            for submission in submissions:
                self._pool.submit(*submission)
            self.is_whole, started = True, time.thread_time()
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
            if (least := n_bytes(self._learner_for(layout).new(0))) > cap:
                raise InputError(
                    f"--max-memory {format_size(cap)} cannot hold even a root; "
                    f"the minimum for this data is {least} bytes"
                )
            self._checked_sizes = sizes
        return n_categories

    @property
    def _position(self) -> Position:
        return Position(self.n_rows, self.layout.n_classes)

    def _spans(
        self, batch: Batch, n_features: int, answered: bool, copies: int = 1
    ) -> Iterator[slice]:
        """Even parts of a batch, each small enough to travel with its answers."""
        layout, n_classes = self.layout, len(self.schema.classes.names)
        learner = self.learner
        if n_classes != layout.n_classes:
            learner = self._learner_for(layout._replace(n_classes=n_classes))
        n_answers = self.settings.trees * learner.answer_width if answered else 0
        target_bytes = 6 if batch.targets is None else 14
        row_bytes = copies * (12 * n_features + target_bytes + 4 * n_answers)
        most = max(1, min(self.settings.batch_size, self._pool.backend.batch_bytes // row_bytes))
        n = batch.labels.size
        size = math.ceil(n / math.ceil(n / most)) if n else 1
        return (slice(start, start + size) for start in range(0, n, size))

    def _in_features(self, training: _Training, span: slice) -> tuple[_Training, slice]:
        """The same rows as members take them, after the encoder has learned them."""
        batch, ask, asked_labels, asked_targets, deliver = training
        encoded = self.encoder.learn(self.schema, batch, ask, span, self._position)
        features = self.encoder.features
        if len(features) > self.summary.attributes.size:
            self._binner.add_attributes(are_nominal(features, self.schema))
        if encoded:
            training = _Training(*encoded, asked_labels[span], asked_targets[span], deliver)
            return training, slice(0, training.asked_labels.size)
        if len(features) < len(batch.values):  # The others have yet to have a value.
            ask = ask and ask._replace(values=ask.values[: len(features)])
            batch = batch._replace(values=batch.values[: len(features)])
            training = training._replace(batch=batch, ask=ask)
        return training, span

    def _training_tasks(self, training: _Training, span: slice) -> list[_Submission]:
        """The tasks for a span: its rows, and between them the changes of layout."""
        batch, ask, asked_labels, asked_targets, deliver = training
        submissions, start = [], span.start
        for row, change in self._binner.advance(batch.values, batch.labels, span):
            if change.only_changes_bins and not self.learner.uses_bins:
                continue
            if row > start:
                submissions.append(self._learn_task(training, slice(start, row)))
            if deliver:  # The change may come from this row's label, so ask before it.
                one, asked = slice(row, row + 1), ask or batch
                asked = asked if asked.targets is None else asked._replace(targets=asked_targets)
                submissions.append(self._predict_task(asked, one, deliver, is_live=True))
                asked_labels[row] = NO_LABEL
            added = self.encoder.features[change.old.n_attributes : change.new.n_attributes]
            names = [feature.name(self.schema) for feature in added]
            submissions.append((members.relayout_task(change, names), None))
            self.learner, start = self._learner_for(change.new), row
        return [*submissions, self._learn_task(training, slice(start, span.stop))]

    def _learn_task(self, training: _Training, span: slice) -> _Submission:
        (values, labels, weights, _, targets), ask, asked_labels, asked_targets, deliver = training
        assert weights is not None
        asked_labels, asked_targets = asked_labels[span], asked_targets[span]
        if not deliver:
            asked_labels = np.full_like(asked_labels, NO_LABEL)
        if ask is not None:  # Rows to predict and rows to learn take turns.
            values = _alternate(ask.values[:, span], values[:, span])
            none = np.full_like(asked_labels, NO_LABEL)
            labels, asked_labels = _alternate(none, labels[span]), _alternate(asked_labels, none)
            targets = None if targets is None else targets[span].repeat(2)
            weights, asked_targets, span = (
                weights[span].repeat(2),
                asked_targets.repeat(2),
                slice(None),
            )
        rows = self._rows(Batch(values, labels, targets=targets), weights, span)
        if not (deliver or self.combiner.learns):
            return Task(members.LEARN, rows._asdict(), changes_state=True), None
        shape = (rows.labels.size, self.learner.answer_width)
        done = functools.partial(
            self._combine, rows, True, asked_labels, asked_targets, deliver, True
        )
        return Task(members.LEARN, rows._asdict(), None, shape, changes_state=True), done

    def _predict_task(
        self, batch: Batch, span: slice, deliver: OnAnswers, is_live: bool
    ) -> _Submission:
        weights = np.empty(batch.labels.size, np.uint16)
        rows = self._rows(batch, weights, span)
        shape = (rows.labels.size, self.learner.answer_width)
        done = functools.partial(
            self._combine, rows, False, rows.labels, rows.targets, deliver, is_live
        )
        return Task(members.PREDICT, rows._asdict(), None, shape), done

    def _rows(self, batch: Batch, weights: Array, span: slice) -> Rows:
        layout, (values, labels, *_) = self.learner.layout, batch
        if self.learner.uses_bins:
            rows = self._bin_encoder.rows(layout, values, labels, weights, span)
        else:
            rows = Rows.without_bins(
                values[: layout.n_attributes, span], labels[span], weights[span]
            )
        return rows._replace(targets=np.ascontiguousarray(_targets_of(batch)[span]))

    def _combine(
        self,
        rows: Rows,
        learns: bool,
        asked_labels: Array,
        asked_targets: Array,
        deliver: OnAnswers | None,
        is_live: bool,
        answers: Array,
        replies: list[Any],
    ) -> None:
        started, features = time.thread_time(), self.encoder.features[: len(rows.values)]
        wanted = self.settings.vote_in_force(is_live) if deliver else None
        vote = self.voting.vote(answers, rows, features, asked_labels, learns, wanted)
        if learns:
            self.shared_seconds += time.thread_time() - started
        if deliver and vote is not None:
            restarts = sorted((row, member) for reply in replies for row, member in reply)
            deliver(Answers(answers, vote, asked_labels, restarts, asked_targets))


def _targets_of(batch: Batch) -> Array:
    return NO_TARGETS if batch.targets is None else batch.targets


def _alternate(first: Array, second: Array) -> Array:
    """One of each in turn, along the last axis."""
    return np.stack([first, second], axis=-1).reshape(*first.shape[:-1], 2 * first.shape[-1])
