"""A real Dask scheduler and workers, on 127.0.0.1 or on `hosts`, for benchmarks and tests."""

import contextlib
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import dask

from .hosts import THIS_HOST, Host

WORKER_FLAGS = ["--nthreads", "1", "--no-nanny"]
Cluster = tuple[str, list["subprocess.Popen[bytes]"]]  # The scheduler's address, and the workers.

_ROOT = Path(__file__).parent.parent
_AWAIT_WORKERS = """import json, sys, dask, distributed
dask.config.update(dask.config.config, json.loads(sys.argv[3]))
with distributed.Client(sys.argv[1]) as client:
    client.wait_for_workers(int(sys.argv[2]), timeout=60)"""


@contextlib.contextmanager
def dask_process(
    *arguments: str, code: Path = _ROOT, host: Host = THIS_HOST
) -> Iterator["subprocess.Popen[bytes]"]:
    """A scheduler or a worker, which imports from `code` first."""
    where = ["--host", host.address, "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    with tempfile.TemporaryDirectory() as folder:
        command = [*host.prefix, sys.executable, "-m", "dask", *arguments, *where]
        environment = os.environ | {"PYTHONPATH": str(code), "TMPDIR": folder}
        with subprocess.Popen(
            command, cwd=folder, env=environment, stderr=subprocess.DEVNULL
        ) as process:
            try:
                yield process
            finally:
                process.kill()


@contextlib.contextmanager
def cluster_on(
    first: Host, others: Sequence[Host], code: Path = _ROOT, flags: Sequence[str] = ()
) -> Iterator[Cluster]:
    """The scheduler is on the `first` host, and a worker on each of the `others`."""
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:

        def start(host: Host, *arguments: str) -> "subprocess.Popen[bytes]":
            return stack.enter_context(dask_process(*arguments, *flags, code=code, host=host))

        card = Path(folder, "scheduler.json")
        scheduler = start(first, "scheduler", "--port", "0", "--scheduler-file", str(card))
        while not (card.exists() and card.read_text().rstrip().endswith("}")):
            if scheduler.poll() is not None:
                raise RuntimeError("the Dask scheduler did not start")
            time.sleep(0.05)
        address = json.loads(card.read_text())["address"]
        workers = [start(host, "worker", address, *WORKER_FLAGS) for host in others]
        if workers:
            config = json.dumps(dask.config.config)  # The caller's, with any keys for TLS.
            waiting = [sys.executable, "-c", _AWAIT_WORKERS, address, str(len(workers)), config]
            subprocess.run([*first.prefix, *waiting], check=True)
        yield address, workers


def local_cluster(
    n_workers: int, code: Path = _ROOT, flags: Sequence[str] = ()
) -> contextlib.AbstractContextManager[Cluster]:
    return cluster_on(THIS_HOST, [THIS_HOST] * n_workers, code, flags)
