"""The store: the events, their labels, and the log of rows to learn, in one SQLite file.

A transaction is in the system's hands when it returns, so it outlives the process. `sync` puts it
on the disk. What is deleted is overwritten, and `wipe` takes it out of SQLite's own log too.
"""

import contextlib
import math
import os
import sqlite3
import threading
import time
from collections.abc import Iterator, Sequence
from typing import Any, Literal, NamedTuple

from ...errors import InputError
from ...support.drafts import force_to_disk
from ...support.values import format_size
from ..priority import Priority
from ..refusal import Refusal, not_now, too_large
from ..settings import MAX_FOUND_BYTES
from . import changes, database
from .changes import Change, HistoryRecords
from .clock import Clock
from .events import Event, Undone, read_events
from .id_index import AT_ONCE, IdIndex, among, marks, parts

_TURN_SECONDS = 0.001  # For requests, between two transactions of upkeep.
_WIPE_SECONDS = 30.0  # Between two wipes, while rows keep coming.
_FOUND_AT_ONCE = 100
_ADD_ONE = """INSERT OR ROLLBACK INTO events SELECT ?1, ?2, ?3, ?4, NULL, ?5, ?6, ?7
WHERE NOT EXISTS (SELECT 1 FROM ids WHERE id = ?3)"""

Known = dict[str, tuple[int, bool]]  # By id: the event's number, and whether it has a label.


class EventCounts(NamedTuple):
    expired: int  # Before the store had a join, which counts them now.
    last_event: int
    last_indexed: int  # The ids of all events up to this one are in their table.
    last_entry: int


class EventStore:
    """The waiting rows and the log, shared by threads. A failed write is a `Refusal`, undone."""

    def __init__(self, path: str) -> None:
        self._path, self.ttl = path, math.inf  # The settings are known only later.
        self.largest_row, self.priority = 1, Priority()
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
            was_open, self._skew = self._db.execute("SELECT is_open, skew FROM life").fetchone()
            [self.n_early] = self._db.execute("SELECT count(*) FROM early").fetchone()
            self.undone = Undone.of(self._db)
            self._own_log = os.open(f"{path}-wal", os.O_RDONLY)
        except (sqlite3.Error, OSError) as error:
            raise InputError(f"cannot open {path}: {error}") from None
        self.clock = Clock(self._skew, last_time)
        self.has_lost_its_log = was_open and not has_own_log
        self.counts = saved._replace(last_event=max(number, saved.last_event))
        self._has_deleted, self._wiped_at = True, 0.0
        self._seen = self.counts.last_event, self.counts.last_entry  # At the last call of `wipe`.
        with contextlib.suppress(Refusal):  # A full disk does not keep it from answering.
            self.note(is_open=1)
            self.wipe()  # The mark must be in the main file.

    def query(self, statement: str, *values: Any) -> list[Any]:
        with self.lock:
            return self._db.execute(statement, values).fetchall()

    @contextlib.contextmanager
    def transaction(self, counts: EventCounts | None = None) -> Iterator[sqlite3.Connection]:
        with self.lock, self._writing(counts or self.counts):
            yield self._db

    def noted(self, name: str) -> Any:
        """A column of the table `life`."""
        return self.query(f"SELECT {name} FROM life")[0][0]

    def note(self, **values: Any) -> None:
        with self.lock, self._writing(self.counts, is_one_statement=True):
            settings = ", ".join(f"{name} = :{name}" for name in values)
            self._db.execute(f"UPDATE life SET {settings}", values)

    def since(self, name: str) -> float:
        """The time in a column of `life`, which is now if it had none."""
        if (moment := self.noted(name)) is None:
            self.note(**{name: (moment := self.clock.now())})
        return float(moment)

    def forget(self, name: str) -> None:
        if self.noted(name) is not None:
            self.note(**{name: None})

    def first_rows_at(self) -> float:
        """When the oldest came that a young model or history keeps as it came; at latest, now."""
        [times] = self.query("SELECT first_row_at, first_event_at FROM life")
        return float(min([self.clock.now(), *filter(None, times)]))

    @property
    def oldest(self) -> float:
        """Events from before this time have expired."""
        return self.clock.now() - self.ttl

    @contextlib.contextmanager
    def _writing(self, counts: EventCounts, is_one_statement: bool = False) -> Iterator[None]:
        """A transaction, which ends with these `counts`. Hold the lock."""
        try:
            if not is_one_statement:
                self._db.execute("BEGIN IMMEDIATE")
            yield
            if not is_one_statement:
                self._db.execute(f"UPDATE counts SET ({database.COUNTS}) = (?, ?, ?, ?)", counts)
                self._db.execute("COMMIT")
        except BaseException as error:
            self._db.rollback()
            if not isinstance(error, sqlite3.OperationalError):
                raise
            raise self._refusal(error) from None
        self.counts, self.failure = counts, None

    def _refusal(self, error: sqlite3.OperationalError) -> Refusal:
        self.failure = database.why_not_written(self._path, error)
        return not_now(f"{self.failure} Predictions without ids still work")

    def add_waiting(
        self, events: list[tuple[str, bytes, bytes]], version: int, history: HistoryRecords = ()
    ) -> int:
        """Add each id, row and context. Returns the first one's number; or 0 if an id is taken."""
        if len(events) == 1 and not history:
            return self._add_one(*events[0], version)
        ids, n = [event[0] for event in events], len(events)
        with self.lock:
            if len(set(ids)) < n or self._ids.numbers(ids):
                return 0
            (expired, last, *others), now = self.counts, self.clock.now()
            counts = EventCounts(expired, last + n, *others)
            with self._writing(counts, n <= AT_ONCE and not history):
                changes.insert_events(self._db, last + 1, now, events, version, counts.last_entry)
                if history:
                    changes.insert_history(self._db, history)
            self._ids.recent.update(zip(ids, range(last + 1, last + n + 1), strict=True))
            self.largest_row = max(self.largest_row, *(len(event[1]) for event in events))
        return last + 1

    def _add_one(self, own_id: str, row: bytes, context: bytes, version: int) -> int:
        """In one statement, since SQLite takes and frees its locks for each."""
        with self.lock:
            if own_id in self._ids.recent:
                return 0
            expired, last, last_indexed, last_entry = self.counts
            event = last + 1, self.clock.now(), own_id, row, context, version, last_entry
            try:
                if not self._db.execute(_ADD_ONE, event).rowcount:
                    return 0
            except sqlite3.OperationalError as error:
                raise self._refusal(error) from None
            self.counts = EventCounts(expired, last + 1, last_indexed, last_entry)
            self._ids.recent[own_id], self.failure = last + 1, None
            self.largest_row = max(self.largest_row, len(row))
        return last + 1

    def add_to_inbox(self, rows: list[tuple[int, float, int]]) -> None:
        with self.lock, self._writing(self.counts, is_one_statement=True):
            changes.insert_into_inbox(self._db, rows)

    def has_any(self, ids: list[str]) -> bool:
        """Whether any of these ids may have come before."""
        with self.lock:
            return bool(self._ids.numbers(ids))

    def known(self, ids: list[str], reads_all: bool = False) -> Known:
        """Look up events by id, after forgetting those whose time has run out.

        The caller may then read the rows that lack a label, or if it `reads_all` every one.
        """
        found, n_bytes = Known(), 0
        select = (
            "SELECT id, number, accepted IS NOT NULL, time, ifnull(length(row), 0) "
            "FROM events LEFT JOIN labels USING (number) "
        )
        for part in self.priority.paced(parts(list(dict.fromkeys(ids)), _FOUND_AT_ONCE)):
            with self.lock:
                numbers, oldest = list(self._ids.numbers(part).values()), self.oldest
                events = self._db.execute(select + among(numbers), numbers).fetchall()
                self._free_ids({event[0]: event[1] for event in events if event[3] < oldest})
            found |= {event[0]: event[1:3] for event in events if event[3] >= oldest}
            n_bytes += sum(event[4] for event in events if reads_all or not event[2])
            if n_bytes > MAX_FOUND_BYTES:
                raise too_large(
                    "the rows that wait under these ids are over the limit of "
                    f"{format_size(MAX_FOUND_BYTES)}. Send fewer ids at once"
                )
        return found

    def find(self, ids: list[str]) -> dict[str, Event]:
        """The whole events of those ids that are `known`."""
        id_of = {number: each for each, (number, _) in self.known(ids, reads_all=True).items()}
        return {id_of[event.number]: event for event in self.events(list(id_of))}

    def _free_ids(self, events: dict[str, int]) -> None:
        """The join may still need these rows, to give them the default."""
        if events:
            ids, numbers = list(events), list(events.values())
            with self._writing(self.counts):
                self._db.execute(f"UPDATE events SET id = NULL {among(numbers)}", numbers)
                self._ids.delete(ids)
            self._ids.drop_recent(ids)

    def events(self, numbers: Sequence[int]) -> list[Event]:
        """Those of the events that it still has, in the same order."""
        found = list[Event]()
        for part in parts(numbers):
            with self.lock:
                found += read_events(self._db, part, self.undone)
        return found

    def rows(self, numbers: Sequence[int]) -> dict[int, bytes]:
        """The rows that it still has of these events."""
        return self._by_number("events", "row", numbers)

    def labels(self, numbers: Sequence[int]) -> dict[int, float]:
        return self._by_number("labels", "label", numbers)

    def _by_number(self, table: str, column: str, numbers: Sequence[int]) -> dict[int, Any]:
        select = f"SELECT number, {column} FROM {table} {{}} AND {column} IS NOT NULL"
        return dict(
            x for part in parts(numbers) for x in self.query(select.format(among(part)), *part)
        )

    def unlearned_rows(self, after: int, last: int) -> dict[int, bytes]:
        select = (
            "SELECT number, row FROM events LEFT JOIN labels USING (number) "
            "WHERE number > ? AND number <= ? AND learned IS NULL ORDER BY number"
        )
        return dict(self.query(select, after, last))

    def unlabelled_ids(self, after: int, last: int) -> dict[int, str | None]:
        select = (
            "SELECT number, id FROM events LEFT JOIN labels USING (number) "
            "WHERE number > ? AND number <= ? AND accepted IS NULL"
        )
        return dict(self.query(select, after, last))

    def first_event(self) -> int:
        """The number of the oldest event, or else of the next."""
        with self.lock:
            [first] = self._db.execute("SELECT min(number) FROM events").fetchone()
            return int(first or self.counts.last_event + 1)

    def last_expired(self, after: int, most: int) -> int:
        """The last of the events after a number whose time has run out, or else that number."""
        # Times never fall, so the search ends at the first event that has some left.
        query = "SELECT min(number) FROM events WHERE number > ? AND number <= ? AND time >= ?"
        last = min(after + most, self.counts.last_event)
        [[first_left]] = self.query(query, after, last, self.oldest)
        return max(last if first_left is None else int(first_left) - 1, after)

    def early_labels(self, ids: Sequence[str]) -> dict[str, tuple[float, int]]:
        """Each label, and where in the log it was accepted."""
        select = "SELECT id, label, accepted FROM early WHERE time >= ? AND id IN ({})"
        return {
            each: (label, accepted)
            for part in parts(ids if self.n_early else ())
            for each, label, accepted in self.query(
                select.format(marks(len(part))), self.oldest, *part
            )
        }

    def last_unlogged(self) -> int:
        """No entry of the log refers to this event, or to an earlier one."""
        [[first]] = self.query("SELECT min(first_event) FROM log")
        return self.counts.last_event if first is None else int(first) - 1

    def expire(self, last: int) -> bool:
        """Forget some of the events up to `last`, and some early labels, if their time has run out.

        Returns whether there were any.
        """
        first = f"SELECT number, time, id FROM events ORDER BY number LIMIT {AT_ONCE}"
        with self.lock:
            select, oldest = (
                f"SELECT number, id FROM ({first}) WHERE time < ? AND number <= ?",
                self.oldest,
            )
            events = dict(self._db.execute(select, [oldest, last]))
            select = f"SELECT id FROM early WHERE time < ? LIMIT {AT_ONCE}"
            early = [each for [each] in self._db.execute(select, [oldest])]
            if not events and not early:
                return False
            numbers, ids = list(events), list(filter(None, events.values()))
            with self._writing(self.counts):
                for table in ("events", "labels", "defaulted"):
                    self._db.execute(f"DELETE FROM {table} {among(numbers)}", numbers)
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
                with self._writing(self.counts, is_one_statement=True):
                    self._ids.write(part)
                self._ids.drop_recent(part)
            time.sleep(_TURN_SECONDS)
        with self.lock:  # The next transaction saves this.
            self.counts = self.counts._replace(last_indexed=last) if due else self.counts

    def write(self, change: Change) -> None:
        with self.lock:
            old, now = self.counts, self.clock.now()
            # Another thread may have let a row wait under such an id meanwhile.
            taken = self._ids.numbers(list(change.fresh))
            fresh = (each for each in change.fresh if each not in taken)
            new = {each: number for number, each in enumerate(fresh, old.last_event + 1)}
            counts = old._replace(
                last_event=old.last_event + len(new),
                last_entry=old.last_entry + len(change.entries),
            )
            with self._writing(counts):
                n_early = changes.write(self._db, change, old.last_entry + 1, now, taken, new)
            self._ids.recent.update(new)
            self.n_early += n_early
            if change.undoing:
                self.undone, self._has_deleted = Undone.of(self._db), True

    def join_records(self) -> Iterator[bytes]:
        """Call it only before the store is shared."""
        return (each for [each] in self._db.execute("SELECT record FROM joining ORDER BY number"))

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

    def history_records(self, after: int) -> list[tuple[int, bytes]]:
        return self.query("SELECT * FROM history WHERE number > ? ORDER BY number", after)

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
            self.note(skew=skew)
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
            self.note(is_open=0)
        self._background.close()
        self._db.close()
        os.close(self._own_log)
