import numpy as np
import pandas as pd
import pytest
from helpers import Trained, mixed_table, run, write_table

from srmtds_parallel import Model
from srmtds_parallel.learners.adaptive.state import TREE_HYPERPARAMETERS

DRIFTING = "gen:agrawal,rows=60000,every=15000"


def obvious_leaf(rows, labels, n_classes, step):
    """The probabilities that one leaf gives each of (bins, scores), just before it learns it."""
    n_scores = len(rows[0][1])
    weights, slopes = {}, np.zeros((n_scores, n_classes))
    centroids, recent = np.zeros((n_classes, n_scores)), np.zeros(n_classes)
    seen, trusts = np.zeros(n_classes, bool), np.array([0.0, 2.0])
    for (bins, scores), label in zip(rows, labels, strict=True):
        distances = np.where(seen, 1e-6, 1e15) + ((scores - centroids) ** 2).sum(axis=1)
        terms = np.array([recent, distances.min() / distances])
        logits = sum(weights.get(c, 0) for c in bins) + scores @ slopes + trusts @ terms
        shares = np.exp(logits - logits.max()) / np.exp(logits - logits.max()).sum()
        yield shares
        truth = np.arange(n_classes) == label
        if shares[label] < 0.98:
            change = step * (truth - shares) / (len(bins) + scores @ scores)
            weights |= {place: weights.get(place, 0) + change for place in bins}
            slopes += np.outer(scores, change)
        trusts += [0.05, 0.2] * (terms @ (truth - shares))
        trusts[1] = max(trusts[1], 0)
        recent = recent + 0.6 * (truth - recent)
        centroids[label] += (0.15 if seen[label] else 1) * (scores - centroids[label])
        seen[label] = True


@pytest.mark.parametrize("n_classes", [2, 4, 9, 28])
def test_a_leaf_agrees_with_the_obvious_softmax(n_classes):
    model = Trained(f"gen:rbf,rows=400,classes={n_classes}", learner="adaptive", trees=1)
    n_classes = model.layout.n_classes
    learner, (values, labels, *_) = model.job.learner, model.batches[0]
    tree, features = learner.new(0), model.rows(values, labels)
    tree.state["split_threshold"] = 100
    answers = np.empty((400, n_classes), np.float32)
    learner.learn(tree, features, answers)
    parts = zip(features.rows.bins, features.n_bins, features.scores, strict=True)
    rows = [([0, *bins[:n]], scores) for bins, n, scores in parts]
    expected = list(obvious_leaf(rows, labels, n_classes, TREE_HYPERPARAMETERS[0].learning_rate))
    np.testing.assert_allclose(answers, expected, atol=2e-3)


@pytest.mark.parametrize("n_classes", [3, 150])
def test_runs_give_the_trees_that_single_rows_do(n_classes):
    """With many classes, rows are taken leaf by leaf."""
    rows = f"gen:rbf,rows=1500,classes={n_classes}"
    settings = {"learner": "adaptive", "trees": 3, "n_min": 40}
    single, whole = Trained(rows, batch_size=1, **settings), Trained(rows, **settings)
    assert min(tree.n_nodes for tree in whole.trees) > 10
    assert single.tree_bytes() == whole.tree_bytes()


def test_restarts_follow_drift_and_pay():
    report = run(DRIFTING, learner="adaptive", prequential=True)
    fixed = run(DRIFTING, learner="adaptive", prequential=True, drift=False)
    drifts = {point["rows"] for point in report["curve"] if point["drifts"] > 2}
    assert drifts >= {16_000, 31_000}
    assert report["vote"]["errors"] < fixed["vote"]["errors"] < 0.15 * 60_000
    assert not any(tree["restarts"] for tree in fixed["trees"])


@pytest.mark.parametrize("class_weight", [None, "balanced"])
def test_a_steady_stream_with_rare_positives_causes_no_restart(class_weight):
    random = np.random.default_rng(0)
    X = random.normal(size=(200_000, 5))
    scores = X.sum(axis=1) + random.logistic(size=200_000)
    pd.DataFrame(X).assign(y=scores > np.quantile(scores, 0.995)).rename(columns=str).to_parquet(
        "d.parquet"
    )
    report = run("d.parquet", learner="adaptive", prequential=True, class_weight=class_weight)
    assert sum(tree["restarts"] for tree in report["trees"]) == 0


@pytest.mark.parametrize("d", [1, 10])
def test_balanced_weights_find_one_far_row_in_ten_thousand(d):
    X = np.random.default_rng(0).normal(size=(200_000, d))
    y, far = np.arange(200_000) % 10_000 == 5000, 8 * np.eye(d)[0]
    model = Model(learner="adaptive", class_weight="balanced").learn(X + y[:, None] * far, y)
    assert model.predict(X[:1000] + far).mean() > 0.95
    assert model.predict(X[:10_000]).mean() < 0.002


@pytest.mark.parametrize("cap", [1000, 6000, 30_000])
def test_it_goes_on_adapting_within_the_cap(cap):
    def check(model):
        assert max(tree.n_bytes for tree in model.trees) <= cap

    settings = {"learner": "adaptive", "max_memory": cap, "trees": 3}
    model = Trained(DRIFTING, check, batch_size=101, **settings)
    assert model.tree_bytes() == Trained(DRIFTING, **settings).tree_bytes()
    assert cap < 6000 or run(DRIFTING, prequential=True, **settings)["curve"][-1]["accuracy"] > 0.7


def test_testing_leaves_a_trees_bytes_unchanged():
    model = Trained(write_table("d.csv", mixed_table(5000)), learner="adaptive")
    before = model.tree_bytes()
    model.answers(model.batches[0].values)
    assert model.tree_bytes() == before


@pytest.mark.parametrize("learner", ["srmtds", "adaptive", "hybrid"])
def test_weights_shift_the_answers(learner):
    random = np.random.default_rng(0)
    y = (random.random(20_000) < 0.05).astype(int)
    X = random.normal(size=(20_000, 2)) + y[:, None]

    def recall(weights=None, **settings):
        return Model(learner=learner, **settings).learn(X, y, weights).predict(X[y == 1]).mean()

    assert recall(np.full(20_000, 7.5)) == recall() < 0.25
    assert recall(1 + 18 * y) > 0.55 < recall(class_weight="balanced")
    path = write_table("d.csv", {"a": X[:, 0], "b": X[:, 1], "y": y, "w": 1 + 18 * y})
    report = run(path, weight="w", learner=learner)
    assert report["metrics"]["balanced_accuracy"] > 0.68
    assert report["schema"]["ignored"] == ["w"]


@pytest.mark.parametrize(("name", "least"), [("elec", 92), ("weather", 78.5), ("letter", 86)])
def test_public_streams_beat_the_best_of_moa(data, name, least):
    report = run(data / f"clean/{name}.csv.gz", learner="adaptive", prequential=True)
    assert 100 * report["metrics"]["accuracy"] > least
