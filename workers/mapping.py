"""A function of each of some items, worked out on a Dask cluster."""

import collections
import concurrent.futures
import contextlib
import importlib
import itertools
import pickle
import time
import warnings
from collections.abc import Callable, Generator, Iterable
from typing import Any

import distributed

from .discovery import Discovery, connect
from .job import WorkerError

_TASKS_FOR_A_WORKER = 2  # That are under way, or done and not yet taken.
_POLL_SECONDS = 0.2


def _call(reference: str, shared: bytes, item: bytes) -> Any:
    """The scheduler sees only bytes, and so needs none of the caller's classes."""
    module, name = reference.split(":")
    return getattr(importlib.import_module(module), name)(shared, pickle.loads(item))


def in_order(
    scheduler: str,
    reference: str,
    shared: bytes,
    items: Iterable[Any],
    version: str,
    timeout: float,
    warn: Callable[[str], None],
) -> Generator[Any, None, None]:
    """The results of the `module:function` at `reference`, which takes `shared` and an item.

    It gives None while it waits. Dask works a lost worker's items out again on another.
    """
    with connect(scheduler) as client:
        discovery = Discovery(client, reference.partition(".")[0], version, timeout, warn)
        n_at_once = _TASKS_FOR_A_WORKER * len(discovery.addresses())
        under_way, left = collections.deque[Any](), iter(items)
        try:
            # A task's result, unlike scattered data, outlives the workers that had it.
            with warnings.catch_warnings(action="ignore", category=UserWarning):  # Of its size.
                sent = client.submit(bytes, shared, pure=False)
            while True:
                for item in itertools.islice(left, n_at_once - len(under_way)):
                    under_way.append(
                        client.submit(_call, reference, sent, pickle.dumps(item), pure=False)
                    )
                if not under_way:
                    return
                yield from _awaited(under_way.popleft(), client, timeout)
        except (
            OSError,
            distributed.client.ClosedClientError,
            concurrent.futures.CancelledError,
        ) as error:
            raise WorkerError(f"the Dask scheduler has gone: {error}") from None
        except distributed.KilledWorker:
            raise WorkerError("Dask's workers kept dying of one task") from None


def _awaited(future: Any, client: Any, timeout: float) -> Generator[Any, None, None]:
    had_workers_at = time.monotonic()
    while True:
        with contextlib.suppress(TimeoutError):
            result = future.result(_POLL_SECONDS)
            break
        if client.nthreads():
            had_workers_at = time.monotonic()
        elif time.monotonic() > had_workers_at + timeout:
            raise WorkerError(f"no Dask worker is left, and none came within {timeout:g} s")
        yield None
    yield result
