"""Whether a model beats its baselines; and if not, the likely causes and their remedies."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from .._names import listing, quoted
from ..model.ensemble import Ensemble
from ..model.reference import have_small_categories
from ..settings import Settings

Metrics = dict[str, Any]
_RARE = 0.15  # All other classes together.
_LEAST_ROWS = 20  # Fewer test rows show nothing either way.
_WIDE_MARGIN = 0.2  # Of the baseline's errors.
_RANKS_WELL = 0.6  # An AUC.
_IN_ORDER = (
    "If they were only sorted, use --shuffle. If labels really come late, say so with --label-delay"
)


class _Shortfall(NamedTuple):
    baseline: str
    is_worse: bool  # Or else it is better by too little.
    causes: list[str]


def warning(metrics: Metrics, n_rows: int, ensemble: Ensemble, repeats: float | None) -> str | None:
    """`repeats` is the share of the rows read that had the label of the row before.

    It is None for a saved model, whose training is not at hand.
    """
    settings = ensemble.settings
    judge = _of_numbers if settings.is_regression else _of_classes
    if n_rows < _LEAST_ROWS or (shortfall := judge(metrics, n_rows, settings)) is None:
        return None
    causes = shortfall.causes
    if repeats is None:
        causes.append("If the data has changed since training, as drift may show, train it again")
    else:
        causes += _of_training(metrics, ensemble, repeats, has_cause=bool(causes))
    name = settings.learner + (f":{settings.leaf}" if settings.is_changed("leaf") else "")
    verdict = "does not beat" if shortfall.is_worse else "does not clearly beat"
    return ". ".join([f"{name} {verdict} the baseline, {shortfall.baseline}", *causes])


def _is_beaten(n_errors: int, n_baseline_errors: int, n_disagreements: int) -> bool:
    """By more than chance might give, or else by a wide margin."""
    chance = math.sqrt(max(n_disagreements, 1))
    return n_baseline_errors - n_errors > min(2 * chance, _WIDE_MARGIN * n_baseline_errors)


def _of_classes(metrics: Metrics, n_rows: int, settings: Settings) -> _Shortfall | None:
    """Rows without a prediction are left out."""
    confusion = np.array(metrics["confusion"])
    n_answered, n_errors = int(confusion.sum()), int(confusion.sum() - confusion.trace())
    if not n_answered or len(confusion) < 2:  # Then another warning says so.
        return None
    n_of_majority = round(n_answered * (1 - metrics["majority_accuracy"]))
    n_of_others = n_answered - int(confusion[:, confusion.sum(axis=1).argmax()].sum())
    if not _is_beaten(n_errors, n_of_majority, n_of_others):
        largest, causes = max(metrics["per_class"], key=lambda each: each["rows"]), []
        if largest["rows"] == n_rows:
            causes.append("The tested rows have only that class: test on rows of every class")
        elif settings.class_weight:
            causes.append(
                "--class-weight gives up error for the recall of rare classes, and inflates their "
                "probabilities: judge by AUC, precision and recall"
            )
        elif largest["rows"] > (1 - _RARE) * n_rows:
            causes.append(_of_a_rare_class(metrics))
        baseline = f"always predicting the majority class {quoted(largest['class'])}"
        return _Shortfall(baseline, n_errors >= n_of_majority, causes)
    if not settings.prequential or settings.label_delay:
        return None
    n_of_previous = round(n_answered * (1 - metrics["previous_label_accuracy"]))
    if _is_beaten(n_errors, n_of_previous, n_errors + n_of_previous):
        return None
    faster = "" if settings.description.restarts_on_drift else ", or try --learner hybrid"
    cause = f"The rows are in order, with runs of one label. {_IN_ORDER}"
    remedy = f"Otherwise add the previous label as a column{faster}"
    return _Shortfall("repeating the previous label", n_errors >= n_of_previous, [cause, remedy])


def _of_a_rare_class(metrics: Metrics) -> str:
    cause = "The other classes are rare" if metrics["positive"] is None else "One class is rare"
    if (metrics["auc"] or 0) < _RANKS_WELL:
        return (
            f"{cause}, and the AUC is near chance, so neither predict --threshold nor "
            "--class-weight balanced will help much: it needs more rows or other columns"
        )
    return (
        f"{cause}, so the error says little: judge by AUC, precision and recall. To find more of "
        "it, lower the cut-off with predict --threshold, or train with --class-weight balanced"
    )


def _of_numbers(metrics: Metrics, n_rows: int, settings: Settings) -> _Shortfall | None:
    rmse, of_mean, of_previous = (metrics[f"{x}rmse"] for x in ("", "mean_", "previous_value_"))
    if not rmse or not of_mean:
        return None
    margin = 1 - 0.5 / math.sqrt(n_rows)
    if rmse >= margin * of_mean:
        unlike = "The tested rows are unlike those learned: if they are in order, use --shuffle"
        causes = [unlike] if rmse > 1.2 * of_mean else []
        return _Shortfall("always predicting the mean", rmse >= of_mean, causes)
    if of_previous is None or settings.label_delay or rmse < margin * of_previous:
        return None
    cause = f"The rows are in order, and the target moves little from one to the next. {_IN_ORDER}"
    return _Shortfall("repeating the previous value", rmse >= of_previous, [cause])


def _has_runs(metrics: Metrics, repeats: float) -> bool:
    """Whether the label changes far less often than in mixed rows."""
    sizes = np.array([each["rows"] for each in metrics["per_class"]])
    changes = 1 - ((sizes / sizes.sum()) ** 2).sum() if np.count_nonzero(sizes) > 1 else 0.1
    return bool(1 - repeats < changes / 2)


def _of_training(
    metrics: Metrics, ensemble: Ensemble, repeats: float, has_cause: bool
) -> Iterator[str]:
    settings, schema = ensemble.settings, ensemble.schema
    hybrid = "" if settings.description.reads_events else "--learner hybrid, "
    may_be_in_order = not (settings.is_regression or settings.shuffle or settings.prequential)
    places = np.flatnonzero(have_small_categories(ensemble.summary)).tolist()
    small = [schema.attributes[ensemble.encoder.features[at].attribute].name for at in places]
    if may_be_in_order and _has_runs(metrics, repeats):
        yield (
            "The rows are in order, with runs of one label: use --shuffle, or --prequential if "
            "they are in order of time"
        )
    elif small and hybrid:
        yield (
            f"It may have learned by heart the many small categories of {listing(small, 5)}: try "
            f"{hybrid}--hashed or --ignore"
        )
    elif not has_cause and (metrics["auc"] or 0) >= _RANKS_WELL:
        yield f"It does rank rows better than chance: try {hybrid}predict --threshold or more rows"
    elif not has_cause:
        yield f"The columns may say little of the target: try {hybrid}more rows or other columns"
    left_out = [name for name in schema.ignored if name != settings.weight]
    if left_out and not (settings.ignore and has_cause):
        flags = "a shorter --ignore, " if settings.ignore else ""
        yield (
            f"Columns were left out: {listing(left_out, 5)}. If those bear on the target, use them "
            f"with {flags}{hybrid}--datetime, --text or --hashed"
        )
