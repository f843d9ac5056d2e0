"""Regression from the command line: choosing the task, the figures, the files and the page."""

import csv
import io
import json
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import (
    command_json,
    errors,
    in_process,
    json_of,
    other_warnings,
    run,
    start,
    table_for,
    write,
    write_table,
)
from sklearn import metrics

from srmtds_parallel import InputError, Model

TASK = {"task": "regression"}


@pytest.fixture
def path():
    return write_table("d.csv", table_for(TASK, 3000))


def test_a_continuous_target_is_regression_where_no_learner_is_named(path):
    frame = pd.read_csv(path).assign(user_id=2**60 + np.arange(3000) % 300)
    frame.iloc[:, [4, 0, 1, 2, 3]].to_json("d.jsonl", orient="records", lines=True)
    named = run("d.jsonl", test="d.jsonl", **TASK)
    text, flags = Path("d.jsonl").read_text(), ["--input-format", "jsonl", "--test", "d.jsonl"]
    guessed = command_json("-", *flags, "--effort", 1, "--workers", 8, input=text)
    assert (errors(guessed), guessed["schema"]) == (errors(named), named["schema"])
    assert (guessed["settings"]["task"], guessed["settings"]["learner"]) == ("regression", "hybrid")
    assert "'label' is continuous, so this is regression" in guessed["warnings"][0]
    assert [text[-7:] for text in guessed["warnings"] if "--workers" in text] == ["using 3"]


def test_a_slow_pipe_with_declared_types_waits_for_the_rows_that_show_the_task():
    in_process("generate", "gen:friedman,rows=300", "-o", "d.arff")
    lines = Path("d.arff").read_text().splitlines(keepends=True)
    with start("-", "--input-format", "arff", "--json", stdin=subprocess.PIPE) as process:
        process.stdin.write("".join(lines[:15]))
        process.stdin.flush()
        assert "waiting for the first" in process.stderr.readline()
        report = json.loads(process.communicate("".join(lines[15:]), timeout=180)[0])
    assert report["settings"]["task"] == "regression"


def test_a_guessed_run_resumes_and_is_trained_further(path):
    whole = run(path, save="whole.srmtds")
    run(path, save="m.srmtds", max_rows=1700)
    assert errors(run(path, save="m.srmtds", resume=True)) == errors(whole)
    assert Path("m.srmtds").read_bytes() == Path("whole.srmtds").read_bytes()
    assert run(path, from_model="m.srmtds")["metrics"]["rmse"] > 0
    with pytest.raises(InputError, match="has --task regression, and that cannot be changed"):
        run(path, from_model="m.srmtds", task="classification")


def test_resume_notices_another_target(path):
    run(path, save="m.srmtds")
    frame = pd.read_csv(path)
    frame.loc[70, "label"] += 1
    frame.to_csv(path, index=False)
    with pytest.raises(InputError, match="not the same input"):
        run(path, save="m.srmtds", resume=True)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"learner": "adaptive"}, "is continuous, .* --task regression"),
        ({"task": "classification"}, "is continuous, .* --task regression"),
        (TASK | {"learner": "adaptive"}, "adaptive cannot do regression; use --learner hybrid or"),
        (TASK | {"target": "colour"}, "has values such as .* needs numbers"),
        (TASK | {"class_weight": "balanced"}, "--class-weight needs classes"),
        (TASK | {"positive": "1"}, "--positive names a class"),
        ({"class_weight": "balanced"}, "is continuous"),
        ({"nominal": "label"}, "is continuous"),
        ({"target": "colour", "interval": 0.9}, "--interval needs a model that predicts a number"),
        ({"interval": 90}, "--interval must be a number over 0 and at most 0.999"),
    ],
)
def test_what_does_not_fit_the_task_is_refused_with_the_remedy(path, settings, message):
    with pytest.raises(InputError, match=message):
        run(path, **settings)


def test_many_whole_numbers_get_both_readings_and_python_never_guesses():
    x = np.arange(900)
    report = run(write_table("d.csv", {"x": x % 7, "y": x % 30}))
    assert report["settings"]["task"] == "classification"
    assert "each is a class. If it is a quantity, use --task regression" in report["warnings"][0]
    with pytest.raises(InputError, match=r"nearly every row.* --task regression"):
        run(write_table("d.csv", {"x": x % 7, "y": 3 * x}))
    with pytest.raises(InputError, match="task='regression'"):
        Model().learn({"x": x}, x % 30 / 7)
    assert len(Model(task="classification").learn({"x": x}, x % 30 / 7).classes) == 30


@pytest.mark.parametrize("how", [{}, {"shuffle": True}, {"prequential": True, "label_delay": 30}])
def test_the_figures_are_those_of_the_predictions_file(path, how):
    report = run(path, predictions="p.csv", interval=0.8, **TASK, **how)
    table, ours = pd.read_csv("p.csv"), report["metrics"]
    assert list(table) == ["label", "prediction", "lower", "upper"]
    assert len(table) == report["rows"]["test"]
    assert set(table["label"]) <= set(pd.read_csv(path)["label"])
    assert table["prediction"].isna().sum() == (31 if "prequential" in how else 0)
    answered, bounded = table.dropna(subset="prediction"), table.dropna()
    y, predicted = answered["label"], answered["prediction"]
    expected = {
        "rmse": metrics.root_mean_squared_error(y, predicted),
        "mae": metrics.mean_absolute_error(y, predicted),
        "r2": metrics.r2_score(y, predicted),
        "mean_rmse": y.std(ddof=0),
        "coverage": bounded["label"].between(bounded["lower"], bounded["upper"]).mean(),
        "interval_width": (bounded["upper"] - bounded["lower"]).mean(),
    }
    if "prequential" in how:
        expected["previous_value_rmse"] = np.sqrt((table["label"].diff()[31:] ** 2).mean())
    of_median = (y - y.median()).abs().mean()  # Estimated from a sample of the rows.
    assert ours.pop("median_mae") == pytest.approx(of_median, rel=0.05)
    assert ours.pop("mean_residual") == pytest.approx((y - predicted).mean(), abs=0.1 * ours["mae"])
    assert {name: x for name, x in ours.items() if x is not None} == pytest.approx(expected)
    assert bounded["prediction"].between(bounded["lower"], bounded["upper"]).all()
    assert report["min_error_rate"] == min(tree["error_rate"] for tree in report["trees"])
    assert {*ours, "median_mae", "mean_residual"} == run(path, target="colour")["metrics"].keys()


def test_the_curve_has_each_windows_rmse(path):
    how = {"label_delay": 500, "curve_every": 400, "curve": "c.csv", "predictions": "p.csv"}
    for _ in range(2):  # An earlier curve may be replaced.
        report = run(path, prequential=True, **TASK, **how)
    curve, table = pd.read_csv("c.csv"), pd.read_csv("p.csv")
    squares = (table["label"] - table["prediction"]) ** 2
    np.testing.assert_allclose(curve["rmse"], squares.groupby(table.index // 400).mean() ** 0.5)
    assert curve["cumulative_rmse"].iloc[-1] == pytest.approx(report["metrics"]["rmse"])
    assert [point["rmse"] for point in report["curve"]][:2] == [
        None,
        pytest.approx(curve["rmse"][1]),
    ]


def test_a_change_of_concept_restarts_chains_and_shows_on_the_curve():
    report = run("gen:friedman,rows=12000,every=6000", prequential=True, interval=0.9)
    assert [point["rows"] for point in report["curve"] if point["drifts"]] == [7000]
    assert [tree["restarts"] for tree in report["trees"]] == [0, 1, 1]
    assert report["curve"][11]["rmse"] < 1.2 * report["curve"][5]["rmse"]  # Each concept's last.
    assert 0.88 < report["metrics"]["coverage"] < 0.92


def test_a_saved_or_exported_model_predicts_with_intervals():
    run("gen:friedman,rows=9000", save="m.srmtds", test_fraction=0)
    in_process("generate", "gen:friedman,rows=3000,seed=1", "-o", "new.csv")
    in_process("export", "m.srmtds", "-o", "small.srmtds")
    flags = ["new.csv", "--interval", 0.9, "--keep", "y"]
    done = in_process("predict", "small.srmtds", *flags)
    table = pd.read_csv(io.StringIO(done.stdout))
    model, rows = Model.load("m.srmtds"), pd.read_csv("new.csv")
    expected = np.c_[rows["y"], model.predict(rows), model.predict_interval(rows)]
    assert (list(table), done.stderr) == (["y", "prediction", "lower", "upper"], "")
    np.testing.assert_allclose(table, expected, rtol=1e-12)
    coverage = json_of("evaluate", "m.srmtds", *flags[:3])["metrics"]["coverage"]
    assert 0.87 < table["y"].between(table["lower"], table["upper"]).mean() == coverage < 0.93
    assert model.importance == Model.load("small.srmtds").importance
    assert sorted([*model.importance][:5]) == ["x01", "x02", "x03", "x04", "x05"]
    assert (
        "no probabilities" in in_process("predict", "m.srmtds", "new.csv", "--proba", code=2).stderr
    )
    one = in_process("predict", "m.srmtds", "new.csv", "--tree", 0).stdout
    of_one = np.array([float(row["prediction"]) for row in csv.DictReader(io.StringIO(one))])
    assert 0 < np.abs(of_one - expected[:, 1]).mean() < 1


def test_intervals_follow_errors_that_grow_with_the_target():
    random = np.random.default_rng(0)
    x = random.uniform(1, 30, size=(12_000, 1))
    y = x[:, 0] * (1 + 0.1 * random.normal(size=12_000))
    lower, upper = Model(task="regression").learn(x[:8000], y[:8000]).predict_interval(x[8000:]).T
    is_covered, is_large = (lower <= y[8000:]) & (y[8000:] <= upper), x[8000:, 0] > 15
    assert [is_covered[is_large].mean(), is_covered[~is_large].mean()] == pytest.approx(
        [0.9, 0.9], abs=0.03
    )


def test_an_interval_from_too_few_errors_says_so(caplog):
    model = Model(task="regression").learn(np.arange(30.0)[:, None], np.arange(30) % 4)
    model.predict_interval([[1.0]], 0.8)
    assert not caplog.messages
    model.predict_interval([[1.0]], 0.99)
    assert "too few rows for an interval of 0.99" in caplog.messages[0]


def test_the_text_the_page_and_inspect_speak_of_numbers():
    steps = np.random.default_rng(0).normal(size=(2, 3000)).round(3)
    path = write_table("d.csv", {"x": steps[0], "y": 500 + steps[1].cumsum()})
    done = in_process(path, "--prequential", "--report", "p.html", "--save", "m.srmtds")
    assert all(f"RMSE of the {what}" in done.stdout for what in ("vote", "mean", "previous"))
    for text in (done.stdout, Path("p.html").read_text()):
        assert all(words in text for words in ("predicting the mean", "Repeating the previous"))
        assert "Confusion" not in text
    assert "<h2>Predictions</h2>" in Path("p.html").read_text()
    nodes = json.loads(in_process("inspect", "m.srmtds", "--tree", 2, "--json").stdout)["tree"][
        "nodes"
    ]
    cuts = [n["test"] for n in nodes[1:] if nodes[n["parent"]]["attribute"] == "previous target"]
    levels = [nodes[0]["mean"], *(float(cut.split()[1]) for cut in cuts)]
    assert len(levels) > 1
    assert all(400 < level < 600 for level in levels)
    assert "Target y: a number" in in_process("inspect", "m.srmtds").stdout


@pytest.mark.parametrize("least", [-100, -25, 100])
def test_inspect_gives_each_nodes_mean_whatever_its_sign(least):
    x = np.random.default_rng(0).random(3000)
    y = least + 200 * (x - 0.5) ** 2
    Model(**TASK).learn({"x": x}, y).save("m.srmtds")
    shown = json.loads(in_process("inspect", "m.srmtds", "--tree", 0, "--json").stdout)
    reached = []
    for node in shown["tree"]["nodes"]:
        if node["parent"] is None:
            reached.append(np.ones(x.size, bool))
        else:
            sign, cut = node["test"].split()[:2]
            reached.append(reached[node["parent"]] & ((x < float(cut)) == (sign == "<")))
        assert node["mean"] == pytest.approx(y[reached[-1]].mean(), abs=0.5)
    assert len(reached) > 3


@pytest.mark.slow
def test_compare_and_scale_take_the_task(path):
    done = in_process("compare", path, "--task", "regression", "--report", "c.html")
    assert [
        line.split()[0] for line in done.stdout.splitlines() if " MB" in line or " KB" in line
    ] == [
        "hybrid",
        "boosted",
    ]
    report = command_json("scale", path, "--repeats", 1, "--workers", 2)
    assert report["vote"] == run(path)["vote"]


@pytest.mark.parametrize(("name", "best"), [("abalone", 2.163), ("elevators", 0.003564)])
def test_public_streams_have_less_error_than_the_best_known(data, name, best):
    report = run(data / f"regression/{name}.csv.gz", prequential=True, **TASK)
    assert report["metrics"]["rmse"] < best


def test_a_date_carries_the_trend_into_the_next_weeks():
    """Over two years, since within one the month would tell as much."""
    days, noise = np.arange(4000) // 5, np.random.default_rng(0).normal(size=4000)
    frame = pd.DataFrame({"day": np.datetime64("2023-01-01") + days, "y": 0.05 * days + noise})
    frame[:3900].to_csv("past.csv", index=False)
    frame[3900:].to_csv("next.csv", index=False)
    assert run("past.csv", test="next.csv", save="m.srmtds")["metrics"]["rmse"] < 2
    assert "day in days since 1970" in in_process("inspect", "m.srmtds", "--tree", 0).stdout


def test_a_live_vote_without_fresh_targets_and_its_short_coverage_get_warnings():
    steps = np.random.default_rng(0).normal(size=(2, 3000)).round(3)
    path = write_table("d.csv", {"x": steps[0], "y": steps[1].cumsum()})
    leaning, coverage = other_warnings(run(path, vote="live", interval=0.9, **TASK))
    assert "good only for the next few rows" in leaning
    assert "the intervals held only" in coverage
    assert not other_warnings(run(path, prequential=True, interval=0.9, **TASK))


def test_points_that_may_group_thousands_get_a_warning():
    lines = (f"{i % 7};{700 + 31 * i:,}\n".replace(",", ".") for i in range(200))
    path = write("d.csv", "rooms;rent\n" + "".join(lines))
    assert "such as 1.010, whose point is taken as a decimal" in run(path, **TASK)["warnings"][0]
    assert not other_warnings(run(path, decimal="comma", **TASK))
