"""A learner needs nothing but its own module."""

import os
import pickle
from pathlib import Path

import numpy as np
import outside_learner
import pandas as pd
import pytest
from helpers import command, errors, mixed_table, run, run_with_a_kill, write, write_table

import srmtds_parallel
from srmtds_parallel import InputError, Model
from srmtds_parallel.coordinator.job_control import JobControl
from srmtds_parallel.experiments.compare import compare

NAME = outside_learner.NearestMean.name


@pytest.fixture
def lines():
    return Path(write_table("d.csv", mixed_table(3000))).read_text().splitlines(keepends=True)


@pytest.mark.parametrize("prequential", [False, True])
def test_it_runs_on_workers_saves_and_resumes(lines, prequential):
    settings = {"learner": NAME, "prequential": prequential}
    whole = run("d.csv", save="whole.srmtds", **settings)
    assert whole["metrics"]["accuracy"] > 0.6
    assert max(tree["gaps"] for tree in whole["trees"]) > 100
    assert "nearest-mean takes categories for numbers" in whole["warnings"]

    write("e.csv", "".join([*lines[:1701], "a bad row\n"]))
    with pytest.raises(InputError, match="1,700 rows before are saved"):
        run("e.csv", save="m.srmtds", workers=2, **settings)
    resumed = run("d.csv", save="m.srmtds", resume=True, workers=3, batch_size=99, **settings)
    assert len({worker["pid"] for worker in resumed["workers"]} - {os.getpid()}) == 3
    assert (errors(resumed), resumed["metrics"]) == (errors(whole), whole["metrics"])
    assert Path("m.srmtds").read_bytes() == Path("whole.srmtds").read_bytes()


def test_its_killed_worker_is_replaced(lines):
    assert errors(run_with_a_kill("d.csv", learner=NAME)) == errors(run("d.csv", learner=NAME))


@pytest.mark.slow
def test_it_works_in_python_in_compare_and_on_a_page(lines):
    frame = pd.read_csv("d.csv")
    srmtds_parallel.run("d.csv", learner=NAME, test_fraction=0, save="m.srmtds", report="r.html")
    model = pickle.loads(pickle.dumps(Model(learner=NAME, threads=2).learn(frame)))
    assert (Model.load("m.srmtds").predict_proba(frame) == model.predict_proba(frame)).all()
    assert f"{NAME} learner, trained on d.csv" in Path("r.html").read_text()
    [_, ours] = compare(["d.csv"], ["srmtds", NAME], {}, JobControl())["learners"]
    assert ours["metrics"] == run("d.csv", learner=NAME)["metrics"]


def test_it_can_gain_a_field(lines, monkeypatch):
    frame = pd.read_csv("d.csv")
    model = Model(learner=NAME).learn(frame)
    model.save("m.srmtds")
    monkeypatch.setattr(
        outside_learner, "STATE", np.dtype([("age", "i4"), *outside_learner.STATE.descr])
    )
    assert (Model.load("m.srmtds").predict_proba(frame) == model.predict_proba(frame)).all()


def test_its_file_imports_nothing_where_it_is_not_registered(lines):
    run("d.csv", learner=NAME, save="m.srmtds")
    assert b"outside_learner" not in Path("m.srmtds").read_bytes()
    done = command("predict", "m.srmtds", "d.csv")
    assert done.returncode == 2
    assert f"the learner '{NAME}', which this release does not know" in done.stderr
