"""ARFF by Weka's rules."""

import pytest
from helpers import errors, mixed_table, read, run, write, write_table

from srmtds_parallel import InputError

HEADER = "@relation r\n@attribute x numeric\n@attribute c {p,'q r'}\n@attribute y {yes,no}\n@data\n"
ROWS = [{"x": 1, "c": "p", None: "yes"}, {"x": 2, "c": "q r", None: "no"}]


@pytest.mark.parametrize(
    "data",
    [
        "1\tp\tyes\n2\t'q r'\tno\n",
        '1 p yes\n2 , "q r"  no \n',
        "1,p,yes%checked\n2,'q r',no% it's, {3}\n",
        "1,p,yes\n2,q r,no\n",
        "1,p,yes,{5}\n\n2,'q r',no\n",
        "1 p yes {0.5}\n{0 2,1 'q r',2 no}, {2}\n",
    ],
)
def test_separators_comments_and_weights_leave_the_values_alone(data):
    assert read(write("t.arff", HEADER + data)) == ROWS


def test_escapes_count_inside_quotes_only():
    data = r"""1,'a\tb','it\'s\\'
2,"a\nb\101",C:\temp
3,o'clock,'50\%'
"""
    rows = read(write("t.arff", HEADER.replace("x numeric", r"'x\ty' numeric") + data))
    assert [(row["x\ty"], row["c"], row[None]) for row in rows] == [
        (1, "a\tb", "it's\\"),
        (2, "a\nbA", "C:\\temp"),
        (3, "o'clock", "50%"),
    ]


def test_a_percent_sign_that_weka_would_refuse_is_part_of_its_value():
    declared = HEADER.replace("{yes,no}", "{5%,10%}") + "1,p,5% % a note\n"
    assert read(write("t.arff", declared))[0][None] == "5%"
    assert read(write("t.arff", HEADER + "1,5%,yes\n"))[0]["c"] == "5%"


@pytest.mark.parametrize(
    "settings", [{}, {"shuffle": True}, {"prequential": True, "label_delay": 9}]
)
def test_row_weights_weigh_as_a_column_of_weights_does(settings):
    table = mixed_table(600)
    weights = [1 if row < 300 or row % 3 else 9 for row in range(600)]
    path = write_table("t.csv", {"w": weights, "x": table["size"], "y": table["label"]})
    header = "@relation r\n@attribute x numeric\n@attribute y string\n@data\n"
    cells = zip(table["size"], table["label"], weights, strict=True)
    lines = [f"{x},{y}" + ("" if w == 1 else f",{{{w}}}") + "\n" for x, y, w in cells]
    write("0.arff", header + "".join(lines[:300]))
    write("1.arff", header + "".join(lines[300:]))
    found, expected = run("*.arff", **settings), run(path, weight="w", **settings)
    assert (errors(found), found["metrics"]) == (errors(expected), expected["metrics"])
    assert found["metrics"] != run(path, ignore="w", **settings)["metrics"]


def test_a_stray_quote_spoils_one_row():
    path = write("t.arff", HEADER + "1,p,yes\n5,'p,yes\n2,'q r',no\n")
    with pytest.raises(InputError, match="line 7: a quote is never closed"):
        read(path)
    assert read(path, on_bad_rows="skip") == [ROWS[0], None, ROWS[1]]


def test_blanks_part_values_only_where_that_gives_declared_ones():
    header = HEADER.replace("{p,'q r'}", "string")
    rows = read(write("t.arff", header + "5,sale 10%,yes\n5,New York\n"), on_bad_rows="skip")
    assert rows == [{"x": 5, "c": "sale 10%", None: "yes"}, None]


def test_bare_commas_before_a_weighted_row_are_passed_over():
    assert read(write("t.arff", HEADER + "1,p,yes\n,,\n2,'q r',no,{2}\n,,\n")) == ROWS


def test_rows_parted_by_blanks_may_hold_what_rows_parted_by_commas_may():
    header = HEADER.replace("'q r'}", "'q r'} % {colour}")
    data = "1,p,yes\n2,'q r',no\nInfinity,p,no\n3,green,no\n"
    assert read(write("t.arff", header + data.replace(",", " "))) == read(
        write("commas.arff", HEADER + data)
    )
    with pytest.raises(InputError, match="'many'"):
        read(write("t.arff", header + "many p yes\n"))
