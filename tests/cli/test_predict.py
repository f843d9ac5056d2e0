import csv
import io
import json
import subprocess

import pytest
from helpers import (
    errors,
    in_process,
    json_of,
    mixed_table,
    run,
    start,
    write,
    write_table,
)


@pytest.fixture
def model():
    text = "id,x,sky,label\n" + "".join(f"r{i}a,1,sun,out\nr{i}b,9,rain,in\n" for i in range(40))
    run(write("train.csv", text), test_fraction=0, save="m.srmtds")
    return "m.srmtds"


def predict(model, text, *flags):
    done = in_process("predict", model, write("new.csv", text), *flags)
    assert done.returncode == 0, done.stderr
    return list(csv.reader(io.StringIO(done.stdout)))


def test_each_input_row_gets_one_row_and_a_skipped_one_gets_nothing(model):
    text = "Sky,more,X\nrain,a,9\nsun,b,big\n?,?,?\nragged\n\n  \n,,\nsun,c,1\n"
    rows = predict(model, text, "--on-bad-rows", "skip")
    assert rows == [["prediction"], ["in"], [""], ["out"], [""], ["out"], ["out"]]


def test_probabilities_kept_columns_and_one_tree(model):
    header, row = predict(model, "id,x,sky\n007,9,rain\n", "--proba", "--keep", "id,x", "--tree", 2)
    assert header == ["id", "x", "prediction", "p_out", "p_in"]
    assert row[:3] == ["007", "9", "in"]
    assert float(row[3]) + float(row[4]) == pytest.approx(1)


def test_text_that_a_spreadsheet_would_run_stays_text():
    run(write("t.csv", "x,y\n" + "1,=1+1\n2,-1\n3,+\n" * 9), test_fraction=0, save="m.srmtds")
    text = "@note,x\n-2+3,1\n-0.5,2\n@home,3\n"
    rows = predict("m.srmtds", text, "--keep", "@note")
    assert rows == [["'@note", "prediction"], ["'-2+3", "'=1+1"], ["-0.5", "-1"], ["'@home", "+"]]
    assert predict("m.srmtds", text, "--keep", "@note", "--raw")[1] == ["-2+3", "=1+1"]


def test_a_live_pipe_is_answered_row_by_row_and_a_closed_one_quietly(model):
    with start("predict", model, "-", stdin=subprocess.PIPE) as process:
        answers = []
        for line in ("x,sky\n9,rain\n", "1,sun\n", "9,rain\n"):
            process.stdin.write(line)
            process.stdin.flush()
            answers += [process.stdout.readline() for _ in line.splitlines()]
        process.stdout.close()
        process.stdin.write("1,sun\n")
        process.stdin.flush()
        assert (process.wait(20), process.stderr.read()) == (0, "")
    assert answers == ["prediction\n", "in\n", "out\n", "in\n"]


def test_the_output_never_replaces_an_input(model):
    for path in (model, "train.csv"):
        assert (
            "would destroy" in in_process("predict", model, "train.csv", "-o", path, code=2).stderr
        )


def test_evaluate_gives_the_figures_of_the_run():
    train, test = (write_table(f"{seed}.csv", mixed_table(3000, seed)) for seed in (0, 1))
    expected = run(train, test=test, save="m.srmtds")
    report = json_of("evaluate", "m.srmtds", test, "--workers", 2)
    assert (errors(report), report["metrics"]) == (errors(expected), expected["metrics"])


def test_inspect_shows_the_users_names_escaped():
    text = '"say ""hi""\\",y\n' + '"a&lt;\n<b>",\x1b[31m\nplain,no\n' * 200
    run(write("t.csv", text), save="m.srmtds")
    description = json.loads(
        in_process("inspect", "m.srmtds", "--tree", 1, "--format", "json").stdout
    )
    assert description["importance"] == {'say "hi"\\': 1.0}
    tests = {node["test"] for node in description["tree"]["nodes"]}
    assert tests == {None, "= a&lt;\n<b>", "= plain", "is anything else"}
    dot = in_process("inspect", "m.srmtds", "--format", "dot").stdout
    assert r'[label="say \"hi\"\\"]' in dot
    assert r'[label="= a&amp;lt;\\n<b>"]' in dot
    shown = (
        in_process("inspect", "m.srmtds").stdout
        + in_process("inspect", "m.srmtds", "--tree", 0).stdout
    )
    assert "\x1b" not in shown + dot
    in_process("inspect", "m.srmtds", "--tree", 5, code=2)
