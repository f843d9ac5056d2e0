"""Scoring a regressor's quantiles: their pinball loss, and the share of the targets below each."""

from typing import Any

import numpy as np

from ...support import Array

_UNIT = 2.0**40  # Of the sums of losses, so that no target overflows them.


def added(sums: Array, rows: Array) -> Array:
    """Add rows one after another, so that no batch's end changes the last bit."""
    return np.asarray(np.vstack([sums, rows]).cumsum(axis=0)[-1])


def name_of(quantile: float) -> str:
    return f"q{quantile:.15g}"


def no_sums(quantiles: tuple[float, ...]) -> Array:
    """For each quantile: the rows that had it, their losses, and the targets below it."""
    return np.zeros((3, len(quantiles)))


def with_rows(sums: Array, quantiles: tuple[float, ...], found: Array, targets: Array) -> Array:
    errors, shares = targets[:, None] - found, np.array(quantiles)
    losses = np.nan_to_num(np.maximum(shares * errors, (shares - 1) * errors) / _UNIT)
    rows = np.hstack([~np.isnan(errors), losses, errors < 0])
    return added(sums.ravel(), rows).reshape(sums.shape)


def metrics_of(sums: Array, quantiles: tuple[float, ...]) -> dict[str, Any]:
    if not sums[0].any():
        return {}
    each = [
        {"quantile": quantile, "pinball_loss": loss / n * _UNIT, "share_below": n_below / n}
        for quantile, (n, loss, n_below) in zip(quantiles, sums.T.tolist(), strict=True)
    ]
    return {"quantiles": each, "pinball_loss": sum(x["pinball_loss"] / len(each) for x in each)}
