"""Keeping a replica's model up to date. With its copy, it can start while the leader is down."""

import os
import threading
import time
from http import HTTPStatus
from typing import NamedTuple

from ...errors import InputError, RunError
from ...model import file, state
from ...notices import Notices
from ...settings import Settings
from ...support import require
from ...support.declarations import LEARNER
from ...support.drafts import OWNER_ONLY
from ..answering import Answerer
from ..learning import recovery
from ..priority import Priority
from ..requests.reading import Reader, first_plan
from ..storage.folder import remove
from ..web.responses import parts_of_tag
from .leader import Fetched, Leader, Unreachable, error_in

_POLL_SECONDS, _SAVE_SECONDS = 0.1, 10.0
_FIRST_SECONDS, _SILENT_SECONDS = 2.0, 10.0
_PAUSE_OVER_WORK = 3  # Loading models may take no more than a quarter of the time.

HISTORY = (
    "the model reads its entities' history, which only the leader has. So this replica passes "
    "every prediction on, and refuses them while the leader is down"
)


class Followed(NamedTuple):
    tag: str
    lineage: str
    version: int
    model: Answerer | None  # None if only the leader can answer.


class Updater:
    """Any thread may `update`, or read `followed`."""

    def __init__(self, leader: Leader, path: str, priority: Priority, notices: Notices) -> None:
        self._leader, self._path, self._priority, self._notices = leader, path, priority, notices
        self.followed: Followed | None = None
        self.failure: str | None = None
        self._unsaved: file.Body | None = None
        self._saved_at, self._lock = -_SAVE_SECONDS, threading.Lock()
        if os.path.exists(path):
            try:
                body = file.read(path)
                with file.blamed_on(path):
                    self._use(str(body["service"]["tag"]), body, path)
            except InputError as error:
                notices.warn(f"{error}. The leader's model is awaited")

    def begin(self) -> None:
        """Wait until there is a model: the leader's, or if that does not answer, the folder's."""
        self.update(_FIRST_SECONDS)
        while self.followed is None:
            self._notices.warn(f"{self.failure}. Waiting for it")
            time.sleep(self.update())

    def update(self, seconds: float = _SILENT_SECONDS) -> float:
        """Take the leader's model, if it has another. Returns the seconds to pause."""
        with self._lock:
            return self._update(seconds)

    def follow_rollback(self) -> None:
        """Neither the next request nor a restart must meet the undone model."""
        with self._lock:
            self._update(_SILENT_SECONDS)
            self.save()
            if self.failure:
                remove(self._path)

    def _update(self, seconds: float) -> float:
        started, known = time.thread_time(), self.followed
        try:
            headers = {"if-none-match": known.tag} if known else {}
            self._take(self._leader.ask("/frozen", None, seconds, headers))
            if self.failure and known:
                self._notices.inform(f"the leader {self._leader.url} answers again")
            self.failure = None
        except (Unreachable, InputError) as error:
            if known and not self.failure:
                self._notices.warn(str(error))
            self.failure = str(error)
            if not isinstance(error, Unreachable) and not known:
                raise
        if time.monotonic() > self._saved_at + _SAVE_SECONDS:
            self.save()
        return max(_POLL_SECONDS, min(_PAUSE_OVER_WORK * (time.thread_time() - started), 1))

    def _take(self, reply: Fetched) -> None:
        url, tag, known = self._leader.url, reply.headers.get("etag", ""), self.followed
        if reply.status == HTTPStatus.NOT_MODIFIED:
            return
        if (
            reply.status == HTTPStatus.TOO_MANY_REQUESTS
            or reply.status >= HTTPStatus.INTERNAL_SERVER_ERROR
        ):
            raise Unreachable(f"the leader {url} gives no model now: {error_in(reply)}")
        if reply.status == HTTPStatus.UNAUTHORIZED:
            raise InputError(
                f"the leader {url} wants its token. Give the replica the same SRMTDS_TOKEN"
            )
        if not (found := parts_of_tag(tag)):
            raise InputError(f"{url} is no service that can be followed: {error_in(reply)}")
        if reply.status == HTTPStatus.NO_CONTENT:
            if not known or known.model:
                self._notices.warn(HISTORY)
                remove(self._path)
            self.followed, self._unsaved = Followed(tag, *found, None), None
            return
        body = file.unpack(reply.data, name := f"the model of {url}")
        self._use(tag, body, name)
        self._unsaved = body | {"service": body["service"] | {"tag": tag}}
        if not known or known.lineage != found[0] or known.version > found[1]:
            self.save()  # A restart must not bring back a model that was undone.

    def _use(self, tag: str, body: file.Body, name: str) -> None:
        model, found = state.decode(body, name), parts_of_tag(tag)
        with file.blamed_on(name):
            require(found is not None, "its tag")
            settings = Settings.of(
                model.settings.as_dict(LEARNER) | dict(body["service"]["settings"])
            )
        assert found is not None
        recovery.warm_up(settings.learner, settings.task, False)
        self._priority.give_way()
        earlier = self.followed and self.followed.model
        reader = Reader(model.schema, first_plan(model.schema, settings), settings, None)
        reference = model.reference
        predictor = model.predictor(settings, keeps_context=True)
        answerer = Answerer(found[1], predictor, reader, lambda: reference, earlier)
        answerer.get_ready(earlier, self._priority)
        self.followed = Followed(tag, *found, answerer)

    def save(self) -> None:
        body, self._unsaved = self._unsaved, None
        if body is None:
            return
        self._saved_at = time.monotonic()
        try:
            with file.replacing(self._path, OWNER_ONLY) as out:
                file.write(out, body)
        except RunError as error:
            self._notices.warn(str(error))
            remove(self._path)
