"""What a report says of a model in words, and the thresholds that it offers."""

import html
import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import in_process, json_of, write_table
from sklearn.metrics import roc_auc_score

from srmtds_parallel import run
from srmtds_parallel.cli.arguments import parse

RANDOM = np.random.default_rng(0)
X, NOISE = RANDOM.normal(size=(2, 10_000))
QUICK = {"workers": 0, "effort": 0.25}


def text_of(page):
    body = Path(page).read_text().partition("<main>")[2]
    return " ".join(html.unescape(re.sub(r"<svg.*?</svg>|<[^>]+>", "", body, flags=re.S)).split())


@pytest.mark.parametrize(
    ("y", "settings", "verdict"),
    [
        (X + 0.3 * NOISE > 0, {}, "good"),
        (X + 2 * NOISE > 0, {}, "moderate"),
        (NOISE > 0, {}, "poor"),
        (X + NOISE > 3.2, {}, "good"),  # It errs as often as the majority class does, but ranks.
        (NOISE > 2.2, {}, "poor"),
        (X > 3.1, {}, None),
        (X + 0.3 * NOISE, {}, "good"),
        (X + 2 * NOISE, {}, "moderate"),
        (NOISE, {}, "poor"),
        (X + 0.3 * NOISE, {"loss": "absolute"}, "good"),
        (NOISE, {"loss": "absolute"}, "poor"),
        (X > 0, {"max_rows": 40}, None),
        (X > 0, {"test_fraction": 0}, None),
    ],
)
def test_the_verdict_follows_how_much_the_columns_tell(y, settings, verdict):
    path = write_table("d.csv", {"x": X, "y": y})
    assert run(path, report="r.html", **QUICK, **settings)["verdict"] == verdict
    text = text_of("r.html")
    assert (f"The model is {verdict}" in text) if verdict else ("The model is" not in text)
    assert "What to do next" in text


@pytest.mark.parametrize("class_weight", [None, "balanced"])
def test_thresholds_keep_to_their_budgets_and_are_about_the_cheapest(class_weight):
    path = write_table("d.csv", {"x": X, "y": np.where(X + NOISE > 2.2, "b", "a")})
    settings = {"test_fraction": 0.5, "class_weight": class_weight, "predictions": "p.csv"}
    metrics, tested = run(path, **QUICK, **settings)["metrics"], pd.read_csv("p.csv")
    truth, scores = (tested["label"] == "b").to_numpy(), tested["p_b"].to_numpy()
    assert {0.01, 0.02, 0.05, 0.1} <= {line["budget"] for line in metrics["budgets"]}
    for line in metrics["budgets"] + metrics["costs"]:
        flagged = scores >= line["threshold"]
        assert (line["flagged"], line["recall"]) == pytest.approx(
            (flagged.mean(), flagged[truth].mean())
        )
        assert line["flagged"] <= line.get("budget", 1)
    assert metrics["budgets"][-1]["flagged"] > 0.09

    def cost(threshold):
        return 10 * (truth & (scores < threshold)).sum() + (~truth & (scores >= threshold)).sum()

    [line] = (each for each in metrics["costs"] if each["miss_cost"] == 10)
    assert cost(line["threshold"]) < 1.08 * min(map(cost, np.unique(scores)))
    assert line["saving"] == pytest.approx(1 - cost(line["threshold"]) / min(cost(0), cost(2)))


@pytest.mark.parametrize("n_classes", [2, 4])
def test_a_stray_label_hardly_moves_the_auc(n_classes):
    y = np.digitize(X + NOISE, np.linspace(-1, 1, n_classes - 1)).astype(str).astype(object)
    settings = {"learner": "adaptive", "prequential": True, "workers": 0}
    clean = run(write_table("d.csv", {"x": X, "y": y}), **settings)["metrics"]
    y[5000] = "stray"
    found = run(write_table("d.csv", {"x": X, "y": y}), **settings)["metrics"]
    assert (found["auc"], found["positive"]) == (
        pytest.approx(clean["auc"], abs=0.003),
        clean["positive"],
    )


@pytest.mark.parametrize("flags", [[], ["--prequential"], ["--split", "time"]])
def test_an_evaluation_of_a_model_or_its_export_is_set_beside_its_own_test(flags):
    def table(name, signal, cut):
        times = np.datetime64("2024-01-01T00:00") + np.arange(X.size)
        own = {"time": times} if "--split" in flags else {}
        x = RANDOM.normal(size=X.size)
        return write_table(name, own | {"x": x, "y": np.where(signal * x + NOISE > cut, "b", "a")})

    trained = json_of(
        table("d.csv", 2, 2), "--save", "m", "--learner", "hybrid", "--workers", 0, *flags
    )
    own = trained["last_rows"]["frozen"] if "--prequential" in flags else trained
    in_process("export", "m", "-o", "small")
    for model in ("m", "small"):
        same = json_of("evaluate", model, table("same.csv", 2, 2), "--report", "r.html")
        assert same["own_test"]["metrics"]["auc"] == own["metrics"]["auc"]
        assert "no clear change from its own test" in text_of("r.html")
    outputs = ["--report", "r.html", "--predictions", "p.csv"]
    worse = json_of("evaluate", "m", table("worse.csv", 0.5, -1), *outputs)["metrics"]
    tested = pd.read_csv("p.csv")
    assert worse["positive"] == "b"  # Though it is now the more common.
    auc = roc_auc_score(tested["label"] == "b", tested["p_b"])
    words = f"the AUC was {own['metrics']['auc']:.3f} and is now {auc:.3f}"
    assert all(x in text_of("r.html") for x in ("has got worse", words, "srmtds drift m worse.csv"))


def test_an_alarm_says_how_each_column_moved_and_names_no_person():
    is_late = np.arange(X.size) >= 5000
    is_first = RANDOM.random(X.size) < np.where(is_late, 0.8, 0.2)
    columns = {
        "amount": 50 + 5 * X - 20 * is_late,
        "plan": np.where(is_first, "paid", "free"),
        "owner": np.where(is_first, "ada", "bob"),
        "retries": 3.0 * (is_late & (NOISE > 0.5)),
        "reading": 100_000 + X + 5 * is_late,
        "account": np.char.add(
            "a", np.where(is_late & is_first, 7, RANDOM.integers(30, size=X.size)).astype(str)
        ),
        "gaps": np.where(is_late & is_first, np.nan, NOISE),
    }
    expected = {
        "amount": ("its median", 50, 30),
        "plan": ("the share of rows with 'paid'", 0.2, 0.8),
        "owner": ("the share of rows with some of its values", 0.2, 0.8),
        "retries": ("the share of rows over 0", 0, 0.31),
        "reading": ("its median", 100_000, 100_005),
        "account": ("the share of rows with some of its values", 0.06, 0.8),
        "gaps": ("the share of rows without a value", 0, 0.8),
    }
    for name, (measure, *figures) in expected.items():
        path = write_table("d.csv", {name: columns[name], "y": NOISE > 0})
        alarms = run(path, learner="adaptive", prequential=True, workers=0)["alarms"]
        [[move]] = (alarm["moves"] for alarm in alarms if alarm["kind"] == "columns")
        assert (move["measure"], move["after"] != move["before"]) == (measure, True)
        assert [move["before"], move["after"]] == pytest.approx(figures, rel=0.04, abs=0.09)
    printed = in_process(path, "--learner", "adaptive", "--prequential", "--workers", 0).stdout
    assert re.search(
        "'gaps' moved: the share of rows without a value rose from about 0% to", printed
    )


def test_rows_sorted_by_class_get_a_warning_only_where_their_order_matters():
    path = write_table("d.csv", {"x": np.sort(X), "y": np.sort(X) > 0})
    for settings, is_warned in (({}, False), ({"prequential": True}, True)):
        warnings = run(path, **QUICK, **settings)["warnings"]
        assert any("sorted by class" in each for each in warnings) == is_warned


def test_a_rare_class_that_is_never_found_is_named_and_no_stray():
    y = np.where(NOISE > 2.3, "fraud", np.where(X > 0, "review", "approved"))
    report = run(write_table("d.csv", {"x": X, "y": y}), report="r.html", **QUICK)
    assert report["metrics"]["positive"] is None
    assert "Its weakest class is 'fraud': it finds 0%" in text_of("r.html")


def test_the_medians_error_is_as_sure_as_the_models_on_a_heavy_tail():
    path = write_table("d.csv", {"x": X, "y": np.exp(2.5 * NOISE)})
    for seed in range(3):
        metrics = run(path, loss="absolute", test_fraction=0.8, seed=seed, **QUICK)["metrics"]
        assert metrics["median_mae"] == pytest.approx(metrics["mae"], rel=0.01)


def test_a_pages_command_has_the_learner_of_run_py_and_all_quantiles():
    path = write_table("d.csv", {"x": X, "y": X + NOISE > 0})
    for flags in ([path], [path, "--target", "x", "--quantiles", "0.1,0.9"]):
        first = json_of(*flags, "--workers", 0, "--max-rows", 1000, "--report", "r.html")
        words = shlex.split(text_of("r.html").partition("To repeat this")[2])[2:]
        assert parse(words).settings.get("learner", "hybrid") == first["settings"]["learner"]
        assert json_of(*words)["metrics"] == first["metrics"]


def test_a_forecast_keeps_its_test_over_a_weeks_update_and_has_no_drift_of_predictions():
    in_process("generate", "gen:shops,shops=10,rows=1640", "-o", "all.csv")
    table = pd.read_csv("all.csv")
    for name, part in (("old", table[:1500]), ("week", table[1500:1570]), ("next", table[1570:])):
        part.to_csv(f"{name}.csv", index=False)
    first = run("old.csv", entity="store", horizon="7d", save="m", **QUICK)["metrics"]["last_third"]
    run("week.csv", from_model="m", save="m", workers=0)
    own = json_of("evaluate", "m", "next.csv")["own_test"]
    assert (own["rows"], own["metrics"]["wape"]) == (first["rows"], first["wape"])
    assert not json_of("drift", "m", "next.csv", "--report", "d.html")["predictions"]["drifted"]
    assert "predictions have" not in text_of("d.html")


def test_predictions_that_are_all_too_low_are_said_to_be():
    run(write_table("d.csv", {"x": X, "y": X + 0.3 * NOISE}), save="m", **QUICK)
    printed = in_process("evaluate", "m", write_table("new.csv", {"x": X, "y": X + 2})).stdout
    assert re.search(r"too low, by about (2\.0|1\.9)", " ".join(printed.split()))
