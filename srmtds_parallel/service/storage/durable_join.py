"""The label join on disk: a snapshot, and then a record of each transaction's steps.

The join numbers events from 0, and the store from 1.
"""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import msgpack
import numpy as np

from ...model.labels.event_times import EventTimes
from ...model.labels.join import LabelJoin
from ...model.labels.maturing import LABEL, STEP
from ...settings import Settings
from ...streams.rows import Schema
from ...streams.values import loaded_label, stored_label
from ...support import Array, require, within
from .changes import Change
from .store import EventStore

_LEAST_BYTES = 2**20  # Of the records after a snapshot, before a new one replaces them.
_COUNTS = ("given", "matched", "repeated", "early")


def first_record(join: LabelJoin, settings: Settings) -> bytes:
    """A snapshot of a join that was taken over. It has no rules, so its rows will be redated."""
    own = {"join": join.state(), "task": settings.task, "rules": None, "times": None}
    record: bytes = msgpack.packb(own | {"counts": dict.fromkeys(_COUNTS, 0)})
    return record


class DurableJoin:
    """For one thread at a time."""

    def __init__(self, store: EventStore, settings: Settings, schema: Schema) -> None:
        """Raise ValueError if the store's records are unsound."""
        self._settings = settings
        self.join = join = LabelJoin(settings, may_use_disk=True)
        self.times = EventTimes(settings, schema.header.time)
        self.counts = dict.fromkeys(_COUNTS, 0)
        self._calls: list[Any] = []  # Of the transaction that is under way.
        self._n_bytes_left, records = 0, map(msgpack.unpackb, store.join_records())
        snapshot = next(records, None)
        self.has_new_rules = bool(snapshot and snapshot["rules"] != self._rules)
        if not snapshot or snapshot["task"] != settings.task:  # Until a label comes, it may change.
            join.begin_at(store.first_event() - 1, store.counts.expired)
            return
        join.restore(snapshot["join"])
        last = snapshot
        for last in records:
            join.codes_of(
                last["classes"], {x: loaded_label(*own) for x, own in last["labels"].items()}
            )
            for data, room in last["calls"]:
                self._replay(data, room)
        self.counts = {name: int(last["counts"][name]) for name in self.counts}
        if last["times"] and not self.has_new_rules:
            self.times.restore(last["times"])

    @property
    def _rules(self) -> list[Any]:
        return [self._settings.time, list(self._settings.ttl or ())]

    def _replay(self, data: bytes, room: int | None) -> None:
        join, what = self.join, "the label join"
        given = np.frombuffer(data, np.float64 if room is None else STEP).copy()
        labels = given if room is None else given["label"][given["kind"] == LABEL]
        require(join.is_numeric or within(labels, 0, len(join.classes.names) - 1), what)
        if room is None:
            join.note_learned(given)
        else:
            join.take_at_once(given, room)

    def take(self, steps: Array, room: int) -> Array:
        """See `LabelJoin.take_at_once`."""
        self._calls.append([steps.tobytes(), room])
        return self.join.take_at_once(steps, room)

    def note_learned(self, labels: Array) -> None:
        self._calls.append([labels.tobytes(), None])
        self.join.note_learned(labels)

    @contextlib.contextmanager
    def transaction(
        self, write: Callable[[Change], None], is_snapshot: bool = False
    ) -> Iterator[Change]:
        """The change is written with the join's steps. If anything fails, they are undone."""
        join, change, self._calls = self.join, Change(), []
        counts, clock = dict(self.counts), self.times.clock.state.copy()
        n_classes, n_typed = len(join.classes.names), len(join.raw_labels)
        try:
            with join.undone_on_failure():
                yield change
                record: dict[str, Any] = {
                    "counts": self.counts,
                    "times": self.times.column and self.times.state(),
                }
                change.is_snapshot = is_snapshot or self._n_bytes_left <= 0
                if change.is_snapshot:
                    record |= {
                        "join": join.state(),
                        "task": self._settings.task,
                        "rules": self._rules,
                    }
                else:
                    typed = list(join.raw_labels.items())[n_typed:]
                    record["labels"] = {name: stored_label(label) for name, label in typed}
                    record["classes"] = [*join.classes.names[n_classes:], *record["labels"]]
                    record["calls"] = self._calls
                change.record = data = msgpack.packb(record)
                write(change)
        except BaseException:
            self.counts, self.times.clock.state[:] = counts, clock
            raise
        n_left = self._n_bytes_left - len(data)
        self._n_bytes_left = max(len(data), _LEAST_BYTES) if change.is_snapshot else n_left
