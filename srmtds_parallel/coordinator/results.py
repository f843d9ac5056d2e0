"""The report: the paper's results, the vote's, and what the user should know about both."""

import math
from typing import Any

from ..errors import InputError
from ..evaluation import baselines
from ..evaluation.evaluator import Evaluator
from ..model.pipeline import Pipeline
from ..notices import Notices
from ..streams.source import Source
from ..support import listing, quoted
from ..support.values import format_size
from ..tasks.base import task_of
from .row_counts import RowCounts


def report(
    pipeline: Pipeline, evaluator: Evaluator, notices: Notices, repeats: float | None = None
) -> dict[str, Any]:
    """A run gives `repeats`: the share of its rows that had the label of the row before."""
    settings, schema, learner = pipeline.settings, pipeline.schema, pipeline.learner
    trees = [tree | evaluator.errors(tree["tree"]) for tree in pipeline.ensemble.describe_members()]
    if not pipeline.is_export:  # Exporting releases memory as the cap would.
        _warn_of_cap(trees, pipeline, notices)
    kinds = {attribute.name: attribute.kind for attribute in schema.attributes}
    for warning in settings.description.data_warnings(settings, kinds):
        notices.warn(warning)
    is_tested = evaluator.errors()["error_rate"] is not None
    best = min(trees, key=lambda tree: tree["error_rate"]) if is_tested else {}
    in_force = learner.settings_in_force()
    if "vote" in settings.description.uses:
        in_force["vote"] = settings.vote_in_force(is_live=settings.prequential)
    shown = schema.for_report(pipeline.encoder.state().hashed_numbers(schema))
    for attribute in shown["attributes"]:
        if "date_order" in attribute:  # A flag overrules the model's own.
            attribute["date_order"] = settings.date_order or attribute["date_order"]
    metrics = evaluator.metrics() | (evaluator.stream_metrics() if settings.prequential else {})
    _warn_of_coverage(metrics["coverage"], settings.interval, evaluator.n_rows, notices)
    has_enough = evaluator.n_rows >= baselines.LEAST_ROWS
    if has_enough and (shortfall := evaluator.shortfall(metrics, repeats)):
        notices.warn(baselines.warning(shortfall, metrics, pipeline, repeats))
    return {
        "min_error_rate": best.get("error_rate"),
        "best_tree": best.get("tree"),
        "max_train_seconds": max(tree["train_seconds"] for tree in trees),
        "max_test_seconds": max(tree["test_seconds"] for tree in trees),
        "confidence": learner.confidence(len(pipeline.encoder.features)),
        "vote": evaluator.errors(),
        "metrics": metrics,
        "alarms": [],
        "trees": trees,
        "workers": pipeline.ensemble.pool.health(),
        "schema": shown,
        "settings": settings.as_dict() | in_force,
        "shared_seconds": pipeline.ensemble.shared_seconds,
    }


def _warn_of_coverage(
    coverage: float | None, level: float | None, n_rows: int, notices: Notices
) -> None:
    if coverage is None or level is None:
        return
    if coverage < level - 0.03 - 3 * math.sqrt(level * (1 - level) / n_rows):
        notices.warn(
            f"the intervals held only {coverage:.0%} of the targets: the tested rows are unlike "
            "the last ones learned. If the rows are sorted, use --shuffle. If the target changes "
            "over time, the model must go on learning, as with --prequential"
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
        if counts.n_weightless:
            remedy = "none has a weight above 0"
        if counts.n_bad:
            remedy = f"{counts.n_bad:,} could not be read. The first: {counts.first_fault}"
        remedy = "all were held out, so lower --test-fraction" if n_held else remedy
        raise InputError(f"{source.name} has no labelled rows to train on; {remedy}")
    if not schema.attributes:
        raise InputError(f"{source.name} has no values to learn from besides the target")
    if empty := schema.empty:
        notices.warn(f"columns without a value in any training row are left out: {listing(empty)}")
    if outliers := pipeline.encoder.outliers.warning():
        notices.warn(outliers)
    task = task_of(pipeline.settings)
    for warning in task.training_warnings(pipeline, counts.n_used, counts.n_label_changes):
        notices.warn(warning)
