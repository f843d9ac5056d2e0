import csv
import os
from pathlib import Path

import numpy as np
import pyarrow.parquet
import pytest
from helpers import (
    command,
    command_json,
    in_process,
    json_of,
    mixed_table,
    other_warnings,
    run,
    write_table,
)

from srmtds_parallel import Model
from srmtds_parallel.experiments.reproduce import experiments


@pytest.mark.slow
def test_scale_times_every_count_beside_the_baseline():
    flags = ["--workers", "1,2", "--cpus", 1, "--repeats", 1, "--csv", "s.csv", "--plot", "s.png"]
    report = command_json("scale", "gen:waveform21,rows=20000", *flags, "--report", "s.html")
    baseline, _, two = report["runs"]
    assert [(r["workers"], r["oversubscribed"]) for r in report["runs"]] == [(0, 0), (1, 0), (2, 1)]
    assert two["speedup"] == baseline["wall_seconds"] / two["wall_seconds"]
    assert two["training_speedup"] == baseline["training_seconds"] / two["training_seconds"]
    assert sum(two["phase_seconds"].values()) == pytest.approx(two["wall_seconds"])
    assert report["vote"] == run("gen:waveform21,rows=20000")["vote"]
    assert [row["cpus"] for row in report["projection"]] == [2, 4, 8, 16]
    assert len(list(csv.DictReader(Path("s.csv").read_text().splitlines()))) == 3
    assert Path("s.png").read_bytes().startswith(b"\x89PNG")
    assert report["limit"].replace("'", "&#39;") in Path("s.html").read_text()


@pytest.mark.slow
def test_the_columns_of_scale_agree_with_each_other():
    flags = ["--workers", 1, "--repeats", 2, "--csv", "s.parquet"]
    runs = command_json("scale", "gen:sea,rows=2000", *flags)["runs"]
    assert [each["cpus"] for each in runs] == [1, len(os.sched_getaffinity(0))]
    for each in runs:
        assert each["efficiency"] == each["speedup"] / each["cpus"]
        assert each["training_efficiency"] == each["training_speedup"] / each["cpus"]
        assert each["min_wall_seconds"] < each["wall_seconds"] < each["max_wall_seconds"]
        assert sum(each["phase_seconds"].values()) == pytest.approx(each["wall_seconds"])
    written = pyarrow.parquet.read_table("s.parquet")
    assert written["speedup"].to_pylist() == [each["speedup"] for each in runs]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["scale", "-"], "cannot be a pipe"),
        (["scale", "gen:sea", "--cpus", os.cpu_count() + 1], "--cpus must be from 1 to"),
        (["scale", "absent.csv"], "cannot read absent.csv"),
        (["compare", "gen:sea", "--learners", "srmtds,c45"], "--learners c45"),
        (["reproduce", "table0"], "choose from table1"),
    ],
)
def test_a_mistake_gets_one_message(arguments, cause):
    done = in_process(*arguments, code=2)
    assert done.returncode == 2
    assert cause in done.stderr


@pytest.mark.parametrize("flags", [[], ["--prequential", "--workers", 2]])
def test_compare_reads_a_pipe_once_and_gives_each_learner_its_own_result(flags):
    path, names = write_table("d.csv", mixed_table(6000)), ["srmtds:majority", "vfdtc", "rdt"]
    text = Path(path).read_text()
    report = command_json("compare", "-", "--learners", ",".join(names), *flags, input=text)
    for name, row in zip(names, report["learners"], strict=True):
        settings = dict(zip(("learner", "leaf"), name.split(":"), strict=False))
        assert row["metrics"] == run(path, prequential=bool(flags), **settings)["metrics"]


def test_compare_warns_and_refuses_as_run_does():
    path = write_table("d.csv", mixed_table(900))
    compared = json_of("compare", path, "--test", path, "--learners", "srmtds,adaptive")
    assert compared["warnings"] == run(path, test=path)["warnings"] != []
    assert "only once" in command("compare", "-", "--test", "-", input="").stderr


def test_compare_writes_no_checkpoint():
    Path("c.toml").write_text("checkpoint_every = 100")
    assert json_of("compare", "gen:sea,rows=900", "--learners", "vfdtc", "--config", "c.toml")
    assert os.listdir() == ["c.toml"]


def test_every_published_figure_has_its_place():
    for experiment in experiments().values():
        for case in experiment["cases"]:
            n_values = len(case.get("values", experiment.get("values", [None])))
            for by_arm in case.get("paper", {}).values():
                assert by_arm.keys() <= set(experiment["arms"])
                assert {len(figures) for figures in by_arm.values()} == {n_values}


@pytest.mark.slow
def test_reproduce_needs_no_files_for_generated_data_and_says_where_to_get_the_others():
    done = in_process("reproduce", "table7", "table9", "table1", "--quick", "--report", "r.html")
    assert done.returncode == 0
    assert (
        "adult.test is not in ./ (--data); get it from https://archive.ics.uci.edu" in done.stderr
    )
    assert "0.00 (0)" in done.stdout
    assert "<h2>Table 9" in Path("r.html").read_text()


@pytest.mark.slow
def test_table_7_holds(data):
    [table] = json_of("reproduce", "table7", "--data", data)["experiments"]
    cells = [cell for cell in table["cells"] if cell["arm"].startswith("srmtds")]
    assert sum(cell["error"] <= cell["paper"]["error"] for cell in cells) >= 9
    assert all(cell["kilobytes"] < cell["paper"]["kilobytes"] for cell in cells)


def root(model):
    snapshot = model._model.snapshot()
    return snapshot.learner.trees(snapshot.members[0])[0].nodes[0]


def test_a_hoeffding_tree_waits_for_the_bound_and_then_takes_the_best_attribute():
    random = np.random.default_rng(0)
    y = random.integers(2, size=9000)
    rows = {"noise": random.random(9000), "strong": y + random.normal(size=9000) / 2}
    rows["weak"] = (y ^ (random.random(9000) < 0.3)).astype(bool)
    for learner, attribute in (("vfdtc", 1), ("vfdt", 2)):
        assert root(Model(learner=learner).learn(rows, y))["attribute"] == attribute
    twins = np.column_stack([rows["strong"]] * 2)
    sizes = [root(Model(learner="vfdtc").learn(twins[:n], y[:n]))["first"] for n in (3200, 3400)]
    assert sizes == [0, 1]  # Only the tie rule can choose, and it needs 3,224 rows.


def test_rdt_draws_thresholds_from_the_given_range_or_the_first_rows():
    x = np.random.default_rng(0).random((2000, 1))
    y = x[:, 0] > 0.5

    def cuts(**settings):
        return [
            root(Model(learner="rdt", seed=s, **settings).learn(x, y))["cut"] for s in range(12)
        ]

    assert 0 < min(cuts()) < 0.3 < 0.7 < max(cuts()) < 1
    assert 5 < min(cuts(ranges="column_0=5:6")) < max(cuts(ranges="5:6")) < 6
    assert "from their first 300 values" in run("gen:sea,rows=900", learner="rdt")["warnings"][0]
    assert not other_warnings(run("gen:sea,rows=900", learner="rdt", ranges="0:10"))
