"""A top-up: one small booster that adds what the rows since a fit show that fit to have missed.

Some earlier rows go with them as *anchors*, whose targets are the fit's own predictions. So the
scores move freely only where the new rows are alone, as in a new category. Its trees make no split
that chance could explain, and mostly there is none.
"""

import numpy as np

from ..streams.rows import EncodedBatch
from ..support import Array
from ..trees.batch.booster import POISSON
from .fit import Fit
from .fitting import assembled, completed
from .frozen import FrozenFit, finish
from .goals import as_targets, weights_within_classes
from .jobs import Job, training
from .kinds import TOP_UP, Budget
from .outliers import are_near
from .roles import Roles
from .table import Goal, table_of

_ANCHORS_EACH, _LEAST_ANCHORS, _MOST_ANCHORS = 4, 1024, 32_768
_MOST_TREES = 64
_LEAST_GAIN, _LEAST_EFFECT = 8.0, 0.1  # In variances, and in standard deviations.


def anchors_among(n_earlier: int, n_new: int) -> Array:
    n = min(n_earlier, max(_LEAST_ANCHORS, _ANCHORS_EACH * n_new), _MOST_ANCHORS)
    return np.arange(n) * n_earlier // n


def _as_predicted(fit: Fit, scores: Array) -> Array:
    """Targets that these scores meet exactly."""
    if not fit.n_classes:
        if fit.header["loss"][0] == POISSON:
            own = np.empty(scores.shape)
            finish(fit.header, fit.shifts, scores.copy(), own)
            return as_targets(own[:, 0], fit.header)
        return scores
    shares = np.zeros((len(scores), max(fit.n_classes, fit.prior.size)))
    finish(fit.header, np.zeros_like(fit.shifts), scores.copy(), shares)
    return shares[:, -fit.prior.size :]


def top_up(
    frozen: FrozenFit,
    rows: EncodedBatch,
    n_anchors: int,
    n_earlier: int,
    roles: Roles,
    budget: Budget,
) -> Fit:
    """The first `n_anchors` of the rows stand for `n_earlier`. It has no booster if none gains."""
    fit = frozen.fits[0]
    header, weights = fit.header.copy(), weights_within_classes(rows)[0]
    weights[:n_anchors] *= n_earlier / n_anchors
    if not fit.n_classes:
        new = rows.labels[n_anchors:]
        is_near = are_near(new, *header[0][["low", "high"]].item())
        weights[n_anchors:] *= is_near
        header["low"] = new[is_near].min(initial=header["low"][0])
        header["high"] = new[is_near].max(initial=header["high"][0])
    scores, targets = frozen.scores(rows.values, rows.tokens), as_targets(rows.labels, header)
    targets[:n_anchors] = _as_predicted(fit, scores[:n_anchors])
    table, encoding = table_of(
        rows, roles, Goal(targets, weights, scores, 0), 0, budget.limits(scores.shape[1])
    )
    dispersion, kind = (
        float(header["dispersion"][0]),
        budget.shaped(TOP_UP, fit.n_classes, weights.size),
    )
    job = Job(kind, budget.seed % 2**63, fit.n_classes, _MOST_TREES, kind.learning_rate)
    job = job._replace(loss=budget.loss)
    done = completed(
        training(table, job._replace(least_gain=_LEAST_GAIN * dispersion, dispersion=dispersion))
    )
    has_effects = np.abs(done.effects).max(initial=0) > _LEAST_EFFECT * dispersion**0.5
    has_gained = fit.n_classes != 1 and (has_effects or done.forest.trees["n_leaves"].max() > 1)
    own = assembled(
        header, table, encoding, *(([TOP_UP], [1], [done]) if has_gained else ([], [], []))
    )
    return own._replace(shifts=fit.shifts)
