"""Which rows are learned with which labels, and the counts of odd labels."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import in_process, run, write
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

from srmtds_parallel import InputError, Model
from srmtds_parallel.model.labels import backlog, ids, records

HYBRID = {"learner": "hybrid", "target": "fraud"}


def without_zeros(counts):
    return {name: n for name, n in counts.items() if n}


def test_labels_that_come_twice_early_late_or_for_no_row_are_counted():
    rows = "".join(f"r{day},2024-01-{day:02},{day % 3}\n" for day in range(1, 31))
    labels = [f"r{day},2024-01-{day + 1:02},{'ab'[day % 2]}" for day in range(5, 30)]
    labels += ["r1,2024-01-20,a", "r2,2024-01-01,b", "r3,2024-01-05,a", "r3,2024-01-04,b"]
    labels += ["nobody,2024-01-09,a", "r4,,a"]
    write("rows.csv", f"id,at,x\n{rows}")
    write("labels.csv", "id,known,y\n" + "\n".join(labels))
    how = {"id": "id", "label_time": "known", "label_ttl": "7d", "predictions": "p.csv"}
    report = run("rows.csv", labels="labels.csv", learner="hybrid", **how)
    odd = {"repeated": 1, "early": 1, "late": 1, "unknown": 1, "untimed_labels": 1}
    assert without_zeros(report["labels"]) == odd | {"learned": 28, "expired": 1, "pending": 1}
    assert "1 label came after --label-ttl (7d), and went unused" in report["warnings"]
    table = pd.read_csv("p.csv").set_index("id")
    assert [*table.columns[:3]] == ["at", "label", "prediction"]
    assert table["label"]["r3"] == "b"  # The earlier of the two.
    assert table["label"].isna().sum() == 2


def test_in_model_and_the_service_a_label_that_overtakes_its_row_waits_for_it():
    rows, model = [{"x": at % 2} for at in range(40)], Model(learner="hybrid")
    labels = ["ab"[at % 2] for at in range(40)]
    model.label([*range(40), "nobody", 0], [*labels, "a", "b"])
    assert model.observe(rows, range(40)).tolist() == [None] * 40
    expected = {"learned": 40, "early": 40, "unknown": 1, "repeated": 1}
    assert without_zeros(model.label_counts) == expected
    with Local(target="y", learner="hybrid") as service:
        service("/labels", ids=[*range(40), "nobody", 0], labels=[*labels, "a", "b"])
    with Local(target="y", learner="hybrid") as service:
        assert service("/predict", rows=rows, ids=[*range(40)])["predictions"] == [None] * 40
        assert without_zeros(service.settled()["labels"]) == expected
        found = service("/predict", rows=rows[:2])["probabilities"]
    assert [list(each.values()) for each in found] == model.predict_proba(rows[:2]).tolist()


def test_chargebacks_that_come_early_flag_as_few_rows_as_if_all_labels_were_held():
    log = payments(12_000, days=40)
    run("log.csv", **HYBRID, ignore="id,known", label_delay="7d", predictions="held.parquet")
    run("rows.csv", **HYBRID | apart(log), predictions="live.parquet")
    run("rows.csv", **HYBRID | apart(log), predictions="naive.parquet", label_order="arrival")
    run("rows.csv", **HYBRID | apart(log, "yes"), predictions="own.parquet", label_default="no")
    held, live, naive, own = (fraud_in(f"{x}.parquet") for x in ("held", "live", "naive", "own"))
    threshold = np.quantile(held[3000:], 0.95)
    for found in (live, own):
        assert np.mean(found[3000:] > threshold) == pytest.approx(0.05, abs=0.015)
        assert np.mean(found > threshold) < 0.07
    assert np.mean(naive > threshold) > 0.12


def test_chargebacks_alone_spoil_nothing_and_the_user_is_told_what_to_pass(caplog):
    history, log = payments(3000, "history.csv", seed=1), payments(2500, days=20)
    run("history.csv", **HYBRID, ignore="id,known", save="m.srmtds")
    model, probe = Model.load("m.srmtds"), history[:200]
    before, events = model.predict_proba(probe), list(timeline(log, "yes"))
    through_model(model, events)
    assert "pass label_default with their class" in caplog.text
    assert model.rows_learned < 3005
    assert model.predict_proba(probe).mean(axis=0) == pytest.approx(before.mean(axis=0), abs=0.01)
    with Local(from_model="m.srmtds") as service:
        through_service(service, events)
        status = service.settled()
    [problem] = status["problems"]
    assert "--label-default" in problem
    assert status["rows_learned"] == model.rows_learned
    with Local(label_default="no") as service:  # The held labels are not lost.
        status = service.settled()
    assert status["problems"] == []
    assert status["rows_learned"] > 4500
    with pytest.raises(InputError, match=r"nothing was learned: .* pass --label-default"):
        run("rows.csv", **HYBRID | apart(log, "yes"))


def test_a_fair_sample_of_labels_is_learned():
    log = payments(6000)
    how = apart(log)
    pd.read_csv("labels.csv").sample(frac=0.2, random_state=0).to_csv("labels.csv", index=False)
    report = run("rows.csv", **HYBRID | how)
    assert report["labels"]["learned"] > 900
    assert report["metrics"]["auc"] > 0.65


@pytest.mark.parametrize("spelling", ["2024-01-01 00:00:00.{:06}", "1700000000.{:06}"])
def test_a_label_is_known_only_to_a_later_time_to_the_microsecond(spelling):
    lines = [f"{spelling.format(at // 5)},{at},{'ab'[at % 2]}\n" for at in range(100)]
    write("d.csv", "at,x,y\n" + "".join(lines))
    how = {"learner": "hybrid", "prequential": True, "time": "at"}
    assert run("d.csv", **how)["rows"]["unanswered"] == 5
    assert run("d.csv", **how, label_delay=0)["rows"]["unanswered"] == 1


def test_rows_and_ids_that_wait_on_disk_give_the_same_result(monkeypatch):
    how = HYBRID | apart(payments(5000)) | {"batch_size": 300}
    expected = run("rows.csv", **how, predictions="a.parquet")
    monkeypatch.setattr(records, "MOST_RESIDENT_BYTES", 4096)
    monkeypatch.setattr(ids, "_WINDOW", 512)
    monkeypatch.setattr(backlog, "_RESIDENT_BYTES", 1)
    monkeypatch.setattr(backlog, "_FILE_BYTES", 50_000)
    report = run("rows.csv", **how, predictions="b.parquet")
    assert (report["metrics"], report["labels"]) == (expected["metrics"], expected["labels"])
    np.testing.assert_array_equal(fraud_in("a.parquet"), fraud_in("b.parquet"))


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--labels", "labels.csv"], "--id"),
        (["--labels", "labels.csv", "--id", "card"], "'card'"),
        (["--label-delay", "7 parsecs"], "such as"),
        (["--label-delay", "7d", "--time", "none"], "--time"),
        (["--label-delay", "7d", "--time", "channel"], "'channel'"),
        (["--label-time", "when"], "'when'"),
        (["--label-delay", "7d", "--split", "time"], "--split"),
    ],
    ids=lambda flags: " ".join(flags) if isinstance(flags, list) else "",
)
def test_flags_that_cannot_work_are_refused_with_the_cause(flags, cause):
    apart(payments(200))
    data = "rows.csv" if "--labels" in flags else "log.csv"
    assert cause in in_process(data, "--learner", "hybrid", *flags, code=2).stderr


def test_one_straggler_holds_no_prompt_label_up():
    model, random = Model(), np.random.default_rng(0)
    for start in range(0, 4000, 20):
        numbers = np.arange(start, start + 20)
        model.observe(random.random((20, 1)), numbers)
        model.label(numbers[numbers % 10 > 0], numbers[numbers % 10 > 0] % 2)
        if start == 3000:
            model.label([10], [0])
    assert (model.label_counts["held"], model.rows_learned) == (0, 3601)


def test_a_stray_label_does_not_make_chargebacks_a_fair_sample():
    log = payments(4000)
    how = apart(log, "yes")
    with open("labels.csv", "a") as file:
        file.write(f"{log['id'][log['fraud'] == 'no'].iloc[3]},{log['time'][9]},no\n")
    with pytest.raises(InputError, match="pass --label-default"):
        run("rows.csv", **HYBRID | how)


def test_a_new_model_waits_for_the_slow_class_though_two_others_have_come():
    log = payments(4000)
    log.loc[(log["fraud"] == "yes") & (log.index % 2 == 0), "fraud"] = "refund"
    run("rows.csv", **HYBRID | apart(log), predictions="p.parquet")
    found = fraud_in("p.parquet")
    assert np.mean(found > 0.3) < 0.05 < np.mean(found > 0)


def test_training_further_on_chargebacks_alone_is_refused():
    log = payments(2000)
    run("log.csv", **HYBRID, ignore="id,known", save="m")
    log[log["fraud"] == "yes"][["id", "fraud"]].to_csv("only.csv", index=False)
    apart(log)
    with pytest.raises(InputError, match="Pass --label-default"):
        run("rows.csv", labels="only.csv", id="id", from_model="m", save="further")
    assert not Path("further").exists()


def test_joined_and_default_labels_may_be_shuffled():
    log = payments(2000)
    apart(log, "yes")
    report = run("rows.csv", labels="labels.csv", id="id", label_default="no", shuffle=True)
    assert report["labels"]["defaulted"] == (log["fraud"] == "no").sum()
    assert report["labels"]["unknown"] == 0


def test_labels_that_stop_or_miss_their_rows_or_are_dated_too_soon_get_a_warning():
    log = payments(5000)
    how = HYBRID | apart(log, "yes") | {"label_default": "no"}
    labels = pd.read_csv("labels.csv", parse_dates=["known"])
    for changed, warning in (
        (labels[:100], "the labels have stopped coming"),
        (
            labels.assign(id=labels["id"].where(labels.index % 2 == 0, labels["id"] + "x")),
            "had no row",
        ),
        (
            labels.assign(known=labels["known"] - pd.Timedelta(days=5)),
            "a time before that of the row",
        ),
        (labels, "beat the baseline"),
    ):
        changed.to_csv("labels.csv", index=False)
        found = run("rows.csv", **how)["warnings"]
        assert [x for x in found if warning in x or "beat the baseline" in x] == found
        assert changed is labels or any(warning in x for x in found)


def test_a_label_with_only_a_date_is_known_when_that_day_ends():
    log = payments(2000)
    dates = log["time"].dt.floor("D")
    run("rows.csv", **HYBRID | apart(log.assign(known=dates)), predictions="a.parquet")
    ends = dates + pd.Timedelta("1D") - pd.Timedelta("1ms")
    run("rows.csv", **HYBRID | apart(log.assign(known=ends)), predictions="b.parquet")
    np.testing.assert_array_equal(fraud_in("a.parquet"), fraud_in("b.parquet"))


def test_a_service_lets_rows_wait_as_long_as_the_backtests_labels_took():
    payments(1500, days=90)
    run("log.csv", **HYBRID, ignore="id,known", label_delay="20d", save="m")
    with Local(from_model="m") as service:
        assert service.service.store.ttl == 25 * 86_400


def test_a_service_that_has_taken_labels_keeps_its_task():
    with Local(target="y") as service:
        service("/labels", ids=["a"], labels=[700])
    with pytest.raises(InputError, match="has --task classification"):
        Local(target="y", task="regression")


def test_where_the_delay_is_the_target_the_quick_rows_do_not_pass_for_all():
    random, n = np.random.default_rng(0), 8000
    times = pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(n) * 7, "min")
    hours = random.gamma(3, 20, n).round(2)
    log = pd.DataFrame(
        {"at": times, "x": random.random(n), "known": times + pd.to_timedelta(hours, "h")}
    )
    log.assign(hours=np.where(log["known"] <= times[-1], hours, np.nan)).to_csv(
        "d.csv", index=False
    )
    report = run("d.csv", task="regression", label_time="known", predictions="p.csv")
    found = pd.read_csv("p.csv")["prediction"].dropna()
    assert found[:500].mean() > 0.75 * hours.mean()
    assert report["last_rows"]["frozen"]["error_rate"] > 0.95 * hours.std()


def test_a_label_file_may_have_an_empty_last_column_but_not_times_of_another_kind():
    how = {"learner": "hybrid"} | apart(payments(600)) | {"target": None}
    expected, labels = run("rows.csv", **how)["metrics"], pd.read_csv("labels.csv")
    labels.assign(**{"": ""}).to_csv("labels.csv", index=False)
    assert run("rows.csv", **how)["metrics"] == expected
    labels.assign(known=45_360.5).to_csv("labels.csv", index=False)
    with pytest.raises(InputError, match="the other bare numbers"):
        run("rows.csv", **how)


def test_a_label_with_the_date_of_its_rows_last_day_is_not_late():
    log = payments(3000)
    how = apart(log.assign(known=(log["time"] + pd.Timedelta("6D12h")).dt.date), "yes")
    assert run("rows.csv", **HYBRID | how, label_default="no")["labels"]["late"] == 0


def test_learning_catches_up_after_one_delivery_of_old_labels():
    model, random, n = Model(), np.random.default_rng(0), 16_000
    due = np.where(random.random(n) < 0.1, n, np.arange(n) + random.integers(1, 200, n))
    due[100:130], held = 2000, []
    for start in range(0, n, 100):
        model.observe(random.random((100, 1)), np.arange(start, start + 100))
        numbers = np.flatnonzero(due // 100 == start // 100)
        model.label(numbers, numbers % 2)
        held.append(model.label_counts["held"])
    assert held[-1] < 400 < 1500 < max(held)


def test_model_warns_when_its_labels_have_stopped(caplog):
    log, model = payments(6000, days=60), Model(**HYBRID, label_default="no")
    through_model(model, timeline(log[:1500], "yes"))
    assert "stopped coming" not in caplog.text
    for start in range(1500, 6000, 500):
        model.observe(log[FEATURES][start : start + 500], log["id"][start : start + 500])
    assert caplog.text.count("the labels have stopped coming") == 1
