"""Reading ahead on threads, in order and within a bound."""

import contextlib
import contextvars
import queue
import threading
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")
_IDLE_SECONDS = 0.1  # Seconds before the consumer gets a turn to do something else.


def prefetch(
    jobs: Iterator[Callable[[], T]], n_threads: int, closed: threading.Event
) -> Generator[T | None, None, None]:
    """Yield each job's result, and None whenever there has been nothing for a moment.

    One thread draws the jobs, which may block on a pipe, and `n_threads` do them.
    """
    results: queue.Queue[Future[T] | BaseException | None] = queue.Queue(n_threads + 1)
    threads = ThreadPoolExecutor(n_threads, "srmtds-parse")

    def put(item: Future[T] | BaseException | None) -> None:
        while not closed.is_set():
            with contextlib.suppress(queue.Full):
                return results.put(item, timeout=_IDLE_SECONDS)
        return None

    def draw() -> None:
        try:
            for job in jobs:
                put(threads.submit(job))
                if closed.is_set():
                    break
            put(None)
        except BaseException as error:
            put(error)

    context = contextvars.copy_context()  # With the helper threads.
    threading.Thread(target=context.run, args=[draw], name="srmtds-read", daemon=True).start()
    try:
        while True:
            try:
                item = results.get(timeout=_IDLE_SECONDS)
            except queue.Empty:
                yield None
                continue
            if item is None:
                return
            if isinstance(item, BaseException):
                raise item
            yield item.result()
    finally:
        closed.set()
        threads.shutdown(cancel_futures=True)
