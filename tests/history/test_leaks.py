"""No label reaches a prediction through the history before it was known."""

import numpy as np
import pandas as pd
import pytest
from helpers import run, slow_except
from history_logs import START, bursts, plain
from payment_log import apart, fraud_in
from sklearn.metrics import roc_auc_score

from srmtds_parallel import Model
from srmtds_parallel.refit import refitter
from srmtds_parallel.streams.frames import Matching

HYBRID, N_ROWS = {"learner": "hybrid", "target": "fraud"}, 6000
WAYS = {
    "hold-out": {},
    "random hold-out": {"split": "random"},
    "no delay": {"prequential": True},
    "0 rows": {"prequential": True, "label_delay": 0},
    "1 row": {"label_delay": 1},
    "300 rows": {"label_delay": 300},
    "a second": {"label_delay": "1s"},
    "a day": {"label_delay": "1d"},
    "their own times": {"label_time": "known"},
}
QUICK = ("hold-out", "no delay", "0 rows", "a day")


def with_noise(step):
    log = bursts(N_ROWS, n_cards=40).drop(columns="id")
    noise = np.random.default_rng(1).choice(["yes", "no"], N_ROWS)
    return log.assign(time=log.time.dt.floor(step), known=log.time.dt.floor(step), fraud=noise)


def auc(log, way):
    log.drop(columns=[] if "label_time" in way else "known").to_csv("log.csv", index=False)
    report = run("log.csv", **HYBRID, **way)
    assert "card" in report["schema"]["entities"]
    return report["metrics"]["auc"]


@pytest.mark.parametrize("step", ["s", "D"])
@pytest.mark.parametrize("way", slow_except(WAYS, QUICK.__contains__))
def test_noise_scores_as_chance(way, step):
    assert auc(with_noise(step), WAYS[way]) == pytest.approx(0.5, abs=0.05)


@pytest.mark.parametrize("way", ["hold-out", "no delay", "0 rows", "a day"])
def test_features_that_are_in_use_tell_nothing_of_a_labels_noise(way):
    """Half of the cards never see fraud, which admits label features. The others toss a coin."""
    log = with_noise("D").drop(columns="known")
    is_tossed = log.card.str[-1].isin([*"02468"])
    log["fraud"] = log.fraud.where(is_tossed, "no")
    log.to_csv("log.csv", index=False)
    report = run("log.csv", **HYBRID, **WAYS[way], predictions="p.parquet")
    assert "card: usual label" in report["entity_history"]["features"]
    found = fraud_in("p.parquet")[-(N_ROWS // 6) :]
    tested, is_tossed = log[-found.size :], is_tossed[-found.size :].to_numpy()
    area = roc_auc_score(tested.fraud[is_tossed] == "yes", found[is_tossed])
    assert area == pytest.approx(0.5, abs=0.07)


def test_a_saved_run_still_hides_the_labels_of_its_last_time():
    log = shared_within_a_day().drop(columns="known")
    first, later = log[:-100], log[-100:]
    first.to_csv("log.csv", index=False)
    run("log.csv", **HYBRID, test_fraction=0, save="m")
    saved, other = Model.load("m"), Model().learn(first)
    asked = saved._model.frozen().ask(later, Matching.ALL_NAMES).history
    np.testing.assert_array_equal(
        asked, other._model.frozen().ask(later, Matching.ALL_NAMES).history
    )


def shared_within_a_day():
    """The rows of one card and day share a label, which nothing else foretells."""
    log = with_noise("D")
    return log.assign(fraud=log.groupby(["card", "time"]).fraud.transform("first"))


@pytest.mark.parametrize("way", ["hold-out", "no delay", "a second", "their own times"])
def test_a_label_is_hidden_from_the_rows_of_its_own_time(way):
    assert auc(shared_within_a_day(), WAYS[way]) < 0.62


def test_without_any_delay_a_label_tells_the_next_row():
    assert auc(shared_within_a_day(), WAYS["0 rows"]) > 0.9


def test_a_number_that_is_noise_is_predicted_no_better_than_by_its_mean():
    log = plain(bursts(N_ROWS)).assign(fraud=np.random.default_rng(1).normal(size=N_ROWS))
    log.to_csv("log.csv", index=False)
    how = HYBRID | WAYS["0 rows"] | {"task": "regression"}
    kept, none = (run("log.csv", **how, history=x)["metrics"]["r2"] for x in (True, False))
    assert none - 0.005 < kept < 0.005


def test_a_chargeback_enters_the_history_when_it_comes_and_not_when_its_row_is_learned():
    """A terminal is compromised for five days, which is over before any of its rows is learned."""
    random, n = np.random.default_rng(0), 20_000
    log, days = bursts(n), np.arange(n) * 60 / n
    terminals = random.integers(60, size=n)
    is_fraud = (random.random((60, 12)) < 0.1)[terminals, (days // 5).astype(int)]
    log["time"] = START + pd.to_timedelta((86_400 * days).round(), "s")
    log["terminal"], log["fraud"] = terminals, np.where(is_fraud, "yes", "no")
    log["known"] = log.time + pd.Timedelta(hours=12)
    run("rows.csv", **HYBRID | apart(log, "yes"), label_default="no", predictions="p.parquet")
    assert roc_auc_score(is_fraud[n // 2 :], fraud_in("p.parquet")[n // 2 :]) > 0.85


def test_predict_reads_no_label_and_no_later_row():
    log = plain(bursts(4000))
    model, later = Model().learn(log[:3000]), log[3000:]
    expected = model.predict_proba(later)
    np.testing.assert_array_equal(model.predict_proba(later.assign(fraud="yes")), expected)
    np.testing.assert_array_equal(model.predict_proba(later[:400]), expected[:400])


def test_a_fits_stale_label_features_are_those_of_an_earlier_row_of_the_same_entity(monkeypatch):
    calls, stale = [], refitter.with_stale_labels
    monkeypatch.setattr(refitter, "with_stale_labels", lambda *x: stale(*(calls.append(x) or x)))
    log = plain(bursts(3000))
    Model(effort=0.25).learn(log)
    rows, features, schema = calls[-1]
    names = [f"{schema.attributes[x.attribute].name}: {x.part_name(schema)}" for x in features]
    at, numbers = names.index("card: last label"), np.arange(rows.labels.size)
    rows.values[at] = numbers
    sources = stale(rows, features, schema).values[at]
    has_any = ~np.isnan(sources)
    sources, numbers = sources[has_any].astype(int), numbers[has_any]
    assert (sources <= numbers).all()
    assert (sources < numbers).mean() > 0.2
    assert log.card[sources].tolist() == log.card[numbers].tolist()
