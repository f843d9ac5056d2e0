"""The report: the paper's results, the vote's, and what the user should know about both."""

import logging
from typing import Any

from .._values import format_size, parse_range
from ..errors import InputError
from ..model.ensemble import Ensemble
from ..model.learners import height_of
from ..model.scoring import Scorer
from ..settings import Settings
from ..streams.names import key, listing, quoted
from ..streams.schema import Schema
from ..trees.framework import confidence
from .intake import Intake

log = logging.getLogger("srmtds")


def report(ensemble: Ensemble, scorer: Scorer) -> dict[str, Any]:
    settings, schema = ensemble.settings, ensemble.schema
    trees = [tree | scorer.errors(tree["tree"]) for tree in ensemble.describe_trees()]
    _warn_of_cap(trees, settings)
    _warn_of_learner(settings, schema)
    best = min(trees, key=lambda tree: tree["errors"]) if scorer.n_rows else {}
    height = height_of(settings, ensemble.binner.layout)
    return {
        "min_error_rate": best.get("error_rate"),
        "best_tree": best.get("tree"),
        "max_train_seconds": max(tree["train_seconds"] for tree in trees),
        "max_test_seconds": max(tree["test_seconds"] for tree in trees),
        "confidence": height and confidence(len(schema.attributes), settings.trees, height),
        "vote": scorer.errors(),
        "metrics": scorer.metrics() | (scorer.stream_metrics() if settings.prequential else {}),
        "trees": trees,
        "workers": ensemble.pool.health(),
        "schema": schema.summary(),
        "settings": settings.as_dict() | {"height": height, "max_split_rows": settings.list_length},
        "shared_seconds": ensemble.shared_seconds,
    }


def _warn_of_cap(trees: list[dict[str, Any]], settings: Settings) -> None:
    if capped := [tree for tree in trees if tree["at_memory_cap"]]:
        n_majority = sum(tree["majority_leaves"] for tree in capped)
        released = ""
        if n_majority and (settings.has_bayes_leaves or settings.learner == "adaptive"):
            n_leaves = sum(tree["leaves"] for tree in capped)
            released = f"; {n_majority:,} of their {n_leaves:,} leaves answer by majority"
        log.warning(
            "%d of %d trees stopped growing for want of memory (--max-memory %s)%s",
            *(len(capped), len(trees), format_size(settings.max_memory), released),
        )


def _warn_of_learner(settings: Settings, schema: Schema) -> None:
    numeric = [attribute.name for attribute in schema.attributes if attribute.kind == "numeric"]
    if numeric and settings.learner == "vfdt":
        log.warning(
            "vfdt cannot split on numbers, unlike vfdtc, and leaves out %s", listing(numeric)
        )
    if settings.learner == "rdt":
        given = {key(parse_range(text)[0]) for text in settings.ranges}
        if unknown := sorted(given - {"*", *map(key, numeric)}):
            log.warning("--ranges names no numeric attribute in %s", listing(unknown))
        if others := [name for name in numeric if not given & {"*", key(name)}]:
            message = "rdt takes the ranges of %s from their first %d values (see --ranges)"
            log.warning(message, listing(others), settings.n_min)


def check_trained(ensemble: Ensemble, intake: Intake, source: str, n_held: int) -> None:
    """Refuse a training that had nothing to learn from, and warn of an odd one."""
    schema = ensemble.schema
    intake.warn(source)
    if not ensemble.n_rows:
        remedy = f"the target {quoted(schema.target)} is empty, so name another with --target"
        remedy = "all were held out, so lower --test-fraction" if n_held else remedy
        raise InputError(f"{source} has no labelled rows to train on; {remedy}")
    if not schema.attributes:
        raise InputError(f"{source} has no values to learn from besides the target")
    n_classes = len(schema.classes.names)
    if empty := schema.empty:
        log.warning("columns without a value in any training row are left out: %s", listing(empty))
    if n_classes == 1:
        log.warning("every training row has the same class, %s", quoted(schema.classes.names[0]))
    elif intake.n_label_changes < 2 * n_classes and intake.n_used >= 10 * n_classes:
        log.warning("the rows are sorted by class, which hurts a stream learner; use --shuffle")
