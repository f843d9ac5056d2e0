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
from srmtds_parallel.model import state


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
            os.replace(shutil.copy("new.srmtds", "next"), "m.srmtds")
            wait_until(lambda: next_answer() == "down")
        finally:
            process.terminate()
        assert "m.srmtds was replaced" in process.communicate(timeout=60)[1]
    assert [message["id"] for _, message in cluster.messages(answers)] == [*range(1, n_sent + 1)]
