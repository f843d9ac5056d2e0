"""A scaling experiment, as terminal text."""

from typing import Any

from .text import percent, seconds, table


def render(report: dict[str, Any]) -> str:
    rows = [
        [
            run["workers"] or "baseline",
            seconds(run["wall_seconds"]),
            f"{run['speedup']:.2f}x",
            seconds(run["max_train_seconds"]),
            percent(run["min_error_rate"]),
        ]
        for run in report["runs"]
    ]
    return table(["workers", "wall", "speed-up", "max per tree", "min error"], rows)
