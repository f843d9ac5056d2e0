import csv
import io
import json
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from helpers import ROOT, in_process, mixed_table, run, write, write_table

from srmtds_parallel import InputError, Model


@pytest.fixture
def frame():
    return pd.read_csv(write_table("d.csv", mixed_table(3000)))


FORMS = {
    "categories": lambda frame: frame.astype({"colour": "category", "weight": "Float64"}),
    "objects": lambda frame: frame.astype(object),
    "polars": pl.from_pandas,
    "arrow": pa.Table.from_pandas,
    "columns": lambda frame: frame.to_dict("list"),
    "dicts": lambda frame: [row.dropna().to_dict() for _, row in frame.iterrows()],
}


@pytest.mark.parametrize("form", FORMS)
def test_every_kind_of_table_gives_the_same_model(frame, form):
    X, y = frame.drop(columns="label"), frame["label"]
    expected = Model().learn(frame).predict_proba(X)
    rows = FORMS[form](X)
    assert (Model().learn(rows, y.tolist()).predict_proba(rows) == expected).all()


def test_arrays_threads_and_batches_do_not_change_the_model():
    X = np.random.default_rng(0).normal(size=(2000, 5))
    y = (X[:, 0] > X[:, 1]).astype(int)
    X[::7, 2] = np.nan
    whole, parts = Model().learn(X, y), Model(threads=2)
    for start in range(0, 2000, 7):
        parts.learn(X[start : start + 7].tolist(), y[start : start + 7])
    assert (parts.predict_proba(X) == whole.predict_proba(X)).all()
    assert (whole.predict(X) == y).mean() > 0.9
    assert set(list(whole.importance)[:2]) == {"column_0", "column_1"}


def test_the_command_line_and_python_share_their_models(frame):
    def from_the_command(path):
        rows = list(csv.reader(io.StringIO(in_process("predict", path, "d.csv", "--proba").stdout)))
        return [row[0] for row in rows[1:]], [list(map(float, row[1:])) for row in rows[1:]]

    run("d.csv", learner="hybrid", test_fraction=0, workers=2, save="command.srmtds")
    model = Model().learn(frame)
    model.save("python.srmtds")
    expected = model.predict(frame).tolist(), model.predict_proba(frame).tolist()
    assert from_the_command("python.srmtds") == from_the_command("command.srmtds") == expected
    loaded = Model.load("command.srmtds")
    assert loaded.predict_proba(frame).tolist() == expected[1]
    assert loaded.predict(frame.to_numpy()[:, :3]).tolist() == expected[0]


@pytest.mark.parametrize("labels", [[3, 1], [0.5, 2.0], [True, False], ["1", "2"]])
def test_labels_come_back_in_their_own_type(labels):
    model = Model().learn([[0], [1]] * 5, labels * 5)
    predicted = pickle.loads(pickle.dumps(model)).predict([[0], [1]]).tolist()
    assert (predicted, type(predicted[0])) == (labels, type(labels[0]))


def test_a_saved_model_learns_on_as_if_it_had_never_stopped(frame):
    Model().learn(frame[:1000]).save("m.srmtds")
    Model.load("m.srmtds").learn(frame[1000:]).save("m.srmtds")
    Model().learn(frame).save("whole.srmtds")
    assert Path("m.srmtds").read_bytes() == Path("whole.srmtds").read_bytes()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: Model(tres=3), "did you mean 'trees'"),
        (lambda m: Model(workers=2), "a setting of run"),
        (lambda m: m.learn([[1, 2]], ["a", "b"]), "one label for each"),
        (lambda m: m.predict([1, 2]), "not 1-dimensional"),
        (lambda m: m.predict([[1, 2, 3]]), "X has 3 columns"),
        (lambda m: m.predict({"x": [1]}), "X lacks 'z'"),
        (lambda m: m.learn([[1, 2], [3, 4]], "ab"), "one label for each"),
        (lambda m: m.learn([[1, 2]], {0: "a"}), "not a dict"),
        (lambda m: m.learn([[1, 2], [3, 4]], [(1, 2), (3, 4)]), "a single value"),
        (lambda m: m.learn([{"x": 1}, 3], ["a", "b"]), "row 2 is not a dict"),
    ],
)
def test_a_mistake_names_its_cause(call, message):
    model = Model().learn({"x": [1, 2], "z": [3, 4]}, ["a", "b"])
    with pytest.raises(InputError, match=message):
        call(model)


def test_run_works_without_a_main_guard_beside_a_users_workers_module():
    write("workers.py", "raise SystemExit('the wrong module')")
    script = f"""
import json, sys
sys.path.append({str(ROOT)!r})
import srmtds_parallel
print("started")
report = srmtds_parallel.run("gen:led24,rows=3000", workers=2)
srmtds_parallel.Model()
heavy = sorted({{"sklearn", "matplotlib"}} & set(sys.modules))
print(json.dumps([report["rows"]["test"] > 0, heavy]))
"""
    for arguments in ([write("script.py", script)], ["-c", script]):
        done = subprocess.run([sys.executable, *arguments], capture_output=True, text=True)
        assert done.stdout.split("\n") == ["started", json.dumps([True, []]), ""], done.stderr


X3 = np.random.default_rng(0).normal(size=(1500, 3))
Y3 = (X3[:, 0] > 0).astype(int)


def test_numbered_columns_match_in_any_order_and_form():
    frame = pd.DataFrame(X3)
    model = Model().learn(frame, Y3)
    expected = model.predict(X3).tolist()
    assert model.predict(frame[[2, 1, 0]]).tolist() == expected
    assert model.predict(frame.to_dict("records")).tolist() == expected
    assert model.predict(frame.iloc[0]).tolist() == expected[:1]


def test_a_question_mark_among_numbers_is_missing():
    column = ["?" if row == 700 else x for row, x in enumerate(X3[:, 0])]
    assert Model().learn({"a": column}, Y3).predict({"a": [-2.0, 2.0]}).tolist() == [0, 1]


def test_the_target_is_never_an_attribute(caplog):
    frame = pd.DataFrame({"a": X3[:, 0], "label": Y3})
    assert list(Model().learn(frame, frame["label"]).importance) == ["a"]
    assert "'label' has the same name as y, and is left out" in caplog.text
    assert list(Model(target="label").learn(frame, Y3).importance) == ["a"]


def test_an_array_may_have_a_late_column_before_and_after_a_save():
    model = Model().learn({"a": X3[:, 0]}, Y3).learn({"a": X3[:, 0], "b": X3[:, 1]}, Y3)
    expected = pickle.loads(pickle.dumps(model)).predict_proba(X3[:, :2])
    assert (model.predict_proba(X3[:, :2]) == expected).all()


def test_no_weights_are_weights_of_one():
    def probabilities(ones):
        model = Model().learn(X3[:750], Y3[:750], ones).learn(X3[750:], 1 - Y3[750:], 100.0)
        return model.learn(X3[:750], Y3[:750], ones).predict_proba(X3)

    assert (probabilities(None) == probabilities(1.0)).all()
