"""Rows that go one at a time through a chain get exactly what they get in batches."""

import contextlib
import datetime
import gc
import pickle
import zoneinfo
from collections import OrderedDict

import numpy as np
import pandas as pd
import pytest

from srmtds_parallel import InputError, Model
from srmtds_parallel.encoders.features import split_times
from srmtds_parallel.model import file, single_rows
from srmtds_parallel.model.dict_rows import DictRows
from srmtds_parallel.model.local import LocalModel
from srmtds_parallel.river import SRMTDSClassifier, SRMTDSRegressor
from srmtds_parallel.streams.rows import UNDATED
from srmtds_parallel.trees.batch.lanes import Lanes

START = datetime.datetime(2023, 12, 30)


def stream(n, kind, task, n_classes=3):
    """With a gap, a late column, a late category and a late class; or with an outlier."""
    random, rows = np.random.default_rng(0), []
    x, shops = random.normal(size=n), random.integers(40, size=n)
    for at in range(n):
        row = {"x": None if at % 17 == 5 else x[at], "tint": f"t{at % (3 if at < 150 else 4)}"}
        row |= {"late": at % 5} if at > 100 else {}
        if kind == "events":
            row["born"] = START - datetime.timedelta(hours=int(random.integers(9999)))
            row["shop"], row["note"] = f"s{shops[at]}", f"word{shops[at] % 7} w{at % 11}"
        if kind == "log":
            row["date"], row["user_id"] = START + datetime.timedelta(hours=at), f"u{at * 7 % 90}"
        rows.append(row)
    y = x + shops % 2 + 0.3 * random.normal(size=n)
    y[n // 2] = 1e9
    if task is SRMTDSRegressor:
        return rows, y.tolist()
    return rows, (np.digitize(y, np.linspace(0, 1, n_classes - 1)) + (y > 9)).tolist()


@contextlib.contextmanager
def batches_learned():
    with pytest.MonkeyPatch.context() as patch:
        usual, batches = LocalModel.learn, []
        patch.setattr(LocalModel, "learn", lambda *x, **y: batches.append(usual(*x, **y)))
        yield batches


def played(task, kind, n, delay=0, n_unasked=0, **settings):
    """Each answer, the model's file, and how many rows went in batches."""
    settings |= {"hashed": "shop", "text": "note"} if kind == "events" else {}
    (rows, labels), model, found = stream(n, kind, task), task(**settings), []
    predict = model.predict_one if task is SRMTDSRegressor else model.predict_proba_one
    with batches_learned() as batches:
        for at, row in enumerate(rows):
            found += [predict(row)] if at >= n_unasked else []
            if at >= delay:
                model.learn_one(
                    dict(rows[at - delay]) if at % 2 else rows[at - delay], labels[at - delay]
                )
            if at == n * 2 // 3:
                model.save("m.srmtds")
    body = model._model.body()
    body.pop("history", None)  # It counts the calls.
    return found, file.pack(body), len(batches)


SLOW = pytest.mark.slow
CASES = [
    pytest.param(SRMTDSClassifier, "table", {"n": 300}, id="hybrid"),
    pytest.param(SRMTDSRegressor, "events", {"n": 300, "delay": 7}, id="number, late"),
    pytest.param(SRMTDSClassifier, "table", {"n": 400, "delay": 20}, id="late"),
    pytest.param(SRMTDSRegressor, "table", {"n": 200, "delay": 40}, id="number, plain and late"),
    pytest.param(SRMTDSClassifier, "table", {"n": 300, "learner": "vfdtc"}, id="vfdtc"),
    *(
        pytest.param(task, kind, given, id=f"{task.__name__}, {kind}, {given}", marks=SLOW)
        for task, kind, given in [
            (SRMTDSClassifier, "events", {"n": 1400, "delay": 30}),
            (SRMTDSRegressor, "table", {"n": 1400}),
            (SRMTDSClassifier, "events", {"n": 1400, "learner": "adaptive"}),
            (SRMTDSClassifier, "table", {"n": 340, "n_unasked": 300, "effort": 0.1}),
            (SRMTDSRegressor, "events", {"n": 340, "n_unasked": 300, "effort": 0.1}),
            (SRMTDSRegressor, "table", {"n": 400, "trees": 5, "max_memory": "64KB"}),
        ]
    ),
]


@pytest.mark.parametrize(("task", "kind", "given"), CASES)
def test_the_chain_gives_the_answers_and_the_model_of_batches(task, kind, given, monkeypatch):
    answers, model, n_batches = played(task, kind, **given)
    monkeypatch.setattr(single_rows, "suits", lambda _: False)
    usual_answers, usual_model, n_rows = played(task, kind, **given)
    assert answers == usual_answers
    assert model == usual_model
    assert n_batches < n_rows / 3


@SLOW
def test_a_log_begins_its_history_at_the_same_row(monkeypatch):
    answers, *_ = played(SRMTDSClassifier, "log", 1060)
    assert Model.load("m.srmtds").rows_learned == 707
    monkeypatch.setattr(single_rows, "suits", lambda _: False)
    assert answers == played(SRMTDSClassifier, "log", 1060)[0]


def test_a_pickle_between_a_rows_answer_and_its_label_keeps_its_context():
    (rows, labels), model = stream(200, "table", SRMTDSClassifier), SRMTDSClassifier()
    for row, label in zip(rows[:-1], labels, strict=False):
        model.predict_one(row)
        model.learn_one(row, label)
    model.predict_one(rows[-1])
    twins = model, pickle.loads(pickle.dumps(model))
    for each in twins:
        each.learn_one(rows[0], labels[0])
        each.learn_one(rows[-1], labels[-1])
    first, second = (each._model.pickled()[0] for each in twins)
    assert first == second


@pytest.mark.parametrize(
    ("n_classes", "n_columns"), [(2, 3), (6, 3), pytest.param(2, 300, marks=SLOW), (0, 90)]
)
def test_a_lone_row_gets_the_bits_that_it_gets_in_a_batch(n_classes, n_columns):
    X = np.random.default_rng(0).normal(size=(600, n_columns))
    y = X[:, 0] * X[:, 1] + X.sum(axis=1)
    y, X[::9, 1] = (y.argsort().argsort() * n_classes // 600 if n_classes else y), np.nan
    frame = pd.DataFrame(X, columns=[f"c{n_columns - at}" for at in range(n_columns)])
    model = Model(task="classification" if n_classes else "regression").learn(frame, y)
    predict = model.predict_proba if n_classes else model.predict
    expected = predict(X[:40])
    for rows in (frame[:40].to_dict("records"), X[:40, None]):
        assert np.array_equal(np.concatenate(list(map(predict, rows))), expected)
    [merged, *_] = model._model.frozen().predictor.fits.final.merged
    assert (Lanes.of(merged.forest) is None) == (n_columns > 256)


def test_the_parts_of_a_time_are_numpys():
    days = np.append(np.arange(-1500, 12_000), np.random.default_rng(0).integers(-7e5, 3e6, 9999))
    minutes = np.append(days * 1440.0 + days % 1440, [UNDATED + 90, np.nan])
    split_times(minutes, parts := np.empty((5, minutes.size)))
    dates = days.astype("datetime64[D]")
    months = dates.astype("datetime64[M]")
    expected = days % 1440 / 60, (days + 3) % 7 + 1, (dates - months).astype(int) + 1
    assert np.array_equal(parts[1:, :-2], [*expected, months.astype(int) % 12 + 1])
    assert np.array_equal(parts[:, -2], [np.nan, 1.5, np.nan, np.nan, np.nan], equal_nan=True)
    assert np.isnan(parts[:, -1]).all()


def taught(model, rows, labels):
    """Returns how many rows went in batches."""
    with batches_learned() as batches:
        for row, label in zip(rows, labels, strict=True):
            model.predict_one(row)
            model.learn_one(row, label)
    return len(batches)


@pytest.mark.parametrize("learner", ["hybrid", "adaptive", "srmtds"])
def test_an_answer_that_needs_no_final_fit_waits_for_no_flush(learner, monkeypatch):
    flush, flushes = single_rows.SingleRows.flush, []
    monkeypatch.setattr(single_rows.SingleRows, "flush", lambda x: flushes.append(flush(x)))
    taught(SRMTDSClassifier(learner=learner), *stream(400, "table", SRMTDSClassifier))
    assert 0 < len(flushes) < 100


def test_a_count_that_is_negative_is_refused_in_a_chain_too():
    model = SRMTDSRegressor(loss="poisson")
    taught(model, [{"x": at % 7} for at in range(100)], [at % 7 for at in range(100)])
    with pytest.raises(InputError, match="not negative"):
        model.learn_one({"x": 1}, -5)
    assert model._model.n_rows == 100


def test_numpys_numbers_and_kinds_of_dicts_go_in_chains_as_plain_ones_do():
    rows = [{"x": None if at % 9 == 4 else at % 7 / 2, "c": at % 3} for at in range(200)]
    labels = [at % 7 + at % 3 for at in range(200)]
    plain, other = (SRMTDSRegressor(nominal="c", vote="live") for _ in range(2))
    for model in (plain, other):  # Past the rows that settle the kinds.
        model.learn_many(rows * 6, labels * 6)
    typed = [OrderedDict(x=row["x"] and np.float32(row["x"]), c=np.int64(row["c"])) for row in rows]
    assert taught(other, typed, np.array(labels)) == taught(plain, rows, labels) < 50
    assert other.predict_many(pd.DataFrame(rows)).equals(plain.predict_many(pd.DataFrame(rows)))


def test_a_lone_duration_of_numpys_is_its_seconds():
    frame = pd.DataFrame({"wait": pd.to_timedelta(np.arange(300) % 9, "s"), "x": 1.0})
    model = Model(task="regression").learn(frame, np.arange(300) % 9)
    rows = [{"wait": np.timedelta64(seconds * 10**9, "ns"), "x": 1.0} for seconds in range(12)]
    assert [model.predict(row)[0] for row in rows[:9]] == model.predict(frame[:9]).tolist()


def test_a_prediction_in_the_middle_of_another_changes_nothing_that_is_learned(monkeypatch):
    """As a signal handler's may be."""
    rows, labels = stream(200, "table", SRMTDSClassifier)
    calm, interrupted, ask = SRMTDSClassifier(), SRMTDSClassifier(), DictRows.ask
    taught(calm, rows, labels)

    def ask_twice(fast, row):
        answer = ask(fast, row)
        ask(fast, {"x": 9.0, "tint": "t0"})
        return answer

    monkeypatch.setattr(DictRows, "ask", ask_twice)
    taught(interrupted, rows, labels)
    assert interrupted.predict_proba_one(rows[0]) == calm.predict_proba_one(rows[0])


def test_members_that_were_copied_leave_no_scratch_behind():
    rows, labels = stream(100, "table", SRMTDSClassifier)
    taught(model := SRMTDSClassifier(learner="boosted"), rows, labels)
    for at in range(10):
        model.learn_many(rows[:1], labels[:1])
        model.predict_one({"x": 1.0, "tint": f"unseen{at}"})
        model.predict_one(rows[0])
    gc.collect()
    [job] = model._model._pipeline.ensemble.local_jobs
    assert 0 < len(job.learner._row_scores) <= 6


@pytest.mark.parametrize("zone", [None, "UTC", "Europe/London", "+01:00"])
def test_the_first_rows_go_in_chains_with_pandas_times_and_numpys_numbers(zone, monkeypatch):
    """In April, an offset of one hour shows that the place may be on UTC in winter."""
    times = pd.date_range("2024-03-25", periods=120, freq="3h", tz=zone)
    rows = [
        {"born": at, "x": np.float32(n % 7 / 10), "n": np.int64(n % 5)}
        for n, at in enumerate(times)
    ]
    labels, (chained, batched) = [n % 3 for n in range(120)], (SRMTDSClassifier() for _ in range(2))
    assert taught(chained, rows, labels) < 60
    monkeypatch.setattr(single_rows, "suits", lambda _: False)
    taught(batched, rows, labels)
    assert chained.predict_proba_one(rows[0]) == batched.predict_proba_one(rows[0])
    at_once = Model().learn(rows, labels)
    assert chained._model.plan.conventions == at_once._model.plan.conventions


def test_a_time_that_clocks_skip_is_learned_again_as_in_a_batch(monkeypatch):
    """The first rows are learned again when `k` turns to words."""
    night = datetime.datetime(2024, 3, 31, tzinfo=zoneinfo.ZoneInfo("Europe/Paris"))
    rows = [
        {"born": night.replace(hour=n % 4, minute=n % 60), "k": n % 3 if n < 80 else f"w{n % 3}"}
        for n in range(130)
    ]
    labels = [n % 4 == 2 for n in range(130)]
    chained, batched = SRMTDSClassifier(), SRMTDSClassifier()
    taught(chained, rows, labels)
    monkeypatch.setattr(single_rows, "suits", lambda _: False)
    taught(batched, rows, labels)
    assert chained._model.first_rows.cells == batched._model.first_rows.cells
    assert chained.predict_proba_one(rows[2]) == batched.predict_proba_one(rows[2])


def test_rows_that_were_asked_about_before_any_learning_go_in_chains():
    rows, model = [{"x": at / 7} for at in range(100)], SRMTDSClassifier()
    for row in rows:
        model.predict_one(row)
    with batches_learned() as batches:
        for at, row in enumerate(rows):
            model.learn_one(row, at % 2)
    assert len(batches) < 30
