"""From the labels and weights of sampled rows to what the boosters fit."""

import numpy as np

from ..streams.rows import EncodedBatch
from ..streams.rows.parsed import are_numbers
from ..support import Array
from ..trees.batch.booster import PINBALL, POISSON
from ..trees.simd.softmax import ABSENT
from .fit import HEADER, lanes_of
from .kinds import Budget
from .table import Goal

_MOST_STATISTICS = 32  # Classes past these have none.
_LEAST_SCALE = 1e-300


def as_targets(labels: Array, header: Array) -> Array:
    """float32 (rows, lanes)"""
    if not (n_classes := int(header["n_classes"][0])):
        scaled: Array = ((labels - header["centre"]) / header["scale"]).clip(-1e6, 1e6)
        return scaled.astype(np.float32)[:, None]
    lanes = np.arange(lanes_of(n_classes)) if n_classes > 2 else [1]
    targets: Array = (labels[:, None] == lanes).astype(np.float32)
    return targets


def weights_within_classes(rows: EncodedBatch) -> tuple[Array, Array]:
    """Each row's weight over its class's mean, and those means.

    A few heavy rows are easily overfitted. So the classes are fitted at their frequencies in the
    sample, and what one weighs more than another is a shift of its score.
    """
    assert rows.weights is not None
    weights = rows.weights + 1e-9
    means = (np.bincount(rows.strata, weights) + 1e-9) / np.bincount(rows.strata).clip(1)
    return (weights / means[rows.strata]).astype(np.float32), means


def _as_scores(odds: Array, absent: float) -> Array:
    """Rounded, since a processor's `log` may differ in its last bit."""
    logarithms = np.round(np.log(odds), 5)
    if odds.size <= 2:
        return np.array([logarithms[-1] - logarithms[0]], np.float32)
    scores = np.full(lanes_of(odds.size), absent, np.float32)
    scores[: odds.size] = logarithms - logarithms.max()
    return scores


def _quantile(values: Array, weights: Array, share: float) -> float:
    """With few values it lies further out, so that the next one falls below it by that chance."""
    order, totals = (order := values.argsort(kind="stable")), weights[order].cumsum(dtype=float)
    places = totals / (totals[-1] * (1 + 1 / totals.size))
    return float(np.interp(share, places, values[order]))


def _standardise(header: Array, labels: Array, weights: Array, budget: Budget) -> None:
    """Set the centre and the scale, so that a score of 0 is the best constant under the loss."""
    low, high = header["low"], header["high"] = labels.min(), labels.max()
    shares = (labels - low) / (unit := max(high - low, _LEAST_SCALE))
    mean = np.average(shares, weights=weights)
    if budget.loss == POISSON:
        centre, scale = 0, low + mean * unit
    elif budget.loss == PINBALL:
        own, header["quantile"] = _quantile(shares, weights, budget.quantile), budget.quantile
        centre, scale = low + own * unit, np.average(np.abs(shares - mean), weights=weights) * unit
    else:
        spread = np.sqrt(np.average((shares - mean) ** 2, weights=weights))
        centre, scale = low + mean * unit, spread * unit
    header["centre"], header["scale"] = centre, max(scale, _LEAST_SCALE)
    header["loss"] = budget.loss


def goal_of(rows: EncodedBatch, n_classes: int, budget: Budget) -> tuple[Goal, Array, Array]:
    """The goal of a fit from nothing, its header, and the classes' shifts."""
    header, (weights, means), labels = (
        np.zeros(1, HEADER),
        weights_within_classes(rows),
        rows.labels,
    )
    header["n_classes"], header["scale"], header["dispersion"] = n_classes, 1, 1
    prior = shifts = np.zeros(1, np.float32)
    if are_numbers(labels):
        _standardise(header, labels, weights, budget)
    else:
        prior = _as_scores(np.bincount(labels, minlength=n_classes).clip(0.5), ABSENT)
        means = np.append(means, np.zeros(n_classes - means.size))
        shifts = _as_scores(means.clip(1e-9), 0)
    n_statistics = min(n_classes, _MOST_STATISTICS) if n_classes > 2 else 1
    return Goal(as_targets(labels, header), weights, prior[None], n_statistics), header, shifts
