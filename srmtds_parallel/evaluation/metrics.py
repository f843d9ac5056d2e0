"""The `metrics` of a report."""

from typing import Any, NamedTuple

# Every report has all of these. Those of the other task are null.
NO_METRICS: dict[str, Any] = dict.fromkeys(
    [
        *("accuracy", "balanced_accuracy", "macro_f1", "kappa", "log_loss", "majority_accuracy"),
        *("auc", "average_precision", "brier", "calibration_error"),
        *("positive", "positive_share"),
        *("classes", "confusion", "per_class", "thresholds", "budgets", "costs"),
        *("rmse", "mae", "r2", "mean_rmse", "median_mae", "previous_value_rmse"),
        *("mean_residual", "coverage", "interval_width"),
        *("pinball_loss", "quantiles", "wape", "mase", "last_value_wape", "last_value_mase"),
        *("seasonal_wape", "seasonal_mase", "last_third"),
    ]
)


class Sums(NamedTuple):
    """Sums over tested rows. The difference of two gives the figures of the rows between them.

    The model's figure is `model / weight`, or its root if the task's `LiveMeasure` says so.
    """

    rows: float = 0
    weight: float = 0
    model: float = 0
    baseline: float = 0
    bounded: float = 0  # Rows that had an interval,
    covered: float = 0  # and those whose target was within it.


def telling(metrics: dict[str, Any], settings: dict[str, Any]) -> dict[str, Any]:
    """The metrics that say most. A new forecast's first rows show a model that had seen little."""
    is_new = settings["prequential"] and not settings["from_model"]
    return metrics | metrics["last_third"] if is_new and metrics["last_third"] else metrics


def baseline_error(metrics: dict[str, Any]) -> float | None:
    """The error rate of always predicting the majority class, or the RMSE of the mean."""
    accuracy = metrics["majority_accuracy"]
    error: float | None = metrics["mean_rmse"] if accuracy is None else 1 - accuracy
    return error
