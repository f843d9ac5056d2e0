import json
import os
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import (
    FOR_PLUMBING,
    OF_BOTH_TASKS,
    WITH_BOOSTERS,
    busy_workers,
    command,
    command_json,
    errors,
    is_regression,
    mixed_table,
    run,
    run_with_a_kill,
    start,
    wait_until,
    workers_of,
    write,
    write_table,
)

from srmtds_parallel import InputError
from srmtds_parallel.model import state


def figures(report):
    return errors(report), report["metrics"], report["rows"], report["missing"], report["schema"]


def version(path):
    return os.path.exists(path) and os.stat(path).st_mtime_ns


@pytest.mark.slow
def test_twenty_kills_at_random_moments_end_in_the_unbroken_result():
    path, random = write_table("d.csv", mixed_table(150_000)), np.random.default_rng(0)
    expected = figures(run(path, save="whole.srmtds"))
    flags = [path, "--save", "m.srmtds", "--checkpoint-every", 1000, "--resume", "--workers", 2]
    n_kills = 0
    while n_kills < 20:
        before = version("m.srmtds")
        with start(*flags) as process:
            if random.random() < 0.8:  # Otherwise it dies while it starts or catches up.
                wait_until(lambda b=before: version("m.srmtds") != b or process.poll() is not None)
            time.sleep(random.random() * 0.06)
            process.kill()
        if process.returncode == -signal.SIGKILL:
            n_kills += 1
        else:
            assert Path("m.srmtds").read_bytes() == Path("whole.srmtds").read_bytes()
            os.remove("m.srmtds")
    assert figures(command_json(*flags)) == expected
    assert Path("m.srmtds").read_bytes() == Path("whole.srmtds").read_bytes()
    assert sorted(os.listdir()) == ["d.csv", "m.srmtds", "whole.srmtds"]


@pytest.fixture
def lines():
    return Path(write_table("d.csv", mixed_table(9000))).read_text().splitlines(keepends=True)


@pytest.mark.parametrize("change", ["value", "label", "order", "shorter"])
def test_resume_notices_another_file(lines, change):
    run("d.csv", save="m.srmtds", max_rows=5000)
    before = Path("m.srmtds").read_bytes()
    edits = {
        "value": ["9.5," + lines[70].split(",", 1)[1], lines[71]],
        "label": [lines[70].rsplit(",", 1)[0] + ",maybe\n", lines[71]],
        "order": [lines[71], lines[70]],
    }
    write(
        "d.csv", "".join(lines[:70] + edits[change] + lines[72:] if change in edits else lines[:99])
    )
    with pytest.raises(InputError, match="not the same input"):
        run("d.csv", save="m.srmtds", resume=True)
    assert Path("m.srmtds").read_bytes() == before


def test_resume_notices_other_settings(lines):
    run("d.csv", save="m.srmtds", seed=3)
    with pytest.raises(InputError, match="--seed was 3 and is now 0"):
        run("d.csv", save="m.srmtds", resume=True)


def test_a_bad_row_saves_first_and_resume_carries_on_once_it_is_mended(lines):
    expected = figures(run("d.csv"))
    write("e.csv", "".join([*lines[:7001], "oops\n", *lines[7001:]]))
    with pytest.raises(InputError, match=r"line 7002.* 7,000 rows before are saved in m.srmtds"):
        run("e.csv", save="m.srmtds", workers=2)
    assert figures(run(write("e.csv", "".join(lines)), save="m.srmtds", resume=True)) == expected


def test_on_a_pipe_resume_keeps_the_held_out_rows_and_skips_nothing(lines):
    flags = ["-", "--save", "m.srmtds", "--checkpoint-every", 2000, "--resume"]
    with start(*flags, stdin=subprocess.PIPE) as process:
        process.stdin.write("".join(lines[:2501]))
        process.stdin.flush()
        wait_until(lambda: version("m.srmtds"))
        process.kill()
    report = command_json(*flags, input="".join(lines[:1] + lines[2001:]))
    assert figures(report) == figures(run("d.csv"))


def test_from_model_is_the_same_as_reading_on(lines):
    run("d.csv", trees=3, test_fraction=0, save="whole.srmtds")
    run(write("a.csv", "".join(lines[:3000])), trees=3, test_fraction=0, save="m.srmtds")
    rest = write("b.csv", "".join(lines[:1] + lines[3000:]))
    report = run(rest, from_model="m.srmtds", test="d.csv", save="m.srmtds")
    assert report["rows"]["train"] == 6001
    assert errors(report) == errors(command_json("evaluate", "whole.srmtds", "d.csv"))
    with pytest.raises(InputError, match="has --trees 3, and that cannot be changed"):
        run(rest, from_model="m.srmtds", trees=4)


def test_sigterm_on_an_endless_stream_saves_what_there_is():
    with start(
        "gen:waveform21,rows=1e12", "--save", "m.srmtds", "--workers", 2, "--json"
    ) as process:
        busy_workers(process, 2)
        process.terminate()
        report = json.loads(process.communicate(timeout=20)[0])
    assert state.load("m.srmtds").n_rows == report["rows"]["train"] > 0


@pytest.mark.slow
def test_a_worker_killed_on_standard_input_is_replaced_with_the_same_result():
    assert command("generate", "gen:waveform21,rows=500000", "-o", "d.csv").returncode == 0
    text = Path("d.csv").read_text()
    with start("-", "--workers", 2, "--json", stdin=subprocess.PIPE) as process:
        process.stdin.write(text[: len(text) * 9 // 10])
        process.stdin.flush()  # Read-ahead is bounded, so most rows have now reached the workers.
        _, worker = workers_of(process)
        worker.kill()
        report = json.loads(process.communicate(text[len(text) * 9 // 10 :], timeout=60)[0])
    assert errors(report) == errors(run("d.csv"))
    assert "carries on from its last snapshot" in report["warnings"][0]


@pytest.mark.slow
def test_catching_up_on_large_batches_shrinks_no_tree():
    digits = np.random.default_rng(0).integers(10, size=(100_000, 120))
    pd.DataFrame(digits).add_prefix("x").assign(y=digits[:, 0] > 4).to_csv("d.csv", index=False)
    text, flags = Path("d.csv").read_text(), ["--max-memory", "256KB", "--learner", "hybrid"]
    flags += ["--trees", 4, "--effort", 0.1, "--test-fraction", 0.15, "--workers", 1, "--json"]
    with start("-", *flags, stdin=subprocess.PIPE) as process:
        process.stdin.write(text[: len(text) * 9 // 10])
        process.stdin.flush()
        busy_workers(process, 1)[0].kill()
        report = json.loads(process.communicate(text[len(text) * 9 // 10 :], timeout=60)[0])
    assert "carries on from its last snapshot" in report["warnings"][0]
    assert not report["workers"][0]["memory_pressure"]


@pytest.mark.parametrize("is_capped", [False, True])
@pytest.mark.parametrize("learner", FOR_PLUMBING)
def test_every_learner_catches_up_on_a_new_worker(learner, is_capped):
    settings = OF_BOTH_TASKS[learner]
    cap = "40KB" if settings["learner"] in WITH_BOOSTERS else "2KB"
    settings = settings | {"max_memory": cap if is_capped else "64MB"}
    data = f"gen:{'friedman' if is_regression(settings) else 'agrawal'},rows=12000,every=3000"
    run(data, save="whole.srmtds", **settings)
    run_with_a_kill(data, save="m.srmtds", **settings)
    assert Path("m.srmtds").read_bytes() == Path("whole.srmtds").read_bytes()


def test_a_worker_that_keeps_dying_ends_the_run():
    with start("gen:waveform21,rows=1e12", "--workers", 1, "--max-restarts", 2) as process:
        for _ in range(3):
            [worker] = busy_workers(process, 1)
            worker.kill()
            worker.wait(10)
        _, err = process.communicate(timeout=20)
    assert process.returncode == 1
    assert "after 2 restarts" in err


def test_a_bad_row_never_replaces_the_model_that_is_trained_further(lines):
    run(write("a.csv", "".join(lines[:500])), save="m.srmtds", weight="weight", on_bad_rows="skip")
    bad = write("e.csv", "".join([*lines, "oops\n"]))
    flags = {"from_model": "m.srmtds"}
    with pytest.raises(InputError, match=r"the weight -"):  # The model remembers its weight column.
        run("d.csv", **flags)
    run(write("a.csv", "".join(lines[:500])), save="m.srmtds")
    before = Path("m.srmtds").read_bytes()
    with pytest.raises(InputError, match=r"--save m.srmtds.rescued --resume"):
        run(bad, save="m.srmtds", **flags)
    assert Path("m.srmtds").read_bytes() == before
    resumed = run("d.csv", save="m.srmtds.rescued", resume=True, **flags)
    assert errors(resumed) == errors(run("d.csv", **flags))
