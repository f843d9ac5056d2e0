"""A replica's outbox: rows that it has answered with ids, and that the leader has yet to take."""

import contextlib
import os
import sqlite3
import threading
import time
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ...errors import InputError
from ...support.drafts import force_to_disk
from ..refusal import not_now
from ..storage import database
from ..storage.id_index import among, marks, parts

_VERSION = 1
_TABLE = f"""
CREATE TABLE IF NOT EXISTS outbox (
    number INTEGER PRIMARY KEY AUTOINCREMENT,  -- Two threads may deliver one row, and remove it.
    time REAL, id TEXT UNIQUE, row BLOB, context BLOB, lineage, version
);
PRAGMA user_version = {_VERSION};"""


class Letter(NamedTuple):
    number: int | None
    time: float
    id: str
    row: bytes
    context: bytes
    lineage: str
    version: int


class Outbox:
    """Threads may share it. What it has taken is as safe as in the leader's store."""

    def __init__(self, path: str) -> None:
        self._path, self._lock = path, threading.Lock()
        self.failure: str | None = None
        try:
            self._db = database.connect(path)
            if self._db.execute("PRAGMA user_version").fetchone()[0] > _VERSION:
                raise InputError(f"{path} is from a later release. Upgrade srmtds-parallel")
            self._db.executescript(_TABLE)
            [self.n_rows] = self._db.execute("SELECT count(*) FROM outbox").fetchone()
            self._own_log = os.open(f"{path}-wal", os.O_RDONLY)
        except (sqlite3.Error, OSError) as error:
            raise InputError(f"cannot open {path}: {error}") from None
        self._is_dirty = True

    @contextlib.contextmanager
    def _writing(self) -> Iterator[None]:
        with self._lock:
            try:
                self._db.execute("BEGIN IMMEDIATE")
                yield
                self._db.execute("COMMIT")
            except sqlite3.OperationalError as error:
                self._db.rollback()
                self.failure = database.why_not_written(self._path, error)
                raise not_now(f"{self.failure} Predictions without ids still work") from None
            self._is_dirty, self.failure = True, None

    def add(self, letters: list[Letter]) -> None:
        """Their ids must be new."""
        with self._writing():
            self._db.executemany("INSERT INTO outbox VALUES (?, ?, ?, ?, ?, ?, ?)", letters)
        self._count(len(letters))

    def remove(self, letters: Sequence[Letter]) -> None:
        with self._writing():
            n = sum(
                self._db.execute(f"DELETE FROM outbox {among(part)}", part).rowcount
                for part in parts([each.number for each in letters])
            )
        self._count(-n)

    def _count(self, n_more: int) -> None:
        with self._lock:
            self.n_rows += n_more

    def _select(self, condition: str, values: Sequence[object]) -> list[Letter]:
        with self._lock:
            return list(
                map(Letter._make, self._db.execute(f"SELECT * FROM outbox {condition}", values))
            )

    def find(self, ids: list[str]) -> dict[str, Letter]:
        found = (
            self._select(f"WHERE id IN ({marks(len(x))})", x)
            for x in parts(ids if self.n_rows else ())
        )
        return {letter.id: letter for part in found for letter in part}

    def oldest(self, n_rows: int) -> list[Letter]:
        return self._select("ORDER BY number LIMIT ?", [n_rows])

    def expire(self, ttl: float) -> int:
        """Forget some rows whose time to wait has run out. Returns how many."""
        oldest = time.time() - ttl
        if old := [
            each
            for each in self.oldest(10_000 if self._has_older(oldest) else 0)
            if each.time < oldest
        ]:
            self.remove(old)
        return len(old)

    def _has_older(self, moment: float) -> bool:
        return any(each.time < moment for each in self.oldest(1))

    def sync(self) -> None:
        """Put all on the disk; and once it is empty, wipe the rows from SQLite's own log too."""
        if not self._is_dirty:
            return
        self._is_dirty = False
        try:
            force_to_disk(self._own_log)
            with self._lock:
                self._db.execute(
                    f"PRAGMA wal_checkpoint({'PASSIVE' if self.n_rows else 'TRUNCATE'})"
                ).fetchall()
        except (OSError, sqlite3.OperationalError) as error:
            self._is_dirty, self.failure = True, database.why_not_written(self._path, error)

    def close(self) -> None:
        self._db.close()
        os.close(self._own_log)
