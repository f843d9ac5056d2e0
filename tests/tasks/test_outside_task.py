"""A task needs nothing but its own module."""

import os
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import ROOT, command, in_process, rows_of, run, write, write_table
from outside_task import turn
from serving import Server

from srmtds_parallel import InputError, Model

TASK = {"task": "direction"}
WITH_THE_TASK = [
    sys.executable,
    "-c",
    "import outside_task, srmtds_parallel.cli as cli; cli.main()",
]


@pytest.fixture
def table():
    """The wind is from around north or around east. The mean of its degrees would be far off."""
    random, n = np.random.default_rng(0), 2000
    pressure, noise = random.normal(size=(2, n)).round(2)
    wind = (np.where(pressure > 0, 0, 90) + random.normal(0, 15, n)).round().astype(int) % 360
    names = [{0: "N", 90: "E"}.get(angle, str(angle)) for angle in wind]
    columns = {"pressure": pressure, "noise": noise, "wind": names}
    write_table("d.csv", columns)
    return columns


@pytest.mark.parametrize(
    "more", [{}, {"prequential": True}, {"prequential": True, "label_delay": 30}], ids=str
)
def test_it_trains_on_workers_saves_and_resumes(table, more):
    whole = run("d.csv", save="whole.srmtds", **TASK, **more)
    assert whole["min_error_rate"] < 15 < whole["metrics"]["mean_turn"] < 30
    write("e.csv", "".join([*Path("d.csv").read_text().splitlines(True)[:1301], "a bad row\n"]))
    with pytest.raises(InputError, match="1,300 rows before are saved"):
        run("e.csv", save="m.srmtds", workers=2, **TASK, **more)
    resumed = run("d.csv", save="m.srmtds", resume=True, workers=2, batch_size=99, **TASK, **more)
    assert len({worker["pid"] for worker in resumed["workers"]} - {os.getpid()}) == 2
    assert (resumed["metrics"], resumed["vote"]) == (whole["metrics"], whole["vote"])
    assert Path("m.srmtds").read_bytes() == Path("whole.srmtds").read_bytes()


def test_it_is_reported_and_predicts_alike_in_a_table_and_in_python(table):
    flags = ["--workers", 0, "--prequential", "--save", "m", "--report", "r.html"]
    text = in_process("d.csv", "--task", "direction", *flags).stdout
    assert all(words in text for words in ("Target wind: a direction", "Mean turn", "Minimum turn"))
    assert "Mean turn" in Path("r.html").read_text()
    in_process("predict", "m", "d.csv", "-o", "p.csv")
    written, model = pd.read_csv("p.csv"), Model(**TASK).learn(table)
    np.testing.assert_allclose(written["prediction"], model.predict(table))
    assert list(written) == ["prediction", "strength"]
    assert model.explain({"pressure": 1.0, "noise": 1.0}).shape == (1, 2)
    with pytest.raises(InputError, match="a model for direction has no probabilities"):
        model.predict_proba(table)
    assert "which this release does not know" in command("predict", "m", "d.csv").stderr


def test_it_is_served_and_survives_a_kill(table):
    rows, ids = rows_of(table), list(range(500))
    options = {"command": WITH_THE_TASK, "env": os.environ | {"PYTHONPATH": str(ROOT / "tests")}}
    with Server("--target", "wind", "--task", "direction", **options) as service:
        service("/learn", rows=rows[500:])
        service.settled()
        reply = service("/predict", rows=rows[:500], ids=ids)
    north = np.array(reply["predictions"])[table["pressure"][:500] > 0]
    assert turn(north, 0).max() < 30
    assert 0.5 < min(reply["strengths"]) < 1
    with Server(**options) as service:
        assert service("/labels", ids=ids, labels=table["wind"][:500])["learned"] == 500
        status = service.settled()
    assert (status["task"], status["rows_learned"], status["pending"]) == ("direction", 2000, 0)
    assert status["metrics"]["mean_turn"] < 30
