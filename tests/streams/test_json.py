import json

import pandas as pd
import pytest
from helpers import read, run, write
from hypothesis import given
from hypothesis import strategies as st

from srmtds_parallel import InputError, Model
from srmtds_parallel.streams.formats import text


def lines(name, rows):
    return write(name, "".join(json.dumps(row) + "\n" for row in rows))


NESTED = [
    {
        "user": {"age": 30, "home": {"since": "2020-01-02", "town": "Bern"}},
        "x": 1,
        "y": "a",
        "tags": [1],
    },
    {"user": {"age": None, "home": None}, "x": 2, "y": "b", "tags": []},
    {"user": None, "x": 3, "y": "a"},
]
FLAT = [
    {"user.age": 30, "user.home.town": "Bern", "x": 1, None: "a"},
    {"x": 2, None: "b"},
    {"x": 3, None: "a"},
]


@pytest.mark.parametrize("last_x", [3, "3"], ids=["one type", "a key changes type"])
def test_nested_objects_are_dotted_columns_and_lists_are_left_out(last_x, caplog):
    assert read(lines("t.jsonl", [*NESTED[:2], NESTED[2] | {"x": last_x}])) == FLAT
    assert "column 'tags' holds lists" in caplog.text


def test_parquet_frames_and_dicts_open_their_objects_too():
    pd.DataFrame(NESTED).to_parquet("t.parquet")
    assert read("t.parquet") == FLAT
    run(lines("t.jsonl", NESTED * 9), test_fraction=0, save="m.srmtds")
    model = Model.load("m.srmtds")
    expected = model.predict_proba(pd.json_normalize(NESTED)).tolist()
    assert model.predict_proba(NESTED).tolist() == expected
    assert model.predict_proba(pd.DataFrame(NESTED)).tolist() == expected
    assert model.predict_proba(NESTED[0]).tolist() == expected[:1]


def test_files_whose_objects_have_other_keys_are_one_stream():
    paths = [lines(f"{key}.jsonl", [{"m": {key: 1}, "y": key}]) for key in "ab"]
    assert read(*paths) == [{"m.a": 1, None: "a"}, {"m.b": 1, None: "b"}]


@pytest.mark.parametrize("apart", [False, True])
def test_a_list_among_values_is_missing_wherever_a_chunk_ends(apart, caplog):
    rows = [{"v": "p", "y": 1}, {"v": ["q"], "y": 2}, {"v": {"w": 5}, "y": 1}]
    paths = [lines(f"{at}.jsonl", [row]) for at, row in enumerate(rows)]
    found = read(*paths if apart else [lines("t.jsonl", rows)])
    assert found == [{"v": "p", None: "1"}, {None: "2"}, {"v.w": 5, None: "1"}]
    assert "'v' has lists" in caplog.text


def test_an_object_with_endless_keys_is_left_out_or_named():
    rows = [{"m": {"seen": {str(i): 1, f"{i}a": 1}, "x": 1}, "y": i % 2} for i in range(2600)]
    path = lines("t.jsonl", rows)
    report = run(path)
    assert report["schema"]["ignored"] == ["m.seen"]
    assert "'m.seen' has keys that seldom repeat" in report["warnings"][0]
    with pytest.raises(InputError, match=r"5,000 columns.*keys of 'm.seen', so ignore"):
        run(path, infer_rows=9)
    assert run(path, infer_rows=9, ignore="m.seen")["schema"]["ignored"] == ["m.seen"]


def test_a_default_target_inside_an_object_gets_a_warning(caplog):
    read(lines("t.jsonl", [{"x": 1, "y": 1, "meta": {"host": "p"}}]))
    assert "the target is the last column, 'meta.host'" in caplog.text


def test_keys_that_differ_by_case_are_one_column_unless_a_row_has_both():
    assert read(lines("t.jsonl", [{"A": 1, "y": 1}, {"a": 2, "Y": 0}]))[1] == {"A": 2, None: "0"}
    rows = read(lines("t.jsonl", [{"A": 1, "y": 1}, {"a": 2, "y": 0}, {"A": 3, "a": 4, "y": 0}]))
    assert rows[1:] == [{"a": 2, None: "0"}, {"A": 3, "a": 4, None: "0"}]


@given(
    words=st.lists(st.text('a",[]{}\\\n é', max_size=6), min_size=1, max_size=8),
    indent=st.sampled_from([None, 1]),
    piece=st.integers(1, 40),
)
def test_an_array_reads_as_its_lines_do_however_it_arrives(tmp_path_factory, words, indent, piece):
    rows, folder = (
        [{"m": {"w": f"<{word}>"}, "y": 1} for word in words],
        tmp_path_factory.mktemp("d"),
    )
    expected = read(lines(folder / "t.jsonl", rows))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(text._WholeLines, "read", lambda self, size: self._file.read(piece))
        assert read(write(folder / "t.json", " \n" + json.dumps(rows, indent=indent))) == expected


def test_an_array_may_be_one_line_longer_than_a_line_may_be():
    row = json.dumps({"note": "x" * 1000, "y": 1})
    assert len(read(write("t.json", "[" + ",".join([row] * 18_000) + "]"))) == 18_000


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("[]", "has no rows"),
        ('[{"a": 1, "y": 1}, {"a": 2', "item 2: the JSON array is cut short"),
        ('[{"a": 1, "y": 1}] [', "goes on after its JSON array"),
        ("[[1, 2], [3, 4]]", r"item 1: '\[1, 2\]' is not one JSON object"),
        ('{\n "rows": []\n}', "not rows.*one array of objects"),
        ('{"a": {"0": 1, "1": 2}, "y": {"0": 1, "1": 2}}', "orient='records'"),
        ('{"a": 1, "y": 1}\n{"a": 1, "y": 1} {"a": "x", "y": 1}', "line 2: .* not one JSON object"),
        ('{"a": 1, "y": 1}\n' + '{"a":' * 40 + "1" + "}" * 40, "nested more than 32 deep"),
        ('{"a": 1, "y": 1}\n' + '{"a":' * 9999 + "1" + "}" * 9999, "line 2"),
    ],
    ids=lambda text: text[:20],
)
def test_json_that_is_no_table_is_refused_with_the_cause(content, message):
    with pytest.raises(InputError, match=message):
        read(write("t.json", content))
