"""Rows that are out of order, old, repeated, or without a sound time."""

import pickle

import numpy as np
import pandas as pd
import pytest
from helpers import command, in_process, run
from history_logs import bursts, names_of, plain
from payment_log import FEATURES, fraud_in
from serving import Local
from sklearn.metrics import log_loss

from srmtds_parallel import Model
from srmtds_parallel.coordinator import session
from srmtds_parallel.model.history import history
from srmtds_parallel.streams.frames import Matching

HYBRID = {"learner": "hybrid", "target": "fraud", "effort": 0.25}
LOG = plain(bursts(5000))
LOG["time"] += pd.to_timedelta(LOG.groupby("time").cumcount(), "s")  # So that one order is right.
FIRST, LATER = LOG[:3000], LOG[3000:]


@pytest.fixture(scope="module")
def pickled():
    return pickle.dumps(Model(**HYBRID).learn(FIRST))


@pytest.fixture
def model(pickled):
    (model := pickle.loads(pickled)).save("m.srmtds")
    return model


def fraud_by(model, rows):
    return model.predict_proba(rows)[:, model.classes.index("yes")]


def features_of(model, rows):
    found = model._model.frozen().ask(rows, Matching.ALL_NAMES).history
    return pd.DataFrame(found, columns=names_of(model._model.tracker))


def n_events(model):
    return model._model.tracker.history.n_events


@pytest.mark.parametrize("order", ["newest first", "shuffled", "by card"])
def test_questions_in_any_order_get_the_answers_of_the_order_of_time(model, order, caplog):
    orders = LATER[::-1], LATER.sample(frac=1, random_state=0), LATER.sort_values("card")
    rows = orders[["newest first", "shuffled", "by card"].index(order)]
    expected = fraud_by(model, LATER)[rows.index - 3000]
    np.testing.assert_array_equal(fraud_by(model, rows), expected)
    rows.to_csv("rows.csv", index=False)
    flags = "--proba", "--keep", "card", "-o", "p.parquet", "--batch-size", 300
    assert "later events" not in in_process("predict", "m.srmtds", "rows.csv", *flags).stderr
    np.testing.assert_array_equal(fraud_in("p.parquet"), expected)
    assert pd.read_parquet("p.parquet").card.tolist() == rows.card.tolist()


def test_a_pipe_that_is_newest_first_sees_no_later_row_and_says_so(model):
    done = command(
        "predict",
        "m.srmtds",
        "-",
        "--proba",
        "-o",
        "p.parquet",
        input=LATER[::-1].to_csv(index=False),
    )
    assert "come after later events of their entities" in done.stderr
    assert (fraud_in("p.parquet")[::-1][LATER.fraud == "no"] > 0.5).mean() < 0.02


def test_questions_that_the_history_holds_are_not_counted_again(model):
    expected = model.predict_proba(LATER)
    np.testing.assert_array_equal(model.predict_proba(LOG[2500:])[500:], expected)
    observed = model.observe(LATER[FEATURES], proba=True)
    np.testing.assert_array_equal(model.predict_proba(LATER), observed)


def test_questions_from_long_before_see_nothing_later_and_leave_the_new_ones_alone(caplog):
    log = plain(bursts(12_000))
    model = Model(**HYBRID).learn(log[:11_000])
    found = features_of(model, log)
    assert "come after later events of their entities" in caplog.text
    counts = log[:2000].groupby("card").cumcount()
    assert found["card: earlier events"][:2000].tolist() == counts.tolist()
    assert found["card: usual label"][:2000].isna().all()
    np.testing.assert_array_equal(found[11_000:], features_of(model, log[11_000:]))


@pytest.mark.parametrize("way", [{}, {"label_delay": "3h"}], ids=str)
@pytest.mark.parametrize("start", [0, 2950])
def test_a_run_does_not_count_the_rows_again_that_its_model_has(model, start, way):
    LOG[start:].to_csv("again.csv", index=False)
    report = run("again.csv", from_model="m.srmtds", save="again", **way)
    assert report["entity_history"]["events"] == len(LOG)
    assert any("in the model's history already" in each for each in report["warnings"])
    asked = LATER[-200:].assign(time=LOG.time.max() + pd.Timedelta(hours=1))
    expected = features_of(model.learn(LATER), asked)
    own = expected.filter(regex="events|distinct|amount").columns
    np.testing.assert_array_equal(features_of(Model.load("again"), asked)[own], expected[own])


def test_learning_a_log_again_does_not_count_it_again(model):
    expected = features_of(model, LATER)
    np.testing.assert_array_equal(features_of(model.learn(FIRST), LATER), expected)
    assert n_events(model.learn(LOG)) == len(LOG)


def test_new_rows_that_look_like_those_of_their_date_all_count():
    random, n = np.random.default_rng(0), 4000
    dates = pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(n) // 800, "D")
    log = pd.DataFrame({"date": dates, "user": random.integers(100, size=n), "fraud": "no"})
    log.loc[log.user < 20, "fraud"] = "yes"
    model = Model(**HYBRID)
    for start in range(0, 2800, 200):
        model.learn(log[start : start + 200])
    model.save("m.srmtds")
    log[2800:].to_csv("rest.csv", index=False)
    assert run("rest.csv", from_model="m.srmtds")["entity_history"]["events"] == n


def test_a_file_of_other_rows_from_the_same_period_counts(model):
    FIRST.assign(card="other " + FIRST.card).to_csv("other.csv", index=False)
    assert run("other.csv", from_model="m.srmtds")["entity_history"]["events"] == 2 * len(FIRST)


def test_events_may_come_in_one_file_and_again_with_their_labels_in_the_next(model):
    LATER.assign(fraud=None).to_csv("new.csv", index=False)
    run("new.csv", from_model="m.srmtds", save="new")
    assert n_events(Model.load("new")) == len(LOG)
    LATER.to_csv("labelled.csv", index=False)
    report = run("labelled.csv", from_model="new", save="labelled")
    assert report["metrics"]["auc"] > 0.85
    asked = LATER[-200:].assign(time=LOG.time.max() + pd.Timedelta(hours=1))
    found, expected = (features_of(x, asked) for x in (Model.load("labelled"), model.learn(LATER)))
    pd.testing.assert_frame_equal(found, expected, rtol=1e-3)


def test_rows_without_a_label_do_not_pile_up(monkeypatch):
    log = plain(bursts(400_000))
    log.assign(fraud=log.fraud.mask(log.index.isin(range(2000, 399_000)))).to_csv(
        "log.csv", index=False
    )
    sizes = []
    note = session.Session._note_skipped

    def watched(self, *rows):
        note(self, *rows)
        sizes.append(self._skipped.n_waiting)

    monkeypatch.setattr(session.Session, "_note_skipped", watched)
    found = run("log.csv", **HYBRID, prequential=True)
    assert max(sizes) < 250_000
    monkeypatch.setattr(session, "_MOST_SKIPPED", 10**9)
    expected = run("log.csv", **HYBRID, prequential=True)
    assert max(sizes) == 397_000
    for key in ("metrics", "last_rows", "entity_history"):
        assert found[key] == expected[key]


def test_rows_without_a_time_make_no_burst(model):
    rows = LATER[FEATURES].assign(time=None).to_dict("records")
    with Local(from_model="m.srmtds") as service:
        reply = service("/predict", rows=rows, ids=LATER.index.tolist())
    assert "have no time" in reply["warnings"][0]
    assert np.mean(np.array(reply["predictions"]) == "yes") < 0.02
    assert np.mean(model.predict(rows) == "yes") < 0.02


def test_one_row_from_the_far_future_does_no_lasting_harm(model):
    other, row = pickle.loads(pickle.dumps(model)), LATER[:1].assign(terminal="t1", fraud="no")
    odd = row.assign(time=pd.Timestamp("2099-01-01"))
    later = LATER[1:31].assign(terminal="t1", fraud="yes")
    found = []
    for each, first in ((model, row), (other, odd)):
        each.observe(first[FEATURES], ["odd"])
        each.label(["odd"], ["no"]).learn(later)
        found.append(
            features_of(each, LATER[31:32].assign(terminal="t1")).filter(regex="^terminal")
        )
    pd.testing.assert_frame_equal(*(x.filter(like="label") for x in found), rtol=0.15)


def test_many_withheld_labels_are_added_once_for_all_questions(monkeypatch):
    log = LOG.assign(time=LOG.time.dt.floor("3D"))
    first, asked = log[log.time < log.time.max()], log[log.time == log.time.max()]
    model = Model(**HYBRID).learn(first)
    found = features_of(model, asked)
    assert model._model.tracker.history._ahead is not None
    monkeypatch.setattr(history, "_MANY_WITHHELD", 10**9)
    np.testing.assert_array_equal(features_of(model, asked), found)


def test_a_frozen_model_does_not_rely_on_the_freshest_labels():
    """A machine's label is the same for twelve hours, and its temperature half tells it."""
    random, n = np.random.default_rng(0), 12_000
    is_failing = (random.random((n // 240, 20)) < 0.2).repeat(12, axis=0).ravel()
    log = pd.DataFrame(
        {
            "time": pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(n) // 20, "h"),
            "machine": [f"m{at % 20}" for at in range(n)],
            "heat": random.normal(is_failing * 1.5),
            "fraud": np.where(is_failing, "yes", "no"),
        }
    )
    kept, none = (
        log_loss(is_failing[9600:], fraud_by(Model(history=x).learn(log[:9600]), log[9600:]))
        for x in (True, False)
    )
    assert kept < 0.85 * none
