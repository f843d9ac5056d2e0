"""Taking up a model file that is replaced while `predict` answers a topic."""

import os
import time
from collections.abc import Callable, Collection
from concurrent.futures import Future
from threading import Thread

from ...errors import InputError, RunError
from ...notices import Notices
from ...support import KnownNames, listing
from .saved_model import SavedModel

_LOOK_SECONDS = 0.5


def _identity(path: str) -> object:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns


def _fitting(saved: SavedModel, columns: Collection[str]) -> SavedModel:
    names = [attribute.name for attribute in saved.state.schema.inputs]
    if names and columns and not any(map(KnownNames(columns).find, names)):
        raise InputError(f"{saved.path} now reads {listing(names)}, which no message has had")
    return saved


class Reloader:
    """A thread loads and checks the new model, while the old one goes on answering."""

    def __init__(self, path: str, load: Callable[[], SavedModel], notices: Notices) -> None:
        """Make it before the file is first read."""
        self._path, self._load, self._notices = path, load, notices
        self._known, self._looked_at = _identity(path), time.monotonic()
        self._loading: Future[SavedModel] | None = None

    def new_model(self, columns: Collection[str]) -> SavedModel | None:
        """`columns` are those of the rows so far."""
        if self._loading and self._loading.done():
            loading, self._loading = self._loading, None
            try:
                return _fitting(loading.result(), columns)
            except (InputError, RunError) as error:
                if _identity(self._path) == self._known:  # Or it was still being written.
                    self._notices.warn(f"{error}. The earlier model goes on answering")
        if not self._loading and time.monotonic() > self._looked_at + _LOOK_SECONDS:
            identity, self._looked_at = _identity(self._path), time.monotonic()
            if identity not in (None, self._known):
                self._known, self._loading = identity, Future()
                Thread(target=self._fill, args=[self._loading], daemon=True).start()
        return None

    def _fill(self, future: Future[SavedModel]) -> None:
        try:
            future.set_result(self._load())
        except Exception as error:
            future.set_exception(error)
