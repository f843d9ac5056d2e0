import csv
import io
import subprocess

import pytest
from helpers import read, run, start, write

from srmtds_parallel import InputError

SPARK = 'x,c,y\n1,"5\\" nail, big",a\n2,C:\\new,b\n3,"end\\"",a\n\\N,"a\\\\b",b\n'


def test_backslash_quotes_are_read_with_the_flag_that_the_message_names():
    with pytest.raises(InputError, match=r"line 2: .*--escape-char"):
        read(write("t.csv", SPARK))
    rows = read("t.csv", escape_char="\\")
    assert [row["c"] for row in rows] == ['5" nail, big', "C:\\new", 'end"', "a\\b"]
    assert "x" not in rows[3]


def test_backslash_quotes_that_leave_the_rows_whole_get_a_warning(caplog):
    read(write("t.csv", 'c,y\n"5\\" nail",a\n'))
    assert "--escape-char" in caplog.text


@pytest.mark.parametrize("quoting", [csv.QUOTE_NONE, csv.QUOTE_ALL])
def test_escapes_outside_quotes_and_in_the_header_are_read(quoting):
    words, text = ["a,b", 'c"d', "e\\f", "g\nh"], io.StringIO()
    writer = csv.writer(text, escapechar="\\", doublequote=False, quoting=quoting)
    writer.writerows([['n,"1', "y"], *([word, "p"] for word in words)])
    assert [row['n,"1'] for row in read(write("t.csv", text.getvalue()), escape_char="\\")] == words


@pytest.mark.parametrize("cell", ["p", '"p"', '"p, q"'])
@pytest.mark.parametrize("strays", [[0], [50], [99], [10, 11, 15, 70]], ids=str)
def test_a_stray_quote_spoils_its_own_row_only(strays, cell):
    lines = [f"{i % 7}," + ('"oops' if i in strays else cell) + f",{i % 2}\n" for i in range(100)]
    path = write("t.csv", "x,c,y\n" + "".join(lines))
    with pytest.raises(InputError, match=f"line {strays[0] + 2}: a quote is never closed"):
        read(path)
    assert [i for i, row in enumerate(read(path, on_bad_rows="skip")) if row is None] == strays
    assert run(path, on_bad_rows="skip")["rows"]["skipped"] == len(strays)


@pytest.mark.parametrize("n_lines", [2, 25, 400])
def test_a_cell_of_many_lines_is_no_stray_though_they_look_like_rows(n_lines, caplog):
    note = "Addresses:" + "\n1 Main St, Springfield, IL" * n_lines
    path = write("t.csv", "x,y,note\n" + "1,a,ok\n" * 5 + f'2,b,"{note}"\n1,a,ok\n')
    assert [row["note"] for row in read(path, target="y")] == [*["ok"] * 5, note, "ok"]
    assert f"lines 7 to {7 + n_lines} look like rows" in caplog.text


def test_prose_with_a_comma_on_each_line_is_one_cell_of_a_table_with_two_columns():
    note = "Hello, you\n" * 40 + "bye"
    rows = read(write("t.csv", "note,y\n" + f'"{note}",a\n' * 3))
    assert [row["note"] for row in rows] == [note] * 3


@pytest.mark.slow
def test_a_stray_quote_does_not_stall_a_live_pipe():
    run(write("t.csv", "x,c,y\n" + "1,p,low\n9,p,high\n" * 20), save="m.srmtds")
    with start(
        "predict", "m.srmtds", "-", "--on-bad-rows", "skip", stdin=subprocess.PIPE
    ) as process:
        for lines, answers in [
            ("x,c\n1,p\n", ["prediction", "low"]),
            ('9,"p\n' + "9,p\n" * 30, ['""', *["high"] * 30]),
            ('9,"p\n3\n1,p\n1,p\n', ['""', '""', "low", "low"]),
        ]:
            process.stdin.write(lines)
            process.stdin.flush()
            assert [process.stdout.readline().strip() for _ in answers] == answers
        assert "skipped 3 rows" in process.communicate("")[1]
