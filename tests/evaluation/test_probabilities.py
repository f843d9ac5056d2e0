"""AUC, average precision, Brier score and calibration error, and the rows that they come from."""

import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import (
    command,
    in_process,
    json_of,
    mixed_table,
    run,
    write,
    write_table,
)
from sklearn import metrics

from srmtds_parallel import InputError
from srmtds_parallel.tasks.classification.probabilities import ProbabilityEvaluator


def scikit_learns(truth, shares):
    return {
        "auc": metrics.roc_auc_score(truth, shares),
        "average_precision": metrics.average_precision_score(truth, shares),
        "brier": metrics.brier_score_loss(truth, shares),
    }


def calibration_error(votes, labels):
    confidence, hits = votes.max(axis=1), votes.argmax(axis=1) == labels
    bins = np.minimum((confidence * 15).astype(int), 14)
    return sum(
        np.mean(bins == b) * abs(hits[bins == b].mean() - confidence[bins == b].mean())
        for b in set(bins)
    )


def votes_and_labels(case, n=150_000):
    random, n_classes = np.random.default_rng(0), 40 if case == "many" else 2
    scores = random.normal(size=(n, n_classes))
    labels = random.random(n) < 0.001 if case == "rare" else random.integers(n_classes, size=n)
    labels = labels.astype(np.int32)
    scores[np.arange(n), labels] += 2
    scores = {"tied": scores.round(), "sure": 25 * scores, "unsure": scores / 1e6}.get(case, scores)
    votes = np.exp(scores) / np.exp(scores).sum(axis=1, keepdims=True)
    order = {"rising": votes[:, 1].argsort(), "falling": votes[:, 0].argsort()}.get(case, ...)
    return votes[order], labels[order]


@pytest.mark.parametrize("case", ["rare", "many", "tied", "sure", "unsure", "rising", "falling"])
def test_they_agree_with_scikit_learn_in_bounded_memory(case):
    (votes, labels), evaluator = votes_and_labels(case), ProbabilityEvaluator()
    for part in np.array_split(np.arange(labels.size), 13):
        evaluator.add(votes[part], labels[part], votes[part].argmax(axis=1) == labels[part])
    overall, by_class = evaluator.metrics(np.bincount(labels), None)
    for code in (0, 1):
        expected = scikit_learns(labels == code, votes[:, code])
        assert by_class[code] == pytest.approx(expected, abs=0.002)
    assert overall["calibration_error"] == pytest.approx(calibration_error(votes, labels))
    assert evaluator.state().ranking.n_points.max() < 12_000


def test_scores_that_drift_through_a_long_stream_keep_their_auc():
    random, n, evaluator = np.random.default_rng(0), 2_000_000, ProbabilityEvaluator()
    labels = (random.random(n) < 0.3).astype(np.int32)
    shares = 1 / (1 + np.exp(np.linspace(-8, 8, n) - random.normal(size=n) - 3 * labels))
    evaluator.add(np.c_[1 - shares, shares], labels, (shares > 0.5) == labels)
    overall, _ = evaluator.metrics(np.bincount(labels), 1)
    assert overall["auc"] == pytest.approx(metrics.roc_auc_score(labels, shares), abs=0.001)


def test_a_delay_longer_than_the_stream_is_said_and_gives_no_figures_for_probabilities():
    flags = ["gen:sea,rows=200", "--prequential", "--label-delay", 500]
    found = json_of(*flags)["metrics"]
    assert [found[name] for name in ("log_loss", "auc", "calibration_error")] == [None] * 3
    assert "Before the first label, 200 rows had no prediction" in in_process(*flags).stdout


def test_a_trained_model_answers_the_rows_before_its_first_late_label():
    run("gen:sea,rows=200", save="m.srmtds")
    flags = ["--from-model", "m.srmtds", "--prequential", "--label-delay", 50]
    assert "Labels came 50 rows late.\n" in in_process("gen:sea,rows=200", *flags).stdout


def test_a_positive_that_is_no_class_does_not_cost_a_pipe_its_report():
    done = command("-", "--positive", "c", input="x,y\n" + "1,a\n2,b\n" * 50)
    assert done.returncode == 0
    assert "'c' is no class" in done.stderr
    assert "Error of the vote" in done.stdout


@pytest.mark.parametrize("how", [{}, {"prequential": True, "label_delay": 20}], ids=str)
def test_the_predictions_file_gives_the_reports_figures(how):
    path = write_table("d.csv", mixed_table(4000))
    report = run(path, learner="adaptive", predictions="p.csv", positive="maybe", **how)
    found, table = report["metrics"], pd.read_csv("p.csv")
    assert len(table) == report["rows"]["test"]
    assert table.isna().sum().iloc[1:].eq(report["rows"]["unanswered"]).all()
    assert report["rows"]["unanswered"] == (21 if how else 0)
    table = table.dropna()
    assert np.mean(table["label"] == table["prediction"]) == found["accuracy"]
    given = [row[f"p_{row['label']}"] for _, row in table.iterrows()]
    assert found["log_loss"] == pytest.approx(-np.log(np.maximum(given, 2.0**-52)).mean(), abs=1e-3)
    for row in found["per_class"]:
        expected = scikit_learns(table["label"] == row["class"], table[f"p_{row['class']}"])
        assert {name: row[name] for name in expected} == pytest.approx(expected, abs=0.002)
        assert (row["auc"] == found["auc"]) == (row["class"] == found["positive"])


def test_without_the_flag_the_rarer_of_two_classes_is_positive_and_many_are_averaged():
    assert run("gen:agrawal,rows=2000")["metrics"]["positive"] == "B"
    found = run("gen:waveform21,rows=2000")["metrics"]
    assert found["positive"] is None
    assert found["auc"] == pytest.approx(np.mean([row["auc"] for row in found["per_class"]]))
    assert found["brier"] == pytest.approx(sum(row["brier"] for row in found["per_class"]))


def test_a_positive_that_is_no_class_is_named_and_the_model_is_kept():
    with pytest.raises(InputError, match=r"'C' is no class .* saved in m.srmtds"):
        run("gen:agrawal,rows=500", positive="C", save="m.srmtds")
    report = json_of("evaluate", "m.srmtds", "gen:agrawal,rows=500", "--positive", "A")
    assert report["metrics"]["positive"] == "A"


def test_evaluate_writes_a_label_that_training_never_had():
    run(write("a.csv", "x,y\n" + "1,a\n2,=b\n" * 50), save="m.srmtds")
    test = write("b.csv", "x,y\n1,a\n2,c\n")
    in_process("evaluate", "m.srmtds", test, "--predictions", "p.csv")
    table = pd.read_csv("p.csv")
    assert table.iloc[:, :2].to_numpy().tolist() == [["a", "a"], ["c", "'=b"]]


def test_a_users_table_with_a_column_named_prediction_is_not_overwritten():
    own = write("own.csv", "x,prediction,y\n1,2,3\n")
    with pytest.raises(InputError, match="is data, not predictions"):
        run("gen:sea,rows=200", predictions=own)


def test_a_resumed_run_writes_every_prediction():
    path = write_table("d.csv", mixed_table(5000))
    settings, lines = {"prequential": True, "resume": True}, Path(path).read_text().splitlines(True)
    run(path, predictions="whole.csv", save="whole.srmtds", **settings)
    write(path, "".join([*lines[:3100], "a bad row\n"]))
    with pytest.raises(InputError, match="--resume carries on"):
        run(path, predictions="p.csv", save="m.srmtds", **settings)
    write(path, "".join(lines))
    run(path, predictions="p.csv", save="m.srmtds", **settings)
    assert Path("p.csv").read_text() == Path("whole.csv").read_text()
    os.remove("m.srmtds.tested")
    with pytest.raises(InputError, match=r"m\.srmtds\.tested, .* missing"):
        run(path, predictions="p.csv", save="m.srmtds", **settings)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"predictions": "d.csv"}, "d.csv"),
        ({"predictions": "other.csv"}, "is data, not predictions"),
        ({"predictions": "p.csv", "test_fraction": 0}, "needs test rows"),
    ],
)
def test_predictions_that_would_lose_data_or_be_empty_are_refused(settings, cause):
    paths = [write_table(name, mixed_table(50)) for name in ("d.csv", "other.csv")]
    with pytest.raises(InputError, match=cause):
        run("d.csv", **settings)
    assert [len(pd.read_csv(path)) for path in paths] == [50, 50]
