"""The ensemble: the members on their pool of workers, and the voting on their outputs.

It takes rows in features, keeps the layout up to date, and turns both into work items.
"""

import contextlib
import itertools
import math
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..combiners.base import Delay
from ..encoders.class_boost import ClassBoost
from ..encoders.features import DAY, MONTH, WEEKDAY, Feature
from ..learners.base import Learner
from ..notices import Notices
from ..refit.mixing import no_evidence
from ..settings import Settings
from ..streams.rows import EncodedBatch, Schema, no_labels_like
from ..support import Array, cpu_time, share
from ..support.layer import Backend, InlineBackend, Policy, Pool, WorkItem
from ..trees.binning.binner import Binner
from ..trees.core import BinnedBatch, Layout, LayoutChange
from ..trees.core.layout import DAY_OF_MONTH, DAY_OF_WEEK, MONTH_OF_YEAR, NO_CYCLE
from . import members, warming
from .file import codec
from .refitted import Refitted
from .state import ModelState
from .turns import Turns
from .vote_choice import UNTRAINED, VoteChoice
from .voting import Outputs, Voting

_CYCLES = {WEEKDAY: DAY_OF_WEEK, MONTH: MONTH_OF_YEAR, DAY: DAY_OF_MONTH}
_JOB = f"{members.__name__}:{members.MemberJob.__name__}"
# Of a row with all that a learner encodes of it: for each feature, and besides.
_MOST_BYTES_EACH, _OTHER_BYTES = 17, 80
_CACHED_VALUES, _LEAST_CACHED_ROWS = 2**19, 8192


class Predicted(NamedTuple):
    """Rows that are back from the workers. `outputs` is valid only while they are delivered."""

    outputs: Array  # (members, rows, outputs of one)
    predictions: Array  # float64 (rows, columns)
    labels: Array  # The true ones, as they came. A row that was not asked about has none.
    # The row after which a member started again, and that member. With late labels, the number of
    # rows before it did.
    restarts: list[tuple[int, int]]
    rows: EncodedBatch | None = None  # With their history. A forecast's figures need those.


Deliver = Callable[[Predicted], object]
Submission = tuple[WorkItem, Any]  # With what to call when it is done.


class Training(NamedTuple):
    """Rows to learn. With `deliver`, each is predicted first."""

    batch: EncodedBatch  # With weights in fixed point.
    truths: Array  # The labels as they came.
    deliver: Deliver | None
    were_asked: bool  # Whether anybody got those predictions. Otherwise they only test the model.
    refitted: Refitted = Refitted()  # For the rows of the span that is handed over.


class Ensemble:
    """`learner` is that of the layout after the work items so far.

    While it `is_deferring`, only the layout follows the rows, and the members have had none.
    """

    def __init__(
        self,
        settings: Settings,
        backend: Backend,
        notices: Notices,
        start: ModelState | None,
        seconds: Sequence[float],
        hidden_after: Callable[[int], list[int]],
    ) -> None:
        """`hidden_after` so many rows are the features that members get as missing."""
        self._settings, self._hidden_after, self._hidden = settings, hidden_after, list[int]()
        self._notices = notices
        self.loading_seconds = np.zeros(2)  # Of `load_members`: by the clock, and of CPU.
        self.binner = Binner(start.layout, start.summary) if start else Binner()
        self.learner = self.learner_for(self.binner.layout)
        untrained = (
            self.learner.new_combiner(),
            ClassBoost(),
            VoteChoice.of(UNTRAINED),
            no_evidence(),
        )
        self.voting = start.voting(settings) if start else Voting(settings, *untrained)
        # The CPU time of learning work that is done once for all members, then that of each.
        self.shared_seconds, *own_seconds = [*seconds, *[0.0] * (settings.trees + 1)]
        states = None
        self.is_deferring = not start.members if start and start.n_rows else settings.can_refit
        if start and start.members and not self.is_deferring:
            layout = codec.encode(start.layout)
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
        states = [] if self.is_deferring else self.pool.snapshot()
        copies = [members.decode_member(x["member"], self.learner, n) for n, x in enumerate(states)]
        return copies, [self.shared_seconds, *(state["train_seconds"] for state in states)]

    def copy_members(self, deliver: Callable[[list[Any]], None]) -> None:
        """Deliver a copy of each member that a saved model's vote asks, without its rows.

        The others are None. This comes in its turn, with the voting as it is after the same rows.
        """
        learner = self.learner

        def decode(_: Array | None, replies: list[Any]) -> None:
            found = enumerate(each for reply in replies for each in reply)
            deliver([members.decode_member(each, learner, n) for n, each in found])

        if self.is_deferring:
            deliver([])
        else:
            self.pool.submit(WorkItem(members.EXPORT), decode)

    def describe_members(self) -> list[dict[str, Any]]:
        if self.is_deferring:
            return []
        replies = zip(self.pool.assignments, self.pool.ask(WorkItem(members.DESCRIBE)), strict=True)
        return [
            {"tree": number, "worker": worker} | description
            for worker, (numbers, descriptions) in enumerate(replies)
            for number, description in zip(numbers, descriptions, strict=True)
            if description
        ]

    def spans(
        self,
        n_rows: int,
        n_features: int,
        n_strata: int,
        has_outputs: bool,
        cuts: Sequence[int] = (),
    ) -> Iterator[slice]:
        """Even parts between a batch's `cuts`, each small enough to travel with its outputs."""
        layout, learner = self.binner.layout, self.learner
        if n_strata != layout.n_classes:
            learner = self.learner_for(layout._replace(n_classes=n_strata))
        output_bytes = self._settings.trees * learner.output_bytes if has_outputs else 0
        row_bytes = _MOST_BYTES_EACH * n_features + _OTHER_BYTES + output_bytes
        most = max(1, min(self._settings.batch_size, self.pool.backend.batch_bytes // row_bytes))
        # Without outputs a span costs the coordinator little, and may as well stay cached.
        if not has_outputs:
            most = min(most, max(_CACHED_VALUES // max(n_features, 1), _LEAST_CACHED_ROWS))
        for first, stop in itertools.pairwise([0, *cuts, n_rows]):
            size = (
                math.ceil((stop - first) / math.ceil((stop - first) / most)) if stop > first else 1
            )
            yield from (slice(start, min(start + size, stop)) for start in range(first, stop, size))

    def _begin_span(self) -> None:
        self._hidden = self._hidden_after(self.binner.summary.n_rows)

    def _rows_item(self, rows: BinnedBatch, mode: str, has_outputs: bool) -> WorkItem:
        """Hides features in place: the array is the span's own, and the fits have had it."""
        if hidden := [place for place in self._hidden if place < len(rows.values)]:
            rows.values[hidden] = np.nan
        return members.rows_item(self.learner, rows, mode, has_outputs)

    def _changes(self, batch: EncodedBatch, span: slice) -> list[tuple[int, LayoutChange]]:
        changes = self.binner.advance(batch.values, batch.strata, span)
        return [each for each in changes if self.learner.uses_bins or not each[1].only_changes_bins]

    def defer(self, batch: EncodedBatch, span: slice) -> None:
        self.voting.choice.note_rows(were_asked=False)
        if self._changes(batch, span):
            self.learner = self.learner_for(self.binner.layout)

    def load_members(self) -> None:
        """Load the kernels of deferred members, and compile them for any local workers."""
        if self.loading_seconds.any():
            return
        settings, started, cpu = self._settings, time.perf_counter(), time.thread_time()
        has_processes = self.pool.backend.can_lose_workers
        if settings.scheduler or (has_processes and warming.are_members_loaded_at_once(settings)):
            warming.warm_up_vote(settings.reference)
        else:
            if not warming.has_members_compiled(settings):
                self._notices.inform(warming.notice_of_compiling(settings))
            warming.warm_up_model(settings)
        self.loading_seconds[:] = time.perf_counter() - started, time.thread_time() - cpu

    @contextlib.contextmanager
    def catching_up(self) -> Iterator[None]:
        """Within this, the rows that were deferred are to be learned, from the first on."""
        self.load_members()
        binner, self.binner, self.is_deferring = self.binner, Binner(), False
        self.binner.add_attributes((binner.summary.attributes["nominal"] != 0).tolist())
        self.learner = self.learner_for(self.binner.layout)
        yield
        self.binner = binner

    def _relayout(
        self, change: LayoutChange, features: list[Feature], schema: Schema
    ) -> Submission:
        added = features[change.old.n_attributes : change.new.n_attributes]
        self.learner = self.learner_for(change.new)
        names = [x.name(schema) for x in added]
        cycles = [_CYCLES.get(x.part, NO_CYCLE) for x in added]
        return members.relayout_item(change._replace(added_names=names, added_cycles=cycles)), None

    def training(
        self, training: Training, span: slice, features: list[Feature], schema: Schema
    ) -> list[Submission]:
        """The work items for a span: its rows, and between them the changes of layout."""
        batch, truths, deliver, _, refitted = training
        self._begin_span()

        def learning(rows: slice, asks_last: bool = False) -> Submission:
            own = refitted.take(slice(rows.start - span.start, rows.stop - span.start))
            return self._learning(training._replace(refitted=own), rows, features, asks_last)

        submissions, start = [], span.start
        for row, change in self._changes(batch, span):
            # The change may come from this row's label, so it is predicted before that.
            if row > start or deliver:
                submissions.append(learning(slice(start, row + bool(deliver)), bool(deliver)))
            own = slice(row, row + 1)
            truths[own], start = no_labels_like(truths[own]), row
            submissions.append(self._relayout(change, features, schema))
        return [*submissions, learning(slice(start, span.stop))]

    def _learning(
        self, training: Training, span: slice, features: list[Feature], asks_last: bool
    ) -> Submission:
        """The work item that learns a span. If it `asks_last`, that row is not learned."""
        (values, labels, weights, *_), truths, deliver, were_asked, refitted = training
        assert weights is not None
        values, labels, weights = values[:, span], labels[span], weights[span]
        truths = truths[span].copy() if deliver else no_labels_like(labels)
        if asks_last:
            labels = np.append(labels[:-1], no_labels_like(labels[-1:]))
        rows = BinnedBatch(values[: self.learner.layout.n_attributes], labels, weights)
        has_outputs = bool(deliver or self.voting.combiner.learns)
        mode = members.PREDICT if asks_last and labels.size == 1 else members.LEARN
        item = self._timed(self._rows_item(rows, mode, has_outputs))

        def vote(outputs: Array, replies: list[Any]) -> None:
            predictions, _ = self._update(outputs, refitted, rows, features, None, were_asked)
            if deliver:
                deliver(Predicted(outputs, predictions, truths, _restarts(replies)))

        return item, vote if has_outputs else None

    def taking_turns(
        self,
        turns: Turns,
        refitted: Refitted,
        deliver: Deliver | None,
        features: list[Feature],
        schema: Schema,
    ) -> list[Submission]:
        """As `training`, with late labels. Only the asked rows are delivered, without labels.

        `refitted` is for the asked rows, and then the due ones.
        """
        self._begin_span()
        n_due, n_asked = turns.numbers.size, turns.ask.turns.size
        changes = self._changes(turns.due, slice(0, n_due)) if n_due else []
        submissions, start, first = [], 0, 0
        for row, change in [*changes, (n_due, None)]:
            stop = int(np.searchsorted(turns.ask.turns, row, "right")) if change else n_asked
            if (part := turns.part(slice(first, stop), slice(start, row))).n_rows:
                own = refitted.take(np.r_[first:stop, n_asked + start : n_asked + row])
                submissions.append(self._taking_turns(part, own, deliver, features))
            if change:
                submissions.append(self._relayout(change, features, schema))
            start, first = row, stop
        return submissions

    def _taking_turns(
        self, turns: Turns, refitted: Refitted, deliver: Deliver | None, features: list[Feature]
    ) -> Submission:
        (asked, due), d = turns.places(), self.learner.layout.n_attributes
        n = 1 + max(asked.max(initial=-1), due.max(initial=-1))
        no_label = no_labels_like(np.empty(n, self.learner.label_dtype))
        rows = BinnedBatch(np.empty((d, n)), no_label.copy(), np.zeros(n, np.uint16))
        is_asked = np.zeros(n, np.bool_)
        is_asked[asked] = True

        def interleave(features: range) -> None:
            own = slice(features.start, features.stop)
            for places, batch in ((asked, turns.ask.batch), (due, turns.due)):
                if places.size:
                    rows.values[own, places] = batch.values[own]

        share(interleave, d, rows.values.size)
        if due.size:
            rows.labels[due], rows.weights[due] = turns.due.labels, turns.due.weights
        origins = np.empty(n, np.int64)
        origins[due], origins[asked] = asked.size + np.arange(due.size), np.arange(asked.size)
        refitted = refitted.take(origins)
        has_outputs = bool(asked.size or self.voting.combiner.learns)
        mode = members.LEARN if due.size else members.PREDICT
        item = self._timed(self._rows_item(rows, mode, has_outputs))
        pending, numbers, oldest = turns.pending, turns.numbers, turns.oldest

        def vote(outputs: Array | None, replies: list[Any]) -> None:
            pending.drop_before(oldest)
            restarts = [
                (int(np.searchsorted(asked, row, "right")), x) for row, x in _restarts(replies)
            ]
            found = np.empty((self._settings.trees, 0, 0)), np.empty((0, 0))
            if has_outputs and outputs is not None:
                delay = pending.delay(numbers, is_asked)
                predictions, inputs = self._update(outputs, refitted, rows, features, delay, True)
                pending.put_inputs(inputs)
                found = outputs.take(asked, axis=1), predictions.take(asked, axis=0)
            if deliver:
                deliver(Predicted(*found, no_label[: asked.size], restarts))

        return item, vote

    def _update(
        self,
        outputs: Array,
        refitted: Refitted,
        rows: BinnedBatch,
        features: list[Feature],
        delay: Delay | None,
        were_asked: bool,
    ) -> tuple[Array, Array]:
        started = cpu_time()
        found = self.voting.update(
            outputs, refitted, rows, features[: len(rows.values)], delay, were_asked
        )
        self.shared_seconds += cpu_time() - started
        return found

    def _timed(self, item: WorkItem) -> WorkItem:
        def fill(places: Mapping[str, Array]) -> None:
            started = cpu_time()
            assert item.fill is not None
            item.fill(places)
            self.shared_seconds += cpu_time() - started

        return item._replace(fill=fill)

    def testing(
        self, batch: EncodedBatch, fitted: Outputs, features: list[Feature], deliver: Deliver
    ) -> None:
        """Predict labelled rows. The members of `fitted` are batch boosters, and come last."""
        self._begin_span()
        values, truths = batch.values[: self.learner.layout.n_attributes], batch.labels
        rows = BinnedBatch.unlabelled(values, self.learner.label_dtype)

        def vote(outputs: Array | None, _: list[Any]) -> None:
            assert outputs is not None
            given, options = fitted._replace(of_members=outputs), self.voting.options()
            predictions = self.voting.combining(given, rows, features[: len(values)], options).run()
            if len(fitted.of_members):
                outputs = np.concatenate([outputs, fitted.of_members])
            deliver(Predicted(outputs, predictions, truths, []))

        if self.is_deferring:
            vote(fitted.of_members[:0], [])
        else:
            self.pool.submit(self._rows_item(rows, members.PREDICT, True), vote)


def _restarts(replies: list[Any]) -> list[tuple[int, int]]:
    return sorted((row, member) for reply in replies for row, member in reply)
