"""An event as the store has it. The service and its worker both read them."""

import sqlite3
from collections.abc import Sequence
from typing import NamedTuple

from ...model.history.carrying import as_tainted, as_unasked
from .id_index import among, parts


class Event(NamedTuple):
    number: int  # From 1.
    row: bytes | None  # None only from version 1 of the store, which has the row's `digest` then.
    digest: int | None
    context: bytes | None  # See `contexts`. Its column is named `answer`.
    version: int | None  # Of the model that answered.
    position: int | None = None  # Of the log, when it came.


class Rollback(NamedTuple):
    after: int  # The versions after this one are undone,
    last: int  # up to this one.
    position: int  # A history's features had undone labels from this place in the log on,
    last_event: int  # up to this event.


class Undone(NamedTuple):
    rollbacks: list[Rollback]

    @staticmethod
    def of(db: sqlite3.Connection) -> "Undone":
        return Undone([*map(Rollback._make, db.execute("SELECT * FROM undone"))])

    def has(self, version: int | None) -> bool:
        return version is not None and any(x.after < version <= x.last for x in self.rollbacks)

    def applied_to(self, event: Event) -> Event:
        """An answer of an undone version counts as never given."""
        context, position = event.context, event.position or 0
        context = as_unasked(context) if self.has(event.version) else context
        if any(x.position < position and event.number <= x.last_event for x in self.rollbacks):
            context = as_tainted(context)
        return event._replace(context=context)


def read_events(db: sqlite3.Connection, numbers: Sequence[int], undone: Undone) -> list[Event]:
    """Those that the store has, in order."""
    found = dict[int, Event]()
    for part in parts(numbers):
        select = f"SELECT number, row, digest, answer, version, position FROM events {among(part)}"
        found |= {event[0]: Event(*event) for event in db.execute(select, part)}
    events = [found[number] for number in numbers if number in found]
    return [*map(undone.applied_to, events)] if undone.rollbacks else events
