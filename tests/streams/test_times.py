import datetime as dt
import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from helpers import other_warnings, read, run, write, write_table
from hypothesis import given
from hypothesis import strategies as st

from srmtds_parallel import InputError, Model
from srmtds_parallel.model import state
from srmtds_parallel.streams.columns.times import read_times
from srmtds_parallel.streams.rows import UNDATED
from srmtds_parallel.streams.values import Notation
from srmtds_parallel.support.signals import DeferredSignals

AMBIGUOUS = "has ambiguous dates"


def minutes(*parts):
    return (dt.datetime(*parts) - dt.datetime(1970, 1, 1)) // dt.timedelta(minutes=1)


def times(*values, order=None):
    found = read_times(pa.array(values), Notation(), order)
    assert found.bad is None
    return found.minutes.tolist()


@pytest.mark.parametrize(
    "value",
    [
        *("2024-03-25T14:05:09", "2024-03-25 14:05", " 2024-03-25T14:05:59.999999999 "),
        *("2024-03-25T14:05:09Z", "2024-03-25T16:05:09+02:00", "2024-03-25 08:35:09,5-0530"),
        *("2024-03-26T01:05+11", "2024-03-25 14:05:09 UTC", "20240325T140509Z", "2024-W13-1T14:05"),
        *("2024-03-25T15:05:09+01:00[Europe/Paris]", "2024/3/25 14:05", "25/03/2024 14:05"),
        *("25.03.2024, 14:05", "3/25/2024 2:05 PM", "3/25/24 2:05:09 p.m.", "25-Mar-24 14:05"),
        *("March 25th, 2024 at 2:05pm", "25 MARCH 2024 14:05", "Mon, 25 Mar 2024 14:05:09 GMT"),
        *("25/Mar/2024:07:05:09 -0700", "25MAR2024:14:05:09", "1711375509", "1711375509000"),
        *(1711375509, 1711375509.5, 1711375509 * 10**3, 1711375509 * 10**6, 1711375509 * 10**9),
        *("20240325T1405", "2024-03-25 1405", "Mon Mar 25 14:05:09 2024", "25 Mar 24 14:05"),
        *("Mon Mar 25 14:05:09 UTC 2024", "Mon Mar 25 15:05:09 +0100 2024"),
        *("[25/Mar/2024:14:05:09 +0000]", "2024-03-25 15:05:09 +0100 CET", "14:05 25/03/2024"),
        *("Mon Mar 25 2024 15:05:09 GMT+0100 (Central European Time)", "2024年3月25日 14:05"),
        *("2024-03-25 14:05:09 Europe/London", "25-Mar-24 02.05.09.000000 PM"),
        *("2024-03-25-14.05.09", "25.03.2024 14.05", "2024/03/25 3:05:09 PM GMT+1"),
        "2024-03-25 19:35 UTC+5:30",
        *(202403251405, 20240325140509, dt.datetime(2024, 3, 25, 14, 5, 9)),
        dt.datetime(2024, 3, 25, 15, 5, tzinfo=dt.timezone(dt.timedelta(hours=1))),
    ],
    ids=repr,
)
def test_every_spelling_of_a_moment_is_that_moment(value):
    assert times(value) == [minutes(2024, 3, 25, 14, 5)]


def test_days_and_times_of_day_are_read_alone():
    for day in ("1965-03-25", "25/3/1965", "19650325", 19650325, dt.date(1965, 3, 25)):
        assert times(day) == [minutes(1965, 3, 25)]
    assert times("1965-03-25 905", "1965-03-25 130") == [
        minutes(1965, 3, 25, *at) for at in ((9, 5), (1, 30))
    ]
    assert times("1965-03") == [minutes(1965, 3, 1)]
    for time in ("00:05", "0:05:09", "12:05 AM", dt.time(0, 5, 9)):
        assert times(time) == [UNDATED + 5]


@given(st.datetimes(), st.sampled_from(["", "Z", "+01:00", "-0930", "+05"]), st.integers(10, 26))
def test_a_cell_is_read_alike_whatever_the_other_cells_are(moment, zone, length):
    text = moment.isoformat(timespec="microseconds")[:length]
    text += zone if length in (13, 16) or length > 18 else ""
    alone, mixed = (read_times(pa.array(cells), Notation()) for cells in ([text], [text, "?"]))
    np.testing.assert_array_equal(alone.minutes[0], mixed.minutes[0])


@pytest.mark.parametrize(
    "value",
    [
        "2023-02-29",
        "31/04/2024",
        "2024-01-01 25:00",
        "13:00 PM",
        "12:60",
        "2024-03-25 45",
        "soon",
        "mon",
        "20240230",
        "09:00-10:00",
        "20240301-0007",
    ],
)
def test_what_is_no_time_is_a_bad_row_with_its_line(value):
    path = write("d.csv", f"at,y\n2024-01-01,a\nNaT,b\n{value},a\n")
    with pytest.raises(
        InputError, match=rf"line 4: column 'at' holds times, but here has '{value}'"
    ):
        read(path, datetime="at")
    assert read(path, datetime="at", on_bad_rows="skip")[1:] == [{None: "b"}, None]


def test_an_ambiguous_date_gives_only_its_time_until_one_settles_the_order():
    cells = ["01/02/2024 05:00", "02/02/2024 05:00", "13/02/2024 05:00", "01/03/2024 05:00"]
    later = [minutes(2024, 2, 2, 5), minutes(2024, 2, 13, 5), minutes(2024, 3, 1, 5)]
    assert times(*cells) == [UNDATED + 300, *later]
    assert times(*cells, order="day-first") == [minutes(2024, 2, 1, 5), *later]
    assert times("24-03-25", order="year-first") == [minutes(2024, 3, 25)]
    assert times("24-03-25") == [UNDATED]


def weekend_rows(spelling, n_days=60):
    moments = pd.date_range("2024-01-01", periods=24 * n_days, freq="h")
    return {"at": list(moments.strftime(spelling)), "y": list(moments.day_of_week >= 5)}


@pytest.mark.parametrize(("spelling", "order"), [("%d/%m", "day-first"), ("%m/%d", "month-first")])
def test_the_order_is_found_reported_and_kept_by_the_model(spelling, order):
    how = {"learner": "boosted", "trees": 1, "save": "m.srmtds"}
    iso = run(write_table("iso.csv", weekend_rows("%Y-%m-%dT%H:%M")), **how)
    report = run(write_table("d.csv", weekend_rows(f"{spelling}/%Y %H:%M")), **how)
    assert report["metrics"] == iso["metrics"]
    assert report["metrics"]["accuracy"] > 0.98
    assert report["schema"]["attributes"] == [
        {"name": "at", "kind": "datetime", "date_order": order}
    ]
    assert not report["warnings"]
    saturday = dt.datetime(2024, 2, 3, 12).strftime(f"{spelling}/%Y %H:%M")
    assert Model.load("m.srmtds").predict({"at": saturday}).tolist() == ["True"]


def test_dates_that_stay_ambiguous_get_a_message_that_names_the_flag():
    path = write_table("d.csv", weekend_rows("%d/%m/%Y %H:%M", n_days=12))
    [warning] = other_warnings(run(path, learner="boosted", shuffle=True))
    assert AMBIGUOUS in warning
    assert "--date-order" in warning
    [warning] = other_warnings(run(path, learner="boosted", shuffle=True, date_order="day-first"))
    assert "the rows are in order of 'at', and --shuffle" in warning


def test_the_order_settles_on_the_same_row_in_any_batches():
    rows = pd.DataFrame(weekend_rows("%d/%m/%Y %H:%M", n_days=25))
    whole, parts = (Model(learner="adaptive", datetime="at") for _ in range(2))
    whole.learn(rows)
    for start in range(0, len(rows), 70):
        parts.learn(rows[start : start + 70])
    np.testing.assert_array_equal(whole.predict_proba(rows), parts.predict_proba(rows))


def test_a_date_in_the_other_order_is_refused():
    path = write("d.csv", "at,y\n13/01/2024,a\n01/13/2024,b\n")
    with pytest.raises(InputError, match=r"line 3: .* day-first dates, .*'01/13/2024'.*date-order"):
        read(path, datetime="at")


def test_typed_columns_of_every_format_give_the_same_times():
    moments = pd.date_range("2024-01-02 03:04", periods=30, freq="7h")
    frame = pd.DataFrame({"at": moments, "y": ["a", "b"] * 15})
    expected = [minutes(2024, 1, 2, 3, 4) + 420 * row for row in range(30)]
    frame.to_excel("d.xlsx", index=False)
    frame.to_csv("d.csv", index=False)
    frame.to_json("d.jsonl", orient="records", lines=True, date_format="iso")
    zoned = frame.assign(at=moments.tz_localize("Asia/Tokyo"))
    pq.write_table(pa.Table.from_pandas(zoned, preserve_index=False), "d.parquet")
    rows = "".join(f"'{moment:%d/%m/%Y %H:%M}',a\n" for moment in moments)
    header = '@relation r\n@attribute at date "dd/MM/yyyy HH:mm"\n@attribute y {a}\n@data\n'
    write("d.arff", header + rows)
    seconds = [json.dumps({"at": 60 * time, "y": "a"}) for time in expected]
    write("epoch.jsonl", "\n".join(seconds))
    for path in ("d.xlsx", "d.csv", "d.jsonl", "d.parquet", "d.arff", "epoch.jsonl"):
        assert [row["at"] for row in read(path, learner="hybrid")] == expected, path


def test_small_numbers_that_are_named_as_times_get_a_warning():
    path = write_table("d.csv", {"at": np.arange(5000, 5050), "y": ["a", "b"] * 25})
    assert "taken as seconds since 1970" in run(path, datetime="at")["warnings"][0]


def test_a_system_logs_dates_without_a_year_give_their_time_of_day_and_a_warning():
    assert times("Mar 25 14:05:09", "Mar  5 16:15", "25 Mar 00:07") == [
        UNDATED + minute for minute in (845, 975, 7)
    ]
    path = write_table("d.csv", weekend_rows("%b %d %H:%M:%S"))
    assert "without a year" in run(path, learner="boosted", trees=1)["warnings"][0]


def test_an_order_is_saved_only_once_its_row_has_been_reached():
    path = write_table("d.csv", weekend_rows("%d/%m/%Y %H:%M"))  # The 13th starts on row 289.
    for n_rows, orders in ((288, {}), (289, {"at": "day-first"})):
        run(path, datetime="at", infer_rows=50, max_rows=n_rows, save="m.srmtds")
        assert state.load("m.srmtds").schema.header.date_orders == orders


def test_an_interrupted_model_forgets_an_order_that_it_did_not_reach(monkeypatch):
    def interrupt(_):
        raise KeyboardInterrupt

    rows = pd.DataFrame({"at": ["01/02/2024 05:00"] * 20_000 + ["13/02/2024 05:00"]})
    model = Model(datetime="at")
    with monkeypatch.context() as patch:
        patch.setattr(DeferredSignals, "deliver", interrupt)
        with pytest.raises(KeyboardInterrupt):
            model.learn(rows, np.arange(20_001) % 2)
    model.save("m.srmtds")
    assert 0 < model.rows_learned < 20_000
    assert state.load("m.srmtds").schema.header.date_orders == {}


def test_dates_with_hours_are_read_as_such_only_when_that_is_stated():
    path = write_table("d.csv", weekend_rows("%Y%m%d%H"))
    assert "--date-order year-first" in run(path, datetime="at")["warnings"][0]
    assert read(path, datetime="at", date_order="year-first")[5]["at"] == minutes(2024, 1, 1, 5)
    assert times(2024010105, order="year-first") == [minutes(2024, 1, 1, 5)]


@pytest.mark.parametrize(
    ("spell", "notice"),
    [
        (lambda at: "not yet" if at.hour < 4 else str(at), "most of its cells are times"),
        (lambda at: f"{at.day} de enero de 2024 {at:%H:%M}", "a spelling that is not known"),
        (lambda at: int(at.timestamp()), "its numbers may be times"),
    ],
)
def test_a_column_that_may_hold_times_gets_a_notice(spell, notice):
    moments = pd.date_range("2024-01-01", periods=200, freq="h")
    path = write_table("d.csv", {"x": list(map(spell, moments)), "y": moments.hour % 2})
    assert notice in run(path, learner="boosted", trees=1)["warnings"][0]


@pytest.mark.parametrize(
    ("spelling", "order"), [("%d%m%Y", "day-first"), ("%m%d%Y", "month-first")]
)
def test_dates_of_digits_alone_are_read_in_a_stated_order(spelling, order):
    path = write_table("d.csv", weekend_rows(spelling, n_days=18))
    assert "--date-order" in run(path, datetime="at")["warnings"][0]
    path = write_table("d.csv", weekend_rows(spelling))
    found = [row["at"] for row in read(path, datetime="at", date_order=order)]
    assert found[::24] == [minutes(2024, 1, 1) + 1440 * day for day in range(60)]
    assert times(20121012, 1711375509, order=order) == times(20121012, 1711375509)


def test_short_dates_with_hours_get_a_warning():
    path = write_table("d.csv", weekend_rows("%y%m%d%H"))
    assert "taken as seconds since 1970" in run(path, datetime="at")["warnings"][0]


def test_a_short_year_is_taken_to_come_last_only_if_the_rows_bear_that_out():
    def warnings(spelling, n_days, **settings):
        path = write_table("d.csv", weekend_rows(f"{spelling} %H:%M", n_days))
        return run(path, datetime="at", **settings)["warnings"]

    assert not warnings("%d/%m/%y", 60)
    assert not warnings("%m/%d/%y", 60)
    assert not warnings("%y/%m/%d", 60, date_order="year-first")
    assert "may come first or last" in warnings("%y/%m/%d", 1)[0]
    with pytest.raises(InputError, match="Pass --date-order year-first or day-first"):
        warnings("%y/%m/%d", 60)


def test_a_model_keeps_an_order_that_was_stated_in_training_or_on_loading():
    iso, other = (weekend_rows(f"{each} %H:%M")["at"] for each in ("%Y-%m-%d", "%d/%m/%Y"))
    path = write_table("d.csv", weekend_rows("%Y-%m-%d %H:%M"))
    run(path, learner="boosted", trees=1, save="m.srmtds")
    model = Model.load("m.srmtds", date_order="day-first")
    model.save("m.srmtds")
    run(path, learner="boosted", trees=1, save="stated.srmtds", date_order="day-first")
    for each in (model, Model.load("m.srmtds"), Model.load("stated.srmtds")):
        np.testing.assert_array_equal(*(each.predict_proba({"at": at}) for at in (iso, other)))


def test_dates_whose_times_are_all_bad_are_bad_rows():
    with pytest.raises(InputError, match="line 2"):
        run(write("d.csv", "at,y\n25/03/24 13:05 PM,a\n26/03/24 14:05 PM,b\n"), datetime="at")
