"""Forecasts in `Model`, the adapters and the service."""

import pickle

import numpy as np
import pytest
from panels import QUICK, backtest, daily, wape
from serving import Local

from srmtds_parallel import Model, river, sklearn
from srmtds_parallel.errors import InputError

SETTINGS = QUICK | {"quantiles": [0.1, 0.9]}
FRAME = daily(77)
PAST, FUTURE = FRAME[:280], FRAME[280:].drop(columns="sales")


@pytest.fixture(scope="module")
def expected():
    model = Model(**SETTINGS).learn(PAST)
    return model.predict(FUTURE).tolist(), model.predict_quantiles(FUTURE).tolist()


def records(frame):
    return frame.to_dict("records")


def test_a_run_saves_the_model_that_python_learns(expected):
    backtest(PAST, save="model", **SETTINGS)
    assert Model.load("model").predict(FUTURE).tolist() == expected[0]
    assert wape(FRAME.sales[280:], expected[0]) < 0.2


def test_the_order_and_the_calls_make_no_difference(expected):
    newest_first = PAST.sort_values("date", ascending=False, kind="stable")
    model = Model(**SETTINGS).learn(newest_first.drop(columns="sales"), newest_first.sales)
    assert model.predict(FUTURE).tolist() == expected[0]
    model = Model(**SETTINGS)
    for start, stop in ((0, 1), (1, 6), (6, 100), (100, 280)):
        model = pickle.loads(pickle.dumps(model.learn(records(PAST[start:stop]))))
    assert model.predict_quantiles(FUTURE).tolist() == expected[1]


def test_observing_with_late_labels_gives_the_backtests_answers():
    frame, model, found = FRAME[:160], Model(**QUICK), []
    for start in range(0, 160, 4):
        if (known := start - 28) >= 0:
            model.label(range(known, known + 4), frame.sales[known : known + 4])
        found += [
            *model.observe(frame[start : start + 4].drop(columns="sales"), range(start, start + 4))
        ]
    np.testing.assert_array_equal(found, backtest(frame)[1].prediction)


def test_a_refused_first_call_leaves_a_new_model(expected):
    model = Model(**SETTINGS)
    with pytest.raises(InputError, match="needs each row's time"):
        model.learn(PAST.drop(columns="date"))
    assert np.isnan(model.predict(FUTURE)).all()
    assert model.learn(PAST).predict(FUTURE).tolist() == expected[0]


def test_the_adapters_forecast(expected):
    X, y = PAST.drop(columns="sales"), PAST.sales
    fitted = sklearn.SRMTDSRegressor(**SETTINGS).fit(X, y)
    assert (fitted.predict(FUTURE).tolist(), fitted.predict_quantiles(FUTURE).tolist()) == expected
    fitted.save("model")
    assert sklearn.SRMTDSRegressor.load("model").predict(FUTURE).tolist() == expected[0]
    streaming = river.SRMTDSRegressor(**SETTINGS)
    streaming.learn_many(X, y)
    [row] = records(FUTURE[:1])
    assert streaming.predict_one(row) == expected[0][0]
    assert streaming.predict_one(row | {"date": "2024-04-01"}) > 0  # A stream may have gaps.
    assert streaming.predict_quantiles_one(row) == dict(
        zip([0.1, 0.9], expected[1][0], strict=True)
    )


def test_the_service_forecasts_and_goes_on_after_a_restart(expected):
    backtest(PAST, save="model", **SETTINGS)
    ids, far = list(range(28)), records(daily(84)[308:].drop(columns="sales"))
    with Local(from_model="model") as service:
        reply = service("/predict", rows=records(FUTURE), ids=ids)
        assert reply["predictions"] == expected[0]
        assert [[x["q0.1"], x["q0.9"]] for x in reply["quantiles"]] == expected[1]
        with pytest.raises(InputError, match="up to 7d ahead"):
            service("/predict", rows=far)
        assert service.service.store.ttl == 21 * 86_400
        service("/labels", ids=ids, labels=FRAME.sales[280:].tolist())
    with pytest.raises(InputError, match="For others, name a new --state"):
        Local(quantiles="0.25,0.75")
    with Local() as service:
        metrics = service.settled()["metrics"]
        assert metrics["wape"] == pytest.approx(wape(FRAME.sales[280:], expected[0]))
        assert None not in service("/predict", rows=far)["predictions"]


def test_a_new_service_learns_to_forecast_and_widens_bounds_while_labels_are_overdue(expected):
    with Local(target="sales", **SETTINGS) as service:
        assert service("/predict", rows=records(FUTURE[:1]))["predictions"] == [None]
        service("/learn", rows=records(PAST.sort_values("store", kind="stable")))
        with pytest.raises(InputError, match="change a value of 2024-03-10"):
            service("/learn", rows=records(PAST.assign(sales=PAST.sales + (PAST.index == 279))))
        service.settled()
        assert service("/predict", rows=records(FUTURE))["predictions"] == expected[0]
        rows = [{"date": date, "store": 4, "promotion": 0} for date in ("2024-03-17", "2024-05-12")]
        reply = service("/predict", rows=rows, ids=[1, 2])
    near, far = (x["q0.9"] - x["q0.1"] for x in reply["quantiles"])
    assert reply["predictions"] == pytest.approx([1600, 1600], 0.25)
    assert far > 2 * near
    assert "wider bounds" in str(reply["warnings"])
