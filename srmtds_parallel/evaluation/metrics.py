"""The `metrics` of a report."""

from typing import Any

# Every report has all of these. Those of the other task are null.
NO_METRICS: dict[str, Any] = dict.fromkeys(
    [
        *("accuracy", "balanced_accuracy", "macro_f1", "kappa", "log_loss", "majority_accuracy"),
        *("auc", "average_precision", "brier", "calibration_error"),
        *("positive", "classes", "confusion", "per_class", "thresholds"),
        *("rmse", "mae", "r2", "mean_rmse", "previous_value_rmse", "coverage", "interval_width"),
        *("pinball_loss", "quantiles", "wape", "mase", "last_value_wape", "last_value_mase"),
        *("seasonal_wape", "seasonal_mase", "last_third"),
    ]
)


def baseline_error(metrics: dict[str, Any]) -> float | None:
    """The error rate of always predicting the majority class, or the RMSE of the mean."""
    accuracy = metrics["majority_accuracy"]
    error: float | None = metrics["mean_rmse"] if accuracy is None else 1 - accuracy
    return error
