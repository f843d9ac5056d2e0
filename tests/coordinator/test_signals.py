import json
import os
import signal

import psutil
import pytest
from helpers import busy_workers, is_gone, start, wait_until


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
