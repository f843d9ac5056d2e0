"""The back end without processes: workers run in the caller's thread, or in a thread each."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from .backend import UNNUMBERED
from .job import Array, Task
from .messages import Message
from .worker import Worker


class InlineBackend:
    depth = 1
    batch_bytes = 4 * 2**20
    can_lose_workers = False

    def __init__(self, n_threads: int = 1) -> None:
        self.n_workers = n_threads
        self._workers: dict[int, Worker] = {}
        self._threads = ThreadPoolExecutor(n_threads) if n_threads > 1 else None
        self._due: list[tuple[int, int, Task, Array | None]] = []
        self._staged: tuple[Task, Array | None] | None = None

    @property
    def job(self) -> Any:
        """The first worker's, for a caller that would drive it directly."""
        return self._workers[0].job

    def start(self, worker: int, units: range) -> None:
        self._workers[worker] = Worker(owns_process=False)

    def stage(self, sequence: int, task: Task, n_units: int) -> Array | None:
        shape = task.answer_shape
        arrays = {name: np.ascontiguousarray(array) for name, array in task.arrays.items()}
        task = task._replace(arrays=arrays)
        self._staged = task, None if shape is None else np.empty((n_units, *shape), np.float32)
        return self._staged[1]

    def send(self, worker: int, sequence: int) -> None:
        assert self._staged is not None
        self._due.append((worker, sequence, *self._staged))

    def replay(self, worker: int, task: Task) -> None:
        self._serve((worker, UNNUMBERED, task, None))

    def _serve(self, order: tuple[int, int, Task, Array | None]) -> tuple[int, Message]:
        number, sequence, task, answers = order
        worker = self._workers[number]
        own = None if answers is None else answers[worker.units.start : worker.units.stop]
        return number, {"sequence": sequence, "reply": worker.serve(task, own)}

    def wait(self, timeout: float) -> list[tuple[int, Message]]:
        due, self._due = self._due, []
        return list(self._threads.map(self._serve, due) if self._threads else map(self._serve, due))

    def finish(self, sequence: int) -> None:
        self._staged = None

    def close(self) -> None:
        if self._threads:
            self._threads.shutdown()
