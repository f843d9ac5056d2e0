"""A backtest, `Model` and the service give the same answers for the same events and labels."""

import pickle
from pathlib import Path

import numpy as np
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
from serving import Local, learned_parts

from srmtds_parallel import Model

HYBRID = {"learner": "hybrid", "target": "fraud"}
CASES = {
    "all labels": (None, {}),
    "a short ttl": (None, {"label_ttl": "6d", "label_default": "no"}),
    "chargebacks and a default": ("yes", {"label_default": "no"}),
    "by arrival": (None, {"label_order": "arrival"}),
}


@pytest.mark.parametrize("case", CASES)
def test_a_backtest_and_model_agree(case):
    (only, rules), log = CASES[case], payments(2500, days=15)
    run("rows.csv", **HYBRID | apart(log, only), predictions="p.parquet", **rules)
    model = Model(**HYBRID, **rules)
    np.testing.assert_array_equal(through_model(model, timeline(log, only)), fraud_in("p.parquet"))


@pytest.mark.parametrize("case", ["all labels", "chargebacks and a default"])
def test_the_service_agrees_too_across_a_restart(case):
    (only, rules), log = CASES[case], payments(300, days=14)
    events, model = list(timeline(log, only)), Model(**HYBRID, **rules)
    if only:  # Within a request, the service answers all rows before it learns any default.
        events = [
            (kind, ids[at : at + size], data[at : at + size])
            for kind, ids, data in events
            for size in [1 if kind == "rows" else len(ids)]
            for at in range(0, len(ids), size)
        ]
    with Local(**HYBRID, **rules) as service:
        first = through_service(service, events[: len(events) // 2])
    with Local() as service:
        found = np.append(first, through_service(service, events[len(events) // 2 :]))
        data, counts = service.model_file(), service.settled()["labels"]
    np.testing.assert_array_equal(found, through_model(model, events))
    model.save("m.srmtds")
    assert learned_parts(data) == learned_parts(Path("m.srmtds").read_bytes())
    assert counts.items() <= model.label_counts.items()


def test_a_backtests_model_answers_as_predict_does_until_a_label_comes_and_then_as_it_was_tested():
    log = payments(3000)
    run("rows.csv", **HYBRID | apart(log), save="m")
    later = payments(40, "later.csv", days=1, seed=1).drop(columns=["id", "known", "fraud"])
    rows = later.assign(time=str(log["time"].iloc[-1])).to_dict("records")
    settled, live = (Model.load("m", vote=x).predict_proba(rows[:1]) for x in ("settled", "live"))
    assert not np.allclose(settled, live)
    model = Model.load("m")
    np.testing.assert_array_equal(model.predict_proba(rows[:1]), settled)
    with pytest.raises(ValueError, match="classes"):
        model.label(range(1500), [f"class {n}" for n in range(1500)])
    np.testing.assert_array_equal(model.predict_proba(rows[:1]), settled)
    model.save("copy")
    for each in (model, Model.load("copy")):
        each.label(["an earlier row"], ["yes"])
        np.testing.assert_array_equal(each.predict_proba(rows[:1]), live)

    def answer(service):
        service.settled()
        return [[*service("/predict", rows=rows[:1])["probabilities"][0].values()]]

    with Local(from_model="m") as service:
        np.testing.assert_array_equal(answer(service), settled)
        version = service.kept()
        service("/labels", ids=["an earlier row"], labels=["yes"])
        np.testing.assert_array_equal(answer(service), live)
        Path("fetched").write_bytes(service.model_file())
        service.kill()
    np.testing.assert_array_equal(
        (fetched := Model.load("fetched")).predict_proba(rows[:1]), settled
    )
    np.testing.assert_array_equal(fetched.label([0], ["yes"]).predict_proba(rows[:1]), live)
    with Local() as service:
        np.testing.assert_array_equal(answer(service), live)
        service.service.roll_back(version)
        np.testing.assert_array_equal(answer(service), settled)


def test_a_run_that_goes_on_from_a_model_takes_its_labels_in_the_same_way():
    log = payments(3000)
    log[:2000].to_csv("first.csv", index=False)
    log[2000:].to_csv("then.csv", index=False)
    run("first.csv", **HYBRID, id="id", label_time="known", save="m")
    for settings, use in (
        ({}, "learning"),
        ({"prequential": True}, "learning"),
        ({"split": "time"}, "frozen"),
    ):
        report = run("then.csv", from_model="m", **settings)
        assert (report["use"], report["settings"]["label_time"]) == (
            use,
            None if use == "frozen" else "known",
        )
    run("rows.csv", **HYBRID | apart(log[:2000], "yes"), label_default="no", save="m")
    assert (
        run("rows.csv", **HYBRID | apart(log[2000:], "yes"), from_model="m")["labels"]["defaulted"]
        > 100
    )


def test_a_run_that_goes_on_from_a_model_keeps_its_default_for_empty_labels():
    log = payments(3000).drop(columns="known").replace({"fraud": {"no": None}})
    log[:1500].to_csv("first.csv", index=False)
    log[1500:].to_csv("then.csv", index=False)
    run("first.csv", **HYBRID, id="id", label_default="no", save="m")
    assert run("then.csv", from_model="m")["rows"]["skipped"] == 0
    assert run("then.csv", from_model="m", label_default="")["rows"]["skipped"] > 1000


def test_labels_in_the_rows_or_apart_in_any_order_give_one_result():
    log, how = payments(3000), HYBRID | {"id": "id", "label_time": "known"}
    joined = run("log.csv", **how, predictions="a.parquet")
    given = apart(log)
    Path("labels").mkdir()
    for at, part in enumerate(np.array_split(np.random.default_rng(0).permutation(3000), 3)):
        log.iloc[part][["fraud", "id", "known"]].to_parquet(f"labels/{at}.parquet")
    for labels, more in (("labels.csv", {}), ("labels", {"workers": 2, "batch_size": 97})):
        report = run(
            "rows.csv", **how | given | {"labels": labels}, predictions="b.parquet", **more
        )
        np.testing.assert_array_equal(fraud_in("a.parquet"), fraud_in("b.parquet"))
        assert (report["metrics"], report["labels"]) == (joined["metrics"], joined["labels"])


@pytest.mark.parametrize("case", ["all labels", "chargebacks and a default"])
def test_a_model_is_saved_and_pickled_with_its_waiting_rows(case):
    (only, rules), log = CASES[case], payments(500)
    events = list(timeline(log, only))
    expected = through_model(Model(**HYBRID, **rules), events)
    model = Model(**HYBRID, **rules)
    found = []
    for at, part in enumerate(np.array_split(np.arange(len(events)), 8)):
        found += [through_model(model, [events[each] for each in part])]
        model.save("m.srmtds")
        model = Model.load("m.srmtds") if at % 2 else pickle.loads(pickle.dumps(model))
    np.testing.assert_array_equal(np.concatenate(found), expected)


@pytest.mark.parametrize("only", [None, "yes"])
def test_no_later_event_or_label_moves_a_prediction(only):
    log, random = payments(4000), np.random.default_rng(1)
    how = HYBRID | ({"label_default": "no"} if only else {})
    run("rows.csv", **how | apart(log, only), predictions="before.parquet")
    for row in (1200, 2900):
        now, other = log["time"][row], log.copy()
        is_unknown, is_later = log["known"] >= now, log.index > row
        if only:  # The default is known only when the time is up.
            is_unknown &= log["time"] + np.timedelta64(7, "D") >= now
        other.loc[is_unknown, "fraud"] = random.choice(["yes", "no"], is_unknown.sum())
        other.loc[is_later, "amount"] *= 50
        other.loc[is_later, "card"] = "another"
        run("rows.csv", **how | apart(other, only), predictions="after.parquet")
        before, after = fraud_in("before.parquet"), fraud_in("after.parquet")
        np.testing.assert_array_equal(before[: row + 1], after[: row + 1])
        assert (before[row + 1 :] != after[row + 1 :]).mean() > 0.9


def test_labels_that_come_before_their_rows_count_however_the_rows_are_batched():
    log, rules = payments(600), {"label_default": "no"}
    ids, rows = log["id"].tolist(), log[FEATURES].astype({"time": str}).to_dict("records")
    frauds = log["id"][log["fraud"] == "yes"].tolist()
    early = [("labels", frauds, ["yes"] * len(frauds))]
    single = [("rows", [each], [row]) for each, row in zip(ids, rows, strict=True)]
    through_model(one := Model(**HYBRID, **rules), early + single)
    model, events = Model(**HYBRID, **rules), [*early, ("rows", ids, rows)]
    through_model(model, events)
    assert (model.label_counts, model.label_counts["late"]) == (one.label_counts, 0)
    with Local(**HYBRID, **rules) as service:
        through_service(service, events)
        assert service.settled()["labels"].items() <= one.label_counts.items()


def test_labels_without_the_targets_column_are_refused_with_the_remedy():
    given = apart(payments(50), "yes") | {"target": "is_fraud"}
    with pytest.raises(ValueError, match="add a column with that class"):
        run("rows.csv", **given, label_default="no")


def test_lines_of_bare_separators_are_no_events_where_the_labels_are_apart():
    given = apart(payments(300), "yes") | {"label_default": "no"}
    expected = run("rows.csv", **given)["labels"]
    Path("rows.csv").write_text(Path("rows.csv").read_text() + ",,,,,\n" * 2)
    assert run("rows.csv", **given)["labels"] == expected
