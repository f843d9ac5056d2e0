"""The same job over worker counts and CPU counts, beside the single-process baseline."""

import math
import os
import sys
from collections.abc import Mapping, Sequence
from statistics import mean, median
from typing import Any

from ..coordinator.job_control import JobControl, Progress
from ..coordinator.startup.machine import MOST_THREADS
from ..display import Report
from ..errors import InputError, RunError
from ..evaluation.metrics import baseline_error
from ..registry import PAPERS_LEARNER
from ..settings import Settings
from ..streams.folders import list_inputs
from ..streams.formats.text import is_live
from ..support import format_of
from .trial import measure

_LONG_STARTUP = 0.5  # Of the wall time.


def _check(data: Sequence[str], settings: Settings, cpus: list[int], n_usable: int) -> None:
    files = list_inputs([*data, *settings.test], settings.input_format)
    if any(is_live(file.path) for file in files):
        raise InputError("scale reads its input many times, so it cannot be a pipe")
    if settings.save or settings.from_model or settings.curve or settings.predictions:
        raise InputError(
            "scale neither saves nor loads models, and writes no curve and no predictions"
        )
    if not all(1 <= n <= n_usable for n in cpus):
        raise InputError(f"--cpus must be from 1 to {n_usable}, the CPUs that this process may use")


def scale(
    data: Sequence[str],
    given: Mapping[str, Any],
    workers: list[int],
    cpus: list[int],
    repeats: int,
    control: JobControl,
) -> Report:
    """Time a run on each number of workers and CPUs: by default, powers of two on all CPUs."""
    if sys.platform != "linux":
        raise InputError("scale needs Linux")
    settings, usable = Settings.of(given, PAPERS_LEARNER), sorted(os.sched_getaffinity(0))
    cpus = sorted(set(cpus or [len(usable)]))
    _check(data, settings, cpus, len(usable))
    asked = workers
    workers = workers or [min(2**k, settings.trees) for k in range(cpus[-1].bit_length())]
    if max(workers) > settings.trees:
        control.notices.warn(f"there are only {settings.trees} trees, so no run has more workers")
    counts = sorted({min(n, settings.trees) for n in workers} - {0})
    cases = [(0, 1), *((n, c) for c in cpus for n in counts)]

    plain = settings.explicit_values()
    plain.pop("report", None)

    def run(mode: str, case: tuple[int, int]) -> Report:
        alone_in_process = {} if case[0] else {"read_threads": 1, "scheduler": None}
        own = plain | {"workers": case[0]} | alone_in_process
        return measure(mode, list(data), own, usable[: case[1]])

    first = run("whole", cases[-1])  # Warms the kernel cache and the page cache.
    if first["settings"]["task"] != settings.task:  # The run took it from the target.
        settled = {**given, "task": first["settings"]["task"]}
        again = scale(data, settled, asked, cpus, repeats, control)
        for warning in first["warnings"]:
            control.notices.warn(warning)
        return again | {"warnings": first["warnings"]}
    for warning in first["warnings"]:
        control.notices.warn(warning)
    whole: dict[tuple[int, int], list[Report]] = {case: [] for case in cases}
    alone: dict[tuple[int, int], list[float]] = {case: [] for case in cases}
    n_rows = first["rows"]["train"]
    for at, case in enumerate(cases * repeats):  # Interleaved, so that a busy spell hits all alike.
        share = at / (len(cases) * repeats)
        control.on_progress(Progress("measuring", 2 * at * n_rows, share))
        whole[case].append(run("whole", case))
        alone[case].append(run("training", case)["seconds"])
        if _errors(whole[case][-1]) != _errors(first):
            raise RunError(
                f"{case[0]} workers gave other errors than the first run. Has the input changed?"
            )
    runs = [_medians(case, whole, alone) for case in cases]
    for each in runs if settings.scheduler else []:  # The CPUs here are only the coordinator's.
        each["oversubscribed"] = False
    parts = _parts(whole[cases[-1]] if counts else whole[0, 1])
    return {
        "runs": runs,
        "same_errors": True,
        "min_error_rate": first["min_error_rate"],
        "vote": first["vote"],
        "baseline_error_rate": baseline_error(first["metrics"]),
        "rows": first["rows"],
        "repeats": repeats,
        "parts": parts,
        "limit": _limit(runs[-1], parts, data, settings),
        "projection": _project(parts, runs, cpus[-1], settings.trees),
        "schema": first["schema"],
        "settings": first["settings"],
        "warnings": first["warnings"],
    }


def _errors(report: Report) -> list[Any]:
    return [report["vote"]["error_rate"], *(tree["error_rate"] for tree in report["trees"])]


def _medians(
    case: tuple[int, int], whole: dict[Any, list[Report]], alone: dict[Any, list[float]]
) -> Report:
    (workers, cpus), reports = case, sorted(whole[case], key=lambda r: r["process_seconds"])
    walls = [report["process_seconds"] for report in reports]
    middle = reports[(len(reports) - 1) // 2 : len(reports) // 2 + 1]  # One run, or two.
    speedup = median(r["process_seconds"] for r in whole[0, 1]) / median(walls)
    training_speedup = median(alone[0, 1]) / median(alone[case])
    phases = {p: mean(r["phase_seconds"][p] for r in middle) for p in reports[0]["phase_seconds"]}
    phases["startup"] += median(walls) - sum(phases.values())
    return {
        "workers": workers,
        "cpus": cpus,
        "oversubscribed": workers > cpus,
        "wall_seconds": median(walls),
        "min_wall_seconds": walls[0],
        "max_wall_seconds": walls[-1],
        "speedup": speedup,
        "efficiency": speedup / cpus,
        "training_seconds": median(alone[case]),
        "min_training_seconds": min(alone[case]),
        "max_training_seconds": max(alone[case]),
        "training_speedup": training_speedup,
        "training_efficiency": training_speedup / cpus,
        "rows_per_second": reports[0]["rows"]["train"] / median(walls),
        "max_train_seconds": median(r["max_train_seconds"] for r in reports),
        "phase_seconds": phases,
    }


def _parts(reports: list[Report]) -> dict[str, float]:
    """Seconds of start-up and CPU seconds of the rest, by how each can be spread over CPUs."""

    def of(report: Report) -> dict[str, float]:
        running = sum(report["phase_seconds"].values()) - report["phase_seconds"]["startup"]
        serial_reading = report["serial_seconds"] - report["coordinator_seconds"]
        return {
            "startup": report["process_seconds"] - running,
            "reading": max(0.0, report["read_seconds"] - serial_reading),
            "trees": sum(tree["train_seconds"] + tree["test_seconds"] for tree in report["trees"]),
            "helpers": report["helper_seconds"],
            "coordinator": report["serial_seconds"],
        }

    each = list(map(of, reports))
    return {name: median(parts[name] for parts in each) for name in each[0]}


def _limit(run: Report, parts: dict[str, float], data: Sequence[str], settings: Settings) -> str:
    """What bounds the last `run`. Its start-up is wall time, and the other parts are CPU time."""
    startup = run["phase_seconds"]["startup"] / run["wall_seconds"]
    text = f"Start-up is {startup:.0%} of the last run's wall time"
    if startup >= _LONG_STARTUP:
        return f"{text}, and no worker shortens it; a longer stream would show more of a speed-up."
    parts = {name: seconds for name, seconds in parts.items() if name != "startup"}
    largest = max(parts, key=parts.__getitem__)
    first = list_inputs(data, settings.input_format)[0].path
    is_text = not first.startswith("gen:") and format_of(first, settings.input_format) != "parquet"
    subject, advice = {
        "reading": (
            "reading takes",
            "Parquet would help" if is_text else "more CPUs to read with would help",
        ),
        "trees": (
            "the trees take",
            f"more CPUs would help, up to one for each of the {settings.trees} trees",
        ),
        "helpers": ("binning and scoring take", "more CPUs would help"),
        "coordinator": ("the coordinator's own work takes", "more CPUs would not help"),
    }[largest]
    share = parts[largest] / sum(parts.values())
    return f"{text}. Of the CPU time after it, in all processes, {subject} {share:.0%}; {advice}."


def _bounds(parts: dict[str, float], cpus: int, n_workers: int, n_trees: int) -> dict[str, float]:
    """After start-up, a run lasts as long as the slowest of these, which overlap."""
    return {
        "all CPUs busy": (sum(parts.values()) - parts["startup"]) / cpus,
        "the busiest worker": parts["trees"] * math.ceil(n_trees / n_workers) / n_trees,
        "the coordinator": parts["coordinator"] + parts["helpers"] / min(cpus, MOST_THREADS),
    }


def _project(
    parts: dict[str, float], runs: list[Report], most_cpus: int, n_trees: int
) -> list[Report]:
    """What the last run took beyond its bounds is taken to stay, like its start-up."""
    last, projected = runs[-1], []
    explained = max(_bounds(parts, last["cpus"], last["workers"] or 1, n_trees).values())
    fixed = max(parts["startup"], last["wall_seconds"] - explained)
    for cpus in (n for n in (2**k for k in range(1, 12)) if most_cpus < n <= 16 * most_cpus):
        bounds = _bounds(parts, cpus, cpus, n_trees)
        bound = max(bounds, key=bounds.__getitem__)
        times = {"cpus": cpus, "wall_seconds": fixed + bounds[bound]}
        speedup = runs[0]["wall_seconds"] / times["wall_seconds"]
        projected.append(times | {"speedup": speedup, "bound": bound})
    return projected
