"""Whether a model beats its baselines; and if not, the likely causes and their remedies."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from ..model.pipeline import Pipeline
from ..model.reference import have_small_categories
from ..support import listing

Metrics = dict[str, Any]
LEAST_ROWS = 20  # Fewer test rows show nothing either way.
RANKS_WELL = 0.6  # An AUC.
IN_ORDER = (
    "If they were only sorted, use --shuffle. If labels really come late, say so with --label-delay"
)


class Shortfall(NamedTuple):
    baseline: str
    is_worse: bool  # Or else it is better by too little.
    causes: list[str]
    has_runs: bool = False  # Whether the label changed far less often than in mixed rows.


def is_short_of(level: float, coverage: float, n_rows: float) -> bool:
    """Whether bounds have held clearly fewer of the targets than they should."""
    return coverage < level - 0.03 - 3 * math.sqrt(level * (1 - level) / n_rows)


def warning(shortfall: Shortfall, metrics: Metrics, model: Pipeline, repeats: float | None) -> str:
    """`repeats` is the share of the rows read that had the label of the row before.

    It is None for a saved model, whose training is not at hand.
    """
    settings, causes = model.settings, shortfall.causes
    if repeats is None:
        causes.append("If the data has changed since training, as drift may show, train it again")
    else:
        causes += _of_training(metrics, model, shortfall.has_runs, has_cause=bool(causes))
    name = settings.learner + (f":{settings.leaf}" if settings.is_changed("leaf") else "")
    verdict = "does not beat" if shortfall.is_worse else "does not clearly beat"
    return ". ".join([f"{name} {verdict} the baseline, {shortfall.baseline}", *causes])


def _of_training(
    metrics: Metrics, model: Pipeline, has_runs: bool, has_cause: bool
) -> Iterator[str]:
    settings, schema = model.settings, model.schema
    hybrid = "" if settings.description.reads_events else "--learner hybrid, "
    places = np.flatnonzero(have_small_categories(model.summary)).tolist()
    small = [schema.attributes[model.encoder.features[at].attribute].name for at in places]
    if has_runs and schema.header.time and not settings.prequential:
        yield "The labels change over time, so the model may need to go on learning, as in serve"
    elif has_runs and not (settings.shuffle or settings.prequential):
        yield (
            "The rows are in order, with runs of one label: use --shuffle, or --prequential if "
            "they are in order of time"
        )
    elif small and hybrid:
        yield (
            f"It may have learned by heart the many small categories of {listing(small, 5)}: try "
            f"{hybrid}--hashed or --ignore"
        )
    elif not has_cause and (metrics["auc"] or 0) >= RANKS_WELL:
        yield f"It does rank rows better than chance: try {hybrid}predict --threshold or more rows"
    elif not has_cause:
        yield f"The columns may say little of the target: try {hybrid}more rows or other columns"
    roles = settings.weight, settings.id, settings.label_time
    left_out = [name for name in schema.ignored if name not in roles]
    if left_out and not (settings.ignore and has_cause):
        flags = "a shorter --ignore, " if settings.ignore else ""
        yield (
            f"Columns were left out: {listing(left_out, 5)}. If those bear on the target, use them "
            f"with {flags}{hybrid}--datetime, --text or --hashed"
        )
