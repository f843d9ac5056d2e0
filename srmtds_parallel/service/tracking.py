"""The service's history on disk: the checkpoint's, and then a record of each call since.

A record is written in the transaction of its request, and only then does the history take the call.
So a request that is refused, or that a kill cuts short, leaves no trace, and its retry counts once.
The worker has a history of its own, which takes the same records and goes into the checkpoints.
"""

import contextlib
import threading
from typing import Any, NamedTuple

import msgpack
import numpy as np

from ..model.history.calls import Call, Rows
from ..model.history.carrying import with_features
from ..model.history.events import Events
from ..model.history.tracker import Tracker
from ..notices import Notices
from ..streams.columns.targets import Labels, target_of
from ..support import Array, require, within
from .requests.bodies import Row
from .requests.reading import Reader
from .storage import packing
from .storage.changes import HistoryRecords, insert_history
from .storage.store import EventStore

FORGETTING: bytes = msgpack.packb(None)  # The record of `Tracker.forget_first_events`.


class Recorded(NamedTuple):
    call: Call
    record: bytes


class Tracking:
    """Hold `lock` from the first look at a request's ids until it has been committed."""

    def __init__(self, tracker: Tracker | None, reader: Reader, notices: Notices) -> None:
        self._tracker, self._reader, self._notices = tracker, reader, notices
        self._lock = threading.RLock()

    @property
    def tracker(self) -> Tracker | None:
        """None unless the model has a history, or may yet get one."""
        return self._tracker if self._tracker and self._tracker.is_active else None

    @property
    def lock(self) -> Any:
        return self._lock if self.tracker else contextlib.nullcontext()

    @property
    def n_calls(self) -> int:
        return self._tracker.n_calls if self._tracker else 0

    @property
    def has_first_events(self) -> bool:
        return bool(self._tracker and self._tracker.has_first_events)

    def use(self, tracker: Tracker | None) -> None:
        self._tracker = tracker

    def _rows(self, rows: list[Row], are_events: bool = True) -> Rows:
        """Events come in one request. The rows that get labels may have come in many."""
        assert self._tracker is not None
        read = self._reader.cells if are_events else self._reader.accepted_cells
        only = rows[0] if len(rows) == 1 else None
        return self._tracker.rows(only, lambda: read(rows), self._reader.plan)

    def recorded(
        self, rows: list[Row], packed: list[bytes], labels: Labels | None, are_events: bool = True
    ) -> Recorded:
        given = labels and [labels.values.tobytes(), list(labels.classes)]
        record = msgpack.packb([packed, given, are_events])
        return Recorded(Call(self._rows(rows, are_events), labels, are_events), record)

    def ask(self, rows: list[Row], notices: Notices, refuses: bool = True) -> Array | None:
        """The features of rows that are no events."""
        if not (self._tracker and self._tracker.history):
            return None
        return self._tracker.ask(self._rows(rows), self._reader.plan, notices, refuses)

    def order_to_learn(self, rows: list[Row], labels: Array, notices: Notices) -> Array | None:
        """For a forecast's rows. See `Tracker.order_to_learn`."""
        assert self._tracker is not None
        cells, plan = self._reader.cells(rows), self._reader.plan
        return self._tracker.order_to_learn(cells, labels, plan, notices)

    def tried(self, call: Call, notices: Notices) -> tuple[Array | None, bytes]:
        """The features that a call's events will have, and their tag. It changes nothing."""
        assert self._tracker is not None
        self._tracker.check(call.rows, self._reader.plan, "--entity")
        draft = self._tracker.draft(call.n_rows)
        features = draft.take(call, self._reader.plan, Notices())
        for warning in (
            draft.warnings_of(call.rows, features) if isinstance(call.rows, Events) else ()
        ):
            notices.warn(f"some rows {warning}")
        return features, draft.tag

    def contexts(self, call: Call, notices: Notices) -> list[bytes | None]:
        """The contexts of events that come with their labels, and so are never predicted."""
        none, (features, tag) = [None] * call.n_rows, self.tried(call, notices)
        return [*(none if features is None else with_features(none, features, tag))]

    def records(self, calls: list[Recorded]) -> HistoryRecords:
        return list(enumerate((each.record for each in calls), self.n_calls + 1)) if calls else ()

    def commit(self, calls: list[Recorded]) -> None:
        """Take calls whose `records` have been written."""
        for call, _ in calls if self._tracker else ():
            assert self._tracker is not None
            self._tracker.take(call, self._reader.plan, self._notices)

    def replay(self, records: HistoryRecords) -> None:
        """Take the next of the store's records. Raise ValueError if they are unsound."""
        if (tracker := self._tracker) is None:
            return
        dtype = np.float64 if target_of(tracker.settings).is_numeric else np.int32
        for number, record in records:
            require(number == tracker.n_calls + 1, "its order")
            if record == FORGETTING:
                tracker.n_calls += 1
                tracker.forget_first_events(self._reader.plan, self._notices)
                continue
            packed, given, are_events = msgpack.unpackb(record)
            labels = given and Labels(np.frombuffer(given[0], dtype), [*map(str, given[1])])
            require(labels.values.size == len(packed) if labels else are_events, "its labels")
            if labels and dtype is np.int32:
                require(within(labels.values, 0, len(labels.classes) - 1), "its labels")
            rows = self._rows(packing.unpack_rows(packed), are_events)
            self.commit([Recorded(Call(rows, labels, bool(are_events)), record)])

    def expire_first_events(self, store: EventStore) -> None:
        """The first events are kept no longer than any other row."""
        with self.lock:
            if not self.has_first_events:
                store.forget("first_event_at")
            elif store.since("first_event_at") < store.oldest:
                with store.transaction() as db:
                    insert_history(db, records := [(self.n_calls + 1, FORGETTING)])
                self.replay(records)
