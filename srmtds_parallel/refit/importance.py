"""What a sample's rows depend on: the importance test of `learners.boosted.importance`, for fits.

A final fit has learned every row. So light fits are made without a fold, and tested on it.
"""

import numpy as np

from ..learners.boosted.importance import (
    confirmed_rise,
    has_learned_nothing,
    log_loss,
    squared_loss,
)
from ..streams.rows import EncodedBatch
from ..streams.rows.hashing import row_hashes
from ..support import Array
from .fitting import completed, fitting, in_turn
from .frozen import FrozenFit
from .kinds import N_FOLDS, Budget
from .roles import Roles

_ENOUGH_ROWS = 4000  # That are held out, over all folds.
_MOST_ROWS, _LEAST_ROWS, _MOST_CELLS = (
    40_000,
    64,
    10**8,
)  # The last is of rows times features squared.
_LARGEST = 50.0  # Deviations, so that a squared move is a valid importance.


def _shuffled(rows: EncodedBatch, features: Array, attribute: int, order: Array) -> EncodedBatch:
    values, tokens = rows.values.copy(), dict(rows.tokens)
    values[features] = values[features][:, order]
    if attribute in tokens:
        tokens[attribute] = tokens[attribute].take(order)
    return rows._replace(values=values, tokens=tokens)


def _terms(frozen: FrozenFit, rows: EncodedBatch, attributes: Array) -> Array:
    """By row: the loss; its gain on the mean's; the attributes' expected rises; the real ones."""
    header, n = frozen.fits[0].header[0], rows.labels.size
    loss = log_loss if header["n_classes"] else squared_loss

    def scaled(numbers: Array) -> Array:
        found: Array = ((numbers - header["centre"]) / header["scale"]).clip(-_LARGEST, _LARGEST)
        return found

    usual = scaled(frozen.predict(rows.values, rows.tokens))
    labels = rows.labels[:, None]
    truths = labels == np.arange(frozen.n_outputs) if header["n_classes"] else scaled(labels)
    losses, own, order = loss(truths, usual), loss(usual, usual), np.argsort(row_hashes(1, 0, n))
    expected, real = np.zeros((2, attributes.max() + 1, n))
    for at in range(len(real)):
        other = _shuffled(rows, np.flatnonzero(attributes == at), at, order)
        changed = scaled(frozen.predict(other.values, other.tokens))
        expected[at], real[at] = (
            (loss(usual, changed) - own).clip(0),
            loss(truths, changed) - losses,
        )
    gains = loss(truths, np.broadcast_to(usual.mean(axis=0), usual.shape)) - losses
    return np.vstack([losses, gains, expected, real])


def importance(
    rows: EncodedBatch, n_classes: int, attributes: Array, roles: Roles, budget: Budget
) -> Array:
    """By attribute. `attributes` has that of each feature."""
    n, d = rows.labels.size, int(attributes.max(initial=-1)) + 1
    if n < 2 * N_FOLDS or n_classes == 1 or not d:
        return np.zeros(d)
    folds = np.argsort(row_hashes(2, 0, n)) % N_FOLDS
    most, parts = min(max(_MOST_CELLS // attributes.size**2, _LEAST_ROWS), _MOST_ROWS), []
    for fold in range(min(N_FOLDS, -(-min(_ENOUGH_ROWS, most) * N_FOLDS // n))):
        learned, held = np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)
        fit = completed(fitting(rows.take(learned), n_classes, roles, budget, in_turn))
        fit.shifts[:] = 0
        parts.append(
            _terms(FrozenFit([fit]), rows.take(held[:: -(-held.size // most)]), attributes)
        )
    losses, gains, *rises = np.hstack(parts)
    numbers = np.arange(losses.size)
    if has_learned_nothing(numbers, gains):
        return np.zeros(d)
    nats_per_loss = n if n_classes else n / (2 * max(losses.mean(), 1e-12))
    pairs = zip(rises[:d], rises[d:], strict=True)
    return np.array(
        [confirmed_rise(x.mean(), nats_per_loss, numbers, x.sum(), real) for x, real in pairs]
    )
