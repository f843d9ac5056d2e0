"""Finding an event by its id.

A random id lands on a random page of an index, and writing that page costs more than the rest of
its row. So the latest ids are kept in memory, and are later written in order, many to a page.
"""

import sqlite3
from collections.abc import Iterator, Sequence
from typing import Any

TABLE = "CREATE TABLE ids (id TEXT PRIMARY KEY, number INTEGER NOT NULL) WITHOUT ROWID;"
AT_ONCE = 199  # Rows of five values in one statement. Before 3.32, SQLite takes at most 999 values.
_MOST_RECENT = 30_000


def parts(items: Sequence[Any], size: int = AT_ONCE) -> Iterator[Sequence[Any]]:
    return (items[start : start + size] for start in range(0, len(items), size))


def marks(n: int, each: str = "?") -> str:
    return ",".join([each] * n)


def among(numbers: Sequence[int]) -> str:
    return f"WHERE number IN ({marks(len(numbers))})"


class IdIndex:
    """The caller holds the store's lock, and changes `recent` only after a commit."""

    def __init__(self, db: sqlite3.Connection, last_indexed: int) -> None:
        self._db, select = db, "SELECT id, number FROM events WHERE number > ? AND id IS NOT NULL"
        self.recent: dict[str, int] = dict(db.execute(select, [last_indexed]))

    def numbers(self, ids: Sequence[str]) -> dict[str, int]:
        """The event numbers of those ids that have one."""
        found = {each: self.recent[each] for each in ids if each in self.recent}
        for part in parts([each for each in ids if each not in found] if found else ids):
            select = f"SELECT id, number FROM ids WHERE id IN ({marks(len(part))})"
            found.update(self._db.execute(select, part))
        return found

    def due(self) -> list[str]:
        """The recent ids, once there are enough to write."""
        return list(self.recent) if len(self.recent) >= _MOST_RECENT else []

    def write(self, ids: Sequence[str]) -> None:
        if pairs := [x for each in ids if each in self.recent for x in (each, self.recent[each])]:
            insert = f"INSERT OR REPLACE INTO ids VALUES {marks(len(pairs) // 2, '(?,?)')}"
            self._db.execute(insert, pairs)

    def delete(self, ids: Sequence[str]) -> None:
        self._db.execute(f"DELETE FROM ids WHERE id IN ({marks(len(ids))})", ids)

    def drop_recent(self, ids: Sequence[str]) -> None:
        for each in ids:
            self.recent.pop(each, None)
