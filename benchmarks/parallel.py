"""What a second CPU gives, and how much of a run no number of CPUs can share."""

import statistics
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from .commands import report_of
from .ratios import Line


def _seconds(job: Sequence[object], n_workers: int) -> tuple[float, float]:
    """After start-up, and of the whole command."""
    report, finished = report_of(*job, "--workers", n_workers)
    phases = report["phase_seconds"]
    return sum(phases.values()) - phases["startup"], finished.seconds


def speed_ups(name: str, job: Sequence[object], n_rounds: int) -> Iterator[Line]:
    """Two shared CPUs are seldom worth twice one. Two runs at once show what they are worth."""
    rounds = []
    with ThreadPoolExecutor(2) as threads:
        for _ in range(n_rounds):
            one, two = _seconds(job, 0), _seconds(job, 2)
            side_by_side = statistics.mean(x for x, _ in threads.map(_seconds, [job] * 2, [0] * 2))
            rounds.append(
                (one[0] / two[0], one[1] / two[1], 2 * one[0] / side_by_side, one[0], two[0])
            )
    running, whole, ceiling, ones, twos = map(list, zip(*rounds, strict=True))
    remark = f"{statistics.median(twos):.3g} s against {statistics.median(ones):.3g} s"
    yield Line(f"two workers, {name}: one process", running, "x", remark)
    yield Line("  with start-up", whole, "x", "")
    yield Line("  two runs of one process at once", ceiling, "x", "")


def _cpu_seconds(report: dict[str, Any]) -> float:
    of_trees = sum(tree["train_seconds"] + tree["test_seconds"] for tree in report["trees"])
    return float(
        of_trees + sum(report[f"{part}_seconds"] for part in ("read", "coordinator", "helper"))
    )


def serial_share(name: str, job: Sequence[object], n_rounds: int) -> Line:
    reports = [report_of(*job, "--workers", 2)[0] for _ in range(n_rounds)]
    serial, whole = [r["serial_seconds"] for r in reports], list(map(_cpu_seconds, reports))
    remark = f"{statistics.median(serial):.3g} s of {statistics.median(whole):.3g} s"
    shares = [100 * part / total for part, total in zip(serial, whole, strict=True)]
    return Line(f"serial share, {name}", shares, "%", remark)
