"""The kernels for regression beside slow, obvious twins."""

import itertools

import numpy as np
import pytest
from helpers import Trained, table_for, write_table

from srmtds_parallel.combiners.base import LIVE, PredictionOptions
from srmtds_parallel.combiners.regression.intervals import RecentErrors
from srmtds_parallel.combiners.regression.stacker import NumberStacker
from srmtds_parallel.trees.core.layout import BinnedBatch
from srmtds_parallel.trees.regression.scaling import TARGET


@pytest.fixture
def trained():
    settings = {"task": "regression"}
    return Trained(write_table("d.csv", table_for(settings, 2500)), **settings)


def test_changes_of_scale_keep_the_stored_targets_and_scores(trained):
    booster, targets = trained.trees[0], trained.batches[0].labels
    n, target = booster.state["n_sampled"][0], booster.target[0]
    stored = target["centre"] + target["scale"] * booster.sample.linear_scores[:n, TARGET]
    np.testing.assert_allclose(stored, targets[4:], atol=1e-3)
    assert 0.6 < targets.std() / target["scale"] < 1.5


def test_the_stackers_weights_have_the_least_error_among_those_that_sum_to_one():
    random, n = np.random.default_rng(0), 20_000
    targets, errors = random.normal(size=n) * 9, random.normal(size=(3, n)) * [[1], [2], [4]]
    answers = (targets + errors)[..., None]
    stacker = NumberStacker([[0], [1], [2]])
    rows = BinnedBatch(None, targets, np.full(n, 16, np.uint16))
    found = stacker.update(answers, rows, [LIVE], None).predictions[0][:, 0]
    best = np.array([16, 4, 1]) / 21
    np.testing.assert_allclose(stacker.state.weights.sum(axis=1), 1)
    of_each_member = stacker.state.weights[1, :9].reshape(3, 3).sum(axis=0)
    np.testing.assert_allclose(of_each_member, best, atol=0.03)
    assert (found - targets)[1000:].std() < 1.02 * (best @ errors).std()


@pytest.mark.parametrize("level", [0.5, 0.9])
def test_bounds_are_the_quantiles_of_the_errors_before(level):
    errors = np.random.default_rng(0).normal(size=60)
    recent = RecentErrors.empty().extended(np.zeros(60), errors)
    bounds = recent.bounds(
        PredictionOptions(level=level), np.zeros(60), np.ones(60), np.arange(-60, 0)
    )
    assert np.isnan(bounds[0]).all()
    for row, side in itertools.product(range(20, 60), (0, 1)):
        window = errors[max(0, row - 40) : row]
        beyond = window < bounds[row, 0] if side == 0 else window > bounds[row, 1]
        assert abs(beyond.sum() + 1 - (window.size + 1) * (1 - level) / 2) <= 0.5 + 1e-9
