"""The ensemble: the members on their pool of workers, and the voting on their outputs.

It takes rows in features, keeps the layout up to date, and turns both into work items.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..combiners.base import LIVE, Delay, PredictionOptions
from ..encoders.class_boost import ClassBoost
from ..encoders.features import Feature
from ..learners.base import Learner
from ..notices import Notices
from ..settings import Settings
from ..streams.rows import EncodedBatch, Schema, is_labelled, no_labels_like
from ..support import Array, cpu_time
from ..support.layer import Backend, InlineBackend, Policy, Pool, WorkItem
from ..trees.binning.binner import Binner
from ..trees.core import BinnedBatch, Layout
from . import members
from .file import codec
from .pending import PendingStore
from .state import ModelState
from .voting import Voting, options_for

_JOB = f"{members.__name__}:{members.MemberJob.__name__}"
# Of a row with all that a learner encodes of it: for each feature, and besides.
_MOST_BYTES_EACH, _OTHER_BYTES = 17, 80


class Predicted(NamedTuple):
    """Rows that are back from the workers. `outputs` is valid only while they are delivered."""

    outputs: Array  # (members, rows, outputs of one)
    predictions: Array  # float64 (rows, columns)
    labels: Array  # The true ones, as they came. A row that was not asked about has none.
    restarts: list[tuple[int, int]]  # The row after which a member started again, and that member.


Deliver = Callable[[Predicted], object]
Submission = tuple[WorkItem, Any]  # With what to call when it is done.


class Training(NamedTuple):
    """Rows to learn. With `deliver`, each is predicted first, or else its row of `ask` is."""

    batch: EncodedBatch  # With weights in fixed point.
    ask: EncodedBatch | None  # With late labels: the newer rows, which are predicted meanwhile.
    truths: Array  # The labels of the rows that are predicted.
    deliver: Deliver | None
    pending: PendingStore | None  # If the labels have come late.


class Ensemble:
    """`learner` is that of the layout after the work items so far."""

    def __init__(
        self,
        settings: Settings,
        backend: Backend,
        notices: Notices,
        start: ModelState | None,
        seconds: Sequence[float],
    ) -> None:
        self._settings, self._live = settings, options_for(settings, is_live=True)
        self.binner = Binner(start.layout, start.summary) if start else Binner()
        self.learner = self.learner_for(self.binner.layout)
        self.voting = Voting(self.learner.new_combiner(), ClassBoost(start and start.boosts))
        # The CPU time of learning work that is done once for all members, then that of each.
        self.shared_seconds, *own_seconds = [*seconds, *[0.0] * (settings.trees + 1)]
        states = None
        if start is not None:
            self.voting.combiner.state, layout = start.combiner, codec.encode(start.layout)
            pairs = zip(start.members, own_seconds, strict=False)
            states = [members.encode_snapshot(member, layout, taken) for member, taken in pairs]
        policy = Policy(settings.max_restarts, settings.worker_timeout)
        spec = members.job_spec(settings)
        self.pool = Pool(backend, _JOB, spec, settings.trees, states, policy, notices.warn)

    def learner_for(self, layout: Layout) -> Learner[Any]:
        return self._settings.description.learner(self._settings, layout)

    @property
    def local_jobs(self) -> list[members.MemberJob]:
        """The workers' jobs, if the members are in this process."""
        assert isinstance(self.pool.backend, InlineBackend)
        return self.pool.backend.jobs

    @property
    def seconds_waited(self) -> float:
        """The time spent waiting for other processes. Without any, waiting is training."""
        return self.pool.seconds_waited if self.pool.backend.can_lose_workers else 0.0

    def snapshot(self) -> tuple[list[Any], list[float]]:
        """A copy of each member; and the shared CPU seconds, followed by each member's."""
        states = self.pool.snapshot()
        copies = [members.decode_member(x["member"], self.learner, n) for n, x in enumerate(states)]
        return copies, [self.shared_seconds, *(state["train_seconds"] for state in states)]

    def describe_members(self) -> list[dict[str, Any]]:
        replies = zip(self.pool.assignments, self.pool.ask(members.DESCRIBE), strict=True)
        return [
            {"tree": number, "worker": worker} | description
            for worker, (numbers, descriptions) in enumerate(replies)
            for number, description in zip(numbers, descriptions, strict=True)
            if description
        ]

    def spans(
        self, n_rows: int, n_features: int, n_strata: int, has_outputs: bool, copies: int = 1
    ) -> Iterator[slice]:
        """Even parts of a batch, each small enough to travel with its outputs."""
        layout, learner = self.binner.layout, self.learner
        if n_strata != layout.n_classes:
            learner = self.learner_for(layout._replace(n_classes=n_strata))
        output_bytes = self._settings.trees * learner.output_bytes if has_outputs else 0
        row_bytes = copies * (_MOST_BYTES_EACH * n_features + _OTHER_BYTES + output_bytes)
        most = max(1, min(self._settings.batch_size, self.pool.backend.batch_bytes // row_bytes))
        size = math.ceil(n_rows / math.ceil(n_rows / most)) if n_rows else 1
        return (slice(start, start + size) for start in range(0, n_rows, size))

    def training(
        self, training: Training, span: slice, features: list[Feature], schema: Schema
    ) -> list[Submission]:
        """The work items for a span: its rows, and between them the changes of layout."""
        batch, ask, truths, deliver, pending = training
        submissions, start = [], span.start
        for row, change in self.binner.advance(batch.values, batch.strata, span):
            if change.only_changes_bins and not self.learner.uses_bins:
                continue
            # The change may come from this row's label, so it is predicted before that.
            joins_earlier = bool(deliver) and ask is None and row > start
            if joins_earlier or row > start:
                earlier = slice(start, row + joins_earlier)
                submissions.append(self._learning(training, earlier, features, joins_earlier))
            own = slice(row, row + 1)
            if deliver and not joins_earlier:
                alone = EncodedBatch((ask or batch).values[:, own], truths[own].copy())
                submissions.append(self.predicting(alone, features, deliver, self._live, pending))
            truths[own] = no_labels_like(truths[own])
            added = features[change.old.n_attributes : change.new.n_attributes]
            names = [x.name(schema) for x in added]
            submissions.append((members.relayout_item(change, names), None))
            self.learner, start = self.learner_for(change.new), row
        return [*submissions, self._learning(training, slice(start, span.stop), features)]

    def _learning(
        self, training: Training, span: slice, features: list[Feature], asks_last: bool = False
    ) -> Submission:
        """The work item that learns a span. If it `asks_last`, that row is not learned."""
        (values, labels, weights, _), ask, truths, deliver, pending = training
        assert weights is not None
        values, labels, weights = values[:, span], labels[span], weights[span]
        truths = truths[span].copy() if deliver else no_labels_like(labels)
        if ask is not None:  # Rows to predict and rows to learn take turns.
            values, none = _alternate(ask.values[:, span], values), no_labels_like(labels)
            labels = _alternate(none, labels)
            truths = _alternate(truths, none)
            weights = weights.repeat(2)
        if asks_last:
            labels = np.append(labels[:-1], no_labels_like(labels[-1:]))
        rows = BinnedBatch(values[: self.learner.layout.n_attributes], labels, weights)
        has_outputs = bool(deliver or self.voting.combiner.learns)
        item = self._timed(members.rows_item(self.learner, rows, members.LEARN, has_outputs))
        options = self._live if deliver else LIVE
        done = partial(self._vote, rows, features, True, truths, deliver, options, pending)
        if has_outputs:
            return item, done
        return item, None if pending is None else lambda *_: pending.take_inputs(labels.size)

    def _timed(self, item: WorkItem) -> WorkItem:
        def fill(places: Mapping[str, Array]) -> None:
            started = cpu_time()
            assert item.fill is not None
            item.fill(places)
            self.shared_seconds += cpu_time() - started

        return item._replace(fill=fill)

    def predicting(
        self,
        batch: EncodedBatch,
        features: list[Feature],
        deliver: Deliver,
        options: PredictionOptions,
        pending: PendingStore | None,
    ) -> Submission:
        """Submit rows to be predicted. With `pending`, they will be learned later."""
        values, truths = batch.values[: self.learner.layout.n_attributes], batch.labels
        rows = BinnedBatch.unlabelled(values, self.learner.label_dtype)
        done = partial(self._vote, rows, features, False, truths, deliver, options, pending)
        return members.rows_item(self.learner, rows, members.PREDICT, True), done

    def _vote(
        self,
        rows: BinnedBatch,
        features: list[Feature],
        learns: bool,
        truths: Array,
        deliver: Deliver | None,
        options: PredictionOptions,
        pending: PendingStore | None,
        outputs: Array,
        replies: list[Any],
    ) -> None:
        started, features = cpu_time(), features[: len(rows.values)]
        if pending is not None:
            n_learned = int(np.count_nonzero(is_labelled(rows.labels)))
            delay = Delay(pending.take_inputs(n_learned), is_labelled(truths))
            predictions, inputs = self.voting.update(outputs, rows, features, options, delay)
            pending.put_inputs(inputs[n_learned - len(delay.earlier) :])
        elif learns:
            predictions, _ = self.voting.update(outputs, rows, features, options, None)
        else:
            predictions = self.voting.combining(outputs, rows, features, options).run()
        if learns:
            self.shared_seconds += cpu_time() - started
        if deliver:
            restarts = sorted((row, member) for reply in replies for row, member in reply)
            deliver(Predicted(outputs, predictions, truths, restarts))


def _alternate(first: Array, second: Array) -> Array:
    """One of each in turn, along the last axis."""
    return np.stack([first, second], axis=-1).reshape(*first.shape[:-1], 2 * first.shape[-1])
