"""Forecasts from files: the backtest, its report, and the saved model."""

import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import in_process, json_of, read_exactly, run
from panels import QUICK, WEEK, backtest, daily, wape

from srmtds_parallel import Model
from srmtds_parallel.coordinator.session import Session
from srmtds_parallel.errors import InputError

BOUNDS = ["q0.05", "q0.5", "q0.95"]
FORECASTS = ["prediction", *BOUNDS]
QUANTILES = {"quantiles": "0.05,0.5,0.95"}


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """The first 140 days of 147 are in a report, tested rows, a page and a model."""
    frame, folder = daily(147), tmp_path_factory.mktemp("forecast")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        report, tested = backtest(frame[:560], save="model", **QUANTILES)
    return frame, report, tested, folder / "model"


def predicted(model, rows, *flags):
    rows.drop(columns="sales").to_csv("next.csv", index=False)
    done = in_process("predict", model, "next.csv", *flags)
    return read_exactly(io.StringIO(done.stdout)), done.stderr


def test_nothing_inside_the_horizon_reaches_a_forecast(trained):
    frame, _, tested, _ = trained
    rows = frame[:560].copy()
    rows.loc[400:, "sales"] *= 3  # From day 100 on.
    _, changed = backtest(rows, **QUANTILES)
    pd.testing.assert_frame_equal(
        changed[FORECASTS][:428], tested[FORECASTS][:428], check_exact=True
    )
    assert (changed["prediction"][428:432] != tested["prediction"][428:432]).all()


def test_the_report_has_the_figures_of_the_tested_rows_beside_the_baselines(trained):
    frame, report, tested, _ = trained
    metrics, own = report["metrics"], tested.dropna(subset="prediction")
    assert list(tested) == ["date", "store", "label", *FORECASTS]
    assert (len(own), report["rows"]["unanswered"]) == (532, 28)
    assert metrics["wape"] == pytest.approx(wape(own.label, own.prediction))
    assert metrics["last_value_wape"] == pytest.approx(wape(own.label, frame.sales[:532]))
    assert metrics["seasonal_wape"] == metrics["last_value_wape"]
    last = own[-metrics["last_third"]["rows"] :]
    assert metrics["last_third"]["wape"] == pytest.approx(wape(last.label, last.prediction))
    assert metrics["last_third"]["wape"] < 0.6 * metrics["last_third"]["last_value_wape"]
    sales = frame.sales[:560].to_numpy().reshape(-1, 4)
    scales = pd.DataFrame(np.abs(sales[7:] - sales[:-7])).expanding(4).mean().to_numpy()[:-7]
    errors = np.abs(tested.label - tested.prediction).to_numpy().reshape(-1, 4)[14:]
    assert metrics["mase"] == pytest.approx(np.nanmean(errors / scales), 1e-5)
    own = own.dropna()  # There are no bounds before the first error.
    errors = own.label - own["q0.95"]
    loss = np.maximum(0.95 * errors, -0.05 * errors).mean()
    assert metrics["quantiles"][2]["pinball_loss"] == pytest.approx(loss)
    assert metrics["coverage"] == own.label.between(own["q0.05"], own["q0.95"]).mean()
    assert metrics["previous_value_rmse"] is None
    assert (np.diff(own[BOUNDS]) >= 0).all()
    assert report["entity_history"].items() >= {"step": "1 day", "entities": 4}.items()


def test_the_text_and_the_page_show_baselines_and_series():
    daily(30).to_csv("panel.csv", index=False)
    flags = "--entity=store", "--horizon=7d", "--effort=0.1", "--interval=0.8", "--workers=0"
    text = in_process("panel.csv", *flags, "--report=page.html").stdout
    assert "Forecasts 7d ahead for 4 series, by store. A step is 1 day." in text
    assert all(
        words in text for words in ("the last known value", "a week before", "80% intervals")
    )
    assert "knew only what was known 7d before" in Path("page.html").read_text()


@pytest.mark.parametrize("order", ["by store", "newest first"])
def test_a_file_in_any_order_gives_the_same_backtest(trained, order):
    frame, report, tested, _ = trained
    by = ("store", True) if order == "by store" else ("date", False)
    rows = frame[:560].sort_values(by[0], ascending=by[1], kind="stable")
    other, found = backtest(rows, batch_size=50, **QUANTILES)
    pd.testing.assert_frame_equal(found, tested, check_exact=True)
    assert other["metrics"] == report["metrics"]


def test_predict_gives_each_future_day_and_so_do_python_and_an_export(trained):
    frame, _, _, model = trained
    future = frame[560:].sample(frac=1, random_state=0)
    found, warnings = predicted(model, future)
    assert (list(found), warnings) == (FORECASTS, "")
    means = future.store.map({1: 5, 2: 40, 3: 300, 4: 2000}) * (1 + 0.5 * future.promotion)
    assert wape(means * WEEK[future.index // 4 % 7], found.prediction) < 0.08
    loaded, rows = Model.load(model), future.drop(columns="sales")
    assert loaded.predict(rows).tolist() == found.prediction.tolist()
    assert loaded.predict(rows.iloc[0].to_dict()) == found.prediction[0]
    assert loaded.predict_quantiles(rows).tolist() == found[BOUNDS].to_numpy().tolist()
    in_process("export", model, "-o", "small")
    pd.testing.assert_frame_equal(predicted("small", future)[0], found, check_exact=True)
    other, _ = predicted("small", future, "--quantiles=0.25,0.95", "--interval=0.5")
    assert list(other) == ["prediction", "lower", "upper", "q0.25", "q0.95"]
    assert other["q0.95"].tolist() == found["q0.95"].tolist()


def test_effects_add_up_to_the_forecast(trained):
    frame, _, _, model = trained
    loaded, rows = Model.load(model), frame[560:].drop(columns="sales")
    effects, bases = loaded.explain(rows, return_base=True)
    np.testing.assert_allclose(effects.sum(axis=1) + bases, loaded.predict(rows))
    largest = np.flatnonzero((rows.store == 4) & (rows.promotion == 1))
    assert (effects[largest, loaded.attributes.index("promotion")] > 300).all()
    assert "store: the season of the week" in str(loaded.reasons(rows))


def test_a_row_beyond_the_horizon_is_refused_and_nothing_is_written(trained):
    model = trained[3]
    daily(148)[560:].to_csv("far.csv", index=False)
    done = in_process("predict", model, "far.csv", "-o", "out.csv", code=2)
    assert "up to 7d ahead, and 2024-05-27 is 8 steps of 1 day after" in done.stderr
    assert not Path("out.csv").exists()


def test_evaluate_rolls_forward_with_the_files_own_values(trained):
    daily(200)[560:].sort_values("store", kind="stable").to_csv("later.csv", index=False)
    metrics = json_of("evaluate", trained[3], "later.csv", "--workers=0")["metrics"]
    assert metrics["wape"] < 0.6 * metrics["last_value_wape"]


def test_a_new_series_gets_wide_bounds_and_a_row_without_a_time_no_forecast(trained):
    frame, _, _, model = trained
    rows = frame[560:562].assign(store=[99, 1], date=[frame.date[560], ""])
    found, warnings = predicted(model, rows)
    assert found["q0.05"][0] < 100 < found.prediction[0] < 1500 < found["q0.95"][0]
    assert found.iloc[1].isna().all()
    assert "mean of other series" in warnings
    assert "they have no time" in warnings


def test_a_model_goes_on_from_its_series_with_no_flags(trained):
    frame, _, _, model = trained
    frame[560:].to_csv("more.csv", index=False)
    report = run("more.csv", from_model=model, save="later", predictions="tested.csv")
    assert (report["rows"]["test"], report["rows"]["unanswered"]) == (28, 0)
    assert list(pd.read_csv("tested.csv"))[:2] == ["date", "store"]
    assert predicted("later", daily(154)[588:])[0].notna().all(axis=None)


def test_a_file_that_has_grown_brings_only_its_new_rows(trained):
    frame, _, _, model = trained
    frame[560:].to_csv("new.csv", index=False)
    frame.to_csv("all.csv", index=False)
    new, whole = (run(f"{x}.csv", from_model=model, save=x) for x in ("new", "all"))
    assert whole["metrics"] == new["metrics"]
    assert whole["rows"] == new["rows"] | {"skipped": 560}
    assert "skipped 560 rows that the model has learned" in json.dumps(whole["warnings"])
    future = daily(154)[588:].drop(columns="sales")
    in_python = Model.load(model).learn(frame)
    for other in (Model.load("all"), in_python, in_python.learn(frame)):
        assert other.rows_learned == 588
        assert other.predict(future).tolist() == Model.load("new").predict(future).tolist()
    assert run("all.csv", from_model="all", save="again")["rows"]["test"] == 0
    assert Model.load("again").rows_learned == 588


@pytest.mark.parametrize(("row", "n_rows"), [(500, 588), (559, 588), (559, 560)])
def test_a_table_that_changes_a_learned_value_is_refused_and_changes_nothing(trained, row, n_rows):
    frame, _, _, model = trained
    changed, future = frame[:n_rows].copy(), frame[560:].drop(columns="sales")
    changed.loc[row, "sales"] += 50
    changed.to_csv("all.csv", index=False)
    Path("model").write_bytes(model.read_bytes())
    with pytest.raises(InputError, match=f"change a value of {frame.date[row]}"):
        run("all.csv", from_model="model", save="model")
    assert Path("model").read_bytes() == model.read_bytes()
    in_python = Model.load(model)
    with pytest.raises(InputError, match=f"change a value of {frame.date[row]}"):
        in_python.learn(changed)
    assert in_python.predict(future).tolist() == Model.load(model).predict(future).tolist()
    assert in_python.learn(changed.drop(row)).rows_learned == n_rows


def test_an_hour_that_the_clock_repeats_is_no_changed_value():
    """One meter reads the same in both, and the other does not."""
    times = pd.date_range("2023-10-28", periods=28, freq="h", tz="Europe/Berlin").repeat(2)
    frame = pd.DataFrame(
        {"time": times, "store": [1, 2] * 28, "load": np.arange(56) * ([0, 1] * 28)}
    )
    model = Model(**QUICK | {"horizon": "1h"}).learn(frame[:54]).learn(frame[54:])
    assert model.rows_learned == 55


@pytest.mark.parametrize("period", [1000, 7])
def test_several_rows_in_a_step_are_skipped_only_if_they_are_the_same_again(period):
    """Two rows a day. A third comes late for one store, and another store brings its whole past."""
    old = daily(20, sizes=(500, 600, 700, 800)).assign(store=lambda x: x.store % 2)
    backtest(old, save="model")
    late = old[old.store == 0][::2].assign(sales=123)
    other = old[old.store == 1].assign(store=2)
    pd.concat([old[old.store == 1], late, other]).to_csv("more.csv", index=False)
    report = run("more.csv", from_model="model", save="later", checkpoint_every=period)
    assert (report["rows"]["train"], report["rows"]["skipped"]) == (60, 40)
    assert Model.load("model").learn(pd.read_csv("more.csv")).rows_learned == 140


def test_a_day_that_is_sent_twice_is_learned_once_and_equal_rows_of_a_step_all_are():
    frame = daily(12)
    assert Model(**QUICK).learn(frame[:40]).learn(frame[36:]).rows_learned == 48
    twins, model = frame[:32].iloc[np.arange(32).repeat(2)], Model(**QUICK)
    for row in twins.to_dict("records"):
        model.learn(row)
    assert model.rows_learned == 64


def test_times_with_offsets_go_by_their_own_clock():
    times = pd.date_range("2023-10-22", periods=240, freq="h", tz="Europe/Berlin")
    frame = pd.DataFrame({"time": times, "load": 10 + 90 * (times.hour == 18)})
    report, _ = backtest(frame, entity=None, horizon="1d")
    assert report["metrics"]["last_third"]["last_value_wape"] == 0


def test_a_new_item_in_a_store_starts_from_that_item_and_that_store():
    frame = daily(20, sizes=(10, 1000, 30, 3000))[["date", "store", "sales"]]
    frame = frame.assign(item=(frame.store - 1) % 2, store=(frame.store - 1) // 2)
    model = Model(**QUICK | {"entity": "store,item", "target": "sales"}).learn(frame)
    rows = pd.DataFrame({"date": "2024-01-22", "store": 7, "item": [0, 1]})
    assert model.predict(rows) == pytest.approx([20, 2000], 0.3)


def test_a_new_series_among_series_of_both_signs_lies_within_them():
    frame = daily(20, sizes=(10,) * 4)[["date", "store"]]
    frame = frame.assign(
        sales=np.tile([100, -100, 80, -79.9], 20), item=frame.store % 2, store=frame.store
    )
    model = Model(**QUICK | {"entity": "store,item", "target": "sales"}).learn(frame)
    [[lower, upper]] = model.predict_interval(row := {"date": "2024-01-22", "store": 3, "item": 0})
    assert -200 < lower < -100 < model.predict(row)[0] < 100 < upper < 200


@pytest.mark.parametrize(
    ("change", "horizon", "words"),
    [
        (lambda x: x[x.sales > 0], "7d", "add their rows, with 0"),
        (
            lambda x: x.assign(date=pd.Timestamp("2024") + pd.to_timedelta(x.index**1.2, "h")),
            "1d",
            "irregular",
        ),
        (
            lambda x: x.assign(date=np.datetime64("2020-01") + x.index.to_numpy() // 2),
            "6m",
            "write 6mo",
        ),
    ],
)
def test_a_likely_misunderstanding_is_told(change, horizon, words):
    report, _ = backtest(change(daily(30, sizes=(0.7, 1))), horizon=horizon)
    assert words in json.dumps(report["warnings"])


def test_two_columns_of_times_need_a_choice():
    frame = daily(12).assign(opened=lambda x: "2001-02-0" + x.store.astype(str))
    with pytest.raises(InputError, match="Name that of the target in --time"):
        backtest(frame, target="sales")
    assert backtest(frame, target="sales", time="date")[0]["schema"]["time"] == "date"


def test_a_resumed_backtest_is_the_unbroken_one(trained):
    frame, report, tested, _ = trained
    frame[:560].to_csv("panel.csv", index=False)
    own = (
        QUICK | QUANTILES | {"save": "model", "predictions": "tested.csv", "checkpoint_every": 250}
    )

    def stop(_):
        raise KeyboardInterrupt

    with pytest.MonkeyPatch.context() as patch:
        save = Session._save
        patch.setattr(Session, "_save", lambda *x, **y: stop(save(*x, **y)))
        with pytest.raises(KeyboardInterrupt):
            run("panel.csv", **own)
    assert run("panel.csv", resume=True, **own)["metrics"] == report["metrics"]
    pd.testing.assert_frame_equal(read_exactly("tested.csv"), tested)


def test_odd_series_side_by_side():
    """Tiny and huge ones, zeros, a negative one, a gap, and one that begins late."""
    frame = daily(150, sizes=(1000, 1000, 0.1, 0, 1000, 1000, 1000))
    frame["sales"] = frame.sales * frame.store.map({1: 1e-9, 2: 1e9, 5: -1}).fillna(1)
    days = frame.index // 7
    frame = frame[
        ~((frame.store == 6) & (days >= 80) & (days < 115) | (frame.store == 7) & (days < 100))
    ]
    _, tested = backtest(frame, effort=1, interval=0.9)
    late = dict(list(tested[tested.date >= "2024-04-25"].groupby("store")))
    assert all(wape(late[x].label, late[x].prediction) < 0.15 for x in (1, 2, 5, 6, 7))
    assert late[3].prediction.between(0, 0.5).all()
    assert late[4].prediction.between(0, 0.05).all()


def test_series_that_wake_from_zeros_teach_no_wild_forecast():
    """One sells for 40 days in the middle, and is then without sales for as long as before."""
    frame = daily(160, sizes=(50, 60, 70))
    days = frame.index // 3
    frame.loc[(frame.store == 3) & ((days < 50) | (days >= 90)), "sales"] = 0
    _, tested = backtest(frame, effort=0.5, quantiles="0.05,0.95")
    late = tested[(tested.store == 3) & (tested.date >= "2024-05-15")]
    assert late.prediction.mean() < 10
    assert late["q0.95"].max() < 200


def test_one_monthly_series_with_a_trend_and_a_season():
    months = pd.period_range("2010-01", periods=132, freq="M")
    values = 100 * 1.01 ** np.arange(132) * (1 + 0.3 * np.sin(np.arange(132) * np.pi / 6))
    frame = pd.DataFrame({"month": months.to_timestamp(how="end").date, "visits": values})
    report, _ = backtest(frame, entity=None, horizon="3mo", effort=1)
    last = report["metrics"]["last_third"]
    assert last["wape"] < 0.02 < 0.1 < last["seasonal_wape"] < last["last_value_wape"]


def test_two_columns_name_a_series_and_leaving_one_out_is_told():
    frame = daily(20)
    frame = frame.assign(item=frame.store % 2, store=frame.store > 2)[
        ["date", "store", "item", "sales"]
    ]
    report, _ = backtest(frame, entity="store,item")
    assert report["entity_history"]["entities"] == 4
    assert "several rows" not in json.dumps(report["warnings"])
    assert "name those in --entity" in json.dumps(backtest(frame)[0]["warnings"])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"horizon": "7"}, "a number with a unit"),
        ({"entity": "shop"}, "--entity.*shop"),
        ({"entity": "sales"}, "--entity"),
        ({"ignore": "date"}, "needs each row's time"),
        ({"task": "classification"}, "--horizon forecasts a number"),
        ({"learner": "srmtds"}, "cannot do regression"),
        ({"shuffle": True}, "--shuffle"),
        ({"history": False}, "--horizon keeps a history"),
        ({"split": "time"}, "--horizon tests on the training rows"),
        ({"label_delay": 5}, "must be a duration"),
        ({"max_rows": 12}, "at least 4 different times"),
        ({"horizon": "1y"}, "span less than --horizon 12mo"),
        ({"max_memory": "100KB"}, "at least 1MB"),
    ],
)
def test_what_cannot_be_a_forecast_is_refused(settings, message):
    with pytest.raises(InputError, match=message):
        backtest(daily(10), **settings)


def test_the_shops_have_seasons_promotions_and_counts():
    in_process("generate", "gen:shops,rows=36400", "-o", "shops.csv")
    frame = pd.read_csv("shops.csv", parse_dates=["date"])
    ratios = frame.sales / frame.groupby("store").sales.transform("mean")
    assert frame.sales.dtype == int
    assert frame.groupby("store").sales.mean().agg(lambda x: x.max() / x.min()) > 50
    for groups, least in (
        (frame.promotion, 1.5),
        (frame.date.dt.day_of_week, 1.4),
        (frame.date.dt.month, 1.2),
    ):
        means = ratios.groupby(groups).mean()
        assert means.max() / means.min() > least
