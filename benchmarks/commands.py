"""Timing whole commands, and reading how much memory they took."""

import compileall
import contextlib
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import psutil

_ROOT = Path(__file__).parent.parent
SRMTDS = [sys.executable, str(_ROOT / "run.py")]


class Finished(NamedTuple):
    seconds: float
    peak_bytes: int  # Of the first process, if it was watched.
    output: str


def write_bytecode() -> None:
    """As pip does on installing. With PYTHONDONTWRITEBYTECODE set, a checkout never gets any."""
    for folder in ("srmtds_parallel", "workers"):
        compileall.compile_dir(_ROOT / folder, quiet=1)


def _watch_memory(process: "subprocess.Popen[bytes]") -> int:
    peak = 0
    with contextlib.suppress(psutil.NoSuchProcess):
        while process.poll() is None:
            peak = max(peak, psutil.Process(process.pid).memory_info().rss)
            time.sleep(0.02)
    return peak


def timed(command: Sequence[object], watch_memory: bool = False) -> Finished:
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as err:
        start = time.perf_counter()
        process = subprocess.Popen(list(map(str, command)), stdout=out, stderr=err)
        peak = _watch_memory(process) if watch_memory else 0
        failed = process.wait()
        seconds = time.perf_counter() - start
        out.seek(0)
        err.seek(0)
        if failed:
            raise RuntimeError(f"{command} failed:\n{err.read()}")
        return Finished(seconds, peak, out.read())


def report_of(*arguments: object, watch_memory: bool = False) -> tuple[dict[str, Any], Finished]:
    finished = timed([*SRMTDS, *arguments, "--json"], watch_memory)
    return json.loads(finished.output), finished
