"""Helper threads: they share the work on one batch that the coordinator would else do alone.

The caller waits for them, and so nothing changes its order. Outside `helper_threads`, as in a
`Model`, or with only one thread, the caller does the work itself.
"""

import contextlib
import contextvars
import queue
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

T = TypeVar("T")
Call = Callable[[], object]

_LEAST_CELLS = 50_000  # For one part. Handing over less would take longer than the work.


class _Call:
    """One call of `share`. It is lighter than futures, and wakes the caller only once."""

    def __init__(self, work: Callable[[range], Any], parts: list[range]) -> None:
        self.work, self.parts, self.done = work, parts, queue.SimpleQueue[None]()
        self.outcomes: dict[int, tuple[Any, BaseException | None, float]] = {}

    def do(self, number: int) -> None:
        started, result, error = time.thread_time(), None, None
        try:
            result = self.work(self.parts[number])
        except BaseException as raised:
            error = raised
        self.outcomes[number] = result, error, time.thread_time() - started
        if len(self.outcomes) == len(self.parts):
            self.done.put(None)


class _Helpers:
    def __init__(self, n_threads: int) -> None:
        self.n_threads, self._lock, self._is_open = n_threads, threading.Lock(), True
        self._parts = queue.SimpleQueue[tuple[_Call, int] | None]()
        self._threads: list[threading.Thread] = []

    def start(self, call: _Call) -> bool:
        """False if they have been closed, as a reading thread may find."""
        with self._lock:
            while self._is_open and len(self._threads) < len(call.parts):
                thread = threading.Thread(target=self._serve, name="srmtds-helper", daemon=True)
                thread.start()
                self._threads.append(thread)
            for number in range(len(call.parts) if self._is_open else 0):
                self._parts.put((call, number))
            return self._is_open

    def _serve(self) -> None:
        while part := self._parts.get():
            part[0].do(part[1])
            del part  # It holds a batch.

    def close(self) -> None:
        with self._lock:
            self._is_open = False
        for _ in self._threads:
            self._parts.put(None)
        for thread in self._threads:
            thread.join()


_helpers = contextvars.ContextVar[_Helpers | None]("helpers", default=None)
_own = threading.local()


@contextlib.contextmanager
def helper_threads(n_threads: int) -> Iterator[None]:
    with contextlib.closing(_Helpers(n_threads)) as helpers:
        token = _helpers.set(helpers)
        try:
            yield
        finally:
            _helpers.reset(token)


def share(work: Callable[[range], T], n_items: int, n_cells: int, step: int = 1) -> list[T]:
    """Call `work` on parts of `range(n_items)`, which start at multiples of `step`.

    `n_cells` is about how many numbers it goes through in all. It should release the GIL.
    """
    helpers = _helpers.get()
    n_parts = min(helpers.n_threads, n_items // step, n_cells // _LEAST_CELLS) if helpers else 1
    if helpers is None or n_parts < 2:
        return [work(range(n_items))]
    starts = [n_items * k // n_parts // step * step for k in range(n_parts)]
    if not helpers.start(call := _Call(work, list(map(range, starts, [*starts[1:], n_items])))):
        return [work(range(n_items))]
    call.done.get()
    results = []
    for number in range(n_parts):
        result, error, seconds = call.outcomes[number]
        if error:
            raise error
        results.append(result)
        _own.seconds = seconds_helped() + seconds
    return results


def shared(call_for: Callable[[range], Call], n_items: int, n_cells: int) -> Call:
    """One call for all items, which helpers share if there is enough work. See `share`."""
    if n_cells < 2 * _LEAST_CELLS:
        return call_for(range(n_items))
    return lambda: share(lambda part: call_for(part)(), n_items, n_cells)


def seconds_helped() -> float:
    """The CPU time that helpers have spent for this thread."""
    return getattr(_own, "seconds", 0.0)


def cpu_time() -> float:
    """Of this thread, and of its helpers."""
    return time.thread_time() + seconds_helped()
