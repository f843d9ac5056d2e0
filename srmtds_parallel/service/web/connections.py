"""Connections: uvicorn's, with a limit on idle ones, and with no upgrade to another protocol."""

import asyncio
import resource
import time
from typing import Any, ClassVar

import httptools
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from ..settings import MAX_FIRST_REQUEST_SECONDS

_SPARE_FILES = 128  # For the store, the checkpoints and libraries that are yet to be loaded.
_SWEEP_SECONDS = 1.0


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

    def on_headers_complete(self) -> None:
        if not self.parser.should_upgrade():
            self._idle.pop(self, None)
            super().on_headers_complete()

    def on_message_complete(self) -> None:
        if not self.parser.should_upgrade():
            super().on_message_complete()

    def on_response_complete(self) -> None:
        if not self.pipeline and not self.transport.is_closing():
            self._idle[self] = time.monotonic() + self.timeout_keep_alive
        super().on_response_complete()

    def connection_lost(self, exc: Exception | None) -> None:
        self._idle.pop(self, None)
        super().connection_lost(exc)
