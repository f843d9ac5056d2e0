"""A regressor's *spreads*: further fits, which tell how far the target lies from a prediction.

They learn the errors that the trials made on rows that they had held out, from the features and
the prediction. The first gives the size of a row's error, by the Poisson loss. Each of the others
gives one quantile of the error over that size, by the pinball loss. Their last feature is the
prediction over that size, which tells how near 0 is. So all rows tell of the width, and the few
rows in a tail need tell only how the shape differs.
"""

from collections.abc import Sequence

import numpy as np

from ..streams.rows import EncodedBatch
from ..support import Array
from ..trees.batch.booster import PINBALL, POISSON
from .fit import Fit
from .fitting import Steps, Validated, fitting, in_turn, validating
from .kinds import SHAPE, SPREAD, Budget
from .roles import Roles

N_HELD_OUT = 20_000  # Errors that are enough to learn from.
# A forecast's later errors count more, since they had a longer past. See `_by_age`.
_OF_SIZES, _OF_QUANTILES = (2, 1000), (6, 200)
_MOST_EFFORT = 0.4
_SAME_SCORE, _COMMON_SHARE = 2e-4, 0.02
_LOWERING, _FAR_FROM_ZERO = 0.4, 3.0  # In sizes of an error.
_LEAST_SIZE, _ROUNDING = 0.01, 1e-12  # Of the mean size, and of the largest prediction.


def _by_age(n: int, power: int, n_even: int) -> Array:
    """Weights that rise by a power. Up to about `n_even` rows weigh nearly the same."""
    found: Array = n_even / n + np.prod([np.arange(n) / n] * power, axis=0)
    return found


def _latest(fit: Fit) -> Fit:
    """With the held-out rows that a forecast's other bounds are taken from."""
    rows = slice(-max(len(fit.held_out) // 3, _OF_QUANTILES[1]), None)
    return fit._replace(held_out=fit.held_out[rows], targets=fit.targets[rows])


def _for_lower_quantiles(ratios: EncodedBatch, heights: Array, is_zero: Array) -> EncodedBatch:
    """The rows, where many targets are 0 and none is less. A prediction is `heights` sizes over 0.

    Those quantiles are the same if the zeros lie lower, and are then cut off at exactly 0. Rows
    that are near 0 will be cut off anyway, so they weigh less.
    """
    if is_zero.mean() < _COMMON_SHARE:
        return ratios
    shares = (heights / _FAR_FROM_ZERO).clip(0.1, 1)
    weights = np.asarray(ratios.weights) * shares * shares * shares
    return ratios._replace(labels=ratios.labels - _LOWERING * is_zero, weights=weights)


def _zeros(rows: EncodedBatch, roles: Roles) -> tuple[Array, Array]:
    """The label that stands for a target of 0 in each row, and whether the row has that."""
    if roles.level is None:
        return np.zeros(rows.labels.size), (rows.labels == 0) & (rows.labels.min() == 0)
    zeros = 1 - rows.values[roles.level]
    return zeros, np.abs(rows.labels - zeros) < _SAME_SCORE


def with_spreads(
    made: Validated, rows: EncodedBatch, roles: Roles, budget: Budget, quantiles: Sequence[float]
) -> Steps[Fit]:
    held, n_features = rows.take(made.rows), len(rows.values)
    errors, n = held.labels - made.predictions[:, 0], made.rows.size
    held = held._replace(values=np.vstack([held.values, made.predictions.T]))
    if roles.is_forecast:
        # Its weights favour steady series, and bounds must hold for all. The day and the month
        # would name single surprises.
        held = held._replace(weights=_by_age(n, *_OF_SIZES))
        roles = roles._replace(unsloped=[])
    zeros, is_zero = _zeros(held, roles)
    roles = roles._replace(sloped=[*roles.sloped, n_features])
    effort = min(budget.effort, _MOST_EFFORT)
    budget = Budget(budget.seed, effort, 1, budget.max_memory, None, None, None, n_held_out=n)

    of_sizes = budget._replace(loss=POISSON, only_kind=SPREAD)
    sized = held._replace(labels=np.abs(errors))
    size, _, sizes = yield from validating(sized, 0, roles, of_sizes, in_turn)
    least = max(_LEAST_SIZE * size.header["scale"][0], _ROUNDING * np.abs(held.values[-1]).max())
    size.header["low"], size.header["scale"] = least, np.maximum(size.header["scale"], least)
    size.header["high"] = np.maximum(size.header["high"], least)
    spreads = [size._replace(held_out=size.held_out.clip(least), targets=size.targets * 0)]

    sizes = sizes[:, 0].clip(least)
    values = np.vstack([held.values[:-1], made.predictions[:, 0] / sizes])
    ratios = held._replace(values=values, labels=errors / sizes)
    if roles.is_forecast:
        ratios = ratios._replace(weights=_by_age(n, *_OF_QUANTILES))
        made, spreads = made._replace(fit=_latest(made.fit)), [_latest(spreads[0])]
    lower = _for_lower_quantiles(ratios, (made.predictions[:, 0] - zeros) / sizes, is_zero)
    for quantile in quantiles:
        own = budget._replace(loss=PINBALL, quantile=quantile, only_kind=SHAPE)
        fit = yield from fitting(lower if quantile < 0.5 else ratios, 0, roles, own, in_turn)
        spreads.append(fit._replace(held_out=fit.held_out[:0], targets=fit.targets[:0]))
    for each in spreads:
        each.header["n_features"], each.header["n_rows"] = n_features, n
    return made.fit._replace(spreads=tuple(spreads))
