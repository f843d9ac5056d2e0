"""From rows in features to the members' tasks, and from their answers back to the vote."""

import functools
import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from .._helpers import cpu_time
from .._layer import Backend, Task
from .._types import Array
from ..encoders.encoder import FeatureEncoder
from ..learners.base import Learner
from ..settings import Settings
from ..streams.rows.batch import Batch
from ..streams.rows.block import NO_LABEL
from ..streams.rows.schema import Schema
from ..trees.binning.binner import Binner
from ..trees.core.layout import NO_TARGETS, Layout, Rows
from . import members
from .voting import Voting, Wanted

# Of a row with all that a learner encodes of it: for each feature, and besides.
_MOST_BYTES_EACH, _OTHER_BYTES = 17, 80


class Answers(NamedTuple):
    """For `n` rows. `members` is valid only during the call that delivers it."""

    members: Array  # float32 (members, n, the learner's answer width)
    vote: Array  # float64 (n, classes); in regression the prediction, and perhaps two bounds
    labels: Array  # int32 (n,): the true classes; negative for rows that were not asked about
    restarts: list[tuple[int, int]]  # The row after which a member started again, and that member.
    targets: Array  # float64 (n,): the true ones, in regression


OnAnswers = Callable[[Answers], object]
Submission = tuple[Task, Any]  # A task, and what to call when it is done.


class Asked(NamedTuple):
    """The truth about rows that are answered."""

    labels: Array  # NO_LABEL for a row that has been asked about on its own.
    targets: Array  # As they came, unscreened. Empty in classification.

    @staticmethod
    def of(batch: Batch) -> "Asked":
        return Asked(batch.labels.copy(), _targets_of(batch))

    def part(self, span: slice) -> "Asked":
        return Asked(self.labels[span], self.targets[span])


class Training(NamedTuple):
    """One call of the ensemble's `learn`."""

    batch: Batch  # With weights in fixed point.
    ask: Batch | None
    asked: Asked
    deliver: OnAnswers | None


class TaskBuilder:
    """`learner` is that of the layout after the tasks so far."""

    def __init__(
        self,
        settings: Settings,
        binner: Binner,
        encoder: FeatureEncoder,
        voting: Voting,
        backend: Backend,
    ) -> None:
        self._settings, self._binner, self._encoder = settings, binner, encoder
        self._voting, self._backend = voting, backend
        self._live = Wanted.of(settings, is_live=True)
        self.learner, self.shared_seconds = self.learner_for(binner.layout), 0.0

    def learner_for(self, layout: Layout) -> Learner[Any]:
        return self._settings.description.learner()(self._settings, layout)

    def spans(
        self, batch: Batch, schema: Schema, n_features: int, answered: bool, copies: int = 1
    ) -> Iterator[slice]:
        """Even parts of a batch, each small enough to travel with its answers."""
        layout, n_classes, learner = self._binner.layout, len(schema.classes.names), self.learner
        if n_classes != layout.n_classes:
            learner = self.learner_for(layout._replace(n_classes=n_classes))
        n_answers = self._settings.trees * learner.answer_width if answered else 0
        row_bytes = copies * (_MOST_BYTES_EACH * n_features + _OTHER_BYTES + 4 * n_answers)
        most = max(1, min(self._settings.batch_size, self._backend.batch_bytes // row_bytes))
        n = batch.labels.size
        size = math.ceil(n / math.ceil(n / most)) if n else 1
        return (slice(start, start + size) for start in range(0, n, size))

    def training(self, training: Training, span: slice, schema: Schema) -> list[Submission]:
        """The tasks for a span: its rows, and between them the changes of layout."""
        batch, ask, asked, deliver = training
        submissions, start = [], span.start
        for row, change in self._binner.advance(batch.values, batch.labels, span):
            if change.only_changes_bins and not self.learner.uses_bins:
                continue
            # The change may come from this row's label, so it is asked about before that.
            joins_earlier = bool(deliver) and ask is None and batch.targets is None and row > start
            if joins_earlier:
                submissions.append(self._learning(training, slice(start, row + 1), asks_last=True))
            elif row > start:
                submissions.append(self._learning(training, slice(start, row)))
            if deliver and not joins_earlier:
                rows = ask or batch
                rows = rows if rows.targets is None else rows._replace(targets=asked.targets)
                submissions.append(self.predicting(rows, slice(row, row + 1), deliver, self._live))
            if deliver:
                asked.labels[row] = NO_LABEL
            added = self._encoder.features[change.old.n_attributes : change.new.n_attributes]
            names = [feature.name(schema) for feature in added]
            submissions.append((members.relayout_task(change, names), None))
            self.learner, start = self.learner_for(change.new), row
        return [*submissions, self._learning(training, slice(start, span.stop))]

    def _learning(self, training: Training, span: slice, asks_last: bool = False) -> Submission:
        """If it `asks_last`, that row is not learned."""
        (values, labels, weights, _, targets), ask, asked, deliver = training
        assert weights is not None
        asked = asked.part(span)
        if not deliver:
            asked = asked._replace(labels=np.full_like(asked.labels, NO_LABEL))
        if ask is not None:  # Rows to predict and rows to learn take turns.
            values = _alternate(ask.values[:, span], values[:, span])
            none = np.full_like(asked.labels, NO_LABEL)
            labels, weights = _alternate(none, labels[span]), weights[span].repeat(2)
            asked = Asked(_alternate(asked.labels, none), asked.targets.repeat(2))
            targets, span = None if targets is None else targets[span].repeat(2), slice(None)
        rows = self._rows(Batch(values, labels, targets=targets), weights, span)
        if asks_last:
            rows = rows._replace(labels=np.append(rows.labels[:-1], np.int32(NO_LABEL)))
            asked = asked._replace(labels=asked.labels.copy())
        if not (deliver or self._voting.combiner.learns):
            return self._timed(members.rows_task(self.learner, rows, members.LEARN, False)), None
        wanted = self._live if deliver else None
        done = functools.partial(self._combine, rows, True, asked, deliver, wanted)
        return self._timed(members.rows_task(self.learner, rows, members.LEARN, True)), done

    def _timed(self, task: Task) -> Task:
        def fill(places: Mapping[str, Array]) -> None:
            started = cpu_time()
            assert task.fill is not None
            task.fill(places)
            self.shared_seconds += cpu_time() - started

        return task._replace(fill=fill)

    def predicting(
        self,
        batch: Batch,
        span: slice,
        deliver: OnAnswers,
        wanted: Wanted,
        needed: list[int] | None = None,
    ) -> Submission:
        """If only some members are `needed`, the others are not asked."""
        rows = self._rows(batch, np.empty(batch.labels.size, np.uint16), span)
        asked = Asked(rows.labels, rows.targets)
        done = functools.partial(self._combine, rows, False, asked, deliver, wanted)
        return members.rows_task(self.learner, rows, members.PREDICT, True, needed), done

    def _rows(self, batch: Batch, weights: Array, span: slice) -> Rows:
        layout, (values, labels, *_) = self.learner.layout, batch
        targets = np.ascontiguousarray(_targets_of(batch)[span])
        return Rows(values[: layout.n_attributes, span], labels[span], weights[span], targets)

    def _combine(
        self,
        rows: Rows,
        learns: bool,
        asked: Asked,
        deliver: OnAnswers | None,
        wanted: Wanted | None,
        answers: Array,
        replies: list[Any],
    ) -> None:
        started, features = cpu_time(), self._encoder.features[: len(rows.values)]
        vote = self._voting.vote(answers, rows, features, asked.labels, learns, wanted)
        if learns:
            self.shared_seconds += cpu_time() - started
        if deliver and vote is not None:
            restarts = sorted((row, member) for reply in replies for row, member in reply)
            deliver(Answers(answers, vote, asked.labels, restarts, asked.targets))


def _targets_of(batch: Batch) -> Array:
    return NO_TARGETS if batch.targets is None else batch.targets


def _alternate(first: Array, second: Array) -> Array:
    """One of each in turn, along the last axis."""
    return np.stack([first, second], axis=-1).reshape(*first.shape[:-1], 2 * first.shape[-1])
