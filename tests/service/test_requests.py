"""Bad requests are refused with their cause, and change nothing."""

import functools
import json
from unittest import mock

import pytest
from helpers import rows_of, table_for
from hypothesis import given, settings
from hypothesis import strategies as st
from serving import Local, split

from srmtds_parallel import InputError, Model
from srmtds_parallel.service.learning.saving import Saver
from srmtds_parallel.service.refusal import Refusal
from srmtds_parallel.service.requests.misspelling import is_misspelling

ROWS, LABELS = split(rows_of(table_for({}, 300)))
GOOD = ROWS[0]


def nested(depth):
    return functools.reduce(lambda inner, _: {"k": inner}, range(depth), 1)


@pytest.fixture(scope="module")
def local(tmp_path_factory):
    folder = str(tmp_path_factory.mktemp("live"))
    with Local(folder, target="label", datetime="at", max_new_columns=3, max_new_classes=5) as own:
        own("/learn", rows=ROWS, labels=LABELS)
        own.settled()
        yield own


@pytest.mark.parametrize("path", ["/predict", "/learn"])
@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        ({"size": "big"}, "column 'size' holds numbers, but here has 'big'"),
        ({"size": [1, 2]}, "column 'size' cannot hold a list"),
        ({"colour": {"r": 1}}, "column 'colour' cannot hold an object"),
        ({"at": "soon"}, "column 'at' holds times"),
        ({"deep": nested(40)}, "nested more than 32 deep"),
        ({"n" * 300: 1}, "has over 256 characters"),
        ({"colour": "n" * 100_001}, "column 'colour' has over 100,000 characters"),
        (dict.fromkeys(map(str, range(5001)), 1), "more than 5,000 columns"),
        ({"wide": dict.fromkeys(map(str, range(5001)), 1)}, "more than 5,000 columns"),
        (7, "must be an object"),
    ],
)
def test_one_bad_row_refuses_its_request(local, path, bad, cause):
    before = local.model_file(), local.settled()["pending"]
    rows = [GOOD | {"label": "new", "colour": "new"}, GOOD | {"label": "no"}]
    rows.append(rows[1] | bad if isinstance(bad, dict) else bad)
    with pytest.raises(Refusal, match=rf"row 3 \(index 2\): .*{cause}"):
        local(path, rows=rows, ids=["x", "y", "z"])
    assert (local.model_file(), local.settled()["pending"]) == before
    assert local("/labels", ids=["x"], labels=["no"])["unknown"] == ["x"]


@pytest.mark.parametrize(
    ("path", "body", "status", "cause"),
    [
        ("/predict", {}, 400, "lacks 'rows'"),
        ("/predict", {"rows": GOOD}, 400, "must be a list"),
        ("/predict", {"rows": [GOOD], "id": [1]}, 400, "Did you mean 'ids'"),
        ("/predict", {"rows": [GOOD], "ids": [1, 2]}, 400, "1 row but 2 ids"),
        ("/predict", {"rows": [GOOD], "ids": [1.5]}, 400, "text or a whole number"),
        ("/predict", {"rows": [GOOD], "ids": ["x" * 257]}, 400, "1 to 256 characters"),
        ("/predict", {"rows": [GOOD], "explain": "yes"}, 400, "number of columns"),
        ("/predict", {"rows": [GOOD] * 101, "explain": 1}, 413, "limit is 100 rows"),
        ("/predict", {"rows": [{}] * 10_001}, 413, "limit is 10,000"),
        ("/predict", {"rows": [{str(n): 1} for n in range(2000)]}, 413, "2,000,000 cells"),
        ("/predict", {"rows": [nested(500)]}, 400, "nested over 32 deep"),
        ("/labels", {"ids": [1], "labels": [None]}, 400, "text, a number, true or false"),
        ("/learn", {"rows": [GOOD]}, 400, "lacks 'label'"),
        ("/learn", {"rows": [GOOD], "labels": ["?"]}, 400, "stands for a missing value"),
        ("/learn", {"rows": [GOOD], "labels": [2.5]}, 400, "--task regression"),
        ("/learn", {"rows": [GOOD] * 3, "labels": [*"abc"]}, 400, "row 3 .*max-new-classes"),
        ("/learn", {"rows": [dict.fromkeys("abcd", 1)], "labels": ["no"]}, 400, "max-new-columns"),
    ],
)
def test_a_body_of_the_wrong_form_or_past_a_limit_is_refused(local, path, body, status, cause):
    with pytest.raises(Refusal, match=cause) as refusal:
        local(path, **body)
    assert refusal.value.status == status


def test_too_many_columns_are_refused(local):
    with pytest.raises(InputError, match="more than 5,000 columns"):
        local("/predict", rows=[{f"{row} {n}": 1 for n in range(3000)} for row in range(2)])


def test_a_misspelt_column_is_reported_every_time_and_the_target_is_never_used(local):
    for _ in range(2):
        [warning] = local("/predict", rows=[{"sise": 1, "colour": "red"}])["warnings"]
        assert "'sise' is unknown" in warning
        assert "Did you mean 'size'?" in warning
    assert warning in local.settled()["warnings"]
    plain = local("/predict", rows=[GOOD])
    assert local("/predict", rows=[GOOD | {"label": "yes"}]) == plain
    shouted = {name.upper(): str(x or "") for name, x in GOOD.items()}
    assert local("/predict", rows=[shouted | {"Label": "yes"}]) == plain


def test_a_misspelt_column_is_not_learned_and_a_new_column_or_class_is_reported():
    with Local(target="y") as local:
        local("/learn", rows=[{"distance": 1}, {"distance": 2}], labels=["no", "yes"])
        for _ in range(2):
            [warning] = local("/learn", rows=[{"distnace": 3}], labels=["no"])["warnings"]
            assert "misspelling of 'distance', and was left out" in warning
        reply = local("/learn", rows=[{"distance": 1, "distances": 2}], labels=[1])
        label, column = reply["warnings"]
        assert "'distances' is new" in column
        assert "'1': new among the classes" in label


def test_every_misspelt_column_of_a_request_is_left_out():
    words = ["age", "city", "plan", "rank", "size", "tier", "type", "zone"]
    with Local(target="y", max_new_columns=6) as local:
        local("/learn", rows=[{f"user_{word}": 1 for word in words}], labels=["no"])
        new = {f"a{n}": 1 for n in range(6)}
        row = new | {f"user{word.title()}": 1 for word in words}
        warnings = local("/learn", rows=[row], labels=["no"])["warnings"]
        assert "'userTier', 'userType', 'userZone' look misspelt too" in warnings[5]
        local.settled()
        known = [each.name for each in local.service.learning.serving.reader.schema.attributes]
        assert known == [*(f"user_{word}" for word in words), *new]


def test_an_id_takes_any_spelling_of_its_row_and_no_other_row():
    row = {"plan": "free", "visits": 2, "user": {"age": 30}}
    spellings = [
        row | {"y": "yes"},
        row | {"Y": "no", "note": None},
        {"user": {"age": 30.0, "name": None}, "visits": 2.0, "plan": "free"},
    ]
    with Local(target="y") as local:
        local("/predict", rows=[row], ids=[1])
        assert local("/learn", rows=spellings[:1], ids=[1])["learned"] == 1
        assert local("/learn", rows=spellings, ids=[1] * 3, labels=["no"] * 3)["learned"] == 0
        for other in [{"visits": 2.5}, {"visits": None}, {"user": {"age": 31}}]:
            with pytest.raises(Refusal, match="with another row"):
                local("/predict", rows=[row | other], ids=[1])
        with pytest.raises(Refusal, match="with another row"):
            local("/predict", rows=[{"user_id": 2**60}, {"user_id": 2**60 + 1}], ids=[2, 2])


@pytest.mark.parametrize(
    ("first", "again"),
    [
        ({}, {"user": {"age": None}}),
        ({"user": None}, {"user": {}}),
        ({"user.age": 3}, {"user": {"age": 3}}),
        ({"t": [1, 2]}, {"t": [1.0, 2.0]}),
        ({"t": [{"a": 1, "b": 2, "c": None}]}, {"t": [{"b": 2, "a": 1}]}),
        ({}, {"outcome": {"churned": "yes"}}),
    ],
)
def test_nested_values_have_spellings_too(first, again):
    first, again = (row | {"plan": "free"} for row in (first, again))
    with Local(target="outcome.churned") as local:
        local("/predict", rows=[first], ids=[1])
        assert local("/predict", rows=[again], ids=[1])["repeated"] == [1]
        with pytest.raises(Refusal, match="with another row"):
            local("/predict", rows=[again | {"t": [2, 1]}], ids=[1])


def test_a_rows_own_target_may_be_nested_or_in_another_case():
    rows = [{"a": 1, "outcome": {"churned": "yes"}}, {"a": 2, "Outcome.Churned": "no"}]
    with Local(target="outcome.churned") as local:
        assert local("/learn", rows=rows, ids=[1, 2])["learned"] == 2
        local.settled()
        assert local("/predict", rows=[{"a": 1}])["probabilities"][0].keys() == {"yes", "no"}


def test_an_input_that_differs_from_the_target_by_case_tells_rows_apart():
    Model(target="y").learn([{"Y": 0.1, "y": "low"}, {"Y": 0.9, "y": "high"}]).save("m.srmtds")
    with Local(from_model="m.srmtds") as local:
        local("/predict", rows=[{"Y": 0.1}], ids=[1])
        with pytest.raises(Refusal, match="with another row"):
            local("/predict", rows=[{"Y": 0.9}], ids=[1])
        with pytest.raises(Refusal, match="it lacks 'y'"):
            local("/learn", rows=[{"Y": 0.1}])
        assert local("/learn", rows=[{"Y": 0.1, "y": "low"}], ids=[1])["learned"] == 1


def test_a_wide_row_in_camel_case_adds_no_column():
    words = [letter * 3 for letter in "abcdefghijklmnopqrst"]
    pairs = [(first, second) for first in words for second in words]
    with Local(target="y", learner="srmtds", max_new_columns=0) as local:
        local("/learn", rows=[{f"{a}_{b}": 1 for a, b in pairs}], labels=["no"])
        reply = local("/learn", rows=[{a + b.title(): 1 for a, b in pairs}], labels=["no"])
    assert reply["learned"] == 1
    assert "and 387 more look misspelt too" in reply["warnings"][-1]


def test_the_limit_on_columns_leaves_no_place_for_an_absent_target():
    rows = [dict.fromkeys(map(str, range(5001)), 1)]
    with Local(target="y") as local:
        for route, labels in [("/predict", {}), ("/learn", {"labels": ["no"]})]:
            with pytest.raises(InputError, match="more than 5,000 columns"):
                local(route, rows=rows, **labels)


def test_a_repeated_id_is_explained_only_while_the_model_gives_its_answer():
    with Local(target="y") as local:
        local("/learn", rows=[{"a": 1}, {"a": 2}] * 9, labels=["yes", "no"] * 9)
        local.settled()
        first = local("/predict", rows=[{"a": 1}], ids=[1], explain=1)
        assert local("/predict", rows=[{"a": 1}], ids=[1], explain=1) == first | {"repeated": [1]}
        local("/learn", rows=[{"a": 1}] * 200, labels=["no"] * 200)
        local.settled()
        again = local("/predict", rows=[{"a": 1}] * 2, ids=[1, 2], explain=1)
        assert again["predictions"] == ["yes", "no"]
        assert (again["explanations"][0], again["explanations"][1]["class"]) == (None, "no")
        assert "can no longer explain" in again["warnings"][0]


def test_ids_whose_waiting_rows_are_too_large_together_are_refused(monkeypatch):
    monkeypatch.setattr("srmtds_parallel.service.storage.store.MAX_FOUND_BYTES", 30_000)
    with Local(target="y", ignore="blob") as local:
        ids, labels = list(range(300)), ["no"] * 300
        local("/predict", rows=[{"a": 1, "blob": "x" * 90}] * 300, ids=ids)
        with pytest.raises(Refusal, match="Send fewer ids") as refusal:
            local("/labels", ids=ids, labels=labels)
        assert refusal.value.status == 413
        assert local("/labels", ids=ids[:200], labels=labels[:200])["learned"] == 200
        assert local("/labels", ids=ids, labels=labels)["learned"] == 100


@pytest.mark.parametrize(
    ("name", "known", "is_so"),
    [
        *[
            ("amout", "amount", True),
            ("user.adress", "user.address", True),
            ("userId", "user_id", True),
        ],
        *[
            ("x1000", "x1001", False),
            ("land_at", "land_au", False),
            ("is_male", "is_female", False),
        ],
        *[("a_1_2", "a_12", False), ("+", "-", False), ("inactive", "active", False)],
    ],
)
def test_a_family_of_columns_is_no_misspelling(name, known, is_so):
    assert is_misspelling(name, known) == is_so


def test_a_row_that_was_answered_is_learned_whatever_has_changed_since():
    with Local(target="y", max_new_columns=1) as local:
        local("/predict", rows=[{"a": "word", "b": 1, "c": 2}], ids=[1])
        local("/learn", rows=[{"a": n / 7} for n in range(30)], labels=["no"] * 30)
        local.settled()
        again = local("/predict", rows=[{"a": "word", "b": 1, "c": 2}, {"a": 1}], ids=[1, 2])
        assert (again["predictions"], again["repeated"]) == ([None, "no"], [1])
        reply = local("/labels", ids=[9, 1], labels=["no", "yes"])
        assert reply["learned"] == 1
        assert [any(w in text for text in reply["warnings"]) for w in ("'a'", "'c'")] == [True] * 2
        assert local.settled()["rows_learned"] == 31


def test_a_bad_label_is_named_by_its_place_in_the_request():
    with Local(target="y", task="regression") as local:
        local("/predict", rows=[{"a": 1}], ids=["known"])
        with pytest.raises(Refusal, match=r"row 2 \(index 1\): .*finite number"):
            local("/labels", ids=["unknown", "known"], labels=[1, "many"])
        assert local("/labels", ids=["known"], labels=["2.5"])["learned"] == 1


VALUES = st.recursive(
    st.sampled_from([None, True, 0, -3, 2**70, 1.5, 1e308, float("nan"), "", "?", "7", "x", "é\0"])
    | st.sampled_from(["2024-03-01T10:00", "25/03/2024", "four words of text", "1e999"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from("ab"), inner),
    max_leaves=3,
)
ANY_ROWS = st.lists(
    st.dictionaries(st.sampled_from(["a", "A", "b", "a.b", "", "user_id", "y"]), VALUES), max_size=4
)


@pytest.mark.slow
@settings(max_examples=15)
@given(
    st.lists(st.tuples(ANY_ROWS, st.booleans()), max_size=5),
    st.sampled_from(["classification", "regression"]),
)
def test_whatever_is_accepted_is_learned_and_a_replay_gives_the_same(
    tmp_path_factory, requests, task
):
    folder, n_accepted = tmp_path_factory.mktemp("live"), 0
    with (
        mock.patch.object(Saver, "is_due", return_value=False),
        Local(str(folder), target="y", task=task) as local,
    ):
        first = (folder / "checkpoint.srmtds").read_bytes()
        for at, (rows, is_late) in enumerate(requests):
            labelled = {
                "ids": [f"{at} {n}" for n in range(len(rows))],
                "labels": [0, 1, 2, 1][: len(rows)],
            }
            try:
                local(
                    "/predict" if is_late else "/learn",
                    rows=rows,
                    **{k: x for k, x in labelled.items() if k == "ids" or not is_late},
                )
            except Refusal:
                continue
            assert local("/labels", **labelled)["learned"] == (len(rows) if is_late else 0)
            n_accepted += len(rows)
        data, status = local.model_file(), local.settled()
        local.kill()
    assert (status["rows_learned"], (folder / "checkpoint.srmtds").read_bytes()) == (
        n_accepted,
        first,
    )
    with Local(str(folder), target="y", task=task) as local:
        assert local.model_file() == data
        assert json.dumps(local.settled()["metrics"]) == json.dumps(status["metrics"])
