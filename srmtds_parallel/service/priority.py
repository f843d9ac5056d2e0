"""Letting predictions go first, before the threads that take labels and new models.

Each of a prediction's kernels lets go of Python's lock, and a busy thread that takes it keeps it
for milliseconds. So those threads work in short steps, and give way between them.
"""

import threading
import time
from collections.abc import Iterable, Iterator
from typing import TypeVar

T = TypeVar("T")

_LONGEST_WAIT = 0.002  # The prediction may itself be waiting for the thread.


class Priority:
    def __init__(self) -> None:
        self.answering = threading.RLock()  # The event loop holds it while it serves a request.

    def give_way(self) -> None:
        time.sleep(0)  # This hands Python's lock to any thread that waits for it.
        if self.answering.acquire(timeout=_LONGEST_WAIT):
            self.answering.release()

    def paced(self, steps: Iterable[T]) -> Iterator[T]:
        """The steps, with a chance for predictions between any two."""
        for number, step in enumerate(steps):
            if number:
                self.give_way()
            yield step
