"""A worker: one job and its memory monitor. Every back end runs this same class."""

import mmap
import os
import socket
import traceback
from typing import Any

from .job import Array, Job, Task, resolve
from .logs import Sender, log
from .memory import MemoryMonitor, return_freed_memory
from .messages import Channel, Message, array_at

# The modes that a worker handles itself.
OPEN, SNAPSHOT, HEALTH = "open", "snapshot", "health"


class Worker:
    job: Job
    _monitor: MemoryMonitor
    members: range

    def __init__(self, owns_process: bool) -> None:
        self._owns_process = owns_process

    def serve(self, task: Task, answers: Array | None) -> Message:
        """Do a task, and return its `reply`. `answers` has room for this worker's members."""
        if task.mode == OPEN:
            return {"reply": self._open(**task.details)}
        if task.mode == SNAPSHOT:
            states = self.job.snapshot()
            return {"reply": {"states": states, "n_bytes": _n_bytes(states)}}
        if task.mode == HEALTH:
            warning = None if self._owns_process else self._monitor.check(surely=True)
            peak, pressure = self._monitor.peak, self._monitor.pressure
            health = {"pid": os.getpid(), "peak_memory_bytes": peak, "memory_pressure": pressure}
            return {"reply": health, "warning": warning}
        return {"reply": self.job.handle(task, answers), "warning": self._monitor.check()}

    def _open(self, entry: str, spec: Any, members: list[int], states: Any, margin: int) -> int:
        self.members = range(*members)
        self.job = resolve(entry)(spec, self.members)
        self._monitor = MemoryMonitor(self.job, margin, may_shed=self._owns_process)
        if states is not None:
            self.job.restore(states)
        log.debug("process %d has started on %s", os.getpid(), list(self.members))
        return os.getpid()

    def answer(self, message: Message, ring: Any, answers: Array | None) -> Message:
        """Do the task in a message, and say how it went."""
        try:
            arrays = {name: array_at(place, ring) for name, place in message["arrays"].items()}
            task = Task(message["mode"], arrays, message["details"])
            return {"sequence": message["sequence"]} | self.serve(task, answers)
        except Exception:
            return {"error": traceback.format_exc()}


def _n_bytes(item: Any) -> int:
    """Of the binary data in a snapshot."""
    if isinstance(item, dict):
        item = list(item.values())
    if isinstance(item, list):
        return sum(map(_n_bytes, item))
    return len(item) if isinstance(item, bytes) else 0


def work(socket_descriptor: int, ring_descriptor: int, log_level: int) -> None:
    """A worker process's whole life: serve until the coordinator goes."""
    channel = Channel(socket.socket(fileno=socket_descriptor))
    ring = mmap.mmap(ring_descriptor, 0)
    log.addHandler(Sender(channel.send))
    log.setLevel(log_level)
    log.propagate = False
    worker = Worker(owns_process=True)
    while (messages := channel.receive()) is not None:
        for message in messages:
            answers = None
            if message["answers"] is not None:
                answers = array_at(message["answers"], ring)[
                    worker.members.start : worker.members.stop
                ]
            channel.send(worker.answer(message, ring, answers))
            if message["mode"] == SNAPSHOT:
                return_freed_memory()
