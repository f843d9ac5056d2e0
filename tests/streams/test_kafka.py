import ctypes
import json
import os
from pathlib import Path

import pytest
from helpers import (
    errors,
    free_port,
    in_process,
    json_of,
    logged_events,
    mixed_table,
    rows_of,
    run,
    start,
    wait_until,
    write,
)
from kafka_cluster import name_of, only_with_the_mock

from srmtds_parallel import InputError, Model, RunError
from srmtds_parallel.coordinator import launch
from srmtds_parallel.coordinator.job_control import JobControl
from srmtds_parallel.model import state
from srmtds_parallel.settings import Settings

ROWS = rows_of(mixed_table(6000))
SAVED = {"save": "m.srmtds", "until_end": True, "prequential": True}


@pytest.fixture
def topic(cluster):
    return cluster.new_topic()


def as_file(rows):
    return write("rows.jsonl", "".join(json.dumps(row) + "\n" for row in rows))


def run_while(step, address, **settings):
    """`step` gets the number of rows used so far, again and again."""
    control = JobControl(on_progress=lambda progress: step(progress.n_rows))
    return launch.run([address], Settings.of({"workers": 0} | settings), control)


@pytest.mark.parametrize(
    ("rows", "learner"),
    [(ROWS, "srmtds"), (rows_of(logged_events(3000)), "hybrid")],
    ids=["plain", "events"],
)
def test_a_topic_gives_the_result_of_the_same_lines(cluster, topic, rows, learner):
    pretty = [json.dumps(row, indent=1) for row in rows[:50]]
    cluster.send(topic, [*pretty, None, *rows[50:], None])
    report = run(topic, until_end=True, learner=learner)
    expected = run(as_file(rows), learner=learner)
    assert (errors(report), report["metrics"]) == (errors(expected), expected["metrics"])
    assert any(warning.endswith("passed over 2 tombstones") for warning in report["warnings"])


@pytest.mark.slow
@pytest.mark.parametrize(
    "flags", [["--prequential", "--label-delay", 70], []], ids=["late", "held"]
)
def test_a_killed_run_resumes_to_the_unbroken_result(cluster, topic, flags):
    arguments = [topic, *flags, "--max-rows", 5500, "--checkpoint-every", 700, "--resume"]
    arguments += ["--save", "m.srmtds", "--workers", 0]
    cluster.send(topic, [*ROWS[:2000], None, {"size": 1}, *ROWS[2000:2500]])
    with start(*arguments) as process:
        wait_until(lambda: os.path.exists("m.srmtds") and state.load("m.srmtds").n_rows > 1500)
        process.kill()
    cluster.send(topic, ROWS[2500:])
    report = json_of(*arguments)
    expected = json_of(as_file(ROWS[:5499]), *flags, "--workers", 0)
    assert (errors(report), report["metrics"]) == (errors(expected), expected["metrics"])
    assert report["rows"] == expected["rows"] | {"skipped": 1}
    assert json_of(*arguments)["rows"] == report["rows"]


@pytest.mark.slow
def test_across_partitions_each_message_is_learned_once(cluster):
    topic = cluster.new_topic(3)
    numbered = [{"x": n % 7, "y": f"class {n % 300}"} for n in range(4500)]
    for partition in range(3):
        cluster.send(topic, numbered[partition:3000:3], partition)
    flags = ["--prequential", "--checkpoint-every", 450, "--resume", "--save", "m.srmtds"]
    with start(topic, *flags, "--workers", 1) as process:
        wait_until(lambda: os.path.exists("m.srmtds"))
        process.kill()
    assert json_of(topic, *flags, "--until-end")["rows"]["train"] == 3000
    cluster.send(topic, numbered[3000:], 1)
    report = json_of(topic, *flags, "--until-end")
    assert [each["rows"] for each in report["metrics"]["per_class"]] == [14] + [15] * 299
    assert report["rows"]["unanswered"] == 1  # The first.


def test_until_end_leaves_later_messages_for_the_next_run(cluster, topic):
    def send_more(n_rows):
        if n_rows and not sent:
            sent.append(cluster.send(topic, ROWS[2000:2100]))

    sent = []
    cluster.send(topic, ROWS[:2000])
    assert run_while(send_more, topic, **SAVED)["rows"]["train"] == 2000
    assert run(topic, resume=True, **SAVED)["rows"]["train"] == 2100


@pytest.mark.slow
@pytest.mark.parametrize(
    ("message", "cause"),
    [
        (b"{oops}", "is not one JSON object"),
        (b"[1, 2]", "is not one JSON object"),
        (b"", "is not one JSON object"),
        (b'{"size": 1}\n{"size": 2}', "is not one JSON object"),
        (b'{"colour": "\xff"}', "not text in UTF-8"),
        (b"\0\0\0\0\7avro", "schema registry"),
        (b'{"size": "big", "label": "no"}', "column 'size' holds numbers"),
    ],
)
def test_a_bad_message_is_named_and_can_be_skipped(cluster, topic, message, cause):
    cluster.send(topic, [*ROWS[:1200], message, *ROWS[1200:1300]])
    with pytest.raises(InputError, match=f"partition 0, offset 1200: .*{cause}.*1,200 rows before"):
        run(topic, **SAVED)
    report = run(topic, resume=True, on_bad_rows="skip", **SAVED)
    assert report["rows"] == {"train": 1300, "test": 1300, "unanswered": 1, "skipped": 1}


@pytest.mark.slow
@only_with_the_mock
def test_offsets_lost_to_retention_are_refused_unless_the_config_allows_it(cluster, topic):
    cluster.send(topic, ROWS[:1100])
    run(topic, **SAVED)
    for part in (ROWS[1100:1130], ROWS[1130:1200]):
        cluster.send(topic, part)
    cluster.mock("partition_delete_records", name_of(topic).encode(), 0, ctypes.c_int64(1130))
    with pytest.raises(InputError, match=r"deleted 30 messages .* auto.offset.reset=earliest"):
        run(topic, resume=True, **SAVED)
    config = write("k.properties", "# Go on.\r\nauto.offset.reset = earliest\r\n")
    report = run(topic, resume=True, kafka_config=config, **SAVED)
    assert report["rows"]["train"] == 1170
    assert any("offsets 1,100 to 1,129" in warning for warning in report["warnings"])


@pytest.mark.slow
@only_with_the_mock
def test_another_topic_is_not_resumed(cluster, topic):
    cluster.send(topic, ROWS[:1100])
    run(topic, **SAVED)
    with pytest.raises(InputError, match=r"learned from the topic 'srmtds-.*not the topic"):
        run(cluster.new_topic(), resume=True, **SAVED)
    with pytest.raises(InputError, match="not a file"):
        run(as_file(ROWS), resume=True, **SAVED)
    cluster.mock("topic_delete", name_of(topic).encode())
    cluster.send(cluster.new_topic(name=name_of(topic)), ROWS[:10])
    with pytest.raises(InputError, match="partition 0 ends before offset 1,100"):
        run(topic, resume=True, **SAVED)
    assert state.load("m.srmtds").n_rows == 1100


@pytest.mark.slow
@only_with_the_mock
def test_a_new_partition_is_read_from_its_start(cluster, topic):
    def widen(n_rows):
        """The mock cannot add a partition, so its empty topic is made again."""
        if len(calls) == 3:
            cluster.mock("topic_delete", name_of(topic).encode())
            cluster.send(cluster.new_topic(2, name_of(topic)), ROWS[:40], partition=1)
        calls.append(n_rows)

    calls = []
    assert (
        run_while(widen, topic, max_rows=40, prequential=True, learner="srmtds")["rows"]["train"]
        == 40
    )


@pytest.mark.slow
@only_with_the_mock
@pytest.mark.parametrize("comes_back", [True, False])
def test_a_broker_that_goes_down_is_waited_for_and_nothing_is_lost(cluster, topic, comes_back):
    def disturb(n_rows):
        if n_rows == 1100 and not steps:
            steps.append(cluster.mock("broker_set_down", 1))
        if comes_back and control.notices.warnings and len(steps) == 1:
            steps.append(cluster.mock("broker_set_up", 1))
            cluster.send(topic, ROWS[1100:1200])

    cluster.send(topic, ROWS[:1100])
    timeout = 30_000 if comes_back else 1500
    config = write("k", f"socket.timeout.ms={timeout}\nreconnect.backoff.max.ms=200")
    settings = {"workers": 0, "max_rows": 1200, "kafka_config": config, "save": "m.srmtds"}
    steps, control = [], JobControl(on_progress=lambda progress: disturb(progress.n_rows))
    if comes_back:
        report = launch.run([topic], Settings.of(settings), control)
        assert errors(report) == errors(run(as_file(ROWS[:1200]), learner="hybrid"))
        assert "stopped answering" in report["warnings"][0]
    else:
        with pytest.raises(RunError, match=r"cannot reach .* 1,100 rows before are saved"):
            launch.run([topic], Settings.of(settings), control)


def test_a_broker_that_is_down_at_the_start_is_named():
    port = free_port()
    flags = ["--kafka-config", write("k", "socket.timeout.ms=500"), "--workers", 0]
    done = in_process(f"kafka://127.0.0.1:{port}/t", *flags, code=1)
    assert f"cannot reach kafka://127.0.0.1:{port}/t: " in done.stderr
    assert "Connection refused" in done.stderr


@pytest.mark.slow
@only_with_the_mock
def test_secrets_reach_no_message_report_or_model(cluster, topic):
    cluster.send(topic, ROWS[:300])
    login = (
        "sasl.mechanism=PLAIN\nsasl.username=me\nsasl.password=hunter2\nsocket.timeout.ms=2000\n"
    )
    flags = ["--until-end", "--workers", 0, "--kafka-config", "k", "-v"]
    write("k", login)
    shown = in_process(topic, *flags, "--save", "m", "--report", "r.html", "--json")
    texts = [shown.stdout, shown.stderr, Path("r.html").read_text(), str(Path("m").read_bytes())]
    for more, code, cause in [
        ("security.protocol=sasl_plaintext\nsocket.timeout.ms=600", 1, "SASL"),
        ("security.protocol=hunter2", 2, "security.protocol"),
        ("Hunter2hunter2==", 2, "k, line 5"),
    ]:
        write("k", login + more)
        texts.append(in_process(topic, *flags, code=code).stderr)
        assert cause in texts[-1]
    texts.append(in_process(topic.replace("//", "//me:hunter2@"), code=2).stderr)
    assert "--kafka-config" in texts[-1]
    assert not any("hunter2" in text for text in texts)


def test_what_cannot_work_is_refused(cluster, topic):
    for arguments, cause in [
        ([topic, as_file(ROWS[:9])], "together with other inputs"),
        ([topic, "--shuffle", "--save", "m"], "--shuffle cannot go with --save"),
        ([topic, "--until-end"], "has no rows"),
        ([f"{topic}-x", "--until-end"], "Unknown topic"),
        (["kafka://127.0.0.1:9092"], "kafka://HOST:PORT/TOPIC"),
        (["rows.jsonl", "--report", topic], "cannot be a topic"),
    ]:
        assert cause in in_process(*arguments, "--workers", 0, code=2).stderr


def test_predict_writes_keyed_answers_and_a_group_goes_on_where_it_stopped(cluster, topic):
    run(as_file(ROWS), save="m.srmtds")
    out, rows = cluster.new_topic(), [row | {"id": f"row {at}"} for at, row in enumerate(ROWS[:90])]
    flags = ["--until-end", "--proba", "--kafka-config", write("k", f"group.id={name_of(out)}")]
    cluster.send(topic, [*rows[:59], None, rows[59]], keys=[*map(str, range(60)), None])
    in_process("predict", "m.srmtds", topic, "-o", out, *flags)
    cluster.send(topic, rows[60:])
    in_process("predict", "m.srmtds", topic, "-o", out, "--keep", "id", *flags)
    in_process("predict", "m.srmtds", as_file(rows[:2]), "-o", out)
    keys, answers = zip(*cluster.messages(out), strict=True)
    assert keys == (*map(str, range(59)), "0:60", *(row["id"] for row in rows[60:]), "1", "2")
    model = Model.load("m.srmtds")
    assert [each["prediction"] for each in answers] == model.predict(rows + rows[:2]).tolist()
    assert answers[3]["p_yes"] == model.predict_proba(rows[3])[0, model.classes.index("yes")]
    done = in_process("predict", "m.srmtds", topic, "-o", topic, code=2)
    assert "the topic that is read" in done.stderr


@pytest.mark.slow
def test_a_group_is_answered_live_from_where_its_first_run_began(cluster, topic):
    run(as_file(ROWS), save="m.srmtds")
    out = cluster.new_topic()
    config = write("k", f"group.id={name_of(out)}\nauto.offset.reset=latest\nfetch.wait.max.ms=20")
    arguments = ["predict", "m.srmtds", topic, "--kafka-config", config]
    cluster.send(topic, ROWS[:5])
    in_process(*arguments, "-o", out, "--until-end")
    cluster.send(topic, ROWS[:30])
    with start(*arguments, "-o", out) as process:
        try:
            wait_until(lambda: len(cluster.messages(out)) == 30)
            cluster.send(topic, ROWS[:20])
            wait_until(lambda: len(cluster.messages(out)) == 50, 30)
        finally:
            process.terminate()
    assert in_process(*arguments, "--until-end").stdout == "prediction\n"
    write("k", f"group.id={name_of(out)}")
    assert "written afresh" in in_process(*arguments, "--until-end", "-o", "p.csv").stderr
    assert len(Path("p.csv").read_text().splitlines()) == 1 + 55
