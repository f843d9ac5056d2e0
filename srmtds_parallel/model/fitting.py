"""Training a fit's boosters on the workers.

The table goes to all of them in one work item, with a list of jobs for each. A worker answers after
a short while with what it has finished, and keeps the job that it is in the middle of. The jobs
that nobody has begun are then dealt out again. A replaced worker just begins its job anew.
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
        self.is_overdue: Callable[[], bool] = lambda: False

    def __call__(self, table: Table, jobs: Sequence[Job]) -> Steps[list[Trained]]:
        done, owners, seconds = dict[int, Trained](), dict[int, int](), [0.0] * len(jobs)
        arrays, call, begun = table.as_plain_arrays(), next(_CALLS), list[int]()
        while left := [at for at in range(len(jobs)) if at not in done]:
            lists = self._dealt(jobs, left, {at: owners[at] for at in begun})
            own = [[[at, jobs[at]] for at in each] for each in lists]
            firsts = [members.start for members in self._pool.assignments]
            if self.is_overdue():
                raise Abandoned
            with DeferredSignals():  # A handler may use the model, and so the pool.
                replies = self._pool.ask(WorkItem(FIT, arrays, [call, firsts, own]))
            begun = []
            for worker, (at, taken, trained) in (
                (w, x) for w, xs in enumerate(replies) for x in xs
            ):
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
        else:
            self._trial_seconds = sum(seconds)
        return [done[at] for at in range(len(jobs))]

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

    def work(self, item: WorkItem) -> list[tuple[int, float, Any]]:
        """Each job that it worked on, the CPU seconds, and its booster if it is finished."""
        call, firsts, lists = item.details
        table, end = Table.of_plain_arrays(dict(item.arrays)), time.monotonic() + _ROUND_SECONDS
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
