"""The losses of a batch booster: their derivatives for training, and their sum for validation."""

from typing import Any

import numpy as np

from ..._compile import inline, kernel, step
from ...support import Array
from ..simd.float32x4 import WIDTH, first, larger, load, splat, store, total
from ..simd.records import flat
from ..simd.softmax import exp_in_place, softmax, take_logarithms
from .booster import LOGISTIC, SQUARED, Rows, Workspace

_LEAST_PROBABILITY = 1e-7
_NEGLIGIBLE = 1e-10  # The squares of smaller probabilities could be denormal, which is slow.


@inline
def sum_of(values: Array, n: int) -> float:
    """The sum of the first `n` values, in an order that is the same on every processor."""
    lanes = splat(0.0)
    for at in range(0, n - WIDTH + 1, WIDTH):
        lanes += load(values, at)
    whole = first(total(lanes))
    for at in range(n & -WIDTH, n):
        whole += values[at]
    return float(whole)


@step
def _of_softmax(n: int, rows: Rows, work: Workspace) -> None:
    """The powers of a block of rows are taken together, so that the loop vectorises."""
    lanes, out, targets, n_at_once = (
        rows.scores.shape[1],
        work.derivatives,
        rows.targets,
        len(work.sums),
    )
    for start in range(0, n, n_at_once):
        size = lanes * min(n_at_once, n - start)
        powers, scores = flat(work.sums, size), flat(rows.scores[start:], size)
        for at in range(size):
            powers[at] = scores[at]
        exp_in_place(powers)
        for i in range(start, start + size // lanes):
            weight, whole, squares = splat(rows.weights[i]), splat(0.0), splat(0.0)
            for lane in range(0, lanes, WIDTH):
                whole += load(powers, (i - start) * lanes + lane)
            factor = splat(1.0) / total(whole)
            for lane in range(0, lanes, WIDTH):
                p = larger(factor * load(powers, (i - start) * lanes + lane), splat(_NEGLIGIBLE))
                gradient = weight * (load(targets, i * lanes + lane) - p)
                store(out, 2 * lanes * i + lane, weight * p * (splat(1.0) - p))
                store(out, 2 * lanes * i + lanes + lane, gradient)
                squares += gradient * gradient
            work.sizes[i] = first(total(squares))


@step
def take_derivatives(config: Any, rows: Rows, work: Workspace) -> None:
    """Fill `derivatives` for the training rows, and `sizes` with their squared gradients."""
    n, one, sizes, weights = config.n_training, np.float32(1), work.sizes, rows.weights
    out, targets, scores = (
        flat(work.derivatives, 2 * n),
        flat(rows.targets, n),
        flat(rows.scores, n),
    )
    if config.loss == SQUARED:
        for i in range(n):
            gradient = weights[i] * (targets[i] - scores[i])
            out[2 * i], out[2 * i + 1], sizes[i] = weights[i], gradient, gradient * gradient
    elif config.loss == LOGISTIC:
        for i in range(n):
            sizes[i] = -scores[i]
        exp_in_place(sizes[:n])
        for i in range(n):
            p = one / (one + sizes[i])
            gradient, hessian = weights[i] * (targets[i] - p), weights[i] * p * (one - p)
            out[2 * i], out[2 * i + 1], sizes[i] = hessian, gradient, gradient * gradient
    else:
        _of_softmax(n, rows, work)


@kernel
def validation_loss(configs: Array, rows: Rows, work: Workspace) -> float:
    """The weighted sum of the squared errors, or of the log losses."""
    config, lanes, one = configs[0], rows.scores.shape[1], np.float32(1)
    start, n = config.n_training, rows.weights.size - config.n_training
    losses, weights = work.sizes[:n], rows.weights[start:]
    scores, targets = flat(rows.scores[start:], n * lanes), flat(rows.targets[start:], n * lanes)
    if config.loss == SQUARED:
        for i in range(n):
            losses[i] = weights[i] * (scores[i] - targets[i]) * (scores[i] - targets[i])
        return sum_of(losses, n)
    if config.loss == LOGISTIC:
        for i in range(n):
            losses[i] = scores[i] * (one - targets[i] - targets[i])
        exp_in_place(losses)
        for i in range(n):
            losses[i] = one / (one + losses[i])
    else:
        for i in range(n):
            likelihood = splat(0.0)
            for lane in range(0, lanes, WIDTH):
                store(work.sums, lane, load(scores, i * lanes + lane))
            softmax(work.sums, 0, lanes)
            for lane in range(0, lanes, WIDTH):
                likelihood += load(work.sums, lane) * load(targets, i * lanes + lane)
            losses[i] = first(total(likelihood))
    take_logarithms(losses, _LEAST_PROBABILITY)
    for i in range(n):
        losses[i] *= -weights[i]
    return sum_of(losses, n)
