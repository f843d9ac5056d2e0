"""Ways to make data, and to run the product in this process or as a command."""

import contextlib
import io
import json
import logging
import os
import re
import socket
import subprocess
import sys
import tarfile
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil
import pytest

from srmtds_parallel import registry
from srmtds_parallel.cli import exit_code
from srmtds_parallel.coordinator import launch
from srmtds_parallel.coordinator.job_control import JobControl
from srmtds_parallel.model.file import codec
from srmtds_parallel.model.pipeline import Pipeline
from srmtds_parallel.notices import Notices, to_log
from srmtds_parallel.settings import Settings
from srmtds_parallel.streams.rows import EncodedBatch, Schema
from srmtds_parallel.streams.source import Purpose, Source
from srmtds_parallel.support.layer import InlineBackend
from srmtds_parallel.trees.core.layout import BinnedBatch

ROOT = Path(__file__).parent.parent
COMMAND = [sys.executable, str(ROOT / "run.py")]
LEARNERS = {name: {"learner": name} for name in registry.LEARNERS}
# For the checks that hold in both tasks. In regression, `boosted` is a part of `hybrid`.
OF_BOTH_TASKS = LEARNERS | {"regression": {"learner": "hybrid", "task": "regression"}}


def unpack(archive_path, folder):
    with tarfile.open(archive_path) as archive:
        archive.extraction_filter = getattr(tarfile, "data_filter", None)  # New in 3.11.4.
        archive.extractall(folder)


def slow_except(cases, is_quick):
    """Parameters of which `make test` tries a few, and `make test-slow` the rest."""
    return [pytest.param(case, marks=[] if is_quick(case) else pytest.mark.slow) for case in cases]


# One learner of each build: counting trees, boosters beside adaptive trees, and a regressor.
FOR_PLUMBING = slow_except(OF_BOTH_TASKS, lambda name: name in ("srmtds", "hybrid", "regression"))
WITH_BOOSTERS = ("hybrid", "boosted")  # A booster's least memory is far above a tree's.


def run(data, **settings):
    """With the defaults of `run.py`, as `command` and `in_process` have."""
    checked = Settings.of({"workers": 0} | settings, registry.PAPERS_LEARNER)
    return launch.run([str(data)], checked, JobControl())


def run_with_a_kill(data, **settings):
    """On one worker, which is killed after the first rows."""

    def kill_once(progress):
        if progress.n_rows and not killed:
            children = set(psutil.Process().children()) - others
            killed.extend(worker.kill() for server in children for worker in server.children())

    killed, others = [], set(psutil.Process().children())
    checked = Settings.of(settings | {"workers": 1, "batch_size": 100}, registry.PAPERS_LEARNER)
    report = launch.run([str(data)], checked, JobControl(on_progress=kill_once))
    assert "carries on from its last snapshot" in report["warnings"][0]
    return report


def errors(report):
    key = "error_rate" if is_regression(report.get("settings", {})) else "errors"
    return [tree[key] for tree in report["trees"]], report["vote"][key]


def is_regression(settings):
    return settings.get("task") == "regression"


def answers_of(model, rows):
    """A `Model`'s probabilities; or its numbers, as one column."""
    return model._frozen().predict(rows)


def command(*arguments, **options):
    """A command in a new process. Prefer `in_process`, unless the process is what is tested."""
    arguments = [*COMMAND, *map(str, arguments)]
    return subprocess.run(arguments, capture_output=True, text=True, timeout=180, **options)


def in_process(*arguments, code=0, usual=registry.PAPERS_LEARNER):
    """A command that must end with `code`, without the second that a new process takes.

    Notices of compiling are left out, since they depend on which tests have run before.
    """
    err, log = io.StringIO(), logging.getLogger("srmtds")
    with contextlib.ExitStack() as stack:
        out, before = stack.enter_context(tempfile.TemporaryFile("w+")), os.dup(1)
        stack.callback(setattr, log, "handlers", log.handlers)  # A command sets its own.
        stack.callback(os.close, before)
        stack.callback(os.dup2, before, 1)
        os.dup2(out.fileno(), 1)
        with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
            assert exit_code(list(map(str, arguments)), usual) == code, err.getvalue()
        out.seek(0)
        said = re.sub(r"(?m)^compiling .*; later runs reuse them\n", "", err.getvalue())
        return subprocess.CompletedProcess(arguments, code, out.read(), said)


def read_exactly(csv):
    """By default pandas 2 may misread a number's last bit."""
    import pandas as pd

    return pd.read_csv(csv, **{"float_precision": "round_trip"} if pd.__version__ < "3" else {})


def json_of(*arguments):
    return json.loads(in_process(*arguments, "--json").stdout)


def other_warnings(report):
    """Without the one that a model gets when its labels cannot be learned."""
    return [warning for warning in report["warnings"] if "beat the baseline" not in warning]


def command_json(*arguments, **options):
    done = command(*arguments, "--json", **options)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def start(*arguments, command=COMMAND, **options):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen([*command, *map(str, arguments)], **pipes | options)


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.02)
    return result


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as unused:
        return unused.getsockname()[1]


def workers_of(process):
    servers = psutil.Process(process.pid).children()
    return [worker for server in servers for worker in server.children()]


def busy_workers(process, n):
    """The command's `n` worker processes, once each has used 30 ms of CPU time.

    The input must be endless or costly: two SRMTDS trees can learn 400,000 rows in less.
    """

    def found():
        workers = workers_of(process)
        return len(workers) == n and all(w.cpu_times().user > 0.03 for w in workers) and workers

    return wait_until(found)


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def write(name, text, encoding="utf-8"):
    Path(name).write_bytes(text.encode(encoding))
    return name


def write_table(name, columns):
    rows = [list(columns), *zip(*columns.values(), strict=True)]
    return write(name, "".join(",".join(map(str, row)) + "\n" for row in rows))


def mixed_table(n, seed=0):
    """Numbers, categories and gaps, with a class and a category that first appear halfway."""
    random = np.random.default_rng(seed)
    size, weight = random.normal(size=(2, n)).round(3)
    colour = random.choice(["red", "blue", "", "grey"], n).astype(object)
    late = np.arange(n) > n // 2
    colour[late & (random.random(n) < 0.2)] = "green"
    label = np.where(size + (colour == "red") + 0.3 * random.normal(size=n) > 0.4, "yes", "no")
    label = np.where(late & (weight > 1), "maybe", label)
    weight = np.where(random.random(n) < 0.1, "", weight.astype(str))
    return {"size": size, "colour": colour, "weight": weight, "label": label}


def table_for(settings, n, seed=0):
    """The mixed table. For regression its label is a number, whose level rises halfway."""
    table = mixed_table(n, seed)
    if is_regression(settings):
        steps = (table["label"] == "yes") + 2 * (table["colour"] == "red")
        table["label"] = (table["size"] + steps + 9 * (np.arange(n) > n // 2)).round(3)
    return table


def logged_events(n, seed=0):
    """A time, identifiers, text and gaps, with a class that first appears halfway.

    `shop` starts with a few values, and comes to have hundreds.
    """
    random, rows = np.random.default_rng(seed), np.arange(n)
    users, shops = random.integers(n // 5, size=n), random.integers(rows // 4 + 1)
    words = random.integers(40, size=(n, 5))
    times = np.datetime64("2024-01-30T00:00") + 7 * rows.astype("timedelta64[m]")
    score = users % 2 + shops % 2 + (words < 3).any(axis=1) + (rows * 7 // 60 % 24 < 6)
    labels = np.where(score > 1, "high", "low")
    return {
        "at": [str(time) for time in times],
        "user_id": [None if row % 11 == 5 else int(user) for row, user in enumerate(users)],
        "shop": [f"s{shop}" for shop in shops],
        "note": [None if r % 7 == 3 else " ".join(f"w{w}" for w in words[r]) for r in rows],
        "size": random.normal(size=n).round(3).tolist(),
        "label": np.where((score > 2) & (rows > n // 2), "top", labels).tolist(),
    }


def rows_of(columns):
    """A table as dicts of JSON's types. The mixed table's gaps are None."""
    lists = {name: np.asarray(cells, object).tolist() for name, cells in columns.items()}
    if "weight" in lists:
        lists["weight"] = [float(cell) if cell else None for cell in lists["weight"]]
    rows = (dict(zip(lists, cells, strict=True)) for cells in zip(*lists.values(), strict=True))
    return json.loads(json.dumps(list(rows)))


def read(*paths, schema=None, **settings):
    """The rows of some inputs as dicts, with the label under `None`."""
    rows = []
    purpose = Purpose.TEST if schema else Purpose.TRAIN
    settings = Settings.of(settings, registry.PAPERS_LEARNER)
    source = Source(list(map(str, paths)), settings, Notices(to_log), 1, purpose, schema)
    for block in source.batches():
        for row in range(len(block)):
            label = block.labels[row]
            cells = {None: block.classes[label] if block.classes and label >= 0 else None}
            for name, names, x in zip(block.names, block.categories, block.values, strict=True):
                if not np.isnan(x[row]):
                    cells[name] = x[row] if names is None else names[int(x[row])]
            rows.append(None if block.bad is not None and block.bad[row] else cells)
    return rows


class Trained:
    """A pipeline in this process, with its insides on show."""

    def __init__(self, data, after_batch=lambda _: None, **settings):
        self.schema, settings = Schema(), Settings.of(settings, registry.PAPERS_LEARNER)
        backend, notices = InlineBackend(), Notices()
        self.pipeline, self.job = Pipeline(settings, self.schema, backend, notices), backend.jobs[0]
        self.pipeline.catch_up()
        blocks = Source([str(data)], settings, notices).batches()
        self.batches = [self.schema.learn(block, notices) for block in blocks]
        for batch in self.batches:
            for start in range(0, batch.labels.size, settings.batch_size):
                self.pipeline.learn(batch.part(start, start + settings.batch_size))
                after_batch(self)

    @property
    def trees(self):
        return self.job.members

    @property
    def layout(self):
        return self.pipeline.layout

    def rows(self, values, labels):
        """As the learner takes them."""
        weights = np.full(labels.size, 16, np.uint16)
        return self.job.learner.prepared(BinnedBatch(np.ascontiguousarray(values), labels, weights))

    def tree_bytes(self):
        return [codec.encode(tree) for tree in self.trees]

    def answers(self, values):
        """Each tree's probabilities, (trees, rows, classes)."""
        parts, labels = [], np.zeros(values.shape[1], np.int32)
        self.pipeline.test(EncodedBatch(values, labels), lambda a: parts.append(a.outputs.copy()))
        return np.concatenate(parts, axis=1)
