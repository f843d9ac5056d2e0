"""Connections: uvicorn's, with a limit on idle ones, and with no upgrade to another protocol.

A small POST is answered as soon as it is parsed. That spares it a task and two turns of the event
loop, which would take as long as the prediction.
"""

import asyncio
import resource
import time
from typing import Any, ClassVar, cast

import httptools
from uvicorn.protocols.http.httptools_impl import STATUS_LINE, HttpToolsProtocol

from ..settings import MAX_FIRST_REQUEST_SECONDS
from .gate import Gate
from .routes import POSTS, SMALL_BYTES

_SPARE_FILES = 128  # For the store, the checkpoints and libraries that are yet to be loaded.
_SWEEP_SECONDS = 1.0
_BODY_SECONDS = 0.05  # A small body that takes longer goes the usual way, which has the time limit.
_PATHS = {path.encode(): path for path in POSTS}


def most_connections() -> int:
    limit = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    return 2**31 if limit == resource.RLIM_INFINITY else max(limit - _SPARE_FILES, limit // 4)


class _Parser:
    """httptools's parser stops after the head of a request that offers an upgrade.

    Java's client and `curl --http2` offer HTTP/2 in every first request. Such a head is parsed
    again without the offer, and its body then follows.
    """

    def __init__(self, connection: "Connection", parser: Any) -> None:
        self._connection = connection
        self._use(parser)

    def _use(self, parser: Any) -> None:
        self._parser, self.should_upgrade = parser, parser.should_upgrade
        self.get_method, self.get_http_version = parser.get_method, parser.get_http_version
        self.should_keep_alive = parser.should_keep_alive

    def feed_data(self, data: bytes) -> None:
        while True:
            try:
                self._parser.feed_data(data)
                return
            except httptools.HttpParserUpgrade as stop:
                data = self._head() + data[stop.args[0] :]
                self._use(httptools.HttpRequestParser(self._connection))

    def _head(self) -> bytes:
        method, version = self.get_method(), self.get_http_version().encode()
        if method == b"CONNECT":  # It is an upgrade whatever its headers.
            raise httptools.HttpParserError("this is no proxy")
        headers = self._connection.headers
        lines = [b"%s: %s" % (name, value) for name, value in headers if name != b"upgrade"]
        first = b"%s %s HTTP/%s" % (method, self._connection.url, version)
        return b"\r\n".join([first, *lines, b"", b""])


class Connection(HttpToolsProtocol):
    """When files run short, the connection that has been idle longest makes way for a new one."""

    _idle: ClassVar[dict["Connection", float]] = {}  # With their deadlines, the oldest first.
    _is_swept: ClassVar[bool] = False
    _n_unsent = 0  # Bytes, at the last sweep.
    _small: list[bytes] | None = (
        None  # The body so far of a POST that uvicorn has not been told of.
    )
    _small_timer: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self.parser = _Parser(self, self.parser)  # type: ignore[assignment]
        self._idle[self] = time.monotonic() + MAX_FIRST_REQUEST_SECONDS
        if len(self.connections) > most_connections():
            next(each for each in self._idle if not each.transport.get_write_buffer_size())._drop()
        if not Connection._is_swept:
            self._sweep()

    def _drop(self) -> None:
        del self._idle[self]
        self.connections.discard(self)
        self.transport.abort()

    def _sweep(self) -> None:
        """uvicorn's own timer starts only after a response, and any byte stops it."""
        now = time.monotonic()
        for connection, deadline in list(self._idle.items()):
            n_unsent = connection.transport.get_write_buffer_size()
            if n_unsent != connection._n_unsent:  # The client is still reading a long response.
                connection._n_unsent, self._idle[connection] = (
                    n_unsent,
                    now + self.timeout_keep_alive,
                )
            elif deadline < now:
                connection._drop()
        Connection._is_swept = bool(self.connections)
        if self.connections:
            self.loop.call_later(_SWEEP_SECONDS, self._sweep)

    def data_received(self, data: bytes) -> None:
        super().data_received(data)
        if self._small is not None and not self._small_timer:
            self._small_timer = self.loop.call_later(_BODY_SECONDS, self._hand_over)

    def _is_small_post(self) -> bool:
        parser = self.parser
        if self.url not in _PATHS or parser.get_method() != b"POST" or self.expect_100_continue:
            return False
        is_free = (
            self.cycle is None or self.cycle.response_complete
        ) and not self.flow.write_paused
        is_usual = parser.get_http_version() == "1.1" and parser.should_keep_alive()
        length = dict(self.headers).get(b"content-length")
        return bool(is_free and is_usual and length and int(length) <= SMALL_BYTES)

    def _take_small(self) -> list[bytes] | None:
        parts, self._small = self._small, None
        if self._small_timer:
            self._small_timer.cancel()
            self._small_timer = None
        return parts

    def _hand_over(self) -> None:
        """Tell uvicorn of the small POST after all."""
        if (parts := self._take_small()) is not None:
            super().on_headers_complete()
            super().on_body(b"".join(parts))

    def on_headers_complete(self) -> None:
        if self.parser.should_upgrade():
            return
        self._idle.pop(self, None)
        if self._is_small_post():
            self._small = []
        else:
            super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        if self._small is None:
            super().on_body(body)
        else:
            self._small.append(body)

    def on_message_complete(self) -> None:
        if self.parser.should_upgrade() or self._has_answered():
            return
        self._hand_over()
        super().on_message_complete()

    def _has_answered(self) -> bool:
        if self._small is None:
            return False
        gate = cast(Gate, self.config.app)
        response = gate.post_at_once(_PATHS[self.url], dict(self.headers), b"".join(self._small))
        if response is None:
            return False
        self._take_small()
        headers = [*self.server_state.default_headers, *response.raw_headers]
        lines = [STATUS_LINE[response.status_code], *(b"%s: %s\r\n" % each for each in headers)]
        self.transport.write(b"".join([*lines, b"\r\n", response.body]))
        self._idle[self] = time.monotonic() + self.timeout_keep_alive
        return True

    def shutdown(self) -> None:
        self._hand_over()
        super().shutdown()

    def on_response_complete(self) -> None:
        if not self.pipeline and not self.transport.is_closing():
            self._idle[self] = time.monotonic() + self.timeout_keep_alive
        super().on_response_complete()

    def connection_lost(self, exc: Exception | None) -> None:
        self._idle.pop(self, None)
        self._take_small()
        super().connection_lost(exc)
