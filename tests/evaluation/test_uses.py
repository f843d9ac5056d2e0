"""What a report measured is what `predict`, `serve`, `Model` and River then give."""

import weakref
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import in_process, rows_of, run, table_for, write_table
from serving import Local, learned_parts, split
from sklearn.metrics import roc_auc_score

from srmtds_parallel import Model, river
from srmtds_parallel.evaluation import frozen_copy
from srmtds_parallel.learners.base import n_bytes
from srmtds_parallel.refit.state import RefitState
from srmtds_parallel.trees.core.layout import DAY_OF_MONTH, NO_CYCLE


def drifting(n, has_time):
    """Each stretch of 300 rows has a level of its own, which a random hold-out gives away."""
    random, rows = np.random.default_rng(0), np.arange(n)
    x, level = random.normal(size=n), 2.5 * random.normal(size=n // 300 + 1)[rows // 300]
    at = np.datetime64("2024-01-01T00:00") + rows.astype("timedelta64[m]") * 10
    columns = {"at": at} if has_time else {}
    columns |= {"batch": rows // 300 + random.random(n), "x": x}
    return pd.DataFrame(
        columns | {"y": np.where(x + level + random.logistic(size=n) > 0, "a", "b")}
    )


def auc_on(path, later):
    model = Model.load(path)
    return roc_auc_score(later["y"] == model.classes[0], model.predict_proba(later)[:, 0])


@pytest.mark.parametrize("task", ["classification", "regression"])
def test_a_service_gives_the_answers_of_predict_for_a_model_from_a_sorted_table(task):
    frame = pd.DataFrame(table_for({"task": task}, 3000)).sort_values("label", kind="stable")
    run(write_table("d.csv", frame.to_dict("list")), learner="hybrid", task=task, save="m")
    rows, labels = split(rows_of(frame.sample(400, random_state=0).to_dict("list")))
    in_process("export", "m", "-o", "small")
    expected = Model.load("m").predict(rows).tolist()
    assert Model.load("small").predict(rows).tolist() == expected
    assert Model.load("m").observe(rows, range(400)).tolist() == expected
    with Local(from_model="m") as service:
        assert service("/predict", rows=rows, ids=[*range(400)])["predictions"] == expected
        assert service.settled()["vote"] == "settled"
        service("/labels", ids=[*range(400)], labels=labels)
        service.settled()
        after = np.array(service("/predict", rows=rows)["predictions"])
    if task == "regression":
        assert np.abs(after - labels).mean() < 1.2 * np.abs(np.array(expected) - labels).mean()
    else:
        assert np.mean(after == labels) > np.mean(np.array(expected) == labels) - 0.03


def test_labels_that_show_the_live_vote_to_be_better_bring_it_in():
    random = np.random.default_rng(0)
    x, model = random.normal(size=(5000, 2)), Model(task="regression")
    model.learn(x[:4000], x[:4000, 0])
    errors = []
    for at in range(4000, 5000, 5):
        rows, ids = x[at : at + 5], range(at, at + 5)
        errors.append(np.abs(model.observe(rows, ids) - rows[:, 0] - 0.8).mean())
        model.label(ids, rows[:, 0] + 0.8)
    assert errors[0] > 0.7 > 4 * np.mean(errors[20:40])


def test_a_log_is_tested_on_its_latest_rows_and_the_saved_model_learns_those_too():
    log = drifting(15_000, has_time=True)
    log[:12_000].to_csv("d.csv", index=False)
    report = run("d.csv", learner="hybrid", save="m", predictions="p.csv")
    n_tested = report["rows"]["test"]
    assert (report["split"], report["use"], report["schema"]["time"]) == ("time", "frozen", "at")
    assert (
        pd.to_datetime(pd.read_csv("p.csv")["at"]).tolist()
        == log["at"][12_000 - n_tested : 12_000].tolist()
    )
    assert Model.load("m").rows_learned == 12_000
    at_random = run("d.csv", learner="hybrid", split="random")["metrics"]["auc"]
    assert report["metrics"]["auc"] < auc_on("m", log[12_000:]) + 0.08 < at_random
    assert report["last_rows"]["learning"]["metrics"]["auc"] > report["metrics"]["auc"] + 0.1
    out = in_process("d.csv", "--learner", "hybrid").stdout
    assert "The tested rows are the latest by at. The model has since learned those too." in out
    assert "with no further learning, as in predict" in out
    assert "as in serve" in out


def test_rows_in_order_without_a_time_get_the_figure_for_the_last_rows_too():
    log = drifting(15_000, has_time=False)
    log[:12_000].to_csv("d.csv", index=False)
    report = run("d.csv", learner="hybrid", save="m")
    last = report["last_rows"]["frozen"]["metrics"]["auc"]
    assert report["split"] == "random"
    assert last < auc_on("m", log[12_000:]) + 0.08 < report["metrics"]["auc"]
    assert "Last rows, frozen" in in_process("d.csv", "--learner", "hybrid").stdout


@pytest.mark.parametrize(("n_rows", "memory"), [(12_000, "64MB"), (40_000, "1MB")])
def test_only_the_copies_that_count_are_fitted_and_as_if_at_once(n_rows, memory, monkeypatch):
    """The smaller sample is thinned between the making of the last copies and their fits."""
    drifting(n_rows, has_time=False).to_csv("d.csv", index=False)
    fitted, answered_by = [], RefitState.answered_by

    def counted(state, final):
        fitted.append(final.n_rows)
        return answered_by(state, final)

    monkeypatch.setattr(RefitState, "answered_by", counted)
    monkeypatch.setattr(frozen_copy, "_WAITING_SHARE", 64)
    late = run("d.csv", learner="hybrid", max_memory=memory)["last_rows"]
    of_late, fitted[:] = fitted[:], []
    saved = run("d.csv", learner="hybrid", max_memory=memory, save="m.srmtds")
    assert saved["last_rows"] == late != {}
    assert len(fitted) > 2
    assert of_late == fitted[-2:]


def test_no_two_copies_hold_a_large_table_of_tokens(monkeypatch):
    table = drifting(12_000, has_time=False)
    table.insert(0, "note", [f"w{i} v{i % 3001} u{i % 997}" for i in range(len(table))])
    table.to_csv("d.csv", index=False)
    alive, sizes, make = weakref.WeakSet(), [], frozen_copy.FrozenCopy.__init__

    def watched(copy, settings, saved):
        sizes.extend(n_bytes(each.saved.state.encoder) for each in alive)
        make(copy, settings, saved)
        alive.add(copy)

    monkeypatch.setattr(frozen_copy.FrozenCopy, "__init__", watched)
    report = run("d.csv", learner="hybrid", text="note", max_memory="2MB", batch_size=500)
    assert report["last_rows"]["frozen"]
    assert max(sizes, default=0) <= 2**19


def test_the_thresholds_of_a_stream_are_those_of_predict():
    in_process("generate", "gen:payments,rows=100000", "-o", "log.parquet")
    log = pd.read_parquet("log.parquet")
    log[:75_000].to_parquet("d.parquet")
    report = run("d.parquet", learner="hybrid", prequential=True, history=False, save="m")
    thresholds, model = report["metrics"]["thresholds"], Model.load("m")
    assert thresholds == report["last_rows"]["frozen"]["metrics"]["thresholds"]
    found = model.predict_proba(log[75_000:])[
        :, [*map(str, model.classes)].index(report["metrics"]["positive"])
    ]
    for each in (x for x in thresholds if 0.005 < x["flagged"] < 0.2):
        assert 0.6 < np.mean(found >= each["threshold"]) / each["flagged"] < 1.6


def stores(n_weeks, n_stores=45):
    random = np.random.default_rng(0)
    walks = random.normal(size=(n_weeks, n_stores)).cumsum(axis=0) + 100 * random.random(n_stores)
    return pd.DataFrame({"weather": random.random(walks.size), "sales": walks.ravel()})


def test_a_model_for_so_many_rows_ahead_predicts_those_as_its_backtest_did():
    log = stores(81)
    how = {"task": "regression", "label_delay": 44, "vote": "live", "interval": 0.9}
    log.to_csv("all.csv", index=False)
    log[:-45].to_csv("d.csv", index=False)
    log[-45:].to_csv("next.csv", index=False)
    run("all.csv", **how, predictions="backtest.csv")
    run("d.csv", **how, save="m", workers=2, batch_size=20)
    done = in_process(
        "predict", "m", "next.csv", "-o", "p.csv", "--interval", 0.9, "--batch-size", 7
    )
    found = pd.read_csv("p.csv")
    tested = pd.read_csv("backtest.csv")[-45:]
    sales = log["sales"][-45:].to_numpy()
    assert not done.stderr
    assert (
        np.abs(found["prediction"] - sales).mean()
        < 1.05 * np.abs(tested["prediction"] - sales).mean()
        < 1.2
    )
    assert np.mean((found["lower"] <= sales) & (sales <= found["upper"])) > 0.8
    model = Model.load("m")
    np.testing.assert_allclose(model.predict(log[-45:]), found["prediction"], rtol=1e-5)
    effects, bases = model.explain(log[-45:], return_base=True)
    np.testing.assert_allclose(bases + effects.sum(axis=1), found["prediction"], rtol=1e-5)
    assert "only for the next 45 rows" in in_process("predict", "m", "d.csv", "-o", "q.csv").stderr


def test_late_labels_through_learn_or_river_are_safe():
    """The target keeps near its last value, which a model with late labels must not count on."""
    random, n, delay = np.random.default_rng(0), 1500, 100
    x = random.normal(size=n)
    y = 3 * x + np.convolve(random.normal(size=n), np.ones(30), "same") / 2
    rows = [{"x": each} for each in x.tolist()]
    run(
        write_table("d.csv", {"x": x, "y": y}),
        task="regression",
        label_delay=delay,
        predictions="p.csv",
    )
    model, adapter, found = Model(task="regression"), river.SRMTDSRegressor(), []
    for at in range(n):
        found.append([model.predict(rows[at])[0], adapter.predict_one(rows[at])])
        if at >= delay:
            model.learn(rows[at - delay], y[at - delay : at - delay + 1])
            adapter.learn_one(rows[at - delay], y[at - delay])
    of_model, of_river = np.array(found)[delay + 1 :].T
    backtest = pd.read_csv("p.csv")["prediction"][delay + 1 :]
    np.testing.assert_allclose(of_river, backtest, atol=1e-4)
    assert (of_model - y[delay + 1 :]).std() < 1.1 * (backtest - y[delay + 1 :]).std()


def test_rows_before_the_first_label_are_counted_apart():
    path = write_table("d.csv", {"x": [0, 1] * 500, "y": ["a", "b"] * 500})
    report = run(path, learner="adaptive", label_delay=400)
    assert (report["rows"]["unanswered"], report["vote"]["error_rate"] < 0.02) == (401, True)
    with Local(target="y") as service:
        service("/predict", rows=[{"x": 1}] * 9, ids=[*range(9)])
        service("/labels", ids=[*range(9)], labels=["a"] * 9)
        status = service.settled()
    assert status["rows_unanswered"] == 9
    assert status["metrics"]["accuracy"] is None


def test_a_log_that_is_sorted_by_store_first_is_not_said_to_be_tested_on_its_latest_rows():
    days, random = np.datetime64("2020-01-01") + np.arange(1200), np.random.default_rng(0)
    columns = {"day": np.tile(days, 5), "store": np.repeat([*"abcde"], 1200)}
    write_table("d.csv", columns | {"y": random.normal(size=6000)})
    done = in_process("d.csv", "--task", "regression")
    assert "far out of the order of time" in done.stderr
    assert "The tested rows are the last." in done.stdout


def test_a_saved_model_has_not_learned_to_count_on_labels_of_the_same_day():
    log = drifting(6000, has_time=True)
    log.assign(at=log["at"].dt.date).to_csv("d.csv", index=False)
    run("d.csv", learner="hybrid", test_fraction=0, save="plain")
    run("d.csv", learner="hybrid", prequential=True, save="tested")
    assert learned_parts(Path("plain").read_bytes()) == learned_parts(Path("tested").read_bytes())


def test_a_frozen_regressor_does_not_jump_when_a_month_ends():
    random, n = np.random.default_rng(0), 24_000
    at = np.datetime64("2024-01-01T00:00") + 2 * np.arange(n).astype("timedelta64[m]")
    log = pd.DataFrame(
        {"at": at, "x": (x := random.normal(size=n)), "y": x + random.normal(size=n)}
    )
    january = log[log["at"] < "2024-02-01"]
    model = Model(task="regression").learn(january)
    later = log[len(january) :]
    assert (model.predict(later) - later["x"]).abs().mean() < 0.35


def test_a_frozen_classifier_learns_the_day_of_the_month_and_no_single_date():
    random, n = np.random.default_rng(0), 10_000
    at = pd.Timestamp("1950-01-01") + pd.to_timedelta(random.permutation(2 * n)[:n], "D")
    score = 3 * (at.day <= 3) + 3 * (at.month == 7) + random.logistic(size=n)
    model = Model(learner="hybrid").learn(pd.DataFrame({"at": at}), score > 2)
    dates = pd.DataFrame({"at": pd.to_datetime(["2034-03-02", "2034-07-20", "2034-03-20"])})
    assert model.predict(dates).tolist() == [True, True, False]
    model._model.frozen(keeps_context=True)  # That makes the members catch up.
    booster = model._model.snapshot().members[0]
    for first, n_leaves in booster.forest.trees[["first", "n_leaves"]][
        : booster.state["n_trees"][0]
    ]:
        used = booster.forest.splits["attribute"][first + 1 : first + n_leaves]
        cycles = set(booster.attributes["cycle"][used]) - {NO_CYCLE}
        assert cycles == {DAY_OF_MONTH} or DAY_OF_MONTH not in cycles


def test_the_figure_for_the_last_rows_does_not_depend_on_how_they_are_read():
    name, how = "gen:sea,rows=150000", {"learner": "adaptive"}
    for path in ("d.csv.gz", "d.parquet"):
        in_process("generate", name, "-o", path)
    expected = run(name, **how)["last_rows"]
    assert expected["frozen"]["rows"] > 20_000
    for data in ("d.csv.gz", "d.parquet"):
        assert run(data, **how, read_threads=2)["last_rows"] == expected
    table = pd.read_parquet("d.parquet")
    table[:50_000].to_csv("labelled.csv", index=False)
    table.iloc[50_000:, -1] = None
    table.to_csv("d.csv", index=False)
    assert run("d.csv", **how)["last_rows"] == run("labelled.csv", **how)["last_rows"] != {}


@pytest.mark.parametrize("sizes", [(4000, 4000), (6400, 1600), (20, 6380, 1600)], ids=str)
def test_identifiers_are_learned_from_a_table_of_a_few_snapshots(sizes):
    random, n = np.random.default_rng(0), sum(sizes)
    users, effects = random.integers(600, size=n + 2000), 2.5 * random.normal(size=600)
    days = np.pad(np.repeat(np.arange(len(sizes)), sizes), (0, 2000), constant_values=9)
    table = pd.DataFrame(
        {
            "day": np.datetime64("2024-01-01") + days,
            "user": [f"u{x}" for x in users],
            "y": np.where(effects[users] + random.logistic(size=n + 2000) > 0, "a", "b"),
        }
    )
    table[:n].to_csv("d.csv", index=False)
    report = run("d.csv", learner="hybrid", hashed="user", save="m")
    assert report["split"] == "time"
    assert min(report["metrics"]["auc"], auc_on("m", table[n:])) > 0.8
    again = run("d.csv", learner="hybrid", hashed="user", batch_size=333)
    assert again["metrics"] == report["metrics"]
