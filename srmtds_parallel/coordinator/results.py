"""The report: the paper's results, the vote's, and what the user should know about both."""

import math
from typing import Any

from ..errors import InputError
from ..evaluation import baselines
from ..evaluation.evaluator import Evaluator
from ..evaluation.metrics import telling
from ..model.cautions import outlier_warning
from ..model.history.series import advice
from ..model.history.series.history import SeriesHistory
from ..model.own_test import OwnTest, own_test
from ..model.pipeline import Pipeline
from ..notices import Notices
from ..settings import Settings
from ..streams.source import Source
from ..support import listing, quoted
from ..support.values import format_size
from ..tasks.base import task_of
from .row_counts import RowCounts

_OF_EACH_CLASS = ("classes", "confusion", "per_class")
_MUCH_WORSE = 1.25


def figures(evaluator: Evaluator) -> dict[str, Any]:
    """The main figures of one use of the model, for `last_rows`."""
    return _brief(of_test(evaluator, {}))


def _brief(test: dict[str, Any]) -> dict[str, Any]:
    metrics = {name: x for name, x in test["metrics"].items() if name not in _OF_EACH_CLASS}
    n_rows = test["rows"]["test"] - test["rows"]["unanswered"]
    return {"rows": n_rows, "error_rate": test["vote"]["error_rate"], "metrics": metrics}


def by_use(frozen: dict[str, Any], learning: Evaluator) -> dict[str, Any]:
    """The `last_rows` of a time split, whose test found the model `frozen`."""
    return {"frozen": _brief(frozen), "learning": figures(learning)} if learning.n_rows else {}


def of_test(evaluator: Evaluator, last_rows: dict[str, Any]) -> dict[str, Any]:
    """What a test found, as plain data."""
    is_learning = evaluator.settings.prequential and evaluator.n_rows
    return {
        "rows": {"test": evaluator.n_rows, "unanswered": evaluator.n_unanswered},
        "vote": evaluator.errors(),
        "members": list(map(evaluator.errors, range(evaluator.settings.trees))),
        "metrics": evaluator.metrics() | (evaluator.stream_metrics() if is_learning else {}),
        "last_rows": last_rows,
    }


def to_keep(test: dict[str, Any], settings: Settings) -> OwnTest | None:
    """The figures that hold for the saved model: those of a frozen one, where there are any."""
    frozen = test["last_rows"].get("frozen") if settings.prequential else None
    kept = frozen if frozen and frozen["error_rate"] is not None else _brief(test)
    if kept["error_rate"] is None:
        return None
    metrics = telling(kept["metrics"], settings.as_dict())
    return own_test(metrics.get("rows", kept["rows"]), metrics)


def report(
    pipeline: Pipeline,
    evaluator: Evaluator,
    test: dict[str, Any],
    notices: Notices,
    repeats: float | None = None,
    split: str | None = None,
) -> dict[str, Any]:
    """A run gives `repeats`: the share of its rows that had the label of the row before."""
    settings, schema, learner = pipeline.settings, pipeline.schema, pipeline.learner
    of_members = dict(enumerate(test["members"]))
    trees = [
        x | of_members[x["tree"]] for x in pipeline.describe_members() if x["tree"] in of_members
    ]
    if not pipeline.is_export:  # Exporting releases memory as the cap would.
        _warn_of_cap(trees, pipeline, notices)
    kinds = {attribute.name: attribute.kind for attribute in schema.attributes}
    for warning in settings.description.data_warnings(settings, kinds):
        notices.warn(warning)
    is_tested = test["vote"]["error_rate"] is not None
    best = min(trees, key=lambda tree: tree["error_rate"]) if is_tested else {}
    in_force = learner.settings_in_force()
    if "vote" in settings.description.uses:
        is_settled = pipeline.options().is_settled or (split == "time" and not settings.vote)
        in_force["vote"] = "settled" if is_settled else "live"
    tracker, hashed = pipeline.tracker, pipeline.encoder.state().hashed_numbers(schema)
    shown = schema.for_report(hashed, tracker.entities if tracker else ())
    if tracker and (is_full := tracker.warning()):
        notices.warn(is_full)
    for attribute in shown["attributes"]:
        if "date_order" in attribute:  # A flag overrules the model's own.
            attribute["date_order"] = settings.date_order or attribute["date_order"]
    metrics, frozen = test["metrics"], test["last_rows"].get("frozen")
    if settings.prequential and frozen and frozen["metrics"]["positive"] == metrics["positive"]:
        tables = frozen["metrics"] if frozen["metrics"].get("costs") else metrics
        metrics = metrics | {name: tables[name] for name in ("thresholds", "budgets", "costs")}
    if split == "random" and frozen and is_tested:
        _warn_of_order(test["vote"]["error_rate"], frozen, evaluator, notices)
    _warn_of_coverage(metrics["coverage"], evaluator.n_rows, pipeline, notices)
    grade, shortfall = evaluator.judge(metrics, repeats)
    if shortfall:
        notices.warn(baselines.warning(shortfall, metrics, pipeline, repeats))
    return {
        "verdict": grade,
        "min_error_rate": best.get("error_rate"),
        "best_tree": best.get("tree"),
        "max_train_seconds": max((tree["train_seconds"] for tree in trees), default=0.0),
        "max_test_seconds": max((tree["test_seconds"] for tree in trees), default=0.0),
        "confidence": learner.confidence(len(pipeline.encoder.features)),
        "split": split,
        "use": "learning" if settings.prequential else "frozen",
        "vote": test["vote"],
        "metrics": metrics,
        "last_rows": {"frozen": None, "learning": None} | test["last_rows"],
        "labels": None,
        "entity_history": tracker and tracker.for_report(pipeline.encoder.features),
        "alarms": [],
        "trees": trees,
        "workers": pipeline.ensemble.pool.health(),
        "schema": shown,
        "settings": settings.as_dict() | in_force,
        "shared_seconds": pipeline.ensemble.shared_seconds,
    }


def _warn_of_order(
    error_rate: float, last: dict[str, Any], evaluator: Evaluator, notices: Notices
) -> None:
    """The frozen model had learned fewer rows, so it is somewhat worse on any table."""
    chance = 3 * (error_rate if evaluator.measure.has_sizes else 0.5) / math.sqrt(last["rows"])
    if last["error_rate"] > _MUCH_WORSE * error_rate + chance:
        notices.warn(
            "the model does much worse on the last rows than on those held out at random. If the "
            "rows are in order of time, expect that of the next ones, and test with --split time. "
            "If they were only sorted, use --shuffle"
        )


def _warn_of_coverage(
    coverage: float | None, n_rows: int, pipeline: Pipeline, notices: Notices
) -> None:
    settings, has_time = pipeline.settings, pipeline.schema.header.time
    if coverage is None or (level := settings.band_level) is None:
        return
    if baselines.is_short_of(level, coverage, n_rows):
        what = "intervals" if settings.interval else "outer quantiles"
        advice = "" if has_time else ". If the rows are sorted, use --shuffle"
        if not settings.prequential:
            advice += ". If the target changes over time, the model must go on learning"
            advice += ", as with --prequential"
        notices.warn(
            f"the {what} held only {coverage:.0%} of the targets: the tested rows are unlike "
            f"the last ones learned{advice}"
        )


def _warn_of_cap(trees: list[dict[str, Any]], pipeline: Pipeline, notices: Notices) -> None:
    if capped := [tree for tree in trees if tree["at_memory_cap"]]:
        n_majority, released = sum(tree["majority_leaves"] for tree in capped), ""
        if n_majority and pipeline.learner.has_leaf_models:
            n_leaves = sum(tree["leaves"] for tree in capped)
            released = f"; {n_majority:,} of their {n_leaves:,} leaves answer by majority"
        notices.warn(
            f"{len(capped)} of {len(trees)} trees stopped growing for want of memory "
            f"(--max-memory {format_size(pipeline.settings.max_memory)}){released}"
        )


def check_trained(
    pipeline: Pipeline, counts: RowCounts, source: Source, n_held: int, notices: Notices
) -> None:
    """Refuse a training that had nothing to learn from, and warn of an odd one."""
    schema, target = pipeline.schema, quoted(source.header.target)
    counts.warn(source.name, notices)
    if not pipeline.n_rows:
        remedy = f"the target {target} is empty, so name another with --target"
        if counts.n_used and source.settings.label_default is not None:
            remedy = "all still wait for their labels, since the log is shorter than --label-ttl"
        if source.settings.has_endless_labels:
            remedy = "no label has come for any of them yet"
        if counts.n_weightless:
            remedy = "none has a weight above 0"
        if counts.n_bad:
            remedy = f"{counts.n_bad:,} could not be read. The first: {counts.first_fault}"
        remedy = "all were held out, so lower --test-fraction" if n_held else remedy
        raise InputError(f"{source.name} has no labelled rows to train on; {remedy}")
    if not schema.attributes:
        raise InputError(f"{source.name} has no values to learn from besides the target")
    if pipeline.tracker and isinstance(series := pipeline.tracker.history, SeriesHistory):
        if not source.live:  # More of it may come after --resume.
            advice.refuse_if_too_short(series)
        for warning in advice.warnings(series):
            notices.warn(warning)
    if empty := schema.empty:
        notices.warn(f"columns without a value in any training row are left out: {listing(empty)}")
    if outliers := outlier_warning(pipeline):
        notices.warn(outliers)
    settings = pipeline.settings
    n_rows = 0 if settings.joins_labels and settings.prequential else counts.n_used
    for warning in task_of(settings).training_warnings(pipeline, n_rows, counts.n_label_changes):
        notices.warn(warning)
