import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import (
    Trained,
    errors,
    in_process,
    json_of,
    mixed_table,
    run,
    write_table,
)
from sklearn.datasets import make_classification
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score

from srmtds_parallel import InputError, Model
from srmtds_parallel.learners.base import n_bytes
from srmtds_parallel.river import SRMTDSClassifier


def accuracy(data, learner="hybrid", **settings):
    return run(data, learner=learner, **settings)["metrics"]["accuracy"]


@pytest.mark.parametrize("learner", ["hybrid", "boosted"])
@pytest.mark.parametrize("delay", [0, 1, 100, 1000, None])
def test_labels_that_are_noise_score_as_chance(learner, delay):
    random = np.random.default_rng(0)
    columns = {"time": np.arange(12_000) / 7, "x": random.random(12_000)}
    path = write_table("d.csv", columns | {"y": random.choice(["a", "b"], 12_000)})
    how = {"test_fraction": 0.5} if delay is None else {"prequential": True, "label_delay": delay}
    report = run(path, learner=learner, **how)
    n_predicted = report["rows"]["test"] - (0 if delay is None else delay + 1)
    n_right = n_predicted - report["vote"]["errors"]
    assert abs(n_right - n_predicted / 2) < 3 * np.sqrt(n_predicted / 4)
    assert report["metrics"]["auc"] == pytest.approx(0.5, abs=0.025)


def test_late_labels_favour_the_boosters_and_prompt_ones_the_trees():
    def each(stream, **settings):
        learners = ("hybrid", "adaptive", "boosted")
        return [accuracy(stream, learner, prequential=True, **settings) for learner in learners]

    hybrid, adaptive, boosted = each("gen:recurring,rows=20000", label_delay=1000)
    assert hybrid + 0.01 > boosted > adaptive + 0.1
    hybrid, adaptive, boosted = each("gen:recurring,rows=20000,blur=1000,every=300")
    assert hybrid + 0.01 > adaptive > boosted + 0.02


def test_rows_sorted_by_class_give_a_model_of_the_whole_table():
    frame = pd.DataFrame(mixed_table(8000)).sort_values("label", kind="stable")
    frame.to_csv("d.csv", index=False)
    report = run("d.csv", learner="hybrid")
    assert report["metrics"]["accuracy"] > accuracy("d.csv", shuffle=True) - 0.02
    assert accuracy("d.csv", vote="live") < report["metrics"]["accuracy"]


def test_a_change_after_a_long_easy_start_is_learned(data):
    bank, settings = data / "uci/bank-additional-full.csv.gz", {"learner": "boosted", "trees": 1}
    assert accuracy(bank, **settings) > accuracy(bank, shuffle=True, **settings) - 0.015


@pytest.mark.parametrize("class_weight", [None, "balanced"])
def test_rare_positives_are_ranked_as_by_logistic_regression(class_weight):
    random = np.random.default_rng(0)
    X = random.normal(size=(100_000, 6))
    y = X.sum(axis=1) * 1.5 + random.logistic(size=100_000) > 11

    def precision(seed):
        model = Model(learner="boosted", trees=1, class_weight=class_weight, seed=seed)
        shares = model.learn(X[::2], y[::2]).predict_proba(X[1::2])
        return average_precision_score(y[1::2], shares[:, model.classes.index(True)])

    theirs = LogisticRegression().fit(X[::2], y[::2]).decision_function(X[1::2])
    ours = np.mean([precision(seed) for seed in range(3)])
    assert ours > average_precision_score(y[1::2], theirs) - 0.05


def test_weights_between_and_within_classes_give_the_weighted_shares():
    random = np.random.default_rng(0)
    x, y = random.integers(2, size=(2, 20_000))
    weights = np.where(y == 0, 1, np.where(x == 0, 3, 9))
    model = Model(learner="boosted", trees=1).learn(x[:, None], y, weights)
    shares = model.predict_proba([[0], [1]])[:, model.classes.index(1)]
    assert shares == pytest.approx([0.75, 0.9], abs=0.03)


def test_effort_buys_accuracy():
    low, usual, high = (
        accuracy("gen:rbf,rows=15000,centroids=500", "boosted", trees=1, effort=effort)
        for effort in (0.1, 1, 4)
    )
    assert low + 0.02 < usual < high


def test_a_column_and_a_class_that_come_late_are_learned():
    random = np.random.default_rng(0)
    x, late = random.normal(size=(2, 6000))
    model = Model(learner="hybrid").learn({"x": x[:2000]}, np.where(x[:2000] > 0, "a", "b"))
    labels = np.where(late > 0.5, "c", np.where(x > 0, "a", "b"))
    model.learn({"x": x[2000:], "late": late[2000:]}, labels[2000:])
    assert np.mean(model.predict({"x": x[:2000], "late": late[:2000]}) == labels[:2000]) > 0.97
    assert min(model.importance.values()) > 0.2


def test_a_class_in_only_the_last_few_rows_is_learned_in_any_batches():
    X = np.random.default_rng(0).normal(size=(60_900, 5))
    y = (X[:, 0] > 0).astype(int)
    X[60_000:, 3], y[60_000:] = X[60_000:, 3] + 10, 2
    whole = Model(learner="boosted", trees=1).learn(X[:60_600], y[:60_600])
    assert np.mean(whole.predict(X[60_600:]) == 2) > 0.9
    parts = Model(learner="boosted", trees=1)
    for rows in np.split(np.arange(60_600), range(59_990, 60_600, 7)):
        parts.learn(X[rows], y[rows])
    assert (parts.predict_proba(X) == whole.predict_proba(X)).all()


def test_many_classes_in_turn_at_most_triple_the_rounds():
    table = {"x": np.random.default_rng(0).random(6000), "y": [f"c{i // 100}" for i in range(6000)]}
    state = Trained(write_table("d.csv", table), learner="boosted", trees=1).trees[0].state[0]
    assert (
        100
        < state["n_early_iterations"]
        <= 101 + 2 * (state["n_iterations"] - state["n_early_iterations"])
    )


def test_a_wide_table_with_few_useful_columns_is_learned():
    """LightGBM at its defaults has 8.8% error here."""
    X, y = make_classification(5000, 100, n_informative=15, random_state=0)
    model = Model(learner="boosted", trees=1).learn(X[:3000], y[:3000])
    assert np.mean(model.predict(X[3000:]) != y[3000:]) < 0.125


@pytest.mark.parametrize(
    ("flags", "vote"),
    [
        ([], "settled"),
        (["--prequential"], "live"),
        (["--prequential", "--vote=settled"], "settled"),
    ],
)
def test_the_report_names_its_vote(flags, vote):
    flags = ["gen:sea,rows=500", "--learner=hybrid", *flags]
    assert f"{vote} vote" not in in_process(*flags).stdout  # The text says which use it is for.
    assert json_of(*flags)["settings"]["vote"] == vote


def test_that_a_value_is_missing_can_be_the_evidence():
    x = np.random.default_rng(0).normal(size=(3000, 1))
    x[::3] = np.nan
    model = Model(learner="boosted").learn(x, np.isnan(x[:, 0]))
    assert model.predict([[np.nan], [-9], [0], [9]]).tolist() == [True, False, False, False]


@pytest.mark.parametrize("cap", [20_000, 100_000, 600_000])
def test_every_member_goes_on_learning_within_the_cap(cap):
    def check(model):
        assert max(map(n_bytes, model.trees)) <= cap

    path = write_table("d.csv", mixed_table(15_000))
    settings = {"learner": "hybrid", "max_memory": cap}
    model = Trained(path, check, batch_size=101, **settings)
    assert model.tree_bytes() == Trained(path, **settings).tree_bytes()
    report = run(path, **settings)
    assert report["trees"][0]["at_memory_cap"]
    assert report["metrics"]["accuracy"] > 0.8


def test_a_booster_that_releases_memory_keeps_what_it_knows():
    model = Trained("gen:waveform21,rows=20000", learner="boosted", trees=1)
    (values, labels, *_), learner = model.batches[0], model.job.learner
    limit = n_bytes(model.trees[0]) // 4
    model.trees[0] = learner.release(model.trees[0], limit)
    learner.validate(model.trees[0])
    assert np.mean(model.answers(values)[0].argmax(axis=1) == labels) > 0.82
    model.pipeline.learn(model.batches[0])
    assert n_bytes(model.trees[0]) <= limit


def test_testing_leaves_the_members_unchanged():
    model = Trained(write_table("d.csv", mixed_table(5000)), learner="hybrid")
    before = model.tree_bytes()
    model.answers(model.batches[0].values)
    assert model.tree_bytes() == before


def test_two_workers_share_the_boosters():
    how = {"learner": "hybrid", "prequential": True}
    report = run("gen:waveform21,rows=3000", **how, workers=2)
    assert errors(report) == errors(run("gen:waveform21,rows=3000", **how))
    boosters = [
        (m["worker"], m["kind"].split()[0]) for m in report["trees"] if "booster" in m["kind"]
    ]
    assert boosters == [(0, "long"), (1, "recent"), (1, "shallow")]


def test_rows_learned_in_bulk_give_the_settled_vote_in_model_and_in_river():
    frame = pd.read_csv(write_table("d.csv", mixed_table(1500)))
    labels, river = frame.pop("label"), SRMTDSClassifier(learner="hybrid")
    river.learn_many(frame, labels)
    Model(learner="hybrid").learn(frame, labels).save("m.srmtds")
    usual, live, settled = (
        Model.load("m.srmtds", vote=vote).predict_proba(frame) for vote in (None, "live", "settled")
    )
    assert (usual == settled).all()
    assert (river.predict_proba_many(frame).to_numpy() == settled).all()
    assert np.abs(live - settled).max() > 0.05


def test_an_export_answers_the_same_holds_no_rows_and_cannot_learn():
    table = mixed_table(6000)
    table["size"] = table["size"].round(1) + 0.012345678
    frame = pd.read_csv(write_table("d.csv", table))
    run("d.csv", learner="hybrid", save="m.srmtds")
    in_process("export", "m.srmtds", "-o", "small.srmtds", "--all-members")
    in_process("export", "m.srmtds", "-o", "least.srmtds")
    assert os.path.getsize("least.srmtds") < os.path.getsize("m.srmtds") * 0.7
    value = np.float64(table["size"].max()).tobytes()
    assert value in Path("m.srmtds").read_bytes()
    assert value not in Path("small.srmtds").read_bytes()
    for vote in ("live", "settled"):
        whole, small = (Model.load(f"{name}.srmtds", vote=vote) for name in ("m", "small"))
        assert (small.predict_proba(frame) == whole.predict_proba(frame)).all()
    assert small.importance == whole.importance
    assert json_of("inspect", "small.srmtds")["trees"][0]["kind"] == "long booster"
    with pytest.raises(InputError, match="only predicts"):
        small.learn(frame)
    with pytest.raises(InputError, match="only predicts"):
        run("d.csv", from_model="small.srmtds")
    with pytest.raises(InputError, match="only predicts"):
        run("d.csv", learner="hybrid", save="small.srmtds", resume=True)
    assert json_of("evaluate", "small.srmtds", "d.csv")["warnings"] == []
    assert "no rows" not in in_process("inspect", "small.srmtds", "--tree", 0).stdout
    in_process("export", "m.srmtds", "-o", "m.srmtds", code=2)


def test_only_the_default_learners_report_points_to_the_hybrid():
    assert "--learner hybrid" in in_process("gen:sea,rows=500").stdout
    assert "--learner hybrid" not in in_process("gen:sea,rows=500", "--learner", "hybrid").stdout


@pytest.mark.slow
@pytest.mark.parametrize(("name", "most"), [("letter", 0.045), ("connect4", 0.16)])
def test_public_tables_have_less_error_than_lightgbm_and_a_point(data, name, most):
    metrics = run(data / f"clean/{name}.csv.gz", learner="boosted", shuffle=True)["metrics"]
    assert 1 - metrics["accuracy"] < most
    assert metrics["calibration_error"] < 0.03
