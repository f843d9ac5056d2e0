"""What a booster's predictions depend on, as far as its validation rows bear that out.

Shuffling an attribute moves the predictions. If the booster is right about the attribute, the loss
on validation rows rises as much as the booster itself expects. If it has only fitted noise, the
loss does not rise at all. An attribute's importance is the expected rise, times the part of it that
the validation rows confirm.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ...support import Array
from ...trees.boosting.booster import TILE, Booster
from ...trees.core import Layout
from ...trees.core.importance import trust

_MOST_ROWS, _LEAST_ROWS = 8192, 64  # That are predicted for each attribute.
_MOST_CELLS = 10**8  # Rows times attributes squared: the cost.
# The parts of a rise that may be real, and how likely each is before any row is seen.
_REAL_PARTS, _PRIOR = np.array([0, 0.3, 0.6, 1]), np.array([0.91, 0.03, 0.03, 0.03])
_ENOUGH_HELD_ROWS = 100  # To tell that a booster has learned nothing.
_NATS_OF_NOISE = 12.0  # Fitting a column of noise seldom gains more.
_LEAST_PROBABILITY = 1e-4

Loss = Callable[[Array, Array], Array]  # Of each row, from truths and outputs: (rows, outputs).


def log_loss(truths: Array, outputs: Array) -> Array:
    losses: Array = -(truths * np.log(outputs.clip(_LEAST_PROBABILITY))).sum(axis=1)
    return losses


def squared_loss(truths: Array, outputs: Array) -> Array:
    losses: Array = ((truths - outputs) ** 2).sum(axis=1)
    return losses


class Outcomes(NamedTuple):
    """What the importance test needs to know of each sampled row."""

    validation_shares: Array  # Its chance of being held out.
    truths: Callable[[Array], Array]  # Gives the targets for some rows.
    loss: Loss


def _values(booster: Booster, layout: Layout, rows: Array) -> Array:
    """A value from each stored bin."""
    bins = booster.sample.tiles[rows // TILE, :, rows % TILE].T.astype(np.int64)
    last = booster.bins.shape[1] - 1
    anchors = np.take_along_axis(booster.bins["anchor"], bins.clip(max=last), 1)
    values = np.where(bins == 0, np.nan, np.where(layout.nominal[:, None], bins - 1, anchors))
    return np.ascontiguousarray(values)


def _drawn(weights: Array, n: int) -> Array:
    """`n` places, each as often as its weight says."""
    ends = np.cumsum(weights)
    places: Array = np.searchsorted(ends, (np.arange(n) + 0.5) * ends[-1] / max(n, 1))
    return places


def _share_and_variance(rows: Array, parts: Array, whole: float) -> tuple[float, float]:
    """The parts' share and its variance. A row drawn many times is one piece of evidence."""
    by_row = np.bincount(rows, parts / whole)
    return float(by_row.sum()), max(float(by_row @ by_row), 1e-4)


def _real_part(rows: Array, expected: float, rises: Array) -> float:
    """The posterior mean, from the expected sum of some validation rows' rises."""
    if not expected > 1e-12:
        return float(_PRIOR @ _REAL_PARTS)
    share, variance = _share_and_variance(rows, rises, expected)
    distances = (share - _REAL_PARTS) ** 2 / (2 * variance)
    chances = _PRIOR * np.exp(distances.min() - distances)
    return float(chances @ _REAL_PARTS / chances.sum())


def has_learned_nothing(rows: Array, gains: Array) -> bool:
    """Whether enough validation rows show no gain over the mean prediction."""
    gain, variance = _share_and_variance(rows, gains, 1)
    n_telling = np.abs(gains).sum() ** 2 / variance  # With a rare class, few of the rows are.
    return bool(n_telling >= _ENOUGH_HELD_ROWS and gain < variance**0.5)


def confirmed_rise(
    rise: float, nats_per_loss: float, rows: Array, expected: float, rises: Array
) -> float:
    """The part of an expected `rise` that counts. `_real_part` explains the last three."""
    real_part = _real_part(rows, expected, rises)
    return float(rise * real_part * trust(np.array(rise * nats_per_loss / _NATS_OF_NOISE)))


def importance(
    booster: Booster, layout: Layout, predictor: Callable[[Array], Array], outcomes: Outcomes
) -> Array:
    """`predictor` takes values (attributes, rows), and gives (rows, outputs)."""
    d, stored = layout.n_attributes, booster.sample.rows[: booster.state["n_sampled"][0]]
    found, weights, loss = np.zeros(d), stored["weight"].astype(np.float64), outcomes.loss
    if not weights.sum() > 0 or not d:
        return found
    n = min(_MOST_ROWS, max(_LEAST_ROWS, _MOST_CELLS // d**2))
    held_weights = weights * (stored["sampling_key"] < outcomes.validation_shares)
    n_validation = n // 2 if held_weights.any() else 0
    held = _drawn(held_weights, n_validation)
    values = _values(booster, layout, np.concatenate([held, _drawn(weights, n - n_validation)]))
    random = np.random.RandomState(0)  # Its numbers never change.
    others = _values(booster, layout, random.permutation(_drawn(weights, n)))
    usual, truths = predictor(values), outcomes.truths(held)
    held_losses, own_losses = loss(truths, usual[:n_validation]), loss(usual, usual)
    row_weights = 1 / outcomes.validation_shares[held]

    def rises_to(changed: Array) -> Array:
        rises: Array = row_weights * (loss(truths, changed[:n_validation]) - held_losses)
        return rises

    gains = rises_to(np.broadcast_to(usual[n_validation:].mean(axis=0), usual.shape))
    if has_learned_nothing(held, gains):
        return found
    # What a unit of mean loss comes to in the log likelihood of all learned rows.
    nats_per_loss = float(booster.state["n_rows"][0])
    if loss is squared_loss and n_validation:
        nats_per_loss /= 2 * max(held_losses.mean(), 1e-12)
    for a in np.flatnonzero(~((values == others) | np.isnan(values) & np.isnan(others)).all(1)):
        column = values[a].copy()
        values[a] = others[a]
        changed, values[a] = predictor(values), column
        expected = (loss(usual, changed) - own_losses).clip(0)
        expected_rise = float(row_weights @ expected[:n_validation])
        rise = expected[n_validation:].mean()
        found[a] = confirmed_rise(rise, nats_per_loss, held, expected_rise, rises_to(changed))
    return found
