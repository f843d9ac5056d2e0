"""Helper threads: they share the work on one batch that the coordinator would else do alone.

The caller waits for them, and so nothing changes its order. Outside `helper_threads`, as with
`--workers 0` or a `Model`, the caller does the work itself.
"""

import contextlib
import contextvars
import itertools
import threading
import time
from collections.abc import Callable, Iterator
from concurrent import futures
from typing import TypeVar

T = TypeVar("T")

_LEAST_CELLS = 40_000  # For one part. Handing over less would take longer than the work.

_pool = contextvars.ContextVar[tuple[futures.Executor, int] | None]("helpers", default=None)
_own = threading.local()


@contextlib.contextmanager
def helper_threads(n_threads: int) -> Iterator[None]:
    with futures.ThreadPoolExecutor(n_threads, "srmtds-helper") as executor:
        token = _pool.set((executor, n_threads) if n_threads > 1 else None)
        try:
            yield
        finally:
            _pool.reset(token)


def share(work: Callable[[range], T], n_items: int, n_cells: int, step: int = 1) -> list[T]:
    """Call `work` on parts of `range(n_items)`, which start at multiples of `step`.

    `n_cells` is about how many numbers it goes through in all. It should release the GIL.
    """
    executor, n_threads = _pool.get() or (None, 1)
    n_parts = min(n_threads, n_items // step, n_cells // _LEAST_CELLS)
    if executor is None or n_parts < 2:
        return [work(range(n_items))]

    def timed(part: range) -> tuple[T, float]:
        started = time.thread_time()
        return work(part), time.thread_time() - started

    starts = [n_items * k // n_parts // step * step for k in range(n_parts)]
    parts = itertools.starmap(range, itertools.pairwise([*starts, n_items]))
    pending = [executor.submit(timed, part) for part in parts]
    futures.wait(pending)  # Even if one fails, none may go on writing.
    results = [each.result() for each in pending]
    _own.seconds = seconds_helped() + sum(seconds for _, seconds in results)
    return [result for result, _ in results]


def seconds_helped() -> float:
    """The CPU time that helpers have spent for this thread."""
    return getattr(_own, "seconds", 0.0)


def cpu_time() -> float:
    """Of this thread, and of its helpers."""
    return time.thread_time() + seconds_helped()
