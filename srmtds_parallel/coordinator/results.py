"""The report: the paper's results, the vote's, and what the user should know about both."""

import math
from typing import Any

from .._names import listing, quoted
from .._values import format_size
from ..errors import InputError
from ..evaluation import baselines
from ..evaluation.scorer import Scorer
from ..model.ensemble import Ensemble
from ..notices import Notices
from ..streams.source import Source
from .row_counts import RowCounts


def report(
    ensemble: Ensemble, scorer: Scorer, notices: Notices, repeats: float | None = None
) -> dict[str, Any]:
    """A run gives `repeats`: the share of its rows that had the label of the row before."""
    settings, schema, learner = ensemble.settings, ensemble.schema, ensemble.learner
    trees = [tree | scorer.errors(tree["tree"]) for tree in ensemble.describe_members()]
    if not ensemble.is_export:  # Exporting releases memory as the cap would.
        _warn_of_cap(trees, ensemble, notices)
    kinds = {attribute.name: attribute.kind for attribute in schema.attributes}
    for warning in settings.description.data_warnings(settings, kinds):
        notices.warn(warning)
    is_tested = scorer.errors()["error_rate"] is not None
    best = min(trees, key=lambda tree: tree["error_rate"]) if is_tested else {}
    in_force = learner.settings_in_force()
    if "vote" in settings.description.uses:
        in_force["vote"] = settings.vote_in_force(is_live=settings.prequential)
    shown = schema.for_report(ensemble.encoder.state().hashed_numbers(schema))
    for attribute in shown["attributes"]:
        if "date_order" in attribute:  # A flag overrules the model's own.
            attribute["date_order"] = settings.date_order or attribute["date_order"]
    metrics = scorer.metrics() | (scorer.stream_metrics() if settings.prequential else {})
    _warn_of_coverage(metrics["coverage"], settings.interval, scorer.n_rows, notices)
    if shortfall := baselines.warning(metrics, scorer.n_rows, ensemble, repeats):
        notices.warn(shortfall)
    return {
        "min_error_rate": best.get("error_rate"),
        "best_tree": best.get("tree"),
        "max_train_seconds": max(tree["train_seconds"] for tree in trees),
        "max_test_seconds": max(tree["test_seconds"] for tree in trees),
        "confidence": learner.confidence(len(ensemble.encoder.features)),
        "vote": scorer.errors(),
        "metrics": metrics,
        "alarms": [],
        "trees": trees,
        "workers": ensemble.describe_workers(),
        "schema": shown,
        "settings": settings.as_dict() | in_force,
        "shared_seconds": ensemble.shared_seconds,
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


def _warn_of_cap(trees: list[dict[str, Any]], ensemble: Ensemble, notices: Notices) -> None:
    if capped := [tree for tree in trees if tree["at_memory_cap"]]:
        n_majority, released = sum(tree["majority_leaves"] for tree in capped), ""
        if n_majority and ensemble.learner.has_leaf_models:
            n_leaves = sum(tree["leaves"] for tree in capped)
            released = f"; {n_majority:,} of their {n_leaves:,} leaves answer by majority"
        notices.warn(
            f"{len(capped)} of {len(trees)} trees stopped growing for want of memory "
            f"(--max-memory {format_size(ensemble.settings.max_memory)}){released}"
        )


def check_trained(
    ensemble: Ensemble, counts: RowCounts, source: Source, n_held: int, notices: Notices
) -> None:
    """Refuse a training that had nothing to learn from, and warn of an odd one."""
    schema, target = ensemble.schema, quoted(source.header.target)
    counts.warn(source.name, notices)
    if not ensemble.n_rows:
        remedy = f"the target {target} is empty, so name another with --target"
        remedy = "all were held out, so lower --test-fraction" if n_held else remedy
        raise InputError(f"{source.name} has no labelled rows to train on; {remedy}")
    if not schema.attributes:
        raise InputError(f"{source.name} has no values to learn from besides the target")
    classes = schema.classes.names
    if empty := schema.empty:
        notices.warn(f"columns without a value in any training row are left out: {listing(empty)}")
    if ensemble.settings.is_regression:
        if warning := ensemble.encoder.screen.warning():
            notices.warn(warning)
        if (only := ensemble.encoder.screen.only_value) is not None:
            notices.warn(f"every training row has the same value, {only:g}, in the target {target}")
    elif len(classes) == 1:
        notices.warn(
            f"every training row has the same class, {quoted(classes[0])}, in the target {target}"
        )
    elif counts.n_label_changes < 2 * len(classes) and counts.n_used >= 10 * len(classes):
        notices.warn("the rows are sorted by class, which hurts a stream learner; use --shuffle")
