import csv
import json
import os
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import (
    FOR_PLUMBING,
    OF_BOTH_TASKS,
    WITH_BOOSTERS,
    answers_of,
    command_json,
    errors,
    is_regression,
    mixed_table,
    run,
    start,
    table_for,
    wait_until,
    write,
    write_table,
)
from sklearn import metrics

from srmtds_parallel import InputError, Model
from srmtds_parallel.streams.rows import is_labelled
from srmtds_parallel.tasks.classification.evaluator import ClassEvaluator
from srmtds_parallel.tasks.regression.evaluator import NumberEvaluator


@pytest.fixture(params=FOR_PLUMBING)
def settings(request):
    return OF_BOTH_TASKS[request.param] | {"trees": 3, "n_min": 40}


def listed(votes):
    return np.where(np.isnan(votes), None, votes).tolist()


def predictions(monkeypatch, path, **settings):
    """The vote for each row of a test-then-train run. A number that is NaN is None."""
    evaluator = NumberEvaluator if is_regression(settings) else ClassEvaluator
    seen, add = [], evaluator.add

    def spy(self, answers):
        if self.schema.target:  # Otherwise the rows only load the kernels.
            seen.extend(listed(answers.predictions[is_labelled(answers.labels)]))
        return add(self, answers)

    with monkeypatch.context() as patch:
        patch.setattr(evaluator, "add", spy)
        run(path, prequential=True, **settings)
    return seen


@pytest.mark.parametrize("delay", [0, 25])
def test_it_is_exactly_as_if_rows_came_one_at_a_time(settings, delay, monkeypatch):
    table = table_for(settings, 400)
    table["colour"][:4] = ["red", "blue", "grey", "green"]
    frame = pd.read_csv(write_table("d.csv", table))
    # `Model` is not told which answer a late label belongs to, so its stacker learns otherwise.
    settings |= (
        {"vote": "settled" if delay else "live"} if settings["learner"] in WITH_BOOSTERS else {}
    )
    model, expected = Model(**settings), []
    for row in range(400):
        expected += listed(answers_of(model, frame[row : row + 1]))
        if row >= delay:
            model.learn(frame[row - delay : row - delay + 1])
    assert predictions(monkeypatch, "d.csv", label_delay=delay, **settings) == expected


@pytest.mark.parametrize("delay", [0, 10])
@pytest.mark.parametrize("label", ["yes", "no", "never seen"])
def test_no_label_leaks(settings, delay, label, monkeypatch):
    table = table_for(settings, 900)
    if is_regression(settings):  # Nor may a label reach its own interval, in either vote.
        settings |= {"interval": 0.9, "vote": "settled" if label == "no" else "live"}
        settings |= {"effort": 0.25} if label == "no" else {}  # It fits at a hundred marks.
        label = {"yes": 4.5, "no": -3.25, "never seen": 1e9}[label]
    table["label"] = table["label"].astype(object)
    before = predictions(monkeypatch, write_table("a.csv", table), label_delay=delay, **settings)
    for row in [r for r in (0, 3, 64, 65, 300, 301, 302, 700) if table["label"][r] != label]:
        changed = table | {"label": np.where(np.arange(900) == row, label, table["label"])}
        after = predictions(
            monkeypatch, write_table("b.csv", changed), label_delay=delay, **settings
        )
        assert after[: row + delay + 1] == before[: row + delay + 1]
        assert after != before or (is_regression(settings) and row < 4)  # Those give a median.


@pytest.mark.parametrize("delay", [0, 700])
def test_workers_batches_and_resuming_do_not_change_the_result(settings, delay):
    def result(name, **more):
        files = {"save": f"{name}.srmtds", "curve": f"{name}.csv", "curve_every": 300}
        report = run(path, prequential=True, label_delay=delay, **files, **settings, **more)
        written = Path(files["save"]).read_bytes(), Path(files["curve"]).read_text()
        return errors(report), report["metrics"], report["curve"], written

    settings |= {"interval": 0.8} if is_regression(settings) else {}
    path = write_table("d.csv", table_for(settings, 6000))
    expected, lines = result("whole"), Path(path).read_text().splitlines(keepends=True)
    if not is_regression(settings):
        n_answered = 6000 - delay - 1
        assert expected[1]["accuracy"] == (n_answered - expected[0][1]) / n_answered
    assert result("workers", workers=2, batch_size=77) == expected
    write(path, "".join([*lines[:3100], "a bad row\n"]))
    with pytest.raises(InputError, match="--resume carries on"):
        result("resumed")
    write(path, "".join(lines))
    assert result("resumed", resume=True) == expected


def test_a_column_may_begin_while_labels_are_late(settings):
    table = table_for(settings, 900)
    path = write_table("d.csv", {"late": [""] * 700 + [1, 2] * 100} | table)
    how = {"prequential": True, "label_delay": 300} | settings
    assert errors(run(path, **how)) == errors(run(path, batch_size=77, **how))


def test_metrics_match_scikit_learns():
    train, test = mixed_table(3000), mixed_table(2000, seed=1)
    test["label"][:5] = "odd"
    report = run(write_table("a.csv", train), test=write_table("b.csv", test), save="m.srmtds")
    model, frame, ours = Model.load("m.srmtds"), pd.read_csv("b.csv"), report["metrics"]
    y, predicted, classes = frame["label"], model.predict(frame), ours["classes"]
    probabilities = np.pad(model.predict_proba(frame), [(0, 0), (0, 1)])[:, np.argsort(classes)]
    expected = {
        "accuracy": metrics.accuracy_score(y, predicted),
        "balanced_accuracy": metrics.balanced_accuracy_score(y, predicted),
        "macro_f1": metrics.f1_score(y, predicted, average="macro"),
        "kappa": metrics.cohen_kappa_score(y, predicted),
        "log_loss": metrics.log_loss(y, probabilities),
    }
    assert {name: ours[name] for name in expected} == pytest.approx(expected)
    assert ours["confusion"] == metrics.confusion_matrix(y, predicted, labels=classes).tolist()
    by_class = metrics.precision_recall_fscore_support(
        y, predicted, labels=classes, zero_division=0
    )
    found = [
        [row[key] for row in ours["per_class"]] for key in ("precision", "recall", "f1", "rows")
    ]
    np.testing.assert_allclose(found, by_class)


def test_stream_baselines():
    path = write("d.csv", "x,y\n" + "".join(f"1,{label}\n" for label in "aaabbbbbab"))
    found = run(path, prequential=True)["metrics"]
    assert (found["previous_label_accuracy"], found["majority_accuracy"]) == (6 / 9, 4 / 9)
    assert found["temporal_kappa"] == pytest.approx((found["accuracy"] - 6 / 9) / (3 / 9))


def test_the_last_rows_of_the_curve_count():
    flags = ["--prequential", "--curve", "c.csv", "--curve-every", 200]
    report = command_json("gen:sea,rows=2500", *flags)
    rows = list(csv.DictReader(Path("c.csv").read_text().splitlines()))
    assert [int(row["rows"]) for row in rows] == [*range(200, 2500, 200), 2500]
    assert float(rows[-1]["cumulative_accuracy"]) == report["metrics"]["accuracy"]


def test_the_curve_streams_out_while_the_run_goes_on():
    flags = ["-", "--learner", "adaptive", "--prequential", "--curve", "c.jsonl"]
    with start(*flags, stdin=subprocess.PIPE) as process:
        process.stdin.write("x,y\n" + "1,a\n2,b\n" * 1000 + "1,b\n2,a\n1,c\n1,d\n2,c\n" * 200)
        process.stdin.flush()
        wait_until(
            lambda: os.path.exists("c.jsonl") and Path("c.jsonl").read_text().count("\n") == 3
        )
        process.kill()
    points = list(map(json.loads, Path("c.jsonl").read_text().splitlines()))
    assert points[1]["accuracy"] == 1
    assert points[2]["drifts"] == len(points[2]["drifted_trees"]) > 0
