"""Mixing a fit's predictions with the long booster's, by a weight that the labels can set."""

import numpy as np

from .._compile import inline, kernel
from ..support import Array, record, require, within

# Decayed sums for the weight with the least squared error. They are of the products of two steps
# from the long booster's prediction, to the truth and to the fit's; and of the second one squared.
_EVIDENCE = record(n_rows="f8", products="f8", squares="f8")

_FIRST_WEIGHT, _FIRST_ROWS = 0.3, 100.0
_MEMORY_ROWS = 30_000.0  # With fewer, the weight chases luck, which late labels make costly.
_LARGEST_STEP = 10.0  # In the target's standard deviations.


def no_evidence() -> Array:
    return np.zeros(1, _EVIDENCE)


def check_evidence(evidence: Array) -> None:
    is_sound = evidence.size == 1 and within(np.array(evidence.tolist()), -1e12, 1e12)
    require(is_sound and evidence["n_rows"][0] >= 0, "the weight of the running fit")


@inline
def _weight(n_rows: float, products: float, squares: float) -> float:
    found = min(max(products / squares, 0.0), 1.0) if squares > 0 else _FIRST_WEIGHT
    return (n_rows * found + _FIRST_ROWS * _FIRST_WEIGHT) / (n_rows + _FIRST_ROWS)


def learned_weight(evidence: Array) -> float:
    return _weight(*evidence[0].item())


@inline
def _clipped(step: float) -> float:
    return min(max(step, -_LARGEST_STEP), _LARGEST_STEP)


@kernel
def weigh(
    own: Array,
    fitted: Array,
    labels: Array,
    row_weights: Array,
    scale: float,
    evidence: Array,
    weights: Array,
) -> None:
    """Give each row the weight that the earlier ones have shown, and take in any label.

    `scale` is a number's, and 0 for classes.
    """
    sums, kept, unit = evidence[0], 1 - 1 / _MEMORY_ROWS, scale if scale else 1.0
    for row in range(own.shape[0]):
        weights[row] = _weight(sums.n_rows, sums.products, sums.squares)
        label = labels[row]
        if not row_weights[row] or label != label or (label < 0 and not scale):
            continue
        products, squares = kept * sums.products, kept * sums.squares
        for at in range(fitted.shape[1]):
            truth = label if scale else 1.0 if label == at else 0.0
            step = _clipped((fitted[row, at] - own[row, at]) / unit)
            products += _clipped((truth - own[row, at]) / unit) * step
            squares += step * step
        sums.n_rows, sums.products, sums.squares = kept * sums.n_rows + 1, products, squares


@kernel
def mix(own: Array, fitted: Array, weights: Array) -> None:
    """Move each row of `own` so far towards `fitted`. Classes that the fit lacks are kept."""
    for row in range(own.shape[0]):
        known = 1.0
        for label in range(fitted.shape[1], own.shape[1]):
            known = max(known - own[row, label], 0.0)
        for label in range(fitted.shape[1]):
            own[row, label] += weights[row] * (known * fitted[row, label] - own[row, label])
