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


def _reports(
    data: Sequence[str], learners: list[Settings], control: JobControl
) -> list[dict[str, Any]]:
    """Each learner gets the columns that it would get alone, unless only one reading is possible.

    The first report has the schema of the learners that use the most columns.
    """
    from ..streams.formats.text import is_live

    eager, others = (
        [s for s in learners if s.description.reads_events is x] for x in (True, False)
    )
    groups = [group for group in (eager, others) if group]
    if groups[1:] and any(map(is_live, [*data, *learners[0].test])):
        groups = [eager + others]
        control.notices.warn(
            f"a pipe is read only once, so every learner gets the columns as {eager[0].learner} "
            "reads them"
        )
    done = [report for group in groups for report in run_together(data, group, control)]
    whole = {key: done[-1][key] for key in ("warnings", "interrupted")}
    whole |= {"schema": done[0]["schema"]}
    whole["wall_seconds"] = done[0]["wall_seconds"] + (
        done[-1]["wall_seconds"] if groups[1:] else 0
    )
    by_learner = dict(zip(map(id, eager + others), done, strict=True))
    return [by_learner[id(settings)] | whole for settings in learners]


def compare(
    data: Sequence[str], names: list[str], given: Mapping[str, Any], control: JobControl
) -> dict[str, Any]:
    learners = [settings_for(name, given) for name in names]
    shared = learners[0]
    if shared.save or shared.from_model or shared.curve or shared.predictions:
        raise InputError(
            "compare neither saves nor loads models, and writes no curve and no predictions"
        )
    reports = _reports(data, learners, control)
    if not reports[0]["rows"]["test"]:
        raise InputError("there are no test rows to compare on; see --test and --test-fraction")
    keys = ("rows", "warnings", "interrupted", "wall_seconds", "schema", "settings")
    totals = [{"name": n} | _totals(r) for n, r in zip(names, reports, strict=True)]
    return {key: reports[0][key] for key in keys} | {"learners": totals}
