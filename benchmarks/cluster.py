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


@contextlib.contextmanager
def local_cluster(
    n_workers: int, code: Path = Path(__file__).parent.parent, flags: Sequence[str] = ()
) -> Iterator[tuple[str, list["subprocess.Popen[bytes]"]]]:
    """Yields the scheduler's address and the workers. They import from `code` first."""
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:

        def start(*arguments: str) -> "subprocess.Popen[bytes]":
            command = [sys.executable, "-m", "dask", *arguments, *_LOCAL, *flags]
            environment = os.environ | {"PYTHONPATH": str(code), "TMPDIR": folder}
            process = subprocess.Popen(
                command, cwd=folder, env=environment, stderr=subprocess.DEVNULL
            )
            stack.callback(process.wait)
            stack.callback(process.kill)
            return process

        card = Path(folder, "scheduler.json")
        scheduler = start("scheduler", "--port", "0", "--scheduler-file", str(card))
        while not (card.exists() and card.read_text().rstrip().endswith("}")):
            if scheduler.poll() is not None:
                raise RuntimeError("the Dask scheduler did not start")
            time.sleep(0.05)
        address = json.loads(card.read_text())["address"]
        workers = [
            start("worker", address, "--nthreads", "1", "--no-nanny") for _ in range(n_workers)
        ]
        import distributed

        with distributed.Client(address, set_as_default=False) as client:
            if n_workers:
                client.wait_for_workers(n_workers, timeout=60)
        yield address, workers
