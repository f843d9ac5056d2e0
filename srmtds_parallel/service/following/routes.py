"""A replica's routes, and the threads that keep it in touch with its leader."""

import asyncio
import contextlib
import json
import logging
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from http import HTTPStatus
from typing import Any

from fastapi import Response
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from ..._version import __version__
from ...notices import Notices
from ..refusal import Refusal
from ..requests import bodies
from ..web.responses import json_response
from ..web.routes import POSTS
from ..web.traffic import Traffic, new_registry
from .leader import Fetched
from .replica import Replica

_N_THREADS = 16  # Of each kind of request. They mostly wait for the leader.
_STATUS_SECONDS, _NAP_SECONDS = 2.0, 0.1
_RELAYED = ("content-type", "content-disposition", "retry-after")


def _relayed(fetched: Fetched) -> Response:
    headers = {name: fetched.headers[name] for name in _RELAYED if name in fetched.headers}
    return Response(fetched.data, fetched.status, headers)


class Following:
    def __init__(self, replica: Replica, url: str, notices: Notices) -> None:
        self._replica, self._url, self._notices, self._started = replica, url, notices, time.time()
        self.registry = new_registry(self)
        self.traffic = Traffic(self.registry)
        self._answering = ThreadPoolExecutor(_N_THREADS, "srmtds-predictions")
        self._labelling = ThreadPoolExecutor(_N_THREADS, "srmtds-labels")
        self.traffic.sample()

    def begin(self) -> None:
        replica = self._replica
        for step in (replica.updater.update, lambda: 0 if replica.deliver() else _NAP_SECONDS):
            threading.Thread(target=self._repeat, args=[step], daemon=True).start()

    def _repeat(self, step: Callable[[], float]) -> None:
        """`step` returns the seconds to pause."""
        while True:
            try:
                time.sleep(step())
            except Exception as error:
                logging.getLogger("srmtds").debug("following failed", exc_info=True)
                self._notices.warn(f"following the leader failed, and is tried again: {error}")
                time.sleep(1)

    def post_at_once(self, path: str, data: bytes) -> Response | None:
        body = bodies.parse(data, *POSTS[path]) if path == "/predict" else None
        if not body or body.ids is not None or body.n_reasons:
            return None
        if not (reply := self._replica.answer_at_once(body)):
            return None
        self.traffic.totals["predictions"] += body.n_rows
        return json_response(reply)

    async def post(self, path: str, data: bytes) -> Response:
        replica, totals = self._replica, self.traffic.totals

        def work() -> tuple[Response, int]:
            if path == "/rollback":
                return _relayed(replica.roll_back(data)), 0
            body = bodies.parse(data, *POSTS[path])
            found = replica.predict(body) if path == "/predict" else replica.label(path, body)
            return _relayed(found) if isinstance(found, Fetched) else json_response(
                found
            ), body.n_rows

        threads = self._answering if path == "/predict" else self._labelling
        response, n_rows = await asyncio.wrap_future(threads.submit(work))
        if response.status_code == HTTPStatus.OK:
            totals["predictions" if path == "/predict" else "labels"] += n_rows
        return response

    def failure(self) -> str | None:
        updater = self._replica.updater
        is_helpless = updater.failure and not (updater.followed and updater.followed.model)
        return "only the leader can answer, and it does not" if is_helpless else None

    def _own_status(self) -> dict[str, Any]:
        replica, followed = self._replica, self._replica.updater.followed
        assert followed is not None
        problems = replica.outage or replica.updater.failure, replica.outbox.failure
        own = {"leader": self._url, "scores": followed.model is not None}
        status = {"version": __version__, "model_version": followed.version}
        return (
            status
            | {
                "replica": own
                | {
                    "outbox": replica.outbox.n_rows,
                    "dropped": replica.n_dropped,
                    **self.traffic.lately(),
                },
                "problems": list(filter(None, problems)),
                "warnings": self._notices.warnings,
            }
            | ({"rows_learned": followed.model.predictor.n_rows} if followed.model else {})
        )

    def status(self, span: str | None) -> dict[str, Any]:
        """The leader's, as far as it answers, but of this replica's model."""
        theirs: dict[str, Any] = {}
        with contextlib.suppress(Refusal, ValueError):
            fetched = self._replica.forward(
                f"/status?history={span}" if span else "/status", None, _STATUS_SECONDS
            )
            theirs = json.loads(fetched.data) if fetched.status == HTTPStatus.OK else {}
        own = self._own_status()
        if not theirs:
            return own | {
                "problems": own["problems"] or [f"the leader {self._url} gives no status"]
            }
        status = (
            theirs | own | {name: own[name] + theirs[name] for name in ("problems", "warnings")}
        )
        if not own["replica"]["scores"]:
            return status | {"model_version": theirs["model_version"]}
        if own["model_version"] != theirs["model_version"]:
            status["queued"] += max(theirs["rows_learned"] - own["rows_learned"], 1)
        return status | {"queued": status["queued"] or int(own["replica"]["outbox"] > 0)}

    def collect(self) -> Iterator[Metric]:
        """A replica's own metrics. Those of learning are the leader's."""
        status, totals = self._own_status(), self.traffic.totals
        yield CounterMetricFamily("srmtds_predictions", "Rows answered", totals["predictions"])
        yield CounterMetricFamily("srmtds_labels", "Labels passed on", totals["labels"])
        about = "Rows of the outbox that expired, or that the leader refused"
        yield CounterMetricFamily("srmtds_dropped", about, status["replica"]["dropped"])
        about = "Answered rows that the leader has yet to take"
        yield GaugeMetricFamily("srmtds_outbox", about, status["replica"]["outbox"])
        yield GaugeMetricFamily("srmtds_model_version", "That answers", status["model_version"])
        about = "Failures to reach the leader or to write, that still hold"
        yield GaugeMetricFamily("srmtds_problems", about, len(status["problems"]))

    async def _forwarded(self, path: str) -> Response:
        return _relayed(
            await asyncio.wrap_future(self._labelling.submit(self._replica.forward, path, None))
        )

    async def versions(self) -> Response:
        return await self._forwarded("/versions")

    async def model(self) -> Response:
        return await self._forwarded("/model")

    async def frozen(self, known: str | None) -> Response:
        raise Refusal(f"this is a replica itself. Follow its leader, {self._url}")

    def keep_house(self, is_stopping: Callable[[], bool]) -> None:
        with contextlib.suppress(Refusal):
            self._replica.expire()
        self._replica.outbox.sync()
        self.traffic.sample()
        for _ in range(10):
            time.sleep(0 if is_stopping() else _NAP_SECONDS)
