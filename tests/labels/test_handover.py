"""The rows that wait at a backtest's end go on waiting in whatever goes on from its model."""

import errno
import json
import os
import pickle
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import run
from payment_log import (
    FEATURES,
    apart,
    fraud_in,
    payments,
    through_model,
    through_service,
    timeline,
)
from serving import Local

from srmtds_parallel import Model
from srmtds_parallel.coordinator.backtest import earlier_rows
from srmtds_parallel.errors import InputError, RunError
from srmtds_parallel.model import file, handover
from srmtds_parallel.streams.rows import ID

HOW = {"learner": "hybrid", "label_default": "no"}
N_FIRST = 2200


@pytest.fixture(autouse=True)
def _in_several_parts(monkeypatch):
    monkeypatch.setattr(handover, "ROWS_AT_ONCE", 200)


def backtest(log, stop=N_FIRST, start=0, only="yes", **settings):
    """Of some rows, with the labels that were known at the last of them."""
    given = apart(log, only)
    log[start:stop][["id", *FEATURES]].to_csv("rows.csv", index=False)
    labels = pd.read_csv("labels.csv", parse_dates=["known"])
    labels[labels["known"] < log["time"][stop - 1]].to_csv("labels.csv", index=False)
    return run("rows.csv", **(HOW if only else {"learner": "hybrid"}) | given | settings)


def after(log, only="yes", start=N_FIRST):
    """The later rows one by one, and the labels that `backtest` did not have."""
    known = set(log["id"][log["known"] < log["time"][start - 1]])
    earlier = set(log["id"][:start])
    for kind, ids, data in timeline(log, only):
        for each, own in zip(ids, data, strict=True):
            if each not in (earlier if kind == "rows" else known):
                yield kind, [each], [own]


def row_of(log, at):
    return log[FEATURES].astype({"time": str}).iloc[at].to_dict()


def test_model_the_service_and_a_run_go_on_as_one_long_backtest_does():
    log = payments(2400)
    whole = backtest(log, 2400, predictions="whole.parquet")["labels"]
    expected = fraud_in("whole.parquet")[N_FIRST:]
    first = backtest(log, save="m")["labels"]
    assert first["pending"] > 400
    assert first["held"] > 5
    assert os.stat("m.waiting").st_mode & 0o777 == 0o600
    events = list(after(log))

    model = Model.load("m", vote="live")
    found = through_model(model, events)
    # The first part's end lets a few rows leave sooner, and the saved model has another fit.
    assert np.abs(found - expected).mean() < 0.005
    assert (model.label_counts["unknown"], model.label_counts["late"]) == (0, 0)

    with Local(from_model="m", vote="live") as service:
        assert service.settled()["rows_learned"] == first["learned"]
        served = through_service(service, events[:100])
        service.kill()
    with Local(from_model="m", vote="live") as service:
        served = np.append(served, through_service(service, events[100:]))
        status = service.settled()
    np.testing.assert_array_equal(served, found)
    assert status["labels"].items() <= model.label_counts.items()
    assert not status["problems"]

    then = backtest(log, 2400, N_FIRST, from_model="m", predictions="then.parquet")
    np.testing.assert_array_equal(fraud_in("then.parquet"), found)
    assert then["labels"]["learned"] == then["rows"]["test"] == whole["learned"] - first["learned"]
    assert then["labels"]["pending"] == whole["pending"]


def test_daily_runs_learn_all_that_one_run_does():
    log = payments(2400)
    whole = backtest(log, 2400, save="whole")
    backtest(log, save="m")
    for start in range(N_FIRST, 2400, 50):
        backtest(log, start + 50, start, from_model="m", save="m")
    assert Model.load("m").rows_learned == whole["labels"]["learned"]
    ours, theirs = (Model.load(name).label_counts for name in ("m", "whole"))
    assert ours == theirs


def test_without_a_ttl_only_the_rows_that_a_service_would_keep_are_handed_over():
    log = payments(2400)
    log.loc[5, "known"] = pd.Timestamp("2030-01-01")
    backtest(log, only=None, save="m")
    model = Model.load("m")
    is_recent = log["time"][:N_FIRST] >= log["time"][N_FIRST - 1] - pd.Timedelta("7D")
    assert 400 < model.label_counts["pending"] + model.label_counts["held"] <= is_recent.sum()
    through_model(model, (x for x in after(log, None) if x[1] != ["p5"]))
    assert model.label_counts["unknown"] == 0
    assert model.rows_learned >= 2390


@pytest.mark.parametrize("sends_labels", [False, True])
def test_after_a_gap_the_rows_get_no_default_unless_their_labels_were_sent(sends_labels, caplog):
    log = payments(2400)
    first = backtest(log, save="m")["labels"]
    later = payments(30, days=1, seed=1)
    later = later.assign(time=later["time"] + pd.Timedelta("60D"), id="n" + later["id"])
    events = list(after(log[:N_FIRST]))[: None if sends_labels else 1]
    events += [("rows", [later["id"][at]], [row_of(later, at)]) for at in range(30)]
    through_model(model := Model.load("m"), events)
    with Local(from_model="m") as service:
        through_service(service, events)
        assert service.settled()["rows_learned"] == model.rows_learned
    for said in (caplog.text, str(service.notices.warnings)):
        assert ("will not be learned" in said) != sends_labels
    n_waited = first["pending"] + first["held"]
    assert model.rows_learned == first["learned"] + sends_labels * n_waited
    assert model.label_counts["pending"] == 30


def test_a_service_that_stays_idle_gives_those_rows_no_default(monkeypatch):
    first = backtest(payments(2400), save="m")["labels"]
    with Local(from_model="m") as service:
        monkeypatch.setattr(service.service.store, "ttl", 0)
        while service.service.expire():
            pass
        status = service.settled()
    assert (status["rows_learned"], status["pending"]) == (first["learned"], 0)


def test_the_service_knows_such_a_row_when_it_comes_again_and_a_new_one_under_its_id():
    log = payments(2400)
    n_pending = backtest(log, save="m", predictions="p.parquet")["labels"]["pending"]
    last, before = (f"p{N_FIRST - n}" for n in (1, 2))
    with Local(from_model="m") as service:
        reply = service("/predict", ids=[last], rows=[row_of(log, N_FIRST - 1) | {"id": last}])
        assert reply["repeated"] == [last]
        assert reply["probabilities"][0]["yes"] == fraud_in("p.parquet")[-1]
        version = service.kept()
        service("/learn", ids=[last], rows=[row_of(log, N_FIRST - 1) | {"fraud": "yes"}])
        assert service("/labels", ids=[last], labels=["yes"])["repeated"] == [last]
        assert service.settled()["pending"] == n_pending - 1
        service.service.roll_back(version)
        assert service.settled()["pending"] == n_pending
        assert service("/predict", ids=[before], rows=[row_of(log, N_FIRST)])["repeated"] == []
        service("/labels", ids=[before], labels=["yes"])
        assert service("/labels", ids=[last], labels=["yes"])["learned"] == 1
        assert service.service.store.known([before])[before][1]
    with pytest.raises(InputError, match="Raise --max-pending"):
        Local("other", from_model="m", max_pending=100)


def test_a_models_own_waiting_rows_go_to_a_service_and_its_copies_have_the_backtests():
    log = payments(2400)
    backtest(log, save="m")
    events, model = list(after(log))[:120], Model.load("m")
    copy = pickle.loads(pickle.dumps(model))
    through_model(model, events[:60])
    model.save("own")
    expected = through_model(model, events[60:])
    np.testing.assert_array_equal(through_model(copy, events)[-expected.size :], expected)
    with Local(from_model="own") as service:
        np.testing.assert_array_equal(through_service(service, events[60:]), expected)


@pytest.mark.parametrize("name", ["rows.csv", "rows.parquet", "rows.jsonl"])
@pytest.mark.parametrize("learner", ["hybrid", "srmtds"])
def test_the_rows_read_in_the_service_as_they_did_in_the_run(name, learner):
    log, random = payments(1500), np.random.default_rng(0)
    given = apart(log, "yes")
    rows = log[["id", *FEATURES]].assign(
        id=np.arange(1500) + 2**60,
        share=[f"{x}%" for x in random.integers(100, size=1500)],
        is_new=random.random(1500) < 0.3,
        note=[" ".join(random.choice(list("abcdefghijé"), 6) + "word") for _ in range(1500)],
        born=pd.Timestamp("1970-01-01") + pd.to_timedelta(random.integers(9000, size=1500), "D"),
        secret="a private remark",
    )
    rows.loc[::7, ["card", "channel", "amount", "note"]] = None
    log.assign(id=rows["id"])[log["fraud"] == "yes"][["id", "known", "fraud"]].to_csv(
        "labels.csv", index=False
    )
    rows.to_csv("rows.csv", index=False, sep=";", decimal=",")
    rows.to_parquet("rows.parquet")
    rows.to_json("rows.jsonl", orient="records", lines=True, date_format="iso")
    kinds = {"ignore": "secret", "hashed": "card", "text": "note", "max_rows": 1400}
    run(name, **HOW | given | kinds | {"learner": learner}, save="m")
    assert b"private" not in Path("m.waiting").read_bytes()
    assert b"aword" not in Path("m").read_bytes()
    with Local(from_model="m") as service:
        store, reader = service.service.store, service.service.ingest.reader
        found = [x for [x] in store.query("SELECT row FROM events ORDER BY number")]
        found = reader.to_predict([json.loads(x) for x in found], service.notices)
        with handover.Handover.of("m", file.read("m")).opened(service.notices) as opened:
            parts = [handover.rows_in(part) for part in opened.parts]
        expected = np.hstack([reader.schema.encode(x, service.notices).values for x in parts])
        np.testing.assert_array_equal(found.values, expected)
        ids = rows["id"][1400 - sum(x.stamps[ID].size for x in parts) : 1400].tolist()
        assert not service.notices.warnings
        assert service("/labels", ids=ids, labels=["no"] * len(ids))["unknown"] == []


@pytest.mark.parametrize("flags", [{}, {"interval": 0.8}])
def test_a_regressors_rows_are_taken_over_whatever_the_bounds(flags):
    log = payments(1500)
    log["fraud"] = log["amount"].pow(0.5) + (log["channel"] == "web")
    first = backtest(log, 1400, only=None, task="regression", save="m")["labels"]
    events = [x for x in after(log, None, 1400) if x[0] == "labels"]
    with Local(from_model="m", **flags) as service:
        service("/labels", ids=[x[1][0] for x in events], labels=[x[2][0] for x in events])
        status = service.settled()
    assert status["rows_scored"] == first["pending"] + first["held"] > 200
    assert status["metrics"]["rmse"] < log["fraud"].std() / 2


def test_a_run_skips_the_rows_that_the_model_has_had_also_when_it_resumes():
    log = payments(2400)
    backtest(log, save="m")
    expected = backtest(log, 2400, N_FIRST, from_model="m")
    for start in (0, N_FIRST - 1):
        how = {"from_model": "m", "save": f"m{start}", "resume": True, "checkpoint_every": 70}
        report = backtest(log, 2400, start, **how)
        assert report["rows"]["skipped"] == N_FIRST - start
        assert (report["metrics"], report["labels"]) == (expected["metrics"], expected["labels"])
        assert backtest(log, 2400, start, **how)["labels"] == expected["labels"]
    before = Path("m.waiting").read_bytes()
    with pytest.raises(InputError, match="has no new rows"):
        backtest(log, start=N_FIRST - 50, from_model="m", save="m")
    assert Path("m.waiting").read_bytes() == before


def test_a_run_without_labels_apart_leaves_the_rows_out_and_gives_no_default():
    backtest(log := payments(2400), save="m")
    log[N_FIRST:].to_csv("later.csv", index=False)
    assert any("with --labels" in x for x in run("later.csv", from_model="m")["warnings"])
    log[N_FIRST:].drop(columns="known").replace({"fraud": {"no": None}}).to_csv("later.csv")
    assert run("later.csv", from_model="m")["rows"]["skipped"] > 150


def test_a_finished_run_resumes_to_the_same_files_or_with_more_rows():
    log = payments(2400)
    first = backtest(log, save="m", resume=True)["labels"]
    data = Path("m").read_bytes()
    assert backtest(log, save="m", resume=True)["labels"] == first
    assert Path("m").read_bytes() == data
    log[["id", *FEATURES]].to_csv("rows.csv", index=False)
    given = {"labels": "labels.csv", "id": "id", "label_time": "known", "target": "fraud"} | HOW
    resumed = run("rows.csv", **given, save="m", resume=True)
    assert resumed["labels"] == run("rows.csv", **given)["labels"]


def test_a_missing_foreign_or_damaged_file_is_named_and_a_stale_one_is_removed(caplog):
    log = payments(2400)
    backtest(log, 2000, save="other")
    backtest(log, save="m")
    data = Path("m.waiting").read_bytes()
    for cut in (len(data) - 9, 8 + int.from_bytes(data[:8])):
        Path("m.waiting").write_bytes(data[:cut])
        Model.load("m").predict(row_of(log, N_FIRST))
        with pytest.raises(InputError, match=r"m\.waiting is damaged"):
            Model.load("m").label(["p1"], ["yes"])
        with pytest.raises(InputError, match=r"m\.waiting is damaged"):
            Local(from_model="m")
    shutil.copy("other.waiting", "m.waiting")
    assert Model.load("m").label_counts["pending"] == 0
    assert "it is another model's" in caplog.text
    os.remove("m.waiting")
    with Local(from_model="m") as service:
        assert "m.waiting, which cannot be used" in service.notices.warnings[0]
        assert service.settled()["pending"] == 0
    Path("m.waiting").write_text("my notes")
    with pytest.raises(InputError, match=r"would destroy m\.waiting"):
        backtest(log, save="m")
    run("log.csv", save="other", learner="srmtds")
    assert not Path("other.waiting").exists()


@pytest.mark.parametrize("learner", ["srmtds", "adaptive", "hybrid"])
def test_rows_that_an_untrained_model_answered_are_taken_over(learner):
    log = payments(2400)
    backtest(log, 850, learner=learner, save="m")
    events = list(after(log, start=850))[:60]
    with Local(from_model="m") as service:
        served = through_service(service, events)
    np.testing.assert_array_equal(through_model(Model.load("m"), events), served)


def test_a_run_that_was_cut_short_resumes_and_its_checkpoint_hands_over_too():
    log = payments(2400)
    backtest(log, save="first")
    how = {"from_model": "first", "checkpoint_every": 20, "resume": True}
    unbroken = backtest(log, 2250, N_FIRST, **how, save="unbroken")
    whole = Path("rows.csv").read_text()
    lines = whole.splitlines(keepends=True)
    Path("rows.csv").write_text("".join([*lines[:31], "a,bad,row,with,too,many,cells\n"]))
    given = {"labels": "labels.csv", "save": "m"} | how
    with pytest.raises(InputError, match="line 32"):
        run("rows.csv", **given)
    assert not Path("m.waiting").exists()
    events = list(after(log, start=N_FIRST + 30))[:40]
    with Local(from_model="m") as service:
        assert service.settled()["pending"] > 400
        served = through_service(service, events)
    np.testing.assert_array_equal(through_model(Model.load("m"), events), served)
    Path("rows.csv").write_text(whole)
    assert run("rows.csv", **given)["labels"] == unbroken["labels"]
    assert Model.load("m").label_counts == Model.load("unbroken").label_counts


def test_a_run_trusts_its_labels_over_a_pause_and_takes_a_day_without_any():
    log = payments(2400)
    how = {"label_time": None, "prequential": True}
    first = backtest(log, 2000, **how, save="m")["labels"]
    log.loc[2000:, ["time", "known"]] += pd.Timedelta("3D")
    log[2000:][["id", *FEATURES]].to_csv("rows.csv", index=False)
    assert run("rows.csv", labels="labels.csv", from_model="m")["labels"]["expired"] > 0
    report = backtest(log, 2400, 2000, **how, from_model="m")
    assert report["labels"]["expired"] == 0 < report["labels"]["learned"]
    assert not any("had no row" in each for each in report["warnings"])
    Path("labels.csv").write_text("id,known,fraud\n")
    report = run("rows.csv", labels="labels.csv", from_model="m")
    assert report["labels"]["pending"] >= 400
    assert report["labels"]["expired"] > first["pending"] / 2
    assert any("will not be learned" in each for each in report["warnings"])


def test_a_run_is_told_that_its_model_knows_later_labels():
    log = payments(2400)
    given = apart(log[:N_FIRST], "yes")
    run("rows.csv", **HOW | given, save="m")
    assert any("flatters" in x for x in backtest(log, 2400, N_FIRST, from_model="m")["warnings"])
    backtest(log, save="m")
    assert "flatters" not in str(backtest(log, 2400, N_FIRST, from_model="m")["warnings"])


def test_a_save_that_fails_keeps_the_old_rows_and_a_look_at_the_counts_takes_none(monkeypatch):
    log = payments(2400)
    n_pending = backtest(log, save="m")["labels"]["pending"]
    replace = os.replace

    def refusing(source, target):
        if os.path.basename(target) == "m":
            raise OSError(errno.ENOSPC, "No space left on device")
        replace(source, target)

    monkeypatch.setattr(os, "replace", refusing)
    with pytest.raises(RunError, match="unchanged"):
        backtest(log, 2400, N_FIRST, from_model="m", save="m")
    model = Model.load("m")
    assert model.label_counts["pending"] == n_pending
    model.learn(log[N_FIRST:][FEATURES], log["fraud"][N_FIRST:])
    assert model.label_counts["pending"] == 0


@pytest.mark.parametrize("times", ["jittered", "dates", "some empty"])
@pytest.mark.parametrize("most_ids", [300, 10**6])
def test_just_the_old_rows_are_skipped_though_none_waits(times, most_ids, monkeypatch):
    monkeypatch.setattr(earlier_rows, "REMEMBERED_IDS", most_ids)
    log, random = payments(1500), np.random.default_rng(0)
    if times == "jittered":
        log.loc[1000:, "time"] -= pd.to_timedelta(random.integers(180, size=500), "min")
    log["time"] = log["time"].dt.floor("D" if times == "dates" else "s")
    log["known"] = log["time"] + pd.Timedelta("10min")
    log.loc[[7, 1100, 1300] if times == "some empty" else [], "time"] = None
    how = {"learner": "adaptive", "id": "id", "label_time": "known", "time": "time"}
    log[:1200].to_csv("rows.csv", index=False)
    run("rows.csv", **how, save="m")
    assert not Path("m.waiting").exists()
    log.to_csv("rows.csv", index=False)
    n_skipped = run("rows.csv", id="id", from_model="m", save="m")["rows"]["skipped"]
    assert (n_skipped, Model.load("m").rows_learned) == (1200, 1500)
    with pytest.raises(InputError, match="has no new rows"):
        run("rows.csv", id="id", from_model="m")


def test_a_run_that_goes_on_tells_misspelt_ids_from_old_and_late_labels():
    log = payments(2400)
    backtest(log, 1200, save="m")
    assert "had no row" not in str(backtest(log, 2400, 1200, from_model="m")["warnings"])
    rows = pd.read_csv("rows.csv")
    rows.assign(id=rows["id"].str.upper()).to_csv("rows.csv", index=False)
    assert "had no row" in str(run("rows.csv", labels="labels.csv", from_model="m")["warnings"])
    Path("labels.csv").write_text(f"id,known,fraud\np3,{log['time'][1300]},yes\n")
    assert "one of the ids" in str(run("rows.csv", labels="labels.csv", from_model="m")["warnings"])


def test_a_run_from_a_model_that_python_saved_lets_its_rows_wait():
    log = payments(2400)
    backtest(log, save="m")
    Model.load("m").save("own")
    with pytest.raises(InputError, match="the log is shorter than --label-ttl"):
        backtest(log, 2400, N_FIRST)
    report = run("rows.csv", labels="labels.csv", id="id", from_model="own")
    assert report["labels"]["defaulted"] == 0
