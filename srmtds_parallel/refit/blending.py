"""The weight of each kind of booster, from its scores for the rows that its trials left out."""

import itertools

import numpy as np

from ..support import Array
from ..trees.batch.booster import LOGISTIC, PINBALL, POISSON, SQUARED
from ..trees.batch.losses import KINK
from ..trees.simd.softmax import ABSENT

_MOST_ROWS = 8192
_PULL = 4.0  # Towards even weights, in nats for each squared step and kind.
_N_STEPS, _LARGEST_WEIGHT = 3, 2.0
_GRAIN = 2**14  # The weights are rounded, since processors may differ in the last bits.


def _sums(
    added: Array, scores: Array, targets: Array, weights: Array, loss: int
) -> tuple[Array, Array]:
    """The slopes of the log likelihood by each kind's weight, and its curvatures."""
    if loss == SQUARED:
        precision = 1 / (np.mean(weights * (targets - scores) ** 2) + 1e-12)
        errors, moves = precision * (targets - scores), precision * added
    elif loss == POISSON:
        means = np.exp(scores.clip(-30, 30))
        precision = means.mean() / (np.mean(weights * (targets - means) ** 2) + 1e-12)
        errors, moves = precision * (targets - means), precision * means * added
    elif loss == PINBALL:
        usual = np.mean(weights * np.abs(targets - scores)) + 1e-9
        precisions = 1 / (usual * np.abs(targets - scores).clip(KINK * usual))
        errors, moves = precisions * (targets - scores), precisions * added
    elif loss == LOGISTIC:
        p = 1 / (1 + np.exp(-scores.clip(-30, 30)))
        errors, moves = targets - p, p * (1 - p) * added
    else:
        p = np.exp((scores - scores.max(axis=1, keepdims=True)).clip(-30))
        p /= p.sum(axis=1, keepdims=True)
        errors, moves = targets - p, p * (added - (p * added).sum(axis=2, keepdims=True))
    weighted = weights * added
    return np.einsum("knl,nl->k", weighted, errors), np.einsum("knl,jnl->kj", weighted, moves)


def _least_without_negatives(curvatures: Array, slopes: Array) -> Array:
    """Minimise a quadratic. The kinds are few, so each set of them is tried."""
    best, most = np.zeros(slopes.size), 0.0
    for used in itertools.product([True, False], repeat=slopes.size):
        own, tried = np.flatnonzero(used), np.zeros(slopes.size)
        tried[own] = np.linalg.solve(curvatures[np.ix_(own, own)], slopes[own])
        if tried.min() >= 0 and (gain := (tried * slopes).sum()) > most:
            best, most = tried, gain
    return best.clip(max=_LARGEST_WEIGHT)


def blend(scores: Array, prior: Array, targets: Array, weights: Array, loss: int) -> Array:
    """`scores` is (kinds, rows, lanes). The weights are not negative, and also calibrate."""
    rows, lanes = slice(None, None, 1 + weights.size // _MOST_ROWS), prior > ABSENT
    added = (scores[:, rows] - prior)[..., lanes].astype(np.float64)
    own = targets[rows][:, lanes], weights[rows, None], loss
    n_kinds = len(added)
    found, pull = np.full(n_kinds, 1 / n_kinds), _PULL * n_kinds
    for _ in range(_N_STEPS):
        slopes, curvatures = _sums(added, prior[lanes] + np.einsum("k,knl->nl", found, added), *own)
        curvatures = curvatures + pull * np.eye(n_kinds)
        found = _least_without_negatives(
            curvatures, slopes + (curvatures * found).sum(axis=1) - pull * (found - 1 / n_kinds)
        )
    rounded: Array = np.round(found * _GRAIN) / _GRAIN
    return rounded
