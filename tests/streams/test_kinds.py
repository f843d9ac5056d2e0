import numpy as np
import pytest
from helpers import errors, read, run, write, write_table

from srmtds_parallel.errors import InputError

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=300).round(3)
LABELS = np.where(X > 0, "high", "low")


def table(**columns):
    return write_table("t.csv", {"x": X} | columns | {"label": LABELS})


def kinds(report):
    return {attribute["name"]: attribute["kind"] for attribute in report["schema"]["attributes"]}


def says(report, text):
    return any(text in warning for warning in report["warnings"])


@pytest.mark.parametrize("odd", ["12 kg", '"1,234"', "(3)"])
@pytest.mark.parametrize("row", [0, 250])
@pytest.mark.parametrize("infer_rows", [100, 1000])
def test_a_word_among_numbers_is_an_error_or_a_counted_skip(odd, row, infer_rows):
    path = table(mass=[odd if i == row else x for i, x in enumerate(X)])
    with pytest.raises(InputError) as caught:
        run(path, infer_rows=infer_rows)
    assert f"t.csv, line {row + 2}: column 'mass'" in str(caught.value)
    assert odd.strip('"') in str(caught.value)
    report = run(path, on_bad_rows="skip", infer_rows=infer_rows)
    assert (report["rows"]["skipped"], kinds(report)["mass"]) == (1, "numeric")


@pytest.mark.parametrize("form", ['"{:,.0f}"', "{:.0f}k"])
def test_numbers_that_can_be_read_in_two_ways_do_not_become_categories(form):
    with pytest.raises(InputError, match="line 2: column 'price'"):
        run(table(price=[form.format(5000 + 900 * x) for x in X]))


def test_a_few_distinct_values_are_categories_with_a_notice():
    report = run(table(children=["1", "2", "3", "more"] * 75))
    assert kinds(report)["children"] == "nominal"
    assert says(report, "'children' has numbers beside 'more'")


def test_ids_timestamps_and_free_text_are_left_out_with_a_notice():
    columns = {
        "user_id": RANDOM.permutation(10**5)[:300],
        "row": range(300),
        "code": [f"A-{i:x}" for i in range(300)],
        "day": [f"2024-03-{1 + i % 28:02} 10:00" for i in range(300)],
        "note": [f"it was the {i // 2 * 2 + i % 3} of them" for i in range(300)],
    }
    report = run(table(**columns))
    assert report["schema"]["ignored"] == list(columns)
    assert all(says(report, f"column '{name}'") for name in columns)
    assert kinds(run("t.csv", numeric="row", nominal="day")).keys() == {"x", "row", "day"}


def test_integers_may_have_gaps_and_a_late_fraction():
    text = "n,label\n" + "1,a\n,b\n" * 50_000 + "1.5,a\n"
    rows = read(write("t.csv", text))
    assert rows[-2:] == [{None: "b"}, {"n": 1.5, None: "a"}]


@pytest.mark.parametrize(("value", "kind"), [("3", "numeric"), ("red", "nominal")])
def test_a_column_that_is_empty_at_first_takes_the_kind_of_its_first_value(value, kind):
    report = run(table(late=[""] * 200 + [value] * 100, never=[""] * 300), infer_rows=50)
    assert kinds(report) == {"x": "numeric", "late": kind}
    assert report["missing"]["late"] == 200
    assert says(report, "left out: 'never'")


def test_rows_without_a_label_are_skipped_and_counted():
    report = run(write("t.csv", "x,label\n" + "1,a\n2,\n3,?\n4,b\n" * 20))
    assert report["rows"]["skipped"] == 40
    assert says(report, "skipped 40 rows without a label")


def test_numbers_are_classes_and_1_is_1_point_0():
    report = run(write("t.csv", "x,label\n" + "5,1\n6,2\n7,1.0\n8,2.000e+00\n" * 20))
    assert sorted(report["schema"]["classes"]) == ["1", "2"]


def test_spellings_that_differ_by_case_or_a_period_get_a_warning():
    report = run(write("t.csv", "town,label\n" + "Bern,yes\nbern,yes.\nRome,no\n" * 20))
    assert says(report, "'Bern'")
    assert says(report, "'bern'")
    assert says(report, "'yes.'")


def test_a_test_file_is_matched_by_name_and_takes_its_kinds_from_training():
    zones = np.where(X > 1, "7", "far")
    train = table(zone=zones)
    labels = [label.upper() + "." for label in LABELS]
    other = {"extra": X, "LABEL": labels, "Zone": zones, "X": X}
    assert errors(run(train, test=write_table("u.csv", other))) == errors(run(train, test=train))
    with pytest.raises(InputError, match=r"u.csv lacks the column 'zone'"):
        run(train, test=write_table("u.csv", {"x": X, "label": LABELS}))


def test_a_last_column_that_looks_wrong_gets_a_warning():
    flags = (X > 1).astype(int)
    for name in ("Class", "species"):
        report = run(write_table("t.csv", {name: LABELS, "x": X, "flag": flags}))
        assert says(report, f"the last column, 'flag'; --target names another, perhaps '{name}'")


@pytest.mark.parametrize(
    ("column", "fault"), [(X, "is continuous"), ([f"n{i}" for i in range(300)], "nearly every row")]
)
def test_a_target_that_is_no_class_is_refused(column, fault):
    with pytest.raises(InputError, match=fault):
        run(write_table("t.csv", {"x": X, "y": column}), task="classification")


def test_too_many_classes_are_refused_and_too_many_categories_are_not():
    n = np.arange(15_000)
    with pytest.raises(InputError, match="more than 1,000 classes"):
        run(write_table("t.csv", {"x": n % 3, "y": n // 10}))
    report = run(write_table("t.csv", {"zip": [f"z{i // 3}" for i in n], "x": n % 2, "y": n % 2}))
    assert says(report, "'zip' has more than 4,096 categories")
    assert report["vote"]["errors"] == 0


def test_nan_among_numeric_labels_is_no_class():
    report = run(write("t.csv", "x,label\n" + "5,0\n6,1\n7,NaN\n" * 20))
    assert (sorted(report["schema"]["classes"]), report["rows"]["skipped"]) == (["0", "1"], 20)


def test_test_rows_that_differ_from_training_get_a_warning():
    train = write("t.csv", "ok,town,x,y\n" + "true,Bern,1,p\nfalse,Bern,1,q\n" * 40)
    report = run(train, test=write("u.jsonl", '{"ok": false, "town": "BERN", "y": "q"}\n'))
    assert report["vote"]["errors"] == 0
    assert says(report, "both 'Bern' and 'BERN'")
    assert says(report, "u.jsonl never has 'x'")


def test_the_first_file_gives_the_target():
    later = write_table("u.csv", {"x": X, "z": X, "label": LABELS})
    assert read(table(), later)[-1] == {"x": X[-1], "z": X[-1], None: LABELS[-1]}
