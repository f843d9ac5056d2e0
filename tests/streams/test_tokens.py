import itertools
import re
import uuid

import numpy as np
import pyarrow as pa
import pytest
from helpers import other_warnings, read, run, write, write_table
from hypothesis import given
from hypothesis import strategies as st

from srmtds_parallel import Model
from srmtds_parallel.model import state
from srmtds_parallel.notices import Notices
from srmtds_parallel.settings import Settings
from srmtds_parallel.streams.columns.texts import read_identifiers, read_text
from srmtds_parallel.streams.rows import Tokens
from srmtds_parallel.streams.rows.limits import MAX_TOKENS
from srmtds_parallel.streams.source import Purpose, Source
from srmtds_parallel.streams.values import Notation


def lists(tokens):
    return [tokens.hashes[a:b].tolist() for a, b in itertools.pairwise(tokens.starts)]


def words(text):
    """Without the token of the whole text."""
    return set(lists(read_text(pa.array([text]), Notation())[1])[0][1:])


def fnv(word):
    bits = 0xCBF29CE484222325
    for character in word:
        bits = (bits ^ ord(character)) * 0x100000001B3 % 2**64
    return bits


@given(st.lists(st.none() | st.text("abZé 12,\n\0", max_size=20), max_size=8), st.integers(0, 3))
def test_tokens_agree_with_the_obvious_ones(texts, start):
    _, tokens = read_text(pa.array(texts, pa.string())[start:], Notation())
    for text, found in zip(texts[start:], lists(tokens), strict=True):
        expected = []
        for word in re.findall(r"\w+|,", (text or "").lower()):
            expected += map(fnv, re.findall(r"^[^\d]{3,}(?=\d)", word))
            expected += [fnv(word), *([len(word)] if word.isdigit() and len(word) > 2 else [])]
        assert found[1:] == list(dict.fromkeys(expected))
        assert bool(found) == bool((text or "").strip())


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("Straße", "STRASSE"),
        ("ΟΔΌΣ", "οδόσ"),
        ("Привет МИР", "мир привет"),
        ("caf\u00e9", "CAFE\u0301"),
        ("\uff21\uff22\uff23 \ufb01n", "abc fin"),
        ("hy\u00adphen", "hyphen"),
        ("İSTANBUL", "istanbul"),
    ],
)
def test_case_and_form_make_no_difference(one, other):
    assert words(one) == words(other) != set()


def test_scripts_without_spaces_give_n_grams_and_others_keep_their_marks():
    assert words("免费领取") == set(map(fnv, ["免", "费", "领", "取", "免费", "费领", "领取"]))
    assert words("ขอบใจ") == set(map(fnv, ["ขอ", "อบ", "บใ", "ใจ", "ขอบ", "อบใ", "บใจ"]))
    assert words("नमस्ते 🙂") == {fnv("नमस्ते"), fnv("🙂")}


def test_a_name_with_a_number_attached_also_gives_the_name():
    assert words("Shop4791x2 a1") == set(map(fnv, ["shop", "shop4791x2", "a1"]))


def test_a_long_text_keeps_its_first_tokens():
    assert words(" ".join(f"w{n}" for n in range(9000))) == {
        fnv(f"w{n}") for n in range(MAX_TOKENS - 1)
    }


def identifiers(values, kind=None):
    return read_identifiers(pa.array(values, kind), Notation())


def test_an_identifier_is_the_same_in_every_type_and_spelling():
    expected = identifiers(["12", "3000000000000000", None])
    for column in (
        identifiers([12, 3 * 10**15, None]),
        identifiers([12.0, 3e15, np.nan]),
        identifiers([" +012 ", "3000000000000000.0", "?"]),
        identifiers(["12,0", "3000000000000000,0", ""]),
        identifiers([b"12", b"3000000000000000", b""]),
        identifiers(["12", "3000000000000000", None], pa.dictionary(pa.int8(), pa.string())),
    ):
        np.testing.assert_array_equal(column, expected)
    assert np.isnan(expected[2])
    assert identifiers(["Jos\u00e9"]) == identifiers(["Jose\u0301"])
    assert (
        len(set(identifiers(["0", "12", "-12", "12.5", "aB", "ab", str(2**63 + 1), str(2**63)])))
        == 8
    )


def test_uuids_are_identifiers():
    keys = [uuid.UUID(int=n * 2**70 + 200) for n in range(4)] * 100
    model = Model(learner="boosted", hashed="key").learn({"key": keys}, [0, 1] * 200)
    assert model.predict({"key": list(map(str, keys[:4]))}).tolist() == [0, 1, 0, 1]


@given(st.lists(st.lists(st.integers(0, 9), max_size=3), min_size=1, max_size=6), st.data())
def test_rows_of_tokens_are_taken_as_those_of_a_list(rows, data):
    hashes = np.array([token for row in rows for token in row], np.uint64)
    tokens = Tokens.of(np.array(list(map(len, rows))), hashes)
    start = data.draw(st.integers(0, len(rows) - 1))
    chosen = data.draw(st.lists(st.integers(0, len(rows) - start - 1)))
    part = tokens.take(slice(start, None))
    assert lists(part.take(np.array(chosen, np.int64))) == [rows[start + at] for at in chosen]
    assert lists(Tokens.joined([part, tokens])) == rows[start:] + rows
    assert lists(tokens.from_row(start)) == [[]] * start + rows[start:]


RANDOM = np.random.default_rng(0)
MANY = RANDOM.integers(10**6, size=600)


@pytest.mark.parametrize(
    ("name", "values", "kind", "flag"),
    [
        ("when", [f"2024-01-01 {n % 24:02}:00" for n in MANY], "datetime", "--datetime"),
        ("created_at", 1_700_000_000 + MANY, "datetime", None),
        ("income", 1_700_000_000 + MANY, "numeric", None),
        ("wait_time", MANY, "numeric", None),
        ("wait_time_ns", 10**9 + MANY, "numeric", None),
        ("timestamp", 1_700_000_000 + np.arange(600), "datetime", "--numeric"),
        ("date", 2024032500 + MANY % 24, "numeric", None),
        ("shift", [f"0{n % 3}:00-18:00" for n in MANY], "nominal", None),
        ("version", [f"1.{n % 3 + 1}.10" for n in MANY], "nominal", None),
        ("season", [f"{2006 + n % 3}-0{7 + n % 3}" for n in MANY], "nominal", None),
        ("month", [f"2008-{8 + n % 4:02}" for n in MANY], "datetime", None),
        ("lap", [f"{n % 26}:30" for n in MANY], "numeric", None),
        ("index", MANY % 50, "numeric", None),
        ("note", [f"one two three {n}" for n in MANY], "text", "--text"),
        ("note", [f"今日は第{n}回の会議があります" for n in MANY], "text", "--text"),
        ("page", [f"/shop/{n % 9}/{n}" for n in MANY], "text", "--hashed"),
        (
            "mood",
            ["".join(chr(0x1F600 + int(d)) for d in str(n)) for n in MANY],
            "text",
            "--text",
        ),
        ("payee", [f"SHOP{n % 9}*{n}" for n in MANY], "text", "--hashed"),
        ("ref", [f"x{n}" for n in MANY], "hashed", "--hashed"),
        ("ref", [f"x{n % 400}" for n in MANY], "hashed", None),
        ("ref", [2**60 + 3 * int(n) for n in np.argsort(MANY)], "hashed", "--hashed"),
        ("wei", [2**60 + 10**12 * int(n) for n in np.argsort(MANY)], "numeric", None),
        ("order_id", MANY, "hashed", "--hashed"),
        ("userId", MANY % 50, "hashed", None),
        ("merchant", MANY, "hashed", None),
        ("store_id", MANY % 5, "nominal", None),
        ("colour", [f"c{n % 100}" for n in MANY], "nominal", None),
        ("id", np.arange(600), None, "--numeric"),
        ("user_id", np.arange(600), None, "--hashed"),
    ],
)
def test_a_column_is_recognised_or_else_left_out_with_the_flag_that_helps(name, values, kind, flag):
    path = write_table("d.csv", {name: values, "x": MANY / 7, "y": MANY % 2})
    kinds = {
        a["name"]: a["kind"] for a in run(path, learner="boosted", trees=1)["schema"]["attributes"]
    }
    assert kinds.get(name) == kind
    released = run(path, trees=1)
    assert released["schema"]["ignored"] == ([name] if flag else [])
    notices = [warning for warning in other_warnings(released) if "left out" in warning]
    assert [flag in notice for notice in notices] == ([True] if flag else [])


def test_long_identifiers_in_json_keep_their_digits():
    with open("d.jsonl", "w") as file:
        file.writelines(f'{{"key": {2**64 + n}, "y": "a"}}\n' for n in range(0, 90, 3))
    assert len({row["key"] for row in read("d.jsonl", hashed="key")}) == 30


@pytest.mark.parametrize("title", ["", "Export\n"])
def test_tags_between_pipes_are_one_cell(title):
    rows = "".join(f"a{n}|b|c|d{n % 2},{n % 2}\n" for n in MANY)
    path = write("d.csv", f"{title}tags,y\n{rows}")
    assert run(path, learner="boosted", trees=1)["metrics"]["accuracy"] > 0.98


@pytest.mark.parametrize("title", ["Customer export", "# Customers", "Export, March, 2024"])
def test_pipes_under_a_title_are_the_delimiter_even_if_cells_have_commas(title):
    rows = "".join(f"Name{n % 9}, A|Town{n % 7}, B|{n}|{n % 2}\n" for n in MANY)
    report = run(write("d.txt", f"{title}\nname, first|city, state|age|y\n{rows}"), trees=1)
    names = [attribute["name"] for attribute in report["schema"]["attributes"]]
    assert names == ["name, first", "city, state", "age"]


def test_text_and_lists_that_are_not_used_as_such_get_a_notice_that_names_the_flag(caplog):
    Model(learner="srmtds", trees=1).learn(
        {"note": [f"one two three {n}" for n in MANY], "x": MANY}, MANY % 2
    )
    [notice] = caplog.messages
    assert "'note' looks like free text" in notice
    assert "--text" in notice
    path = write("d.jsonl", '{"tags": ["a", "b"], "x": 1, "y": "a"}\n' * 30)
    assert "--text" in run(path, trees=1)["warnings"][0]


def messages_read_from(text):
    table = {"message": [f"one two three {n}" for n in MANY], "y": MANY % 2}
    run(write_table("d.csv", table), learner="boosted", trees=1, save="m.srmtds")
    path, schema = str(write("q.csv", text)), state.load("m.srmtds").schema
    source = Source([path], Settings(), Notices(), 1, Purpose.PREDICT, schema)
    return np.concatenate([block.values[0] for block in source.batches()]).tolist()


@pytest.mark.parametrize("text", ["message,note\ncall me,x\n", "message,\ncall me,\n"])
def test_the_name_of_a_models_only_text_column_makes_a_header(text):
    assert messages_read_from(text) == identifiers(["call me"]).tolist()


@pytest.mark.parametrize("header", ["message\n", ""])
@pytest.mark.parametrize(
    "messages", [["see you at home"], ["free entry", "call me"], ["a message for you", "hi"]]
)
def test_a_few_messages_to_predict_on_are_one_column(header, messages):
    messages = [*messages, "ok; see you, or not"] if header else messages
    assert messages_read_from(header + "\n".join(messages)) == identifiers(messages).tolist()


def test_a_category_that_is_spelt_like_its_column_makes_no_header():
    run(write("d.csv", "rain,y\n" + "rain,a\ndry,b\n" * 20), header=True, save="m.srmtds")
    assert len(read(write("q.csv", "rain,a\ndry,b\n"), schema=state.load("m.srmtds").schema)) == 2
