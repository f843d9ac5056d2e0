"""The store: rows that wait for labels, and the log of labelled rows, in one SQLite file.

A transaction is in the system's hands when it returns, so it outlives the process. `sync` puts it
on the disk. What is deleted is overwritten, and `wipe` takes it out of SQLite's own log too.
"""

import contextlib
import json
import os
import sqlite3
import threading
import time
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from ...errors import InputError
from ...support.drafts import force_to_disk
from ...support.values import format_size
from ..refusal import Refusal, not_now, too_large
from ..settings import MAX_FOUND_BYTES
from . import database
from .clock import Clock
from .id_index import AT_ONCE, IdIndex, marks, parts

# Without `OR ROLLBACK`, SQLite copies every page that it changes, to be able to undo one statement.
_INSERT = "INSERT OR ROLLBACK INTO events"
_TURN_SECONDS = 0.001  # For requests, between two transactions of upkeep.
_WIPE_SECONDS = 30.0  # Between two wipes, while rows keep coming.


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
        has_own_log = os.path.exists(f"{path}-wal")
        try:
            self._db, self._background = database.connect(path), database.connect(path)
            database.migrate(self._db, path)
            saved = EventCounts(*self._db.execute("SELECT * FROM counts").fetchone())
            last = "SELECT number, time FROM events ORDER BY number DESC LIMIT 1"
            number, last_time = self._db.execute(last).fetchone() or (0, 0.0)
            self._ids = IdIndex(self._db, saved.last_indexed)
            was_open, self._skew = self._db.execute("SELECT * FROM life").fetchone()
            self._own_log = os.open(f"{path}-wal", os.O_RDONLY)
        except (sqlite3.Error, OSError) as error:
            raise InputError(f"cannot open {path}: {error}") from None
        self.clock, self.has_lost_its_log = (
            Clock(self._skew, last_time),
            was_open and not has_own_log,
        )
        n = max(0, number - saved.last_event)
        self.counts = saved._replace(pending=saved.pending + n, last_event=saved.last_event + n)
        self._has_deleted, self._wiped_at = True, 0.0
        self._seen = self.counts.last_event, self.counts.last_entry  # At the last call of `wipe`.
        with contextlib.suppress(Refusal):  # A full disk does not keep it from answering.
            self._set("is_open", 1)
            self.wipe()  # The mark must be in the main file.

    def _set(self, name: str, value: float) -> None:
        with self.lock, self._writing(self.counts):
            self._db.execute(f"UPDATE life SET {name} = ?", [value])

    def _oldest(self) -> float:
        return self.clock.now() - self._ttl

    @contextlib.contextmanager
    def _writing(self, counts: EventCounts, is_one_statement: bool = False) -> Iterator[None]:
        """A transaction, which ends with these `counts`. Hold the lock."""
        try:
            if not is_one_statement:
                self._db.execute("BEGIN IMMEDIATE")
            yield
            if not is_one_statement:
                self._db.execute(f"UPDATE counts SET ({database.COUNTS}) = (?, ?, ?, ?, ?)", counts)
                self._db.execute("COMMIT")
        except BaseException as error:
            self._db.rollback()
            if not isinstance(error, sqlite3.OperationalError):
                raise
            self.failure = database.why_not_written(self._path, error)
            raise not_now(f"{self.failure} Predictions without ids still work") from None
        self.counts, self.failure = counts, None

    def add_waiting(self, events: list[tuple[str, bytes, bytes]]) -> bool:
        """Add each id, row and context. False, with nothing added, if an id is taken."""
        ids, n = [event[0] for event in events], len(events)
        with self.lock:
            if len(set(ids)) < n or self._ids.numbers(ids):
                return False
            (pending, expired, last, *others), now = self.counts, self.clock.now()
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
        self._has_deleted = True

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
            old, now, known = self.counts, self.clock.now(), self._ids.numbers(list(digests))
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
                self._has_deleted = True
            time.sleep(_TURN_SECONDS)

    def alarms(self) -> list[dict[str, Any]]:
        with self.lock:
            found = self._db.execute("SELECT alarm FROM alarms ORDER BY number").fetchall()
        return [json.loads(text) for [text] in found]

    def add_alarm(self, alarm: dict[str, Any], n_kept: int) -> None:
        with self.lock, self._writing(self.counts):
            added = self._db.execute("INSERT INTO alarms VALUES (NULL, ?)", [json.dumps(alarm)])
            self._db.execute("DELETE FROM alarms WHERE number + ? <= ?", [n_kept, added.lastrowid])

    @contextlib.contextmanager
    def _checkpointing(self) -> Iterator[None]:
        try:
            with self._syncing:
                yield
        except (OSError, sqlite3.OperationalError) as error:
            self.sync_failure = database.why_not_written(self._path, error)
            raise not_now(self.sync_failure) from None
        self.sync_failure = None

    def sync(self) -> None:
        """Put all transactions so far on the disk, without holding up new ones."""
        with self._checkpointing():
            force_to_disk(self._own_log)
            self._background.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchall()
        if abs((skew := self.clock.skew) - self._skew) > 1:
            self._set("skew", skew)
            self._skew = skew

    def wipe(self) -> None:
        """Empty SQLite's own log, which has deleted rows too. Writes must wait for that."""
        seen, self._seen = self._seen, (self.counts.last_event, self.counts.last_entry)
        is_quiet = seen == self._seen
        is_due = is_quiet or self.clock.now() > self._wiped_at + _WIPE_SECONDS
        if self._has_deleted and is_due:
            self.sync()
            with self._checkpointing(), self.lock:
                # Another program may be reading.
                self._background.execute("PRAGMA busy_timeout = 0")
                is_busy, *_ = self._background.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
                self._has_deleted, self._wiped_at = bool(is_busy), self.clock.now()

    def close(self) -> None:
        with contextlib.suppress(Refusal):
            self._set("is_open", 0)
        self._background.close()
        self._db.close()
        os.close(self._own_log)


def _among(numbers: Sequence[int]) -> str:
    return f"WHERE number IN ({marks(len(numbers))})"
