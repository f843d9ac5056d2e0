"""A worker: one job and its memory monitor. Every back end runs this same class."""

import contextlib
import mmap
import os
import socket
import traceback
from collections.abc import Sequence
from typing import Any

from . import snapshots
from .job import Array, Job, WorkItem, resolve
from .logs import Sender, log
from .memory import MemoryMonitor, return_freed_memory
from .messages import Channel, Message, array_at

# The modes that a worker handles itself.
OPEN, SNAPSHOT, HEALTH = "open", "snapshot", "health"
# Where CPUs are too few, the coordinator's threads go first, since all workers wait on them.
_NICENESS = 3


class Worker:
    job: Job
    _monitor: MemoryMonitor
    members: range

    def __init__(self, owns_process: bool, own_slots: Sequence[int] = ()) -> None:
        self._owns_process, self._slots = owns_process, own_slots

    def serve(self, item: WorkItem, outputs: Array | None) -> Message:
        """Do a work item, and return its `reply`. `outputs` has room for this worker's members."""
        if item.mode == OPEN:
            return {"reply": self._open(**item.details)}
        if item.mode == SNAPSHOT:
            return {"reply": self._snapshot(item.details)}
        if item.mode == HEALTH:
            warning = None if self._owns_process else self._monitor.check(surely=True)
            peak, pressure = self._monitor.peak, self._monitor.pressure
            health = {"pid": os.getpid(), "peak_memory_bytes": peak, "memory_pressure": pressure}
            return {"reply": health, "warning": warning}
        return {"reply": self.job.handle(item, outputs), "warning": self._monitor.check()}

    def _snapshot(self, slot: int | None) -> Message:
        """`states` is the number of the snapshot slot, if they could be left there."""
        states = self.job.snapshot(copies=not self._owns_process)
        if slot is not None and self._slots:
            with contextlib.suppress(OSError):  # A limit on the size of files holds here too.
                snapshots.put(self._slots[slot], states)
                return {"states": slot, "n_bytes": _n_bytes(states)}
        return {"states": states, "n_bytes": _n_bytes(states)}

    def _open(self, entry: str, spec: Any, members: list[int], states: Any, margin: int) -> int:
        self.members = range(*members)
        self.job = resolve(entry)(spec, self.members)
        self._monitor = MemoryMonitor(self.job, margin, may_shrink=self._owns_process)
        if states is not None:
            found = snapshots.take(self._slots[states]) if isinstance(states, int) else states
            self.job.restore(found)
        log.debug("process %d has started on %s", os.getpid(), list(self.members))
        return os.getpid()

    def answer(self, message: Message, ring: Any, outputs: Array | None) -> Message:
        """Do the item in a message, and say how it went."""
        try:
            arrays = {name: array_at(place, ring) for name, place in message["arrays"].items()}
            item = WorkItem(message["mode"], arrays, message["details"])
            return {"sequence": message["sequence"]} | self.serve(item, outputs)
        except Exception:
            return {"error": traceback.format_exc()}


def _n_bytes(item: Any) -> int:
    """The size of the binary data in a snapshot."""
    if isinstance(item, dict):
        item = list(item.values())
    if isinstance(item, list):
        return sum(map(_n_bytes, item))
    return len(item) if isinstance(item, bytes | memoryview) else 0


def work(descriptors: list[int], log_level: int) -> None:
    """A worker process's whole life: serve until the coordinator goes."""
    with contextlib.suppress(OSError):
        os.nice(_NICENESS)
    socket_descriptor, ring_descriptor, *own_slots = descriptors
    channel = Channel(socket.socket(fileno=socket_descriptor))
    ring = mmap.mmap(ring_descriptor, 0)
    log.addHandler(Sender(channel.send))
    log.setLevel(log_level)
    log.propagate = False
    worker = Worker(owns_process=True, own_slots=own_slots)
    while (messages := channel.receive()) is not None:
        for message in messages:
            outputs = None
            if message["outputs"] is not None:
                own = slice(worker.members.start, worker.members.stop)
                outputs = array_at(message["outputs"], ring)[own]
            channel.send(worker.answer(message, ring, outputs))
            if message["mode"] == SNAPSHOT:
                return_freed_memory()
