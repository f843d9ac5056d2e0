"""The back end without processes: workers run in the caller's thread, or in a thread each."""

import math
import os
import threading
from concurrent import futures
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from .backend import UNNUMBERED
from .job import Array, WorkItem
from .messages import Message
from .ring import ALIGNMENT
from .worker import Worker

# A worker, a sequence number, a work item and its outputs.
_Call = tuple[int, int, WorkItem, Array | None]


def _aligned(shape: tuple[int, ...], dtype: Any) -> Array:
    """A large array starts a cache line, as those in the ring do."""
    n_bytes = math.prod(shape) * np.dtype(dtype).itemsize
    if n_bytes < 4096:
        return np.empty(shape, dtype)
    raw = np.empty(n_bytes + ALIGNMENT, np.uint8)
    return np.ndarray(shape, dtype, raw, -raw.ctypes.data % ALIGNMENT)


class InlineBackend:
    depth = 1
    batch_bytes = 32 * 2**20 - 2**16  # glibc would take fresh pages for each larger array.
    can_lose_workers = False

    def __init__(self, n_threads: int = 1) -> None:
        self.n_workers = n_threads
        self._workers: dict[int, Worker] = {}
        self._executors: dict[int, ThreadPoolExecutor] = {}  # By process: threads do not fork.
        self._due: list[_Call] = []
        self._staged: tuple[WorkItem, Array | None] | None = None

    @property
    def jobs(self) -> list[Any]:
        """Each worker's job, for a caller that would drive them directly."""
        return [worker.job for worker in self._workers.values()]

    def start(self, worker: int, members: range) -> None:
        self._workers[worker] = Worker(owns_process=False)

    def stage(self, sequence: int, item: WorkItem, n_members: int) -> Array | None:
        shape = item.output_shape
        arrays = {name: np.ascontiguousarray(array) for name, array in item.arrays.items()}
        if item.fill:
            item.fill(arrays := arrays | {n: _aligned(*kind) for n, kind in item.derived.items()})
        item = item._replace(arrays=arrays)
        outputs = None if shape is None else np.empty((n_members, *shape), item.output_dtype)
        self._staged = item, outputs
        return outputs

    def send(self, worker: int, sequence: int) -> None:
        assert self._staged is not None
        self._due.append((worker, sequence, *self._staged))

    def replay(self, worker: int, item: WorkItem) -> None:
        self._serve((worker, UNNUMBERED, item, None))

    def _serve(self, call: _Call) -> tuple[int, Message]:
        number, sequence, item, outputs = call
        worker = self._workers[number]
        own = None if outputs is None else outputs[worker.members.start : worker.members.stop]
        return number, {"sequence": sequence} | worker.serve(item, own)

    def wait(self, timeout: float) -> list[tuple[int, Message]]:
        due, self._due = self._due, []
        if len(due) < 2:
            return list(map(self._serve, due))
        if os.getpid() not in self._executors:
            self._executors = {os.getpid(): ThreadPoolExecutor(self.n_workers, "srmtds-worker")}
        started, own = [], []
        try:
            for call in due:
                try:
                    started.append(self._executors[os.getpid()].submit(self._serve, call))
                except RuntimeError:
                    if threading.main_thread().is_alive():
                        raise
                    own.append(self._serve(call))  # Executors refuse work once Python is exiting.
        finally:
            futures.wait(started)
        return own + [future.result() for future in started]

    def finish(self, sequence: int) -> None:
        self._staged = None

    def close(self) -> None:
        if executor := self._executors.pop(os.getpid(), None):
            executor.shutdown()
