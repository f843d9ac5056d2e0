"""The leader, as a replica reaches it. No proxy is used, and no redirect followed."""

import contextlib
import http.client
import json
import select
import threading
import urllib.parse
from email.message import Message
from http import HTTPStatus
from typing import NamedTuple

from ...errors import InputError, explain


class Unreachable(Exception):
    """The leader did not take the request."""


class Unanswered(Unreachable):
    """The leader gave no reply, but may have taken the request."""


class Fetched(NamedTuple):
    status: int
    headers: Message
    data: bytes


class Leader:
    """Each thread has a connection of its own."""

    def __init__(self, url: str, token: str) -> None:
        try:
            parts = urllib.parse.urlsplit(url)
            self._host, self._port = parts.hostname or "", parts.port
        except ValueError:
            parts, self._host = urllib.parse.urlsplit(""), ""
        if parts.username or parts.password or parts.query or parts.fragment:
            raise InputError("--follow takes a bare address. Give the token in SRMTDS_TOKEN")
        if (
            parts.scheme not in ("http", "https")
            or not self._host
            or not url.isascii()
            or " " in url
        ):
            raise InputError("--follow must be the leader's address, such as http://127.0.0.1:8000")
        self.url, self._prefix = url.rstrip("/"), parts.path.rstrip("/")
        self._is_secure, self._own = parts.scheme == "https", threading.local()
        self._headers = {"authorization": f"Bearer {token}"} if token else {}

    def ask(
        self, path: str, data: bytes | None, seconds: float, headers: dict[str, str] | None = None
    ) -> Fetched:
        """A GET, or with `data` a POST. It is sent once, and the leader may be silent so long."""
        own = (
            self._headers | (headers or {}) | ({"content-type": "application/json"} if data else {})
        )
        connection, failure = self._connection(seconds), Unreachable
        try:
            if not connection.sock:
                connection.connect()
            failure = Unanswered
            connection.request("GET" if data is None else "POST", self._prefix + path, data, own)
            response = connection.getresponse()
            fetched = Fetched(response.status, response.headers, response.read())
        except (OSError, http.client.HTTPException) as error:
            connection.close()
            cause = explain(error) if isinstance(error, OSError) else "it does not speak HTTP"
            raise failure(f"the leader {self.url} does not answer: {cause}") from None
        if fetched.status >= HTTPStatus.BAD_GATEWAY:  # A proxy speaks for the leader.
            raise Unanswered(f"the leader {self.url} does not answer: {error_in(fetched)}")
        return fetched

    def _connection(self, seconds: float) -> http.client.HTTPConnection:
        kind = http.client.HTTPSConnection if self._is_secure else http.client.HTTPConnection
        if not hasattr(self._own, "connection"):
            self._own.connection = kind(self._host, self._port)
        connection: http.client.HTTPConnection = self._own.connection
        connection.timeout = seconds
        if connection.sock:
            (poll := select.poll()).register(connection.sock, select.POLLIN)
            connection.sock.settimeout(seconds)
            if poll.poll(0):  # The leader has closed it since.
                connection.close()
        return connection


def error_in(reply: Fetched) -> str:
    with contextlib.suppress(ValueError, TypeError, KeyError):
        return str(json.loads(reply.data)["error"])[:1000]
    return f"it answers with the status {reply.status}"
