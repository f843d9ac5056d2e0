"""ONNX Runtime answers as we do, and what ONNX cannot hold is refused by column."""

import json
import os

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
from helpers import answers_of, in_process, logged_events, table_for, write_table
from history_logs import bursts, plain

from benchmarks.exports import feeds_of
from srmtds_parallel import Model
from srmtds_parallel.model import state

REGRESSION = {"task": "regression"}


def frame_for(settings, n, seed=0):
    """The mixed table, with two columns of many categories whose pairs matter."""
    table, random = pd.DataFrame(table_for(settings, n, seed)), np.random.default_rng(seed + 1)
    table["weight"] = pd.to_numeric(table["weight"])
    shop, item = random.integers(20, size=(2, n))
    labels, is_odd = table.pop("label"), (shop * 7 + item * item) % 5 == 0
    labels = labels + 3 * is_odd if settings.get("task") else labels.mask(is_odd, "yes")
    return table.assign(shop=[f"s{x}" for x in shop], item=[f"i{x}" for x in item]), labels


def odd_rows(settings):
    rows = frame_for(settings, 400, seed=5)[0]
    rows.loc[::7, "shop"], rows.loc[::11, "item"], rows.loc[::13, "colour"] = "new", None, "?"
    rows.loc[::5, "size"], rows.loc[1:4, "weight"] = np.nan, [np.inf, -np.inf, 1e300, -999]
    return rows


def exported(model, *flags):
    model.save("m.srmtds")
    in_process("export", "m.srmtds", "-o", "m.onnx", *flags)
    onnx.checker.check_model("m.onnx", full_check=True)
    assert {node.domain for node in onnx.load("m.onnx").graph.node} <= {"", "ai.onnx.ml"}
    return onnxruntime.InferenceSession("m.onnx")


def check_agreement(model, session, rows):
    own = answers_of(model, rows)
    for part in (slice(None), slice(1), slice(0)):
        [found] = session.run(None, feeds_of(session, rows[part]))
        np.testing.assert_allclose(found, own[part], rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize(
    ("settings", "n", "weight"),
    [
        ({}, 4100, 1),
        (REGRESSION | {"missing": "-999,?"}, 4100, 1),
        (REGRESSION | {"loss": "poisson"}, 1000, 1),
        ({"max_memory": "1MB", "effort": 0.2}, 40_000, "mixed"),
        (REGRESSION | {"max_memory": "1MB", "effort": 0.2}, 40_000, "mixed"),
        ({"max_memory": "900KB"}, 3000, 0),
        (REGRESSION | {"max_memory": "900KB"}, 3000, 0),
    ],
    ids=str,
)
def test_onnx_runtime_gives_our_answers(settings, n, weight):
    rows, labels = frame_for(settings, n)
    model = Model(**{"effort": 0.3} | settings).learn(
        rows, labels.abs() if "loss" in settings else labels
    )
    session = exported(model)
    own = state.load("m.srmtds").fits.weight
    assert 0 < own < 1 if weight == "mixed" else own == weight
    check_agreement(model, session, odd_rows(settings))
    kinds = {each.name: (each.type, each.shape) for each in session.get_inputs()}
    assert list(kinds) == list(rows)
    assert kinds["size"] == ("tensor(double)", ["rows", 1])
    assert kinds["shop"] == ("tensor(string)", ["rows", 1])
    [output] = session.get_outputs()
    assert output.name == ("prediction" if "task" in settings else "probabilities")


def test_two_classes_come_in_the_models_order_and_spellings_of_a_category_agree():
    random = np.random.default_rng(0)
    rows = pd.DataFrame({"code": random.integers(5, size=600), "flag": random.random(600) < 0.5})
    rows["_0"] = random.normal(size=600)
    model = Model(nominal="code", effort=0.2).learn(rows, (rows["code"] > 2) ^ rows["flag"])
    session = exported(model)
    assert json.loads(session.get_modelmeta().custom_metadata_map["classes"]) == model.classes
    texts = {"code": ["3", "3.0", " 3", "9", ""], "flag": ["True", "true", "1", "FALSE", "0.0"]}
    check_agreement(model, session, pd.DataFrame(texts | {"_0": 0.5}))


@pytest.mark.parametrize(
    "spellings",
    [
        ["ab    ", "abcde ", "c     "],
        ["+1", "2.00", "-0.0"],
        ["01234", "1234", "02000"],
        ["e\u0301", "a ", " b"],
    ],
)
def test_categories_match_as_the_training_data_spelt_them(spellings):
    rows = pd.DataFrame({"code": spellings * 200})
    model = Model(nominal="code", effort=0.1).learn(rows, ["x", "y", "z"] * 200)
    check_agreement(model, session := exported(model), pd.DataFrame({"code": [*spellings, "2000"]}))
    assert len(json.loads(session.get_modelmeta().custom_metadata_map["categories"])["code"]) > 1


def test_one_class_and_an_export_without_categories_are_written_too():
    rows = frame_for({}, 300)[0][["size", "weight"]]
    model = Model(effort=0.2).learn(rows, ["only"] * 300)
    check_agreement(model, exported(model), rows)
    model = Model(effort=0.2).learn(rows, rows["size"] > 0)
    model.save("whole.srmtds")
    in_process("export", "whole.srmtds", "-o", "small.srmtds")
    in_process("export", "small.srmtds", "-o", "m.onnx")
    check_agreement(model, onnxruntime.InferenceSession("m.onnx"), rows)


def refusal_of(*flags, model="m.srmtds"):
    message = in_process("export", model, "-o", "m.onnx", *flags, code=2).stderr
    assert not os.path.exists("m.onnx")
    return message


def test_a_refusal_names_the_columns_and_a_way_out_that_works():
    path, flags = (
        write_table("log.csv", logged_events(3000)),
        ["--learner", "hybrid", "--effort", 0.2],
    )
    in_process(path, *flags, "--text", "note", "--no-history", "--save", "m.srmtds")
    message = refusal_of()
    for words in (
        "the words of 'note' (train with --ignore)",
        "identifiers in 'user_id'",
        "times in 'at'",
        "'shop'",
    ):
        assert words in message
    in_process(path, *flags, "--ignore", "note,user_id,at,shop", "--save", "m.srmtds")
    in_process("export", "m.srmtds", "-o", "m.onnx")
    assert [x.name for x in onnxruntime.InferenceSession("m.onnx").get_inputs()] == ["size"]


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["log.csv", "--learner", "hybrid", "--effort", 0.1], "--no-history"),
        (
            ["gen:shops,rows=2000", "--horizon", "7d", "--entity", "store", "--effort", 0.1],
            "--horizon",
        ),
        (["gen:sea,rows=500", "--learner", "srmtds"], "--learner hybrid"),
    ],
    ids=["history", "forecast", "learner"],
)
def test_what_has_no_graph_is_refused(flags, words):
    plain(bursts(4000)).to_csv("log.csv", index=False)
    in_process(*flags, "--workers", 0, "--save", "m.srmtds")
    assert words in refusal_of()


def test_peoples_addresses_are_named_only_on_request():
    rows = pd.DataFrame({"contact": [f"person{x % 30}@example.org" for x in range(300)]})
    model = Model(effort=0.2, nominal="contact").learn(rows, np.arange(300) % 2)
    model.save("m.srmtds")
    assert "those of 'contact' look like" in refusal_of()
    in_process("export", "m.srmtds", "-o", "small.srmtds")
    assert "only hashes of the categories of 'contact'" in refusal_of(model="small.srmtds")
    check_agreement(model, exported(model, "--name-categories"), rows)
