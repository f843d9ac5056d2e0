"""What a chain's answers depend on, as far as its held-out rows bear that out.

Shuffling an attribute moves the answers. If the chain is right about the attribute, the squared
error on held-out rows rises by the square of that move. If it has only fitted noise, the error
does not rise at all. An attribute's importance is the squared move, times the part of it that the
held-out rows confirm.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..._types import Array
from ...trees.boosting.chain import TILE, Chain
from ...trees.core.layout import Layout

_MOST_ROWS, _LEAST_ROWS = 8192, 64  # That are answered for each attribute.
_MOST_CELLS = 10**8  # Rows times attributes squared: the cost.
# The parts of a move that may be real, and how likely each is before any row is seen.
_REAL_PARTS, _PRIOR = np.array([0, 0.3, 0.6, 1]), np.array([0.91, 0.03, 0.03, 0.03])


class Outcomes(NamedTuple):
    """Of each stored row."""

    held_shares: Array  # Its chance of being held out.
    truths: Callable[[Array], Array]  # Gives the right answers for some rows: (rows, outputs).


def _values(chain: Chain, layout: Layout, rows: Array) -> Array:
    """A value from each stored bin."""
    bins = chain.store.tiles[rows // TILE, :, rows % TILE].T.astype(np.int64)
    anchors = np.take_along_axis(chain.bins["anchor"], bins.clip(max=chain.bins.shape[1] - 1), 1)
    values = np.where(bins == 0, np.nan, np.where(layout.nominal[:, None], bins - 1, anchors))
    return np.ascontiguousarray(values)


def _drawn(weights: Array, n: int) -> Array:
    """`n` places, each as often as its weight says."""
    ends = np.cumsum(weights)
    places: Array = np.searchsorted(ends, (np.arange(n) + 0.5) * ends[-1] / n)
    return places


def _real_part(rows: Array, squares: Array, rises: Array, weights: Array) -> float:
    """The posterior mean, from the squared moves and the errors' rises on some held-out rows."""
    expected = float(weights @ squares)
    if not expected > 0:
        return float(_PRIOR @ _REAL_PARTS)
    # A row may have been drawn many times, and is still one piece of evidence.
    by_row = np.bincount(rows, weights * rises)
    spread = max(float(by_row @ by_row), 1e-4 * expected**2) / expected**2
    distances = (by_row.sum() / expected - _REAL_PARTS) ** 2 / (2 * spread)
    chances = _PRIOR * np.exp(distances.min() - distances)
    return float(chances @ _REAL_PARTS / chances.sum())


def importance(
    chain: Chain, layout: Layout, answer: Callable[[Array], Array], outcomes: Outcomes
) -> Array:
    """`answer` takes values (attributes, rows), and gives (rows, outputs)."""
    d, stored = layout.n_attributes, chain.store.rows[: chain.state["n_stored"][0]]
    found, weights = np.zeros(d), stored["weight"].astype(np.float64)
    if not weights.sum() > 0 or not d:
        return found
    n = min(_MOST_ROWS, max(_LEAST_ROWS, _MOST_CELLS // d**2))
    held_weights = weights * (stored["lottery"] < outcomes.held_shares)
    n_held = 3 * n // 4 if held_weights.any() else 0
    held = _drawn(held_weights, n_held) if n_held else np.arange(0)
    rows = np.concatenate([held, _drawn(weights, n - n_held)])
    row_weights = 1 / outcomes.held_shares[held]
    random = np.random.RandomState(0)  # Its numbers never change.
    values = _values(chain, layout, rows)
    others = _values(chain, layout, random.permutation(_drawn(weights, n)))
    usual = answer(values)
    errors = outcomes.truths(held) - usual[:n_held]
    for a in np.flatnonzero(~((values == others) | np.isnan(values) & np.isnan(others)).all(1)):
        column = values[a].copy()
        values[a] = others[a]
        moves, values[a] = usual - answer(values), column
        squares = (moves**2).sum(axis=1)
        rises = squares[:n_held] + 2 * (moves[:n_held] * errors).sum(axis=1)
        found[a] = squares[n_held:].mean() * _real_part(held, squares[:n_held], rises, row_weights)
    return found
