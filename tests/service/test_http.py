"""The routes and their guards, on real servers."""

import asyncio
import http.client
import json
import os
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest
from helpers import in_process, rows_of, table_for
from prometheus_client.parser import text_string_to_metric_families
from serving import JSON, Local, Server, split

from srmtds_parallel import Model
from srmtds_parallel.service.web.app import new_app
from srmtds_parallel.service.web.leading import Leading

ROWS, LABELS = split(rows_of(table_for({}, 400)))
BODY = {"rows": ROWS[:1]}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server("--target", "label", state=tmp_path_factory.mktemp("live")) as server:
        server("/learn", rows=ROWS, labels=LABELS)
        server.settled()
        yield server


def test_the_model_is_a_file_that_gives_the_same_answers(server, tmp_path):
    (tmp_path / "m.srmtds").write_bytes(server("/model"))
    model = Model.load(tmp_path / "m.srmtds")
    expected = [dict(zip(model.classes, p, strict=True)) for p in model.predict_proba(ROWS)]
    assert server("/predict", rows=ROWS)["probabilities"] == expected


def test_status_and_metrics_count_the_traffic(server):
    server("/predict", rows=ROWS[:3], ids=["a", "b", "c"])
    server.ask('/no"such{route}')
    status, text = server("/status"), server("/metrics").decode()
    samples = [s for family in text_string_to_metric_families(text) for s in family.samples]
    values = {(s.name, *s.labels.values()): s.value for s in samples}
    assert values["srmtds_rows_learned_total",] == status["rows_learned"] == 400
    assert values["srmtds_pending",] == status["pending"] == 3
    assert values["srmtds_accuracy", "overall"] == status["metrics"]["accuracy"]
    assert values["srmtds_majority_accuracy", "recent"] == status["recent"]["majority_accuracy"]
    assert values["srmtds_requests_total", "other", "404"] >= 1
    assert values["srmtds_request_seconds_count", "/learn"] == 1
    assert status["rates"]["predictions"] > 0
    assert 0 < status["latency"]["p50"] <= status["latency"]["p99"]
    assert "such" not in text


def test_the_schema_has_every_route_and_the_keys_of_its_reply(server):
    paths = server("/openapi.json")["paths"]
    assert len(paths) == 11
    bodies = {"/predict": BODY | {"ids": ["a"]}, "/labels": {"ids": [0], "labels": [1]}}
    for path, body in (bodies | {"/learn": {"rows": []}}).items():
        reply = paths[path]["post"]["responses"]["200"]["content"]["application/json"]["schema"]
        assert set(reply["required"]) <= server(path, **body).keys() <= reply["properties"].keys()


@pytest.mark.parametrize(
    ("path", "body", "headers", "status"),
    [
        ("/predict", BODY, {"Origin": "https://example.org"}, 403),
        ("/predict", BODY, {"Origin": "null"}, 403),
        ("/predict", BODY, {"Origin": "http://127.0.0.1:1"}, 403),
        ("/model", None, {"Sec-Fetch-Site": "cross-site"}, 403),
        ("/status", None, {"Host": "example.org:8000"}, 403),
        ("/status", None, {"Host": "localhost.example.org"}, 403),
        ("/predict", BODY, {"Content-Type": "text/plain"}, 415),
        ("/predict", BODY, {"Content-Encoding": "gzip"}, 415),
        ("/predict", b'{"rows": [', {}, 400),
        ("/predict", b'{"rows": [{"a": "\xff"}]}', {}, 400),
        ("/predict", b'{"rows": [{"a": "\\ud800"}]}', {}, 400),
        ("/predict", b"[" * 100_000, {}, 400),
        ("/predict", b"[]", {}, 400),
        ("/predict", {"rows": [dict.fromkeys(map(str, range(6000)), 1)]}, {}, 400),
        ("/predict", None, {}, 405),
        ("/status", BODY, {}, 405),
        ("/status?history=1y", None, {}, 400),
        ("/docs", None, {}, 404),
    ],
    ids=lambda x: str(x)[:20],
)
def test_a_refusal_is_json_with_its_cause(server, path, body, headers, status):
    found, reply, sent = server.ask(path, body, headers)
    assert (found, [*reply]) == (status, ["error"])
    assert "access-control-allow-origin" not in sent


def test_its_own_page_and_other_names_for_this_machine_are_let_in(server):
    own = {"Origin": server.url, "Sec-Fetch-Site": "same-origin"}
    assert server.ask("/predict", b"\xef\xbb\xbf" + json.dumps(BODY).encode(), own)[0] == 200
    link = {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}
    assert [server.ask(path, None, link)[0] for path in ("/", "/model")] == [200, 403]
    client = http.client.HTTPConnection("127.0.0.1", server.port)
    client.request("HEAD", "/health")
    assert client.getresponse().status == 200
    for host in ("localhost:9", "[::1]:9"):
        assert server.ask("/status", None, {"Host": host})[0] == 200


def test_a_long_body_is_refused_before_it_is_read(server):
    with socket.create_connection(("127.0.0.1", server.port)) as client:
        head = "Host: localhost\r\nContent-Type: application/json\r\nContent-Length: 99999999999"
        client.sendall(f"POST /learn HTTP/1.1\r\n{head}\r\n\r\n".encode())
        assert client.recv(99).startswith(b"HTTP/1.1 413")
    client = http.client.HTTPConnection("127.0.0.1", server.port)
    client.request("POST", "/predict", (b" " * 2**20 for _ in range(17)), JSON)  # In chunks.
    assert "over the limit of 16 MB" in json.load(client.getresponse())["error"]


@pytest.mark.parametrize("has_begun", [False, True])
def test_a_body_that_stalls_is_given_up(monkeypatch, has_begun):
    async def receive():
        await asyncio.sleep(0 if has_begun and not parts else 9)
        parts.append(b"{")
        return {"type": "http.request", "body": parts[-1], "more_body": True}

    async def send(message):
        sent.append(message)

    monkeypatch.setattr("srmtds_parallel.service.web.gate.MAX_BODY_SECONDS", 0.05)
    parts, sent, headers = [], [], [(b"content-type", b"application/json")]
    with Local(target="y") as local:
        app = new_app(Leading(local.service, local.notices), "")
        scope = {"type": "http", "method": "POST", "path": "/learn", "headers": headers}
        with ThreadPoolExecutor() as thread:  # Playwright may have a loop on this one.
            thread.submit(asyncio.run, app(scope, receive, send)).result()
    assert sent[0]["status"] == 408
    assert (b"connection", b"close") in sent[0]["headers"]
    assert len(parts) == has_begun


@pytest.mark.slow
def test_a_body_that_is_awaited_at_a_stop_is_told_to_retry():
    with (
        Server("--target", "y") as own,
        socket.create_connection(("127.0.0.1", own.port)) as client,
    ):
        head = "Host: localhost\r\nContent-Type: application/json\r\nContent-Length: 50"
        client.sendall(f"POST /learn HTTP/1.1\r\n{head}\r\n\r\n".encode())
        own("/health")
        assert own.stop() == 0
        assert client.recv(99).startswith(b"HTTP/1.1 429")
    assert "Traceback" not in own.log


def test_a_port_that_is_taken_is_named(server):
    done = in_process("serve", "--state", "s", "--target", "y", "--port", server.port, code=2)
    assert f"port {server.port}: Address already in use" in done.stderr


def test_with_a_token_every_route_but_health_needs_it():
    with Server("--target", "y", env=os.environ | {"SRMTDS_TOKEN": "s3cret"}) as server:
        assert server("/health") == {"ready": True}
        for wrong in ({}, {"Authorization": "Bearer s3cre"}, {"Authorization": "Basic s3cret"}):
            for path in ("/", "/status", "/metrics", "/model", "/openapi.json", "/predict"):
                assert server.ask(path, BODY if path == "/predict" else None, wrong)[0] == 401
        server.headers = {"Authorization": "bearer s3cret", "Host": "models.example.org"}
        assert server("/predict", **BODY)["predictions"] == [None]
        assert server.stop() == 0
    assert "s3cret" not in server.log
