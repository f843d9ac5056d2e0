"""What a chain's answers depend on, as far as its held-out rows bear that out.

Shuffling an attribute moves the answers. If the chain is right about the attribute, the loss on
held-out rows rises as much as the chain itself expects. If it has only fitted noise, the loss does
not rise at all. An attribute's importance is the expected rise, times the part of it that the
held-out rows confirm.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ...support import Array
from ...trees.boosting.booster import TILE, Chain
from ...trees.core.importance import trust
from ...trees.core.layout import Layout

_MOST_ROWS, _LEAST_ROWS = 8192, 64  # That are answered for each attribute.
_MOST_CELLS = 10**8  # Rows times attributes squared: the cost.
# The parts of a rise that may be real, and how likely each is before any row is seen.
_REAL_PARTS, _PRIOR = np.array([0, 0.3, 0.6, 1]), np.array([0.91, 0.03, 0.03, 0.03])
_ENOUGH_HELD_ROWS = 100  # To tell that a chain has learned nothing.
_NATS_OF_NOISE = 12.0  # Fitting a column of noise seldom gains more.
_LEAST_PROBABILITY = 1e-4

Loss = Callable[[Array, Array], Array]  # Of each row, from truths and answers: (rows, outputs).


def log_loss(truths: Array, answers: Array) -> Array:
    losses: Array = -(truths * np.log(answers.clip(_LEAST_PROBABILITY))).sum(axis=1)
    return losses


def squared_loss(truths: Array, answers: Array) -> Array:
    losses: Array = ((truths - answers) ** 2).sum(axis=1)
    return losses


class Outcomes(NamedTuple):
    """Of each stored row."""

    held_shares: Array  # Its chance of being held out.
    truths: Callable[[Array], Array]  # Gives the right answers for some rows.
    loss: Loss


def _values(chain: Chain, layout: Layout, rows: Array) -> Array:
    """A value from each stored bin."""
    bins = chain.store.tiles[rows // TILE, :, rows % TILE].T.astype(np.int64)
    anchors = np.take_along_axis(chain.bins["anchor"], bins.clip(max=chain.bins.shape[1] - 1), 1)
    values = np.where(bins == 0, np.nan, np.where(layout.nominal[:, None], bins - 1, anchors))
    return np.ascontiguousarray(values)


def _drawn(weights: Array, n: int) -> Array:
    """`n` places, each as often as its weight says."""
    ends = np.cumsum(weights)
    places: Array = np.searchsorted(ends, (np.arange(n) + 0.5) * ends[-1] / max(n, 1))
    return places


def _share_and_variance(rows: Array, parts: Array, whole: float) -> tuple[float, float]:
    """Of the parts' sum. A row that was drawn many times is still one piece of evidence."""
    by_row = np.bincount(rows, parts / whole)
    return float(by_row.sum()), max(float(by_row @ by_row), 1e-4)


def _real_part(rows: Array, expected: float, rises: Array) -> float:
    """The posterior mean, from the expected sum of some held-out rows' rises."""
    if not expected > 1e-12:
        return float(_PRIOR @ _REAL_PARTS)
    share, variance = _share_and_variance(rows, rises, expected)
    distances = (share - _REAL_PARTS) ** 2 / (2 * variance)
    chances = _PRIOR * np.exp(distances.min() - distances)
    return float(chances @ _REAL_PARTS / chances.sum())


def importance(
    chain: Chain, layout: Layout, answer: Callable[[Array], Array], outcomes: Outcomes
) -> Array:
    """`answer` takes values (attributes, rows), and gives (rows, outputs)."""
    d, stored = layout.n_attributes, chain.store.rows[: chain.state["n_stored"][0]]
    found, weights, loss = np.zeros(d), stored["weight"].astype(np.float64), outcomes.loss
    if not weights.sum() > 0 or not d:
        return found
    n = min(_MOST_ROWS, max(_LEAST_ROWS, _MOST_CELLS // d**2))
    held_weights = weights * (stored["lottery"] < outcomes.held_shares)
    n_held = n // 2 if held_weights.any() else 0
    held = _drawn(held_weights, n_held)
    values = _values(chain, layout, np.concatenate([held, _drawn(weights, n - n_held)]))
    random = np.random.RandomState(0)  # Its numbers never change.
    others = _values(chain, layout, random.permutation(_drawn(weights, n)))
    usual, truths = answer(values), outcomes.truths(held)
    held_losses, own_losses = loss(truths, usual[:n_held]), loss(usual, usual)
    row_weights = 1 / outcomes.held_shares[held]

    def rises_to(changed: Array) -> Array:
        rises: Array = row_weights * (loss(truths, changed[:n_held]) - held_losses)
        return rises

    gains = rises_to(np.broadcast_to(usual[n_held:].mean(axis=0), usual.shape))
    gain, variance = _share_and_variance(held, gains, 1)
    n_telling = np.abs(gains).sum() ** 2 / variance  # With a rare class, few of the rows are.
    if n_telling >= _ENOUGH_HELD_ROWS and gain < variance**0.5:
        return found
    # What a unit of mean loss comes to in the log likelihood of all learned rows.
    nats_per_loss = float(chain.state["n_rows"][0])
    if loss is squared_loss and n_held:
        nats_per_loss /= 2 * max(held_losses.mean(), 1e-12)
    for a in np.flatnonzero(~((values == others) | np.isnan(values) & np.isnan(others)).all(1)):
        column = values[a].copy()
        values[a] = others[a]
        changed, values[a] = answer(values), column
        expected = (loss(usual, changed) - own_losses).clip(0)
        real_part = _real_part(held, float(row_weights @ expected[:n_held]), rises_to(changed))
        rise = expected[n_held:].mean()
        found[a] = rise * real_part * trust(rise * nats_per_loss / _NATS_OF_NOISE)
    return found
