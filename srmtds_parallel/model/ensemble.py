"""The ensemble: the part of a model that stays with the coordinator, and drives the trees."""

import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._layer import Backend, Policy, Pool, Task
from .._values import format_size
from ..errors import InputError
from ..settings import LEARNER, Settings
from ..streams.schema import Batch, Schema
from ..trees import vote
from ..trees.binning import Binner
from ..trees.layout import UNIT, Array, Change, Rows
from . import grove
from .learners import plant
from .saved import Saved


class Answers(NamedTuple):
    """Class probabilities for `n` rows. `trees` is valid only during the call that delivers it."""

    trees: Array  # float32 (trees, n, classes)
    vote: Array  # float64 (n, classes)
    labels: Array  # int32 (n,): as they were given


OnAnswers = Callable[[Answers], None]


def warm_up() -> None:
    """Load the kernels that run once for all trees, so that no measured time includes that."""
    binner, values = Binner(), np.zeros((1, 1))
    binner.add_attributes([False])
    for _, change in binner.reviews(values, np.zeros(1, np.int32)):
        binner.layout = change.layout
    binner.rows(values, np.zeros(1, np.int32), np.zeros(1, np.uint16))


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
        self.weights, self.is_whole = np.ones(settings.trees), True
        # The CPU time of learning work that is done once for all trees, then that of each tree.
        self.shared_seconds, *own = [*seconds, *[0.0] * (settings.trees + 1)]
        states = None
        if start is not None:
            self.binner.layout, self.binner.watch = start.layout, start.watch
            pairs = zip(start.trees, own, strict=False)
            states = [grove.pack_state(tree, start.layout, taken) for tree, taken in pairs]
        policy = Policy(settings.max_restarts, settings.worker_timeout)
        spec = settings.as_dict(LEARNER)
        self.pool = Pool(backend, grove.ENTRY, spec, settings.trees, states, policy)

    def snapshot(self) -> tuple[Saved, list[float]]:
        """The model after all rows so far, and the CPU seconds that it has taken."""
        states = [grove.unpack_state(state, self.settings) for state in self.pool.snapshot()]
        trees, seconds = [state[0] for state in states], [state[2] for state in states]
        model = Saved(self.settings, self.schema, self.binner.layout, self.binner.watch, trees)
        return model, [self.shared_seconds, *seconds]

    @property
    def n_rows(self) -> int:
        return int(self.binner.watch.clock["n_rows"][0])

    def learn(self, batch: Batch) -> None:
        self.is_whole = False  # A batch that fails halfway leaves nothing fit to be saved.
        for part in self._parts(batch, answered=False):
            started = time.thread_time()
            tasks = list(self._lessons(part))
            self.shared_seconds += time.thread_time() - started
            for task in tasks:
                self.pool.submit(task)
        self.is_whole = True

    def predict(self, batch: Batch, deliver: OnAnswers) -> None:
        for part in self._parts(batch, answered=True):
            shape = (part.labels.size, self.binner.layout.n_classes)

            def done(answers: Array | None, _: Any, labels: Array = part.labels) -> None:
                assert answers is not None
                probabilities = np.empty(answers.shape[1:])
                vote.average(answers, self.weights, probabilities)
                deliver(Answers(answers, probabilities, labels))

            self.pool.submit(Task(grove.PREDICT, self._rows(part)._asdict(), None, shape), done)

    def describe_trees(self) -> list[dict[str, Any]]:
        replies = zip(self.pool.shares, self.pool.ask(grove.DESCRIBE), strict=True)
        return [
            {"tree": number, "worker": worker} | description
            for worker, (numbers, descriptions) in enumerate(replies)
            for number, description in zip(numbers, descriptions, strict=True)
        ]

    def _parts(self, batch: Batch, answered: bool) -> Iterator[Batch]:
        """Even parts of a batch, each small enough to travel with its answers."""
        n_answers = self.settings.trees * len(self.schema.classes.names) * answered
        row_bytes = 12 * len(batch.values) + 6 + 4 * n_answers
        most = max(1, min(self.settings.batch_size, self.pool.backend.batch_bytes // row_bytes))
        n = batch.labels.size
        size = -(-n // -(-n // most)) if n else 1
        for start in range(0, n, size):
            part = batch.part(start, start + size)
            yield part._replace(values=np.ascontiguousarray(part.values))

    def _lessons(self, batch: Batch) -> Iterator[Task]:
        """The tasks that teach a batch: its rows, and between them the changes of layout."""
        self.binner.add_attributes([a.categories is not None for a in self.schema.attributes])
        start = 0
        for row, change in self.binner.reviews(batch.values, batch.labels):
            if row > start:
                yield self._lesson(batch.part(start, row))
            self._check_cap(change)
            self.binner.layout, start = change.layout, row
            yield grove.relayout_task(change)
        yield self._lesson(batch.part(start, batch.labels.size))

    def _lesson(self, batch: Batch) -> Task:
        return Task(grove.LEARN, self._rows(batch)._asdict(), changes_state=True)

    def _rows(self, batch: Batch) -> Rows:
        units = np.full(batch.labels.size, UNIT, np.uint16)
        return self.binner.rows(batch.values, batch.labels, units)

    def _check_cap(self, change: Change) -> None:
        if change.layout.n_classes > self.binner.layout.n_classes:
            cap, n_classes = self.settings.max_memory, len(self.schema.classes.names)
            if plant(self.settings, 0, change.layout).n_bytes > cap:
                least = plant(self.settings, 0, change.layout._replace(n_classes=n_classes)).n_bytes
                raise InputError(
                    f"--max-memory {format_size(cap)} cannot hold even a root; "
                    f"the minimum for this data is {least} bytes"
                )
