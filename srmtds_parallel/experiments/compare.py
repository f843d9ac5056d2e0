"""Learners side by side on the same rows."""

import dataclasses
from collections.abc import Mapping, Sequence
from itertools import chain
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
    """Learners that read events unasked take the columns otherwise, and get their own reading.

    Every report has their schema.
    """
    from ..streams.formats.text import is_live

    eager = [settings for settings in learners if settings.description.reads_events]
    others = [settings for settings in learners if not settings.description.reads_events]
    must_share = any(map(is_live, [*data, *learners[0].test]))
    groups = [eager + others] if must_share else [group for group in (eager, others) if group]
    runs = [run_together(data, group, control) for group in groups]
    schema = runs[0][0]["schema"]
    has_events = any(
        attribute["kind"] not in ("numeric", "nominal") or "also_hashed" in attribute
        for attribute in schema["attributes"]
    )
    if eager and others and has_events:
        name = eager[0].learner
        control.notices.warn(
            f"a pipe is read only once, so every learner got the columns as {name} reads them"
            if must_share
            else f"the columns are shown as {name} reads them. {others[0].learner} uses times, "
            "text and identifiers only if --datetime, --text and --hashed name them"
        )
    whole = {
        "schema": schema,
        "warnings": control.notices.warnings,
        "interrupted": runs[-1][0]["interrupted"],
        "wall_seconds": sum(reports[0]["wall_seconds"] for reports in runs),
    }
    reports = dict(zip(map(id, eager + others), chain(*runs), strict=True))
    return [reports[id(settings)] | whole for settings in learners]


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
    if reports[0]["best_tree"] is None:
        raise InputError("there are no test rows to compare on; see --test and --test-fraction")
    keys = ("rows", "warnings", "interrupted", "wall_seconds", "schema", "settings")
    totals = [{"name": n} | _totals(r) for n, r in zip(names, reports, strict=True)]
    return {key: reports[0][key] for key in keys} | {"learners": totals}
