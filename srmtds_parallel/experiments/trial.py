"""One measurement for `scale`, in a fresh process that is pinned to some CPUs."""

import functools
import json
import os
import subprocess
import sys
import time
from collections.abc import Sequence
from typing import Any

from ..coordinator import launch
from ..coordinator.job_control import JobControl
from ..coordinator.startup.launcher import WorkerLauncher
from ..coordinator.startup.machine import keep_freed_memory
from ..errors import InputError, RunError
from ..notices import Notices
from ..registry import PAPERS_LEARNER
from ..settings import Settings

_MOST_BYTES = 2**30  # Of rows held in memory.
_START = """
import json, sys
sys.path[:], module, *arguments = json.load(sys.stdin)
__import__("importlib").import_module(module).serve(*arguments)
"""


def measure(
    mode: str, data: Sequence[str], given: dict[str, Any], cpus: list[int]
) -> dict[str, Any]:
    """The result of a `whole` run or of `training` alone, with the process's own wall time."""
    request = json.dumps([list(map(str, sys.path)), __name__, os.getpid(), mode, data, given, cpus])
    environment, start = os.environ | {"OPENBLAS_NUM_THREADS": "1"}, time.perf_counter()
    done = subprocess.run(
        [sys.executable, "-P", "-c", _START],
        input=request,
        capture_output=True,
        text=True,
        env=environment,
        process_group=0,
    )
    seconds = time.perf_counter() - start
    if done.returncode:
        raise (InputError if done.returncode == 2 else RunError)(done.stdout or done.stderr)
    return dict(json.loads(done.stdout), process_seconds=seconds)


def _train_from_memory(data: Sequence[str], settings: Settings) -> dict[str, Any]:
    from ..coordinator.row_counts import RowCounts
    from ..coordinator.training import Training
    from ..model.pipeline import Pipeline
    from ..streams.rows import Schema
    from ..streams.source import Source

    notices, schema, batches, n_bytes = Notices(), Schema(), [], 0
    with WorkerLauncher(settings, notices) as launcher:
        source = Source(data, settings, notices, launcher.settings.read_threads or 1)
        for parsed in filter(len, RowCounts().batches_of(source.batches(), settings)):
            batches.append(parsed)
            if (n_bytes := n_bytes + parsed.values.nbytes) > _MOST_BYTES:
                break
        encoded = [] if settings.prequential else [schema.learn(x, notices) for x in batches]
        encoded = [batch.joined([batch], len(schema.attributes)) for batch in encoded]
        pipeline = Pipeline(launcher.settings, schema, launcher.backend(), notices)
        training = Training([pipeline], launcher.settings, notices)
        training.begin(bool(source.header.time), tests_last_rows=False)
        pipeline.ensemble.pool.health()  # Every worker is up.
        start = time.perf_counter()
        with pipeline.overlapping():
            for batch in encoded:
                pipeline.learn(batch)
            for parsed in batches if settings.prequential else ():
                training.take(parsed)
            training.finish()
        return {"seconds": time.perf_counter() - start}


def serve(parent: int, mode: str, data: list[str], given: dict[str, Any], cpus: list[int]) -> None:
    from ..support.layer import die_with

    die_with(parent)
    keep_freed_memory()
    os.sched_setaffinity(0, cpus)
    settings, code = Settings.of(given, PAPERS_LEARNER), 0
    try:
        run = functools.partial(launch.run, control=JobControl())
        result = run(data, settings) if mode == "whole" else _train_from_memory(data, settings)
        print(json.dumps(result), end="", flush=True)
    except (InputError, RunError) as error:
        print(error, end="", flush=True)
        code = 2 if isinstance(error, InputError) else 1
    os._exit(code)
