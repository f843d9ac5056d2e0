"""The boosting kernels beside slow, obvious twins, on each step of one iteration."""

import copy

import numpy as np
import pytest
from helpers import Trained, mixed_table, write_table
from twin import booster_outputs, is_outside, leaves_of, softmax, standardised

from srmtds_parallel.learners.boosted.parameters import KINDS

STREAMS = ["gen:agrawal,rows=3000,function=5", "gen:rbf,rows=3000,classes=9", "mixed"]


class Iteration:
    """A booster `before` and `after` an iteration in which the linear model takes a step."""

    def __init__(self, stream, member, **state):
        path = write_table("d.csv", mixed_table(3000)) if stream == "mixed" else stream
        self.model = model = Trained(path, learner="boosted", trees=member + 1)
        learner, booster, self.parameters = model.job.learner, model.trees[member], KINDS[member]
        booster.state["next_iteration"], booster.state["n_iterations"] = booster.state["n_rows"], 16
        for name, value in state.items():
            booster.state[name] = value
        self.before, (values, labels, *_) = copy.deepcopy(booster), model.batches[0]
        no_rows = model.rows(values[:, :0], labels[:0])
        learner._workspace().growing.candidates[:] = 0  # To tell this iteration's from older ones.
        self.after, _ = learner.learn(booster, no_rows, np.zeros((0, 0), np.float32))
        self.work, self.n_classes = learner._workspace(), model.layout.n_classes

        n, sample = booster.state["n_sampled"][0], self.after.sample
        self.bins = sample.tiles.transpose(0, 2, 1).reshape(-1, len(values))[:n]
        self.rows, self.linear = sample.rows[:n], sample.linear_scores[:n, : self.n_classes]
        self.old_scores = self.before.sample.tree_scores[:n, : self.n_classes].astype(float)
        self.prior = self.after.log_prior[: self.n_classes].astype(float)
        self.shares = softmax(self.prior + self.linear + self.old_scores)
        self.truth = np.eye(self.n_classes)[self.rows["label"]]
        self.is_held = self.rows["sampling_key"] < self.work.validation_shares[self.rows["label"]]
        self.tree = self.after.forest.trees[self.after.state["n_trees"][0] - 1]
        n_drawn = self.work.growing.leaves["stop"][: self.tree["n_leaves"]].max()
        self.drawn, self.draw_weights = (each[:n_drawn] for each in self.work.subsample[:2])
        self.hessian_share = 0.5 if self.n_classes == 2 else 1


@pytest.fixture(params=[(s, m) for s in STREAMS for m in range(3)], ids=str)
def played(request):
    return Iteration(*request.param)


def test_answers_are_those_of_the_trees_and_the_linear_model(played):
    model, values = played.model, played.model.batches[0].values[:, -300:].copy()
    values[0, ::7], values[0, 1::7] = np.nan, 1e9
    frozen = model.job.learner.freeze(played.after)
    expected = booster_outputs(frozen, values.T, model.layout.n_classes)
    rows = model.rows(values, np.zeros(300, np.int32))
    found = np.empty(expected.shape, np.float32)
    model.job.learner.predicting(frozen, rows, found)()
    np.testing.assert_allclose(found, expected, atol=3e-4)


def test_a_lone_row_walks_to_the_leaves_of_its_tile():
    model = Trained("gen:rbf,rows=20000", learner="boosted", trees=1)
    assert model.trees[0].forest.trees["n_leaves"].max() > 40
    values = model.batches[0].values[:, :50]
    alone = np.hstack([model.answers(values[:, [row]]) for row in range(50)])
    assert (alone == model.answers(values)).all()


def test_the_draw_has_sketches_of_the_gradients_and_no_held_row(played):
    drawn, signs = played.drawn, played.work.subsample.signs[: played.n_classes]
    sketches = (played.truth - played.shares)[drawn] @ signs
    sketches[:, 0] = played.hessian_share * (1 - (played.shares[drawn] ** 2).sum(axis=1))
    found = played.work.subsample.sketches[: drawn.size] / played.draw_weights[:, None]
    np.testing.assert_allclose(found, sketches, atol=3e-4)
    assert played.is_held.any() == played.parameters.is_settled
    assert not played.is_held[drawn].any()
    assert np.unique(drawn).size == drawn.size > 250


def test_each_split_is_the_best_that_any_leaf_has(played):
    growing, bins = played.work.growing, played.bins[played.drawn]
    sketches = played.work.subsample.sketches[: len(bins)].astype(float)

    def score(rows):
        hessian, *gradients = sketches[rows].sum(axis=0)
        return np.square(gradients).sum() / (hessian + 1) if hessian >= 0.5 else -np.inf

    def gain(rows, outside):
        return score(rows & outside) + score(rows & ~outside) - max(score(rows), 0)

    splits = played.after.forest.splits[played.tree["first"] :][1 : played.tree["n_leaves"]]
    options = [
        is_outside(bins, growing.candidates["attribute"][number], low, span)
        for number, low, span in growing.cells[: growing.candidates["stop"].max()]
    ]
    leaves, best = np.zeros(len(bins), int), {}
    assert splits.size >= 3
    for new, split in enumerate(splits[:12], 1):
        for leaf in set(range(new)) - best.keys():
            best[leaf] = max(gain(leaves == leaf, outside) for outside in options)
        outside = is_outside(bins, split["attribute"], split["low"], split["span"])
        rows = leaves == split["parent"]
        assert gain(rows, outside) == pytest.approx(max(best.values()), rel=3e-3, abs=1e-3)
        leaves[rows & outside] = new
        del best[split["parent"]]


def test_each_leaf_takes_a_newton_step_on_all_training_rows(played):
    parameters, shares, leaves = (
        played.parameters,
        played.shares,
        leaves_of(played.after, played.tree, played.bins),
    )
    weights, own = played.rows["weight"] * ~played.is_held, (shares * played.truth).sum(axis=1)
    importance = np.sqrt((1 - own) * (1 - 0.7 * own))
    penalty = (weights**2 @ importance) / (weights @ importance)
    size = played.before.state["tree_size"][0]
    rate = parameters.learning_rate * size / np.clip(size, 4, parameters.max_leaves)
    values = np.zeros((played.tree["n_leaves"], played.n_classes))
    for leaf in range(len(values)):
        inside = weights * (leaves == leaf)
        newton = inside @ (played.truth - shares) / (inside @ (shares * (1 - shares)) + penalty)
        values[leaf] = rate * played.hessian_share * np.clip(newton, -4, 4)
    found = played.after.forest.values[played.tree["first"] :][: len(values), : played.n_classes]
    np.testing.assert_allclose(found, values, atol=1e-3)
    scores = played.after.sample.tree_scores[: len(leaves), : played.n_classes]
    youth = min(1 + parameters.warm_up_rows * played.bins.shape[1] / len(leaves), 4)
    expected = (1 - parameters.tree_decay * youth) * played.old_scores + values[leaves]
    np.testing.assert_allclose(scores, expected, atol=1e-3)


@pytest.mark.parametrize("stream", STREAMS)
@pytest.mark.parametrize("scale", [0.5, 1.1])
def test_the_linear_model_takes_a_scaled_gradient_step(stream, scale):
    played = Iteration(stream, 0, linear_scale=scale, tree_size=40)
    booster, k, weights = played.after, played.n_classes, played.draw_weights[:, None]
    anchors = np.take_along_axis(booster.bins["anchor"].T, played.bins.astype(int), axis=0)
    features = standardised(booster, np.where(played.bins > 0, anchors, np.nan))
    slopes = played.before.next_slopes[:, :k].astype(float)
    np.testing.assert_allclose(played.linear, features @ slopes, atol=1e-4)

    features, penalised = features[played.drawn], np.r_[slopes[:-1], np.zeros((1, k))]
    shares, ridge = softmax(played.prior + features @ slopes), played.parameters.ridge
    gradient = features.T @ (weights * (played.truth[played.drawn] - shares)) - ridge * penalised
    hessians = weights * shares * (1 - shares)
    whole = hessians.sum(axis=0) + ridge
    centres = features[:, :-1].T @ hessians / whole
    diagonal, share = features[:, :-1].T ** 2 @ hessians + ridge, played.hessian_share
    strength = played.parameters.sparsity * np.log(max(len(diagonal) / 8, 1)) * max(0, 1 - scale)
    on_chance = strength / share * diagonal / (diagonal * (slopes[:-1] / share) ** 2 + 0.25)
    gradient[:-1] -= on_chance * slopes[:-1]
    spreads = diagonal + on_chance - whole * centres**2
    direction = (gradient[:-1] - centres * gradient[-1]) / spreads
    direction = np.r_[direction, [gradient[-1] / whole - (centres * direction).sum(axis=0)]]
    curvature = (hessians * (features @ direction) ** 2).sum() + ridge * (direction**2).sum()
    curvature += (on_chance * direction[:-1] ** 2).sum()
    length = played.parameters.linear_rate * min((direction * gradient).sum() / curvature, 1)
    length *= min(1, 32 / played.before.state["tree_size"][0]) ** 2
    np.testing.assert_allclose(booster.next_slopes[:, :k], slopes + length * direction, atol=2e-4)


@pytest.mark.parametrize("stream", STREAMS)
def test_the_scales_take_a_newton_step_on_the_held_rows(stream):
    played = Iteration(stream, 0)
    held, names = played.is_held, ["tree_scale", "linear_scale"]
    scores = played.after.sample.tree_scores[: held.size, : played.n_classes]
    weights = (played.rows["weight"] / played.work.validation_shares[played.rows["label"]])[held]

    def loss(scales):
        shares = softmax((played.prior + scales[0] * scores + scales[1] * played.linear)[held])
        losses = -np.log((shares * played.truth[held]).sum(axis=1))
        return weights @ losses / weights.mean() + 5 * ((scales - 1) ** 2).sum()

    def slope(function, at):
        return np.array([function(at + h) - function(at - h) for h in 1e-3 * np.eye(2)]) / 2e-3

    start = np.array(played.before.state[names][0].tolist())
    step = -np.linalg.solve(slope(lambda at: slope(loss, at), start), slope(loss, start))
    expected = start + np.clip(step, -0.1, 0.1)
    np.testing.assert_allclose(played.after.state[names][0].tolist(), expected, atol=1e-3)


def test_a_thinned_store_still_stands_for_every_row():
    booster = Trained("gen:rbf,rows=60000", learner="boosted", trees=1, max_memory="1MB").trees[0]
    rows = booster.sample.rows[: booster.state["n_sampled"][0]]
    assert rows.size < 10_000
    weights = np.bincount(rows["label"], rows["weight"])
    np.testing.assert_allclose(weights, booster.classes["n_rows"], rtol=0.15)


def test_bins_follow_a_value_that_keeps_rising():
    table = {"time": np.arange(40_000) + 0.5, "label": np.arange(40_000) // 500 % 2}
    booster = Trained(write_table("d.csv", table), learner="boosted", numeric="time").trees[0]
    n_rows = np.histogram(table["time"], np.r_[0, booster.edges[0, 2:], 40_000])[0]
    assert n_rows.size == 255
    assert n_rows.max() < 2000
