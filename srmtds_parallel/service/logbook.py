"""Writing the log. Rows pass the service's ingest first, so the worker is sure to learn them."""

import contextlib
import itertools
from collections.abc import Iterator
from typing import Any

from ..errors import InputError
from ..notices import Notices
from .refusal import Refusal
from .requests.ingest import Ingest
from .requests.reading import Entry
from .settings import MAX_CELLS
from .storage import packing
from .storage.changes import Change, NewEntry
from .storage.id_index import parts
from .storage.packing import Reference
from .storage.store import EventStore

_CELLS_OF_A_STEP = 1000  # Between two chances for predictions.


class Logbook:
    """For one thread at a time, within the ingest's `undone_on_failure`."""

    def __init__(self, store: EventStore, ingest: Ingest) -> None:
        self._store, self._ingest = store, ingest

    def note(self, change: Change, settles_kinds: bool = False) -> None:
        """Add an entry without rows."""
        reference = Reference([], [], settles_kinds=settles_kinds)
        change.entries.append(NewEntry(packing.pack_reference(reference), 0))

    def add_rows(self, entry: Entry, packed: list[bytes], change: Change, notices: Notices) -> None:
        """One bad row refuses them all."""
        entry = self._ingested(entry, True, notices)
        change.entries.append(NewEntry(packing.pack_entry(entry, packed), len(packed)))

    def add_events(
        self,
        numbers: list[int],
        labels: list[Any],
        upcoming: list[int],
        change: Change,
        notices: Notices,
    ) -> None:
        """Rows that have waited. Most bring nothing new, and so need not be ingested."""
        label_of = dict(zip(numbers, labels, strict=True))
        for are_known, steps in itertools.groupby(self._steps(numbers, labels), lambda x: x[1]):
            own = [number for part, _ in steps for number in part]
            if not are_known:
                self._add_unknown(own, label_of, upcoming, change, notices)
                continue
            plan = self._ingest.reader.plan
            for part in parts(own, MAX_CELLS // (len(plan.columns) + len(plan.kinds))):
                self._add(
                    Reference(list(part), [label_of[x] for x in part], self._ingest.room), change
                )

    def _steps(self, numbers: list[int], labels: list[Any]) -> Iterator[tuple[list[int], bool]]:
        """A few at a time, the events that the store has, and whether they bring nothing new."""
        reader, store = self._ingest.reader, self._store
        may_be_known = reader.knows_labels(labels)
        size = max(_CELLS_OF_A_STEP // max(len(reader.plan.kinds), 20), 1)
        for part in store.priority.paced(parts(numbers, size)):
            if rows := store.rows(part):
                are_known = may_be_known and reader.knows(packing.unpack_rows([*rows.values()]))
                yield [number for number in part if number in rows], are_known

    def _add_unknown(
        self,
        numbers: list[int],
        label_of: dict[int, Any],
        upcoming: list[int],
        change: Change,
        notices: Notices,
    ) -> None:
        """Rows that are due cannot be refused, though together they may be past a limit."""
        found, labels = self._store.rows([*numbers, *upcoming]), [label_of[x] for x in numbers]
        upcoming = [number for number in upcoming if number in found]
        rows, ahead = (packing.unpack_rows([found[x] for x in own]) for own in (numbers, upcoming))
        with contextlib.suppress(*(InputError, Refusal) if numbers[1:] or upcoming else ()):
            entry = self._ingested(
                Entry(rows, labels, [None] * len(rows), 0, ahead), False, notices
            )
            return self._add(Reference(numbers, labels, entry.room, upcoming), change)
        half = len(numbers) // 2
        for part in [numbers] if upcoming else [numbers[:half], numbers[half:]]:
            self._add_unknown(part, label_of, [], change, notices)
        return None

    def _ingested(self, entry: Entry, is_strict: bool, notices: Notices) -> Entry:
        entry = entry._replace(room=self._ingest.room)
        batch, reader = self._ingest.prepare(entry, is_strict, notices)
        self._ingest.check(batch)
        self._ingest.accept(reader)
        return entry

    def _add(self, reference: Reference, change: Change) -> None:
        events, first = reference.events, min([*reference.events, *reference.upcoming])
        change.entries.append(
            NewEntry(packing.pack_reference(reference), len(events), events, first)
        )
