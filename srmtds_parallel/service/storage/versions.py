"""The numbers of the model's versions, and the bounded series of those that are kept.

A version is the model, and the labels that had been accepted, at one position of the log. A kept
one is a checkpoint, under a second name.
"""

import contextlib
import glob
import itertools
import json
import math
import os
import time
from http import HTTPStatus
from typing import Any, NamedTuple

from ...support.drafts import force_to_disk
from ..refusal import Refusal
from .folder import Folder, link, remove

MOST_VERSIONS = 16


class Version(NamedTuple):
    version: int
    time: float  # By the system's clock.
    position: int
    expires_at: float | None  # By the store's, if the file holds rows as they came.
    figures: dict[str, Any]

    def shown(self) -> dict[str, Any]:
        return {"version": self.version, "time": self.time} | self.figures


def least_missed(times: list[float], now: float) -> int:
    """The place of the version that stood for the least time, for its age. Never the first or last.

    So gaps grow with age, and a version outlasts the others if a pause in learning followed it.
    """
    spans = list(itertools.pairwise(times))
    worth = [(end - start) / max(now - start, 1e-9) for start, end in spans]
    return min(range(1, len(spans)), key=worth.__getitem__)


class Versions:
    """For one thread at a time. Any may read `kept`."""

    def __init__(self, folder: Folder) -> None:
        self._store, self._paths = folder.store, folder.paths
        self.lineage: str = self._store.noted("lineage")
        self.reload()

    def reload(self) -> None:
        """Take the store's word, and remove the files that it does not name."""
        store = self._store
        self.current, self._mark, self._last = map(
            store.noted, ("version", "version_mark", "last_version")
        )
        rows = store.query("SELECT * FROM versions ORDER BY version")
        every = (Version._make([*own, json.loads(figures)]) for *own, figures in rows)
        self.kept = [each for each in every if os.path.exists(self._paths.version(each.version))]
        self._since = time.time()
        self._remove_others()

    def number(self, mark: int, is_new: bool = False) -> int:
        """The version of a model that is about to answer. See `Published.mark`."""
        if is_new or mark != self._mark:
            self.current = self._last = self._last + 1
            self._mark, self._since = mark, time.time()
            with contextlib.suppress(Refusal):  # The status shows that failure.
                self._store.note(version=self.current, last_version=self._last, version_mark=mark)
        return int(self.current)

    @property
    def is_current_kept(self) -> bool:
        return any(each.version == self.current for each in self.kept)

    def keep(
        self, path: str, position: int, figures: dict[str, Any], has_rows: bool, is_first: bool
    ) -> None:
        """Keep a checkpoint of the current version. One that `is_first` replaces all others."""
        earlier = [] if is_first else [x for x in self.kept if x.version != self.current]
        expires_at = (
            self._store.first_rows_at() + self._store.ttl if has_rows and not is_first else None
        )
        kept = [*earlier, Version(self.current, self._since, position, expires_at, figures)]
        if len(kept) > MOST_VERSIONS:
            del kept[least_missed([each.time for each in kept], time.time())]
        os.makedirs(folder := self._paths.of("versions"), 0o700, exist_ok=True)
        link(path, self._paths.version(self.current))
        force_to_disk(descriptor := os.open(folder, os.O_RDONLY))
        os.close(descriptor)
        self._write(kept)

    def expire(self) -> None:
        """A young model holds its first rows as they came, and so goes with them."""
        now = self._store.clock.now()
        if len(kept := [x for x in self.kept if now < (x.expires_at or math.inf)]) < len(self.kept):
            self._write(kept)
        with contextlib.suppress(OSError):
            if time.time() > os.path.getmtime(self._paths.undone) + self._store.ttl:
                os.remove(self._paths.undone)

    def _write(self, kept: list[Version]) -> None:
        rows = [(*each[:-1], json.dumps(each.figures)) for each in kept]
        with self._store.transaction() as db:
            db.execute("DELETE FROM versions")
            db.executemany("INSERT INTO versions VALUES (?, ?, ?, ?, ?)", rows)
        self.kept = kept
        self._remove_others()

    def _remove_others(self) -> None:
        pattern = os.path.join(glob.escape(self._paths.of("versions")), "[0-9]*.srmtds")
        for path in set(glob.glob(pattern)) - {self._paths.version(x.version) for x in self.kept}:
            remove(path)

    def find(self, number: int) -> Version:
        before = [each for each in self.kept if each.version <= number]
        if before and before[-1].version == number:
            return before[-1]
        if self._store.undone.has(number):
            what = "was undone by a rollback"
        else:
            what = "is not kept" if 0 <= number <= self._last else "does not exist"
        nearest = f". The last one before it is {before[-1].version}" if before else ""
        raise Refusal(f"version {number} {what}{nearest}; see /versions", HTTPStatus.NOT_FOUND)
