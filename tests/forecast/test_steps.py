"""A forecast's grid, its history's columns beside pandas, and the sorting of its rows."""

import numpy as np
import pandas as pd
import pytest

from srmtds_parallel.errors import InputError
from srmtds_parallel.model.history.events import Events
from srmtds_parallel.model.history.recipe import Tracked
from srmtds_parallel.model.history.series import columns as c
from srmtds_parallel.model.history.series.history import SeriesHistory
from srmtds_parallel.model.history.series.recipe import SeriesRecipe
from srmtds_parallel.streams.columns.instants import earlier_by, later_by
from srmtds_parallel.streams.columns.targets import Labels
from srmtds_parallel.streams.rows import EVENT_TIME, ParsedBatch, TimeColumn, sorting
from srmtds_parallel.support.values import Duration


def instants(times):
    return pd.DatetimeIndex(times).as_unit("us").asi8.copy()


def new_history(horizon, max_bytes=2**26):
    columns = Tracked("store", "numeric"), Tracked("price", "numeric")
    return SeriesHistory(SeriesRecipe(TimeColumn("t"), columns, 1), max_bytes, horizon)


def learned(history, times, values, stores=0.0, prices=1.0):
    cells = np.column_stack(np.broadcast_arrays(stores, prices, times)[:2]).astype(float)
    return history.learn(Events(times, cells), Labels(np.array(values, float)))


@pytest.mark.parametrize(
    ("frequency", "zone", "horizon", "step", "seasons", "lag"),
    [
        ("h", None, "1d", "1 hour", ["day", "week"], 24),
        ("15min", None, "1h", "15 minutes", ["day", "week"], 4),
        ("D", None, "7d", "1 day", ["week", "year"], 7),
        ("D", None, "1h", "1 day", ["week", "year"], 1),
        ("W-FRI", None, "7d", "1 week", ["year"], 1),
        ("W-FRI", None, "10d", "1 week", ["year"], 2),
        ("28D", None, "4w", "4 weeks", ["year"], 1),
        ("MS", None, "1mo", "1 month", ["year"], 1),
        ("ME", None, "1mo", "1 month", ["year"], 1),
        ("ME", None, "3mo", "1 month", ["year"], 3),
        ("MS", "UTC", "12mo", "1 month", ["year"], 12),
        ("QS", None, "6mo", "3 months", ["year"], 2),
        ("YS", None, "12mo", "12 months", [], 1),
    ],
)
def test_the_step_its_seasons_and_the_last_known_value(
    frequency, zone, horizon, step, seasons, lag
):
    times = instants(pd.date_range("2023-01-01", periods=80, freq=frequency, tz=zone))
    history = new_history(horizon)
    found = learned(history, times, np.arange(1, 81))
    assert (history.for_report()["step"], history.for_report()["seasons"]) == (step, seasons)
    assert found[30:, c.LAST_VALUE].tolist() == list(range(31 - lag, 81 - lag))
    assert (found[30:, c.WIDENING] == 1).all()


def test_monday_follows_friday_within_a_horizon_of_a_day():
    days = instants(pd.bdate_range("2024-01-01", periods=31))
    learned(history := new_history("1d"), days[:-1], np.arange(1, 31))
    monday, warnings = history.ask(Events(days[-1:], np.ones((1, 2)) * [0, 1]))
    assert (monday[0, c.LAST_VALUE], monday[0, c.WIDENING], warnings) == (30, 1, [])


def test_months_back_undo_months_on():
    days, month = instants(pd.date_range("2023-12-01", "2024-06-01")), Duration.of("1mo")
    back = earlier_by(days, month)
    assert (later_by(back, month) <= days).all()
    assert (later_by(back + 86_400 * 10**6, month) > days).all()


def test_the_columns_are_those_of_pandas_with_gaps_and_several_rows_in_a_step():
    random, dates = np.random.default_rng(0), pd.date_range("2022-01-01", periods=420)
    rows = pd.MultiIndex.from_product([dates, [1.0, 2.0], [0, 1]]).to_frame(name=["t", "s", "_"])
    rows = rows.reset_index(drop=True).assign(y=lambda x: x.s * random.uniform(50, 150, len(x)))
    rows = rows[(random.random(len(rows)) < 0.7) | (rows.t < dates[5])]
    found = learned(new_history("7d"), instants(rows.t), rows.y, rows.s)
    means = rows.pivot_table("y", "t", "s").reindex(dates)
    for row in random.choice(np.flatnonzero(rows.t > dates[380]), 25):
        time, store, own = rows.t.iloc[row], rows.s.iloc[row], found[row]
        known = means[store][: time - pd.Timedelta(days=7)].dropna()
        end, day = known.index[-1], pd.Timedelta(days=1)
        level, weekly = (
            known[end - 27 * day :].mean(),
            known[known.index.day_of_week == time.weekday()],
        )
        ago, then = means[store][time - 364 * day], means[store][end - 391 * day : end - 364 * day]
        expected = {
            c.SCALE: level,
            c.OFFSET: 0,
            c.LAST_VALUE: known.iloc[-1],
            c.FIRST_LAG + 3: known.iloc[-4] / level,
            c.SHORT_MEAN: known[end - 6 * day :].mean() / level,
            c.AGE: (time - end).days - 7,
            c.SEASONAL_VALUE: weekly.iloc[-1],
            c.FIRST_OF_SEASONS + c.OF_A_SEASON + c.MEAN_AGO: weekly.iloc[-4:].mean() / level,
        }
        if (time - end).days == 7:  # With a longer gap, that year's level is cut short.
            expected[c.FIRST_OF_SEASONS + 2 * c.OF_A_SEASON + c.RISE_AGO] = ago / then.mean() - 1
        np.testing.assert_allclose(own[list(expected)], list(expected.values()), 1e-4, 1e-6)


@pytest.mark.parametrize("jitter", [0, 20, 3000], ids=["regular", "jittered", "irregular"])
def test_no_value_within_the_horizon_is_in_any_column(jitter):
    random = np.random.default_rng(0)
    seconds = np.sort(3600 * np.arange(400) + random.integers(jitter + 1, size=400))
    times, values = (1_700_000_000 + seconds) * 10**6, random.uniform(1, 2, 400)
    usual = learned(new_history("6h"), times, values, prices=values)
    for row in random.choice(np.arange(20, 400), 40):
        is_hidden = times > times[row] - 6 * 3600 * 10**6
        other = np.where(is_hidden, 100, values)
        prices = np.where(np.arange(400) == row, values, other)
        found = learned(new_history("6h"), times, other, prices=prices)
        np.testing.assert_array_equal(found[row], usual[row])
        assert usual[row, c.LAST_VALUE] > 0


def test_an_absurd_time_spoils_no_series():
    times, values = instants(pd.date_range("2024-01-01", periods=60)), np.arange(1.0, 61)
    usual, history = learned(new_history("1d"), times, values), new_history("1d")
    learned(history, times[:30], values[:30])
    learned(history, instants(["2204-01-31"]), [7])
    found = learned(history, times[30:], values[30:])
    np.testing.assert_array_equal(found[:, c.LAST_VALUE], usual[30:, c.LAST_VALUE])


def asked(history, times, store=0):
    return history.ask(Events(instants(times), np.tile([store, 1.0], (len(times), 1))))


@pytest.mark.parametrize("glitch", [30_000, 1e15, -9999])
@pytest.mark.parametrize("day", [40, 52], ids=["earlier", "last known"])
def test_a_lone_glitch_is_as_a_missing_value(glitch, day):
    times = instants(pd.date_range("2024-01-01", periods=60))
    values = np.random.default_rng(0).uniform(200, 400, 60)
    found, without = (
        learned(new_history("7d"), times, np.where(np.arange(60) == day, x, values))[-1]
        for x in (glitch, np.nan)
    )
    np.testing.assert_array_equal(found[: c.FIRST_OF_COLUMNS], without[: c.FIRST_OF_COLUMNS])


def test_a_glitch_among_few_sales_is_hidden_and_a_peak_that_keeps_coming_is_not():
    times, days = instants(pd.date_range("2024-01-01", periods=100)), np.arange(100)
    sparse = np.where(days == 90, 99_999, days % 40 == 5)
    assert learned(new_history("1d"), times, sparse)[-1, c.SCALE] < 1
    peaks = np.where(days % 30 == 8, 10_000, 100)
    assert learned(new_history("1d"), times, peaks)[-1, c.LAST_VALUE] == 10_000


def test_the_scale_follows_a_series_that_has_fallen():
    times, values = (
        instants(pd.date_range("2024-01-01", periods=140)),
        np.repeat([1000, 90], [100, 40]),
    )
    assert learned(new_history("1d"), times, values)[-1, c.SCALE] == 90


def test_a_far_level_that_stays_is_followed():
    times, values = instants(pd.date_range("2024-01-01", periods=60)), np.repeat([3, 900], [57, 3])
    assert learned(new_history("1d"), times, values)[-1, c.LAST_VALUE] == 900


def test_long_gaps_do_not_lengthen_the_horizon():
    days = ["1970-01-01", "2023-01-01", *pd.date_range("2024-01-01", periods=30)]
    learned(history := new_history("7d"), instants(pd.to_datetime(days)), np.ones(32))
    with pytest.raises(InputError, match="8 steps of 1 day after"):
        asked(history, ["2024-02-07"])


def test_a_series_that_has_stopped_gets_wider_bounds_and_a_warning():
    days, history = instants(pd.date_range("2024-01-01", periods=100)), new_history("7d")
    learned(history, days[:38], np.ones(38), stores=1)
    learned(history, days, np.ones(100))
    (live, none), (stopped, [warning]) = (asked(history, ["2024-04-10"], x) for x in (0, 1))
    assert (live[0, c.WIDENING], none, stopped[0, c.WIDENING]) == (1, [], 3)
    assert "wider bounds" in warning


def test_much_older_values_leave_the_latest_ones_alone():
    history = new_history("24h")
    for year in (2024, 2020):
        learned(
            history, instants(pd.date_range(f"{year}-06-01", periods=960, freq="h")), [year] * 960
        )
    assert asked(history, ["2024-07-11"])[0][0, c.LAST_VALUE] == 2024


def test_a_history_stays_one_size_and_a_full_one_forgets_idle_series():
    history, dates = new_history("1d", max_bytes=1), pd.date_range("2024-01-01", periods=300)
    stores = np.column_stack([np.zeros(300), np.arange(300) // 2 + 1]).ravel()
    found = learned(history, instants(dates).repeat(2), 1 + stores, stores)
    counts = history.for_report()
    assert counts["entities"] + counts["forgotten_entities"] == 151
    assert counts["entities"] < counts["most_entities"] == 64
    assert found[-2, c.N_KNOWN] == 91


def test_sorting_on_disk_keeps_the_order_within_a_time(monkeypatch):
    monkeypatch.setattr(sorting, "_RUN_CELLS", 3000)
    monkeypatch.setattr(sorting, "_LEAST_CHUNK", 7)
    monkeypatch.setattr(sorting, "_BATCH_ROWS", 50)
    sizes, sort = [], sorting._sorted
    monkeypatch.setattr(sorting, "_sorted", lambda x: sizes.append(sum(map(len, x))) or sort(x))
    times, rows = np.random.default_rng(0).integers(40, size=3000), np.arange(3000.0)
    names = [f"n{row % 9}" for row in range(9)]
    whole = ParsedBatch(["x"], [names], rows[None] % 9, [], rows, stamps={EVENT_TIME: times})
    parts = [
        each for each in sorting.in_order_of_time(whole.split_at_multiples(100, 0)) if len(each)
    ]
    order = times.argsort(kind="stable").tolist()
    assert [x for each in parts for x in each.labels] == order
    assert [each.categories[0][int(x)] for each in parts for x in each.values[0]] == [
        names[x % 9] for x in order
    ]
    assert max(sizes) < 500


@pytest.mark.parametrize(
    "change",
    [
        lambda records: records["grid"].update(step=3600 * 10**6),
        lambda records: records["grid"].update(step=0),
        lambda records: records.update(times=records["totals"]),
        lambda records: records["numbers"].update(shape=records["numbers"]["shape"][::-1]),
    ],
    ids=["another step", "no step", "other times", "other numbers"],
)
def test_a_stored_history_is_restored_unless_its_rings_do_not_fit_its_grid(change):
    days, history = instants(pd.date_range("2024-01-01", periods=30)), new_history("7d")
    learned(history, days, np.arange(30))
    state = history.state()
    again = SeriesHistory.restored(state, 2**26, "7d")
    np.testing.assert_array_equal(*(asked(each, ["2024-02-02"])[0] for each in (history, again)))
    change(state["records"])
    with pytest.raises(ValueError, match=r"wrong"):
        SeriesHistory.restored(state, 2**26, "7d")
