"""The weights of the kinds of booster, from their scores for the rows that their trials left out."""

import numpy as np

from ..support import Array
from ..trees.simd.softmax import ABSENT

_MOST_ROWS = 8192
_PULL = 8.0  # Towards even weights, in nats for each squared step and kind.
_N_STEPS, _N_SWEEPS, _LARGEST_WEIGHT = 3, 20, 2.0
_GRAIN = 256  # The weights are rounded, since a processor's `exp` may differ in its last bit.


def _sums(
    added: Array, scores: Array, targets: Array, weights: Array, n_classes: int
) -> tuple[Array, Array]:
    """The slopes of the log likelihood by each kind's weight, and its curvatures."""
    if not n_classes:
        precision = 1 / (np.mean(weights * (targets - scores) ** 2) + 1e-12)
        errors, moves = precision * (targets - scores), precision * added
    elif n_classes == 2:
        p = 1 / (1 + np.exp(-scores.clip(-30, 30)))
        errors, moves = targets - p, p * (1 - p) * added
    else:
        p = np.exp((scores - scores.max(axis=1, keepdims=True)).clip(-30))
        p /= p.sum(axis=1, keepdims=True)
        errors, moves = targets - p, p * (added - (p * added).sum(axis=2, keepdims=True))
    weighted = weights * added
    return np.einsum("knl,nl->k", weighted, errors), np.einsum("knl,jnl->kj", weighted, moves)


def blend(scores: Array, prior: Array, targets: Array, weights: Array, n_classes: int) -> Array:
    """`scores` is (kinds, rows, lanes). No weight is negative, and their sum calibrates the blend."""
    rows, lanes = slice(None, None, 1 + weights.size // _MOST_ROWS), prior > ABSENT
    added = (scores[:, rows] - prior)[..., lanes].astype(np.float64)
    own = targets[rows][:, lanes], weights[rows, None], n_classes
    n_kinds = len(added)
    found, pull = np.full(n_kinds, 1 / n_kinds), _PULL * n_kinds
    for _ in range(_N_STEPS):
        slopes, curvatures = _sums(added, prior[lanes] + np.einsum("k,knl->nl", found, added), *own)
        slopes, curvatures = (
            slopes - pull * (found - 1 / n_kinds),
            curvatures + pull * np.eye(n_kinds),
        )
        start = found.copy()
        for k in [*range(n_kinds)] * (_N_SWEEPS if n_kinds > 1 else 1):
            change = (slopes[k] - (curvatures[k] * (found - start)).sum()) / curvatures[k, k]
            found[k] = min(max(found[k] + change, 0), _LARGEST_WEIGHT)
    rounded: Array = np.round(found * _GRAIN) / _GRAIN
    return rounded
