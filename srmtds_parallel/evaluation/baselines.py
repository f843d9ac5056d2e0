"""Whether a model beats its baselines; and if not, the likely cause and its remedy."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from .._names import listing, quoted
from ..settings import Settings
from ..streams.rows.schema import Schema

Metrics = dict[str, Any]
_RARE = 0.15  # All other classes together.
_LEAST_ROWS = 20  # Fewer test rows show nothing either way.
_WIDE_MARGIN = 0.2  # Of the baseline's errors.
_RANKS_WELL = 0.6  # An AUC.


def _is_beaten(n_errors: float, n_baseline_errors: float) -> bool:
    """By more than chance might give, or else by a wide margin."""
    chance = math.sqrt(n_baseline_errors + n_errors)
    return n_baseline_errors - n_errors > min(chance, _WIDE_MARGIN * n_baseline_errors)


def _is_smaller(rmse: float, baseline: float, n_rows: int) -> bool:
    return rmse < baseline * (1 - 0.5 / math.sqrt(n_rows))


def _has_runs(metrics: Metrics, repeats: float) -> bool:
    """Whether the label changes far less often than in mixed rows, and no other cause says so."""
    sizes = np.array([each["rows"] for each in metrics["per_class"]])
    changes = 1 - ((sizes / sizes.sum()) ** 2).sum() if np.count_nonzero(sizes) > 1 else 0.1
    return bool(1 - repeats < changes / 2) and "previous_label_accuracy" not in metrics


def warning(
    metrics: Metrics, n_rows: int, schema: Schema, settings: Settings, repeats: float
) -> str | None:
    """`repeats` is the share of the rows read that had the label of the row before."""
    if n_rows < _LEAST_ROWS:
        return None
    judge = _of_numbers if settings.is_regression else _of_classes
    if (verdict := judge(metrics, n_rows, settings)) is None:
        return None
    baseline, causes = verdict
    if not settings.is_regression and not settings.shuffle and _has_runs(metrics, repeats):
        causes.append(
            "The rows are in order, with runs of one label: use --shuffle, or --prequential if "
            "they are in order of time"
        )
    causes += _of_columns(schema, settings)
    if not causes:
        others = "" if settings.description.reads_events else "--learner hybrid, "
        causes = [
            f"The columns may say little of the target: try {others}more rows or other columns"
        ]
    return f"{settings.learner} does not clearly beat the baseline, {baseline}. " + ". ".join(
        causes
    )


def _of_classes(metrics: Metrics, n_rows: int, settings: Settings) -> tuple[str, list[str]] | None:
    """The baseline that is not beaten, and causes. Rows without a prediction are left out."""
    confusion = np.array(metrics["confusion"])
    n_answered, n_errors = int(confusion.sum()), int(confusion.sum() - confusion.trace())
    if not n_answered or len(confusion) < 2:  # Then another warning says so.
        return None
    if not _is_beaten(n_errors, n_answered * (1 - metrics["majority_accuracy"])):
        largest = max(metrics["per_class"], key=lambda each: each["rows"])
        causes = []
        if largest["rows"] == n_rows:
            causes.append("The tested rows have only that class: test on rows of every class")
        elif largest["rows"] > (1 - _RARE) * n_rows:
            causes.append(_of_a_rare_class(metrics, settings))
        return f"always predicting the majority class {quoted(largest['class'])}", causes
    previous = metrics.get("previous_label_accuracy")
    if (
        previous is None
        or settings.label_delay
        or _is_beaten(n_errors, n_answered * (1 - previous))
    ):
        return None
    remedy = "add the previous label as a column" + _or_a_faster_learner(settings)
    return "repeating the previous label", [
        "The rows are in order, with runs of one label. If they were only sorted, use --shuffle. "
        f"If labels really come late, say so with --label-delay. Otherwise {remedy}"
    ]


def _or_a_faster_learner(settings: Settings) -> str:
    return "" if settings.description.restarts_on_drift else ", or try --learner hybrid"


def _of_a_rare_class(metrics: Metrics, settings: Settings) -> str:
    positive, auc = metrics["positive"], metrics["auc"] or 0
    cause = "The other classes are rare" if positive is None else "The other class is rare"
    balanced = "" if settings.class_weight else ", or train with --class-weight balanced"
    if auc < _RANKS_WELL:
        return f"{cause}, and the AUC is near chance: it needs more rows or other columns{balanced}"
    return (
        f"{cause}, so the error says little: judge by AUC, precision and recall. Pick the cut-off "
        f"with predict --threshold{balanced}"
    )


def _of_numbers(metrics: Metrics, n_rows: int, settings: Settings) -> tuple[str, list[str]] | None:
    rmse, of_previous = metrics["rmse"], metrics["previous_value_rmse"]
    if not rmse or not metrics["mean_rmse"]:
        return None
    if not _is_smaller(rmse, metrics["mean_rmse"], n_rows):
        is_worse = rmse > 1.2 * metrics["mean_rmse"]
        unlike = "The tested rows are unlike those learned: if they are in order, use --shuffle"
        return "always predicting the mean", [unlike] if is_worse else []
    if of_previous is None or settings.label_delay or _is_smaller(rmse, of_previous, n_rows):
        return None
    return "repeating the previous value", [
        "The rows are in order, and the target moves little from one to the next. If they were "
        "only sorted, use --shuffle. If labels really come late, say so with --label-delay"
    ]


def _of_columns(schema: Schema, settings: Settings) -> Iterator[str]:
    if left_out := [name for name in schema.ignored if name != settings.weight]:
        remedy = "" if settings.description.reads_events else "--learner hybrid, or "
        yield (
            f"Columns were left out: {listing(left_out, 5)}. To use times, text and identifiers, "
            f"give {remedy}--datetime, --text or --hashed, and no --ignore"
        )
