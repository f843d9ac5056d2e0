"""What a caller's values mean does not depend on their form, or on where a batch ends."""

import pickle
from fractions import Fraction
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from helpers import run, write

from srmtds_parallel import InputError, Model, river, sklearn
from srmtds_parallel.model import members

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(600, 3))
Y = (X[:, 0] > 0).astype(int)


def in_batches(rows, labels, size, **settings):
    model = Model(learner="srmtds", n_min=30, **settings)
    for start in range(0, len(labels), size):
        model.learn(rows[start : start + size], labels[start : start + size])
    return model


@pytest.mark.parametrize(
    "labels",
    [
        ["1.0", "+2", " a"],
        [1, "a", 2.5],
        [True, 2],
        [1, 2.5],
        ["a", b"b"],
        [b"a", b"\xff"],
        [2**70, 1],
        [2**60 + 1, 0.5],
    ],
    ids=str,
)
@pytest.mark.parametrize("size", [1, 100])
def test_labels_come_back_as_they_went_in(labels, size):
    rows = [{"c": f"c{at}"} for at in range(len(labels))]
    model = pickle.loads(pickle.dumps(in_batches(rows * 9, labels * 9, size)))
    assert repr(model.classes) == repr(labels)
    predicted = model.predict(rows).tolist()
    # An array of numbers has one type.
    assert repr(predicted) == repr([1.0, 2.5] if labels == [1, 2.5] else labels)


def test_booleans_and_then_digits_are_the_same_values():
    flags = X[:, 0] > 0
    model = Model().learn({"b": flags}, flags).learn({"b": flags * 1}, flags * 1.0)
    assert set(map(repr, model.classes)) == {"True", "False"}
    for column in (flags * 1, flags * 1.0, np.where(flags, "true", "false")):
        assert (model.predict({"b": column}) == flags).all()
    assert (model.predict(flags[:, None] * 1) == flags).all()


def test_masked_cells_are_missing():
    mask = RANDOM.random(X.shape) < 0.3
    masked, with_nan = np.ma.array(X * np.where(mask, 99, 1), mask=mask), np.where(mask, np.nan, X)
    for new in (Model().learn, sklearn.SRMTDSClassifier().fit):
        expected = pickle.loads(pickle.dumps(new))(with_nan, Y).predict_proba(with_nan)
        assert (new(masked, Y).predict_proba(masked) == expected).all()
    model = Model().learn(with_nan, Y)
    for form in (list(masked), dict(enumerate(masked.T))):
        assert (model.predict_proba(form) == model.predict_proba(with_nan)).all()
    assert Model().learn(X, np.ma.array(Y, mask=mask[:, 0])).rows_learned == (~mask[:, 0]).sum()


COLUMNS = {
    "a late word": [*X[:400, 0].tolist(), "more", *X[401:, 0].tolist()],
    "a first word": ["more", *Y[1:].tolist()],
    "a first NA": ["NA", *np.where(Y[1:], "EU", "NA").tolist()],
    "empty at first": [np.nan] * 50 + np.where(Y[50:], "p", "q").tolist(),
    "booleans, then numbers": [*(Y[:50] > 0).tolist(), *Y[50:].tolist()],
    "numpy's booleans, then numbers": [*(Y[:50] > 0), *(Y[50:] * 2).tolist()],
    "a question mark, then numbers": ["?", *X[1:, 0].tolist()],
    "a list and a date": [*Y[:50].tolist(), [1], pd.Timestamp(0), *Y[52:].tolist()],
}


@pytest.mark.parametrize("column", COLUMNS)
def test_a_column_of_mixed_objects_gives_one_model_in_any_batches(column, caplog):
    frame = pd.DataFrame({"n": pd.Series(COLUMNS[column], dtype=object), "noise": X[:, 1]})
    expected = in_batches(frame, Y, 600).predict_proba(frame)
    assert ("other values count as missing" in caplog.text) == (column == "a late word")
    assert (in_batches(frame, Y, 25).predict_proba(frame) == expected).all()
    one_by_one = river.SRMTDSClassifier(learner="srmtds", n_min=30)
    for row, label in zip(frame.to_dict("records"), Y.tolist(), strict=True):
        one_by_one.learn_one(row, label)
    assert (one_by_one.predict_proba_many(frame).to_numpy() == expected).all()


@pytest.mark.parametrize("first", ["NA", "?"])
def test_the_first_value_is_the_first_that_the_settings_do_not_call_missing(first):
    rows = [{"n": n} for n in [first, *X[1:, 0].round(1).tolist()]]
    whole, parts = (in_batches(rows, Y, size, missing="NA") for size in (600, 1))
    assert (whole.predict_proba(rows) == parts.predict_proba(rows)).all()


CODED = {
    "intervals": pd.cut([5, 40, 70], [0, 30, 60, 90]),
    "left-closed intervals": pd.cut([5, 40, 70], [0, 30.5, 60, 90], right=False),
    "days": pd.date_range("2024-01-01", periods=3),
    "float32": np.array([0.1, 0.2, 0.3], np.float32),
}


@pytest.mark.parametrize("kind", CODED)
def test_categories_of_other_types_are_the_same_in_a_frame_its_rows_and_its_csv(kind):
    frame = pd.concat([pd.DataFrame({"c": CODED[kind], "y": list("pqr")})] * 20)
    frame.to_csv("t.csv", index=False)
    run("t.csv", nominal="c", save="file.srmtds")
    Model(nominal="c").learn(frame).save("frame.srmtds")
    for path in ("file.srmtds", "frame.srmtds"):
        for rows in (frame, frame.to_dict("records"), pd.read_csv("t.csv", dtype=str)):
            assert Model.load(path).predict(rows).tolist() == list("pqr") * 20


def test_a_categorical_of_mixed_types_is_nominal():
    frame = pd.DataFrame({"doors": pd.Categorical([2, 4, "5more", "more"] * 50)})
    assert Model().learn(frame, list("aabc") * 50).predict(frame[:4]).tolist() == list("aabc")


def test_intervals_as_labels_come_back_as_their_text():
    assert Model().learn(X[:3], CODED["intervals"]).classes == ["(0, 30]", "(30, 60]", "(60, 90]"]


def test_a_column_whose_values_are_all_unknown_gets_a_warning(caplog):
    Model().learn({"b": Y > 0}, Y).predict({"b": np.where(Y, "Y", "N")})
    assert "column 'b' has values such as" in caplog.text


@pytest.mark.parametrize(
    "rows",
    ["t.csv", pl.LazyFrame({"a": [1]}), pl.DataFrame({"a": pl.Series([1], dtype=pl.Int128)})],
    ids=type,
)
def test_what_is_no_table_in_memory_is_refused_with_the_cause(rows):
    with pytest.raises(
        InputError, match=r"X (must be a table.*not a (str|LazyFrame)|cannot be read)"
    ):
        Model().learn(rows, [1])


def test_a_column_of_nan_has_no_kind_yet():
    for first in (np.full((2, 1), np.nan), pl.DataFrame({"column_0": [np.nan] * 2})):
        model = Model().learn(first, [0, 1]).learn([["p"], ["q"]] * 9, [0, 1] * 9)
        assert model.predict([["q"], ["p"]]).tolist() == [1, 0]


def test_dummies_whose_names_collide_stay_apart():
    colours = RANDOM.choice(["Red", "red", "red "], 300)
    frame = pd.get_dummies(colours)
    for rows in (frame, frame.to_dict("records")):
        model = pickle.loads(
            pickle.dumps(in_batches(rows, np.unique(colours, return_inverse=True)[1], 50))
        )
        assert model.importance.keys() == set(colours)
        assert (frame.columns[model.predict(frame[frame.columns[::-1]])] == colours).all()
    assert (
        sklearn.SRMTDSClassifier().fit(frame, colours == "red").feature_importances_.argmax() == 1
    )


def test_keys_that_differ_by_case_part_on_the_same_row_in_any_batches():
    rows = [{"A": x} if at % 2 else {"a": x} for at, x in enumerate(X[:, 0])]
    rows[300] = {"a": 1.0, "A": None}
    models = [in_batches(rows, Y, size) for size in (1, 7, 600)]
    assert len({model.predict_proba(rows).tobytes() for model in models}) == 1
    assert models[0].importance.keys() == {"a", "A"}


@pytest.mark.parametrize(
    "labels", ["x", ["x"], np.array([["x"]]), iter("x"), pd.Series(["x"])], ids=type
)
def test_one_row_takes_its_label_in_any_form(labels):
    assert Model().learn({"a": 1.0}, labels).classes == ["x"]


def test_text_that_is_not_unicode_and_a_huge_integer_are_learned():
    rows = [{"\udc80": "a\udc80", "n": 1}, {"\udc80": "b", "n": 10**400}]
    Model().learn(rows, ["p\udc80", "q"]).save(b"m.srmtds")
    assert Model.load("m.srmtds").predict(rows).tolist() == ["p?", "q"]
    adapter = river.SRMTDSClassifier()
    for row in rows * 3:
        adapter.learn_one(row, row["n"] > 1)
    assert adapter.predict_one(rows[1]) is True


@pytest.mark.parametrize("form", [Fraction, np.array], ids=["fraction", "array of no dimensions"])
def test_other_kinds_of_number_are_numbers(form):
    rows, plain = [{"x": form(x)} for x in X[:, 0].tolist()], [{"x": x} for x in X[:, 0].tolist()]
    assert (
        Model().learn(rows, Y).predict_proba(rows) == Model().learn(plain, Y).predict_proba(plain)
    ).all()


def test_river_predicts_a_list_of_dicts():
    adapter, rows = river.SRMTDSClassifier(), [{"c": "p"}, {"c": "q"}]
    adapter.learn_many(rows * 9, [0, 1] * 9)
    assert adapter.predict_proba_many(rows).idxmax(axis=1).tolist() == [0, 1]


def test_river_skips_a_row_without_a_label():
    adapter = river.SRMTDSClassifier()
    for label in (None, "a", float("nan"), pd.NA, "b"):
        adapter.learn_one({"x": 1}, label)
    assert list(adapter.predict_proba_one({"x": 1})) == ["a", "b"]


def test_scikit_learn_takes_a_frame_without_text_names_by_position():
    relabelled = pd.DataFrame(X, columns=[2, 0, 1])
    for first in (X, pd.DataFrame(X)):
        fitted = sklearn.SRMTDSClassifier().fit(first, Y)
        assert (fitted.predict_proba(relabelled) == fitted.predict_proba(X)).all()


def test_a_batch_whose_weights_are_all_zero_is_skipped():
    adapter = sklearn.SRMTDSClassifier().partial_fit(X, 1 - Y, sample_weight=np.zeros(600))
    assert (adapter.predict_proba(X) == 0.5).all()
    adapter.partial_fit(X, Y).partial_fit(X, 1 - Y, sample_weight=[0] * 600)
    expected = sklearn.SRMTDSClassifier().partial_fit(X, Y).predict_proba(X)
    assert (adapter.predict_proba(X) == expected).all()


@pytest.mark.parametrize("class_weight", [None, "balanced"])
@pytest.mark.parametrize("rows", [[0], [1], [2], [0, 1], [0, 2], [5, 6, 7, 100]], ids=str)
@pytest.mark.parametrize("weight", [1e9, 1e308])
def test_an_outlier_among_the_weights_does_not_mute_later_rows(rows, weight, class_weight):
    x = np.random.default_rng(1).normal(size=(4000, 2))
    y, weights = x[:, 0] > 0, np.ones(4000)
    weights[rows] = weight
    assert (Model(class_weight=class_weight).learn(x, y, weights).predict(x) == y).mean() > 0.9


@pytest.mark.parametrize("y", [X[:, 0], (500 + 90 * X[:, 0] + 90 * X[:, 1]).round().astype(int)])
def test_a_quantity_is_refused_unless_the_task_is_stated(y):
    for rows in ((X, y), (pd.DataFrame(X).add_prefix("x").assign(price=y),)):
        with pytest.raises(ValueError, match="To predict a number, pass task='regression'"):
            (model := Model()).learn(*rows)
        assert model.rows_learned == 0
    assert len(Model(task="classification", learner="adaptive").learn(X, y).classes) > 50


def test_labels_that_look_continuous_get_one_warning(caplog):
    in_batches(X[:500], X[:500, 0], 10)
    assert caplog.text.count("looks continuous") == 1
    river.SRMTDSClassifier().learn_many(pd.DataFrame(X[:50]), X[:50, 0])
    Model().learn(X, np.arange(600) % 100)
    assert caplog.text.count("looks continuous") == 2


def test_columns_that_keep_appearing_share_their_relayouts(monkeypatch):
    changes, task = [], members.relayout_item
    monkeypatch.setattr(members, "relayout_item", lambda *given: changes.append(1) or task(*given))
    lines = [f"{row % 2} 1:{row % 2} {2 + row // 2}:{1 + row % 5}\n" for row in range(3000)]
    report = run(write("t.svm", "".join(lines)), trees=1, test_fraction=0)
    assert len(report["schema"]["attributes"]) == 1501
    assert len(changes) < 350


def test_rows_told_apart_by_their_keys_alone_need_a_value_for_the_absent_ones():
    rows = [{"a": 1}, {"b": 1}] * 100
    filled = [{"a": 0, "b": 0} | row for row in rows]
    assert Model().learn(filled, [0, 1] * 100).predict_proba(filled[:1]).max() > 0.9


def test_a_model_does_not_replace_a_file_of_another_kind():
    with pytest.raises(InputError, match="not a model"):
        Model().save(write("data.csv", "x,y\n"))
    assert Path("data.csv").read_text() == "x,y\n"


def test_memory_that_the_caller_takes_gets_no_warning(caplog):
    model = Model(trees=1, max_memory="1MB").learn(X, Y)
    taken = np.ones(30_000_000)
    for _ in range(200):
        model.predict(X[:1])
    assert (caplog.text, taken.size) == ("", 30_000_000)
