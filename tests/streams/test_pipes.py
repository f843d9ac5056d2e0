import os
import subprocess
import time

import pytest
from helpers import start

from srmtds_parallel.notices import Notices, to_log
from srmtds_parallel.settings import Settings
from srmtds_parallel.streams.source import Source


def test_a_named_pipe_waits_for_its_first_rows_and_then_passes_each_row_on(caplog):
    caplog.set_level("INFO", "srmtds")
    os.mkfifo("pipe")
    with open(os.open("pipe", os.O_RDWR), "wb", buffering=0) as pipe:
        blocks = Source(["pipe"], Settings(infer_rows=10), Notices(to_log)).batches()
        pipe.write(b"x,label\n" + b"1,a\n" * 9)
        while "waiting for the first 10 rows" not in caplog.text:
            assert not len(next(blocks))
        for expected in (10, 1, 1):
            pipe.write(b"2,b\n")
            n_rows = 0
            while n_rows < expected:
                n_rows += len(next(blocks))
            assert n_rows == expected
        blocks.close()


def test_an_endless_pipe_ends_at_max_rows():
    with start("generate", "gen:led24,rows=1e12") as producer:
        with start("-", "--max-rows", 30_000, "--test-fraction", 0, stdin=producer.stdout) as run:
            producer.stdout.close()
            assert "30,000 trained on" in run.communicate(timeout=120)[0]
        assert producer.wait(10) == 0


@pytest.mark.parametrize(
    ("name", "top", "row"), [("csv", "x,y\n", "1,a\n"), ("jsonl", "", '{"x": 1, "y": "a"}\n')]
)
def test_a_pipe_is_not_waited_for_past_max_rows(name, top, row):
    flags = ["--input-format", name, "--max-rows", 50, "--test-fraction", 0, "--workers", 0]
    with start("-", *flags, stdin=subprocess.PIPE) as run:
        run.stdin.write(top + row * 50)
        run.stdin.flush()
        assert run.wait(120) == 0
        assert "50 trained on" in run.stdout.read()


def test_a_signal_ends_the_wait_for_an_idle_pipe():
    with start("-", "--infer-rows", 5, "-v", stdin=subprocess.PIPE) as run:
        run.stdin.write("x,label\n" + "1,a\n2,b\n" * 50)
        run.stdin.flush()
        while "has started" not in run.stderr.readline():
            assert run.poll() is None
        time.sleep(0.5)
        run.terminate()
        assert run.wait(10) == 143
        assert "Interrupted" in run.stdout.read()
