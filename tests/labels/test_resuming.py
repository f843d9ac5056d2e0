"""A run or a service that is killed with labels in flight ends as an unbroken one does."""

import os
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest
from helpers import rows_of, run, start, wait_until
from payment_log import FEATURES, apart, payments, through_model, through_service, timeline
from serving import Server, learned_parts

from srmtds_parallel import InputError, Model
from srmtds_parallel.coordinator import launch
from srmtds_parallel.coordinator.job_control import JobControl
from srmtds_parallel.settings import Settings

HYBRID = {"learner": "hybrid", "target": "fraud"}
FIGURES = ("metrics", "labels", "last_rows", "rows", "curve")


class Killed(BaseException):
    pass


def flags_of(settings):
    return [x for name, value in settings.items() for x in (f"--{name.replace('_', '-')}", value)]


def killed_after(n_rows, data, **settings):
    """Nothing is saved on the way out."""

    def kill(progress):
        if progress.n_rows >= n_rows:
            raise Killed

    with pytest.raises(Killed):
        launch.run([data], Settings.of({"workers": 0} | settings), JobControl(on_progress=kill))


def learned(path):
    return learned_parts(Path(path).read_bytes())


@pytest.mark.parametrize(
    "case", ["labels apart", "chargebacks", "a duration", "a time split", "last rows"]
)
def test_a_run_that_is_killed_twice_equals_an_unbroken_one(case):
    log, how = payments(6000), HYBRID | {"id": "id", "batch_size": 250}
    how |= {
        "labels apart": apart(log),
        "a duration": {"label_delay": "3d"},
        "last rows": {"time": "none"},
    }.get(case, {})
    how |= apart(log, "yes") | {"label_default": "no"} if case == "chargebacks" else {}
    data = "rows.csv" if "labels" in how else "log.csv"
    expected = run(data, **how, save="whole.srmtds")
    how |= {"save": "m.srmtds", "checkpoint_every": 700}
    killed_after(1000, data, **how)
    killed_after(5200, data, **how, resume=True)
    for _ in range(2):  # The second time, it has finished.
        report = run(data, **how, resume=True)
        assert {x: report[x] for x in FIGURES} == {x: expected[x] for x in FIGURES}
        assert learned("m.srmtds") == learned("whole.srmtds")


def test_a_pipe_that_is_killed_keeps_the_rows_that_wait():
    how = HYBRID | apart(payments(4000), "yes") | {"label_default": "no"}
    expected = run("rows.csv", **how, save="whole.srmtds")
    header, *lines = Path("rows.csv").read_text().splitlines(keepends=True)
    flags = ["-", *flags_of(how), "--save", "m.srmtds", "--checkpoint-every", 2500, "--workers", 1]
    with start(*flags, stdin=subprocess.PIPE) as process:
        process.stdin.write("".join([header, *lines[:2600]]))
        process.stdin.flush()
        wait_until(lambda: os.path.exists("m.srmtds"))
        process.kill()
    with start(*flags, "--resume", stdin=subprocess.PIPE) as process:
        out, err = process.communicate("".join([header, *lines[2500:]]), timeout=180)
    assert process.returncode == 0, err
    assert f"{expected['metrics']['auc']:.4f}" in out
    assert learned("m.srmtds") == learned("whole.srmtds")


def test_topics_of_rows_and_labels_give_the_result_of_files_across_a_kill(cluster):
    log = payments(4000)
    how = HYBRID | apart(log)
    expected = run("rows.csv", **how, save="whole.srmtds")
    texts = log.astype({"time": str, "known": str})
    rows = cluster.new_topic()
    labels = cluster.new_topic()
    cluster.send(rows, rows_of(texts[["id", *FEATURES]]))
    cluster.send(labels, rows_of(texts.sort_values("known")[["id", "known", "fraud"]]))
    how |= {"labels": labels, "batch_size": 200, "checkpoint_every": 1100}
    for name, end in (("a", {"until_end": True}), ("b", {"max_rows": 4000})):
        killed_after(2500, rows, **how, **end, save=name)
        report = run(rows, **how, **end, save=name, resume=True)
        assert (report["metrics"], report["labels"]) == (expected["metrics"], expected["labels"])
        assert learned(name) == learned("whole.srmtds")


def test_a_resume_with_other_labels_is_refused():
    log = payments(3000)
    how = HYBRID | apart(log) | {"save": "m.srmtds", "checkpoint_every": 1000, "batch_size": 250}
    killed_after(2000, "rows.csv", **how)
    apart(log.assign(fraud=log["fraud"][::-1].to_numpy()))
    with pytest.raises(InputError, match="cannot resume"):
        run("rows.csv", **how, resume=True)


@pytest.mark.slow
def test_a_service_that_is_killed_again_and_again_equals_model():
    log, model = payments(300), Model(**HYBRID)
    events, found = list(timeline(log)), []
    for part in np.array_split(np.arange(len(events)), 4):
        with Server(*flags_of(HYBRID)) as server:
            found += [through_service(server, [events[at] for at in part])]
            assert server.stop(signal.SIGKILL) == -signal.SIGKILL
    np.testing.assert_array_equal(np.concatenate(found), through_model(model, events))
    model.save("m.srmtds")
    with Server() as server:
        assert server.settled()["labels"].items() <= model.label_counts.items()
        assert learned_parts(server("/model")) == learned("m.srmtds")
