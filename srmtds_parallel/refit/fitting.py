"""Making a fit: trials find how far each kind of booster should go, and what each is worth.

A booster's *path* is its number of trees times their learning rate. A trial covers it in long steps
on four fifths of the rows. The final boosters cover it in short steps on all of them.
"""

import itertools
import math
from collections.abc import Callable, Generator, Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from ..streams.rows import EncodedBatch
from ..support import Array
from ..trees.batch.booster import POISSON, Forest
from .blending import blend
from .fit import BOOSTER, Encoding, Fit, loss_of
from .frozen import finish
from .goals import as_targets, goal_of
from .jobs import TREES_IN_A_STEP, Job, Trained, n_single_sources, training
from .keys import NONE
from .kinds import KINDS, Budget, Kind
from .roles import Roles
from .table import Table, table_of

T = TypeVar("T")
Steps = Generator[None, None, T]  # Work that yields now and then, and returns its result.
Runner = Callable[[Table, Sequence[Job]], Steps[list[Trained]]]

_LEAST_TRIAL_ROWS, _UNTRIED_PATH = 15, 4.0
_LONGER_PATH = 1.2  # The final boosters have more rows.
_UNFINISHED_PATH, _PATH_PER_GAIN, _LONGEST_PATH = 1.2, 20.0, 2.0
_LEAST_RATE, _MOST_RATE = 0.005, 0.9  # The second is a part of the trial's.
_MOST_TREES = 12  # Times the usual number, with a learning rate that the user has set.
_ROWS_PER_RARE = 10  # What a row counts for, unless it has the commonest class.
_LEAST_WEIGHT = 0.04
_ROWS_FOR_A_PATH = 2000
_MOST_HELD_OUT = 3000


def in_turn(table: Table, jobs: Sequence[Job]) -> Steps[list[Trained]]:
    """The runner that trains the boosters in the caller's thread."""
    done = []
    for job in jobs:
        done.append((yield from training(table, job)))
    return done


def completed(steps: Steps[T]) -> T:
    while True:
        try:
            next(steps)
        except StopIteration as end:
            result: T = end.value
            return result


class _Plan(NamedTuple):
    paths: list[float]  # Of each kind.
    weights: Array
    held_out: Array  # The rows that the trials left out...
    scores: Array  # ...and their blended scores.
    n_used: int | None = None  # The first of those, which the plan was made from; None for all.


def _in_steps(n_trees: float) -> int:
    return TREES_IN_A_STEP * math.ceil(n_trees / TREES_IN_A_STEP)


def _seed(budget: Budget, number: int) -> int:
    return (budget.seed * 2**12 + 2 * number) % 2**63


def _path(job: Job, trials: Sequence[Trained]) -> float:
    """A trial that has stopped keeps its last loss."""
    n = max(trial.losses.size for trial in trials)
    losses = np.sum([np.pad(x.losses, (0, n - x.losses.size), "edge") for x in trials], axis=0)
    n_trees = TREES_IN_A_STEP * int(np.argmin(losses))
    longer = _LONGER_PATH
    if (
        n_trees >= 0.9 * job.n_trees
    ):  # It was still gaining, and the faster, the further it has to go.
        gain = losses[3 * n // 4] / max(losses.min(), 1e-30) - 1
        longer *= min(_UNFINISHED_PATH + _PATH_PER_GAIN * gain, _LONGEST_PATH)
    return float(longer * n_trees * job.learning_rate)


def _n_telling(table: Table, n_classes: int) -> float:
    """How many rows of even classes would say as much as the table's."""
    n, counts = table.weights.size, table.targets.sum(axis=0, dtype=np.float64)
    most = max(counts.max(), n - counts.sum())
    return min(n, _ROWS_PER_RARE * (n - most)) if n_classes else n


def _planning(table: Table, blank: Job, budget: Budget, roles: Roles, run: Runner) -> Steps[_Plan]:
    n, n_kinds, prior = table.weights.size, len(budget.kinds), table.offsets[0]
    if n < _LEAST_TRIAL_ROWS:
        weights = np.full(n_kinds, 1 / n_kinds)
        return _Plan(
            [_UNTRIED_PATH] * n_kinds, weights, np.arange(n), table.offsets.repeat(n, axis=0)
        )
    n_folds = 1 if roles.is_log else budget.n_trial_folds(n, _n_telling(table, blank.n_classes))
    n_held = max(n_folds, budget.n_held_folds(n))
    n_folds = n_held if roles.is_forecast or budget.only_kind else n_folds
    # The other folds only give predictions, so that asking for those changes no booster.
    pairs = sorted(itertools.product(range(n_kinds), range(n_held)), key=lambda x: x[1] >= n_folds)
    blank, jobs = blank._replace(n_trees=_in_steps(budget.n_trial_trees)), list[Job]()
    for kind, fold in ((budget.kinds[k], fold) for k, fold in pairs):
        job = blank._replace(kind=budget.shaped(kind, blank.n_classes, n), fold=fold)
        jobs.append(
            job._replace(seed=_seed(budget, len(jobs)), learning_rate=budget.trial_rate(kind))
        )
    done = dict(zip(pairs, (yield from run(table, jobs)), strict=True))
    trials = [[done[k, fold] for fold in range(n_held)] for k in range(n_kinds)]
    rows = np.concatenate([np.flatnonzero(table.folds == fold) for fold in range(n_held)])
    scores = np.array([np.concatenate([trial.held_out for trial in own]) for own in trials])
    used, loss = rows[table.folds[rows] < n_folds], loss_of(blank.n_classes, blank.loss)
    weights = np.ones(1)
    if not budget.only_kind:
        own = scores[:, : used.size], prior, table.targets[used], table.weights[used]
        weights = blend(*own, loss)
    if roles.is_log:  # What would rescale its latest rows is a trend, and wrong for all others.
        weights = weights / weights.sum() if weights.any() else np.full(n_kinds, 1 / n_kinds)
    least_path = 0.0
    if roles.is_forecast and not budget.only_kind:
        # A fold may hold the only Christmas. That says little of the next, so trials count less.
        weights = (weights + 1 / n_kinds) / 2
        least_path = _UNTRIED_PATH * min(n / _ROWS_FOR_A_PATH, 1)
    blended = prior + (weights[:, None, None] * (scores - prior)).sum(axis=0)
    paths = [
        max(_path(jobs[k * n_folds], own[:n_folds]), least_path) for k, own in enumerate(trials)
    ]
    return _Plan(paths, weights, rows, blended.astype(np.float32), used.size)


def _shares(weights: Array, n_boosters: int) -> list[int]:
    """Each booster's kind. Every kind that counts gets one, and the others go by weight."""
    ranked = np.argsort(-weights, kind="stable").tolist()
    kinds = [k for k in ranked if weights[k] >= _LEAST_WEIGHT * weights.sum()][:n_boosters]
    while len(kinds) < n_boosters:
        kinds.append(max(kinds, key=lambda k: weights[k] / (kinds.count(k) + 0.5)))
    return sorted(kinds)


def _final_job(blank: Job, kind: Kind, path: float, budget: Budget, table: Table) -> Job:
    (n, lanes), shaped = (
        table.targets.shape,
        budget.shaped(kind, blank.n_classes, table.weights.size),
    )
    usual = min(budget.n_final_trees, n + 20)
    if budget.learning_rate:
        n_trees = min(path / budget.learning_rate, _MOST_TREES * usual)
    else:
        n_trees = max(min(usual, path / _LEAST_RATE), path / (_MOST_RATE * budget.trial_rate(kind)))
    n_trees = min(_in_steps(n_trees), budget.most_trees(shaped, lanes) & -TREES_IN_A_STEP)
    rate = budget.learning_rate or min(path / max(n_trees, 1), budget.trial_rate(kind))
    return blank._replace(kind=shaped, n_trees=n_trees, learning_rate=rate)


def assembled(
    header: Array,
    table: Table,
    encoding: Encoding,
    kinds: Sequence[Kind],
    weights: Sequence[float],
    done: Sequence[Trained],
) -> Fit:
    """A fit of these boosters, with no prior."""
    lanes, n_sloped = table.targets.shape[1], len(table.centres)
    n_keys = int(table.sources["n_keys"][: n_single_sources(table.sources)].sum())
    linear = [at for at, each in enumerate(done) if each.slopes.any() or each.effects.any()]
    slopes, effects = (
        np.zeros((len(linear), n, lanes), np.float32) for n in (n_sloped + 1, n_keys)
    )
    boosters = np.zeros(len(done), BOOSTER)
    boosters["kind"], boosters["weight"] = list(map(KINDS.index, kinds)), weights
    boosters["n_trees"], boosters["linear"] = [each.forest.trees.size for each in done], NONE
    for place, at in enumerate(linear):
        boosters["linear"][at] = place
        slopes[place, -len(done[at].slopes) :] = done[at].slopes
        effects[place, : len(done[at].effects)] = done[at].effects
    forest = Forest.joined([Forest.with_room(0, lanes), *(each.forest for each in done)])
    none, held_out = np.zeros(lanes, np.float32), np.zeros((0, max(header["n_classes"][0], 1)))
    return Fit(
        header, encoding, none, none, boosters, forest, slopes, effects, held_out, np.zeros(0)
    )


class Validated(NamedTuple):
    fit: Fit
    rows: Array  # The places of all that the trials held out, rising...
    predictions: Array  # ...and the trials' predictions for them: (rows, outputs)


def fitting(
    rows: EncodedBatch, n_classes: int, roles: Roles, budget: Budget, run: Runner
) -> Steps[Fit]:
    """`n_classes` is 0 for a number."""
    return (yield from validating(rows, n_classes, roles, budget, run)).fit


def validating(
    rows: EncodedBatch, n_classes: int, roles: Roles, budget: Budget, run: Runner
) -> Steps[Validated]:
    goal, header, shifts = goal_of(rows, n_classes, budget)
    table, encoding = table_of(
        rows, roles, goal, budget.seed % 2**63, budget.limits(goal.targets.shape[1])
    )
    yield
    blank = Job(budget.kinds[0], 0, n_classes, 0, 0.0, dispersion=min(n_classes, 1))
    blank = blank._replace(loss=budget.loss, quantile=budget.quantile)
    if n_classes == 1:
        plan = _Plan([0.0], np.ones(1), np.arange(1), goal.offsets)
    else:
        plan = yield from _planning(table, blank, budget, roles, run)
    places = _shares(plan.weights, budget.n_boosters)
    kinds = [budget.kinds[k] for k in places]
    jobs = [_final_job(blank, budget.kinds[k], plan.paths[k], budget, table) for k in places]
    jobs = [job._replace(seed=_seed(budget, 100 + at)) for at, job in enumerate(jobs)]
    weights = np.array([plan.weights[k] / places.count(k) for k in places])
    weights *= plan.weights.sum() / (weights.sum() or 1)
    fit = assembled(header, table, encoding, kinds, weights.tolist(), (yield from run(table, jobs)))
    return _with_held_out(fit._replace(prior=goal.offsets[0], shifts=shifts), plan, rows, table)


def _with_held_out(fit: Fit, plan: _Plan, rows: EncodedBatch, table: Table) -> Validated:
    """The fit keeps the predictions for some of the rows that were held out."""
    order = np.argsort(plan.held_out)
    places, predictions = plan.held_out[order], np.empty((order.size, max(fit.n_classes, 1)))
    finish(fit.header, fit.shifts, plan.scores[order], predictions)
    if not fit.n_classes:
        is_logarithm = fit.header["loss"][0] == POISSON
        own = as_targets(predictions[order.argsort(), 0], fit.header) if is_logarithm else None
        squares = ((plan.scores if own is None else own) - table.targets[plan.held_out]) ** 2
        fit.header["dispersion"] = squares[: plan.n_used].mean(dtype=np.float64) + 1e-9
    kept = slice(None, None, 1 + places.size // (_MOST_HELD_OUT + 1))
    targets = np.zeros(0) if fit.n_classes else rows.labels[places[kept]]
    fit = fit._replace(held_out=predictions[kept].copy(), targets=targets)
    return Validated(fit, places, predictions)
