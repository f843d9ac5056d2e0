"""The label join's steps for what has only been stored: new events, and labels that have waited."""

from collections.abc import Iterator

import numpy as np

from ..model.labels.join import label_steps, last_places, with_labels_at
from ..model.labels.maturing import STEP
from ..streams.columns import RawBatch
from ..support import Array
from .deferring import Deferring
from .inbox import Inbox
from .requests.ingest import Ingest
from .storage import packing
from .storage.changes import Change
from .storage.durable_join import DurableJoin
from .storage.store import EventStore

_ROWS_AT_ONCE, _IDS_AT_ONCE = 200, 300  # That are read between two chances for predictions.


class NewEvents:
    """The labelling's lock guards it."""

    def __init__(
        self,
        store: EventStore,
        durable: DurableJoin,
        ingest: Ingest,
        deferring: Deferring,
        inbox: Inbox,
    ) -> None:
        self._store, self._durable, self._join = store, durable, durable.join
        self._ingest, self._deferring, self._inbox = ingest, deferring, inbox

    def _cells(self, start: int, stop: int) -> Iterator[tuple[Array, RawBatch]]:
        """The rows of some events that have not been learned, with their numbers in the join."""
        for first in self._store.priority.paced(range(start, stop, _ROWS_AT_ONCE)):
            last = min(first + _ROWS_AT_ONCE, stop)
            if rows := self._store.unlearned_rows(first, last):
                cells = self._ingest.reader.accepted_cells(packing.unpack_rows(list(rows.values())))
                yield np.array(list(rows)) - 1, cells

    def search(self, n_new: int) -> bool:
        """Whether the next events settle which column is their time."""
        times, first = self._durable.times, self._join.n_events
        return any(
            times.search(cells, self._ingest.reader.plan)
            for _, cells in self._cells(first, first + n_new)
        )

    def redate(self) -> None:
        """Give the rows that wait their deadlines afresh."""
        times, plan = self._durable.times, self._ingest.reader.plan
        waiting = self._join.tail, self._join.n_events
        for _, cells in self._cells(*waiting):
            if not times.is_searching or times.search(cells, plan):
                break
        for numbers, cells in self._cells(*waiting):
            self._join.redate(numbers, times.of(cells, plan))

    def steps(self, n_new: int, change: Change) -> Array:
        """Those of the next events, with the early labels and the inbox's in their places."""
        first, counts = self._join.n_events, self._durable.counts
        steps = self._event_steps(n_new, change) if n_new else np.zeros(0, STEP)
        events, labels = steps[:n_new], steps[n_new:]
        rows = labels["number"] - first
        places = last_places(events, rows) if rows.size else rows
        if self._inbox:
            own, change.empties_inbox = self._inbox.labels(), True
            change.labels += [(number, label, None) for number, label, _ in own.tolist()]
            counts["given"] += own.size
            counts["matched"] += own.size
            later = own["last_event"] - first
            # An early label goes before the first one that came after its row.
            places = np.minimum(places, np.append(later, n_new)[later.searchsorted(rows + 1)])
            places = np.append(places, later)
            labels = np.append(labels, label_steps(own["number"] - 1, own["label"]))
        return with_labels_at(events, places, labels) if labels.size else events

    def _event_steps(self, n_new: int, change: Change) -> Array:
        """The steps of the next events, and then of the labels that have waited for those."""
        first, durable = self._join.n_events, self._durable
        steps = self._join.event_steps(n_new, None)
        change.contexts = self._deferring.completed(first + n_new)
        waiting = dict[int, str | None]()
        for start in self._store.priority.paced(range(first, first + n_new, _IDS_AT_ONCE)):
            found = self._store.unlabelled_ids(start, min(start + _IDS_AT_ONCE, first + n_new))
            waiting |= {number - 1: each for number, each in found.items()}
        ids = {each: number for number, each in waiting.items() if each}
        for numbers, cells in self._cells(first, first + n_new) if durable.times.column else ():
            timed = durable.times.of(cells, self._ingest.reader.plan)
            steps[numbers - first] = self._join.event_steps(numbers.size, timed)
        steps["label"] = 0  # The others came with their labels.
        steps["label"][[number - first for number in waiting]] = np.nan
        early = sorted((ids[x], *own, x) for x, own in self._store.early_labels(list(ids)).items())
        if not early:
            return steps
        own, labels, accepted, their_ids = zip(*early, strict=True)
        change.no_longer_early += their_ids
        numbers = np.array(own)
        deadlines = steps["number"][numbers - first].tolist()
        change.labels += zip((numbers + 1).tolist(), labels, deadlines, strict=True)
        change.accepted.update(zip((numbers + 1).tolist(), accepted, strict=True))
        durable.counts["early"] += len(early)
        durable.counts["matched"] += len(early)
        return np.append(steps, label_steps(numbers, np.array(labels)))
