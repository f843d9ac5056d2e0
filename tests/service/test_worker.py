"""The worker that learns: it is replaced when it dies, and answers go on meanwhile."""

import signal
import sqlite3

import psutil
import pytest
from helpers import is_gone, rows_of, table_for, wait_until
from serving import Local, Server, learned_parts, split

from srmtds_parallel import Model
from srmtds_parallel.service import deferring
from srmtds_parallel.service.learning.trainer import Trainer
from srmtds_parallel.service.refusal import Refusal

ROWS, LABELS = split(rows_of(table_for({}, 1500)))


def worker_of(server):
    return wait_until(psutil.Process(server.process.pid).children)[0]


def test_a_killed_worker_is_replaced_and_none_outlives_its_service():
    with Server("--target", "label", "--effort", 0.2) as server:
        server("/learn", rows=ROWS[:500], labels=LABELS[:500])
        version, worker = server.settled()["model_version"], worker_of(server)
        worker.send_signal(signal.SIGTERM)  # As systemd does to every process of a unit.
        worker.suspend()
        server("/learn", rows=ROWS[500:], labels=LABELS[500:])
        assert server("/predict", rows=ROWS[:1], ids=["a"])["model_version"] == version
        assert server("/status")["queued"] == 1000
        worker.kill()
        assert server("/predict", rows=ROWS[:1], explain=1)["predictions"][0] in LABELS
        data, status = server("/model"), server.settled()
        assert (status["rows_learned"], status["workers_replaced"]) == (1500, 1)
        assert "was ended by SIGKILL" in status["warnings"][0]
        assert status["problems"] == []
        worker = worker_of(server)
    wait_until(lambda: is_gone(worker), 10)
    Model(effort=0.2).learn(ROWS, LABELS).save("m.srmtds")
    with open("m.srmtds", "rb") as expected:
        assert learned_parts(data) == learned_parts(expected.read())


def test_a_worker_that_keeps_failing_is_a_problem_until_a_rollback_or_a_cure(monkeypatch):
    def learn_unless_poisoned(trainer, batches):
        if any("poison" in each.schema.classes.names for each in batches):
            raise ZeroDivisionError("of this row")
        return learn(trainer, batches)

    learn = Trainer.learn
    monkeypatch.setattr(Trainer, "learn", learn_unless_poisoned)
    with Local(target="label", learner="adaptive") as local:
        local("/learn", rows=ROWS[:100], labels=LABELS[:100])
        version = local.kept()
        local("/learn", rows=ROWS[:1], labels=["poison"])
        [problem] = wait_until(local.status.problems)
        assert "learning has stopped: an unexpected ZeroDivisionError" in problem
        with pytest.raises(Refusal, match="learning has stopped"):
            local("/learn", rows=ROWS[:1], labels=LABELS[:1])
        assert local("/predict", rows=ROWS[:1])["model_version"] == version
        local.service.roll_back(version)
        wait_until(lambda: not local.status.problems())
        local("/learn", rows=ROWS[:1], labels=LABELS[:1])
        assert local.settled()["rows_learned"] == 101


def test_a_second_label_for_a_row_whose_first_came_early_is_a_repeat():
    with Local(target="label", learner="adaptive") as local:
        local("/labels", ids=["a"], labels=["yes"])
        local("/predict", rows=ROWS[:1], ids=["a"])
        assert local("/labels", ids=["a"], labels=["no"])["repeated"] == ["a"]
        assert local.settled()["rows_learned"] == 1


@pytest.mark.parametrize("task", ["classification", "regression"])
def test_contexts_that_are_completed_later_are_the_same_even_after_a_kill(monkeypatch, task):
    rows, labels = split(rows_of(table_for({"task": task}, 1300)))
    Model(task=task, effort=0.2).learn(rows[:1200], labels[:1200]).save("m.srmtds")

    def contexts(state, seconds, is_killed):
        monkeypatch.setattr(deferring, "_BACK_TO_BACK_SECONDS", seconds)
        with Local(state, from_model="m.srmtds") as local:
            for at in range(1200, 1300):
                local("/predict", rows=rows[at : at + 1], ids=[at])
            assert (local.service._deferring.n_rows > 90) == bool(seconds)
            if not is_killed:
                local.settled()
        with Local(state) as local:
            local.settled()
        return (
            sqlite3.connect(f"{state}/events.sqlite")
            .execute("SELECT answer FROM events")
            .fetchall()
        )

    assert contexts("a", 0, False) == contexts("b", 60, False) == contexts("c", 60, True)
