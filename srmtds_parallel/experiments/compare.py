"""Learners side by side on the same rows."""

from collections.abc import Mapping, Sequence
from typing import Any

from ..coordinator.progress import OnProgress
from ..coordinator.race import race
from ..coordinator.stopping import Stop
from ..errors import InputError
from ..settings import Settings


def entrant(name: str, given: Mapping[str, Any]) -> Settings:
    """`name` is `learner`, `learner:leaf` or `learner:leaf:height`."""
    parts = dict(zip(("learner", "leaf", "height"), name.strip().split(":", 2), strict=False))
    if parts["learner"].startswith("vfdt"):  # Its trees would all be the same.
        given = {**given, "trees": 1}
    try:
        return Settings.of({**given, **parts})
    except InputError as error:
        Settings.of(given)  # Raises by itself if the fault is not in the name.
        raise InputError(f"--learners {name}: {error}") from None


def summary(report: dict[str, Any]) -> dict[str, Any]:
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
    data: Sequence[str],
    names: list[str],
    given: Mapping[str, Any],
    stop: Stop,
    on_progress: OnProgress,
) -> dict[str, Any]:
    entrants = [entrant(name, given) for name in names]
    if entrants[0].save or entrants[0].from_model or entrants[0].curve:
        raise InputError("compare neither saves nor loads models, and writes no curve")
    result = race(data, entrants, stop, on_progress)
    reports = result.pop("reports")
    learners = [{"name": n} | summary(r) for n, r in zip(names, reports, strict=True)]
    return result | {
        "learners": learners,
        "schema": reports[0]["schema"],
        "settings": reports[0]["settings"],
    }
