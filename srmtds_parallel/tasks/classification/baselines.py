"""Whether a classifier beats the majority class, and repeating the previous label."""

import math

import numpy as np

from ...evaluation.baselines import IN_ORDER, RANKS_WELL, Metrics, Shortfall
from ...settings import Settings
from ...support import quoted

RARE = 0.15  # All other classes together.
_WIDE_MARGIN = 0.2  # Of the baseline's errors.


def _is_beaten(n_errors: int, n_baseline_errors: int, n_disagreements: int) -> bool:
    """Whether the model beats a baseline by more than chance might give, or by a wide margin."""
    chance = math.sqrt(max(n_disagreements, 1))
    return n_baseline_errors - n_errors > min(2 * chance, _WIDE_MARGIN * n_baseline_errors)


def shortfall(metrics: Metrics, n_rows: int, settings: Settings) -> Shortfall | None:
    confusion = np.array(metrics["confusion"])
    n_predicted, n_errors = int(confusion.sum()), int(confusion.sum() - confusion.trace())
    if not n_predicted or len(confusion) < 2:  # Then another warning says so.
        return None
    n_of_majority = round(n_predicted * (1 - metrics["majority_accuracy"]))
    n_of_others = n_predicted - int(confusion[:, confusion.sum(axis=1).argmax()].sum())
    if not _is_beaten(n_errors, n_of_majority, n_of_others):
        largest, causes = max(metrics["per_class"], key=lambda each: each["rows"]), []
        if largest["rows"] == n_rows:
            causes.append("The tested rows have only that class: test on rows of every class")
        elif settings.class_weight:
            causes.append(
                "--class-weight gives up error for the recall of rare classes, and inflates their "
                "probabilities: judge by AUC, precision and recall"
            )
        elif largest["rows"] > (1 - RARE) * n_rows:
            causes.append(_of_a_rare_class(metrics))
        baseline = f"always predicting the majority class {quoted(largest['class'])}"
        return Shortfall(baseline, n_errors >= n_of_majority, causes)
    if not settings.prequential or settings.has_late_labels:
        return None
    n_of_previous = round(n_predicted * (1 - metrics["previous_label_accuracy"]))
    if _is_beaten(n_errors, n_of_previous, n_errors + n_of_previous):
        return None
    faster = "" if settings.description.restarts_on_drift else ", or try --learner hybrid"
    cause = f"The rows are in order, with runs of one label. {IN_ORDER}"
    remedy = f"Otherwise add the previous label as a column{faster}"
    return Shortfall("repeating the previous label", n_errors >= n_of_previous, [cause, remedy])


def _of_a_rare_class(metrics: Metrics) -> str:
    cause = "The other classes are rare" if metrics["positive"] is None else "One class is rare"
    if (metrics["auc"] or 0) < RANKS_WELL:
        return (
            f"{cause}, and the AUC is near chance, so neither predict --threshold nor "
            "--class-weight balanced will help much: it needs more rows or other columns"
        )
    return (
        f"{cause}, so the error says little: judge by AUC, precision and recall. To find more of "
        "it, lower the cut-off with predict --threshold, or train with --class-weight balanced"
    )


def has_runs(metrics: Metrics, repeats: float) -> bool:
    """Whether the label changes far less often than in mixed rows."""
    sizes = np.array([each["rows"] for each in metrics["per_class"]])
    changes = 1 - ((sizes / sizes.sum()) ** 2).sum() if np.count_nonzero(sizes) > 1 else 0.1
    return bool(1 - repeats < changes / 2)
