"""The back end of a Dask cluster. Each worker is an actor; Dask does transport and security.

coordinator --> a thread for each link --(exchange)--> Host actor --> its own thread --> Worker
"""

import collections
import contextlib
import logging
import queue
import threading
import time
from typing import Any

import distributed
import msgpack
import numpy as np

from .backend import UNNUMBERED
from .host import Host
from .job import Array, Task, WorkerError
from .logs import Receiver
from .messages import Message, describe, message_for

_CONNECT_SECONDS = 5
_SECONDS_FOR_A_WORKER = 5  # A cluster may be starting, or restarting a worker.


class ClusterError(ValueError):
    """The cluster cannot be used as it is."""


def _addresses(client: Any) -> list[str]:
    return sorted(client.nthreads())


def _await_addresses(client: Any, but: set[str]) -> list[str]:
    deadline = time.monotonic() + _SECONDS_FOR_A_WORKER
    while (
        not (found := [a for a in _addresses(client) if a not in but])
        and time.monotonic() < deadline
    ):
        time.sleep(0.1)
    return found


def _check_versions(client: Any, addresses: list[str], package: str, version: str) -> None:
    def probe() -> str | None:  # Nested, so that it travels whole to a worker without this package.
        import importlib

        try:
            return str(importlib.import_module(package).__version__)
        except ImportError:
            return None

    for address, found in client.run(probe, workers=addresses).items():
        if found != version:
            has = f"has version {found} of" if found else "cannot import"
            raise ClusterError(
                f"the Dask worker {address} {has} {package}; install {version} there"
            )


class _Link(threading.Thread):
    """Carries one worker's messages, in order, until it is told to stop or the worker is lost."""

    def __init__(self, client: Any, address: str, worker: int, setup: Any, news: Any) -> None:
        super().__init__(name=f"srmtds-link-{worker}", daemon=True)
        self.address, self.outbox, self.stopped = address, queue.SimpleQueue[bytes](), False
        self._client, self._worker, self._news = client, worker, news
        self.future = client.submit(Host, *setup, actor=True, workers=[address], pure=False)
        self.start()

    def _result(self, pending: Any) -> Any:
        while not self.stopped:
            with contextlib.suppress(TimeoutError):
                return pending.result(timeout=0.5)
            if self.address not in _addresses(self._client):
                break
        raise ConnectionError("it has left the cluster")

    def run(self) -> None:
        with self._client.as_current():  # An actor's handle talks through the current client.
            self._carry()

    def _carry(self) -> None:
        try:
            host, n_owed = self._result(self.future), 0
            while not self.stopped:
                messages = []
                with contextlib.suppress(queue.Empty):
                    messages.append(self.outbox.get(block=not n_owed, timeout=0.2))
                    while True:
                        messages.append(self.outbox.get_nowait())
                if n_owed := n_owed + len(messages):
                    for reply in map(msgpack.unpackb, self._result(host.exchange(messages))):
                        n_owed -= "log" not in reply
                        self._news.put((self._worker, reply))
        except Exception as error:
            if not self.stopped:
                self._news.put((self._worker, {"death": f"was lost at {self.address} ({error})"}))


class ClusterBackend:
    depth = 8
    batch_bytes = 32 * 2**20
    can_lose_workers = True

    def __init__(
        self, scheduler: Any, n_workers: int | None, n_units: int, preload: list[str], version: str
    ) -> None:
        """`scheduler` is an address or a client. `preload` is `module:function`, then its input."""
        self._links: dict[int, _Link] = {}
        self._client, self._owns_client = scheduler, isinstance(scheduler, str)
        self._setup = [*preload, logging.getLogger("srmtds").getEffectiveLevel()]
        self._news: queue.SimpleQueue[tuple[int, Message]] = queue.SimpleQueue()
        self._staged: dict[int, tuple[bytes, Array | None]] = {}
        self._units: dict[int, range] = {}
        self._lost: set[str] = set()
        self._logs, self._version = Receiver(), (preload[0].partition(".")[0], version)
        try:
            if self._owns_client:
                self._client = distributed.Client(
                    scheduler,
                    timeout=_CONNECT_SECONDS,
                    set_as_default=False,
                    direct_to_workers=True,
                )
        except (OSError, ValueError, TypeError, RuntimeError) as error:
            raise ClusterError(f"cannot reach a Dask scheduler at {scheduler}: {error}") from None
        try:
            if not (addresses := _await_addresses(self._client, set())):
                raise ClusterError("the Dask cluster has no workers; start some with `dask worker`")
            _check_versions(self._client, addresses, *self._version)
        except BaseException:
            self.close()
            raise
        self.n_workers = n_workers or min(len(addresses), n_units)

    def start(self, worker: int, units: range) -> None:
        try:
            if old := self._links.pop(worker, None):
                self._lost.add(old.address)
                old.future.cancel()
            if not (addresses := _await_addresses(self._client, self._lost)):
                raise WorkerError(f"no Dask worker is left to take the place of worker {worker}")
            load = collections.Counter(link.address for link in self._links.values())
            address, self._units[worker] = min(addresses, key=load.__getitem__), units
            self._links[worker] = _Link(self._client, address, worker, self._setup, self._news)
        except (OSError, distributed.client.ClosedClientError) as error:
            raise WorkerError(f"the Dask scheduler has gone: {error}") from None

    def stage(self, sequence: int, task: Task, n_units: int) -> Array | None:
        shape = task.answer_shape
        answers = None if shape is None else np.empty((n_units, *shape), np.float32)
        message = message_for(sequence, task, describe(task.arrays), shape and list(shape))
        self._staged[sequence] = msgpack.packb(message), answers
        return answers

    def send(self, worker: int, sequence: int) -> None:
        self._links[worker].outbox.put(self._staged[sequence][0])

    def replay(self, worker: int, task: Task) -> None:
        message = message_for(UNNUMBERED, task, describe(task.arrays), None)
        self._links[worker].outbox.put(msgpack.packb(message))

    def wait(self, timeout: float) -> list[tuple[int, Message]]:
        news: list[tuple[int, Message]] = []
        with contextlib.suppress(queue.Empty):
            while True:
                worker, message = self._news.get(block=timeout > 0 and not news, timeout=timeout)
                if "log" in message:
                    self._logs.receive(worker, message)
                    continue
                if (
                    message.get("answers")
                    and (answers := self._staged[message["sequence"]][1]) is not None
                ):
                    own = answers[self._units[worker].start : self._units[worker].stop]
                    own[...] = np.frombuffer(message["answers"], np.float32).reshape(own.shape)
                news.append((worker, message))
        return news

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
        self._logs.close()
        if self._owns_client:
            self._client.close(timeout=_CONNECT_SECONDS)
