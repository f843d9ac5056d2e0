"""Learners side by side on the same rows."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

from ..coordinator.job_control import JobControl
from ..coordinator.launch import run_together
from ..errors import InputError
from ..settings import Settings


def settings_for(name: str, given: Mapping[str, Any]) -> Settings:
    """`name` is `learner`, `learner:leaf` or `learner:leaf:height`."""
    Settings.of(given)  # Raises by itself if the fault is not in the name.
    parts = dict(zip(("learner", "leaf", "height"), name.strip().split(":", 2), strict=False))
    try:
        settings = Settings.of({**given, **parts})
    except InputError as error:
        raise InputError(f"--learners {name}: {error}") from None
    trees = settings.trees if settings.description.is_random else 1  # All would be the same.
    workers = settings.workers and min(settings.workers, trees)
    # A config file that is shared with `run` may ask for checkpoints.
    return dataclasses.replace(settings, trees=trees, workers=workers, checkpoint_every=None)


def _totals(report: dict[str, Any]) -> dict[str, Any]:
    """Times are CPU seconds of all trees together, shared work included."""
    trees, settings = report["trees"], report["settings"]
    return {
        "learner": settings["learner"],
        "trees": len(trees),
        "error_rate": report["vote"]["error_rate"],
        "min_error_rate": report["min_error_rate"],
        "train_seconds": report["shared_seconds"] + sum(t["train_seconds"] for t in trees),
        "test_seconds": sum(tree["test_seconds"] for tree in trees),
        "max_train_seconds": report["max_train_seconds"],
        "max_test_seconds": report["max_test_seconds"],
        "model_bytes": sum(tree["model_bytes"] for tree in trees),
        "nodes": sum(tree["nodes"] for tree in trees),
        "metrics": report["metrics"],
    }


def compare(
    data: Sequence[str], names: list[str], given: Mapping[str, Any], control: JobControl
) -> dict[str, Any]:
    learners = [settings_for(name, given) for name in names]
    shared = learners[0]
    if shared.save or shared.from_model or shared.curve or shared.predictions:
        raise InputError(
            "compare neither saves nor loads models, and writes no curve and no predictions"
        )
    reports = run_together(data, learners, control)
    if not reports[0]["rows"]["test"]:
        raise InputError("there are no test rows to compare on; see --test and --test-fraction")
    keys = ("rows", "warnings", "interrupted", "wall_seconds", "schema", "settings")
    totals = [{"name": n} | _totals(r) for n, r in zip(names, reports, strict=True)]
    return {key: reports[0][key] for key in keys} | {"learners": totals}
