"""The same job on several worker counts, beside the single-process baseline."""

import dataclasses
from collections.abc import Sequence
from typing import Any

from ..coordinator.launch import run
from ..coordinator.stopping import Stop
from ..settings import Settings


def scale(data: Sequence[str], settings: Settings, workers: Sequence[int]) -> dict[str, Any]:
    run(data, dataclasses.replace(settings, workers=0), Stop())  # Warms the caches.
    counts = sorted({0, *workers})
    reports = [run(data, dataclasses.replace(settings, workers=n), Stop()) for n in counts]
    return {
        "runs": [
            {
                "workers": n,
                "wall_seconds": report["wall_seconds"],
                "speedup": reports[0]["wall_seconds"] / report["wall_seconds"],
                "max_train_seconds": report["max_train_seconds"],
                "min_error_rate": report["min_error_rate"],
            }
            for n, report in zip(counts, reports, strict=True)
        ]
    }
