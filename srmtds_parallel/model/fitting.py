"""Training a fit's boosters on the workers.

The table goes to all of them once. In each round, every worker gets a list of jobs. It answers
after a short while with what it has finished, and keeps the job that it is in the middle of. The
jobs that nobody has begun are then dealt out again. A replaced worker gets the table again, and
begins its job anew.
"""

import itertools
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from ..refit.fitting import Steps
from ..refit.jobs import Job, Trained, training
from ..refit.keys import NONE
from ..refit.kinds import Kind
from ..refit.table import Table
from ..support.layer import Pool, WorkItem
from ..support.signals import DeferredSignals
from .file import codec

FIT = "fit"
_ROUND_SECONDS = 0.25
_CALLS = itertools.count()


class Abandoned(Exception):
    """A fit has been given up, since its run is to stop."""


class Timing(NamedTuple):
    worker: int
    seconds: float  # With a share of its kind's trials.


class PoolRunner:
    """A `refit.fitting.Runner`."""

    def __init__(self, pool: Pool) -> None:
        self._pool, self._trial_seconds = pool, 0.0
        self.timings: list[Timing] = []  # Of the latest final boosters.
        self.seconds = 0.0  # The CPU time of all jobs so far.
        self._sent: Table | None = None  # The table that all workers have.
        self.is_overdue: Callable[[], bool] = lambda: False

    def __call__(self, table: Table, jobs: Sequence[Job]) -> Steps[list[Trained]]:
        done, owners, seconds = dict[int, Trained](), dict[int, int](), [0.0] * len(jobs)
        call, begun = next(_CALLS), list[int]()
        while left := [at for at in range(len(jobs)) if at not in done]:
            lists = self._dealt(jobs, left, {at: owners[at] for at in begun})
            replies = self._round(table, call, [[[at, jobs[at]] for at in each] for each in lists])
            begun = []
            for worker, at, taken, trained in replies:
                owners[at], seconds[at] = worker, seconds[at] + taken
                if trained is None:
                    begun.append(at)
                else:
                    done[at] = codec.decode(trained, Trained.empty())
            yield
        self.seconds += sum(seconds)
        if jobs[0].fold == NONE:
            extra, self._trial_seconds = self._trial_seconds / len(jobs), 0.0
            self.timings = [Timing(owners[at], own + extra) for at, own in enumerate(seconds)]
            self._ask(WorkItem(FIT))
        else:
            self._trial_seconds = sum(seconds)
        return [done[at] for at in range(len(jobs))]

    def _ask(self, item: WorkItem) -> list[Any]:
        self._sent = None
        with DeferredSignals():  # A handler may use the model, and so the pool.
            return self._pool.ask(item)

    def _round(self, table: Table, call: int, lists: list[Any]) -> list[tuple[Any, ...]]:
        """The workers' replies, each after the number of its worker."""
        if self.is_overdue():
            raise Abandoned
        arrays = {} if table is self._sent else table.as_plain_arrays()
        firsts = [members.start for members in self._pool.assignments]
        replies = self._ask(WorkItem(FIT, arrays, [call, firsts, lists]))
        self._sent = None if None in replies else table
        return [(worker, *each) for worker, own in enumerate(replies) for each in own or ()]

    def _dealt(
        self, jobs: Sequence[Job], left: list[int], begun: dict[int, int]
    ) -> list[list[int]]:
        """The costliest first, each to the worker that has least."""
        lists: list[list[int]] = [[] for _ in self._pool.assignments]
        loads = [0.0] * len(lists)
        for at in sorted(left, key=lambda at: (at not in begun, -jobs[at].cost)):
            worker = begun.get(at, loads.index(min(loads)))
            lists[worker].append(at)
            loads[worker] += jobs[at].cost / (2 if at in begun else 1)
        return lists


class JobsOfAWorker:
    def __init__(self, first_member: int) -> None:
        self._first_member = first_member
        self._begun: dict[tuple[int, int], Steps[Trained]] = {}
        self._table: Table | None = None

    def work(self, item: WorkItem) -> list[tuple[int, float, Any]] | None:
        """Each job that it worked on, the CPU seconds, and its booster if it is finished.

        None if it lacks the table. An item without details tells it to let that go.
        """
        if item.arrays:
            self._table = Table.of_plain_arrays({k: x.copy() for k, x in item.arrays.items()})
        if not item.details or (table := self._table) is None:
            self._table = None
            return None
        (call, firsts, lists), end = item.details, time.monotonic() + _ROUND_SECONDS
        (begun, self._begun), replies = (self._begun, {}), list[tuple[int, float, Any]]()
        for at, (kind, *others) in lists[firsts.index(self._first_member)]:
            started = time.thread_time()
            steps = begun.get((call, at)) or training(table, Job(Kind(*kind), *others))
            try:
                next(steps)
                while time.monotonic() < end:
                    next(steps)
            except StopIteration as finished:
                replies.append((at, time.thread_time() - started, codec.encode(finished.value)))
            else:
                self._begun[call, at] = steps
                return [*replies, (at, time.thread_time() - started, None)]
        return replies
