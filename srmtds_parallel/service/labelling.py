"""From events and labels to the log: the service's side of the label join.

`/predict` only stores its events. The join catches up with them before it takes a label, and in the
upkeep, so no answer waits for it.
"""

import contextlib
import threading
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from ..errors import InputError
from ..model.labels.join import expiry_step, label_steps
from ..model.labels.maturing import STEP
from ..notices import Notices
from ..streams.columns import RawBatch
from ..streams.rows import Schema
from ..support import Array, plural
from ..support.values import format_duration
from .learning import Learning
from .refusal import Refusal, not_now
from .requests.bodies import Row
from .requests.ingest import Ingest, TrainingBatch
from .requests.reading import Entry
from .settings import MAX_FOUND_BYTES, ServiceSettings
from .storage import packing
from .storage.durable_join import DurableJoin
from .storage.store import Change, Event, EventStore
from .tracking import Recorded, Tracking

_EVENTS_AT_ONCE, _ROWS_AT_ONCE, _ROWS_READ_AT_ONCE = 10_000, 2000, 400
_LEAST_UNKNOWN = 100  # Labels without a row, for a problem.


class Taken(NamedTuple):
    """What became of a request's labels, by their places."""

    accepted: list[int]
    unknown: list[int]
    repeated: list[int]
    late: list[int]


class Labelling:
    """Hold `lock` for any method but `catch_up`."""

    def __init__(
        self,
        store: EventStore,
        durable: DurableJoin,
        ingest: Ingest,
        learning: Learning,
        limits: ServiceSettings,
        tracking: Tracking,
    ) -> None:
        self._store, self._durable, self.join = store, durable, durable.join
        self._ingest, self._learning, self._limits = ingest, learning, limits
        self.lock, self._batches = threading.Lock(), list[TrainingBatch]()
        self._tracking, self._calls = tracking, list[Recorded]()
        self.failure: str | None = None  # Of the last catching up.

    def begin(self) -> None:
        """Put the settings' rules in force, for the rows that wait too."""
        durable, model = self._durable, self._learning.serving.pipeline
        with self._transaction(is_snapshot=True):
            if not self.join.knows_usual_labels:
                self.join.start_from(model.schema, model.summary)
            self.join.follow_settings(most_rows=2**62)
            if durable.has_new_rules:
                self._redate()

    @contextlib.contextmanager
    def _transaction(self, is_snapshot: bool = False) -> Iterator[Change]:
        self._batches = batches = list[TrainingBatch]()
        self._calls = []
        with (
            self._ingest.undone_on_failure(),
            self._durable.transaction(self._write, is_snapshot) as change,
        ):
            yield change
        first = self._store.counts.last_entry + 1 - len(batches)
        for number, batch in enumerate(batches, first):
            self._learning.put(batch._replace(number=number))

    def _write(self, change: Change) -> None:
        with self._tracking.lock:
            calls = self._calls if self._tracking.tracker else []
            change.history = self._tracking.records(calls)
            self._store.write(change)
            self._tracking.commit(calls)

    @property
    def is_behind(self) -> bool:
        """Whether rows may be due that are not in the log."""
        return self.join.has_more or self.join.n_events < self._store.counts.last_event

    @property
    def is_far_behind(self) -> bool:
        """Otherwise it can pause. Taking each new event at once would slow the answers."""
        n_new = self._store.counts.last_event - self.join.n_events
        return self.join.has_more or n_new >= _EVENTS_AT_ONCE

    def catch_up(self, notices: Notices, waits: bool = True, expires: bool = False) -> bool:
        """Take a part of what is due. Returns whether to go on."""
        if not (expires or self.is_behind) or not self.lock.acquire(waits):
            return False
        try:
            has_moved, self.failure = self._catch_up(notices, expires), None
        except (InputError, Refusal) as error:
            has_moved, self.failure = False, str(error)
        finally:
            self.lock.release()
        return has_moved

    def _room(self, least: int = 0) -> int:
        if self._learning.refusal():
            return 0
        return max(least, min(_ROWS_AT_ONCE, MAX_FOUND_BYTES // self._store.largest_row))

    def _catch_up(self, notices: Notices, expires: bool = False) -> bool:
        join, store, room = self.join, self._store, self._room()
        n_new = min(store.counts.last_event - join.n_events, _EVENTS_AT_ONCE)
        n_expired = store.last_expired(join.tail, _EVENTS_AT_ONCE) if expires else 0
        is_due = room and (join.has_more or n_expired > join.tail)
        if not n_new and not is_due:
            return False
        has_found_time = n_new and self._durable.times.is_searching and self._search(n_new)
        with self._transaction(is_snapshot=bool(has_found_time)) as change:
            if has_found_time:
                self._redate()
            steps = self._new_events(n_new, change) if n_new else np.zeros(0, STEP)
            steps = np.append(steps, expiry_step(n_expired)) if n_expired > join.tail else steps
            self._log_due(self._durable.take(steps, room), change, notices)
        return True

    def _cells(self, start: int, stop: int) -> Iterator[tuple[Array, RawBatch]]:
        """The rows of some events, as far as the store has them, with their numbers in the join."""
        for first in range(start, stop, _ROWS_READ_AT_ONCE):
            events = self._store.events(range(first + 1, min(first + _ROWS_READ_AT_ONCE, stop) + 1))
            if rows := {event.number - 1: event.row for event in events if event.row}:
                cells = self._ingest.reader.accepted_cells(packing.unpack_rows(list(rows.values())))
                yield np.array(list(rows)), cells

    def _search(self, n_new: int) -> bool:
        times, first = self._durable.times, self.join.n_events
        return any(
            times.search(cells, self._ingest.reader.plan)
            for _, cells in self._cells(first, first + n_new)
        )

    def _redate(self) -> None:
        times, plan = self._durable.times, self._ingest.reader.plan
        waiting = self.join.tail, self.join.n_events
        for _, cells in self._cells(*waiting):
            if not times.is_searching or times.search(cells, plan):
                break
        for numbers, cells in self._cells(*waiting):
            self.join.redate(numbers, times.of(cells, plan))

    def _new_events(self, n_new: int, change: Change) -> Array:
        """The steps of the next events, and then of the labels that have waited for those."""
        first, durable = self.join.n_events, self._durable
        steps = self.join.event_steps(n_new, None)
        waiting = {
            n - 1: each for n, each, has_row in self._store.ids_after(first, n_new) if has_row
        }
        ids = {each: number for number, each in waiting.items() if each}
        for numbers, cells in self._cells(first, first + n_new) if durable.times.column else ():
            timed = durable.times.of(cells, self._ingest.reader.plan)
            steps[numbers - first] = self.join.event_steps(numbers.size, timed)
        steps["label"] = 0  # The others came with their labels.
        steps["label"][[number - first for number in waiting]] = np.nan
        early = sorted(
            (ids[x], label, x) for x, label in self._store.early_labels(list(ids)).items()
        )
        if not early:
            return steps
        own, labels, their_ids = zip(*early, strict=True)
        change.no_longer_early += their_ids
        change.labelled += [number + 1 for number in own]
        durable.counts["early"] += len(early)
        durable.counts["matched"] += len(early)
        return np.append(steps, label_steps(np.array(own), np.array(labels)))

    def label(
        self,
        ids: list[str],
        labels: list[Any],
        found: dict[str, Event],
        change: Change,
        notices: Notices,
    ) -> Taken:
        """Take labels for rows that wait, or that have yet to come."""
        join, counts, taken = self.join, self._durable.counts, Taken([], [], [], [])
        values = self.codes_of(labels, notices)
        early = self._store.early_labels([x for x in ids if x not in found])
        events = dict[int, int]()
        for at, each in enumerate(ids):
            if (event := found.get(each)) is None:
                taken.unknown.append(at)
                if each in early or each in change.early:
                    counts["repeated"] += 1
                else:
                    change.early[each] = float(values[at])
            elif event.has_label or event.number in events:
                taken.repeated.append(at)
            else:
                events[event.number] = at
        if (
            self._store.n_early + len(change.early) > (most := self._limits.max_pending)
            and change.early
        ):
            raise not_now(f"{plural(most, 'label')} may wait for their rows (--max-pending)")
        counts["given"] += len(ids)
        counts["repeated"] += len(taken.repeated)
        counts["matched"] += len(events)
        change.labelled += events
        numbers = np.array(sorted(events), np.int64)
        places = [events[number] for number in numbers.tolist()]
        for at, is_late in zip(places, join.are_late(numbers - 1).tolist(), strict=True):
            (taken.late if is_late else taken.accepted).append(at)
        due = self._durable.take(label_steps(numbers - 1, values[places]), self._room(len(ids)))
        self._log_due(due, change, notices, {event.number: event for event in found.values()})
        return taken

    @contextlib.contextmanager
    def taking_labels(self, notices: Notices) -> Iterator[Change]:
        """A request's transaction. Its events must have been found before this."""
        if refusal := self._learning.refusal():
            raise not_now(refusal)
        last = self._store.counts.last_event
        while self.join.n_events < last:
            self._catch_up(notices)
        with self._transaction() as change:
            yield change

    def codes_of(self, labels: list[Any], notices: Notices) -> Array:
        """The labels as the join takes them. A bad one, or a class too many, is refused."""
        join, reader, n_known = self.join, self._ingest.reader, len(self.join.classes.names)
        known = Schema(reader.schema.header, classes=join.classes)
        codes = reader.plan.target_reader.read_known(labels, known, reader.plan.notation)
        if codes is not None and len(join.raw_labels) == n_known:
            return codes.astype(np.float64)
        read = reader.read_labels(labels)
        codes = join.labels_of(read.values, read.classes, read.given)
        self._ingest.check_labels(labels, codes, join.classes.names, n_known, notices)
        return codes

    def learn(self, entry: Entry, packed: list[bytes], change: Change, notices: Notices) -> None:
        """Log rows that came with their labels. One bad row refuses them all."""
        self._durable.note_learned(codes := self.codes_of(entry.labels, notices))
        if self._tracking.tracker:
            self._calls.append(
                self._tracking.recorded(entry.rows, packed, self.join.as_read(codes))
            )
            entry = entry._replace(contexts=self._tracking.contexts(self._calls[-1].call, notices))
        self._log(entry, packed, True, change, notices)

    def _log_due(
        self, due: Array, change: Change, notices: Notices, known: dict[int, Event] | None = None
    ) -> None:
        numbers, known = (due["number"] + 1).tolist(), known or {}
        arrived = self.join.arrived if self._tracking.tracker else due[:0]
        needed = dict.fromkeys([*numbers, *(arrived["number"] + 1).tolist()])
        known |= {x.number: x for x in self._store.events([x for x in needed if x not in known])}
        self._track_labels(arrived, known)
        labels = dict(zip(numbers, self.join.as_given(due["label"]), strict=True))
        if events := [known[number] for number in numbers if number in known and known[number].row]:
            packed = [event.row or b"" for event in events]
            rows, own = packing.unpack_rows(packed), [labels[event.number] for event in events]
            entry = Entry(rows, own, [x.context for x in events], 0, self._upcoming(due["number"]))
            self._log_in_parts(entry, packed, change, notices)
            digests = packing.digests(rows, self._ingest.reader.is_target)
            change.logged |= dict(zip((event.number for event in events), digests, strict=True))

    def _track_labels(self, arrived: Array, known: dict[int, Event]) -> None:
        rows = [
            x.row if (x := known.get(number + 1)) else None for number in arrived["number"].tolist()
        ]
        if packed := list(filter(None, rows)):
            labels = self.join.as_read(arrived["label"][np.array(list(map(bool, rows)))])
            own = packing.unpack_rows(packed), packed, labels
            self._calls.append(self._tracking.recorded(*own, are_events=False))

    def _upcoming(self, due: Array) -> list[Row]:
        numbers = self.join.upcoming(due, self._ingest.reader.first_rows)
        events = self._store.events(
            (numbers[: MAX_FOUND_BYTES // self._store.largest_row] + 1).tolist()
        )
        return packing.unpack_rows([event.row for event in events if event.row]) if events else []

    def _log_in_parts(
        self, entry: Entry, packed: list[bytes], change: Change, notices: Notices
    ) -> None:
        """Rows that are due cannot be refused, though together they may be past a limit."""
        with contextlib.suppress(*(InputError, Refusal) if packed[1:] or entry.upcoming else ()):
            return self._log(entry, packed, False, change, notices)
        if entry.upcoming:
            return self._log_in_parts(entry._replace(upcoming=()), packed, change, notices)
        for half in (slice(len(packed) // 2), slice(len(packed) // 2, None)):
            part = Entry(entry.rows[half], entry.labels[half], entry.contexts[half], 0)
            self._log_in_parts(part, packed[half], change, notices)
        return None

    def _log(
        self, entry: Entry, packed: list[bytes], is_strict: bool, change: Change, notices: Notices
    ) -> None:
        entry = entry._replace(room=self._ingest.room)
        batch, reader = self._ingest.prepare(entry, is_strict, notices)
        self._ingest.check(batch)
        self._ingest.accept(reader)
        change.entries.append(data := packing.pack_entry(entry, packed))
        self._batches.append(batch._replace(n_bytes=len(data)))

    def problem(self) -> str | None:
        n_given, n_unknown = self._durable.counts["given"], self.counts()["unknown"]
        if n_unknown < _LEAST_UNKNOWN or 2 * n_unknown <= n_given:
            return self.join.problem()
        ttl = format_duration(self._store.ttl)
        return self.join.problem() or (
            f"{n_unknown:,} of {n_given:,} labels have found no row. Check that /predict gets the "
            f"same ids, and that labels come within --label-ttl ({ttl})"
        )

    def counts(self) -> dict[str, int]:
        given, matched, repeated, early = self._durable.counts.values()
        own = {"repeated": repeated, "early": early, "unknown": given - matched - repeated}
        return self.join.counts() | own | self._durable.times.clock.counts()
