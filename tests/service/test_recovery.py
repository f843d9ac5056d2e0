"""Kills, restarts, a full disk, and state folders that cannot be used."""

import os
import resource
import shutil
import sqlite3
from pathlib import Path

import numpy as np
import pytest
from helpers import in_process, logged_events, rows_of, table_for, unpack, wait_until, write
from serving import Local, Server, learned_parts, split

from srmtds_parallel import InputError, Model
from srmtds_parallel.encoders.time_order import TimeOrder
from srmtds_parallel.learners.boosted import learner
from srmtds_parallel.model import file, state
from srmtds_parallel.model.file import codec
from srmtds_parallel.service.learning import progress
from srmtds_parallel.trees.core.storage import BUFFER, STATISTICS

ROWS, LABELS = split(rows_of(table_for({}, 2000)))


def test_after_a_kill_the_model_is_that_of_everything_acknowledged():
    with Server("--target", "label") as server:
        server("/learn", rows=ROWS[:500], labels=LABELS[:500])
        server("/predict", rows=ROWS[500:700], ids=list(range(200)))
        server("/labels", ids=list(range(150))[::-1], labels=LABELS[500:650][::-1])
        data, before = server("/model"), server.settled()
        done = in_process("serve", "--state", "live", "--port", 0, code=2)
        assert "another service is using live" in done.stderr
    with Server() as server:
        assert server("/model") == data
        after = server.settled()
        keys = ("rows_learned", "pending", "metrics", "recent")
        assert [after[key] for key in keys] == [before[key] for key in keys]
        server("/labels", ids=list(range(150, 200)), labels=LABELS[650:700])
        assert server.stop() == 0
    assert Model.load("live/checkpoint.srmtds").rows_learned == 700
    assert sqlite3.connect("live/events.sqlite").execute("SELECT * FROM log").fetchall() == []


def test_a_full_disk_refuses_writes_and_plain_predictions_go_on():
    with Server("--target", "label") as server:
        server("/learn", rows=ROWS[:500], labels=LABELS[:500])
        server("/predict", rows=ROWS[:1], ids=["early"])
        before, unlimited = server.settled(), resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (1, unlimited[1]))
        requests = [
            ("/predict", {"rows": ROWS[:1], "ids": ["late"]}),
            ("/labels", {"ids": ["early"], "labels": ["new class"]}),
            ("/learn", {"rows": ROWS[:300], "labels": LABELS[:300]}),
        ]
        for path, body in requests:
            status, reply, headers = server.ask(path, body)
            assert (status, headers["retry-after"]) == (429, "1")
            assert "disk full" in reply["error"]
        assert "new class" not in server("/predict", rows=ROWS[:1])["probabilities"][0]
        during = server.settled()
        assert [during[k] for k in ("rows_learned", "pending")] == [before["rows_learned"], 1]
        assert "disk full" in during["problems"][0]
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, unlimited)
        for path, body in requests:
            server(path, **body)
        assert server.settled()["problems"] == []
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (1, unlimited[1]))
        assert server.stop() == 1
        assert "has all that was accepted" in server.log
    with Local() as local:
        assert local.settled()["rows_learned"] == 801


def test_checkpoints_keep_the_log_short(monkeypatch):
    monkeypatch.setattr(progress, "_CHECKPOINT_ROWS", 500)
    with Local(target="label") as local:
        for start in range(0, 2000, 100):
            local("/learn", rows=ROWS[start : start + 100], labels=LABELS[start : start + 100])
        log = sqlite3.connect("live/events.sqlite")
        wait_until(lambda: log.execute("SELECT count(*) FROM log").fetchone()[0] <= 5)
        assert wait_until(lambda: Model.load("live/checkpoint.srmtds").rows_learned >= 1500)


def test_a_folder_keeps_its_model_whatever_the_command_says():
    with Local(target="label", hashed="later_id") as local:
        local("/predict", rows=ROWS[:2], ids=[0, 1])
    with Local(
        target="label", task="regression", hashed="later_id"
    ) as local:  # Nothing was learned.
        assert local("/labels", ids=[0, 1], labels=[1.5, 2.5])["learned"] == 2
    for given, cause in [
        ({"learner": "boosted"}, "has --learner hybrid"),
        ({"task": "classification"}, "has --task regression"),
        ({"target": "size"}, "has the target 'label'"),
        ({"nominal": "size", "text": "size"}, "'size' is both nominal and text"),
    ]:
        with pytest.raises(InputError, match=cause):
            Local(**given)
    Model().learn(ROWS, LABELS).save("other.srmtds")
    with Local(from_model="other.srmtds") as local:
        assert "other.srmtds is not used" in local.notices.warnings[0]
        local("/learn", rows=[{"later_id": 1.5}], labels=[3])
    assert state.load("live/checkpoint.srmtds").schema.kinds()["later_id"] == "hashed"


def test_new_flags_are_saved_at_once_and_do_not_change_the_log_before_them():
    for flags, row in [({}, {"a": 1}), ({"nominal": "b"}, {"b": 1}), ({}, {"b": "x", "c": 2})]:
        with Local(target="y", **flags) as local:
            local.kill()
            local("/learn", rows=[row], labels=["no"])
    Local().__exit__()
    assert state.load("live/checkpoint.srmtds").schema.n_categories == [None, 2, None]


def test_a_folder_with_a_part_missing_or_damaged_is_refused():
    for part in range(2):
        if part:
            shutil.copytree("live", "earlier")
        with Local(target="label") as local:
            local("/learn", rows=ROWS[:9], labels=LABELS[:9])
    for name, damage, cause in [
        ("checkpoint.srmtds", os.remove, "checkpoint.srmtds is missing"),
        ("events.sqlite", os.remove, "events.sqlite is missing"),
        ("checkpoint.srmtds", lambda path: os.truncate(path, 999), "damaged or cut short"),
        ("events.sqlite", lambda path: write(path, "x" * 999), "not a database"),
        (
            "checkpoint.srmtds",
            lambda p: shutil.copy("earlier/checkpoint.srmtds", p),
            "different times",
        ),
        ("events.sqlite", lambda p: shutil.copy("earlier/events.sqlite", p), "different times"),
        (
            "events.sqlite",
            lambda p: sqlite3.connect(p).execute("PRAGMA user_version = 9"),
            "Upgrade",
        ),
    ]:
        shutil.rmtree("broken", ignore_errors=True)
        damage(f"{shutil.copytree('live', 'broken')}/{name}")
        with pytest.raises(InputError, match=cause):
            Local("broken", target="label")


def test_a_command_that_cannot_start_says_why(monkeypatch):
    Model().learn(ROWS, LABELS).save("m.srmtds")
    in_process("export", "m.srmtds", "-o", "small.srmtds")
    monkeypatch.delenv("SRMTDS_TOKEN", raising=False)
    for flags, cause in [
        (["--target", "y"], "needs --state"),
        (["--state", "live"], "needs --target NAME, or --from-model"),
        (["--state", "m.srmtds", "--target", "y"], "it is a file"),
        (["--state", "live", "--from-model", "small.srmtds"], "only predicts"),
        (["--state", "live", "--target", "y", "--label-ttl", "soon"], "such as 30s"),
        (["--state", "live", "--target", "y", "--host", "0.0.0.0"], "SRMTDS_TOKEN"),
        (["--config", write("c.toml", 'state = "live"\nport = -1')], "--port must be"),
    ]:
        assert cause in in_process("serve", *flags, code=2).stderr


def test_a_state_of_version_1_opens_whole(monkeypatch):
    """It has a checkpoint of 300 rows, 150 more in its log, and 50 that wait.

    The expected model is from a release whose bins paid no heed to rare classes, and whose members
    learned every text by its score as it was given, and a time only by its calendar.
    """
    limits = learner.budget
    monkeypatch.setattr("srmtds_parallel.encoders.encoder.YOUNG_ROWS", 0)
    monkeypatch.setattr("srmtds_parallel.encoders.encoder.FeatureEncoder.dated", lambda *_: {})
    monkeypatch.setattr(learner, "budget", lambda x, *y: limits(x._replace(rare_share=0), *y))
    unpack(Path(__file__).with_name("state-1.tar.xz"), ".")
    with Local(label_ttl=1e10) as local:
        status = local.settled()
        assert (status["rows_learned"], status["rows_scored"], status["pending"]) == (450, 450, 50)
        rows, ids = rows_of(logged_events(500))[:300], list(range(300))
        assert local("/learn", rows=rows, ids=ids)["repeated"] == ids
        assert local("/labels", ids=list(range(400, 500)), labels=["low"] * 100)["learned"] == 50
        files = local.model_file(), Path("expected.srmtds").read_bytes()
    found, expected = map(without_spare_places, files)
    assert [name for name in found | expected if found[name] != expected[name]] == []


def without_spare_places(data):
    """Nothing reads the leaf models that a tree has yet to use, and versions differ in them.

    The first release of the service also had no sample, nor any owners of tokens or order of times.
    """
    model = state.decode(file.unpack(data, "it"), "it")
    table = model.encoder.table._replace(owners=np.zeros_like(model.encoder.table.owners))
    encoder = model.encoder._replace(table=table, times=TimeOrder.empty())
    parts = learned_parts(file.pack(state.encode(model._replace(encoder=encoder, refit=None))))
    for tree in (member for member in parts["members"] if "statistics" in member):
        n_used = codec.decode(tree["buffers"], np.zeros(0, BUFFER))["used"][STATISTICS]
        models = codec.decode(tree["statistics"], np.zeros((0, 0), np.float32))
        tree["statistics"] = models.shape, models[:n_used].tobytes()
    return parts
