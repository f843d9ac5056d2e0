"""The store as the worker sees it: the log and the history's records, which it only reads."""

import json
from typing import NamedTuple

from ...evaluation.alarms import Alarm
from ...support import require
from ..requests.reading import Entry
from . import database, packing
from .events import Undone, read_events

_RECORDS_AT_ONCE = 500


class Logged(NamedTuple):
    number: int
    entry: Entry  # It may have no rows.
    settles_kinds: bool
    n_bytes: int  # Of its rows.


class LogReader:
    def __init__(self, path: str) -> None:
        self._db = database.connect_to_read(path)

    @property
    def last_entry(self) -> int:
        return int(self._db.execute("SELECT last_entry FROM counts").fetchall()[0][0])

    def alarms(self) -> list[Alarm]:
        found = self._db.execute("SELECT alarm FROM alarms ORDER BY number").fetchall()
        return [json.loads(text) for [text] in found]

    def entries_after(self, position: int, most_rows: int) -> list[Logged]:
        """The next entries, until they have so many rows. Raise ValueError if one is unsound."""
        found, n_rows, undone = list[Logged](), 0, None
        select = "SELECT entry FROM log WHERE number = ?"
        while n_rows < most_rows and (own := self._db.execute(select, [position + 1]).fetchall()):
            [[data]], position = own, position + 1
            entry = packing.unpack_entry(data)
            logged = Logged(position, Entry([], [], [], 0), False, len(data))
            if isinstance(entry, Entry):
                found.append(logged._replace(entry=entry))
            else:
                undone = undone or Undone.of(self._db)
                found.append(self._with_rows(logged, entry, undone))
            n_rows += max(len(entry.labels), 1)
        return found

    def _with_rows(self, logged: Logged, reference: packing.Reference, undone: Undone) -> Logged:
        numbers, n = [*reference.events, *reference.upcoming], len(reference.events)
        events = read_events(self._db, numbers, undone)
        require(len(events) == len(numbers), "its events")
        rows = packing.unpack_rows(packed := [event.row or b"" for event in events])
        contexts = [event.context for event in events[:n]]
        entry = Entry(rows[:n], reference.labels, contexts, reference.room, rows[n:])
        n_bytes = logged.n_bytes + sum(map(len, packed))
        return logged._replace(entry=entry, settles_kinds=reference.settles_kinds, n_bytes=n_bytes)

    def history_records(self, after: int, position: int) -> list[tuple[int, bytes]]:
        """Some of the next records, but none that came with or after an entry beyond `position`.

        Those that came with such an entry hold its labels.
        """
        select = f"""SELECT * FROM history WHERE number > ?1 AND (
            number <= (SELECT n_calls FROM log WHERE number = ?2)
            OR NOT EXISTS (SELECT 1 FROM log WHERE number > ?2)
        ) ORDER BY number LIMIT {_RECORDS_AT_ONCE}"""
        return self._db.execute(select, [after, position]).fetchall()

    def close(self) -> None:
        self._db.close()
