"""The batch boosters' kernels beside slow, obvious twins."""

import numpy as np
import pytest
from sklearn.metrics import mean_pinball_loss, mean_poisson_deviance
from twin import batch_leaves, batch_scores, softmax

from srmtds_parallel.refit import jobs
from srmtds_parallel.refit.goals import goal_of
from srmtds_parallel.refit.kinds import DEEP, SHALLOW, SYMMETRIC, Budget
from srmtds_parallel.refit.roles import Roles
from srmtds_parallel.refit.sources import Limits
from srmtds_parallel.refit.table import table_of
from srmtds_parallel.streams.rows import EncodedBatch
from srmtds_parallel.trees.batch.booster import PINBALL, POISSON, STATE, Forest, Workspace
from srmtds_parallel.trees.batch.linear import sweep
from srmtds_parallel.trees.batch.loop import boost
from srmtds_parallel.trees.batch.losses import validation_loss

N_ROWS = 700
CLASSES = [0, 2, 3, 7]  # A number has none.
BUDGET = Budget(0, 1, 1, 2**20, None, None, None)


class Booster:
    """On two numbers, one of which has gaps, and a category. It leaves out one fold."""

    def __init__(self, n_classes, kind, **config):
        random, self.n_classes = np.random.default_rng(n_classes), n_classes
        values = np.vstack([random.normal(size=(2, N_ROWS)), random.integers(4, size=N_ROWS)])
        labels = values[0] + np.sin(3 * values[1]) + values[2] % 2 + random.normal(size=N_ROWS)
        if n_classes:
            labels = (labels.argsort().argsort() * n_classes // N_ROWS).astype(np.int32)
        values[1, ::9] = np.nan
        batch = EncodedBatch(values, labels, random.uniform(0.5, 2, N_ROWS))
        roles = Roles([0, 1], [], [2], {2: 2}, is_log=False)
        table, _ = table_of(batch, roles, goal_of(batch, n_classes, BUDGET)[0], 0, Limits(0, 99))
        job = jobs.Job(kind, 0, n_classes, 4, 0.3, fold=0)
        order, self.n = jobs._order(table, job)
        self.rows, self.linear = jobs._rows(table, order, self.n), jobs._linear(table, kind, order)
        self.categories, self.bins = values[2, order], self.rows.bins[:, :N_ROWS].T
        self.config, self.state = jobs._config(job, self.n), np.zeros(1, STATE)
        for name, value in config.items():
            self.config[name] = value
        self.state["random"], chances = 99, random.random(3 * N_ROWS, np.float32)
        self.work = Workspace.new(self.rows, 3, kind.n_cells, chances)

    def grown(self, n_trees):
        forest = Forest.with_room(n_trees, self.rows.scores.shape[1])
        boost(self.config, self.state, self.rows, forest, self.work)
        return forest.without_room()

    def derivatives(self):
        """Gradients, with their sign turned, and Hessians."""
        scores, weights = self.rows.scores.astype(float), self.rows.weights[:, None]
        if not self.n_classes:
            return weights * (self.rows.targets - scores), weights * np.ones_like(scores)
        p = 1 / (1 + np.exp(-scores)) if self.n_classes == 2 else softmax(scores)
        return weights * (self.rows.targets - p), weights * p * (1 - p)


@pytest.mark.parametrize("kind", [SYMMETRIC, DEEP], ids=lambda kind: kind.name)
@pytest.mark.parametrize("n_classes", CLASSES)
def test_leaves_take_a_newton_step_on_the_training_rows_and_every_score_follows(n_classes, kind):
    booster = Booster(n_classes, kind)
    booster.grown(5)
    (gradients, hessians), before = booster.derivatives(), booster.rows.scores.copy()
    forest = booster.grown(1)
    leaves = batch_leaves(forest, forest.trees[0], booster.bins)
    assert len(forest.values) > 4
    for leaf, value in enumerate(forest.values):
        own = np.flatnonzero(leaves[: booster.n] == leaf)
        newton = gradients[own].sum(axis=0) / (hessians[own].sum(axis=0) + kind.penalty)
        np.testing.assert_allclose(value, 0.3 * newton, atol=1e-4)
    added = batch_scores(forest, booster.bins)
    np.testing.assert_allclose(booster.rows.scores, before + added, atol=1e-5, rtol=1e-6)


@pytest.mark.parametrize("kind", [SYMMETRIC, DEEP], ids=lambda kind: kind.name)
@pytest.mark.parametrize("n_classes", CLASSES)
def test_a_level_takes_the_best_splits_that_its_cells_allow(n_classes, kind):
    booster = Booster(n_classes, kind, n_levels=3, drawn_share=1, selectivity=0)
    booster.grown(3)
    gradients, hessians = (each[: booster.n] for each in booster.derivatives())
    forest, work, bins = booster.grown(1), booster.work, booster.bins[: booster.n]
    if n_classes > 2:
        gradients, hessians = gradients @ work.signs.T, hessians.sum(axis=1)[:, None] / n_classes

    def worth(rows):
        return (gradients[rows].sum(axis=0) ** 2).sum() / (hessians[rows].sum() + kind.penalty)

    def gains(is_inside):
        pairs = [(leaves == leaf, is_inside) for leaf in range(4)]
        return [
            worth(own & x) + worth(own & ~x) - worth(own) if 0 < x[own].sum() < own.sum() else 0
            for own, x in pairs
        ]

    two_levels = forest.trees[0].copy()
    two_levels["n_splits"] = 3 if kind.is_symmetric else 4
    leaves, allowed = batch_leaves(forest, two_levels, bins), []
    for candidate, cell_of in zip(work.candidates, work.cell_of, strict=True):
        cells = cell_of[bins[:, candidate["column"]]] // (4 * work.sketches.shape[1])
        test = (
            np.equal if booster.rows.columns[candidate["column"]]["is_nominal"] else np.less_equal
        )
        allowed += [gains(test(cells, cell)) for cell in range(candidate["n_cells"] - 1)]
    last = batch_leaves(forest, forest.trees[0], bins)
    found = sum(gains(last < 4))
    best = np.sum(allowed, axis=1).max() if kind.is_symmetric else np.max(allowed, axis=0).sum()
    assert found == pytest.approx(best, rel=1e-3)
    assert found > 0


@pytest.mark.parametrize("n_classes", [0, 2])
def test_rows_are_drawn_by_their_gradients_and_weighed_up_by_their_chances(n_classes):
    booster = Booster(n_classes, SYMMETRIC, drawn_share=0.3)
    booster.grown(8)
    gradients, hessians = (each[: booster.n, 0] for each in booster.derivatives())
    booster.work.sketches[:] = np.nan
    booster.grown(1)
    sizes = np.sqrt(gradients**2 + 0.15 * np.mean(gradients**2))
    chances = (0.3 * sizes / sizes.mean()).clip(max=1)
    n_drawn = np.count_nonzero(~np.isnan(booster.work.sketches[:, 0]))
    assert n_drawn == pytest.approx(chances.sum(), rel=0.2)
    expected = (np.array([hessians, gradients]) / chances).T[booster.work.drawn[:n_drawn]]
    np.testing.assert_allclose(booster.work.sketches[:n_drawn], expected, rtol=2e-3, atol=1e-4)


@pytest.mark.parametrize("n_classes", CLASSES)
def test_the_validation_loss_is_that_of_the_rows_left_out(n_classes):
    booster = Booster(n_classes, SYMMETRIC)
    booster.grown(6)
    scores, targets, weights = (
        each[booster.n :].astype(float)
        for each in (booster.rows.scores, booster.rows.targets, booster.rows.weights)
    )
    if n_classes == 2:
        scores, targets = np.hstack([0 * scores, scores]), np.hstack([1 - targets, targets])
    losses = -np.log((softmax(scores) * targets).sum(axis=1)) if n_classes else None
    losses = losses if n_classes else ((scores - targets) ** 2)[:, 0]
    found = validation_loss(booster.config, booster.rows, booster.work)
    assert found == pytest.approx(weights @ losses, rel=1e-3)


@pytest.mark.parametrize("n_classes", CLASSES)
def test_sweeps_end_at_the_ridge_regression_whose_penalties_follow_its_size(n_classes):
    booster = Booster(n_classes, SHALLOW)
    linear, before, n = booster.linear, booster.rows.scores.copy(), booster.n
    for _ in range(600):
        sweep(booster.config, booster.rows, linear, 1.0, booster.work)
    numbers = np.array([linear.centres[at][booster.bins[:, at]] for at in range(2)]).T
    keys = np.zeros((N_ROWS, 4))
    keys[linear.rows, np.arange(4).repeat(np.diff(linear.starts))] = linear.amounts
    assert len(set(zip(keys.argmax(axis=1), booster.categories, strict=True))) == 4
    added = numbers @ linear.slopes[:2] + linear.slopes[2] + keys @ linear.effects
    np.testing.assert_allclose(booster.rows.scores, before + added, atol=2e-3, rtol=1e-4)
    (gradients, hessians), (of_keys, of_slopes) = booster.derivatives(), linear.groups["penalty"]
    for x, weights, penalty in (
        (numbers, linear.slopes[:2], of_slopes),
        (keys, linear.effects, of_keys),
    ):
        np.testing.assert_allclose(x[:n].T @ gradients[:n], penalty * weights, atol=0.05)
    curvatures = keys[:n].T @ hessians[:n]
    freedom = (curvatures / (curvatures + of_keys)).sum()
    assert of_keys == pytest.approx(freedom / (linear.effects**2).sum(), rel=0.01)


def test_the_poisson_loss_is_half_the_deviance_and_leaves_take_its_newton_step():
    booster = Booster(0, SYMMETRIC, loss=POISSON, n_levels=0)
    rows, n = booster.rows, booster.n
    rows.targets[:] = np.maximum(rows.targets + 0.8, 0)
    targets, weights = rows.targets[:, 0].astype(float), rows.weights.astype(float)
    score = booster.grown(1).values[0, 0]
    newton = weights[:n] @ (targets[:n] - 1) / (weights[:n].sum() + SYMMETRIC.penalty)
    assert score == pytest.approx(0.3 * newton, rel=1e-3)
    means = np.full(N_ROWS - n, np.exp(score))
    deviance = mean_poisson_deviance(targets[n:], means, sample_weight=weights[n:])
    found = validation_loss(booster.config, rows, booster.work)
    assert found == pytest.approx(deviance / 2 * weights[n:].sum(), rel=1e-3)


@pytest.mark.parametrize("quantile", [0.1, 0.5, 0.95])
def test_trees_without_splits_end_at_the_quantile_of_the_pinball_loss(quantile):
    booster = Booster(0, SYMMETRIC, loss=PINBALL, quantile=quantile, n_levels=0)
    booster.grown(100)
    (targets, scores), weights, n = (
        (x[:, 0] for x in (booster.rows.targets, booster.rows.scores)),
        booster.rows.weights,
        booster.n,
    )
    assert np.average((targets < scores)[:n], weights=weights[:n]) == pytest.approx(
        quantile, abs=0.015
    )
    loss = mean_pinball_loss(targets[n:], scores[n:], alpha=quantile, sample_weight=weights[n:])
    found = validation_loss(booster.config, booster.rows, booster.work)
    assert found == pytest.approx(loss * weights[n:].sum(), rel=1e-3)
