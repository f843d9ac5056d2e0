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
from typing import NamedTuple

from ...errors import InputError
from ...support.values import format_size
from ..refusal import not_now, too_large
from ..settings import MAX_FOUND_BYTES
from . import id_index
from .id_index import AT_ONCE, IdIndex, marks, parts

VERSION = 1
_COUNTS = "pending, expired, last_event, last_indexed, last_entry"
_TABLES = f"""
BEGIN;
CREATE TABLE events (
    number INTEGER PRIMARY KEY,
    time REAL,       -- Of its first request. It never falls from one event to the next.
    id TEXT,
    row BLOB,        -- In JSON. Null once it has its label,
    digest INTEGER,  -- and this then stands for it.
    answer BLOB      -- Null if it was never predicted.
);
{id_index.TABLE}
CREATE TABLE log (number INTEGER PRIMARY KEY, entry BLOB NOT NULL);
-- It may lag behind. All events after its `last_event` are pending.
CREATE TABLE counts ({_COUNTS});
INSERT INTO counts VALUES (0, 0, 0, 0, 0);
PRAGMA user_version = {VERSION};
COMMIT;
"""
# Without `OR ROLLBACK`, SQLite copies every page that it changes, to be able to undo one statement.
_INSERT = "INSERT OR ROLLBACK INTO events"
_TURN_SECONDS = 0.001  # For requests, between two transactions of upkeep.


class Event(NamedTuple):
    row: bytes | None
    digest: int | None
    context: bytes | None  # See `contexts`. Its column is named `answer`.


class EventCounts(NamedTuple):
    pending: int
    expired: int
    last_event: int
    last_indexed: int  # The ids of all events up to this one are in their table.
    last_entry: int


class EventStore:
    """The waiting rows and the log, shared by threads. A failed write is a `Refusal`, undone."""

    def __init__(self, path: str, ttl: float) -> None:
        self._path, self._ttl = path, ttl
        self.lock, self._syncing = threading.Lock(), threading.Lock()
        self.failure: str | None = None  # Of the last write.
        self.sync_failure: str | None = None
        self._last_time: float
        try:
            self._db, self._background = self._connect(), self._connect()
            [version] = self._db.execute("PRAGMA user_version").fetchone()
            if version > VERSION:
                raise InputError(f"{path} is from a later release. Upgrade srmtds-parallel")
            if not version:
                self._db.executescript(_TABLES)
            saved = EventCounts(*self._db.execute("SELECT * FROM counts").fetchone())
            last = "SELECT number, time FROM events ORDER BY number DESC LIMIT 1"
            number, self._last_time = self._db.execute(last).fetchone() or (0, 0.0)
            self._ids = IdIndex(self._db, saved.last_indexed)
        except sqlite3.Error as error:
            raise InputError(f"cannot open {path}: {error}") from None
        n = max(0, number - saved.last_event)
        self.counts = saved._replace(pending=saved.pending + n, last_event=saved.last_event + n)

    def _connect(self) -> sqlite3.Connection:
        db = sqlite3.connect(self._path, isolation_level=None, check_same_thread=False)
        # `sync` does most of the copying from the write-ahead log, off the requests' threads.
        db.executescript(
            """PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA secure_delete = OFF;
            PRAGMA wal_autocheckpoint = 8000; PRAGMA journal_size_limit = 67108864;
            PRAGMA cache_size = -16000; PRAGMA temp_store = MEMORY;"""
        )
        return db

    def _now(self) -> float:
        self._last_time = now = max(time.time(), self._last_time)
        return now

    def _oldest(self) -> float:
        return time.time() - self._ttl

    @contextlib.contextmanager
    def _writing(self, counts: EventCounts, is_one_statement: bool = False) -> Iterator[None]:
        """A transaction, which ends with these `counts`. Hold the lock."""
        try:
            if not is_one_statement:
                self._db.execute("BEGIN IMMEDIATE")
            yield
            if not is_one_statement:
                self._db.execute(f"UPDATE counts SET ({_COUNTS}) = (?, ?, ?, ?, ?)", counts)
                self._db.execute("COMMIT")
        except BaseException as error:
            self._db.rollback()
            if not isinstance(error, sqlite3.OperationalError):
                raise
            self.failure = self._cannot_write(error)
            raise not_now(f"{self.failure} Predictions without ids still work") from None
        self.counts, self.failure = counts, None

    def _cannot_write(self, error: Exception) -> str:
        return f"cannot write {self._path}: {error}. Is the disk full?"

    def add_waiting(self, events: list[tuple[str, bytes, bytes]]) -> bool:
        """Add each id, row and context. False, with nothing added, if an id is taken."""
        ids, n = [event[0] for event in events], len(events)
        with self.lock:
            if len(set(ids)) < n or self._ids.numbers(ids):
                return False
            (pending, expired, last, *others), now = self.counts, self._now()
            with self._writing(EventCounts(pending + n, expired, last + n, *others), n <= AT_ONCE):
                for part in parts(list(enumerate(events, last + 1))):
                    insert = f"{_INSERT} VALUES {marks(len(part), '(?,?,?,?,NULL,?)')}"
                    self._db.execute(insert, [x for at, event in part for x in (at, now, *event)])
            self._ids.recent.update(zip(ids, range(last + 1, last + n + 1), strict=True))
        return True

    def find(self, ids: list[str]) -> dict[str, Event]:
        """Look up events by id, after forgetting those whose time has run out."""
        found, n_bytes = dict[str, Event](), 0
        for part in parts(list(dict.fromkeys(ids))):
            with self.lock:
                numbers, oldest = list(self._ids.numbers(part).values()), self._oldest()
                lengths = f"SELECT total(length(row)) FROM events {_among(numbers)}"
                n_bytes += self._db.execute(lengths, numbers).fetchone()[0]
                if n_bytes > MAX_FOUND_BYTES:
                    raise too_large(
                        "the rows that wait under these ids are over the limit of "
                        f"{format_size(MAX_FOUND_BYTES)}. Send fewer ids at once"
                    )
                query = f"SELECT * FROM events {_among(numbers)}"
                events = self._db.execute(query, numbers).fetchall()
                self._forget([event[:3] for event in events if event[1] < oldest])
            found |= {event[2]: Event(*event[3:]) for event in events if event[1] >= oldest}
        return found

    def _n_waiting(self, numbers: Sequence[int]) -> int:
        select = "SELECT count(row) FROM events "
        return sum(self._db.execute(select + _among(x), x).fetchone()[0] for x in parts(numbers))

    def _forget(self, events: list[tuple[int, float, str]]) -> None:
        if not events:
            return
        numbers, _, ids = zip(*events, strict=True)
        n, (pending, expired, *others) = self._n_waiting(numbers), self.counts
        with self._writing(EventCounts(pending - n, expired + n, *others)):
            self._db.execute(f"DELETE FROM events {_among(numbers)}", numbers)
            self._ids.delete(ids)
        self._ids.drop_recent(ids)

    def expire(self) -> bool:
        """Forget some of the events whose time has run out. Returns whether there were any."""
        first = f"SELECT number, time, id FROM events ORDER BY number LIMIT {AT_ONCE}"
        with self.lock:
            select = f"SELECT * FROM ({first}) WHERE time < ?"
            self._forget(events := self._db.execute(select, [self._oldest()]).fetchall())
        if events:
            time.sleep(_TURN_SECONDS)
        return bool(events)

    def index(self) -> None:
        """Write the recent ids, if there are enough."""
        with self.lock:
            due, last = self._ids.due(), self.counts.last_event
        for part in parts(sorted(due)):
            with self.lock:
                with self._writing(self.counts):
                    self._ids.write(part)
                self._ids.drop_recent(part)
            time.sleep(_TURN_SECONDS)
        with self.lock:  # The next transaction saves this.
            self.counts = self.counts._replace(last_indexed=last) if due else self.counts

    def append(self, entry: bytes, digests: dict[str, int]) -> int:
        """Log an entry, and mark the ids of its rows as labelled. Returns its number."""
        with self.lock:
            old, now, known = self.counts, self._now(), self._ids.numbers(list(digests))
            fresh = (each for each in digests if each not in known)
            new = {each: number for number, each in enumerate(fresh, old.last_event + 1)}
            counts = old._replace(
                pending=old.pending - self._n_waiting(list(known.values())),
                last_event=old.last_event + len(new),
                last_entry=old.last_entry + 1,
            )
            with self._writing(counts):
                self._db.execute("INSERT INTO log VALUES (?, ?)", [counts.last_entry, entry])
                for part in parts([*known.items(), *new.items()]):
                    self._db.execute(
                        f"{_INSERT} VALUES {marks(len(part), '(?,?,?,NULL,?,NULL)')} "
                        "ON CONFLICT (number) DO UPDATE SET row = NULL, digest = excluded.digest",
                        [x for each, number in part for x in (number, now, each, digests[each])],
                    )
            self._ids.recent.update(new)
        return counts.last_entry

    def entries_after(self, number: int) -> Iterator[tuple[int, bytes]]:
        """The log's entries after `number`. Call it only before the store is shared."""
        return self._db.execute("SELECT * FROM log WHERE number > ? ORDER BY number", [number])

    def cut_log(self, number: int) -> None:
        """Drop the entries up to this one."""
        while True:
            with self.lock:
                [first] = self._db.execute("SELECT min(number) FROM log").fetchone()
                if first is None or first > number:
                    return
                with self._writing(self.counts):
                    last = min(number, first + AT_ONCE)
                    self._db.execute("DELETE FROM log WHERE number <= ?", [last])
            time.sleep(_TURN_SECONDS)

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

    def close(self) -> None:
        self._background.close()
        self._db.close()


def _among(numbers: Sequence[int]) -> str:
    return f"WHERE number IN ({marks(len(numbers))})"
