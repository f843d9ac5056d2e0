"""The routes of the service that learns."""

import asyncio
import contextlib
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from http import HTTPStatus
from typing import Any

from fastapi import Response

from ...notices import Notices
from ..answering import Reply
from ..core import Service
from ..learning.messages import Wanted
from ..learning.supervisor import Fetched
from ..refusal import Refusal
from ..requests import bodies
from .responses import file_response, json_response, parts_of_tag, tag_of
from .routes import POSTS
from .status import Status

_FEW_ROWS = 8
_SYNC_SECONDS, _NAP_SECONDS = 1.0, 0.1
_KEEPING_SECONDS = 20.0  # The longest that /versions waits for the latest one to be kept.


class _Lane:
    """Predictions and labels each have their own, so that neither kind waits for the other."""

    def __init__(self, name: str) -> None:
        self.n_on_thread, self._thread = 0, ThreadPoolExecutor(1, f"srmtds-{name}")

    async def on_thread(self, work: Callable[[], Reply]) -> Reply:
        self.n_on_thread += 1
        try:
            return await asyncio.wrap_future(self._thread.submit(work))
        finally:
            self.n_on_thread -= 1


class Leading:
    def __init__(self, service: Service, notices: Notices) -> None:
        self._service, self._status = service, Status(service, notices)
        self.traffic, self.registry = self._status.traffic, self._status.registry
        self._answering, self._labelling = _Lane("predictions"), _Lane("labels")
        self._work = {
            "/predict": service.predict,
            "/labels": service.label,
            "/learn": service.learn,
        }
        self._frozen: Fetched = -1, None

    def post_at_once(self, path: str, data: bytes) -> Response | None:
        service, is_prediction = self._service, path == "/predict"
        lane = self._answering if is_prediction else self._labelling
        if path == "/rollback" or lane.n_on_thread:
            return None
        body = bodies.parse(data, *POSTS[path])
        if body.n_rows > _FEW_ROWS or body.n_reasons:
            return None
        if is_prediction:
            with service.store.priority.answering:
                return self._counted(service.predict(body))
        if not service.labelling.lock.acquire(blocking=False):
            return None
        try:
            if path == "/labels" and (reply := service.label_later(body)):
                return self._counted(reply)
            return self._counted(self._work[path](body)) if service.labelling.is_quick else None
        finally:
            service.labelling.lock.release()

    async def post(self, path: str, data: bytes) -> Response:
        def work() -> Reply:
            if path == "/rollback":
                return self._status.rolled_back(self._service.roll_back(bodies.version_in(data)))
            return self._work[path](bodies.parse(data, *POSTS[path]))

        lane = self._answering if path == "/predict" else self._labelling
        return self._counted(await lane.on_thread(work))

    def _counted(self, reply: Reply) -> Response:
        self.traffic.totals["predictions"] += len(reply.get("predictions", ()))
        self.traffic.totals["labels"] += reply.get("learned", 0)
        self.traffic.totals["unmatched"] += len(reply.get("unknown", ()))
        self.traffic.totals["late"] += len(reply.get("late", ()))
        return json_response(reply)

    def failure(self) -> str | None:
        return self._service.learning.failure and "learning has stopped"

    def status(self, span: str | None) -> dict[str, Any]:
        status = self._status.report(span)
        self._service.learning.hurry()  # The caller may be waiting for `rows_learned`.
        return status

    async def versions(self) -> Response:
        """It first keeps a version with all labels so far, unless there is one."""
        service, learning = self._service, self._service.learning
        await asyncio.to_thread(service.take_inbox)
        position = service.store.counts.last_entry
        if not (learning.has_kept(position) and learning.versions.is_current_kept):
            with contextlib.suppress(Refusal, TimeoutError):
                keeping = asyncio.wrap_future(learning.ask(Wanted.CHECKPOINT, position))
                await asyncio.wait_for(keeping, _KEEPING_SECONDS)
        shown = [each.shown() for each in learning.versions.kept]
        own = {
            "model_version": learning.serving.version,
            "has_all_labels": learning.has_kept(position),
        }
        return json_response({"versions": shown} | own)

    async def model(self) -> Response:
        future = await asyncio.to_thread(self._service.fetch, Wanted.MODEL_FILE)
        _, data = await asyncio.wrap_future(future)
        assert data is not None
        return file_response(data.data)

    async def frozen(self, known: str | None) -> Response:
        learning = self._service.learning
        serving, lineage = learning.serving, learning.versions.lineage
        headers = {"etag": tag_of(lineage, serving.version)}
        if parts_of_tag(known or "") == (lineage, serving.version):
            return Response(status_code=HTTPStatus.NOT_MODIFIED, headers=headers)
        if serving.needs_history:
            return Response(status_code=HTTPStatus.NO_CONTENT, headers=headers)
        if self._frozen[0] != serving.version:
            self._frozen = await asyncio.wrap_future(learning.ask(Wanted.FROZEN_FILE))
        version, data = self._frozen
        headers = {"etag": tag_of(lineage, version)}
        if data is None or learning.serving.needs_history:
            return Response(status_code=HTTPStatus.NO_CONTENT, headers=headers)
        return file_response(data.data, headers)

    def keep_house(self, is_stopping: Callable[[], bool]) -> None:
        """Failures to write show in the status, and the next round tries again."""
        service, until = self._service, time.monotonic() + _SYNC_SECONDS
        for chore in (service.store.sync, service.store.index, service.expire_first_rows):
            with contextlib.suppress(Refusal):
                chore()
        with contextlib.suppress(Refusal):
            until = max(until, time.monotonic() + _SYNC_SECONDS / 2)
            while time.monotonic() < until and service.expire():
                pass
        with contextlib.suppress(Refusal):
            service.store.wipe()
        while time.monotonic() < until and not is_stopping():
            labelling = service.labelling
            if labelling.inbox.is_filling or not (service.catch_up() and labelling.is_far_behind):
                time.sleep(_NAP_SECONDS)
        self._status.sample()
