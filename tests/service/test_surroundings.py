"""The service among real clients, few file descriptors, a wrong clock and other systems."""

import contextlib
import errno
import json
import os
import resource
import select
import shutil
import signal
import socket
import sqlite3
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pytest
import uvicorn
from helpers import in_process, read, wait_until, write
from serving import Local, Server

from srmtds_parallel import InputError, Model
from srmtds_parallel.service.storage import database
from srmtds_parallel.service.storage.store import EventStore
from srmtds_parallel.service.web.connections import Connection
from srmtds_parallel.support import drafts

ROWS = [{"x": n % 10, "y": "ab"[n % 10 > 4]} for n in range(1200)]
BODY = json.dumps({"rows": ROWS[:3]})
JAVA = """
import java.net.URI;
import java.net.http.*;
public class Post {
    public static void main(String[] words) throws Exception {
        var request = HttpRequest.newBuilder(URI.create(words[0]))
            .header("Content-Type", "application/json")
            .POST(HttpRequest.BodyPublishers.ofString(words[1])).build();
        var client = HttpClient.newHttpClient();
        for (int n = 0; n < 2; n++)
            System.out.println(client.send(request, HttpResponse.BodyHandlers.ofString()).body());
    }
}
"""


def output_of(*arguments):
    return subprocess.run(arguments, capture_output=True, text=True, timeout=120).stdout


def raw_replies(port, pieces, n):
    with socket.create_connection(("127.0.0.1", port), 30) as connection:
        for piece in pieces:
            connection.sendall(piece.encode())
            time.sleep(0.02)
        data = b""
        while data.count(b'"warnings"') < n and (more := connection.recv(65536)):
            data += more
    return data


@pytest.mark.slow
def test_a_request_that_offers_http_2_is_served():
    head = "POST /learn HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Type: application/json\r\n"
    head += "Connection: Upgrade, HTTP2-Settings\r\nUpgrade: h2c\r\nHTTP2-Settings: AAMAAABk\r\n"
    whole = f"{head}Content-Length: {len(BODY)}\r\n\r\n{BODY}"
    chunked = f"{head}Transfer-Encoding: chunked\r\n\r\n{len(BODY):x}\r\n{BODY}\r\n0\r\n\r\n"
    with Server("--target", "y", "--learner", "srmtds") as server:
        for pieces in ([whole * 2], [whole[:90], whole[90:-9], whole[-9:] + chunked]):
            assert raw_replies(server.port, pieces, 2).count(b'"learned":3') == 2
        assert b" 400 " in raw_replies(server.port, ["CONNECT a:1 HTTP/1.1\r\n\r\n"], 1)
        url = f"{server.url}/learn"
        posted = ["curl", "-s", "--http2", "-H", "Content-Type: application/json", "-d", BODY, url]
        assert '"learned":3' in output_of(*posted)
        if shutil.which("java"):
            assert output_of("java", write("Post.java", JAVA), url, BODY).count('"learned":3') == 2


@pytest.mark.slow
def test_idle_connections_time_out_and_never_stop_the_learning():
    def with_few_files():
        resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))

    flags = ["--target", "y", "--label-ttl", 2]
    with Server(*flags, preexec_fn=with_few_files) as server, contextlib.ExitStack() as stack:
        address = "127.0.0.1", server.port
        idle = [stack.enter_context(socket.create_connection(address, 30)) for _ in range(300)]
        idle[-1].sendall(b"POST /learn HTTP/1.1\r\nHo")
        written_at = os.path.getmtime("live/checkpoint.srmtds")
        server("/learn", rows=[row | {"note": f"a b c {at}"} for at, row in enumerate(ROWS)])
        wait_until(lambda: os.path.getmtime("live/checkpoint.srmtds") > written_at)
        status = server.settled()
        assert (status["rows_learned"], status["problems"]) == (1200, [])
        for connection in idle:
            with contextlib.suppress(ConnectionResetError):
                assert connection.recv(1) == b""


def test_only_a_full_disk_is_blamed_on_the_disk():
    for number in (errno.EMFILE, errno.ENOSPC):
        cause = database.why_not_written("f", OSError(number, os.strerror(number)))
        assert ("disk full" in cause) == (number == errno.ENOSPC)


def test_a_clock_that_jumps_ahead_and_back_expires_nothing(monkeypatch):
    def opened():
        store = EventStore("s")
        store.ttl = 3600
        return store

    real, store = time.time, opened()
    store.add_waiting([("before", b"{}", b"")], 0)
    with monkeypatch.context() as patch:
        patch.setattr(time, "time", lambda: real() + 30 * 86400)
        store.add_waiting([("during", b"{}", b"")], 0)
        store.sync()
        assert not store.expire(2)
        store.close()
        store = opened()
        assert not store.expire(2)
    store.add_waiting([("after", b"{}", b"")], 0)
    store.sync()
    assert len(store.find(["before", "during", "after"])) == 3
    store.close()
    monkeypatch.setattr(time, "time", lambda: real() + 3700)  # While it is stopped.
    with contextlib.closing(opened()) as store:
        assert store.expire(3)
        assert not store.find(["before", "during", "after"])


@pytest.mark.slow
@pytest.mark.parametrize("is_deleted", [True, False])
def test_a_start_without_sqlites_own_log_says_so(is_deleted):
    with Server("--target", "y", "--learner", "srmtds") as server:
        server("/predict", rows=ROWS[:500], ids=list(range(500)))
    if is_deleted:
        os.remove("live/events.sqlite-wal")
    for is_said in (is_deleted, False):
        with Local(target="y") as service:
            assert ("no events.sqlite-wal" in "".join(service.notices.warnings)) == is_said


def test_an_old_sqlite_works_or_is_refused_at_the_start(monkeypatch):
    def with_the_old_limit(*arguments, **options):
        db = connect(*arguments, **options)
        db.setlimit(sqlite3.SQLITE_LIMIT_VARIABLE_NUMBER, 999)
        return db

    connect, ids = sqlite3.connect, list(range(1200))
    monkeypatch.setattr(sqlite3, "connect", with_the_old_limit)
    with Local(target="y", learner="srmtds") as service:
        service("/predict", rows=ROWS, ids=ids)
        assert service("/labels", ids=ids, labels=[row["y"] for row in ROWS])["learned"] == 1200
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 22, 0))
    with pytest.raises(InputError, match=r"serve needs SQLite 3\.24"):
        Local()


@pytest.mark.slow
def test_alarms_in_quick_succession_outlive_a_kill():
    def rows(n, shift=0, is_flipped=False):
        xs = random.random((n, 2)).tolist()
        return [{"x": x, "z": z + shift, "y": (x > 0.5) != is_flipped} for x, z in xs]

    random = np.random.default_rng(0)
    with Server("--target", "y", "--learner", "srmtds") as server:
        server("/learn", rows=rows(6000))
        server("/learn", rows=rows(1500, is_flipped=True))
        server.settled()
        server("/predict", rows=rows(3000, shift=5))
        before = wait_until(lambda: len(found := server("/status")["alarms"]) > 1 and found)
        server.stop(signal.SIGKILL)
    assert {alarm["kind"] for alarm in before} == {"error", "columns"}
    for _ in range(2):
        with Server() as server:
            assert server("/status")["alarms"] == before
        assert "alarm:" not in server.log


def test_on_windows_a_pipe_is_read_and_the_service_is_refused(monkeypatch):
    monkeypatch.delattr(select, "poll")
    reading, writing = os.pipe()
    os.write(writing, b"x,y\n1,a\n2,b\n")
    os.close(writing)
    assert read(f"/dev/fd/{reading}") == [{"x": 1, None: "a"}, {"x": 2, None: "b"}]
    os.close(reading)
    monkeypatch.setattr(sys, "platform", "win32")
    assert (
        "not run on Windows" in in_process("serve", "--state", "s", "--target", "y", code=2).stderr
    )


def test_on_macos_files_are_forced_past_the_drives_cache(monkeypatch):
    calls = []
    monkeypatch.setattr(drafts.fcntl, "F_FULLFSYNC", 51, raising=False)
    monkeypatch.setattr(drafts.fcntl, "fcntl", lambda *arguments: calls.append(arguments))
    monkeypatch.setattr(os, "fsync", None)
    Model().learn(ROWS).save("m.srmtds")
    assert [command for _, command in calls] == [51]
    with Local(target="y", learner="srmtds") as service:
        assert service.service.store._db.execute("PRAGMA checkpoint_fullfsync").fetchone() == (1,)
    assert len(calls) > 3
    assert Path("live/checkpoint.srmtds").exists()


@pytest.mark.slow
def test_a_response_that_is_being_read_slowly_is_not_cut_off():
    async def app(scope, receive, send):
        headers = [(b"content-length", b"%d" % size)]
        await send({"type": "http.response.start", "status": 200, "headers": headers})
        await send({"type": "http.response.body", "body": bytes(size)})

    size, n_read = 40 * 2**20, 0
    config = uvicorn.Config(
        app, http=Connection, lifespan="off", timeout_keep_alive=3, log_config=None
    )
    server = uvicorn.Server(config)
    with socket.create_server(("127.0.0.1", 0)) as listening:
        thread = threading.Thread(target=server.run, args=[[listening.dup()]])
        thread.start()
        with socket.create_connection(listening.getsockname(), 60) as connection:
            connection.sendall(b"GET / HTTP/1.1\r\nHost: a\r\n\r\n")
            while n_read < size and (data := connection.recv(2**18, socket.MSG_WAITALL)):
                n_read += len(data)
                time.sleep(0.04 * len(data) / 2**18)
        server.should_exit = True
        thread.join()
    assert n_read >= size
