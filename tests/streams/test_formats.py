import json
from pathlib import Path

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
import pytest
from helpers import (
    command_json,
    errors,
    in_process,
    mixed_table,
    read,
    run,
    write,
    write_table,
)

from srmtds_parallel.errors import InputError


def test_the_same_rows_give_the_same_errors_in_every_format():
    path = write_table("t.csv", mixed_table(6000))
    expected = errors(run(path))
    options = pyarrow.csv.ConvertOptions(strings_can_be_null=True)
    table = pyarrow.csv.read_csv(path, convert_options=options)
    pyarrow.parquet.write_table(table, "t.PARQUET", row_group_size=700)
    rows = table.to_pylist()
    write(
        "t.jsonl",
        "".join(json.dumps({k: v for k, v in r.items() if v is not None}) + "\n" for r in rows),
    )
    header = "@relation t\n@attribute size real\n@attribute colour {green,grey,blue,red}\n"
    header += "@attribute weight numeric\n@attribute label {maybe,no,yes}\n@data\n"
    lines = (",".join("?" if v is None else str(v) for v in row.values()) for row in rows)
    write("t.arff", header + "\n".join(lines))
    for name in ("t.PARQUET", "t.jsonl", "t.arff"):
        assert errors(run(name)) == expected
    for name in ("csv", "jsonl", "arff"):
        text = Path(f"t.{name}").read_text()
        assert errors(command_json("-", "--input-format", name, input=text)) == expected


@pytest.mark.parametrize("name", ["rows.arff.xz", "rows.parquet"])
def test_generate_writes_typed_formats_that_read_back(name):
    spec = "gen:led24,rows=9000,noise=0.1"
    in_process("generate", spec, "-o", name)
    assert errors(run(name)) == errors(run(spec))


ARFF = r"""% A comment
@RELATION 'a test'
@ATTRIBUTE 'wing length'	REAL % in cm
@attribute "it's" {'dark, red', "o'clock", '?', plain}
@attribute seen date "yyyy-MM-dd"
@attribute class{0,1}

@DATA
% Another
1.5, 'dark, red', 2020-01-01, 0,
?,"o'clock","2020-01-02",1 % why
2,'?',?,0
3,'50\'%',?,1
{1 plain, 3 1}
{0 7,1 'dark, red'}
{}
"""


def test_arff_as_weka_moa_and_openml_write_it():
    rows = [
        tuple(row.get(k) for k in ("wing length", "it's", None))
        for row in read(write("t.arff", ARFF))
    ]
    assert rows == [
        (1.5, "dark, red", "0"),
        (None, "o'clock", "1"),
        (2, "?", "0"),
        (3, "50'%", "1"),
        (0, "plain", "1"),
        (7, "dark, red", "0"),
        (0, "dark, red", "0"),
    ]


def test_json_keys_may_come_and_go_and_change_their_type():
    text = '{"a": 1, "ok": true, "y": "p"}\n\n{"y": 2, "a": "2.5", "b": "x"}\n'
    text += '{"ok": false, "y": "p"}\n'
    assert read(write("t.ndjson", text)) == [
        {"a": 1, "ok": "True", None: "p"},
        {"a": 2.5, "b": "x", None: "2"},
        {"ok": "False", None: "p"},
    ]


def test_a_json_key_that_first_appears_late_is_learned():
    rows = [
        {"noise": i % 7, "y": i % 2} | ({"late": i % 2} if i > 3000 else {}) for i in range(9000)
    ]
    path = write("t.jsonl", "".join(json.dumps(row) + "\n" for row in rows))
    test = write("u.jsonl", "".join(json.dumps(row) + "\n" for row in rows[-100:]))
    assert run(path, test=test)["vote"]["errors"] == 0


def test_an_index_that_libsvm_leaves_out_is_zero():
    text = "+1 1:0.5 30:2 # note\n\n-1 qid:4 2:1e3\n1\n"
    assert read(write("t.libsvm", text)) == [
        {"1": 0.5, "2": 0, "30": 2, None: "1"},
        {"1": 0, "2": 1000, "30": 0, None: "-1"},
        {"1": 0, "2": 0, "30": 0, None: "1"},
    ]
    train = write("t.svm", "a 1:1\nb 1:1 2:1\n" * 200)
    assert run(train, test=write("u.svm", "a 1:1 9:5\n"))["vote"]["errors"] == 0


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("t.arff", ARFF + "x,plain,?,1\n", "t.arff, line 17: column 'wing length' .* 'x'"),
        ("t.arff", ARFF + "{9 1}\n", "t.arff, line 17: the row has 1 cell"),
        ("t.arff", "x,y\n1,2\n", "line 1: 'x,y' does not belong in an ARFF header"),
        ("t.jsonl", '{"a": 1, "y": 1}\n\n{"a": \n', "t.jsonl, line 3: .* is not one JSON object"),
        ("t.svm", "1 1:2\n\n0 1:x\n", "t.svm, line 3: '1:x' is neither"),
        ("t.parquet", "x,y\n1,2\n", "cannot be read as Parquet"),
        ("t.json", '[{"a": 1, "y": 1}, 5]', "t.json, item 2: '5' is not one JSON object"),
        ("t.xlsx", "PK", "cannot be read as a workbook"),
    ],
)
def test_bad_input_is_named_in_every_format(name, text, message):
    with pytest.raises(InputError, match=message):
        read(write(name, text))


def test_parquet_types_settle_the_kinds():
    columns = {
        "code": pa.array(["1", "2"]).dictionary_encode(),
        "flag": [True, None],
        "small": pa.array([1, None], pa.int8()),
        "day": pa.array([1, 2], pa.date32()),
        "tags": [[1], []],
        "y": pa.array(["p", "q"]).dictionary_encode(),
        "__index_level_0__": [5, 9],
    }
    pyarrow.parquet.write_table(pa.table(columns), "t.parquet")
    assert read("t.parquet") == [
        {"code": "1", "flag": "True", "small": 1, None: "p"},
        {"code": "2", None: "q"},
    ]


@pytest.mark.slow
def test_every_public_file_runs_with_no_flag_but_the_target(data):
    targets = {"letter": 0, "agaricus": 0, "openml-australian": "Y", "openml-titanic": "survived"}
    paths = [*data.glob("uci/*"), *data.glob("formats/*")]
    assert len(paths) > 20
    for path in paths:
        target = next((t for start, t in targets.items() if path.name.startswith(start)), None)
        report = run(path, target=target, max_rows=40_000)
        assert report["rows"]["skipped"] == 0
        assert report["vote"]["error_rate"] < 0.5, path


@pytest.mark.parametrize(
    "text",
    [
        '{"1": 1, "2": 5, "label": "p"}\n{"1": 2, "2": 5, "label": "q"}\n',
        '[\n{"1": 1, "2": 5, "label": "p"},\n{"1": 2, "2": 5, "label": "q"}]',
        "@relation r\n@attribute 1 real\n@attribute 2 real\n@attribute y {p,q}\n"
        "@data\n1,5,p\n2,5,q",
        "p 1:1 2:5\nq 1:2 2:5\n",
    ],
)
def test_a_file_without_an_extension_is_read_in_the_format_that_it_has(text):
    assert read(write("part-0", text)) == [{"1": 1, "2": 5, None: "p"}, {"1": 2, "2": 5, None: "q"}]
