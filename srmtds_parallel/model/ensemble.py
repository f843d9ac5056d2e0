"""The ensemble: the part of a model that stays with the coordinator, and drives the trees."""

import functools
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._layer import Backend, Policy, Pool, Task
from .._values import format_size, parse_range
from ..errors import InputError
from ..settings import LEARNER, Settings
from ..streams.block import NO_LABEL
from ..streams.names import key
from ..streams.schema import Batch, Schema
from ..trees import vote, weighing
from ..trees.binning import Binner
from ..trees.layout import UNIT, Array, Change
from . import grove
from .learners import learner_named, plant
from .saved import Saved


class Answers(NamedTuple):
    """Class probabilities for `n` rows. `trees` is valid only during the call that delivers it."""

    trees: Array  # float32 (trees, n, classes)
    vote: Array  # float64 (n, classes)
    labels: Array  # int32 (n,): the true classes; negative for rows that were not asked about
    restarts: list[tuple[int, int]]  # The row after which a tree started again, and that tree.


OnAnswers = Callable[[Answers], object]
_Order = tuple[Task, Any]  # A task, and what to call when it is done.


def warm_up() -> None:
    """Load the kernels that run once for all trees, so that no measured time includes that."""
    binner, values, labels = Binner(), np.zeros((1, 1)), np.zeros(1, np.int32)
    binner.add_attributes([False])
    for _, change in binner.reviews(values, labels):
        binner.layout = change.layout
    binner.rows(values, labels, np.zeros(1, np.uint16))
    vote.combine(np.ones((1, 1, 1), np.float32), np.ones(1), labels, np.ones(1, "u2"), 0.0, values)


class Ensemble:
    """Work is under way when a method returns. Answers come in order, during later calls."""

    def __init__(
        self,
        settings: Settings,
        schema: Schema,
        backend: Backend,
        start: Saved | None = None,
        seconds: Sequence[float] = (),
    ) -> None:
        """`seconds` are those of `snapshot`, if the times are to carry on too."""
        self.settings, self.schema, self.binner = settings, schema, Binner()
        self.weights, self._totals = np.full(settings.trees, 1 / settings.trees), np.zeros(2)
        self.vote_rate, self.is_whole = learner_named(settings.learner).vote_rate, True
        # The CPU time of learning work that is done once for all trees, then that of each tree.
        self.shared_seconds, *own = [*seconds, *[0.0] * (settings.trees + 1)]
        states = None
        if start is not None:
            self.binner.layout, self.binner.watch = start.layout, start.watch
            self.weights, self._totals = start.weights, start.totals
            pairs = zip(start.trees, own, strict=False)
            states = [grove.pack_state(tree, start.layout, taken) for tree, taken in pairs]
        policy = Policy(settings.max_restarts, settings.worker_timeout)
        spec = settings.as_dict(LEARNER)
        self.pool = Pool(backend, grove.ENTRY, spec, settings.trees, states, policy)

    @property
    def n_rows(self) -> int:
        return int(self.binner.watch.clock["n_rows"][0])

    def snapshot(self) -> tuple[Saved, list[float]]:
        """The model after all rows learned so far, and the CPU seconds that it has taken."""
        states = [grove.unpack_state(state, self.settings) for state in self.pool.snapshot()]
        trees, seconds = [state[0] for state in states], [state[2] for state in states]
        layout, watch = self.binner.layout, self.binner.watched()
        # The schema runs ahead of the trees while labels are held back.
        schema = self.schema.limited_to(watch.columns["n_categories"].tolist(), layout.n_classes)
        totals = np.append(self._totals, np.zeros(layout.n_classes))[: 2 + layout.n_classes]
        model = Saved(self.settings, schema, layout, watch, self.weights, totals, trees)
        return model, [self.shared_seconds, *seconds]

    def describe_trees(self) -> list[dict[str, Any]]:
        replies = zip(self.pool.shares, self.pool.ask(grove.DESCRIBE), strict=True)
        return [
            {"tree": number, "worker": worker} | description
            for worker, (numbers, descriptions) in enumerate(replies)
            for number, description in zip(numbers, descriptions, strict=True)
        ]

    def predict(self, batch: Batch, deliver: OnAnswers) -> None:
        batch = batch._replace(values=np.ascontiguousarray(batch.values))
        for span in self._spans(batch, answered=True):
            self.pool.submit(*self._question(batch, span, deliver))

    def learn(
        self, batch: Batch, deliver: OnAnswers | None = None, ask: Batch | None = None
    ) -> None:
        """With `deliver`, each row is predicted first; or in its place the same row of `ask`."""
        self.is_whole = False  # A batch that fails halfway leaves nothing fit to be saved.
        started, answered = time.thread_time(), bool(deliver or self.vote_rate)
        self.binner.add_attributes([a.categories is not None for a in self.schema.attributes])
        batch = Batch(np.ascontiguousarray(batch.values), batch.labels, self._units(batch))
        ask = ask and ask._replace(values=np.ascontiguousarray(ask.values))
        truths = (ask or batch).labels.copy()
        for span in self._spans(batch, answered, copies=1 if ask is None else 2):
            orders = list(self._lessons(batch, ask, truths, span, deliver))
            self.shared_seconds += time.thread_time() - started
            for order in orders:
                self.pool.submit(*order)
            started = time.thread_time()
        self.is_whole = True

    def _spans(self, batch: Batch, answered: bool, copies: int = 1) -> Iterator[slice]:
        """Even parts of a batch, each small enough to travel with its answers."""
        n_answers = self.settings.trees * len(self.schema.classes.names) * answered
        row_bytes = copies * (12 * len(self.schema.attributes) + 6 + 4 * n_answers)
        most = max(1, min(self.settings.batch_size, self.pool.backend.batch_bytes // row_bytes))
        n = batch.labels.size
        size = -(-n // -(-n // most)) if n else 1
        return (slice(start, start + size) for start in range(0, n, size))

    def _lessons(
        self, batch: Batch, ask: Batch | None, truths: Array, span: slice, deliver: OnAnswers | None
    ) -> Iterator[_Order]:
        """The tasks that teach a span: its rows, and between them the changes of layout."""
        start = span.start
        for row, change in self.binner.reviews(batch.values, batch.labels[: span.stop], start):
            if row > start:
                yield self._lesson(batch, ask, truths, slice(start, row), deliver)
            if deliver:  # The change may come from this row's label, so ask before it.
                yield self._question(ask or batch, slice(row, row + 1), deliver)
                truths[row] = NO_LABEL
            self._check_cap(change)
            self._fill_ranges(change.ranges)
            self.binner.layout, start = change.layout, row
            yield grove.relayout_task(change), None
        yield self._lesson(batch, ask, truths, slice(start, span.stop), deliver)

    def _lesson(
        self, batch: Batch, ask: Batch | None, truths: Array, span: slice, deliver: OnAnswers | None
    ) -> _Order:
        assert batch.weights is not None
        values, labels, units, truths = batch.values, batch.labels, batch.weights, truths[span]
        if ask is not None:  # Rows to predict and rows to learn take turns.
            values = _alternate(ask.values[:, span], values[:, span])
            nothing = np.full_like(truths, NO_LABEL)
            labels, truths = _alternate(nothing, labels[span]), _alternate(truths, nothing)
            units, span = units[span].repeat(2), slice(None)
        arrays = self.binner.rows(values, labels, units, span)._asdict()
        if not (deliver or self.vote_rate):
            return Task(grove.LEARN, arrays, changes_state=True), None
        shape = (truths.size, self.binner.layout.n_classes)
        done = functools.partial(self._vote, arrays, self.vote_rate, truths, deliver)
        return Task(grove.PREDICT_THEN_LEARN, arrays, None, shape, changes_state=True), done

    def _question(self, batch: Batch, span: slice, deliver: OnAnswers) -> _Order:
        units = np.empty(batch.labels.size, np.uint16)
        rows = self.binner.rows(batch.values, batch.labels, units, span)
        shape, arrays = (rows.labels.size, self.binner.layout.n_classes), rows._asdict()
        done = functools.partial(self._vote, arrays, 0.0, rows.labels, deliver)
        return Task(grove.PREDICT, arrays, None, shape), done

    def _vote(
        self,
        rows: dict[str, Array],
        rate: float,
        truths: Array,
        deliver: OnAnswers | None,
        answers: Array,
        replies: list[Any],
    ) -> None:
        started, probabilities = time.thread_time(), np.empty(answers.shape[1:])
        vote.combine(answers, self.weights, rows["labels"], rows["units"], rate, probabilities)
        self.shared_seconds += (time.thread_time() - started) * (rate > 0)
        if deliver:
            restarts = sorted((row, tree) for reply in replies for row, tree in reply)
            deliver(Answers(answers, probabilities, truths, restarts))

    def _units(self, batch: Batch) -> Array:
        units = np.full(batch.labels.size, UNIT, np.uint16)
        balanced = self.settings.class_weight == "balanced"
        if balanced or batch.weights is not None or self._totals[0]:
            self._totals[:2] += self.n_rows - self._totals[0]  # Earlier rows each weighed 1.
            n_more = 2 + len(self.schema.classes.names) - self._totals.size
            self._totals = np.append(self._totals, np.zeros(n_more))
            weights = np.ones(units.size) if batch.weights is None else batch.weights.copy()
            weighing.weigh(weights, batch.labels, self._totals, self.n_rows, balanced, units)
        return units

    def _fill_ranges(self, ranges: Array) -> None:
        if given := dict(map(parse_range, self.settings.ranges)):
            by_key = {key(name): span for name, span in given.items()}
            for span, attribute in zip(ranges, self.schema.attributes, strict=False):
                span[:] = by_key.get(key(attribute.name), by_key.get("*", np.nan))

    def _check_cap(self, change: Change) -> None:
        old, new = self.binner.layout, change.layout
        if new.n_classes > old.n_classes or new.nominal.size > old.nominal.size:
            cap, n_classes = self.settings.max_memory, len(self.schema.classes.names)
            if plant(self.settings, 0, change.layout).n_bytes > cap:
                least = plant(self.settings, 0, change.layout._replace(n_classes=n_classes)).n_bytes
                raise InputError(
                    f"--max-memory {format_size(cap)} cannot hold even a root; "
                    f"the minimum for this data is {least} bytes"
                )


def _alternate(first: Array, second: Array) -> Array:
    """One of each in turn, along the last axis."""
    return np.stack([first, second], axis=-1).reshape(*first.shape[:-1], 2 * first.shape[-1])
