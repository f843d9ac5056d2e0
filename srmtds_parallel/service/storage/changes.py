"""What one transaction writes: a request's labels, the join's own steps, or a rollback."""

import itertools
import math
import sqlite3
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from .id_index import among, marks, parts

HistoryRecords = Sequence[tuple[int, bytes]]  # Each with its number.
Labelled = tuple[int, float, int | None]  # An event, its label and any deadline.


class NewEntry(NamedTuple):
    """An entry for the log."""

    data: bytes
    n_rows: int
    events: Sequence[int] = ()  # Those that it has the worker learn.
    first_event: int | None = None  # The oldest that it refers to.


class Undoing(NamedTuple):
    version: int  # To go back to.
    position: int  # Of that version in the log.
    mark: int  # Its new `Published.mark`.
    first_row_at: float | None  # If it has first rows.


@dataclass
class Change:
    entries: list[NewEntry] = field(default_factory=list)
    # By id, the row, the context and the label of each that came with its label.
    fresh: dict[str, tuple[bytes, bytes | None, float]] = field(default_factory=dict)
    fresh_entry: int = 0  # The place of the entry that has those.
    labels: list[Labelled] = field(default_factory=list)
    accepted: dict[int, int] = field(default_factory=dict)  # Of those labels that came earlier.
    early: dict[str, float] = field(default_factory=dict)  # Labels that wait for their rows,
    no_longer_early: list[str] = field(default_factory=list)  # and the ids of those that have done.
    contexts: dict[int, bytes] = field(default_factory=dict)  # Of events, now that they are whole.
    empties_inbox: bool = False
    default: float = math.nan  # The label of the entries' events that have none.
    record: bytes | None = None  # Of the join.
    is_snapshot: bool = False  # Then it replaces the earlier records.
    history: HistoryRecords = ()
    tracked: list[int] = field(default_factory=list)  # The events whose labels those records have.
    n_calls: int = 0  # Of the history, with those records.
    undoing: Undoing | None = None


def _insert(db: sqlite3.Connection, table: str, each: str, rows: Sequence[Sequence[Any]]) -> None:
    """Without `OR ROLLBACK`, SQLite copies every page that it changes, to undo one statement."""
    for part in parts(rows):
        statement = f"INSERT OR ROLLBACK INTO {table} VALUES {marks(len(part), each)}"
        db.execute(statement, list(itertools.chain.from_iterable(part)))


def insert_events(
    db: sqlite3.Connection,
    first: int,
    now: float,
    events: Sequence[tuple[str, bytes, bytes | None]],
    version: int | None,
    position: int,
) -> None:
    rows = [(number, now, *event) for number, event in enumerate(events, first)]
    own = f"{'NULL' if version is None else int(version)},{int(position)}"
    _insert(db, "events", f"(?,?,?,?,NULL,?,{own})", rows)


def insert_taken_over(
    db: sqlite3.Connection,
    now: float,
    events: Sequence[tuple[int, str, bytes, bytes]],
    labels: Sequence[Labelled],
) -> None:
    """Events and labels from before the log began. Of rows with one id, the last has it."""
    rows = [(number, now, *others) for number, *others in events]
    _insert(db, "events", "(?,?,?,?,NULL,?,NULL,0)", rows)
    db.executemany("REPLACE INTO ids VALUES (?2, ?1)", (event[:2] for event in events))
    _insert(db, "labels", "(?,?,?,0,NULL,0)", labels)


def insert_join_record(db: sqlite3.Connection, record: bytes, is_snapshot: bool = True) -> None:
    if is_snapshot:
        db.execute("DELETE FROM joining")
    db.execute("INSERT INTO joining VALUES (NULL, ?)", [record])


def insert_into_inbox(db: sqlite3.Connection, rows: Sequence[tuple[int, float, int]]) -> None:
    _insert(db, "inbox", "(NULL,?,?,?)", rows)


def insert_history(db: sqlite3.Connection, records: HistoryRecords) -> None:
    _insert(db, "history", "(?,?)", records)


def _mark(db: sqlite3.Connection, column: str, entry: int, events: Sequence[int]) -> None:
    update = f"UPDATE OR ROLLBACK labels SET {column} = ? {among(events)} AND label IS NOT NULL"
    db.execute(update, [entry, *events])


def write(
    db: sqlite3.Connection,
    change: Change,
    first_entry: int,
    now: float,
    taken: dict[str, int],
    new: dict[str, int],
) -> int:
    """`taken` and `new` number the fresh rows' events. Returns the growth of the early labels."""
    n_early = -_undo(db, change.undoing) if change.undoing else 0
    entries = list(enumerate(change.entries, first_entry))
    rows = [(number, x.data, change.n_calls, x.first_event) for number, x in entries]
    _insert(db, "log", "(?,?,?,?)", rows)
    for part in parts(list(change.contexts.items())):
        update = (
            f"WITH own (number, context) AS (VALUES {marks(len(part), '(?,?)')}) "
            "UPDATE OR ROLLBACK events "
            "SET answer = (SELECT context FROM own WHERE number = events.number) "
            "WHERE number IN (SELECT number FROM own)"
        )
        db.execute(update, list(itertools.chain.from_iterable(part)))
    if new:
        events = [(each, *change.fresh[each][:2]) for each in new]
        insert_events(
            db, next(iter(new.values())), now, events, None, first_entry + change.fresh_entry
        )
    learned = {event: number for number, entry in entries for event in entry.events}
    labels = list[tuple[Any, ...]]()
    for event, label, deadline in change.labels:
        entry = None if math.isnan(label) else learned.pop(event, None)  # A late one is NaN.
        labels.append((event, label, deadline, change.accepted.get(event, first_entry), entry))
    for each, event in (taken | new).items():
        own = first_entry + change.fresh_entry
        labels.append((event, change.fresh[each][2], None, own, own))
    _insert(db, "labels", "(?,?,?,?,?,NULL)", labels)
    for part in parts(change.tracked):
        _mark(db, "tracked", first_entry, part)
    for number, held in itertools.groupby(learned, learned.__getitem__):
        for part in parts(list(held)):
            _mark(db, "learned", number, part)
            if not math.isnan(change.default):
                db.execute(
                    f"REPLACE INTO defaulted SELECT number, ?, ? FROM events {among(part)} "
                    "AND (SELECT label FROM labels WHERE labels.number = events.number) IS NULL",
                    [change.default, number, *part],
                )
    gone = [*change.no_longer_early, *change.early]  # One may be past its time.
    n_early -= db.executemany("DELETE FROM early WHERE id = ?", zip(gone)).rowcount if gone else 0
    early = [(each, now, label, first_entry) for each, label in change.early.items()]
    _insert(db, "early", "(?,?,?,?)", early)
    if change.empties_inbox:
        db.execute("DELETE FROM inbox")
    if change.record is not None:
        insert_join_record(db, change.record, change.is_snapshot)
    insert_history(db, change.history)
    return n_early + len(early)


def _undo(db: sqlite3.Connection, undoing: Undoing) -> int:
    """Returns how many early labels that takes away."""
    for statement in (
        "DELETE FROM log",
        "DELETE FROM labels WHERE accepted > :position",
        "DELETE FROM versions WHERE version > :version",
        "DELETE FROM undone WHERE after >= :version",
        "INSERT INTO undone SELECT :version, last_version, :position, "
        "(SELECT ifnull(max(number), 0) FROM events) FROM life",
        "UPDATE life SET version = :version, version_mark = :mark, is_restoring = 1",
        "UPDATE life SET first_row_at = :first_row_at",
    ):
        db.execute(statement, undoing._asdict())
    return db.execute("DELETE FROM early WHERE accepted > ?", [undoing.position]).rowcount
