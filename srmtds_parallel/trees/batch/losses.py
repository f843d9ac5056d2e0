"""The losses of a batch booster: their derivatives for training, and their sum for validation."""

from typing import Any

import numpy as np

from ..._compile import inline, kernel, step
from ...support import Array
from ..simd.float32x4 import WIDTH, first, larger, load, splat, store, total
from ..simd.records import flat
from ..simd.softmax import exp_in_place, softmax, take_logarithms
from .booster import LOGISTIC, PINBALL, POISSON, SQUARED, Rows, Workspace

_LEAST_PROBABILITY = 1e-7
_NEGLIGIBLE = 1e-10  # The squares of smaller probabilities could be denormal, which is slow.
KINK = 0.15  # Within so many usual errors of 0, the pinball loss is rounded to a parabola.
_OVER_RELAXATION, _LEAST_ERROR = 1.8, 1e-5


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
def _of_pinball(quantile: float, n: int, rows: Rows, work: Workspace) -> None:
    """The loss has no curvature, so each row gets that of a parabola that lies above it.

    That is iteratively reweighted least squares, whose steps suit errors of any size.
    """
    f, sizes, weights, out = np.float32, work.sizes, rows.weights, flat(work.derivatives, 2 * n)
    targets, scores = flat(rows.targets, n), flat(rows.scores, n)
    for i in range(n):
        sizes[i] = np.sqrt(abs(targets[i] - scores[i]))
    root = sum_of(sizes, n) / n
    usual = f(max(root * root, _LEAST_ERROR))
    kink, half = f(KINK) * usual, f(0.5)
    for i in range(n):
        error, weight = targets[i] - scores[i], weights[i] * usual
        slope = f(quantile) - half + half * min(max(error / kink, f(-1)), f(1))
        gradient = f(_OVER_RELAXATION) * weight * slope
        hessian = weight * (half if abs(error) < kink else abs(slope)) / max(abs(error), kink)
        out[2 * i], out[2 * i + 1], sizes[i] = hessian, gradient, gradient * gradient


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
    elif config.loss == POISSON:
        for i in range(n):
            sizes[i] = scores[i]
        exp_in_place(sizes[:n])
        for i in range(n):
            gradient, hessian = weights[i] * (targets[i] - sizes[i]), weights[i] * sizes[i]
            out[2 * i], out[2 * i + 1], sizes[i] = hessian, gradient, gradient * gradient
    elif config.loss == PINBALL:
        _of_pinball(float(np.float64(config.quantile)), n, rows, work)
    else:
        _of_softmax(n, rows, work)


@step
def _poisson_deviance(n: int, scores: Array, targets: Array, weights: Array, out: Array) -> float:
    """Half of it. `out` is room for `n` numbers."""
    for i in range(n):
        out[i] = targets[i]
    take_logarithms(out, _LEAST_PROBABILITY)
    for i in range(n):
        out[i] = weights[i] * targets[i] * (out[i] - scores[i] - np.float32(1))
    whole = sum_of(out, n)
    for i in range(n):
        out[i] = scores[i]
    exp_in_place(out)
    for i in range(n):
        out[i] *= weights[i]
    return max(whole + sum_of(out, n), 0.0)


@kernel
def validation_loss(configs: Array, rows: Rows, work: Workspace) -> float:
    """The weighted sum of the rows' losses."""
    config, lanes, one = configs[0], rows.scores.shape[1], np.float32(1)
    start, n = config.n_training, rows.weights.size - config.n_training
    losses, weights = work.sizes[:n], rows.weights[start:]
    scores, targets = flat(rows.scores[start:], n * lanes), flat(rows.targets[start:], n * lanes)
    if config.loss == SQUARED:
        for i in range(n):
            losses[i] = weights[i] * (scores[i] - targets[i]) * (scores[i] - targets[i])
        return sum_of(losses, n)
    if config.loss == POISSON:
        return _poisson_deviance(n, scores, targets, weights, losses)
    if config.loss == PINBALL:
        for i in range(n):
            error = targets[i] - scores[i]
            losses[i] = weights[i] * max(config.quantile * error, (config.quantile - one) * error)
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
