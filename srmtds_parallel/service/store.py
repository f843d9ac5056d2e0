"""The store: rows that wait for labels, and the log of labelled rows, in one SQLite file.

A transaction is in the system's hands when it returns, so it outlives the process. `sync` puts it
on the disk.
"""

import contextlib
import os
import sqlite3
import threading
import time
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from ..errors import InputError
from .refusal import not_now

VERSION = 1
_TABLES = f"""
BEGIN;
CREATE TABLE events (
    id TEXT NOT NULL UNIQUE,
    time REAL NOT NULL,  -- Of its first request. It never falls from one rowid to the next.
    row BLOB,            -- Null once it has its label,
    digest INTEGER,      -- and this then stands for it.
    answer BLOB          -- Null if it was never predicted.
);
CREATE TABLE log (number INTEGER PRIMARY KEY, entry BLOB NOT NULL);
-- As they were when the last event had the rowid `last_event`. All later events are pending.
CREATE TABLE counts (pending INTEGER, expired INTEGER, last_event INTEGER, last_entry INTEGER);
INSERT INTO counts VALUES (0, 0, 0, 0);
PRAGMA user_version = {VERSION};
COMMIT;
"""
_LAST_EVENT = "(SELECT coalesce(max(rowid), 0) FROM events)"
# Without `OR ROLLBACK`, SQLite copies every page that it changes, to be able to undo one statement.
_INSERT = "INSERT OR ROLLBACK INTO events"
_AT_ONCE = 250  # Rows in one statement. Other threads get the connection between two.


class Event(NamedTuple):
    row: bytes | None
    digest: int | None
    answer: bytes | None


class Counts(NamedTuple):
    pending: int
    expired: int
    last_entry: int


def _parts(items: Sequence[Any]) -> Iterator[Sequence[Any]]:
    return (items[start : start + _AT_ONCE] for start in range(0, len(items), _AT_ONCE))


def _marks(n: int, each: str = "?") -> str:
    return ",".join([each] * n)


class Store:
    """Threads may share it. Whatever cannot be written raises a `Refusal`, and changes nothing."""

    def __init__(self, path: str, ttl: float) -> None:
        self._path, self._ttl, self.lock = path, ttl, threading.Lock()
        self._syncing = threading.Lock()
        self.failure: str | None = None  # Of the last write.
        self.sync_failure: str | None = None
        try:
            self._db, self._background = self._connect(), self._connect()
            [version] = self._db.execute("PRAGMA user_version").fetchone()
            if version > VERSION:
                raise InputError(f"{path} is from a later release. Upgrade srmtds-parallel")
            if not version:
                self._db.executescript(_TABLES)
            counts = f"SELECT pending + {_LAST_EVENT} - last_event, expired, last_entry FROM counts"
            self.counts = Counts(*self._db.execute(counts).fetchone())
            last_time = f"SELECT coalesce(max(time), 0) FROM events WHERE rowid = {_LAST_EVENT}"
            [self._last_time] = self._db.execute(last_time).fetchone()
        except sqlite3.Error as error:
            raise InputError(f"cannot open {path}: {error}") from None

    def _connect(self) -> sqlite3.Connection:
        db = sqlite3.connect(self._path, isolation_level=None, check_same_thread=False)
        # `sync` does most of the copying from the write-ahead log, off the requests' threads.
        db.executescript(
            """PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA secure_delete = OFF;
            PRAGMA wal_autocheckpoint = 8000; PRAGMA journal_size_limit = 67108864;
            PRAGMA cache_size = -8000; PRAGMA temp_store = MEMORY;"""
        )
        return db

    def _now(self) -> float:
        self._last_time = now = max(time.time(), self._last_time)
        return float(now)

    @contextlib.contextmanager
    def _writing(self, is_one_statement: bool = False) -> Iterator[None]:
        with self.lock:
            before = self.counts
            try:
                if not is_one_statement:
                    self._db.execute("BEGIN IMMEDIATE")
                yield
                if not is_one_statement:
                    update = "UPDATE counts SET (pending, expired, last_entry, last_event) ="
                    self._db.execute(f"{update} (?, ?, ?, {_LAST_EVENT})", self.counts)
                    self._db.execute("COMMIT")
                self.failure = None
            except BaseException as error:
                self.counts = before
                self._db.rollback()
                if not isinstance(error, sqlite3.OperationalError):
                    raise
                self.failure = self._cannot_write(error)
                raise not_now(f"{self.failure} Predictions without ids still work") from None

    def add_waiting(self, events: list[tuple[str, bytes, bytes]]) -> bool:
        """Each has an id, a row and an answer. False, with nothing added, if an id is taken."""
        try:
            with self._writing(is_one_statement=len(events) <= _AT_ONCE):
                now, insert = self._now(), f"{_INSERT} (time, id, row, answer) VALUES "
                for part in _parts(events):
                    values = [value for event in part for value in (now, *event)]
                    self._db.execute(insert + _marks(len(part), "(?,?,?,?)"), values)
                pending, *others = self.counts
                self.counts = Counts(pending + len(events), *others)
        except sqlite3.IntegrityError:
            return False
        return True

    def find(self, ids: list[str]) -> dict[str, Event]:
        """Those whose time has run out are forgotten first."""
        found: dict[str, Event] = {}
        for part in _parts(ids):
            among = f"id IN ({_marks(len(part))})"
            with self.lock:
                select = f"SELECT id, time, row, digest, answer FROM events WHERE {among}"
                events, oldest = self._db.execute(select, part).fetchall(), self._oldest()
            found |= {event[0]: Event(*event[2:]) for event in events if event[1] >= oldest}
            if any(event[1] < oldest for event in events):
                self._forget(f"{among} AND time < ?", [*part, oldest])
        return found

    def _oldest(self) -> float:
        return time.time() - self._ttl

    def _n_waiting(self, condition: str, values: Sequence[Any]) -> int:
        select = f"SELECT count(row) FROM events WHERE {condition}"
        return int(self._db.execute(select, values).fetchone()[0])

    def _forget(self, condition: str, values: Sequence[Any]) -> None:
        with self._writing():
            n, (pending, expired, last_entry) = self._n_waiting(condition, values), self.counts
            self._db.execute(f"DELETE FROM events WHERE {condition}", values)
            self.counts = Counts(pending - n, expired + n, last_entry)

    def expire(self) -> bool:
        """Forget some of the events whose time has run out. Returns whether there were any."""
        first = f"SELECT rowid, time FROM events ORDER BY rowid LIMIT {_AT_ONCE}"
        with self.lock:
            oldest, select = self._oldest(), f"SELECT max(rowid) FROM ({first}) WHERE time < ?"
            [last] = self._db.execute(select, [oldest]).fetchone()
        if last is not None:
            self._forget("rowid <= ? AND time < ?", [last, oldest])
        return last is not None

    def append(self, entry: bytes, digests: dict[str, int]) -> int:
        """Log an entry, and mark the ids of its rows as labelled. Returns its number."""
        with self._writing():
            (pending, expired, last_entry), now = self.counts, self._now()
            self._db.execute("INSERT INTO log VALUES (?, ?)", [last_entry + 1, entry])
            for ids in _parts(list(digests)):
                pending -= self._n_waiting(f"id IN ({_marks(len(ids))})", ids)
                self._db.execute(
                    f"{_INSERT} (id, time, digest) VALUES {_marks(len(ids), '(?,?,?)')} "
                    "ON CONFLICT (id) DO UPDATE SET row = NULL, digest = excluded.digest",
                    [value for each in ids for value in (each, now, digests[each])],
                )
            self.counts = Counts(pending, expired, last_entry + 1)
        return last_entry + 1

    def entries_after(self, number: int) -> Iterator[tuple[int, bytes]]:
        """Only before the store is shared."""
        return self._db.execute("SELECT * FROM log WHERE number > ? ORDER BY number", [number])

    def cut_log(self, number: int) -> None:
        """Drop the entries up to this one."""
        while True:
            with self.lock:
                [first] = self._db.execute("SELECT min(number) FROM log").fetchone()
            if first is None or first > number:
                return
            with self._writing():
                last = min(number, first + _AT_ONCE)
                self._db.execute("DELETE FROM log WHERE number <= ?", [last])

    def sync(self) -> None:
        """Put all transactions so far on the disk, without holding up new ones."""
        try:
            with self._syncing, open(f"{self._path}-wal", "rb") as log:
                os.fsync(log.fileno())
                self._background.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchall()
        except (OSError, sqlite3.OperationalError) as error:
            self.sync_failure = self._cannot_write(error)
            raise not_now(self.sync_failure) from None
        self.sync_failure = None

    def _cannot_write(self, error: Exception) -> str:
        return f"cannot write {self._path}: {error}. Is the disk full?"

    def close(self) -> None:
        self._background.close()
        self._db.close()
