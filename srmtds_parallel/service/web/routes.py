"""What the application needs of a service, be that one that learns or a replica."""

from collections.abc import Callable
from typing import Any, Protocol

from fastapi import Response
from prometheus_client import CollectorRegistry

from .traffic import Traffic

SMALL_BYTES = 2**14  # Of a body.
# The keys that a body must have, and those that it may.
POSTS = {
    "/predict": (("rows",), ("ids", "explain", "answered")),
    "/labels": (("ids", "labels"), ()),
    "/learn": (("rows",), ("labels", "ids")),
    "/rollback": (("version",), ()),
}


class Routes(Protocol):
    traffic: Traffic
    registry: CollectorRegistry

    def post_at_once(self, path: str, data: bytes) -> Response | None:
        """Serve a small request on the event loop, which is fastest. None if it may take long."""

    async def post(self, path: str, data: bytes) -> Response: ...

    def failure(self) -> str | None:
        """Why it is not healthy."""

    def status(self, span: str | None) -> dict[str, Any]:
        """It is called on a thread."""

    async def versions(self) -> Response: ...

    async def model(self) -> Response: ...

    async def frozen(self, known: str | None) -> Response:
        """The answering model for a replica, unless that has the one with this tag."""

    def keep_house(self, is_stopping: Callable[[], bool]) -> None:
        """About a second of upkeep."""
