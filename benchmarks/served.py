"""A service in a process of its own, and a client that adds little time of its own."""

import contextlib
import json
import re
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

_RUN = Path(__file__).parent.parent / "run.py"


class Served(NamedTuple):
    port: int
    pid: int

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}"


@contextlib.contextmanager
def served(*flags: object) -> Iterator[Served]:
    command = [sys.executable, str(_RUN), "serve", "--port", "0", *map(str, flags)]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            assert process.stderr is not None
            ports = (re.search(r"http://127.0.0.1:(\d+)", line) for line in process.stderr)
            yield Served(int(next(filter(None, ports))[1]), process.pid)
        finally:
            process.kill()


def request(path: str, body: Any = None) -> bytes:
    """The bytes of a GET, or with a `body` of a POST."""
    if body is None:
        return f"GET {path} HTTP/1.1\r\nHost: 127.0.0.1\r\n\r\n".encode()
    data = json.dumps(body).encode()
    headers = f"Host: 127.0.0.1\r\nContent-Type: application/json\r\nContent-Length: {len(data)}"
    return f"POST {path} HTTP/1.1\r\n{headers}\r\n\r\n".encode() + data


class Client:
    """One connection."""

    def __init__(self, port: int) -> None:
        self._socket = socket.create_connection(("127.0.0.1", port))
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._replies = self._socket.makefile("rb")

    def send(self, data: bytes) -> None:
        self._socket.sendall(data)

    def receive(self) -> bytes | None:
        """A reply's body; None if the service has asked for a pause."""
        status, length = self._replies.readline().split()[1], 0
        while (line := self._replies.readline()) != b"\r\n":
            length = int(line[15:]) if line.startswith(b"content-length:") else length
        body = self._replies.read(length)
        if status not in (b"200", b"429"):
            raise RuntimeError(body.decode())
        return body if status == b"200" else None

    def ask(self, data: bytes) -> bytes:
        """Until it is accepted."""
        while True:
            self.send(data)
            if (body := self.receive()) is not None:
                return body
            time.sleep(0.05)

    def status(self) -> Any:
        return json.loads(self.ask(request("/status")))

    def wait_until_learned(self) -> None:
        while self.status()["queued"]:
            time.sleep(0.05)
