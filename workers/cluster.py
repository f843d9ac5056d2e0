"""The back end of a Dask cluster. Each worker is an actor; Dask does transport and security.

coordinator --> a thread for each link --(exchange)--> Host actor --> its own thread --> Worker
"""

import collections
import contextlib
import queue
import threading
import time
from collections.abc import Callable
from typing import Any

import distributed
import msgpack
import numpy as np

from .backend import UNNUMBERED
from .discovery import CONNECT_SECONDS, QUIET_SECONDS, ClusterError, Discovery, connect
from .host import Host
from .job import Array, WorkerError, WorkItem
from .logs import log, log_received
from .messages import Message, describe, message_for


class _Link(threading.Thread):
    """Carries one worker's messages, in order, until it is told to stop or the worker is lost."""

    def __init__(
        self,
        discovery: Discovery,
        address: str,
        setup: list[Any],
        deliver: Callable[[Message], None],
    ) -> None:
        super().__init__(name="srmtds-link", daemon=True)
        self.address, self.outbox, self.stopped = address, queue.SimpleQueue[bytes](), False
        self._discovery, self._client, self._deliver = discovery, discovery.client, deliver
        self.instance = discovery.instance_at(address)
        self._is_up = False  # From its first reply on, the pool times the worker.
        self.future = self._client.submit(Host, *setup, actor=True, workers=[address], pure=False)
        self.start()

    def _result(self, pending: Any) -> Any:
        started, has_warned = time.monotonic(), False
        while not self.stopped:
            with contextlib.suppress(TimeoutError):
                return pending.result(timeout=0.5)
            if self.address not in self._client.nthreads():
                break
            waited = 0 if self._is_up else time.monotonic() - started
            if waited > self._discovery.timeout:
                raise TimeoutError(f"it was busy with other work for {waited:.0f} s")
            if waited > QUIET_SECONDS and not has_warned:
                self._deliver({"warning": self._discovery.waiting_for(self.address)})
                has_warned = True
        raise ConnectionError("it has left the cluster")

    def run(self) -> None:
        with self._client.as_current():  # An actor's handle talks through the current client.
            try:
                self._carry(self._result(self.future))
            except Exception as error:
                if not self.stopped:
                    self._deliver({"death": f"was lost at {self.address} ({error})"})

    def _carry(self, host: Any) -> None:
        n_unanswered = 0
        while not self.stopped:
            messages = []
            with contextlib.suppress(queue.Empty):
                messages.append(self.outbox.get(block=not n_unanswered, timeout=0.2))
                while True:
                    messages.append(self.outbox.get_nowait())
            if n_unanswered := n_unanswered + len(messages):
                for reply in map(msgpack.unpackb, self._result(host.exchange(messages))):
                    n_unanswered -= "log" not in reply
                    self._is_up = True
                    self._deliver(reply)


class ClusterBackend:
    depth = 8
    batch_bytes = 32 * 2**20
    can_lose_workers = True

    def __init__(
        self,
        scheduler: Any,
        n_workers: int | None,
        n_members: int,
        preload: list[str],
        version: str,
        timeout: float,
        warn: Callable[[str], None],
    ) -> None:
        """`scheduler` is an address or a client. `preload` is `module:function`, then its input.

        No wait for a Dask worker lasts over `timeout` seconds, and `warn` is told of long ones.
        """
        self._links: dict[int, _Link] = {}
        self._client, self._owns_client = scheduler, isinstance(scheduler, str)
        self._setup = [*preload, log.getEffectiveLevel()]
        self._messages: queue.SimpleQueue[tuple[int, Message]] = queue.SimpleQueue()
        self._staged: dict[int, tuple[bytes, Array | None]] = {}
        self._members: dict[int, range] = {}
        if self._owns_client:
            self._client = connect(scheduler)
        package = preload[0].partition(".")[0]
        self._discovery = Discovery(self._client, package, version, timeout, warn)
        try:
            addresses = self._discovery.addresses()
        except BaseException:
            self.close()
            raise
        self.n_workers = n_workers or min(len(addresses), n_members)

    def start(self, worker: int, members: range) -> None:
        try:
            if old := self._links.pop(worker, None):
                self._discovery.give_up(old.instance)
                old.future.cancel()
            load = collections.Counter(link.address for link in self._links.values())
            address = min(self._discovery.addresses(), key=load.__getitem__)
            self._members[worker] = members
            self._links[worker] = _Link(
                self._discovery,
                address,
                self._setup,
                lambda message: self._messages.put((worker, message)),
            )
        except ClusterError as error:
            raise WorkerError(f"worker {worker} cannot start: {error}") from None
        except (OSError, distributed.client.ClosedClientError) as error:
            raise WorkerError(f"the Dask scheduler has gone: {error}") from None

    def stage(self, sequence: int, item: WorkItem, n_members: int) -> Array | None:
        shape, dtype = item.output_shape, item.output_dtype
        outputs = None if shape is None else np.empty((n_members, *shape), dtype)
        message = message_for(sequence, item, describe(item.arrays), shape and [dtype, *shape])
        self._staged[sequence] = msgpack.packb(message), outputs
        return outputs

    def send(self, worker: int, sequence: int) -> None:
        self._links[worker].outbox.put(self._staged[sequence][0])

    def replay(self, worker: int, item: WorkItem) -> None:
        message = message_for(UNNUMBERED, item, describe(item.arrays), None)
        self._links[worker].outbox.put(msgpack.packb(message))

    def wait(self, timeout: float) -> list[tuple[int, Message]]:
        messages: list[tuple[int, Message]] = []
        with contextlib.suppress(queue.Empty):
            while True:
                may_wait = timeout > 0 and not messages
                worker, message = self._messages.get(block=may_wait, timeout=timeout)
                if "log" in message:
                    log_received(worker, message)
                    continue
                if (
                    message.get("outputs")
                    and (outputs := self._staged[message["sequence"]][1]) is not None
                ):
                    own = outputs[self._members[worker].start : self._members[worker].stop]
                    own[...] = np.frombuffer(message["outputs"], own.dtype).reshape(own.shape)
                messages.append((worker, message))
        return messages

    def finish(self, sequence: int) -> None:
        del self._staged[sequence]

    def close(self) -> None:
        """Dask deletes an actor once its future is cancelled, or its client has gone."""
        for link in self._links.values():
            link.stopped = True
        for link in self._links.values():
            link.join(2)
            with contextlib.suppress(OSError, distributed.client.ClosedClientError):
                link.future.cancel()
        self._links.clear()
        if self._owns_client:
            self._client.close(timeout=CONNECT_SECONDS)
