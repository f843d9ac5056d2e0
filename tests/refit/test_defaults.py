"""Which learner each way in trains when none is named, and the settings that people tune."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import command_json, in_process, json_of

import srmtds_parallel
from srmtds_parallel import Model
from srmtds_parallel.sklearn import SRMTDSClassifier, SRMTDSRegressor

STREAM = "gen:agrawal,rows=1500"


def learner_of(*arguments):
    done = in_process(*arguments, "--workers", 0, "--json", usual=None)
    return json.loads(done.stdout)["settings"]["learner"]


@pytest.fixture(params=[SRMTDSClassifier, SRMTDSRegressor])
def task(request):
    """An adapter's class, and rows for it. Their last column means nothing."""
    random = np.random.default_rng(0)
    rows = pd.DataFrame(random.normal(size=(1500, 3)), columns=["a", "b", "noise"])
    y = rows["a"] * rows["b"] + 0.1 * random.normal(size=1500)
    return request.param, rows, y > 0 if request.param is SRMTDSClassifier else y


def answers(model, rows):
    return model.predict_proba(rows)[:, 1] if hasattr(model, "classes_") else model.predict(rows)


def test_run_py_trains_the_papers_learner_and_the_command_trains_the_hybrid():
    report = command_json("--trees", 5, "--workers", 2, STREAM)
    assert (report["settings"]["learner"], len(report["trees"])) == ("srmtds", 5)
    arguments = [Path(sys.executable).with_name("srmtds"), STREAM, "--json"]
    printed = subprocess.run(arguments, capture_output=True, check=True).stdout
    assert json.loads(printed)["settings"]["learner"] == "hybrid"


def test_python_trains_the_hybrid():
    assert srmtds_parallel.run(STREAM, workers=0)["settings"]["learner"] == "hybrid"
    assert SRMTDSClassifier().learner == "hybrid"
    Model().learn([[0], [1]], [0, 1]).save("m.srmtds")
    assert json_of("inspect", "m.srmtds")["settings"]["learner"] == "hybrid"


def test_a_stored_model_and_a_checkpoint_keep_their_learner():
    in_process(STREAM, "--workers", 0, "--save", "m.srmtds", "--checkpoint-every", 500)
    assert learner_of(STREAM, "--from-model", "m.srmtds") == "srmtds"
    assert learner_of(STREAM, "--save", "m.srmtds", "--resume") == "srmtds"


def test_the_adapters_effects_add_up_to_their_answers(task):
    new, rows, y = task
    model = new().fit(rows, y)
    positive = {"positive": True} if new is SRMTDSClassifier else {}
    effects, bases = model.explain(rows[:50], return_base=True, **positive)
    np.testing.assert_allclose(bases + effects.sum(axis=1), answers(model, rows[:50]), atol=1e-4)
    a, b, noise = np.abs(effects).mean(axis=0)
    assert min(a, b) > 5 * noise


@pytest.mark.parametrize("setting", [{"height": 1}, {"l2": 1e5}], ids=str)
def test_each_setting_that_holds_a_booster_back_does_so(task, setting):
    new, rows, y = task
    usual, held = (answers(new(**own).fit(rows, y), rows) for own in ({}, setting))
    assert np.mean((held - y) ** 2) > 3 * np.mean((usual - y) ** 2)


@pytest.mark.parametrize(
    ("name", "values"),
    [("effort", [0.25, 1, 2]), ("trees", [3, 13, 26]), ("learning_rate", [0.5, 0.1, 0.02])],
)
def test_more_effort_more_trees_and_smaller_steps_make_a_larger_model(task, name, values):
    (new, rows, y), sizes = task, []
    for value in values:
        new(**{name: value}).fit(rows, y).save("m.srmtds")
        sizes.append(sum(tree["nodes"] for tree in json_of("inspect", "m.srmtds")["trees"]))
    assert sizes == sorted(set(sizes))


def test_a_loop_that_keeps_causing_fits_is_told_of_the_live_vote(caplog):
    rows, model = np.random.default_rng(0).normal(size=(14_000, 2)), Model(effort=0.1)
    model.learn(rows[:9000], rows[:9000, 0] > 0).predict(rows[:1])
    assert not caplog.text
    for part in np.split(rows[9000:], 10):
        model.learn(part, part[:, 0] > 0).predict(part)
    assert caplog.text.count('vote="live" is far quicker') == 1


def test_compare_includes_the_hybrid_and_does_not_let_it_guess_the_task():
    names = [each["learner"] for each in json_of("compare", STREAM, "--workers", 0)["learners"]]
    assert "hybrid" in names
    pd.DataFrame(np.random.default_rng(0).random((300, 2))).add_prefix("x").to_csv(
        "d.csv", index=False
    )
    refusal = in_process("compare", "d.csv", "--workers", 0, code=2).stderr
    assert "--task regression" in refusal
    assert "so this is regression" not in refusal
