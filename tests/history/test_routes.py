"""The history is a part of the model: the same in a run, in Python and in the service."""

import pickle
import signal

import numpy as np
import pandas as pd
import pytest
from helpers import in_process, run
from history_logs import bursts, plain
from payment_log import FEATURES, apart, fraud_in, through_model, through_service, timeline
from serving import Local, Server
from sklearn.metrics import log_loss

from srmtds_parallel import InputError, Model
from srmtds_parallel.model import file
from srmtds_parallel.sklearn import SRMTDSClassifier

HYBRID = {"learner": "hybrid", "target": "fraud"}


def history_in(data):
    return file.unpack(data, "the model")["history"]["kept"]


def history_of(model):
    return history_in(model._model.pickled()[0])


def rows_of(log):
    return log[FEATURES].astype({"time": str}).to_dict("records")


@pytest.fixture(scope="module")
def log():
    return bursts(4000)


@pytest.fixture(scope="module")
def pickled(log):
    return pickle.dumps(Model().learn(plain(log[:3000])))


@pytest.fixture
def model(pickled):
    (model := pickle.loads(pickled)).save("m.srmtds")
    return model


def in_few_turns(n):
    """Labels come twice a day, so that a client has few requests to make."""
    log = bursts(n)
    return log.assign(known=log.known.dt.ceil("12h") + pd.Timedelta(seconds=30))


def test_only_the_history_shows_the_bursts(log):
    plain(log).to_csv("log.csv", index=False)
    kept, none = (run("log.csv", **HYBRID, history=x) for x in (True, False))
    assert kept["metrics"]["auc"] > 0.87 > 0.7 > none["metrics"]["auc"]
    assert kept["schema"]["entities"] == ["card", "terminal"]
    assert kept["entity_history"]["events"] == len(log)
    assert (none["schema"]["entities"], none["entity_history"]) == ([], None)


def test_a_backtest_and_the_service_agree_on_bursts_across_kills():
    log = in_few_turns(3500)
    report = run("rows.csv", **HYBRID | apart(log), predictions="p.parquet")
    assert "card: events in the last hour" in report["entity_history"]["features"]
    events, found = list(timeline(log)), []
    for part in np.array_split(np.arange(len(events)), 4):  # The first ends before any recipe.
        with Server("--target", "fraud") as server:
            if part[0]:  # The client never saw the reply to its last request.
                through_service(server, events[part[0] - 1 : part[0]])
            found.append(through_service(server, [events[at] for at in part]))
            n_events = (server("/status")["entity_history"] or {}).get("events")
            assert server.stop(signal.SIGKILL) == -signal.SIGKILL
    np.testing.assert_array_equal(np.concatenate(found), fraud_in("p.parquet"))
    assert n_events == len(log)


@pytest.mark.parametrize(("only", "rules"), [(None, {}), ("yes", {"label_default": "no"})])
def test_a_backtest_and_a_model_that_is_saved_on_the_way_agree(only, rules):
    log = in_few_turns(4500)
    report = run("rows.csv", **HYBRID | apart(log, only), predictions="p.parquet", **rules)
    assert report["entity_history"]["features"]
    events, model, found = list(timeline(log, only)), Model(**HYBRID, **rules), []
    for part in np.array_split(np.arange(len(events)), 6):
        found.append(through_model(model, [events[at] for at in part]))
        model.save("m.srmtds")
        model = Model.load("m.srmtds")
    np.testing.assert_array_equal(np.concatenate(found), fraud_in("p.parquet"))


@pytest.mark.parametrize("task", ["classification", "regression"])
@pytest.mark.parametrize("way", [{}, {"split": "random"}, {"label_delay": "6h"}], ids=str)
def test_batches_and_workers_change_nothing_and_every_event_counts(log, way, task):
    log = plain(log)
    if task == "regression":
        log["fraud"] = log.amount * (log.fraud == "yes")
    log.assign(fraud=log.fraud.where(log.index % 7 > 0)).to_csv("log.csv", index=False)
    one, other = (
        run("log.csv", **HYBRID, task=task, effort=0.25, **way, **more)
        for more in ({}, {"workers": 2, "batch_size": 171})
    )
    assert (one["metrics"], one["entity_history"]) == (other["metrics"], other["entity_history"])
    assert one["entity_history"]["events"] == len(log)
    assert one["entity_history"]["features"]


def test_an_event_without_a_label_moves_the_next_answer(model, log):
    rows = [rows_of(log)[3000] | {"card": "card-7"}] * 4
    before = model.predict_proba(rows[:1])
    np.testing.assert_array_equal(model.predict_proba(rows[:1]), before)
    rows = [row | {"amount": 9 + at} for at, row in enumerate(rows)]
    asked = model.predict_proba(rows)
    observed = np.concatenate([model.observe(row, proba=True) for row in rows])
    np.testing.assert_array_equal(observed, asked)
    fraud = observed[:, model.classes.index("yes")]
    assert fraud[-1] > 5 * fraud[0]


def test_predict_serve_model_and_an_export_go_on_from_the_saved_history(model, log):
    later, before = log[3000:], history_of(model)
    later[FEATURES].to_csv("later.csv", index=False)
    expected = model.predict_proba(later[FEATURES])[:, model.classes.index("yes")]
    assert history_of(model) == before
    in_process("export", "m.srmtds", "-o", "e.srmtds")
    for path in ("m.srmtds", "e.srmtds"):
        in_process("predict", path, "later.csv", "--proba", "-o", "p.parquet", "--batch-size", 77)
        np.testing.assert_array_equal(fraud_in("p.parquet"), expected)
    with Local(from_model="m.srmtds") as service:
        asked = service("/predict", rows=rows_of(later))["probabilities"]
        assert service.settled()["entity_history"]["events"] == 3000
        events = [("rows", own.id.tolist(), rows_of(own)) for own in (later[:1], later[1:])]
        np.testing.assert_array_equal(through_service(service, events), expected)
    np.testing.assert_array_equal([each["yes"] for each in asked], expected)


def test_scikit_learn_keeps_the_order_of_a_log_and_mixes_any_other_table(model, log):
    first, later = log[:3000], log[3000:][FEATURES]
    fitted = SRMTDSClassifier().fit(first[FEATURES], first.fraud)
    expected = model.predict_proba(later)[:, model.classes.index("yes")]
    np.testing.assert_array_equal(fitted.predict_proba(later)[:, 1], expected)
    by_class = first.sort_values("fraud", kind="stable")
    assert not SRMTDSClassifier(effort=0.25).fit(by_class[FEATURES], by_class.fraud)._model.tracker


def test_a_retried_or_refused_request_is_not_counted(model, log):
    rows, ids = rows_of(log[3000:3020]), log.id[3000:3020].tolist()
    with Local(from_model="m.srmtds") as service:
        first = service("/predict", rows=rows[:10], ids=ids[:10])
        with pytest.raises(Exception, match="holds numbers"):
            service("/predict", rows=[rows[10], rows[11] | {"amount": "much"}], ids=ids[10:12])
        again = service("/predict", rows=rows[:15], ids=ids[:15])
        for _ in range(2):
            service("/labels", ids=ids[:15], labels=["no"] * 15)
            service("/learn", rows=rows[15:], ids=ids[15:], labels=["no"] * 5)
        served = history_in(service.model_file())
    assert again["probabilities"][:10] == first["probabilities"]
    for _ in range(2):
        model.observe(rows[:15], ids[:15])
    model.label(ids[:15], ["no"] * 15).learn(rows[15:], ["no"] * 5)
    assert served == history_of(model)


@pytest.mark.parametrize("way", [{}, {"split": "random"}, {"label_delay": "6h"}], ids=str)
def test_a_resumed_run_equals_an_unbroken_one(log, way):
    log = plain(log).assign(fraud=lambda x: x.fraud.where(x.index % 7 > 0))
    log.to_csv("log.csv", index=False)
    how = HYBRID | way | {"effort": 0.25, "batch_size": 200}
    whole = run("log.csv", **how, save="whole")
    log.assign(amount=log.amount.astype(object).where(log.index != 2900, "x")).to_csv(
        "log.csv", index=False
    )
    with pytest.raises(InputError, match="holds numbers"):
        run("log.csv", **how, save="m", checkpoint_every=500)
    log.to_csv("log.csv", index=False)
    resumed = run("log.csv", **how, save="m", checkpoint_every=500, resume=True)
    assert resumed["metrics"] == whole["metrics"]
    assert history_of(Model.load("m")) == history_of(Model.load("whole"))


def test_a_run_from_a_model_goes_on_with_its_history(model, log):
    plain(log[3000:]).to_csv("later.csv", index=False)
    assert run("later.csv", from_model="m.srmtds")["entity_history"]["events"] == len(log)
    for flags in ({"entity": "terminal"}, {"history": False}):
        with pytest.raises(InputError, match="keeps the history of 'card', 'terminal'"):
            run("later.csv", from_model="m.srmtds", **flags)


def test_a_frozen_copy_answers_as_the_model_would_that_was_saved_then(log):
    """The last two copies are made at rows 2,440 and 3,050."""
    log, how = plain(log[:3800]), HYBRID | {"prequential": True, "label_delay": 0, "vote": "live"}
    log.to_csv("log.csv", index=False)
    frozen, found = run("log.csv", **how)["last_rows"]["frozen"], []
    for start, stop in ((2440, 3050), (3050, 3800)):
        run("log.csv", **how, max_rows=start, save="m")
        saved = Model.load("m")
        found += saved.predict_proba(log[start:stop])[:, saved.classes.index("yes")].tolist()
    assert frozen["metrics"]["log_loss"] == pytest.approx(
        log_loss(log.fraud[2440:] == "yes", found)
    )
