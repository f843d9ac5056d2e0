import contextlib
import os
import signal

import numpy as np
import psutil
import pytest
from helpers import wait_until

from srmtds_parallel.model import members
from srmtds_parallel.model.pipeline import Pipeline
from srmtds_parallel.notices import Notices
from srmtds_parallel.settings import Settings
from srmtds_parallel.streams.rows import Schema
from srmtds_parallel.streams.source import Source
from srmtds_parallel.support.layer import (
    ForkServer,
    InlineBackend,
    LocalBackend,
    Policy,
    Pool,
    WorkerError,
    WorkItem,
)


@contextlib.contextmanager
def toy_pool(n_workers, warn=print, **policy):
    backend = InlineBackend()
    if n_workers:
        backend = LocalBackend(ForkServer("toy_job:warm_up", ""), n_workers, 4096)
    with contextlib.closing(backend):
        yield Pool(backend, "toy_job:Sums", None, 5, policy=Policy(**policy), warn=warn)


def sums(pool, before_task=lambda _: None):
    seen = []
    for n in range(200):
        before_task(n)
        task = WorkItem("add", {"x": np.arange(n, dtype=float)}, None, (1, 2), changes_state=True)
        pool.submit(task, lambda answers, _: seen.append(answers[:, 0, 0].tolist()))
    pool.drain()
    return seen


EXPECTED = np.outer(np.cumsum([n * (n - 1) / 2 for n in range(200)]), range(5)).tolist()


@pytest.mark.parametrize("n_workers", [0, 1, 2, 5])
def test_answers_come_in_order_from_every_member(n_workers):
    with toy_pool(n_workers) as pool:
        assert sums(pool) == EXPECTED


@pytest.mark.parametrize("n_workers", [0, 2])
def test_a_call_comes_between_the_items_before_it_and_those_after(n_workers):
    with toy_pool(n_workers) as pool:
        order = []
        for n in range(0, 40, 2):
            pool.then(lambda n=n: order.append(n))
            pool.submit(WorkItem("nothing"), lambda *_, n=n: order.append(n + 1))
        pool.drain()
        assert order == list(range(40))


def test_killed_workers_are_replaced_without_changing_an_answer():
    with toy_pool(3, max_restarts=2, journal_bytes=40_000) as pool:
        pids = [worker["pid"] for worker in pool.health()]
        kills = {3: pids[0], 90: pids[1], 91: pids[2]}
        assert sums(pool, lambda n: n in kills and os.kill(kills[n], signal.SIGKILL)) == EXPECTED
        assert not {worker["pid"] for worker in pool.health()} & set(pids)
        assert len(pool._journal) < 30


def test_a_snapshot_for_recovery_stays_with_its_worker():
    with toy_pool(2, max_restarts=1, journal_bytes=40_000) as pool:
        sums(pool)
        assert pool._states in ([0, 0], [1, 1])
        before = pool.snapshot()
        pool._request_snapshot(None)
        os.kill(pool.health()[1]["pid"], signal.SIGKILL)
        assert pool.snapshot() == before


def test_a_stopped_worker_ends_the_run_with_that_cause():
    with toy_pool(2, timeout=0.5) as pool:
        os.kill(pool.health()[1]["pid"], signal.SIGSTOP)
        with pytest.raises(WorkerError, match="worker 1 hangs"):
            sums(pool)


def test_a_jobs_exception_arrives_with_its_traceback():
    with toy_pool(2) as pool, pytest.raises(WorkerError, match=r"(?s)toy_job.*job's own fault"):
        pool.ask(WorkItem("fail"))


def test_logs_reach_the_coordinator_tagged_by_worker(caplog):
    with toy_pool(2) as pool:
        pool.ask(WorkItem("log"))
    assert sorted(caplog.messages) == ["worker 0: 100% of [0, 1]", "worker 1: 100% of [2, 3, 4]"]


@pytest.mark.parametrize(("n_workers", "n_left"), [(1, 0), (0, 1)], ids=["own", "shared"])
def test_psutil_sees_a_leak_and_only_a_process_of_its_own_sheds_or_warns(n_workers, n_left):
    warnings = []
    with toy_pool(n_workers, warnings.append, margin=2**20) as pool:
        assert not pool.health()[0]["memory_pressure"]
        pool.submit(WorkItem("leak", details=64 * 2**20))
        assert pool.ask(WorkItem("count")) == [n_left]
        assert pool.health()[0]["memory_pressure"] == bool(n_workers)
        assert ["has grown by" in warning for warning in warnings] == [True] * n_workers


def test_a_worker_gives_freed_memory_back_after_a_snapshot():
    with toy_pool(1) as pool:
        process = psutil.Process(pool.health()[0]["pid"])
        before = process.memory_info().rss
        pool.submit(WorkItem("litter", details=32 * 2**20))
        pool.snapshot()
        pool.health()
        assert process.memory_info().rss < before + 8 * 2**20


def test_real_trees_shed_memory_when_the_psutil_check_fires(monkeypatch):
    def sizes(margin):
        monkeypatch.setattr(
            "srmtds_parallel.model.ensemble.Policy", lambda *_: Policy(margin=margin)
        )
        server = ForkServer(f"{members.__name__}:warm_up", Settings(learner="srmtds").reference)
        with contextlib.closing(LocalBackend(server, 1, 2**22)) as backend:
            schema = Schema()
            model = Pipeline(Settings(learner="srmtds", trees=20), schema, backend, Notices())
            for block in Source(["gen:waveform40,rows=200000"], Settings(), Notices()).batches():
                model.learn(model.ingest(block))
            total = sum(tree["model_bytes"] for tree in model.ensemble.describe_members())
            return total, model.ensemble.pool.health()[0]["memory_pressure"]

    free, pressure = sizes(0)
    assert not pressure
    squeezed, pressure = sizes(6 * 2**20 - 2 * 20 * Settings().max_memory)
    assert pressure
    assert squeezed < free / 2


def test_workers_run_on_a_python_built_without_memfd_create(monkeypatch):
    monkeypatch.delattr(os, "memfd_create", raising=False)
    with toy_pool(2) as pool:
        assert sums(pool) == EXPECTED


@pytest.mark.parametrize("moment", [0, 1, 50, 199])
def test_a_killed_fork_server_is_replaced_like_a_worker(moment):
    warnings = []
    with toy_pool(3, warnings.append, max_restarts=1) as pool:
        server = psutil.Process(pool.health()[0]["pid"]).parent()
        assert sums(pool, lambda n: n == moment and server.kill()) == EXPECTED
        wait_until(lambda: pool.health() and len(warnings) == 3, 10)
        assert all("was killed by SIGKILL" in warning for warning in warnings)


def test_a_fork_server_that_is_killed_while_it_loads_is_replaced():
    server = ForkServer("toy_job:warm_up", "")
    server._process.kill()
    with contextlib.closing(LocalBackend(server, 2, 4096)) as backend:
        assert sums(Pool(backend, "toy_job:Sums", None, 5, policy=Policy(1))) == EXPECTED
