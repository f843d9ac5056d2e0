"""Learners side by side on the same rows."""

import dataclasses
from collections.abc import Mapping, Sequence
from itertools import chain
from statistics import mean, stdev
from typing import Any

from ..coordinator.job_control import JobControl
from ..coordinator.launch import run_together
from ..errors import InputError
from ..settings import NO_TIME, Settings


def settings_for(name: str, given: Mapping[str, Any]) -> Settings:
    """`name` is `learner`, `learner:leaf` or `learner:leaf:height`."""
    task = Settings.of(given).task  # This raises if the fault is not in the name. None may guess.
    parts = dict(zip(("learner", "leaf", "height"), name.strip().split(":", 2), strict=False))
    try:
        settings = Settings.of({"task": task, **given, **parts})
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
        "verdict": report["verdict"],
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


def _has_pipe(data: Sequence[str], settings: Settings) -> bool:
    from ..streams.formats.text import is_live

    return any(map(is_live, [*data, *settings.test]))


def _reports(
    data: Sequence[str], learners: list[Settings], control: JobControl, with_plots: bool
) -> list[dict[str, Any]]:
    """Learners that read events unasked take the columns otherwise, and get their own reading.

    Every report has their schema.
    """
    eager = [settings for settings in learners if settings.description.reads_events]
    others = [settings for settings in learners if not settings.description.reads_events]
    must_share = _has_pipe(data, learners[0])
    groups = [eager + others] if must_share else [group for group in (eager, others) if group]
    runs = [run_together(data, groups[0], control, with_plots)]
    schema = runs[0][0]["schema"]
    for group in groups[1:]:  # They are tested on the same rows.
        timed = [dataclasses.replace(each, time=schema["time"] or NO_TIME) for each in group]
        runs.append(run_together(data, timed, control, with_plots))
    attributes, plain = schema["attributes"], ("numeric", "nominal")
    has_events = any(each["kind"] not in plain or "also_hashed" in each for each in attributes)
    if eager and others and has_events:
        name = eager[0].learner
        control.notices.warn(
            f"a pipe is read only once, so every learner got the columns as {name} reads them"
            if must_share
            else f"the columns are shown as {name} reads them. {others[0].learner} uses times, "
            "text and identifiers only if --datetime, --text and --hashed name them"
        )
    seconds = sum(reports[0]["wall_seconds"] for reports in runs)
    whole = {"schema": schema, "interrupted": runs[-1][0]["interrupted"], "wall_seconds": seconds}
    reports = dict(zip(map(id, eager + others), chain(*runs), strict=True))
    return [reports[id(settings)] | whole for settings in learners]


def _over_seeds(runs: list[dict[str, Any]]) -> dict[str, Any]:
    """One learner's totals as means, with their spreads. The rest is the first run's."""
    totals = list(map(_totals, runs))
    first, flat = totals[0], [each | each["metrics"] for each in totals]
    names = [name for name, x in flat[0].items() if isinstance(x, int | float) and name != "trees"]
    figures = {name: [each[name] for each in flat if each[name] is not None] for name in names}
    means = {name: mean(values) for name, values in figures.items()}
    curve = [
        point
        | {key: mean(p[key] for p in (point, *others)) for key in point if point[key] is not None}
        for point, *others in zip(*(run["curve"] for run in runs), strict=False)
    ]
    return {name: means.get(name, x) for name, x in first.items()} | {
        "metrics": {name: means.get(name, x) for name, x in first["metrics"].items()},
        "spread": {name: stdev(x) if x[1:] else None for name, x in figures.items()},
        "error_rates": figures["error_rate"],
        "curve": curve,
    }


def _check(data: Sequence[str], settings: Settings, n_seeds: int) -> None:
    if settings.save or settings.from_model or settings.curve or settings.predictions:
        raise InputError(
            "compare neither saves nor loads models, and writes no curve and no predictions"
        )
    if n_seeds > 1 and _has_pipe(data, settings):
        raise InputError("--seeds reads the input once for each seed, so it cannot be a pipe")


def compare(
    data: Sequence[str],
    names: list[str],
    given: Mapping[str, Any],
    control: JobControl,
    n_seeds: int = 1,
    with_plots: bool = False,
) -> dict[str, Any]:
    """The seeds count up from the settings' own. `plots` are the first seed's, for drawing."""
    shared, by_seed = settings_for(names[0], given), list[list[dict[str, Any]]]()
    _check(data, shared, n_seeds)
    for seed in range(shared.seed, shared.seed + n_seeds):
        learners = [settings_for(name, {**given, "seed": seed}) for name in names]
        reports = _reports(data, learners, control, with_plots and not by_seed)
        if by_seed and reports[0]["interrupted"]:  # A part of a run would skew the means.
            break
        if reports[0]["best_tree"] is None:
            raise InputError("there are no test rows to compare on; see --test and --test-fraction")
        by_seed.append(reports)
        if control.stop.signal:
            break
    by_learner = zip(names, zip(*by_seed, strict=True), strict=True)
    return {key: by_seed[0][0][key] for key in ("rows", "schema", "settings")} | {
        "warnings": control.notices.warnings,
        "interrupted": control.stop.signal is not None,
        "wall_seconds": sum(reports[0]["wall_seconds"] for reports in by_seed),
        "seeds": [reports[0]["settings"]["seed"] for reports in by_seed],
        "learners": [{"name": name} | _over_seeds(list(runs)) for name, runs in by_learner],
        "plots": [report["plots"] for report in by_seed[0]] if with_plots else [],
    }
