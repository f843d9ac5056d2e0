"""The hour of a time is that of the clock on the wall, however the time is written."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from helpers import read, run, write_table

from srmtds_parallel import InputError, Model
from srmtds_parallel.model import state

RANDOM = np.random.default_rng(0)
DAYS = pd.to_timedelta(np.sort(RANDOM.integers(365, size=2500)), "D")
LOCAL = pd.Series(
    pd.Timestamp("2023-01-01") + DAYS + pd.to_timedelta(RANDOM.integers(240, 1380, 2500), "min")
)
MINUTES = ((LOCAL - pd.Timestamp(0)) // pd.Timedelta(minutes=1)).tolist()
IN_OFFICE = LOCAL.dt.hour.between(9, 16).to_numpy()


def spellings(zone):
    typed = LOCAL.dt.tz_localize(zone)
    return {
        "none": LOCAL,
        "typed": typed,
        "offsets": typed.map(pd.Timestamp.isoformat),
        "objects": pd.Series([pd.Timestamp(str(time)) for time in typed], dtype=object),
        "in words": typed.dt.strftime("%d %b %Y %H:%M %z"),
    }


def trained_on(times):
    return Model(learner="boosted", trees=1).learn({"t": times}, IN_OFFICE)


@pytest.mark.parametrize("trained", ["none", "typed", "offsets"])
def test_the_same_clock_time_gives_the_same_answer(trained):
    forms = spellings("America/New_York")
    model = trained_on(forms[trained])
    expected = model.predict_proba({"t": LOCAL})
    assert np.mean(model.predict({"t": LOCAL}) == IN_OFFICE) > 0.99
    for times in forms.values():
        assert (model.predict_proba({"t": times}) == expected).all()
        assert (model.predict_proba({"t": times[2000]}) == expected[2000]).all()


@pytest.mark.parametrize("zone", ["America/New_York", "Europe/London", "Australia/Sydney"])
def test_summer_time_does_not_move_office_hours(zone):
    for form in ("typed", "offsets"):
        frame = pd.DataFrame({"t": spellings(zone)[form], "y": IN_OFFICE})
        frame.to_parquet("t.parquet")
        assert [row["t"] for row in read("t.parquet", learner="hybrid", infer_rows=100)] == MINUTES


def test_utc_is_moved_to_a_zone_that_is_known_and_refused_otherwise():
    forms = spellings("Europe/Berlin")
    in_utc = forms["typed"].dt.tz_convert("UTC")
    as_text, seconds = in_utc.dt.strftime("%Y-%m-%dT%H:%M:%SZ"), in_utc.map(pd.Timestamp.timestamp)
    known, unknown = trained_on(forms["typed"]), trained_on(forms["offsets"])
    for asked in (in_utc, as_text, as_text + "[Etc/UTC]", seconds):
        assert (known.predict_proba({"t": asked}) == known.predict_proba({"t": LOCAL})).all()
        for rows in ({"t": asked}, {"t": asked[0]}):
            with pytest.raises(InputError, match="local times, whose hour a time in UTC does not"):
                unknown.predict(rows)


def test_a_model_of_utc_gives_one_answer_for_one_moment():
    in_utc = LOCAL.dt.tz_localize("UTC")
    model, in_tokyo = trained_on(in_utc), in_utc.dt.tz_convert("Asia/Tokyo")
    for asked in (in_tokyo, in_tokyo.map(pd.Timestamp.isoformat), LOCAL):
        assert (model.predict_proba({"t": asked}) == model.predict_proba({"t": in_utc})).all()


def test_a_log_of_many_zones_is_read_by_each_rows_own_clock():
    offsets = RANDOM.choice(["Z", "+02:00", "-08:00", "+05:30"], LOCAL.size)
    times = [f"{time.isoformat()}{offset}" for time, offset in zip(LOCAL, offsets, strict=True)]
    path = write_table("t.csv", {"t": times, "y": IN_OFFICE})
    assert [row["t"] for row in read(path, learner="hybrid")] == MINUTES


def test_a_spreadsheets_day_numbers_are_dates():
    days = (LOCAL - pd.Timestamp("1899-12-30")) / pd.Timedelta(days=1)
    path = write_table("t.csv", {"created_at": days.round(8), "size": days, "y": IN_OFFICE})
    rows = read(path, learner="hybrid")
    assert [row["created_at"] for row in rows] == MINUTES
    assert [row["size"] for row in rows] == days.tolist()
    assert [row["size"] for row in read(path, datetime="size")] == MINUTES
    assert "'created_at' is read as numeric, but" in run(path)["warnings"][0]


def test_sparks_int96_times_reach_the_year_9999():
    days = np.array(["9999-12-31", "2024-03-25", "1500-01-01"], "datetime64[us]")
    table = pa.table({"t": days, "y": [0, 1, 0]})
    pq.write_table(table, "t.parquet", use_deprecated_int96_timestamps=True, store_schema=False)
    expected = days.astype("datetime64[m]").astype(int).tolist()
    assert [row["t"] for row in read("t.parquet", datetime="t")] == expected


@pytest.mark.parametrize("form", ["Marketing {} 2024", "Decision {} 2023", "Sunset 3 May 200{}"])
def test_a_word_that_starts_like_a_month_or_a_day_is_none(form):
    names = [form.format(1 + at % 9) for at in range(60)]
    path = write_table("t.csv", {"campaign": names, "y": np.arange(60) % 2})
    for learner in ("srmtds", "hybrid"):
        assert [row["campaign"] for row in read(path, learner=learner)] == names


@pytest.mark.parametrize(("zone", "start"), [("Europe/London", 1300), ("Atlantic/Azores", 0)])
def test_a_place_whose_offset_becomes_0_is_not_refused(zone, start):
    path = write_table("t.csv", {"t": spellings(zone)["offsets"][start:], "y": IN_OFFICE[start:]})
    assert [row["t"] for row in read(path, learner="hybrid", infer_rows=100)] == MINUTES[start:]


def test_londons_winter_is_not_taken_for_utc():
    model = trained_on(LOCAL.dt.tz_localize("America/New_York"))
    in_london = LOCAL.dt.tz_localize("Europe/London")
    assert (model.predict_proba({"t": in_london}) == model.predict_proba({"t": LOCAL})).all()


def test_the_end_of_time_stays_a_time_in_a_zone_ahead_of_utc():
    ends = np.array(["9999-12-31T23:59", "2024-03-25T10:00"] * 30, "datetime64[us]")
    column = pa.array(ends).cast(pa.timestamp("us", "Asia/Tokyo"))
    Model(learner="boosted", trees=1).learn(pa.table({"t": column}), [0, 1] * 30).save("m.srmtds")
    assert state.load("m.srmtds").schema.kinds()["t"] == "datetime"
