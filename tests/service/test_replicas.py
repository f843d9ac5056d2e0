"""Replicas: any takes any request, scores while the leader is down, and loses nothing."""

import collections
import contextlib
import http.client
import os
import random
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
from helpers import free_port, in_process, logged_events, rows_of, table_for, wait_until
from history_logs import bursts, plain
from serving import Server, ask, split

from srmtds_parallel import Model
from srmtds_parallel.service.following.outbox import Letter, Outbox

ROWS, LABELS = split(rows_of(table_for({}, 2000)))


@pytest.fixture
def first():
    Model(target="label", effort=0.2).learn(ROWS[:1200], LABELS[:1200]).save("first.srmtds")
    return "first.srmtds"


def following(leader, state="replica", **options):
    return Server("--follow", leader.url, state=state, **options)


def in_step(leader, replica):
    version = leader.settled()["model_version"]
    wait_until(lambda: replica("/status")["model_version"] == version)


def test_any_request_goes_to_either_and_an_outage_loses_nothing(first):
    port, token = free_port(), {"env": os.environ | {"SRMTDS_TOKEN": "s3cret"}}
    with contextlib.ExitStack() as stack:

        def started(server):
            server.headers = {"Authorization": "Bearer s3cret"}
            return stack.enter_context(server)

        leader = started(Server("--from-model", first, port=port, **token))
        replica = started(following(leader, **token))
        assert ask(replica.port, "/status")[0] == 401
        given = replica("/predict", rows=ROWS[1200:1500], ids=list(range(300)))
        again = leader("/predict", rows=ROWS[1200:1500], ids=list(range(300)))
        assert again == given | {"repeated": list(range(300))}
        assert leader("/labels", ids=list(range(100)), labels=LABELS[1200:1300])["learned"] == 100
        assert replica("/labels", ids=list(range(300)), labels=LABELS[1200:1500])["learned"] == 200
        assert replica.ask("/predict", {"rows": ROWS[:1], "ids": [0]})[0] == 409
        assert replica.ask("/predict", {"rows": [{"size": "large"}]})[0] == 400
        in_step(leader, replica)
        question = {"rows": ROWS[:30], "explain": 2}
        assert replica("/predict", **question) == (before := leader("/predict", **question))
        assert replica("/versions") == leader("/versions")
        assert replica("/model") == leader("/model")
        assert replica("/status")["rows_learned"] == 1500
        assert b"srmtds_outbox 0" in replica("/metrics")

        leader.stop(signal.SIGKILL)
        body = {"rows": ROWS[1500:1600], "ids": list(range(300, 400))}
        alone = replica("/predict", **body)
        assert replica("/predict", **body) == alone | {"repeated": body["ids"]}
        assert replica.ask("/predict", {"rows": ROWS[:1], "ids": [300]})[0] == 409
        for path, own in (
            ("/labels", {"ids": [300], "labels": ["no"]}),
            ("/rollback", {"version": 0}),
        ):
            assert replica.ask(path, own)[0] == 429
        assert replica.stop() == 0
        assert "keeps 100 rows for the leader" in replica.log
        replica = started(following(leader, **token))
        status = replica("/status")
        assert (status["replica"]["outbox"], len(status["problems"])) == (100, 1)
        assert replica("/predict", **question) == before

        leader = started(Server(port=port, **token))
        assert replica("/labels", ids=body["ids"], labels=LABELS[1500:1600])["learned"] == 100
        status = leader.settled()
        pairs = zip(given["predictions"] + alone["predictions"], LABELS[1200:1600], strict=True)
        assert status["metrics"]["accuracy"] == sum(a == b for a, b in pairs) / 400
        assert replica("/rollback", version=0)["waiting_again"] == 400
        assert replica("/predict", rows=ROWS[1200:1500])["probabilities"] == given["probabilities"]
        wait_until(lambda: not replica("/status")["problems"])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("table", "flags"),
    [
        (logged_events(2000), ["--no-history", "--text", "note"]),
        (table_for({"task": "regression"}, 2000), ["--task", "regression", "--interval", 0.9]),
        (table_for({}, 2000), ["--learner", "srmtds"]),
    ],
    ids=["events", "regression", "srmtds"],
)
def test_a_replica_answers_as_its_leader_does_from_the_first_row_on(table, flags):
    rows, labels = split(rows_of(table))
    with Server("--target", "label", *flags) as leader, following(leader) as replica:
        for start, stop in ((0, 5), (5, 300), (300, 1900)):
            ids = list(range(start, stop))
            replica("/predict", rows=rows[start:stop], ids=ids)
            replica("/labels", ids=ids, labels=labels[start:stop])
            in_step(leader, replica)
            question = {"rows": rows[1900:1920], "explain": True}
            assert replica("/predict", **question) == leader("/predict", **question)


@pytest.mark.slow
def test_with_a_history_only_the_leader_answers_and_a_replica_says_so():
    log = bursts(3100)
    Model(target="fraud", effort=0.2).learn(plain(log[:3000])).save("m.srmtds")
    rows, _ = split(plain(log[3000:]).astype({"time": str}).to_dict("records"), "fraud")
    with Server("--from-model", "m.srmtds") as leader, following(leader) as replica:
        assert "passes every prediction on" in replica.log
        replica("/predict", rows=rows[:50], ids=list(range(50)))
        assert replica("/predict", rows=rows[50:]) == leader("/predict", rows=rows[50:])
        assert replica("/status")["entity_history"]["events"] == 3050
        leader.stop(signal.SIGKILL)
        status, reply, _ = replica.ask("/predict", {"rows": rows[50:]})
        assert (status, "history" in reply["error"]) == (429, True)
        wait_until(lambda: replica.ask("/health")[0] == 503)


def test_a_full_leader_refuses_through_its_replica_and_a_lost_reply_is_no_refusal(first):
    with Server("--from-model", first, "--max-pending", 10) as leader, following(leader) as replica:
        replica("/predict", rows=ROWS[:10], ids=list(range(10)))
        assert replica.ask("/predict", {"rows": ROWS[:1], "ids": [10]})[0] == 429
        assert replica.ask("/predict", {"rows": ROWS[1:2], "ids": [0]})[0] == 409
        body = {"rows": ROWS[:1], "labels": LABELS[:1]}
        leader.process.send_signal(signal.SIGSTOP)
        with ThreadPoolExecutor() as pool:
            asked = [pool.submit(replica.ask, "/learn", x) for x in (body, body | {"ids": ["a"]})]
            time.sleep(1)
            leader.stop(signal.SIGKILL)
        assert [each.result()[0] for each in asked] == [502, 429]
        assert replica.ask("/learn", body)[0] == 429


def test_a_row_that_is_delivered_twice_takes_no_other_out_of_the_outbox():
    with contextlib.closing(Outbox("outbox.sqlite")) as outbox:
        outbox.add([Letter(None, 0, "a", b"", b"", "", 0)])
        outbox.remove(delivered := outbox.oldest(1))
        outbox.add([Letter(None, 0, "b", b"", b"", "", 0)])
        outbox.remove(delivered)
        assert [each.id for each in outbox.oldest(9)] == ["b"]


def test_what_cannot_be_a_replica_is_refused(first):
    with Server("--from-model", first, env=os.environ | {"SRMTDS_TOKEN": "s3cret"}) as leader:
        for flags, words in [
            (["--follow", leader.url], "the same SRMTDS_TOKEN"),
            (["--follow", f"127.0.0.1:{leader.port}"], "such as http://"),
            (["--follow", "http://user:hidden@127.0.0.1"], "a bare address"),
            (["--follow", leader.url, "--target", "y"], "leave out '--target'"),
            (["--target", "y"], "is a replica's"),
        ]:
            message = in_process("serve", "--state", "r", "--port", 0, *flags, code=2).stderr
            assert words in message
            assert "hidden" not in message
        leader.headers = {"Authorization": "Bearer s3cret"}
        body = {"rows": ROWS[:1], "ids": ["a"], "answered": ["another folder", 0, "AAAA"]}
        assert (
            leader("/predict", **body)["probabilities"]
            == leader("/predict", rows=ROWS[:1])["probabilities"]
        )
        assert leader.ask("/predict", body | {"answered": [1]})[0] == 400
    flags = ["--state", "live", "--port", 0, "--follow", leader.url]
    assert "a service that learns" in in_process("serve", *flags, code=2).stderr


def until_answered(ports, draws, path, **body):
    """As a client behind a load balancer does. Returns the port too."""
    for _ in range(3000):
        with contextlib.suppress(OSError, http.client.HTTPException):
            status, reply, _ = ask(draws.choice(ports), path, body)
            if status != 429:
                assert status == 200, reply
                return reply
        time.sleep(0.03)
    raise TimeoutError


@pytest.mark.slow
def test_twenty_kills_of_leader_worker_and_replica_under_load_lose_and_repeat_nothing(first):
    def teach(client):
        """Returns the label of each row that it has had learned."""
        draws, labelled = random.Random(client), []
        while not is_over.is_set():
            places = draws.sample(range(len(ROWS)), draws.choice([1, 1, 3, 20]))
            rows, labels = [ROWS[at] for at in places], [LABELS[at] for at in places]
            ids = [f"{client} {len(labelled) + n}" for n in range(len(rows))]
            until_answered(ports, draws, "/predict", rows=rows, ids=ids)
            if client == 3:  # It goes on asking while the leader is down, and labels at the end.
                later.append({"ids": ids, "labels": labels})
            elif client:
                until_answered(ports, draws, "/labels", ids=ids, labels=labels)
            else:
                until_answered(ports, draws, "/learn", rows=rows, ids=ids, labels=labels)
            labelled += labels
            time.sleep(0.02)
        return labelled

    def keep_versions():
        """So that kills also land in checkpoints."""
        while not is_over.wait(0.3):
            with contextlib.suppress(OSError, http.client.HTTPException):
                ask(ports[0], "/versions")

    ports, is_over, moments, later = (
        [free_port(), free_port()],
        threading.Event(),
        random.Random(0),
        [],
    )
    starts = {
        "leader": lambda: Server("--from-model", first, "--label-order", "arrival", port=ports[0]),
        "replica": lambda: following(servers["leader"], port=ports[1]),
    }
    servers, victims = {}, [*starts, "worker"] * 7
    moments.shuffle(victims)
    with ThreadPoolExecutor(5) as pool, contextlib.ExitStack() as stack:
        stack.callback(is_over.set)
        for name, start in starts.items():
            servers[name] = stack.enter_context(start())
        taught = [pool.submit(teach, client) for client in range(4)]
        pool.submit(keep_versions)
        for victim in victims:
            time.sleep(moments.uniform(0.05, 0.6))
            if victim == "worker":
                wait_until(psutil.Process(servers["leader"].process.pid).children)[0].kill()
            else:
                servers[victim].stop(signal.SIGKILL)
                servers[victim] = stack.enter_context(starts[victim]())
        is_over.set()
        labels = collections.Counter(label for each in taught for label in each.result(120))
        for body in later:
            until_answered(ports, moments, "/labels", **body)
        wait_until(lambda: not servers["replica"]("/status")["replica"]["outbox"])
        in_step(*servers.values())
        status = servers["replica"].settled()
    assert labels.total() > 1000
    assert (status["rows_learned"], status["pending"]) == (1200 + labels.total(), 0)
    supports = map(sum, status["metrics"]["confusion"])
    assert dict(zip(status["metrics"]["classes"], supports, strict=True)) == labels
    assert (status["replica"]["dropped"], status["labels"]["unknown"]) == (0, 0)
