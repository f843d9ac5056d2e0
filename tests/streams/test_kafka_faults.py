"""A cluster of three brokers that answer as real ones do when leaders change and rights are few."""

import ctypes
import json
import os
import random
import threading
import time

import kafka_cluster as kafka
import pytest
from helpers import in_process, json_of, run, start, wait_until, write
from kafka_cluster import Cluster, name_of, only_with_the_mock

from srmtds_parallel import InputError, Model, RunError
from srmtds_parallel.coordinator import launch
from srmtds_parallel.coordinator.job_control import JobControl
from srmtds_parallel.model import file, state
from srmtds_parallel.settings import Settings

pytestmark = only_with_the_mock
ROWS = [{"x": n % 7, "n": f"row {n}", "y": "ab"[n % 7 > 2]} for n in range(1500)]
SAVED = {"save": "m.srmtds", "until_end": True, "prequential": True, "ignore": "n"}
QUICK = "fetch.wait.max.ms=20\nretry.backoff.ms=20\nreconnect.backoff.max.ms=200\n"


@pytest.fixture
def cluster():
    cluster = Cluster(n_brokers=3)
    yield cluster
    cluster.mock.close()


@pytest.fixture
def topic(cluster):
    """Each of its partitions has another leader."""
    address = cluster.new_topic(3)
    for partition in range(3):
        cluster.mock.lead(address, partition, partition + 1)
    return address


def predict_flags(data, properties=""):
    Model(ignore="n").learn(ROWS).save("p.srmtds")
    return ["predict", "p.srmtds", data, "--kafka-config", write("k", QUICK + properties)]


def predict(data, *flags, properties="", code=0):
    until_end = ["--until-end"] if data.startswith("kafka") else []
    return in_process(*predict_flags(data, properties), *until_end, *flags, code=code)


def n_answers(done):
    return len(done.stdout.splitlines()) - 1


def test_a_group_reads_a_partition_that_is_new_to_it_from_the_beginning(cluster, topic):
    cluster.send(topic, ROWS[:110], 0)
    cluster.send(topic, ROWS[:40], 1)
    cluster.committed(topic, "g", offsets={0: 100})
    assert n_answers(predict(topic, properties="group.id=g\nauto.offset.reset=latest")) == 50
    assert cluster.committed(topic, "g", 3) == [110, 40, 0]


@pytest.mark.parametrize(
    ("request_kind", "codes"),
    [
        (kafka.LIST_OFFSETS, [kafka.NOT_LEADER]),
        (kafka.LIST_OFFSETS, [0, 0, 0, kafka.NOT_LEADER, kafka.NO_LEADER]),
        (kafka.LIST_OFFSETS, [kafka.OFFSET_NOT_AVAILABLE] * 8),
        (kafka.OFFSET_FETCH, [kafka.COORDINATOR_LOADING, kafka.NOT_COORDINATOR] * 3),
        (kafka.FETCH, [kafka.NOT_LEADER, kafka.TIMED_OUT, kafka.UNKNOWN_TOPIC]),
        (kafka.OFFSET_COMMIT, [kafka.NOT_COORDINATOR] * 4),
    ],
)
@pytest.mark.slow
def test_an_error_that_passes_skips_nothing(cluster, topic, request_kind, codes):
    for partition in range(3):
        cluster.send(topic, ROWS[:30], partition)
    cluster.committed(topic, "g", offsets={2: 10})
    cluster.mock.fail(request_kind, *codes)
    assert n_answers(predict(topic, properties="group.id=g")) == 80
    assert cluster.committed(topic, "g", 3) == [30, 30, 30]


@pytest.mark.slow
def test_a_new_partition_whose_leader_is_not_ready_is_waited_for(cluster):
    def widen(progress):
        """The mock cannot add a partition, so its empty topic is made again."""
        if len(calls) == 10:
            cluster.mock("topic_delete", name_of(topic).encode())
            cluster.send(cluster.new_topic(2, name_of(topic)), ROWS[:40], partition=1)
            cluster.mock.fail(kafka.LIST_OFFSETS, kafka.NOT_LEADER, kafka.NOT_LEADER)
            cluster.mock.fail(kafka.FETCH, kafka.NOT_LEADER, kafka.NOT_LEADER)
        calls.append(progress)

    cluster.mock("set_controller_id", 1)
    calls, topic = [], cluster.new_topic()
    settings = Settings.of({"workers": 0, "max_rows": 40, "prequential": True, "learner": "srmtds"})
    assert launch.run([topic], settings, JobControl(on_progress=widen))["rows"]["train"] == 40


@pytest.mark.slow
@pytest.mark.parametrize("has_ids", [True, False])
def test_a_topic_that_was_made_anew_is_not_resumed_in_its_middle(cluster, has_ids):
    if has_ids:
        cluster.mock("set_controller_id", 2)
    cluster.send(topic := cluster.new_topic(), ROWS[:1100])
    run(topic, **SAVED)
    assert bool(file.read("m.srmtds")["run"]["kafka"]["topic_id"]) == has_ids
    cluster.send(topic, ROWS[1100:1150])
    assert run(topic, resume=True, **SAVED)["rows"]["train"] == 1150
    cluster.mock("topic_delete", name_of(topic).encode())
    cluster.send(cluster.new_topic(name=name_of(topic)), ROWS)
    with pytest.raises(InputError, match="it was deleted and made anew"):
        run(topic, resume=True, **SAVED)
    assert state.load("m.srmtds").n_rows == 1150


@pytest.mark.slow
@pytest.mark.parametrize("acks", ["", "acks=all\n", "acks=-1\n"])
def test_answers_keep_their_order_through_a_retry(cluster, acks):
    out, lines = cluster.new_topic(), "".join(json.dumps(row) + "\n" for row in ROWS)
    for broker in (1, 2, 3):
        cluster.mock("broker_set_rtt", broker, 30)
    cluster.mock.fail(kafka.PRODUCE, kafka.NOT_ENOUGH_REPLICAS)
    predict(write("r.jsonl", lines), "-o", out, properties=acks + "batch.num.messages=200")
    assert [int(key) for key, _ in cluster.messages(out)] == list(range(1, 1501))


def test_an_answer_lands_where_javas_client_puts_its_key(cluster, topic):
    keys, out = [f"user-{n}" for n in range(60)], cluster.new_topic(3)
    cluster.send(topic, ROWS[:60], -1, keys, partitioner="murmur2_random")
    predict(topic, "-o", out)
    for at in range(3):
        asked, answered = ([key for key, _ in cluster.messages(x, at)] for x in (topic, out))
        assert asked == answered != []


@pytest.mark.slow
@pytest.mark.parametrize("fault", ["no leader", "broker down", "silent", "silent later", "deleted"])
def test_a_partition_that_cannot_be_read_gets_a_warning_and_ends_a_finite_run(
    cluster, topic, fault
):
    def disturb(progress):
        if progress.n_rows == 1100 and not steps:
            steps.append(fault)
            if fault == "deleted":
                cluster.mock("topic_delete", name_of(topic).encode())
            elif fault == "silent later":
                wait_for_nothing()
            elif fault != "silent":
                cluster.mock("broker_set_down", 2)  # The mock cannot answer a fetch without one.
            if fault == "no leader":
                cluster.mock.lead(topic, 1, -1)

    def wait_for_nothing():
        waits = [each for _ in range(200) for each in (kafka.NOT_LEADER, 300)]
        cluster.mock("broker_push_request_error_rtts", 2, kafka.FETCH, ctypes.c_size_t(200), *waits)
        cluster.send(topic, ROWS[:100], 1)

    cluster.send(topic, ROWS[:1100], 0)
    if fault == "silent":
        wait_for_nothing()
    config = write("k", QUICK + "socket.timeout.ms=3000")
    settings = {"workers": 0, "max_rows": 1200, "kafka_config": config, "save": "m", "ignore": "n"}
    steps, control = [], JobControl(on_progress=disturb)
    with pytest.raises(RunError, match=r"cannot reach .* 1,100 rows before are saved"):
        launch.run([topic], Settings.of(settings), control)
    what = "is gone" if fault == "deleted" else "partition 1"
    assert any(what in each for each in control.notices.warnings)


def test_training_needs_no_right_to_a_group(cluster, topic):
    cluster.send(topic, ROWS[:1100])
    cluster.mock.fail(kafka.FIND_COORDINATOR, *[kafka.GROUP_FORBIDDEN] * 200)
    assert run(topic, **SAVED)["rows"]["train"] == 1100


@pytest.mark.slow
def test_a_topic_that_is_still_being_made_is_asked_for_again(cluster):
    out = cluster.new_topic()
    cluster.mock("topic_set_error", name_of(out).encode(), kafka.UNKNOWN_TOPIC)
    flags = predict_flags(write("r.jsonl", json.dumps(ROWS[0])))
    made = threading.Timer(1.5, cluster.mock, ["topic_set_error", name_of(out).encode(), 0])
    made.start()
    in_process(*flags, "-o", out)
    made.join()
    assert len(cluster.messages(out)) == 1


@pytest.mark.slow
def test_the_position_passes_a_transactions_marker(cluster):
    cluster.send(topic := cluster.new_topic(), ROWS[:1100], transactional_id="a")
    predict(topic, properties="group.id=g")
    assert cluster.committed(topic, "g") == [1101]
    run(topic, **SAVED)
    cluster.mock("partition_delete_records", name_of(topic).encode(), 0, ctypes.c_int64(1101))
    cluster.send(topic, ROWS[1100:1150], transactional_id="a")
    report = run(topic, resume=True, **SAVED)
    assert (report["rows"]["train"], report["warnings"]) == (1150, [])


@pytest.mark.slow
def test_a_live_group_has_no_lag_after_a_transaction(cluster):
    topic = cluster.new_topic()
    with start(*predict_flags(topic, "group.id=g")) as process:
        try:
            cluster.send(topic, ROWS[:20], transactional_id="a")
            wait_until(lambda: cluster.committed(topic, "g") == [21], 60)
        finally:
            process.kill()


def test_a_last_commit_that_is_refused_gets_a_warning(cluster, topic):
    cluster.send(topic, ROWS[:20])
    cluster.mock.fail(kafka.OFFSET_COMMIT, 0, *[kafka.GROUP_FORBIDDEN] * 50)
    assert "offsets could not be committed" in predict(topic, properties="group.id=g").stderr


@pytest.mark.slow
def test_a_run_ends_though_its_groups_coordinator_is_down(cluster):
    topic = cluster.new_topic()
    cluster.mock.lead(topic, 0, 1)
    cluster.mock("coordinator_set", b"group", b"g", 3)
    cluster.send(topic, ROWS[:5])
    with start(*predict_flags(topic, "group.id=g\nsession.timeout.ms=290000")) as process:
        try:
            assert [process.stdout.readline() for _ in range(6)][-1]
            cluster.mock("broker_set_down", 3)
            cluster.send(topic, ROWS[:1])
            assert process.stdout.readline()
            process.terminate()
            assert "could not be committed" in process.communicate(timeout=120)[1]
        finally:
            process.kill()


def disturb(cluster, topics, draws):
    """One thing that happens to a healthy cluster."""
    broker, what = draws.randint(1, 3), draws.randrange(4)
    if what == 0:
        cluster.mock.lead(draws.choice(topics), draws.randrange(3), broker)
    elif what == 1:
        cluster.mock("broker_set_down", broker)
        time.sleep(draws.uniform(0, 0.3))
        cluster.mock("broker_set_up", broker)
    elif what == 2:
        request = draws.choice([kafka.LIST_OFFSETS, kafka.FETCH, kafka.PRODUCE])
        cluster.mock.fail(request, draws.choice([kafka.NOT_LEADER, kafka.NO_LEADER]))
    else:
        request = draws.choice([kafka.OFFSET_COMMIT, kafka.OFFSET_FETCH])
        cluster.mock.fail(request, draws.choice([kafka.NOT_COORDINATOR, kafka.COORDINATOR_LOADING]))


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(2))
def test_random_leader_changes_kills_and_retries_lose_and_skip_nothing(cluster, topic, seed):
    """A learner and a predictor run side by side, and each is killed after some progress."""
    cluster.mock("set_controller_id", 1)
    draws, out, n_sent = random.Random(seed), cluster.new_topic(3), 0
    rows = [{"x": n % 7, "y": f"class {n % 300}"} for n in range(6000)]
    predicts = [*predict_flags(topic, "group.id=g"), "-o", out]
    learns = [topic, "--prequential", "--checkpoint-every", 170, "--resume", "--save", "m.srmtds"]
    learns += ["--workers", 0, "--trees", 1, "--kafka-config", "k"]

    def n_learned():
        return state.load("m.srmtds").n_rows if os.path.exists("m.srmtds") else 0

    for _ in range(4):
        before = n_learned()
        with start(*learns) as learner, start(*predicts) as predictor:
            try:
                for _ in range(10):
                    keys = [str(n) for n in range(n_sent, n_sent + 150)]
                    cluster.send(
                        topic, rows[n_sent : (n_sent := n_sent + 150)], draws.randrange(3), keys
                    )
                    disturb(cluster, [topic, out], draws)
                wait_until(lambda: n_learned() > before or learner.poll() is not None)  # noqa: B023
                disturb(cluster, [topic, out], draws)
                assert (learner.poll(), predictor.poll()) == (None, None)
            finally:
                learner.kill()
                predictor.kill()
    report = json_of(*learns, "--until-end")
    assert [each["rows"] for each in report["metrics"]["per_class"]] == [19] + [20] * 299
    assert report["rows"]["unanswered"] == 1  # The first.
    in_process(*predicts, "--until-end")
    answered = {key for partition in range(3) for key, _ in cluster.messages(out, partition)}
    assert answered == set(map(str, range(6000)))
