"""Helper threads: they share the work on one batch that the caller would else do alone.

The caller waits for its shares, and so nothing changes its order. Only `Background` work goes on
beside it. Outside `helper_threads`, or with only one thread, the caller does all the work itself.
"""

import collections
import contextlib
import contextvars
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeVar

T = TypeVar("T")
CELLS_OF_A_PREDICTION = 100  # The work for one row.
_LEAST_CELLS = 50_000  # For one part. Handing over less would take longer than the work.
_own = threading.local()


class _Helpers(NamedTuple):
    executor: Any
    n_threads: int
    background: Any  # An executor of its own, so that no share waits for long work.
    is_closed: threading.Event


_helpers = contextvars.ContextVar[_Helpers | None]("helpers", default=None)


@contextlib.contextmanager
def helper_threads(n_threads: int) -> Iterator[None]:
    from concurrent.futures import ThreadPoolExecutor  # It loads `logging`, which --help need not.

    with (
        ThreadPoolExecutor(n_threads, "srmtds-helper") as executor,
        ThreadPoolExecutor(n_threads, "srmtds-background") as background,
    ):
        token = _helpers.set(own := _Helpers(executor, n_threads, background, threading.Event()))
        try:
            yield
        finally:
            own.is_closed.set()
            _helpers.reset(token)


def has_helpers() -> bool:
    return (helpers := _helpers.get()) is not None and helpers.n_threads > 1


class Background:
    """Goes through `steps` while the caller goes on, for one that `has_helpers`.

    `wait` must come before any use of what they touch.
    """

    def __init__(self, steps: Iterator[object]) -> None:
        helpers = _helpers.get()
        assert helpers is not None
        self._steps, self._seconds, self._counted = steps, 0.0, 0.0
        self._future = helpers.background.submit(self._take_steps, helpers.is_closed)

    def _take_steps(self, is_closed: threading.Event) -> None:
        started = time.thread_time()
        for _ in self._steps:
            self._seconds = time.thread_time() - started
            if is_closed.is_set():
                return
        self._seconds = time.thread_time() - started

    def count_seconds(self) -> None:
        """Add its time so far to the caller's `seconds_helped`."""
        earlier, self._counted = self._counted, self._seconds
        _own.seconds = seconds_helped() + self._counted - earlier

    def wait(self) -> None:
        self._future.result()
        self.count_seconds()
        collections.deque(self._steps, 0)  # Any that were left when the helpers ended.


def share(work: Callable[[range], T], n_items: int, n_cells: int, step: int = 1) -> list[T]:
    """Call `work` on parts of `range(n_items)`, which start at multiples of `step`.

    `n_cells` is about how many numbers it goes through in all. It should release the GIL.
    """
    executor, n_threads, *_ = _helpers.get() or (None, 1)
    n_parts = min(n_threads, n_items // step, n_cells // _LEAST_CELLS)
    if executor is None or n_parts < 2:
        return [work(range(n_items))]

    def timed(part: range) -> tuple[T, float]:
        started = time.thread_time()
        return work(part), time.thread_time() - started

    starts = [n_items * k // n_parts // step * step for k in range(n_parts)]
    parts, started = list(map(range, starts, [*starts[1:], n_items])), []
    with contextlib.suppress(RuntimeError):  # It has been shut down, as a reading thread may find.
        for part in parts:
            started.append(executor.submit(timed, part))
    for future in started:
        future.exception()  # All must have ended before one's error is raised.
    _own.seconds = seconds_helped() + sum(future.result()[1] for future in started)
    return [*(future.result()[0] for future in started), *map(work, parts[len(started) :])]


def shared(
    call_for: Callable[[range], Callable[[], object]], n_items: int, n_cells: int
) -> Callable[[], object]:
    """One call for all items, which helpers share if there is enough work. See `share`."""
    if n_cells < 2 * _LEAST_CELLS:
        return call_for(range(n_items))
    return lambda: share(lambda part: call_for(part)(), n_items, n_cells)


def seconds_helped() -> float:
    """The CPU time that helpers have spent for this thread."""
    return getattr(_own, "seconds", 0.0)


def cpu_time() -> float:
    """The CPU seconds of this thread and its helpers."""
    return time.thread_time() + seconds_helped()
