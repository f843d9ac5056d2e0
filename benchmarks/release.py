"""This checkout's CPU time over a release's: `python -m benchmarks.release COMMIT`.

Each side is one warm process on the same core, and they take turns at short jobs.
"""

import argparse
import contextlib
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

_ROOT = Path(__file__).parent.parent
_JOBS = "learn,predict,nominal,test then train,small batches,river,csv,quoted csv,parquet"
_LEARNERS = "srmtds,adaptive,vfdt,vfdtc,rdt"


@contextlib.contextmanager
def _timer(code: Path) -> Iterator[Callable[[str, str], float]]:
    environment = os.environ | {"PYTHONPATH": str(code), "OPENBLAS_NUM_THREADS": "1"}
    command = [sys.executable, "-P", str(Path(__file__).with_name("release_jobs.py"))]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, env=environment, stdin=pipe, stdout=pipe, text=True) as process:

        def seconds(job: str, learner: str) -> float:
            assert process.stdout is not None
            print(job, learner, sep=",", file=process.stdin, flush=True)
            return float(process.stdout.readline())

        yield seconds


def _ratio(ours: Callable[[], float], theirs: Callable[[], float], n_rounds: int) -> float:
    ours(), theirs()  # Loads the kernels.
    ratios = []
    for _ in range(n_rounds):
        first, before, after, last = ours(), theirs(), theirs(), ours()
        ratios.append((first + last) / (before + after))
    return statistics.median(ratios)


def show_ratios(other_code: Path, learners: list[str], jobs: list[str], n_rounds: int) -> None:
    """A row for each learner, as soon as it is measured."""
    print(f"{'learner':10}", *(f"{job:>16}" for job in jobs))
    with _timer(_ROOT) as ours, _timer(other_code) as theirs:
        for learner in learners:
            ratios = (
                _ratio(partial(ours, job, learner), partial(theirs, job, learner), n_rounds)
                for job in jobs
            )
            print(f"{learner:10}", *(f"{ratio:16.3f}" for ratio in ratios), flush=True)


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("commit")
    parser.add_argument("--learners", default=_LEARNERS)
    parser.add_argument("--jobs", default=_JOBS)
    parser.add_argument("--rounds", type=int, default=11)
    options = parser.parse_args(arguments)
    archive = subprocess.check_output(["git", "archive", options.commit], cwd=_ROOT)
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
        show_ratios(
            Path(folder), options.learners.split(","), options.jobs.split(","), options.rounds
        )


if __name__ == "__main__":
    main(sys.argv[1:])
