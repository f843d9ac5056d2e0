"""An event as the store has it. The service and its worker both read them."""

import sqlite3
from collections.abc import Sequence
from typing import NamedTuple

from ...model.history.carrying import as_unasked
from .id_index import among, parts


class Event(NamedTuple):
    number: int  # From 1.
    row: bytes | None  # None only from version 1 of the store, which has the row's `digest` then.
    digest: int | None
    context: bytes | None  # See `contexts`. Its column is named `answer`.
    version: int | None  # Of the model that answered.


class Undone(NamedTuple):
    """The versions that rollbacks have undone."""

    spans: list[tuple[int, int]]  # Each is after its first number, up to its second.

    @staticmethod
    def of(db: sqlite3.Connection) -> "Undone":
        return Undone(db.execute("SELECT * FROM undone").fetchall())

    def has(self, version: int | None) -> bool:
        return version is not None and any(after < version <= last for after, last in self.spans)


def read_events(db: sqlite3.Connection, numbers: Sequence[int], undone: Undone) -> list[Event]:
    """Those that the store has, in order. An answer of an undone version counts as never given."""
    found = dict[int, Event]()
    for part in parts(numbers):
        select = f"SELECT number, row, digest, answer, version FROM events {among(part)}"
        found |= {event[0]: Event(*event) for event in db.execute(select, part)}
    events = [found[number] for number in numbers if number in found]
    if not undone.spans:
        return events
    return [
        x._replace(context=as_unasked(x.context)) if undone.has(x.version) else x for x in events
    ]
