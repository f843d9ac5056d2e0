"""Gaps, absurd times and backfills neither leak a label nor lose one."""

import numpy as np
import pandas as pd
import pytest
from helpers import run
from payment_log import FEATURES, apart, fraud_in, payments
from serving import Local

from srmtds_parallel import Model
from srmtds_parallel.model.labels.clock import EventClock

HYBRID = {"learner": "hybrid", "target": "fraud"}
DAY = 86_400 * 10**6
FRIDAY, MONDAY = np.datetime64("2024-01-05T09:00"), 3 * 1440


@pytest.mark.parametrize("absurd", ["1970-01-01 00:00:00", "2099-01-01 00:00:00", ""])
def test_one_absurd_time_expires_nothing(absurd):
    log = payments(3000)
    how = HYBRID | apart(log, "yes") | {"label_default": "no"}
    expected = run("rows.csv", **how)["labels"]
    rows = pd.read_csv("rows.csv")
    rows.loc[1500, "time"] = absurd
    rows.to_csv("rows.csv", index=False)
    assert run("rows.csv", **how)["labels"] == expected | {
        "out_of_order" if absurd else "untimed": 1
    }


def test_rows_a_little_out_of_order_never_see_a_later_label():
    random = np.random.default_rng(0)
    times = 60 * 10**6 * (np.arange(20_000) + random.integers(30, size=20_000))
    believed, watermarks, *_ = (clock := EventClock.new()).advance(times)
    assert (believed == times).all()
    assert np.count_nonzero(watermarks > times) == clock.counts()["out_of_order"] < 40
    assert (times - watermarks).max() < 3600 * 10**6
    parts = (again := EventClock.new()).advance(times[:777]), again.advance(times[777:])
    assert (np.append(parts[0].watermarks, parts[1].watermarks) == watermarks).all()


def test_the_clock_follows_a_real_gap():
    times = np.arange(100) * 10**6 + np.where(np.arange(100) >= 50, 30 * DAY, 0)
    assert (EventClock.new().advance(times).watermarks[60:] == times[60:]).all()


@pytest.mark.parametrize("odd", [None, "", "2024-01-01"], ids=["clean", "untimed", "straggler"])
@pytest.mark.parametrize("batch_size", [4, 1000])
@pytest.mark.parametrize("delay", [{"prequential": True}, {"label_delay": "1d"}], ids=str)
def test_the_rows_after_a_gap_do_not_see_each_others_labels(odd, batch_size, delay):
    random, how = np.random.default_rng(0), {"task": "regression", "predictions": "p.csv"} | delay
    days = (np.datetime64("2024-01-01") + 7 * (np.arange(90) // 30)).astype(str)
    days[36] = days[36] if odd is None else odd
    log, found = pd.DataFrame({"day": days, "x": random.random(90), "y": random.random(90)}), []
    for shift in (0, 100):
        log.loc[[*range(30, 36), *range(37, 60)], "y"] += shift
        log.to_csv("d.csv", index=False)
        run("d.csv", **how, batch_size=batch_size)
        found.append(pd.read_csv("p.csv")["prediction"].fillna(0))
    assert (found[0] == found[1]).tolist() == [True] * 60 + [False] * 30


@pytest.mark.parametrize("has_straggler", [False, True])
def test_the_first_rows_after_a_weekend_wait_for_their_whole_ttl(has_straggler):
    model = Model(learner="hybrid", label_ttl="1h", label_default=0)
    minutes = np.append(np.arange(100), MONDAY + np.arange(30))
    minutes[108] = 99 if has_straggler else minutes[108]
    for at, minute in enumerate(minutes):
        model.observe({"time": str(FRIDAY + minute), "x": at % 2}, [at])
    model.label([101, 105], [1, 1])
    assert (model.label_counts["late"], model.label_counts["held"]) == (0, 2)
    assert model.classes == [0]  # Of the labels' type, though none has been learned.


def test_a_run_of_absurd_times_does_not_stop_the_learning():
    how = HYBRID | apart(payments(3000), "yes") | {"label_default": "no"}
    expected, rows = run("rows.csv", **how)["labels"], pd.read_csv("rows.csv")
    rows.loc[1200:1230, "time"] = "2090-01-01 00:00:00"
    rows.to_csv("rows.csv", index=False)
    assert run("rows.csv", **how)["labels"]["pending"] == expected["pending"]


def with_stale_rows(n_stale):
    """They come just after a weekend if they are few. Returns the log, and where they begin."""
    log, at = payments(6000), 3012
    if n_stale < 1000:
        log.loc[3000:, ["time", "known"]] += pd.Timedelta("2D")
    stale = payments(n_stale, days=1, seed=5).assign(fraud="no")
    stale[["time", "known"]] -= pd.Timedelta("60D")
    stale["id"] += "-stale"
    return pd.concat([log[:at], stale, log[at:]], ignore_index=True), at


@pytest.mark.parametrize("n_stale", [10, 1100])
def test_a_backfill_loses_no_label_of_the_rows_that_wait(n_stale):
    log, at = with_stale_rows(n_stale)
    how = HYBRID | {"label_default": "no"}
    report = run("rows.csv", **how | apart(log, "yes"))
    assert report["labels"]["late"] == 0
    assert run("rows.csv", **how | apart(log, "yes"), batch_size=77)["metrics"] == report["metrics"]
    model, seen = Model(**how), log[: at + n_stale + 30]
    model.observe(seen[FEATURES], seen["id"])
    model.label(log["id"][at - 500 : at], ["yes"] * 500)
    assert model.label_counts["late"] == 0


@pytest.mark.parametrize("n_stale", [10, 1100])
def test_a_backfill_brings_no_label_sooner(n_stale):
    (log, at), found = with_stale_rows(n_stale), []
    for label in ("yes", "no"):
        log.loc[at - 500 : at - 1, "fraud"] = label
        log.drop(columns="known").to_csv("d.csv", index=False)
        run("d.csv", **HYBRID, id="id", label_delay="7d", predictions="p.parquet")
        found.append(np.nan_to_num(fraud_in("p.parquet")))
    first_changed = np.flatnonzero(found[0] != found[1])[0]
    assert log["time"][first_changed] - log["time"][at - 500] > pd.Timedelta("7D")


def test_stale_rows_after_a_weekend_expire_nothing_in_the_service():
    minutes = np.concatenate([np.arange(300), MONDAY + np.arange(34)])
    minutes[312:322] = -30 * 1440
    rows = [{"time": str(FRIDAY + minute), "x": at % 2} for at, minute in enumerate(minutes)]
    with Local(learner="hybrid", target="y", label_default="no") as service:
        service("/predict", rows=rows, ids=[*range(len(rows))])
        service("/labels", ids=[250, 305], labels=["yes", "yes"])
        counts = service.settled()["labels"]
    assert (counts["late"], counts["defaulted"], counts["held"]) == (0, 0, 2)


@pytest.mark.parametrize("rows", [range(40), range(1000, 3000, 5)], ids=["first", "often"])
def test_rows_without_a_sound_time_do_not_wait_for_ever(rows):
    log = payments(4000)
    how = HYBRID | apart(log, "yes") | {"label_default": "no"}
    expected = run("rows.csv", **how)["labels"]["pending"]
    log.loc[rows, "time"] = pd.Timestamp("2090-01-01") if rows.start else pd.NaT
    apart(log, "yes")
    assert run("rows.csv", **how)["labels"]["pending"] == expected


def test_a_gap_in_a_log_is_no_delay_of_its_labels():
    log = payments(1500, days=20)
    log.loc[700:, "time"] += pd.Timedelta("90D")
    run("rows.csv", **HYBRID | apart(log.assign(known=log["time"] + pd.Timedelta("1h"))), save="m")
    with Local(from_model="m") as service:
        assert service.service.store.ttl == 7 * 86_400


def final_times(times):
    """The rows' times once all redating is done, and the clock's watermarks."""
    timed = EventClock.new().advance(times)
    for row in np.flatnonzero(timed.n_redated):
        earlier = timed.times[row - timed.n_redated[row] : row]
        np.minimum(earlier, timed.times[row], out=earlier)
    return timed.times, timed.watermarks


def test_every_absurd_time_is_redated_and_no_sound_one_is_brought_forward():
    for seed in range(2000):
        random = np.random.default_rng(seed)
        gaps = random.integers(600 * 10**6, size=5000)
        gaps[random.integers(1500, 1700, size=random.integers(3))] = random.choice([3, 100]) * DAY
        times = (sound := np.cumsum(gaps)).copy()
        for at in random.integers(1500, 1700, size=random.integers(1, 5)):
            length = random.choice([1, 1, 2, 9, 10, 15, 150])
            times[at : at + length] += random.choice([1, 2, 66, 75]) * 365 * DAY
        found, watermarks = final_times(times)
        assert found.max() == watermarks[-1] == sound[-1], seed
        assert (found >= sound)[times == sound].all(), seed


@pytest.mark.parametrize("at", [1492, 1499, 1500, 1505, 1508, 1509, 1510, 1530])
@pytest.mark.parametrize("n", [1, 2])
def test_absurd_times_near_or_after_a_gap_do_not_move_the_clock(at, n):
    sound = np.arange(5000) * 10**6 + (np.arange(5000) >= 1500) * (3 if at < 1530 else 100) * DAY
    times = sound + np.isin(np.arange(5000), range(at, at + n)) * 365 * DAY
    found, watermarks = final_times(times[: at + 40])
    assert (watermarks <= sound[: at + 40]).all()
    assert found.max() == sound[at + 39]


@pytest.mark.parametrize("starts", [[20_010], range(20_000, 21_000, 60)], ids=["once", "often"])
def test_the_wait_for_absurd_times_does_not_grow_with_the_stream(starts):
    sound = np.arange(21_000) * 10**6 + (np.arange(21_000) >= 19_990) * 100 * DAY
    times = sound.copy()
    for at in starts:
        times[at : at + (1 if len(starts) == 1 else 15)] += 365 * DAY
    assert final_times(times[:20_400])[0][:20_100].max() <= sound[20_400]


def test_a_second_backfill_after_a_replay_redates_nothing():
    minutes = np.concatenate([np.arange(20_000), np.arange(17_000, 20_100), np.arange(4000)])
    assert (final_times(minutes * 60 * 10**6)[0][:20_000] == minutes[:20_000] * 60 * 10**6).all()


@pytest.mark.parametrize("hours", [-23, 23])
def test_one_odd_row_does_not_make_the_next_rows_a_snapshot(hours):
    seconds = np.where(np.arange(3000) == 5, hours * 3600, np.arange(3000))
    assert not EventClock.new().advance(seconds * 10**6).n_alike.any()


def weekdays(n_rows, a_day):
    day, row = np.divmod(np.arange(n_rows), a_day)
    return (day + 2 * (day // 5)) * DAY + row * 10**6


def test_a_weekend_within_a_run_of_absurd_times_does_not_lengthen_the_wait():
    times = (sound := weekdays(4000, 50)).copy()
    times[3130:3280] += 3650 * DAY
    assert final_times(times)[0].max() == sound[-1]


@pytest.mark.parametrize("monday", [1000, 3000])
def test_late_rows_of_a_friday_do_not_redate_those_of_monday(monday):
    sound = weekdays(4000, 200)
    times = np.insert(sound, monday + 50, sound[monday - 200 : monday])
    assert (final_times(times)[0][: monday + 50] == sound[: monday + 50]).all()


@pytest.mark.parametrize("years", [-50, 75])
def test_the_clock_crosses_a_gap_though_every_eighth_time_is_absurd(years):
    times = (sound := weekdays(3001, 200)).copy()
    times[501::8] += years * 365 * DAY
    assert (final_times(times)[1][1100::200] == sound[1100::200]).all()


def test_a_label_without_a_time_is_not_lost_when_its_row_is_redated():
    log = payments(3000)
    at = log.index[(log["fraud"] == "yes") & (log.index > 1000)][0]
    log.loc[at, ["time", "known"]] = pd.Timestamp("2099-01-01"), pd.NaT
    counts = run("rows.csv", **HYBRID | apart(log, "yes"), label_default="no")["labels"]
    assert (counts["untimed_labels"], counts["late"]) == (1, 0)
