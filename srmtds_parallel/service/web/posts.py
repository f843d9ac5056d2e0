"""The three routes that take rows or labels.

They are plain ASGI, which spares them FastAPI's work on each request. A small
request is served on the event loop, which is fastest. A large one goes to a thread.
"""

import asyncio
import contextlib
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from fastapi import Response

from ..core import Reply, Service
from ..requests import bodies
from ..requests.bodies import Body
from .responses import json_response

_SMALL_BYTES, _FEW_ROWS = 2**14, 8


class _Lane:
    """Predictions and labels each have their own, so that neither kind waits for the other."""

    def __init__(self, name: str, gives_way: bool) -> None:
        self.name, self.gives_way, self.n_on_thread = name, gives_way, 0
        self.thread = ThreadPoolExecutor(1, f"srmtds-{name}")


class _Route(NamedTuple):
    work: Callable[[Body], Reply]
    lane: _Lane
    required: tuple[str, ...]
    optional: tuple[str, ...]


class Posts:
    def __init__(self, service: Service, totals: dict[str, int]) -> None:
        """The rows of each lane are counted in `totals`."""
        self._learning, self._totals = service.learning, totals
        answering, labelling = _Lane("predictions", False), _Lane("labels", True)
        self.routes = {
            "/predict": _Route(service.predict, answering, ("rows",), ("ids", "explain")),
            "/labels": _Route(service.label, labelling, ("ids", "labels"), ()),
            "/learn": _Route(service.learn, labelling, ("rows",), ("labels", "ids")),
        }

    async def serve(self, path: str, data: bytes) -> Response:
        work, lane, *keys = self.routes[path]
        body = bodies.parse(data, *keys) if len(data) <= _SMALL_BYTES else None

        def work_on_thread() -> Reply:
            with self._learning.giving_way() if lane.gives_way else contextlib.nullcontext():
                return work(body or bodies.parse(data, *keys))

        if body and body.n_rows <= _FEW_ROWS and not body.n_reasons and not lane.n_on_thread:
            reply = work(body)
        else:
            lane.n_on_thread += 1
            try:
                reply = await asyncio.wrap_future(lane.thread.submit(work_on_thread))
            finally:
                lane.n_on_thread -= 1
        self._totals[lane.name] += reply["learned"] if lane.gives_way else len(reply["predictions"])
        return json_response(reply)
