"""A library call needs little of the caller's process, and leaves it as it was."""

import json
import logging
import os
import resource
import subprocess
import sys

import pytest
from helpers import ROOT, mixed_table, write_table

import srmtds_parallel

NO_SEMAPHORES = """
import _multiprocessing, multiprocessing.synchronize
def refuse(*_):
    raise OSError(38, "Function not implemented")
_multiprocessing.SemLock = refuse
"""
MANY_FILES = """
import os, resource
resource.setrlimit(resource.RLIMIT_NOFILE, (2048, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
files = [open(os.devnull) for _ in range(1100)]
"""


def python(script, *arguments):
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    start = [sys.executable, "-c", script, *arguments]
    done = subprocess.run(start, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done


@pytest.mark.parametrize("silence", ["root", "srmtds", "all"])
def test_the_reports_warnings_do_not_depend_on_logging(silence, caplog):
    path = write_table("d.csv", mixed_table(500) | {"label": ["yes"] * 500})
    settings = {"learner": "srmtds", "delta": 0.1, "workers": 9, "test": path}
    expected = srmtds_parallel.run(path, **settings)["warnings"]
    assert caplog.messages == expected
    assert len(expected) == 4
    caplog.set_level("ERROR", None if silence == "root" else silence)
    logging.disable(logging.CRITICAL if silence == "all" else logging.NOTSET)
    try:
        assert srmtds_parallel.run(path, **settings)["warnings"] == expected
    finally:
        logging.disable(logging.NOTSET)


def test_a_run_leaves_the_process_as_it_was():
    script = """
import json, logging, multiprocessing, os, signal, threading, psutil, srmtds_parallel
logging.basicConfig(level="DEBUG")
def look():
    log, me = logging.getLogger("srmtds"), psutil.Process()
    handlers = [signal.getsignal(number) for number in signal.valid_signals()]
    threads = [thread.name for thread in threading.enumerate() if not thread.daemon]
    return repr([handlers, dict(os.environ), me.children(), threads, log.level, log.filters])
before = look()
srmtds_parallel.run("gen:sea,rows=2000", workers=2)
srmtds_parallel.Model().learn([[0], [1]], [0, 1])
assert look() == before
multiprocessing.set_start_method("spawn")
"""
    assert "worker 1: process" in python(script).stderr


def test_another_librarys_signal_handler_stays():
    script = """
import faulthandler, os, signal, srmtds_parallel
signal.signal(signal.SIGINT, lambda *_: print("ours"))
faulthandler.register(signal.SIGINT, chain=True)
srmtds_parallel.run("gen:sea,rows=2000", workers=0, save="m.srmtds")
srmtds_parallel.Model().learn([[0], [1]], [0, 1]).predict([[0]])
signal.raise_signal(signal.SIGINT)
"""
    done = python(script)
    assert (done.stdout, "most recent call first" in done.stderr) == ("ours\n", True)


@pytest.mark.slow
def test_runs_need_no_semaphores():
    script = "import logging, srmtds_parallel; logging.basicConfig(level='DEBUG')\n"
    script += "srmtds_parallel.run('gen:sea,rows=2000', workers=2)"
    assert "worker 1: process" in python(NO_SEMAPHORES + script).stderr
    main = "from srmtds_parallel.cli import main; main()"
    for start in (NO_SEMAPHORES, ""):
        done = python(start + main, "gen:sea,rows=2000", "--workers", "2", "--verbose")
        assert done.stderr.count("worker 1: process") == 1


def test_workers_and_pipes_work_with_1100_files_open():
    if resource.getrlimit(resource.RLIMIT_NOFILE)[1] < 2048:
        pytest.skip("this user may not open so many files")
    write_table("d.csv", mixed_table(2000))
    script = """
import json, subprocess, srmtds_parallel
os.mkfifo("pipe")
with subprocess.Popen("cat d.csv > pipe", shell=True):
    print(json.dumps(srmtds_parallel.run("pipe", workers=2)["rows"]))
"""
    assert sum(json.loads(python(MANY_FILES + script).stdout).values()) == 2000
