import json
import os
import signal
import socket
import subprocess
import sys
import threading
from pathlib import Path

import dask
import distributed
import pandas as pd
import pytest
from helpers import (
    FOR_PLUMBING,
    OF_BOTH_TASKS,
    ROOT,
    command,
    command_json,
    errors,
    in_process,
    run,
    start,
    table_for,
    wait_until,
    write,
    write_table,
)
from history_logs import bursts, plain
from s3_server import s3_store

import srmtds_parallel
from benchmarks.cluster import WORKER_FLAGS, dask_process, local_cluster
from srmtds_parallel import InputError


@pytest.fixture(scope="module")
def address():
    with local_cluster(2) as (address, _):
        yield address


def leftovers(address):
    def on_worker(dask_worker):
        names = [thread.name for thread in threading.enumerate() if "srmtds" in thread.name]
        return [*names, *dask_worker.state.actors]

    with distributed.Client(address, set_as_default=False) as client:
        tasks = client.run_on_scheduler(lambda dask_scheduler: list(dask_scheduler.tasks))
        return tasks + [item for items in client.run(on_worker).values() for item in items]


@pytest.mark.parametrize("prequential", [False, True])
@pytest.mark.parametrize("learner", FOR_PLUMBING)
def test_every_result_is_the_local_runs(address, learner, prequential):
    settings = OF_BOTH_TASKS[learner] | {
        "prequential": prequential,
        "max_memory": "40KB",
        "trees": 3,
    }
    path = write_table("d.csv", table_for(settings, 9000))
    local = run(path, save="local.srmtds", **settings)
    run(path, workers=None, scheduler=address, save="far.srmtds", max_rows=4000, **settings)
    far = run(path, workers=None, scheduler=address, save="far.srmtds", resume=True, **settings)
    assert (errors(far), far["metrics"]) == (errors(local), local["metrics"])
    assert Path("far.srmtds").read_bytes() == Path("local.srmtds").read_bytes()
    assert len({worker["pid"] for worker in far["workers"]} - {os.getpid()}) == 2
    assert all(worker["peak_memory_bytes"] > 0 for worker in far["workers"])


def test_a_client_may_be_passed_and_stays_open(address):
    with distributed.Client(address, set_as_default=False) as client:
        report = srmtds_parallel.run(
            "gen:sea,rows=5000", learner="srmtds", scheduler=client, workers=3
        )
        assert (errors(report), len(report["workers"])) == (errors(run("gen:sea,rows=5000")), 3)
        wait_until(lambda: not leftovers(address), 10)
        assert client.submit(abs, -1).result() == 1


@pytest.mark.slow
def test_scale_and_compare_work_there(address):
    flags = ["gen:sea,rows=5000", "--scheduler", address]
    scaled = command_json("scale", *flags, "--workers", 2, "--repeats", 1)
    assert scaled["vote"] == run("gen:sea,rows=5000")["vote"]
    assert (scaled["settings"]["scheduler"], scaled["settings"]["workers"]) == (address, 2)
    [row] = command_json("compare", *flags, "--learners", "srmtds")["learners"]
    assert row["metrics"] == run("gen:sea,rows=5000")["metrics"]


def test_logs_arrive_and_a_killed_coordinator_leaves_nothing(address):
    with start("gen:sea,rows=1e12", "--scheduler", address, "-v") as process:
        while "worker 1: process" not in process.stderr.readline():
            assert process.poll() is None
        assert leftovers(address)
        process.kill()
    wait_until(lambda: not leftovers(address), 20)


@pytest.mark.slow
def test_a_lost_workers_trees_move_to_another():
    assert command("generate", "gen:waveform21,rows=60000", "-o", "d.csv").returncode == 0
    lines = Path("d.csv").read_text().splitlines(keepends=True)
    with local_cluster(2) as (address, workers):
        flags = ["--scheduler", address, "--prequential", "--curve", "c.csv", "--json"]
        with start("-", *flags, stdin=subprocess.PIPE) as process:
            process.stdin.write("".join(lines[:30_001]))
            process.stdin.flush()
            wait_until(lambda: os.path.exists("c.csv") and "\n20000," in Path("c.csv").read_text())
            workers[0].kill()
            report = json.loads(process.communicate("".join(lines[30_001:]), timeout=90)[0])
        assert errors(report) == errors(run("d.csv", prequential=True))
        assert "was lost" in report["warnings"][0]
        assert {worker["pid"] for worker in report["workers"]} == {workers[1].pid}


@pytest.mark.slow
def test_a_worker_that_returns_on_the_same_port_is_used():
    assert command("generate", "gen:sea,rows=9000", "-o", "d.csv").returncode == 0
    lines = Path("d.csv").read_text().splitlines(keepends=True)
    with local_cluster(1) as (address, [first]):
        with distributed.Client(address, set_as_default=False) as client:
            port = next(iter(client.nthreads())).rpartition(":")[2]
        flags = ["--scheduler", address, "--prequential", "--curve", "c.csv", "--json"]
        with start("-", *flags, stdin=subprocess.PIPE) as process:
            process.stdin.write("".join(lines[:3001]))
            process.stdin.flush()
            wait_until(lambda: os.path.exists("c.csv") and "\n3000," in Path("c.csv").read_text())
            first.kill()
            first.wait()
            with dask_process("worker", address, *WORKER_FLAGS, "--worker-port", port) as second:
                out, err = process.communicate("".join(lines[3001:]), timeout=90)
    assert process.returncode == 0, err
    assert errors(json.loads(out)) == errors(run("d.csv", prequential=True))
    assert [worker["pid"] for worker in json.loads(out)["workers"]] == [second.pid]


@pytest.mark.slow
def test_the_wait_for_a_busy_worker_is_announced_and_bounded():
    with (
        local_cluster(2) as (address, _),
        distributed.Client(address, set_as_default=False) as client,
    ):
        workers, release = sorted(client.nthreads()), distributed.Event("release", client)

        def occupy(worker):
            task = client.submit(release.wait, workers=[worker], pure=False)
            wait_until(lambda: client.processing()[worker])
            return task

        flags = ["gen:sea,rows=2000", "--scheduler", address, "--worker-timeout", 4]
        tasks = [occupy(workers[0])]
        moved = command_json(*flags)
        assert errors(moved) == errors(run("gen:sea,rows=2000"))
        assert f"{workers[0]} is busy; waiting up to 4 s" in moved["warnings"][0]
        tasks.append(occupy(workers[1]))
        done = command(*flags)
        assert done.returncode == 1
        assert "it was busy with other work" in done.stderr
        assert "no Dask worker is left" in done.stderr
        release.set()
        assert client.gather(tasks) == [True, True]
        wait_until(lambda: len(leftovers(address)) == len(tasks), 10)


@pytest.mark.slow
def test_a_stopped_worker_is_named_at_the_start():
    with local_cluster(1) as (address, [worker]):
        worker.send_signal(signal.SIGSTOP)
        done = command("gen:sea", "--scheduler", address, "--worker-timeout", 1)
    assert done.returncode == 2
    assert "is busy; waiting up to 1 s" in done.stderr
    assert "has not answered for 1 s" in done.stderr


@pytest.mark.slow
def test_tls_settings_are_honoured(tmp_path):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    make = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=localhost -days 1"
    subprocess.run(
        [*make.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True
    )
    flags = [
        "--tls-ca-file",
        certificate,
        "--tls-cert",
        certificate,
        "--tls-key",
        key,
        "--protocol",
        "tls",
    ]
    tls = {"ca-file": str(certificate), "client": {"cert": str(certificate), "key": str(key)}}
    with (
        dask.config.set({f"distributed.comm.tls.{name}": value for name, value in tls.items()}),
        local_cluster(1, flags=list(map(str, flags))) as (address, _),
    ):
        assert address.startswith("tls://")
        assert errors(run("gen:sea,rows=999", workers=1, scheduler=address)) == errors(
            run("gen:sea,rows=999")
        )
        assert command("gen:sea,rows=999", "--scheduler", address).returncode == 2


@pytest.mark.slow
def test_an_unreachable_scheduler_is_named():
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        done = command("gen:sea", "--scheduler", f"tcp://127.0.0.1:{unheard.getsockname()[1]}")
    assert (done.returncode, len(done.stderr.splitlines())) == (2, 1)
    assert "cannot reach a Dask scheduler" in done.stderr


@pytest.mark.slow
@pytest.mark.parametrize(
    ("n_workers", "package", "message"),
    [
        (0, "", "has no workers"),
        (1, "raise ImportError", "cannot import srmtds_parallel"),
        (1, "__version__ = '0.0.1'", "has version 0.0.1 of srmtds_parallel"),
    ],
)
def test_an_unfit_cluster_is_refused(tmp_path, n_workers, package, message):
    write("srmtds_parallel.py", package)
    with (
        local_cluster(n_workers, tmp_path) as (address, _),
        pytest.raises(InputError, match=message),
    ):
        run("gen:sea", workers=None, scheduler=address)


def test_without_dask_the_extra_is_named():
    script = "import sys; sys.modules['distributed'] = None\n"
    script += "from srmtds_parallel.cli import main; main()"
    arguments = [sys.executable, "-c", script, "gen:sea", "--scheduler", "tcp://127.0.0.1:8786"]
    done = subprocess.run(arguments, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 2
    assert "`dask` extra" in done.stderr


def parts_and_a_model():
    frame = pd.DataFrame(table_for({}, 3000))
    for day in range(7):
        Path(f"parts/day={day}").mkdir(parents=True)
        frame[day::7].to_csv(f"parts/day={day}/part.csv", index=False)
    in_process("parts", "--learner", "hybrid", "--effort", 0.1, "--workers", 0, "--save", "m")


def test_predict_on_the_workers_writes_what_one_machine_does(address):
    parts_and_a_model()
    command = ["predict", "m", "parts", "--proba", "--keep", "day,size"]
    for flags in (["--explain", 1, "--max-rows", 1000], ["--threshold", 0.3, "--positive", "yes"]):
        local = in_process(*command, *flags).stdout
        assert in_process(*command, *flags, "--scheduler", address).stdout == local
    with open("parts/day=5/part.csv", "a") as part:
        part.write("many,red,1,no\n")
    far = [*command, "-o", "p.csv", "--scheduler", address]
    message = in_process(*far, code=2).stderr
    assert "day=5/part.csv, line 430" in message
    assert "p.csv is not written" in message
    assert "skipped 1 row" in in_process(*far, "--on-bad-rows", "skip").stderr
    assert len(pd.read_csv("p.csv")) == 3001
    wait_until(lambda: not leftovers(address), 10)


def test_a_later_part_may_lack_a_kept_column(address):
    parts_and_a_model()
    pd.read_csv(last := "parts/day=6/part.csv").drop(columns="label").to_csv(last, index=False)
    command = ["predict", "m", "parts", "--keep", "label"]
    assert in_process(*command, "--scheduler", address).stdout == in_process(*command).stdout


def test_predict_refuses_the_cluster_where_a_row_needs_those_before_it(address):
    plain(bursts(4000)).to_csv("log.csv", index=False)
    in_process("log.csv", "--learner", "hybrid", "--effort", 0.1, "--workers", 0, "--save", "m")
    for data, words in (("log.csv", "reads the history of"), ("gen:sea", "must be files")):
        assert words in in_process("predict", "m", data, "--scheduler", address, code=2).stderr


@pytest.mark.slow
def test_the_workers_read_their_own_parts_from_s3_and_one_may_be_lost(monkeypatch):
    parts_and_a_model()
    with s3_store() as store:
        store.put("scored", {str(path): path.read_bytes() for path in Path().glob("parts/*/*")})
        for name, value in store.environment.items():
            monkeypatch.setenv(name, value)
        with local_cluster(2) as (address, workers):
            store.answer_instead = lambda request: (
                workers[0].kill() if "day%3D3/part" in request else None
            )
            monkeypatch.setattr("srmtds_parallel.streams.s3.open_object", None)  # Only here.
            far = in_process("predict", "m", "s3://scored/parts", "--proba", "--scheduler", address)
            assert workers[0].wait(10) == -signal.SIGKILL
    assert far.stdout == in_process("predict", "m", "parts", "--proba").stdout
