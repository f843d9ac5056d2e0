"""Each section of the deployment page runs, against real servers on 127.0.0.1."""

import contextlib
import glob
import json
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import ROOT, free_port, write
from manual import assert_printed, blocks, run_script
from s3_server import s3_store

from benchmarks.cluster import local_cluster
from srmtds_parallel import Model
from srmtds_parallel.streams.output.generating import generate

pytestmark = pytest.mark.slow

OPENING, *_OTHERS = (ROOT / "docs/guides/deployment.md").read_text().split("\n## ")
SECTIONS = dict(each.split("\n", 1) for each in _OTHERS)


def run_section(name, replaced=None, **environment):
    script = "".join(blocks(OPENING + SECTIONS[name], "sh"))
    if replaced:
        script = re.sub("|".join(replaced), lambda found: str(replaced[found[0]]), script)
    return run_script(script, environment)


def needed(found, what):
    """A developer's machine may lack it. CI must not."""
    assert found or not os.environ.get("CI"), f"{what} is missing"
    return found or pytest.skip(f"it needs {what}")


def more_loans(n_rows):
    generate(f"gen:agrawal,rows={n_rows},seed=5", "more.csv")
    return pd.read_csv("more.csv")


def test_every_section_has_its_test():
    names = (f"test_{name.lower().replace(' ', '_')}" for name in SECTIONS)
    assert [name for name in names if name not in globals()] == []


def test_a_service():
    printed = run_section("A service", {"8000": free_port()})
    assert_printed(blocks(SECTIONS["A service"], "text")[0], printed)
    assert Model.load("latest.srmtds").rows_learned == Model.load("loans.srmtds").rows_learned + 2


def test_onnx():
    asked = shutil.which("node") and subprocess.run(["node", "-e", "require('onnxruntime-node')"])
    needed(asked and not asked.returncode, "Node.js, with onnxruntime-node in NODE_PATH")
    write("score.js", script := blocks(SECTIONS["ONNX"], "js")[0])
    run_section("ONNX")
    objects = re.findall(r"^  (\{ .* \}),$", script, re.MULTILINE)
    rows = [json.loads(re.sub(r"(\w+):", r'"\1":', each)) for each in objects]
    expected = np.asarray(Model.load("loans.srmtds").predict_proba(pd.DataFrame(rows)))
    found = json.loads(Path("probabilities.json").read_text())
    np.testing.assert_allclose(np.reshape(found, (2, 2)), expected, atol=1e-5)


def test_replicas_and_rollback():
    printed = run_section(
        name := "Replicas and rollback", {"8000": free_port(), "8001": free_port()}
    )
    assert_printed(blocks(SECTIONS[name], "text")[0], printed)


def test_kafka(cluster):
    rows = [{"id": at} | row for at, row in enumerate(more_loans(300).to_dict("records"))]
    loans, outcomes, answers = (cluster.new_topic() for _ in range(3))
    cluster.send(outcomes, [{"id": row["id"], "class": row.pop("class")} for row in rows])
    cluster.send(loans, rows)
    topics = {"loans": loans, "outcomes": outcomes, "answers": answers}
    run_section("Kafka", {f"kafka://localhost:9092/{name}": own for name, own in topics.items()})
    assert [key for key, _ in cluster.messages(answers)] == list(map(str, range(300)))
    assert Model.load("live.srmtds").rows_learned == Model.load("loans.srmtds").rows_learned + 300


def test_s3_and_dask(monkeypatch):
    loans = more_loans(3000)
    parts = {
        f"loans/year={2024 + at // 2}/part-{at}.parquet": loans[750 * at :][:750].to_parquet()
        for at in range(4)
    }
    with s3_store() as store:
        store.put("lake", parts)
        for name, value in store.environment.items():
            monkeypatch.setenv(name, value)
        with local_cluster(2) as (address, _):
            run_section("S3 and Dask", {"tcp://127.0.0.1:8786": address})
    scores = pd.read_parquet("scores.parquet")
    assert list(scores["year"]) == ["2024"] * 1500 + ["2025"] * 1500
    assert list(scores["prediction"]) == list(Model.load("lake.srmtds").predict(loans))


def test_mlflow():
    write("wrapper.py", blocks(SECTIONS["MLflow"], "py")[0])
    printed = run_section(
        "MLflow",
        MLFLOW_TRACKING_URI=Path("tracked").resolve().as_uri(),
        MLFLOW_ALLOW_FILE_STORE="true",
        MLFLOW_DISABLE_TELEMETRY="true",
    )
    assert str(Model.load("loans.srmtds").predict(pd.read_csv("loans.csv", nrows=5))) in printed


@contextlib.contextmanager
def postgres():
    """Yields the variables that name a new database. Its server refuses to run as root."""
    found = [shutil.which("initdb"), *glob.glob("/usr/lib/postgresql/*/bin/initdb")]
    programs = Path(needed(next(filter(None, found), None), "PostgreSQL")).parent
    user, port = None if os.getuid() else "nobody", free_port()
    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, user)

        def call(program, *arguments):
            command = [programs / program, "-D", folder, *arguments]
            subprocess.run(command, user=user, cwd=folder, check=True, stdout=subprocess.DEVNULL)

        call("initdb", "--auth", "trust", "--username", "test", "--no-sync")
        call("pg_ctl", "start", "--log", "log", "-o", f"-h 127.0.0.1 -p {port} -k ''")
        try:
            yield {"PGHOST": "127.0.0.1", "PGPORT": str(port), "PGUSER": "test"}
        finally:
            call("pg_ctl", "stop", "--mode", "immediate")


def test_postgresql():
    with postgres() as environment:
        run_section("PostgreSQL", PGDATABASE="postgres", **environment)
        query = "SELECT count(*), avg((prediction = class)::int) FROM loans JOIN scores USING (id)"
        found = run_script(f'psql -At -d postgres -c "{query}"', environment)
    n_rows, accuracy = map(float, found.split("|"))
    assert n_rows == 3000
    assert accuracy > 0.9
