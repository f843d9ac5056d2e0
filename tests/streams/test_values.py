"""A value means the same in every spelling."""

import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pytest
from helpers import read, run, write, write_table

from srmtds_parallel import InputError, Model


def numbers(cells, delimiter=",", **settings):
    text = f"x{delimiter}y\n" + "".join(f'"{cell}"{delimiter}a\n' for cell in cells)
    return [row.get("x") for row in read(write("t.csv", text), **settings)]


@pytest.mark.parametrize(
    ("cells", "delimiter", "expected"),
    [
        (
            ["\u221246.2", "1\u00a0065", "2\u202f000\u202f000.5", "1'065"],
            ",",
            [-46.2, 1065, 2e6 + 0.5, 1065],
        ),
        (
            ["1,065.5", "2,000", "\u22121,000,000", "1,23,456.5"],
            ",",
            [1065.5, 2000, -1e6, 123456.5],
        ),
        (["1,065.5", "2,000"], ";", [1065.5, 2000]),
        (["1.065,5", "2.000", "\u221246,2", "1\u00a0065,25"], ";", [1065.5, 2000, -46.2, 1065.25]),
        (["1,065", "2"], ";", [1.065, 2]),
    ],
)
def test_typeset_and_grouped_numbers_are_numbers(cells, delimiter, expected):
    assert numbers(cells, delimiter) == expected


def test_digits_and_commas_in_other_columns_say_nothing_of_the_decimal_mark():
    text = "x;note;rgb;y\n" + "8,600;101,102,103;255,255,255;a\n7,500;fine;128,128,128;b\n" * 9
    assert read(write("t.csv", text))[0] == {
        "x": 8.6,
        "note": "101,102,103",
        "rgb": "255,255,255",
        None: "a",
    }


def test_a_few_round_amounts_are_numbers():
    assert numbers(["250,000", "1,000,000"] * 20) == [250e3, 1e6] * 20


def test_a_few_values_of_digits_and_commas_are_numbers_if_a_flag_or_the_model_says_so(caplog):
    cells, amounts = ["250,125", "1,234,567"] * 20, [250_125, 1_234_567] * 20
    assert numbers(cells) == cells
    assert "is read as categories (see --numeric)" in caplog.text
    assert numbers(cells, numeric="x") == amounts
    run(write_table("plain.csv", {"x": amounts, "y": ["a"] * 40}), save="m.srmtds")
    assert run("plain.csv", test="t.csv")["rows"]["test"] == 40
    assert run("t.csv", from_model="m.srmtds", test_fraction=0)["rows"]["train"] == 40


def test_they_are_numbers_after_the_first_rows_too():
    assert numbers(["1", "2", "\u22123", "1,065.5"], infer_rows=1) == [1, 2, -3, 1065.5]


def test_one_comma_before_three_digits_is_a_question_that_decimal_answers():
    with pytest.raises(InputError, match=r"'1,065'.*--decimal"):
        numbers(["1,065", "7"])
    assert numbers(["1,065", "7"], decimal="point") == [1065, 7]
    assert numbers(["1,065", "7"], decimal="comma") == [1.065, 7]


@pytest.mark.parametrize(
    "text",
    [
        "x,spam\n1,spam\n2,ham\n,spam\n3,spam\n",
        "2019,2020,spam\n" + "5,6,spam\n7,8,ham\n" * 20,
        "colour,spam\n" + "red,spam\nblue,ham\n" * 20,
    ],
)
def test_a_label_that_is_also_its_heading_is_a_label(text):
    rows = read(write("t.csv", text), header=True if text[0] == "2" else None)
    assert [row[None] for row in rows] == [line.split(",")[-1] for line in text.splitlines()[1:]]


def test_a_header_that_is_repeated_among_such_labels_is_still_found():
    rows = read(write("t.csv", "x,spam\n1,spam\n2,ham\n3,ham\n" * 9), on_bad_rows="skip")
    assert rows.count(None) == 8


@pytest.mark.parametrize("learned", [["True", "False"], ["1", "0"]])
@pytest.mark.parametrize("asked", [["TRUE", "false"], ["1.0", "0"]])
def test_booleans_are_one_and_zero_as_attributes_and_as_labels(learned, asked):
    train, test = (
        write_table(f"{at}.csv", {"b": words * 30, "y": words * 30})
        for at, words in enumerate([learned, asked])
    )
    assert run(train, test=test)["vote"]["errors"] == 0
    report = run("*.csv")
    assert (report["schema"]["classes"], report["vote"]["errors"]) == (learned, 0)


def test_a_code_that_lost_its_spelling_in_a_typed_format_is_recognised():
    codes = ["007", "0.50", "1.1", "1.10"]
    run(
        write_table("t.csv", {"c": codes * 20, "y": list("pqrs") * 20}),
        nominal="c",
        save="m.srmtds",
    )
    model = Model.load("m.srmtds")
    assert model.predict({"c": [7, 0.5, 1.1]}).tolist() == list("pqr")
    assert model.predict({"c": codes}).tolist() == list("pqrs")


def test_names_that_collide_stay_apart_and_an_exact_match_wins():
    train = write("t.csv", "C,c,y\n" + "1,p,a\n2,q,b\n" * 20)
    assert read(train)[0] == {"C": 1, "c": "p", None: "a"}
    assert run(train, test=write("u.csv", "c,Y,C\nq,b,2\n"))["vote"]["errors"] == 0
    assert run(train, ignore="c")["schema"]["ignored"] == ["c"]
    with pytest.raises(InputError, match="lacks the column 'C'"):
        run(train, test=write("u.csv", "c,y\nq,b\n"))


def test_parquets_bytes_are_text_and_its_integer_categories_are_categories(caplog):
    frame = pd.DataFrame(
        {"zip": pd.Categorical([10, 20]), "raw": [b"\xff", b"a"], "y": [b"p", b"q"]}
    )
    frame.to_parquet("pandas.parquet")
    pyarrow.parquet.write_table(
        pa.Table.from_pandas(frame).replace_schema_metadata(), "arrow.parquet"
    )
    for path in ("pandas.parquet", "arrow.parquet"):
        assert read(path) == [{"zip": "10", None: "p"}, {"zip": "20", None: "q"}]
    assert "column 'raw' holds" in caplog.text


def test_a_question_mark_is_missing_in_formats_without_quotes():
    pd.DataFrame({"c": ["?", "p"], "y": ["a", "b"]}).to_parquet("t.parquet")
    assert read("t.parquet")[0] == read(write("t.jsonl", '{"c": "?", "y": "a"}'))[0] == {None: "a"}


def test_a_target_that_turns_out_continuous_after_the_first_rows_gets_a_warning():
    rates = [0] * 1000 + [n / 316 for n in range(316)]
    report = run(write_table("t.csv", {"x": [1, 2] * 658, "rate": rates}))
    assert sum("'rate' looks continuous" in warning for warning in report["warnings"]) == 1


@pytest.mark.parametrize("order", [1, -1])
def test_libsvm_files_that_count_from_different_starts_get_a_warning(order):
    one, zero = (write(f"{n}.svm", f"a {n}:1 {n + 1}:2\nb {n}:2\n" * 9) for n in (1, 0))
    train, test = [one, zero][::order]
    assert any("count its indexes from" in text for text in run(train, test=test)["warnings"])
    assert any("count its indexes from" in text for text in run("*.svm")["warnings"])
    assert not any(
        "indexes" in text for text in run(zero, test=write("t.txt.svm", "a 1:2\n"))["warnings"]
    )
