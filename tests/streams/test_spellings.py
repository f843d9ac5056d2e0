"""Prices, durations, codes and identifiers, as people and programs write them."""

import datetime
import uuid

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from helpers import in_process, read, run, write, write_table

from srmtds_parallel import InputError, Model
from srmtds_parallel.model import state

RANDOM = np.random.default_rng(0)
AMOUNTS = RANDOM.uniform(-3000, 3000, 60).round(2)
Y = np.arange(60) % 2


def column(cells, name="v", delimiter=",", **settings):
    pd.DataFrame({name: cells, "y": np.arange(len(cells)) % 2}).to_csv(
        "t.csv", index=False, sep=delimiter
    )
    return [row.get(name) for row in read("t.csv", **settings)]


def in_brackets(form):
    return lambda x: form.format(x) if x >= 0 else f"({form.format(-x)})"


@pytest.mark.parametrize(
    "spell",
    [
        "${:.2f}".format,
        "{:.2f} €".format,
        "{:.2f}%".format,
        "USD {:,.2f}".format,
        "{:.2f} kg".format,
        lambda x: f"{'-' * bool(x < 0)}£{abs(x):,.2f}",
        lambda x: f"{abs(x):,.2f}{'-' * bool(x < 0)}",
        in_brackets("{:.2f}"),
        in_brackets("${:,.2f}"),
    ],
)
def test_a_column_with_one_sign_is_its_numbers(spell):
    assert column(list(map(spell, AMOUNTS))) == AMOUNTS.tolist()


def test_whole_amounts_and_decimal_commas_are_read_beside_a_sign():
    wholes = AMOUNTS.round()
    for spell in ("${:,.0f}".format, in_brackets("{:.0f}")):
        assert column(list(map(spell, wholes))) == wholes.tolist()
    in_german = [f"{x:,.2f}\u00a0€".translate(str.maketrans(",.", ".,")) for x in AMOUNTS]
    assert column(in_german, delimiter=";") == AMOUNTS.tolist()


@pytest.mark.parametrize("delimiter", [",", ";"])
def test_a_point_groups_digits_in_a_column_of_decimal_commas(delimiter):
    cells, numbers = ["550,50 €", "3.000,50 €", "12,99 €", "3.000 €"], [550.5, 3000.5, 12.99, 3000]
    frame = pd.DataFrame({"v": cells * 50, "z": 0.25, "y": [0, 1] * 100})
    frame.to_csv("t.csv", index=False, sep=delimiter)
    assert [row["v"] for row in read("t.csv")] == numbers * 50
    model = Model(n_min=20).learn(frame[["v"]], frame["y"])
    assert [model.predict({"v": cell})[0] for cell in [*cells, 3000.0]] == [0, 1, 0, 1, 1]


def test_a_name_such_as_mobile_makes_no_code_of_an_amount():
    amounts, phones = np.abs(AMOUNTS).round().astype(int), RANDOM.integers(10**9, 10**10, 60)
    assert column(amounts, name="revenue_mobile", learner="hybrid") == amounts.tolist()
    run(write_table("t.csv", {"Phone": phones, "y": Y}), learner="hybrid", save="m.srmtds")
    assert state.load("m.srmtds").schema.kinds()["Phone"] == "hashed"


@pytest.mark.parametrize("infer_rows", [30, 1000])
def test_another_currency_is_a_bad_row(infer_rows):
    with pytest.raises(InputError, match=r"line 52: column 'v' holds numbers in \$, .*'€5'"):
        column([f"${x}" for x in AMOUNTS[:50]] + ["€5"], infer_rows=infer_rows)


def test_prices_as_the_target_are_numbers_in_every_route():
    x = RANDOM.uniform(1, 30, 400)
    prices = [f"${2 * each:.2f}" for each in x]
    report = run(write_table("t.csv", {"x": x, "price": prices}), save="m.srmtds")
    assert report["settings"]["task"] == "regression"
    assert report["metrics"]["rmse"] < 3
    assert Model(task="regression").learn({"x": x}, prices).predict({"x": 10}) == pytest.approx(
        20, 0.2
    )
    assert in_process("evaluate", "m.srmtds", "t.csv", "--workers", "0").stdout


def test_a_run_that_skipped_every_row_says_why():
    path = write_table("t.csv", {"price": [f"{n}k" for n in range(60)], "y": Y})
    with pytest.raises(InputError, match=r"60 could not be read.*line 2: column 'price'"):
        run(path, on_bad_rows="skip")


@pytest.mark.parametrize("n_rows", [1, 60])
def test_python_refuses_numbers_that_it_cannot_read_in_any_batch(n_rows):
    with pytest.raises(InputError, match="row 1: column 'v' holds numbers, but here has '1,000'"):
        Model().learn({"v": [f"{1000 + 7 * n:,}" for n in range(n_rows)]}, Y[:n_rows])


@pytest.mark.parametrize("word", ["-", "unknown", "\u2014", "Missing"])
def test_a_placeholder_among_numbers_is_missing_with_a_warning(word):
    cells = [word if at % 3 == 0 else x for at, x in enumerate(AMOUNTS)]
    assert column(cells) == [None if x is word else x for x in cells]
    assert f"{word!r} counts as missing" in run("t.csv")["warnings"][0]


def test_a_duration_is_its_seconds_in_every_spelling():
    seconds = [0.5, 59, 86_400, 300_000.25, -7200]
    spans = pd.to_timedelta(seconds, "s")
    assert column(spans) == seconds
    assert column([span.isoformat() for span in spans]) == seconds
    frame = pd.DataFrame({"v": spans, "y": Y[:5]})
    frame.to_parquet("t.parquet")
    assert [row["v"] for row in read("t.parquet")] == seconds
    waits = [datetime.timedelta(minutes=n) for n in RANDOM.integers(100, size=400).tolist()]
    model = Model().learn({"v": waits}, [wait.seconds > 3000 for wait in waits])
    asked = [{"v": datetime.timedelta(minutes=90)}, {"v": np.timedelta64(5, "m")}, {"v": 5400}]
    assert model.predict(asked).tolist() == [True, False, True]


@pytest.mark.parametrize("delimiter", [",", ";"])
@pytest.mark.parametrize("form", ["192.168.100.{}", "10.0.{0}.{0}"])
def test_addresses_are_categories_without_a_warning(form, delimiter):
    hosts = [form.format(host) for host in RANDOM.choice([7, 64, *range(100, 120)], 300)]
    assert column(hosts, delimiter=delimiter) == hosts
    assert not [each for each in run("t.csv")["warnings"] if "numbers" in each]


@pytest.mark.parametrize("odd", ["K1A 0B1", "SW1A", "12345-6789"])
@pytest.mark.parametrize("name", ["postcode", "area"])
def test_postcodes_of_which_a_few_are_no_numbers_are_categories(name, odd):
    codes = [odd if at % 50 == 7 else str(10_000 + 811 * (at * 7 % 40)) for at in range(300)]
    assert column(codes, name) == codes


def test_leading_zeros_make_codes_only_under_the_name_of_a_thing():
    padded = [f"{n:06}" for n in RANDOM.integers(30, size=200) * 7919]
    assert column(padded, "zip") == padded
    assert column(padded, "cents") == list(map(int, padded))


def test_codes_that_end_in_a_letter_are_no_numbers_with_a_unit():
    seats = [f"{at % 25}{'AAAAAAB'[at % 7]}" for at in range(200)]
    assert column(seats) == seats


def test_a_slip_in_an_amount_is_still_a_bad_row():
    with pytest.raises(InputError, match="here has '5000x'"):
        column([*RANDOM.integers(10_000, 99_999, 60).tolist(), "5000x"])


IDS = 10**18 + 7 * RANDOM.integers(300, size=3000)
IS_GOOD = (RANDOM.random(2100) < 0.5)[IDS - 10**18]


@pytest.mark.parametrize("learner", ["hybrid", "srmtds"])
def test_close_integers_over_2_to_the_53_stay_apart(learner):
    for rows in (pd.DataFrame({"ref": IDS}), IDS[:, None]):
        assert np.mean(Model(learner=learner).learn(rows, IS_GOOD).predict(rows) == IS_GOOD) > 0.95


@pytest.mark.parametrize("learner", ["hybrid", "srmtds"])
def test_identifiers_that_floats_have_rounded_are_refused(learner):
    cause = "column 'ref' holds identifiers, but as floats"
    model, rounded = Model(learner=learner).learn({"ref": IDS}, IS_GOOD), IDS.astype(float)
    for asked in (pd.DataFrame({"ref": rounded}), {"ref": rounded[0]}, {"ref": "1.00001E+18"}):
        with pytest.raises(InputError, match=cause):
            model.predict(asked)
    with pytest.raises(InputError, match=f"{cause}.*Int64"):
        Model(learner=learner).learn({"ref": rounded}, IS_GOOD)
    with pytest.raises(InputError, match=f"line 2: {cause}"):
        run(write_table("t.csv", {"ref": rounded, "y": IS_GOOD}), learner=learner)


def test_large_measurements_are_numbers():
    masses = RANDOM.uniform(1e17, 1e19, 60)
    assert column(masses, learner="hybrid") == masses.tolist()


@pytest.mark.parametrize("typed", [True, False])
def test_parquet_uuids_are_their_usual_text(typed):
    if typed:
        pytest.importorskip("pyarrow", "18", "older versions cannot write the type")
    ids = [uuid.UUID(int=(at % 6 + 1) * 7**40) for at in range(60)]
    stored = pa.array([each.bytes for each in ids], pa.binary(16))
    stored = pa.ExtensionArray.from_storage(pa.uuid(), stored) if typed else stored
    pq.write_table(pa.table({"key": stored, "y": Y}), "t.parquet")
    assert [row["key"] for row in read("t.parquet")] == list(map(str, ids))
    run("t.parquet", save="m.srmtds")
    lines = in_process("predict", "m.srmtds", "t.parquet", "--keep", "key").stdout.splitlines()
    assert [line.split(",")[0] for line in lines[1:]] == list(map(str, ids))


def test_a_name_that_stands_twice_gives_two_columns():
    names, row = ["x", "x", "x.1", "x", "y"], [1, 2, 3, 4, "a"]
    pd.DataFrame([row] * 30, columns=names).to_excel("t.xlsx", index=False)
    write("t.csv", "x,x,x.1,x,y\n" + "1,2,3,4,a\n" * 30)
    for path in ("t.csv", "t.xlsx"):
        assert read(path)[0] == {"x": 1, "x.2": 2, "x.1": 3, "x.3": 4, None: "a"}
    assert "'x.2', 'x.3'" in run("t.csv", ignore="x.2")["warnings"][0]
    assert Model().learn(pd.DataFrame([row] * 30, columns=names)).attributes[1] == "x.2"


def test_durations_that_look_like_times_of_day_are_seconds_where_something_says_so():
    spans = [datetime.timedelta(seconds=n) for n in RANDOM.integers(80_000, size=60).tolist()]
    cells, seconds = list(map(str, spans)), [span.total_seconds() for span in spans]
    assert column(cells, "Call duration") == column(cells, numeric="v") == seconds
    assert column([*cells, "1 day, 0:00:05"]) == [*seconds, 86_405]
    assert column(["99:15", "0:07.5"] * 20) == [5955, 7.5] * 20
    assert column(cells, learner="hybrid") != seconds


@pytest.mark.parametrize("form", ["${:,.2f}", "{:.1f}%", "{:.2f} €", "{:,.2f}", "{:.0f} kg"])
def test_one_row_of_written_numbers_is_read_quickly_and_as_a_column_is(form, monkeypatch):
    cells = [*map(form.format, np.abs(AMOUNTS)), "N/A", form.format(-5).replace("$-", "-$"), ""]
    model = Model(n_min=20).learn({"v": cells}, [*(np.abs(AMOUNTS) > 1500), True, False, True])
    expected = model.predict_proba({"v": cells})
    monkeypatch.setattr("srmtds_parallel.model.frozen.FrameReader", None)
    assert (np.vstack([model.predict_proba({"v": cell}) for cell in cells]) == expected).all()


def test_a_warning_on_reading_is_given_once(caplog):
    model = Model().learn({"v": AMOUNTS}, Y)
    for _ in range(3):
        model.learn({"v": "-"}, 0).predict({"v": "-"})
    assert caplog.messages == ["column 'v' holds numbers, so '-' counts as missing"]


def test_a_class_that_may_mean_no_label_gets_a_warning():
    report = run(write_table("t.csv", {"x": AMOUNTS, "y": ["yes", "no", "N/A"] * 20}))
    assert "has 'N/A', which is learned as a class" in report["warnings"][0]
