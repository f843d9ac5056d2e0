"""A real Dask scheduler and workers on 127.0.0.1, for benchmarks and tests."""

import contextlib
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

_LOCAL = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
WORKER_FLAGS = ["--nthreads", "1", "--no-nanny"]

_ROOT = Path(__file__).parent.parent


@contextlib.contextmanager
def dask_process(*arguments: str, code: Path = _ROOT) -> Iterator["subprocess.Popen[bytes]"]:
    """A scheduler or a worker, which imports from `code` first."""
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "dask", *arguments, *_LOCAL]
        environment = os.environ | {"PYTHONPATH": str(code), "TMPDIR": folder}
        with subprocess.Popen(
            command, cwd=folder, env=environment, stderr=subprocess.DEVNULL
        ) as process:
            try:
                yield process
            finally:
                process.kill()


@contextlib.contextmanager
def local_cluster(
    n_workers: int, code: Path = _ROOT, flags: Sequence[str] = ()
) -> Iterator[tuple[str, list["subprocess.Popen[bytes]"]]]:
    """Yields the scheduler's address and the workers."""
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:

        def start(*arguments: str) -> "subprocess.Popen[bytes]":
            return stack.enter_context(dask_process(*arguments, *flags, code=code))

        card = Path(folder, "scheduler.json")
        scheduler = start("scheduler", "--port", "0", "--scheduler-file", str(card))
        while not (card.exists() and card.read_text().rstrip().endswith("}")):
            if scheduler.poll() is not None:
                raise RuntimeError("the Dask scheduler did not start")
            time.sleep(0.05)
        address = json.loads(card.read_text())["address"]
        workers = [start("worker", address, *WORKER_FLAGS) for _ in range(n_workers)]
        import distributed

        with distributed.Client(address, set_as_default=False) as client:
            if n_workers:
                client.wait_for_workers(n_workers, timeout=60)
        yield address, workers
