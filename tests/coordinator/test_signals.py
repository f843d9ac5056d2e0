import json
import os
import signal

import psutil
import pytest
from helpers import busy_workers, is_gone, start, wait_until

from srmtds_parallel.coordinator import launch
from srmtds_parallel.coordinator.job_control import JobControl
from srmtds_parallel.refit.fitting import in_turn
from srmtds_parallel.refit.refitter import Refitter
from srmtds_parallel.report.run import render
from srmtds_parallel.settings import Settings


@pytest.fixture
def running(tmp_path):
    """An endless run and its workers. Afterwards, nothing of it may be left."""
    scratch, shared = tmp_path / "tmp", set(os.listdir("/dev/shm"))
    scratch.mkdir()
    flags = ["--workers", 3, "--max-restarts", 0, "--json"]
    environment = os.environ | {"TMPDIR": str(scratch)}
    with start("gen:waveform21,rows=1e12", *flags, env=environment, process_group=0) as process:
        try:
            workers = busy_workers(process, 3)
            family = psutil.Process(process.pid).children(recursive=True)
            yield process, workers
        finally:
            process.kill()
    wait_until(lambda: all(map(is_gone, family)), seconds=5)
    assert not list(scratch.iterdir())
    assert set(os.listdir("/dev/shm")) <= shared


def test_a_killed_worker_ends_the_run_with_its_cause(running):
    process, workers = running
    workers[0].kill()
    out, err = process.communicate(timeout=10)
    assert (process.returncode, out) == (1, "")
    assert "was killed by SIGKILL" in err
    assert "Traceback" not in err


def test_a_killed_coordinator_takes_its_workers_along(running):
    process, _ = running
    process.kill()
    assert process.communicate(timeout=10) == ("", "")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_reports_what_there_is(running, number):
    process, _ = running
    os.killpg(process.pid, number)
    out, err = process.communicate(timeout=15)
    report = json.loads(out)
    assert process.returncode == 128 + number
    assert report["interrupted"]
    assert report["vote"]["error_rate"] < 0.25
    assert "Traceback" not in err


def test_a_second_signal_ends_the_run_at_once(running):
    process, workers = running
    workers[0].suspend()
    process.send_signal(signal.SIGINT)
    process.send_signal(signal.SIGTERM)
    _, err = process.communicate(timeout=10)
    assert process.returncode in (130, 143)
    assert "stopped by SIG" in err


@pytest.mark.parametrize("save", [None, "m.srmtds"])
def test_no_fit_is_made_once_a_signal_is_overdue(save, monkeypatch):
    def stop_midway(progress):
        if progress.n_rows >= 8000 and not control.stop.signal:
            control.stop.request(signal.SIGTERM)

    def noted(refitter, *arguments):
        late.extend([arguments] if control.stop.signal and arguments[-1] is in_turn else [])
        return fitting(refitter, *arguments)

    control, late, fitting = JobControl(on_progress=stop_midway), [], Refitter.fitting
    monkeypatch.setattr(Refitter, "fitting", noted)
    monkeypatch.setattr("srmtds_parallel.coordinator.testing._GRACE", -1)
    settings = Settings.of({"workers": 0, "batch_size": 500, "save": save, "report": "r.html"})
    report = launch.run(["gen:waveform21,rows=1e6"], settings, control)
    assert not late
    assert report["model"] is None
    assert report["warnings"] == [
        "the signal came before the model was fitted, so nothing was tested",
        "the run did not finish, so r.html is not written",
    ]
    assert "Interrupted" in render(report)
