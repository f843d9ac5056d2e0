"""The kernels for regression beside slow, obvious twins."""

import itertools

import numpy as np
import pytest
from helpers import Trained, table_for, write_table

from srmtds_parallel.combiners.regression.intervals import RecentErrors
from srmtds_parallel.combiners.regression.stacker import NumberStacker, as_numbers
from srmtds_parallel.trees.regression.scaling import LINEAR, N_LAGS, TARGET


@pytest.fixture
def trained():
    settings = {"task": "regression"}
    return Trained(write_table("d.csv", table_for(settings, 2500)), **settings)


def coefficients(chain, bins):
    """The sum of each row's leaves."""
    sums = np.zeros((len(bins), 4))
    for tree in chain.forest.trees[: chain.state["n_trees"][0]]:
        leaves = np.zeros(len(bins), int)
        for new in range(1, tree["n_leaves"]):
            attribute, low, span, parent, *_ = chain.forest.splits[tree["first"] + new].item()
            is_outside = (bins[:, attribute] < low) | (bins[:, attribute] > low + span)
            leaves[is_outside & (leaves == parent)] = new
        sums += tree["weight"] * chain.forest.values[tree["first"] + leaves]
    return sums


@pytest.mark.parametrize("member", [0, 1, 2], ids=["long", "recent", "lagged"])
def test_an_answer_is_the_linear_model_and_the_leaves_times_the_basis(trained, member):
    chain, given = trained.trees[member], trained.batches[0].values[:, :200]
    target, own, n = chain.target[0], chain.attributes, given.shape[1]
    lags = [
        target["previous"] - target["lag_origin"],
        target["previous"] - target["before_previous"],
    ]
    lags = np.array(lags) / target["lag_unit"] if member == 2 else [np.nan] * N_LAGS
    values, bins = np.c_[np.tile(lags, (n, 1)), given.T], np.zeros((n, own.size), int)
    for a, is_nominal in enumerate([False] * N_LAGS + list(trained.layout.nominal)):
        edges, known = chain.edges[a, 1 : own["n_bins"][a] + 1], ~np.isnan(values[:, a])
        column = values[known, a]
        bins[known, a] = column + 1 if is_nominal else np.searchsorted(edges, column, "right")
    features = (np.clip(values, own["low"], own["high"]) - own["centre"]) * own["factor"]
    linear = np.c_[np.nan_to_num(features), np.ones(n)] @ chain.slopes[:, LINEAR]
    previous = (target["previous"] - target["centre"]) / target["scale"] if member == 2 else 0
    basis = np.c_[np.ones(n), linear, np.full(n, previous), np.zeros(n)]
    score = linear + chain.state["tree_scale"] * (basis * coefficients(chain, bins)).sum(axis=1)
    expected = np.clip(target["centre"] + target["scale"] * score, target["low"], target["high"])
    np.testing.assert_allclose(as_numbers(trained.answers(given))[member], expected, atol=1e-3)


def test_changes_of_scale_keep_the_stored_targets_and_scores(trained):
    chain, targets = trained.trees[0], trained.batches[0].targets
    n, target = chain.state["n_stored"][0], chain.target[0]
    stored = target["centre"] + target["scale"] * chain.store.linear_scores[:n, TARGET]
    np.testing.assert_allclose(stored, targets[4:], atol=1e-3)
    assert 0.6 < targets.std() / target["scale"] < 1.5


def test_the_stackers_weights_have_the_least_error_among_those_that_sum_to_one():
    random, n = np.random.default_rng(0), 20_000
    targets, errors = random.normal(size=n) * 9, random.normal(size=(3, n)) * [[1], [2], [4]]
    answers = (targets + errors)[..., None].view(np.float32)
    stacker = NumberStacker([[0], [1], [2]])
    found = stacker.answer(answers, targets, np.full(n, 16, np.uint16))[:, 0]
    best = np.array([16, 4, 1]) / 21
    np.testing.assert_allclose(stacker.state.weights.sum(axis=1), 1)
    of_each_member = stacker.state.weights[1, :9].reshape(3, 3).sum(axis=0)
    np.testing.assert_allclose(of_each_member, best, atol=0.03)
    assert (found - targets)[1000:].std() < 1.02 * (best @ errors).std()


@pytest.mark.parametrize("level", [0.5, 0.9])
def test_bounds_are_the_quantiles_of_the_errors_before(level):
    errors = np.random.default_rng(0).normal(size=60)
    recent = RecentErrors.empty().extended(np.zeros(60), errors)
    bounds = recent.bounds(level, np.zeros(60), np.ones(60), np.arange(-60, 0))
    assert np.isnan(bounds[0]).all()
    for row, side in itertools.product(range(20, 60), (0, 1)):
        window = errors[max(0, row - 40) : row]
        beyond = window < bounds[row, 0] if side == 0 else window > bounds[row, 1]
        assert abs(beyond.sum() + 1 - (window.size + 1) * (1 - level) / 2) <= 0.5 + 1e-9
