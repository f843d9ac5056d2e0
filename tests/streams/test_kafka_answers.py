"""One command learns from topics and answers into one; `predict` follows its model's file."""

import json
import os
import random
import shutil
import signal
import time

import numpy as np
import pandas as pd
import pytest
from helpers import in_process, rows_of, run, start, table_for, wait_until, write
from serving import split

from srmtds_parallel import Model
from srmtds_parallel.coordinator.backtest.labelling import RunLabels
from srmtds_parallel.coordinator.resuming.checkpoint import Checkpoints
from srmtds_parallel.model import file, state
from srmtds_parallel.streams.source import IDLE


def events_and_labels(settings, n):
    rows, labels = split(rows_of(table_for(settings, n)))
    events = [{"id": f"e{at}"} | row for at, row in enumerate(rows)]
    return events, [{"id": f"e{at}", "label": label} for at, label in enumerate(labels)]


@pytest.mark.parametrize(
    "settings", [{"learner": "adaptive"}, {"task": "regression", "interval": 0.9}]
)
def test_the_topic_gets_the_answers_that_a_file_does(cluster, settings):
    rows = [{"id": at} | row for at, row in enumerate(rows_of(table_for(settings, 1500)))]
    events, answers = cluster.new_topic(), cluster.new_topic()
    keys = [f"key{at}" if at % 2 else None for at in range(1501)]
    cluster.send(events, [*rows[:1200], "no object", *rows[1200:]], keys=keys)
    how = settings | {"id": "id", "label_delay": 20, "target": "label"}
    run(events, predictions=answers, until_end=True, on_bad_rows="skip", **how)
    run(
        write("d.jsonl", "".join(f"{json.dumps(row)}\n" for row in rows)),
        predictions="p.parquet",
        **how,
    )
    found_keys, messages = zip(*cluster.messages(answers), strict=True)
    del keys[1200]
    assert list(found_keys) == [key or str(at) for at, key in enumerate(keys)]
    expected, found = pd.read_parquet("p.parquet").drop(columns="label"), pd.DataFrame(messages)
    assert list(found) == list(expected)
    late = slice(1000, None)  # By then every class is known.
    pd.testing.assert_frame_equal(found[late], expected[late], check_dtype=False)


def test_answers_need_a_topic_of_their_own_and_every_row_tested(cluster):
    events, answers = cluster.new_topic(), cluster.new_topic()
    refusal = in_process(events, "--predictions", answers, "--split", "time", code=2).stderr
    assert "--predictions tests on the training rows" in refusal
    flags = ["--labels", answers, "--id", "id", "--target", "y", "--predictions"]
    for topic in (events, answers):
        assert "the topic that is read" in in_process(events, *flags, topic, code=2).stderr


def test_a_row_waits_for_its_label_from_one_run_to_the_end_of_the_topics_to_the_next(cluster):
    (rows, labels), topics = events_and_labels({}, 300), [cluster.new_topic() for _ in range(3)]
    how = {"labels": topics[1], "predictions": topics[2], "id": "id", "target": "label"}
    turns = (
        (rows[:200], labels[:10]),
        ([], labels[10:100]),
        ([], []),
        (rows[200:], labels[100:250]),
        ([], labels[250:]),
    )
    for new_rows, new_labels in turns:
        cluster.send(topics[0], new_rows)
        cluster.send(topics[1], new_labels)
        run(topics[0], learner="adaptive", save="m.srmtds", resume=True, until_end=True, **how)
    assert state.load("m.srmtds").n_rows == len(cluster.messages(topics[2])) == 300


@pytest.mark.slow
def test_labels_that_come_without_rows_bring_a_checkpoint_and_are_kept_at_a_stop(cluster):
    (rows, labels), events = events_and_labels({}, 300), cluster.new_topic()
    command = [events, "--labels", of_labels := cluster.new_topic(), "--id", "id", "--workers", 0]
    command += ["--target", "label", "--learner", "adaptive", "--save", "m.srmtds", "--resume"]
    cluster.send(events, rows)
    cluster.send(of_labels, labels[:10])
    in_process(*command, "--until-end")
    cluster.send(of_labels, labels[10:])
    with start(*command, "--checkpoint-every", 100, "--json") as process:
        try:
            wait_until(lambda: state.load("m.srmtds").n_rows == 300)
        finally:
            process.terminate()
        assert json.loads(process.communicate(timeout=60)[0])["labels"]["learned"] == 300


def test_labels_bring_no_checkpoint_while_a_file_is_read_again(cluster, monkeypatch):
    def after_a_pause(self, rows):
        yield IDLE
        yield from batches(self, rows)

    def save_and_die(*arguments):
        save(*arguments)
        raise SystemError

    (rows, labels), batches, save = events_and_labels({}, 300), RunLabels.batches, Checkpoints.save
    path = write("d.jsonl", "".join(f"{json.dumps(row)}\n" for row in rows))
    how = {"labels": cluster.new_topic(), "id": "id", "target": "label", "learner": "adaptive"}
    how |= {"save": "m.srmtds", "resume": True, "checkpoint_every": 100, "infer_rows": 50}
    monkeypatch.setattr(RunLabels, "batches", after_a_pause)
    monkeypatch.setattr(Checkpoints, "save", save_and_die)
    for position, new in ((100, labels[:1]), (200, labels[1:])):
        cluster.send(how["labels"], new)
        with pytest.raises(SystemError):
            run(path, **how)
        assert file.read("m.srmtds")["run"]["position"] == position


def test_a_row_that_would_get_no_answer_stops_the_run_and_an_id_may_come_late(cluster):
    rows, events, answers = rows_of(table_for({}, 1200)), cluster.new_topic(), cluster.new_topic()
    Model(target="label", learner="adaptive").learn(*split(rows[:1100])).save("m.srmtds")
    cluster.send(events, [rows[0], rows[1] | {"id": "z"}, {"size": 1}, rows[2]])
    flags = ["--from-model", "m.srmtds", "--id", "id", "--until-end", "--predictions", answers]
    assert "would get no answer" in in_process(events, *flags, "--workers", 0, code=2).stderr
    assert [key for key, _ in cluster.messages(answers)] == ["0:0", "z"]


def test_predict_begins_at_a_message_that_is_bad_or_lacks_a_kept_column(cluster):
    sizes, events, answers = np.linspace(-1, 1, 200), cluster.new_topic(), cluster.new_topic()
    Model(effort=0.1).learn({"size": sizes}, sizes > 0).save("m.srmtds")
    flags = ["-o", answers, "--keep", "note", "--on-bad-rows", "skip"]
    with start("predict", "m.srmtds", events, *flags) as process:
        for n, message in enumerate(["junk", {"size": 1, "note": "a"}]):
            cluster.send(events, [message])
            wait_until(lambda: cluster.messages(answers)[n:] or process.poll())  # noqa: B023
        process.terminate()
        assert "lacks 'note'" in process.communicate(timeout=60)[1]
    found = [(x.get("note"), x.get("prediction")) for _, x in cluster.messages(answers)]
    assert found == [(None, None), ("a", True)]


@pytest.mark.slow
def test_a_run_from_the_latest_offset_keeps_its_start_across_an_early_kill(cluster):
    rows, events, answers = rows_of(table_for({}, 1200)), cluster.new_topic(), cluster.new_topic()
    Model(target="label", learner="adaptive").learn(*split(rows[:1100])).save("first.srmtds")
    command = [events, "--from-model", "first.srmtds", "--predictions", answers, "--workers", 0]
    command += ["--kafka-config", write("k.properties", "auto.offset.reset=latest")]
    command += ["--save", "m.srmtds", "--checkpoint-every", 10_000, "--resume"]
    with start(*command) as process:
        wait_until(lambda: cluster.send(events, rows[:1]) or os.path.exists("m.srmtds"))
        process.kill()
    cluster.send(events, rows[:50], keys=[f"later {n}" for n in range(50)])
    in_process(*command, "--until-end")
    assert sum(key.startswith("later") for key, _ in cluster.messages(answers)) == 50


@pytest.mark.slow
def test_after_any_kill_each_row_is_learned_once_and_answered_at_least_once(cluster):
    (rows, labels), moments = events_and_labels({}, 4000), random.Random(0)
    events, of_labels, answers = (cluster.new_topic(n) for n in (2, 1, 1))
    command = [events, "--labels", of_labels, "--predictions", answers, "--id", "id"]
    command += ["--target", "label", "--learner", "hybrid", "--workers", 1, "--infer-rows", 100]
    command += ["--save", "m.srmtds", "--checkpoint-every", 150, "--resume"]

    def answered():
        return {message["id"] for _, message in cluster.messages(answers)}

    for first in range(0, 4000, 800):
        cluster.send(events, rows[first : first + 200], partition=1)
        with start(*command) as process:
            wait_until(lambda: rows[first + 199]["id"] in answered() or process.poll())  # noqa: B023
            assert process.returncode is None, process.stderr.read()
            cluster.send(events, rows[first + 200 : first + 800])
            cluster.send(of_labels, labels[max(first - 100, 0) : first + 700])
            time.sleep(moments.uniform(0, 0.5))
            process.kill()
    with start(*command, "--json") as process:
        wait_until(lambda: len(answered()) == 4000)  # The last hundred, before their labels.
        cluster.send(of_labels, labels[3900:])
        time.sleep(2)
        process.send_signal(signal.SIGTERM)
        report = json.loads(process.communicate(timeout=60)[0])
    assert (report["labels"]["learned"], report["labels"]["repeated"]) == (4000, 0)
    assert state.load("m.srmtds").n_rows == 4000
    assert report["metrics"]["accuracy"] > 0.6


@pytest.mark.slow
@pytest.mark.parametrize("properties", ["", "group.id=scorers"])
def test_predict_takes_up_a_replaced_model_and_passes_over_a_broken_one(cluster, properties):
    sizes = np.linspace(-1, 1, 200)
    Model(effort=0.1).learn({"size": sizes}, sizes > 0).save("m.srmtds")
    Model(effort=0.1).learn({"weight": sizes}, np.where(sizes > 0, "up", "down")).save("new.srmtds")
    events, answers, n_sent = cluster.new_topic(), cluster.new_topic(), 0

    def next_answer():
        nonlocal n_sent
        cluster.send(events, [{"id": (n_sent := n_sent + 1), "size": 0.5, "weight": -0.5}])
        return wait_until(lambda: cluster.messages(answers)[n_sent - 1 :])[0][1]["prediction"]

    flags = ["-o", answers, "--keep", "id", "--kafka-config", write("k.properties", properties)]
    with start("predict", "m.srmtds", events, *flags) as process:
        try:
            assert next_answer() is True
            write("m.srmtds", "no model")
            assert "The earlier model goes on answering" in process.stderr.readline()
            assert next_answer() is True
            Model(effort=0.1).learn({"other": sizes}, sizes < 0).save("other.srmtds")
            os.replace("other.srmtds", "m.srmtds")
            assert "which no message has had" in process.stderr.readline()
            os.replace(shutil.copy("new.srmtds", "next"), "m.srmtds")
            wait_until(lambda: next_answer() == "down")
        finally:
            process.terminate()
        assert "m.srmtds was replaced" in process.communicate(timeout=60)[1]
    assert [message["id"] for _, message in cluster.messages(answers)] == [*range(1, n_sent + 1)]
