"""A Dask cluster whose hosts are network namespaces, with links that are slow or fail."""

import contextlib
import json
import subprocess
import time
from pathlib import Path

import pytest
from helpers import COMMAND, command, errors, start, wait_until

from benchmarks.cluster import WORKER_FLAGS, cluster_on, dask_process
from benchmarks.hosts import NoNamespacesError, three_hosts

pytestmark = pytest.mark.slow
RUN = ["-", "--learner=adaptive", "--prequential", "--curve=c.csv", "--json"]


@pytest.fixture
def network(monkeypatch):
    monkeypatch.setenv("DASK_DISTRIBUTED__COMM__TIMEOUTS__TCP", "11s")  # The least that it takes.
    with contextlib.ExitStack() as stack:
        try:
            coordinator, links = stack.enter_context(three_hosts())
        except NoNamespacesError as error:
            pytest.skip(f"network namespaces cannot be made: {error}")
        address, _ = stack.enter_context(cluster_on(coordinator, [x.worker for x in links]))
        yield address, links


class Feed:
    """A run on the coordinator's host, which gets its rows 10,000 at a time."""

    def __init__(self, process):
        self.process, self.n_rows = process, 0
        self._lines = Path("d.csv").read_text().splitlines(keepends=True)
        process.stdin.write(self._lines.pop(0))

    def send(self):
        self.process.stdin.write("".join(self._lines[self.n_rows : self.n_rows + 10_000]))
        self.process.stdin.flush()
        self.n_rows += 10_000

    def is_learned(self):
        assert self.process.poll() is None, self.process.stderr.read()
        return Path("c.csv").exists() and f"\n{self.n_rows}," in Path("c.csv").read_text()

    def report(self):
        out, err = self.process.communicate("".join(self._lines[self.n_rows :]), timeout=120)
        assert self.process.returncode == 0, err
        return json.loads(out)


@contextlib.contextmanager
def fed_run(address, host):
    assert command("generate", "gen:sea,rows=40000", "-o", "d.csv").returncode == 0
    flags = ["--scheduler", address, "--save=far.srmtds"]
    options = {"command": [*host.prefix, *COMMAND], "stdin": subprocess.PIPE}
    with start(*RUN, *flags, **options) as process:
        try:
            feed = Feed(process)
            feed.send()
            wait_until(feed.is_learned)
            yield feed
        finally:
            process.kill()


def assert_is_the_local_result(report):
    flags = ["--workers=0", "--save=local.srmtds"]
    local = json.loads(command(*RUN, *flags, input=Path("d.csv").read_text()).stdout)
    assert (errors(report), report["metrics"]) == (errors(local), local["metrics"])
    assert Path("far.srmtds").read_bytes() == Path("local.srmtds").read_bytes()


def test_a_slow_link_and_a_short_cut_only_cost_time(network):
    address, (slow, failing) = network
    slow.slow_to(10)
    with fed_run(address, slow.coordinator) as feed:
        with failing.cut():
            feed.send()
            time.sleep(3)
            assert not feed.is_learned()
        report = feed.report()
    assert_is_the_local_result(report)
    assert (report["warnings"], len({each["pid"] for each in report["workers"]})) == ([], 2)


def test_trees_leave_a_host_that_stays_cut_off_and_return_when_the_other_is(network):
    address, (first, second) = network
    with fed_run(address, first.coordinator) as feed, contextlib.ExitStack() as stack:
        with first.cut():
            feed.send()
            wait_until(feed.is_learned)
        new = stack.enter_context(dask_process("worker", address, *WORKER_FLAGS, host=first.worker))
        with second.cut():
            report = feed.report()
    assert_is_the_local_result(report)
    assert f"was lost at tcp://{first.worker.address}" in report["warnings"][0]
    assert {each["pid"] for each in report["workers"]} == {new.pid}
