"""The back end of processes on this machine.

coordinator --batch--> ring slot --> every worker
     ^                    |              |
     `------outputs-------'<-------------'        and one socket each for "go" and "done"
"""

import math
import os
import select
import signal
import socket

import numpy as np

from .backend import UNNUMBERED
from .forkserver import ForkServer
from .job import Array, WorkItem
from .logs import log, log_received
from .messages import Channel, Message, array_at, describe, message_for
from .ring import N_SLOTS, Ring, memfd
from .snapshots import N_SNAPSHOT_SLOTS


class LocalBackend:
    depth = N_SLOTS
    can_lose_workers = True

    def __init__(self, server: ForkServer, n_workers: int, slot_bytes: int) -> None:
        self.n_workers, self.batch_bytes = n_workers, slot_bytes
        self._server, self._ring = server, Ring(slot_bytes)
        self._channels: dict[int, Channel] = {}
        self._snapshot_slots: dict[int, list[int]] = {}
        has_spare_descriptors = 2 * (1 + N_SNAPSHOT_SLOTS) * n_workers <= os.sysconf("SC_OPEN_MAX")
        self._n_snapshot_slots = N_SNAPSHOT_SLOTS if has_spare_descriptors else 0
        self._staged: dict[int, Message] = {}

    def start(self, worker: int, members: range) -> None:
        ours, theirs = socket.socketpair()
        with theirs:
            level = log.getEffectiveLevel()
            slots = self._snapshot_slots.setdefault(worker, [])
            while len(slots) < self._n_snapshot_slots:
                slots.append(memfd(b"srmtds-snapshot"))
            self._server.fork(worker, [theirs.fileno(), self._ring.descriptor, *slots], level)
        ours.setblocking(False)  # A worker may be sending a snapshot while we are sending to it.
        self._channels[worker] = Channel(ours)

    def stage(self, sequence: int, item: WorkItem, n_members: int) -> Array | None:
        shape = (n_members, *item.output_shape) if item.output_shape else None
        kinds = {name: (a.shape, a.dtype) for name, a in item.arrays.items()} | dict(item.derived)
        sizes = [math.prod(size) * np.dtype(dtype).itemsize for size, dtype in kinds.values()]
        *offsets, free = self._ring.offsets(sequence, sizes)
        n_bytes = np.dtype(item.output_dtype).itemsize * math.prod(shape or [0])
        if self._ring.fits([*sizes, n_bytes]):
            places = zip(kinds.items(), offsets, strict=True)
            arrays = {name: [np.dtype(dtype).str, size, at] for (name, (size, dtype)), at in places}
            _write(item, {name: array_at(each, self._ring.memory) for name, each in arrays.items()})
        elif shape:
            raise ValueError("a batch and its outputs must fit one slot of the ring")
        else:
            arrays = describe(item.arrays)
        outputs = [item.output_dtype, shape, free] if shape else None
        self._staged[sequence] = message_for(sequence, item, arrays, outputs)
        return array_at(outputs, self._ring.memory) if outputs else None

    def send(self, worker: int, sequence: int) -> None:
        self._channels[worker].send(self._staged[sequence])

    def replay(self, worker: int, item: WorkItem) -> None:
        self._channels[worker].send(message_for(UNNUMBERED, item, describe(item.arrays), None))

    def wait(self, timeout: float) -> list[tuple[int, Message]]:
        poll, workers = select.poll(), {}
        for worker, channel in self._channels.items():
            poll.register(channel.socket, select.POLLIN | (select.POLLOUT if channel.unsent else 0))
            workers[channel.socket.fileno()] = worker
        messages = []
        for descriptor, events in poll.poll(1000 * timeout):
            worker = workers[descriptor]
            self._channels[worker].flush()
            if events != select.POLLOUT:
                messages += [(worker, message) for message in self._receive(worker)]
        return messages

    def _receive(self, worker: int) -> list[Message]:
        messages = self._channels[worker].receive()
        if messages is None:
            self._channels.pop(worker).socket.close()
            return [{"death": _cause(self._server.reap(worker))}]
        for message in messages:
            if "log" in message:
                log_received(worker, message)
        return [message for message in messages if "log" not in message]

    def finish(self, sequence: int) -> None:
        del self._staged[sequence]

    def close(self) -> None:
        for channel in self._channels.values():
            channel.socket.close()
        self._server.close()
        self._ring.close()
        while self._snapshot_slots:
            for slot in self._snapshot_slots.popitem()[1]:
                os.close(slot)


def _write(item: WorkItem, places: dict[str, Array]) -> None:
    if item.fill:
        item.fill(places)
    else:
        for name, array in item.arrays.items():
            places[name][...] = array


def _cause(exit_code: int) -> str:
    if exit_code >= 0:
        return f"exited with code {exit_code}"
    is_killed = -exit_code == signal.SIGKILL
    hint = " (by someone, or by the system for want of memory)" if is_killed else ""
    names = {number.value: number.name for number in signal.Signals}
    return f"was killed by {names.get(-exit_code, f'signal {-exit_code}')}{hint}"
