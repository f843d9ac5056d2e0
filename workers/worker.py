"""A worker: one job and its memory watch. Every back end runs this same class."""

import logging
import mmap
import os
import socket
import traceback
from typing import Any

from .job import Array, Job, Task, find_job
from .logs import Sender
from .memory import MemoryWatch
from .messages import Channel, Message, array_at

# The modes that a worker handles itself.
OPEN, SNAPSHOT, HEALTH = "open", "snapshot", "health"

log = logging.getLogger("srmtds")


class Worker:
    job: Job
    _watch: MemoryWatch
    units: range

    def __init__(self, owns_process: bool) -> None:
        self._owns_process = owns_process

    def serve(self, task: Task, answers: Array | None) -> Any:
        """Do a task. `answers` has room for this worker's units."""
        if task.mode == OPEN:
            return self._open(**task.details)
        if task.mode == SNAPSHOT:
            return self.job.snapshot()
        if task.mode == HEALTH:
            peak, pressure = self._watch.peak, self._watch.pressure
            return {"pid": os.getpid(), "peak_memory_bytes": peak, "memory_pressure": pressure}
        reply = self.job.handle(task, answers)
        self._watch.check()
        return reply

    def _open(self, entry: str, spec: Any, units: list[int], states: Any, margin: int) -> int:
        self.units = range(*units)
        self.job = find_job(entry)(spec, self.units)
        self._watch = MemoryWatch(self.job, margin, may_shed=self._owns_process)
        if states is not None:
            self.job.restore(states)
        log.debug("process %d has started on %s", os.getpid(), list(self.units))
        return os.getpid()

    def answer(self, message: Message, ring: Any, answers: Array | None) -> Message:
        """Do the task in a message, and say how it went."""
        try:
            arrays = {name: array_at(place, ring) for name, place in message["arrays"].items()}
            task = Task(message["mode"], arrays, message["details"])
            return {"sequence": message["sequence"], "reply": self.serve(task, answers)}
        except Exception:
            return {"error": traceback.format_exc()}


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
                answers = array_at(message["answers"], ring)[worker.units.start : worker.units.stop]
            channel.send(worker.answer(message, ring, answers))
