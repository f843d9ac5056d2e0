"""Whether a regressor or a forecast is good, and the sentences that say why.

The metrics are the `telling` ones, which have `rows` if they are of a forecast's last third.
"""

import math
from collections.abc import Iterator

from ...display import GOOD, MODERATE, POOR, number, share
from ...evaluation.baselines import Metrics, Shortfall
from ...learners.hyperparameters import ABSOLUTE_LOSS
from ..presenter import Change

_GOOD_RATIO = 0.7  # Of the error to a constant's. For the RMSE, that is an R² of about 0.5.
_GOOD_FORECAST_RATIO = 0.85  # To that of the better naive forecast, which is harder to beat.
_NOTABLE_BIAS = 0.6  # Of the mean absolute error.
_NOTABLE_RATIO = 1.2  # A smaller change is none, however many rows show it.


def best_naive(figures: Metrics) -> tuple[str, float]:
    """The better of a forecast's two baselines, with its WAPE."""
    if figures["seasonal_wape"] < figures["last_value_wape"]:
        return "the value of a season before", figures["seasonal_wape"]
    return "the last known value", figures["last_value_wape"]


def _errors(metrics: Metrics, loss: str) -> tuple[float | None, float | None]:
    """The model's and the baseline's, by the measure that suits it."""
    if metrics["last_third"]:
        return metrics["wape"], None if metrics["wape"] is None else best_naive(metrics)[1]
    if loss == ABSOLUTE_LOSS:
        return metrics["mae"], metrics["median_mae"]
    return metrics["rmse"], metrics["mean_rmse"]


def grade(metrics: Metrics, shortfall: Shortfall | None, loss: str) -> str | None:
    error, baseline = _errors(metrics, loss)
    if error is None or not (baseline or error):
        return None
    if shortfall or not baseline:
        return POOR
    good_ratio = _GOOD_FORECAST_RATIO if metrics["last_third"] else _GOOD_RATIO
    return GOOD if error <= good_ratio * baseline else MODERATE


def _beside(error: float, baseline: float | None) -> str:
    if not baseline or abs(error / baseline - 1) < 0.01:
        return "."
    which = "smaller" if error < baseline else "larger"
    return f", so the model's error is {share(abs(error / baseline - 1), 0)} {which}."


def findings(
    metrics: Metrics, loss: str, level: float | None, has_late_labels: bool
) -> Iterator[str]:
    """`level` is the share of the targets that the bounds should hold."""
    error, baseline = _errors(metrics, loss)
    if error is None:
        yield "The values that it is judged on are all 0."
    elif metrics["last_third"]:
        which = ", over the last third of the forecasts" if "rows" in metrics else ""
        yield (
            f"Its errors add up to {share(error)} of the true values (the WAPE){which}. Repeating "
            f"{best_naive(metrics)[0]} gives {share(baseline)}" + _beside(error, baseline)
        )
    elif loss == ABSOLUTE_LOSS:
        yield (
            f"It is off by {number(error)} on average (the MAE), in the target's own units. Always "
            f"predicting the median is off by {number(baseline)}" + _beside(error, baseline)
        )
    else:
        yield (
            f"Its typical error (the RMSE) is {number(error)}, in the target's own units. Always "
            f"predicting the mean gives {number(baseline)}" + _beside(error, baseline)
        )
    bias = metrics["mean_residual"]
    if loss != ABSOLUTE_LOSS and abs(bias) > _NOTABLE_BIAS * metrics["mae"]:
        side = "low" if bias > 0 else "high"
        yield f"Its predictions are too {side}, by about {number(abs(bias))} on average."
    previous = metrics.get("previous_value_rmse")
    if previous is not None and previous < metrics["mean_rmse"] and not has_late_labels:
        yield f"Repeating the previous row's value gives an RMSE of {number(previous)}."
    if level and metrics["coverage"] is not None:
        yield (
            f"Its bounds should hold {100 * level:g}% of the true values, and held "
            f"{share(metrics['coverage'])}."
        )


def changes(before: Metrics, now: Metrics, n_before: int, n_now: int) -> Iterator[Change]:
    key, show = ("wape", share) if before["wape"] and now["wape"] else ("rmse", number)
    if (old := before[key]) is None or (new := now[key]) is None:
        return
    least = max(_NOTABLE_RATIO, 1 + 3 * math.sqrt(1 / n_before + 1 / n_now))
    is_clear = max(old, new) > least * min(old, new)
    if key == "wape":  # A week that is harder for the naive forecasts too is no change.
        is_clear &= (new - old) * (new * best_naive(before)[1] - old * best_naive(now)[1]) > 0
    yield Change(key.upper(), show(old), show(new), old - new if is_clear else 0)
