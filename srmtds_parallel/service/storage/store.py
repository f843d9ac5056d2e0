"""The store: rows that wait for labels, and the log of labelled rows, in one SQLite file.

A transaction is in the system's hands when it returns, so it outlives the process. `sync` puts it
on the disk. What is deleted is overwritten, and `wipe` takes it out of SQLite's own log too.
"""

import contextlib
import json
import math
import os
import sqlite3
import threading
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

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
_COLUMNS = "number, id, row, digest, answer, has_label"
_TURN_SECONDS = 0.001  # For requests, between two transactions of upkeep.
_WIPE_SECONDS = 30.0  # Between two wipes, while rows keep coming.

HistoryRecords = Sequence[tuple[int, bytes]]  # Each with its number.


class Event(NamedTuple):
    number: int  # From 1.
    id: str | None  # None once a later event may take it.
    row: bytes | None
    digest: int | None
    context: bytes | None  # See `contexts`. Its column is named `answer`.
    has_label: bool | None


@dataclass
class Change:
    """What one transaction writes of a request, or of the join's own steps."""

    entries: list[bytes] = field(default_factory=list)  # For the log.
    logged: dict[int, int] = field(default_factory=dict)  # Their rows' digests, by event number.
    fresh: dict[str, int] = field(default_factory=dict)  # By id, of rows that never waited.
    labelled: list[int] = field(default_factory=list)  # Events.
    early: dict[str, float] = field(default_factory=dict)  # Labels that wait for their rows,
    no_longer_early: list[str] = field(default_factory=list)  # and the ids of those that have done.
    record: bytes | None = None  # Of the join.
    is_snapshot: bool = False  # Then it replaces the earlier records.
    history: HistoryRecords = ()


class EventCounts(NamedTuple):
    pending: int  # The rows that the store holds.
    expired: int  # Before the store had a join, which counts them now.
    last_event: int
    last_indexed: int  # The ids of all events up to this one are in their table.
    last_entry: int


class EventStore:
    """The waiting rows and the log, shared by threads. A failed write is a `Refusal`, undone."""

    def __init__(self, path: str) -> None:
        self._path, self.ttl = path, math.inf  # The settings are known only later.
        self.largest_row = 1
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
            [self.n_early] = self._db.execute("SELECT count(*) FROM early").fetchone()
            self._own_log = os.open(f"{path}-wal", os.O_RDONLY)
        except (sqlite3.Error, OSError) as error:
            raise InputError(f"cannot open {path}: {error}") from None
        self.clock = Clock(self._skew, last_time)
        self.has_lost_its_log = was_open and not has_own_log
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
        return self.clock.now() - self.ttl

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

    def add_waiting(
        self, events: list[tuple[str, bytes, bytes]], history: HistoryRecords = ()
    ) -> bool:
        """Add each id, row and context. False, with nothing added, if an id is taken."""
        ids, n = [event[0] for event in events], len(events)
        with self.lock:
            if len(set(ids)) < n or self._ids.numbers(ids):
                return False
            (pending, expired, last, *others), now = self.counts, self.clock.now()
            with self._writing(
                EventCounts(pending + n, expired, last + n, *others), n <= AT_ONCE and not history
            ):
                self._write_history(history)
                for part in parts(list(enumerate(events, last + 1))):
                    insert = f"{_INSERT} VALUES {marks(len(part), '(?,?,?,?,NULL,?,NULL)')}"
                    self._db.execute(insert, [x for at, event in part for x in (at, now, *event)])
            self._ids.recent.update(zip(ids, range(last + 1, last + n + 1), strict=True))
            self.largest_row = max(self.largest_row, *(len(event[1]) for event in events))
        return True

    def _write_history(self, records: HistoryRecords) -> None:
        if records:
            self._db.executemany("INSERT OR ROLLBACK INTO history VALUES (?, ?)", records)

    def has_any(self, ids: list[str]) -> bool:
        """Whether any of these ids may have come before."""
        with self.lock:
            return bool(self._ids.numbers(ids))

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
                query = f"SELECT time, {_COLUMNS} FROM events {_among(numbers)}"
                events = self._db.execute(query, numbers).fetchall()
                self._free_ids([Event(*event[1:]) for event in events if event[0] < oldest])
            found |= {event[2]: Event(*event[1:]) for event in events if event[0] >= oldest}
        return found

    def _free_ids(self, events: list[Event]) -> None:
        """The join may still need these rows, to give them the default."""
        if events:
            numbers, ids = [event.number for event in events], [str(event.id) for event in events]
            with self._writing(self.counts):
                self._db.execute(f"UPDATE events SET id = NULL {_among(numbers)}", numbers)
                self._ids.delete(ids)
            self._ids.drop_recent(ids)

    def events(self, numbers: Sequence[int]) -> list[Event]:
        """Those of the events that it still has, in the same order."""
        found = dict[int, Event]()
        for part in parts(numbers):
            with self.lock:
                query = f"SELECT {_COLUMNS} FROM events {_among(part)}"
                found |= {event[0]: Event(*event) for event in self._db.execute(query, part)}
        return [found[number] for number in numbers if number in found]

    def ids_after(self, number: int, most: int) -> list[tuple[int, str | None, bool]]:
        """The number and the id of the next events, and whether each has its row."""
        query = "SELECT number, id, row IS NOT NULL FROM events WHERE number > ? AND number <= ?"
        with self.lock:
            return self._db.execute(query, [number, number + most]).fetchall()

    def first_event(self) -> int:
        """The number of the oldest event, or else of the next."""
        with self.lock:
            [first] = self._db.execute("SELECT min(number) FROM events").fetchone()
            return int(first or self.counts.last_event + 1)

    def last_expired(self, after: int, most: int) -> int:
        """The last of the events after a number whose time has run out, or else that number."""
        query = "SELECT max(number) FROM events WHERE number > ? AND number <= ? AND time < ?"
        with self.lock:
            [last] = self._db.execute(query, [after, after + most, self._oldest()]).fetchone()
        return int(last or after)

    def early_labels(self, ids: Sequence[str]) -> dict[str, float]:
        found = dict[str, float]()
        for part in parts(ids if self.n_early else ()):
            with self.lock:
                query = (
                    f"SELECT id, label FROM early WHERE time >= ? AND id IN ({marks(len(part))})"
                )
                found.update(self._db.execute(query, [self._oldest(), *part]))
        return found

    def _n_waiting(self, numbers: Sequence[int]) -> int:
        select = "SELECT count(row) FROM events "
        return sum(self._db.execute(select + _among(x), x).fetchone()[0] for x in parts(numbers))

    def expire(self, last: int) -> bool:
        """Forget some of the events up to `last`, and some early labels, if their time has run out.

        Returns whether there were any.
        """
        first = f"SELECT number, time, id FROM events ORDER BY number LIMIT {AT_ONCE}"
        with self.lock:
            select = f"SELECT number, id FROM ({first}) WHERE time < ? AND number <= ?"
            oldest = self._oldest()
            events = dict(self._db.execute(select, [oldest, last]))
            select = f"SELECT id FROM early WHERE time < ? LIMIT {AT_ONCE}"
            early = [each for [each] in self._db.execute(select, [oldest])]
            if not events and not early:
                return False
            numbers, ids = list(events), list(filter(None, events.values()))
            with self._writing(
                self.counts._replace(pending=self.counts.pending - self._n_waiting(numbers))
            ):
                self._db.execute(f"DELETE FROM events {_among(numbers)}", numbers)
                self._db.execute(f"DELETE FROM early WHERE id IN ({marks(len(early))})", early)
                self._ids.delete(ids)
            self._ids.drop_recent(ids)
            self._has_deleted, self.n_early = True, self.n_early - len(early)
        time.sleep(_TURN_SECONDS)
        return True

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

    def write(self, change: Change) -> None:
        with self.lock:
            old, now, db = self.counts, self.clock.now(), self._db
            # Another thread may have let a row wait under such an id meanwhile.
            taken = self._ids.numbers(list(change.fresh))
            logged = change.logged | {number: change.fresh[each] for each, number in taken.items()}
            fresh = (each for each in change.fresh if each not in taken)
            new = {each: number for number, each in enumerate(fresh, old.last_event + 1)}
            counts = old._replace(
                pending=old.pending - self._n_waiting(list(logged)),
                last_event=old.last_event + len(new),
                last_entry=old.last_entry + len(change.entries),
            )
            with self._writing(counts):
                db.executemany(
                    "INSERT INTO log VALUES (?, ?)", enumerate(change.entries, old.last_entry + 1)
                )
                update = "UPDATE OR ROLLBACK events SET row = NULL, digest = ?2 WHERE number = ?1"
                db.executemany(update, logged.items())
                for part in parts([*change.labelled, *taken.values()]):
                    db.execute(f"UPDATE OR ROLLBACK events SET has_label = 1 {_among(part)}", part)
                for part in parts(list(new.items())):
                    db.execute(
                        f"{_INSERT} VALUES {marks(len(part), '(?,?,?,NULL,?,NULL,1)')}",
                        [
                            x
                            for each, number in part
                            for x in (number, now, each, change.fresh[each])
                        ],
                    )
                n_early = self._write_join(change, now)
                self._write_history(change.history)
            self._ids.recent.update(new)
            self.n_early += n_early

    def _write_join(self, change: Change, now: float) -> int:
        """Returns by how many the early labels have grown."""
        db, gone = self._db, [*change.no_longer_early, *change.early]  # One may be past its time.
        n_gone = db.executemany("DELETE FROM early WHERE id = ?", zip(gone)).rowcount if gone else 0
        early = [(each, now, label) for each, label in change.early.items()]
        db.executemany("INSERT INTO early VALUES (?, ?, ?)", early)
        if change.is_snapshot:
            db.execute("DELETE FROM joining")
        if change.record is not None:
            db.execute("INSERT INTO joining VALUES (NULL, ?)", [change.record])
        return len(early) - n_gone

    def join_records(self) -> Iterator[bytes]:
        """Call it only before the store is shared."""
        return (each for [each] in self._db.execute("SELECT record FROM joining ORDER BY number"))

    def entries_after(self, number: int) -> Iterator[tuple[int, bytes]]:
        """The log's entries after `number`. Call it only before the store is shared."""
        return self._db.execute("SELECT * FROM log WHERE number > ? ORDER BY number", [number])

    def cut(self, table: Literal["log", "history"], number: int) -> None:
        """Drop the entries up to this one."""
        while True:
            with self.lock:
                [first] = self._db.execute(f"SELECT min(number) FROM {table}").fetchone()
                if first is None or first > number:
                    return
                with self._writing(self.counts):
                    last = min(number, first + AT_ONCE)
                    self._db.execute(f"DELETE FROM {table} WHERE number <= ?", [last])
                self._has_deleted = True
            time.sleep(_TURN_SECONDS)

    def history_records(self, after: int) -> Iterator[tuple[int, bytes]]:
        """Call it only before the store is shared."""
        query = "SELECT number, record FROM history WHERE number > ? ORDER BY number"
        return iter(self._db.execute(query, [after]))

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
